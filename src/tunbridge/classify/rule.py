"""Bayes' rule over fitted class densities: predictions, evidence and draws."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax, xlogy

from tunbridge.classify.calibration import Calibration
from tunbridge.classify.decisions import checked_costs, checked_prior, class_place
from tunbridge.classify.evidence import column_evidence
from tunbridge.data.decoding import decode
from tunbridge.data.pieces import by_partition
from tunbridge.data.scoring import Classifier
from tunbridge.data.table import Table
from tunbridge.densities.base import Density, TableModel, checked_log_densities
from tunbridge.densities.family import Components
from tunbridge.densities.impossible import require_possible
from tunbridge.densities.softmax import to_posterior
from tunbridge.dist.categorical import Categorical
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.settings import Seed, whole_number

MOST_EXPLAINED_CELLS = 2**28


class BayesRule(Classifier, TableModel):
    classes_: NDArray[Any]
    class_count_: Floats
    class_prior_: Floats
    density_: Density
    calibration_: Calibration | None
    discriminant_: Components | None = None

    def validate(self) -> None:
        """Check that a loaded model has as many of everything as it has densities."""
        if self.__sklearn_is_fitted__():
            per_class = [self.classes_, self.class_count_, self.class_prior_]
            per_class += vars(self.calibration_).values() if self.calibration_ else []
            if {array.size for array in per_class} != {self.fit_.components.size}:
                raise ValueError("its classes do not match its densities")
            if self.discriminant_ is not None:
                replace(self.fit_, components=self.discriminant_).validate()

    @property
    def _deciders(self) -> Components:
        """The densities that tell the classes apart."""
        return self.discriminant_ or self.fit_.components

    def _opened(self, X: Any) -> Any:
        return self._fitted and self.density_.open_rows(X)

    def _encode(self, X: Any) -> Table:
        schema = self._fitted.schema
        return self.density_.encode(X, schema, type(self).__name__)

    @by_partition
    def predict_proba(self, X: Any, class_prior: Any = None) -> Floats:
        """Rows by classes, in the order of `classes_`. `class_prior` replaces the fitted prior."""
        table = self._encode(X)
        found = self._map_posterior(table, class_prior, lambda posterior: posterior.T)
        known = self._log_known(table, class_prior)
        return found if known is None else found * np.exp(known)[:, None]

    @by_partition
    def predict(self, X: Any, costs: Any = None, class_prior: Any = None) -> NDArray[Any]:
        """The most probable class or, given `costs`, the one of least expected cost.

        `costs[i][j]` is the cost of predicting class `j` when the truth is class `i`. In a
        dictionary `{(true, predicted): cost}`, other mistakes cost 1.
        """
        table = self._encode(X)
        gains = None if costs is None else -checked_costs(costs, self.classes_).T

        def decide(posterior: Floats) -> NDArray[np.intp]:
            return (posterior if gains is None else gains @ posterior).argmax(axis=0)

        return self.classes_[self._map_posterior(table, class_prior, decide)]

    @by_partition
    def predict_log_proba(self, X: Any, class_prior: Any = None) -> Floats:
        """The log of `predict_proba`, exact where a probability is too small for a float."""
        table = self._encode(X)
        found, known = self._log_posterior(table, class_prior), self._log_known(table, class_prior)
        return found if known is None else found + known[:, None]

    def _log_known(self, table: Table, class_prior: Any) -> Floats | None:
        """The log probability that each row is of any of the classes; None where that is sure."""
        return None

    def _log_posterior(self, table: Table, class_prior: Any) -> Floats:
        log_prior = self._log_prior(class_prior)

        def finish(scores: Floats, rows: slice) -> Floats:
            return log_softmax(self._log_joint(table, rows, scores, log_prior), axis=0).T

        return self._deciders.map_scores(table, finish)

    @by_partition
    def class_log_likelihood(self, X: Any) -> Floats:
        """Rows by classes: log p(row | class), before any prior or calibration."""
        table = self._encode(X)
        found = self.fit_.components.map_scores(table, lambda scores, _: scores.T, base=True)
        return checked_log_densities(table, found)

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """The log density of each row, classes summed out. Low values are unusual rows."""
        table, log_prior = self._encode(X), self._log_prior(None)
        found = self.fit_.components.map_scores(
            table, lambda scores, _: to_posterior(scores, log_prior)[0], base=True
        )
        return checked_log_densities(table, found)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple[Any, NDArray[Any]]:
        """`n` new rows and their classes."""
        fit, rng = self._fitted, self._generator(random_state)
        which = Categorical(self.class_prior_).sample(whole_number("n", n, least=0), rng)
        rows = fit.components.sample(fit.schema, which.astype(np.int32), rng)
        return decode(rows), self.classes_[which]

    def explain(self, X: Any, label: Any = None, against: Any = None) -> pd.DataFrame:
        """Each column's weight of evidence, in nats, for one class against another.

        By default that is the predicted class against the runner-up; the index names both. A row
        sums to the posterior log odds of the two classes less their prior log odds.
        """
        table, log_prior = self._encode(X), self._log_prior(None)
        schema, components = table.schema, self._deciders
        if len(self.classes_) < 2:
            raise InputError("Evidence is for one class against another, and there is only one.")
        if not components.sums_out_missing:
            raise InputError("explain sums columns out, which another library's density cannot do.")
        if table.n_rows * schema.width > MOST_EXPLAINED_CELLS:
            raise InputError(
                f"The result would pass {MOST_EXPLAINED_CELLS:,} cells. Explain fewer rows."
            )
        asked = [None if c is None else class_place(c, self.classes_) for c in (label, against)]

        def finish(scores: Floats, rows: slice) -> Floats:
            log_joint = self._log_joint(table, rows, scores, log_prior)
            ours, theirs = _contenders(log_joint, *asked)
            evidence = column_evidence(components, table.take(rows), scores, ours, theirs)
            if self.calibration_ is not None:
                evidence = self.calibration_.of_evidence(evidence, scores, ours, theirs)
            return np.column_stack([ours, theirs, evidence])

        with np.errstate(invalid="ignore"):
            found = components.map_scores(table, finish)
        index = table.source.index if table.source else None
        names = range(table.n_rows) if index is None else pd.Index(index).to_flat_index()
        rows, used = pd.MultiIndex.from_arrays([names]), np.sort(schema.modelled_columns)
        contests = pd.MultiIndex(
            [*rows.levels, self.classes_, self.classes_],
            [*rows.codes, *found[:, :2].astype(int).T],
            names=["row", "for", "against"],
        )
        columns = [schema.name(j) for j in used]
        return pd.DataFrame(found[:, 2 + used.astype(int)], contests, columns, copy=False)

    def _log_prior(self, class_prior: Any) -> Floats:
        prior = (
            self.class_prior_ if class_prior is None else checked_prior(class_prior, self.classes_)
        )
        return xlogy(1, prior)  # log 0 without a warning

    def _log_joint(self, table: Table, rows: slice, scores: Floats, log_prior: Floats) -> Floats:
        tempered = scores if self.calibration_ is None else self.calibration_(scores)
        log_joint = tempered + log_prior[:, None]
        require_possible(table, rows, log_joint.max(axis=0), self.fit_.components, "class")
        return log_joint

    def _map_posterior(
        self, table: Table, class_prior: Any, use: Callable[[Floats], NDArray[Any]]
    ) -> NDArray[Any]:
        log_prior, components = self._log_prior(class_prior), self._deciders

        def finish(scores: Floats, rows: slice) -> NDArray[Any]:
            scores = scores if self.calibration_ is None else self.calibration_(scores)
            log_evidence, possible = to_posterior(scores, log_prior)
            if not possible:
                require_possible(table, rows, log_evidence, components, "class")
            return use(scores)

        return components.map_scores(table, finish)


def _contenders(log_joint: Floats, ours: int | None, theirs: int | None) -> tuple[Ints, Ints]:
    """For each row the two classes to compare: those asked for, or else the most probable."""
    finite, classes = np.fmax(log_joint, -1e300), np.arange(len(log_joint))[:, None]

    def choice(asked: int | None, other: Any) -> Ints:
        if asked is not None:
            return np.full(finite.shape[1], asked, np.int32)
        return np.where(classes == other, -np.inf, finite).argmax(axis=0).astype(np.int32)

    chosen = choice(ours, theirs)
    return chosen, choice(theirs, chosen)
