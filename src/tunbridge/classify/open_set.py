"""Rows of no known class, and sets of classes: answers that come with an error rate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit, logit, logsumexp

from tunbridge.classify.conformal import Ranks
from tunbridge.classify.decisions import class_places
from tunbridge.classify.held_out import HeldOut, Scored, cross_scored
from tunbridge.classify.rule import BayesRule
from tunbridge.classify.surprise import Surprise, novelties
from tunbridge.data.pieces import by_partition
from tunbridge.data.table import Table
from tunbridge.data.target import require_one_order
from tunbridge.densities.family import CannotDraw, Fit
from tunbridge.densities.reserve import Reserve
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.settings import proportion
from tunbridge.runtime.threads import in_parallel

USUAL_OUTSIDER = 0.01
_FOLDS = 10
_RECALIBRATE = "Call calibrate(X, y) with labelled rows that it has not seen."


class OpenSet(BayesRule):
    outsider: float | None
    held_out_: HeldOut | None = None
    """Of rows that are no longer in memory."""
    _reserve = Reserve()
    """Holding rows out takes more fits, so it waits until something needs their scores."""
    _derived: dict[str, Any]

    def validate(self) -> None:
        super().validate()
        if self.held_out_ and self.held_out_.centres.shape != self.classes_.shape:
            raise ValueError("its classes do not match its held-out rows")

    def __getstate__(self) -> dict[str, Any]:
        """Scores take the place of the reserve, whose rows are never written."""
        state = {
            k: v for k, v in super().__getstate__().items() if k not in ("_reserve", "_derived")
        }
        if self.__sklearn_is_fitted__():
            state["held_out_"] = None
            with suppress(CannotDraw):  # a class of few rows is judged by its draws
                state["held_out_"] = self._held_out
        return state

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        """Kept until the model changes."""
        derived = self.__dict__.setdefault("_derived", {})
        if name not in derived:
            derived[name] = make()
        return derived[name]

    @property
    def _surprise(self) -> Surprise:
        return self._once("surprise", lambda: Surprise(self.fit_, self.class_count_))

    @property
    def _held_out(self) -> HeldOut | None:
        def make() -> HeldOut | None:
            rows = self._reserve.rows(self._fitted.schema)
            scored = rows and cross_scored(rows, self._surprise, self.density_.learn)
            if scored is None:
                return self.held_out_ and self.held_out_.completed(self._surprise)
            doubts = self._doubts(scored.scores, scored.labels)
            return HeldOut.of(scored, doubts, self._surprise, self.held_out_)

        return self._once("held_out", make)

    def _doubts(self, scores: Floats, labels: Ints) -> Floats:
        logits = scores if self.calibration_ is None else self.calibration_(scores)
        logits = np.fmax(logits + self._log_prior(None)[:, None], -1e200)
        return logsumexp(logits, axis=0) - logits[labels, np.arange(len(labels))]

    def _required_held_out(self) -> HeldOut:
        if self._held_out is None:
            raise InputError(
                f"This model has no held-out rows to set a threshold by. {_RECALIBRATE}"
            )
        return self._held_out

    def _labelled(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        """Rows of the known classes, under the fitted schema. A missing class is -1."""
        source = self._opened(X)
        require_one_order(source, y=y)
        labels = class_places(y, source.n_rows, self.classes_)
        source, weights, kept = weighted_rows(source, sample_weight)
        table = self._encode(source)
        table.require_finite()
        if not table.n_rows:
            raise InputError("X has no rows.")
        return Training(table, labels[kept], weights, len(self.classes_))

    def calibrate(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Set the thresholds of `is_outlier` and `predict_set` by rows that the model has not seen.

        Their error rates are then exact for rows like these. Probabilities do not change.
        """
        rows = self._labelled(X, y, sample_weight)
        if (rows.labels < 0).any():
            raise InputError(f"y is missing (NaN) in row {rows.labels.argmin()}. Drop such rows.")
        scored = Scored.of(rows, novelties(rows.table), self._surprise, self.fit_.components)
        scores = self._deciders.map_scores(rows.table, lambda scores, _: scores.T).T
        restored = rows.weights * self.class_count_.sum() / rows.weights.sum()
        scored, doubts = scored._replace(weights=restored), self._doubts(scores, rows.labels)
        # Centres learned from the same rows would make them look a little too ordinary.
        scale = self._held_out and self._held_out.emptied()
        self.held_out_ = HeldOut.of(scored, doubts, self._surprise, scale)
        self._reserve, self._derived = Reserve(), {}
        return self

    def _cross_checked(self, rows: Training, learn: Callable[[Training], Fit]) -> HeldOut | None:
        """From rows that the model has learned from, each scored by a fit to the others."""
        count, novel, found = len(rows.labels), novelties(rows.table), []
        if count < 2 or self.held_out_ is None:
            return None
        for held in np.array_split(np.random.default_rng(0).permutation(count), min(count, _FOLDS)):
            model = learn(rows.take(np.delete(np.arange(count), held))).components
            found.append(Scored.of(rows.take(held), novel[held], self._surprise, model))
        scores, surprises, sizes, labels, weights, counts = map(np.hstack, zip(*found, strict=True))
        guessed = np.where(labels < 0, surprises.argmin(axis=0), labels).astype(np.int32)
        weights *= self.class_count_.sum() / weights.sum()
        scored = Scored(scores, surprises, sizes, guessed, weights, float(counts.sum()))
        checked = HeldOut.of(
            scored, self._doubts(scores, guessed), self._surprise, self.held_out_.emptied()
        )
        return checked if labels.min() >= 0 else replace(checked, doubts=None)

    def _map_blocks(self, table: Table, work: Callable[[Table, Floats], Floats]) -> Floats:
        table.require_finite()
        novel = novelties(table)

        def of_block(rows: slice) -> Floats:
            return work(table.take(rows), novel[rows])

        return np.concatenate(in_parallel(of_block, table.spans(self.fit_.components.n_scores)))

    def _strangeness(self, X: Any) -> Floats:
        table, held_out, surprise = self._encode(X), self._required_held_out(), self._surprise
        return self._map_blocks(
            table,
            lambda block, novel: held_out.strangeness_of(block, novel, surprise(block, novel)),
        )

    @by_partition
    def is_outlier(self, X: Any, alpha: float = 0.05) -> NDArray[np.bool_]:
        """Whether each row is strange to every class. A share `alpha` of ordinary rows are."""
        strangeness = self._strangeness(X)
        return self._required_held_out().strangeness.rejects(strangeness, alpha)

    @by_partition
    def outlier_p_value(self, X: Any) -> Floats:
        """The share of ordinary rows that are at least as strange as each row."""
        strangeness = self._strangeness(X)
        return self._required_held_out().strangeness.p_values(strangeness)

    @by_partition
    def predict_set(self, X: Any, alpha: float = 0.1) -> NDArray[np.bool_]:
        """Rows by classes: whether the class is in the row's set.

        The sets miss the true class for a share `alpha` of rows. They hold the classes whose
        probability passes one threshold, so a set may be empty.
        """
        table, doubts = self._encode(X), self._required_held_out().doubts
        if doubts is None:
            raise InputError(
                f"The classes have changed since its sets were calibrated. {_RECALIBRATE}"
            )
        return ~doubts.rejects(-self._log_posterior(table, None), alpha)

    @by_partition
    def outsider_proba(self, X: Any, class_prior: Any = None) -> Floats:
        """The probability that each row is of none of the classes."""
        return expit(self._outsider_log_odds(self._encode(X), class_prior))

    def _outsider_log_odds(self, table: Table, class_prior: Any) -> Floats:
        prior = USUAL_OUTSIDER if self.outsider is None else proportion("outsider", self.outsider)
        log_prior, surprise = self._log_prior(class_prior)[:, None], self._surprise

        def log_odds(block: Table, novel: Floats) -> Floats:
            known = logsumexp(
                surprise.of_classes(block, novel, self.fit_.components) + log_prior, axis=0
            )
            return logit(prior) + surprise.of_outsiders(block, novel) - known

        return self._map_blocks(table, log_odds)

    def _log_known(self, table: Table, class_prior: Any) -> Floats | None:
        if self.outsider is None:
            return None
        return log_expit(-self._outsider_log_odds(table, class_prior))

    def _with_doubts(self, scores: Floats, labels: Ints, weights: Floats) -> HeldOut | None:
        """The held-out rows, with sets calibrated on other scores."""
        doubts = Ranks(self._doubts(scores, labels), weights, float(weights.sum()))
        return self.held_out_ and replace(self.held_out_, doubts=doubts)
