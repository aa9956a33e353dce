"""`AODE`, and the density that it gives each class."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from tunbridge.classify.aode.cuts import class_edges
from tunbridge.classify.aode.family import MOST_COUNTS, DependenceFamily, Dependences
from tunbridge.classify.aode.tables import WEIGHTINGS
from tunbridge.classify.aode.tuning import LEAST_ROWS, best_of, trials
from tunbridge.classify.bayes import BayesClassifier
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Form
from tunbridge.densities.base import Density
from tunbridge.densities.early_rows import EarlyRows
from tunbridge.densities.factors.base import Prior, Rules
from tunbridge.densities.family import Fit
from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.training import Training
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.settings import Seed, non_negative, one_of

_MS = (1.0, 0.2, 5.0)
_ROWS_TO_CUT, _ROWS_TO_TUNE = 20_000, 4000


class AveragedDependence(Density):
    """The class density of `AODE`, whose settings it shares."""

    def __init__(
        self,
        order: int | str,
        m: float | str,
        weighting: str,
        subsumption: float | None,
        columns: ColumnKinds,
        prior: Prior,
    ) -> None:
        self.order = order
        self.m = m
        self.weighting = weighting
        self.subsumption = subsumption
        self.columns = columns
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    @property
    def batches_merge(self) -> bool:
        return False

    def _choices(self) -> tuple[list[int], list[float], list[str]]:
        """The orders, values of m and weightings to choose among. The first are the plainest."""
        if isinstance(self.order, bool) or self.order not in (1, 2, "auto"):
            raise InputError(f"order must be 1, 2 or 'auto'; got {self.order!r}.")
        given = "categorical" in Rules.checked("diag", self.prior).pseudo_counts
        if isinstance(self.m, str):
            one_of("m, unless a number,", self.m, ["auto"])
            ms = [0.0] if given else list(_MS)
        elif given:
            raise InputError("m and prior are two ways to smooth the counts: give one of them.")
        else:
            ms = [non_negative("m", self.m)]
        one_of("weighting", self.weighting, ["auto", *WEIGHTINGS])
        weightings = list(WEIGHTINGS) if self.weighting == "auto" else [self.weighting]
        return [1, 2] if self.order == "auto" else [int(self.order)], ms, weightings

    def family(self, training: Training) -> DependenceFamily:
        rules, least = Rules.checked("diag", self.prior), self.subsumption
        if training.table.part(Form.REALS) is not None:
            edges = class_edges(replace(training, weights=training.weights / training.unit))
            rules = replace(rules, edges=edges)
        orders, ms, weightings = self._choices()
        least = None if least is None else non_negative("subsumption", least)
        return DependenceFamily(
            training.table.schema, rules, orders[0], ms[0], weightings[0], least, training.unit
        )

    def learn(self, training: Training) -> Fit:
        training.table.require_finite()
        orders, ms, weightings = self._choices()
        sample = training.take(standard_sample(training, _ROWS_TO_CUT))
        plainest, rng = self.family(sample), np.random.default_rng(0)
        if sample.weights.sum() < LEAST_ROWS * sample.unit:
            orders, ms, weightings = orders[:1], ms[:1], weightings[:1]
        sample = sample.take(
            np.arange(0, len(sample.labels), -(-len(sample.labels) // _ROWS_TO_TUNE))
        )

        statistics: dict[int, Any] = {}
        best = []
        for family in (replace(plainest, order=order) for order in orders):
            if statistics and family.n_counts(training.n_groups) > MOST_COUNTS:
                break
            statistics[family.order] = family.start(training, rng)
            if len(orders) * len(ms) * len(weightings) > 1:
                model = family.estimate(statistics[family.order])
                best.append(
                    best_of(trials(model, sample, ms, weightings), sample.weights / sample.unit)
                )
        family = best_of(best, sample.weights / sample.unit).family if best else plainest
        kept = statistics[family.order]
        return Fit(training.table.schema, family, kept, family.estimate(kept))


class AODE(BayesClassifier):
    """Averaged one-dependence estimators: naive Bayes, with each column in turn a parent of all
    the others, and the results averaged. It learns in one pass, with no search for a structure.

    Numeric columns are cut into bins where the classes change. Whatever is `"auto"` is chosen by
    leaving each row out; `order_`, `m_` and `weighting_` show the choice.

    Parameters
    ----------
    order
        1, or 2 to average over pairs of parents, or `"auto"`.
    m
        The pseudo-count that each distribution shares among its outcomes.
    weighting
        `"equal"`, or `"information"` to weigh each parent by what it says of the class.
    subsumption
        A value is dropped from a row if it came with another of the row's values every one of more
        than this many times. `None` drops nothing.
    columns
        As for `Independent`.
    prior
        In place of `m`, a pseudo-count for each outcome, as for `Independent`. 1 is Laplace's rule.
    class_prior, outsider, random_state
        As for `BayesClassifier`.
    """

    def __init__(
        self,
        order: int | str = 1,
        *,
        m: float | str = "auto",
        weighting: str = "auto",
        subsumption: float | None = 50,
        columns: ColumnKinds = None,
        prior: Prior = "auto",
        class_prior: Any = None,
        outsider: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.order = order
        self.m = m
        self.weighting = weighting
        self.subsumption = subsumption
        self.columns = columns
        self.prior = prior
        self.class_prior = class_prior
        self.outsider = outsider
        self.random_state = random_state

    def _given_density(self) -> Density:
        return AveragedDependence(
            self.order, self.m, self.weighting, self.subsumption, self.columns, self.prior
        )

    def _class_shares(self, fit: Fit, counts: Floats) -> Floats:
        assert isinstance(fit.components, Dependences)
        return fit.components.prior

    def _needs_new_bins(self, new: Training) -> bool:
        """Bins part only the classes that they were cut for."""
        return bool(len(self._model.family.bins.sizes))

    def _spliced(self, training: Training | None, order: Ints) -> Fit:
        if training is None or not self._needs_new_bins(training):
            return super()._spliced(training, order)
        places = np.full(len(self.classes_) + training.n_groups, -1, np.int32)
        places[order] = np.arange(len(order))
        old, new = np.split(places, [len(self.classes_)])
        moved = replace(training, labels=new[training.labels], n_groups=len(order))
        return self._learned_again(moved, old)

    def _stand_ins(self) -> EarlyRows | None:
        """Counts of labels go on exactly, and only bins are worth placing again."""
        return super()._stand_ins() if len(self._model.family.bins.sizes) else None

    @property
    def _model(self) -> Dependences:
        components = self._fitted.components
        assert isinstance(components, Dependences)
        return components

    @property
    def order_(self) -> int:
        return self._model.family.order

    @property
    def m_(self) -> float:
        return self._model.family.m

    @property
    def weighting_(self) -> str:
        return self._model.family.weighting

    @property
    def cuts_(self) -> dict[Hashable, Floats]:
        """Where each numeric column is cut: for a log-normal one in logs, for dates in seconds."""
        family = self._model.family
        return {
            family.schema.name(j): edges[edges < np.inf][1:-1]
            for j, edges in zip(family.linked, family.bins.edges, strict=False)
        }

    @property
    def parent_weights_(self) -> dict[Hashable, float]:
        """The weight in the average of each column or, at order 2, each pair. They sum to 1."""
        family, layout = self._model.family, self._model.family.layout
        weights = np.zeros(len(layout.parents))
        np.maximum.at(weights, layout.owners, self._model.weights)
        weights, parents = weights[layout.by_order[0]], layout.parents[layout.by_order[0]]
        names = [family.schema.name(j) for j in family.linked]
        keys = [(names[a], names[b]) if family.order == 2 else names[a] for a, b in parents]
        return dict(zip(keys, (weights / (weights.sum() or 1.0)).tolist(), strict=True))
