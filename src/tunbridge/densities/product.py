"""A density over a table as a product of factors, one for each part of its schema."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.table import Table
from tunbridge.densities.carrying import carried_parts
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.correlated import CorrelatedGaussians
from tunbridge.densities.factors.diagonal import DiagonalGaussians
from tunbridge.densities.factors.discrete import Categoricals, Multinomials, Poissons
from tunbridge.densities.factors.histogram import Histograms
from tunbridge.densities.factors.student import Students, TailRules
from tunbridge.densities.family import ALL, Components, Family
from tunbridge.densities.training import Training
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.dist.normal import LogNormal, Normal
from tunbridge.dist.statistics import Counts, Moments, Statistics, ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

_FACTORS: dict[Form, type[Factor]] = {
    Form.REALS: DiagonalGaussians,
    Form.CODES: Categoricals,
    Form.TALLIES: Poissons,
    Form.COUNTS: Multinomials,
    Form.WORDS: Multinomials,
}


@dataclass(frozen=True, eq=False)
class ProductStatistics(Statistics):
    weight: Floats
    parts: tuple[Any, ...]

    def merge(self, other: Self) -> Self:
        parts = tuple(a.merge(b) for a, b in zip(self.parts, other.parts, strict=True))
        return type(self)(self.weight + other.weight, parts)

    def towards(self, new: Self, relevance: float) -> Self:
        share = ratio(new.weight, new.weight + relevance)
        gain = share * ratio(self.weight, new.weight)

        def moved(ours: Any, theirs: Any) -> Any:
            if not isinstance(ours, Counts):
                return ours.towards(theirs, relevance)
            return Counts(
                np.ascontiguousarray((ours.counts.T * (1 - share) + theirs.counts.T * gain).T)
            )

        return replace(self, parts=tuple(map(moved, self.parts, new.parts)))


@dataclass(frozen=True, eq=False)
class Products(Components):
    count: int
    factors: tuple[Factor, ...]

    @property
    def size(self) -> int:
        return self.count

    @property
    def n_parameters(self) -> int:
        return sum(factor.n_parameters for factor in self.factors)

    @property
    def singular(self) -> bool:
        return any(factor.singular for factor in self.factors)

    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        scores = np.zeros((len(range(self.count)[chosen]), block.n_rows))
        for factor, values in zip(self.factors, block.parts, strict=True):
            factor.add_scores(values, chosen, scores)
        return scores

    def log_base(self, block: Table) -> Floats | float:
        pairs = zip(self.factors, block.parts, strict=True)
        return sum((factor.log_base(values) for factor, values in pairs), block.log_jacobian())

    def score_columns(self, block: Table, which: Ints) -> Floats | None:
        by_column = np.zeros((block.n_rows, block.schema.width))
        for part, factor, values in zip(block.schema.parts, self.factors, block.parts, strict=True):
            terms = factor.score_columns(values, which)
            if terms is None:
                return None
            if part.form is Form.WORDS:
                terms = terms.sum(axis=1)[:, None]
            by_column[:, part.columns] = terms.toarray() if scipy.sparse.issparse(terms) else terms
        return by_column

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        if list(map(type, self.factors)) != list(map(type, old.factors)):
            return self
        pairs = zip(self.factors, old.factors, strict=True)
        return replace(self, factors=tuple(a.keeping(b, places, old_places) for a, b in pairs))

    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        return Table(schema, len(which), [factor.draw(which, rng) for factor in self.factors])

    def marginals(self, schema: Schema) -> dict[Hashable, Distribution]:
        """Each column's distribution. Multinomial columns share one, under the first's name."""
        found: dict[int, Distribution] = {}
        for part, factor in zip(schema.parts, self.factors, strict=True):
            found |= zip(part.columns.tolist(), factor.marginals(), strict=False)
        for j in schema.columns_of(Kind.LOGNORMAL).tolist():
            if isinstance(found[j], Normal):
                found[j] = LogNormal(**found[j].parameters)
        return {schema.name(j): found[j] for j in sorted(found)}

    def joint(self, schema: Schema) -> Distribution | Mapping[Hashable, Distribution]:
        marginals = self.marginals(schema)
        if len(marginals) == 1:
            return next(iter(marginals.values()))
        alone = len(self.factors) == 1 and not schema.columns_of(Kind.LOGNORMAL).size
        return (alone and self.factors[0].joint()) or marginals


@dataclass(frozen=True, eq=False)
class ProductFamily(Family):
    schema: Schema
    rules: Rules

    @property
    def _correlated(self) -> bool:
        return self.rules.covariance in ("full", "tied")

    def factor(self, form: Form) -> type[Factor]:
        if form is Form.REALS and self.rules.edges is not None:
            return Histograms
        if form is Form.REALS and self._correlated:
            return Students if isinstance(self.rules, TailRules) else CorrelatedGaussians
        return _FACTORS[form]

    def summarise(
        self, block: Table, members: Membership, current: Products | None
    ) -> ProductStatistics:
        if block.schema is not self.schema:
            raise ValueError("The block was encoded for another model.")
        known = [None] * len(block.parts) if current is None else current.factors
        parts = tuple(
            self.factor(part.form).summarise(values, members, self.schema, self.rules, factor)
            for part, values, factor in zip(self.schema.parts, block.parts, known, strict=True)
        )
        return ProductStatistics(members.totals(), parts)

    def start(self, training: Training, rng: np.random.Generator) -> ProductStatistics:
        statistics = self._first_pass(training, None)
        if training.table.part(Form.REALS) is None or self.rules.edges is not None:
            return statistics
        if self._correlated and np.isnan(statistics.parts[0].mean).any():
            apart = replace(self, rules=replace(self.rules, covariance="diag"))
            found = apart.start(training, rng)
            guess = CorrelatedGaussians.uncorrelated(found.parts[0])
            known = Products(training.n_groups, (guess, *apart.estimate(found).factors[1:]))
            statistics = self._first_pass(training, known)
        moments = statistics.parts[0]
        if not ((np.abs(moments.mean) <= 1e150).all() and np.isfinite(moments.scatter).all()):
            training.table.require_finite()
            raise InputError("The weighted sums of squares overflow. Rescale the data.")
        return statistics

    def _first_pass(self, training: Training, known: Products | None) -> ProductStatistics:
        return training.summarise(lambda block, members: self.summarise(block, members, known))

    def estimate(self, statistics: ProductStatistics) -> Products:
        factors = tuple(
            self.factor(part.form).estimate(summary, statistics.weight, self.schema, self.rules)
            for part, summary in zip(self.schema.parts, statistics.parts, strict=True)
        )
        return Products(len(statistics.weight), factors)

    def needs_em(self, training: Training) -> bool:
        if training.table.part(Form.REALS) is None or not self._correlated:
            return False
        return isinstance(self.rules, TailRules) or training.table.has_gaps()

    def guarded(self, sample: Training) -> Self:
        """Floor the variances, so that no component gains by shrinking onto one rounded value."""
        reals = sample.table.part(Form.REALS)
        if (
            reals is None
            or self.rules.pseudo_counts.get("gaussian") == 0
            or self.rules.edges is not None
        ):
            return self
        floor = np.zeros(reals.shape[1])
        for j, column in enumerate(reals.T):
            observed = ~np.isnan(column)
            values, counts = np.unique(column[observed], return_counts=True)
            steps = np.diff(values)
            if steps.size:
                variance = np.cov(column[observed], aweights=sample.weights[observed], ddof=0)
                # At this variance, the density times the rounding step peaks at 1.
                floor[j] = min(steps.min() ** 2 / (2 * np.pi), 0.02 * variance)
                # One value that stands out, such as the 0 of a machine at rest, gets a set width.
                # The prior's would shrink as other components split, and pass for a better fit.
                second, most = np.sort(counts)[-2:]
                if most >= 10 * second:
                    floor[j] = max(floor[j], min(4 / most**2, 0.02) * variance)
        return replace(self, rules=replace(self.rules, variance_floor=floor))

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, ProductStatistics]:
        if self.rules.edges is not None:
            return replace(self, rules=self.rules.shifted(shift)), statistics
        first, *others = statistics.parts
        return self, replace(statistics, parts=(first.shifted(shift), *others))

    @property
    def edges(self) -> Floats | None:
        return self.rules.edges

    def moments(self, statistics: ProductStatistics) -> Moments | None:
        if self.rules.edges is not None or not self.schema.columns_of(*Form.REALS.value).size:
            return None
        return statistics.parts[0].diagonal()

    def carried(
        self, statistics: ProductStatistics, old: Schema, new: Schema
    ) -> tuple[Self, ProductStatistics]:
        if self._correlated and (filled := set(old.empty) - set(new.empty)):
            raise InputError(
                f"Column {new.name(min(filled))!r} had no values until this batch, and a "
                "covariance cannot take it up now. Fit again from the start."
            )
        parts = carried_parts(statistics.parts, old, new)
        return replace(self, schema=new), ProductStatistics(statistics.weight, parts)
