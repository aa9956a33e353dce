"""Each class's density: a mixture over the super-categories that it may belong to."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from tunbridge.classify.one_shot.hierarchy import ROWS_OF_EXPERIENCE, Hierarchy
from tunbridge.data.schema import Schema
from tunbridge.data.table import Table
from tunbridge.densities.factors.base import Factor
from tunbridge.densities.factors.correlated import CorrelatedGaussians
from tunbridge.densities.factors.diagonal import DiagonalGaussians
from tunbridge.densities.factors.predictive import IndependentStudents
from tunbridge.densities.factors.student import Students
from tunbridge.densities.family import Family
from tunbridge.densities.mixing import Mixtures
from tunbridge.densities.product import ProductFamily, Products, ProductStatistics
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Membership
from tunbridge.dist.statistics import Counts, Moments, ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

_MOST_KEPT = 3  # of a class's likeliest super-categories
_BORROWED_ROWS = 2.0  # of its super-category's labels and words


@dataclass(frozen=True, eq=False)
class Concepts(Mixtures):
    memberships: Floats
    """Classes by super-categories."""

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        return self  # the hierarchy is fixed, so classes hardly bear on each other


@dataclass(frozen=True, eq=False)
class ConceptFamily(Family):
    """Its statistics are those of `plain`, whose columns are independent."""

    plain: ProductFamily
    varying: NDArray[np.bool_]
    hierarchy: Hierarchy

    def summarise(self, block: Table, members: Membership, current: Any) -> ProductStatistics:
        return self.plain.summarise(block, members, None)

    def start(self, training: Training, rng: np.random.Generator) -> ProductStatistics:
        return self.plain.start(training, rng)

    def carried(self, statistics: Any, old: Schema, new: Schema) -> tuple[Self, ProductStatistics]:
        plain, statistics = self.plain.carried(statistics, old, new)
        if len(new.parts[0].columns) != len(self.varying):
            raise InputError("A column that had no values now holds labels. Fit again.")
        return replace(self, plain=plain), statistics

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, ProductStatistics]:
        centres = self.hierarchy.centres + np.broadcast_to(shift, self.varying.shape)[self.varying]
        family = replace(self, hierarchy=replace(self.hierarchy, centres=centres))
        return family, self.plain.shifted(statistics, shift)[1]

    def estimate(self, statistics: ProductStatistics, given: Ints | None = None) -> Concepts:
        """`given` is each class's super-category, or -1 where that is to be inferred."""
        seen, sizes = of_columns(statistics.parts[0], self.varying), self.hierarchy.sizes
        logs = np.column_stack(
            [self.hierarchy.outlook(seen, k).log_evidence for k in range(len(sizes))]
        )
        memberships = softmax(logs + np.log(sizes), axis=1)
        if given is not None:
            memberships[given >= 0] = np.eye(len(sizes))[given[given >= 0]]
        groups = np.argsort(-memberships, axis=1, kind="stable")[:, :_MOST_KEPT]
        weights = np.take_along_axis(memberships, groups, axis=1)
        owners = np.arange(len(groups)).repeat(groups.shape[1])

        own = statistics.map(lambda array: array[owners])
        others = [
            _with_borrowed(part, statistics.weight, memberships, owners, groups.ravel())
            for part in statistics.parts[1:]
        ]
        plain = self.plain.estimate(replace(own, parts=(own.parts[0], *others)))
        numbers = self._students(own.parts[0], groups.ravel())
        return Concepts(
            np.full(len(groups), groups.shape[1], np.int32),
            (weights / weights.sum(axis=1, keepdims=True)).ravel(),
            Products(len(owners), (numbers, *plain.factors[1:])),
            memberships,
        )

    def _students(self, moments: Moments, groups: NDArray[np.intp]) -> Factor:
        """For each of these classes, as a member of its one group."""
        seen, varying = of_columns(moments, self.varying), self.varying
        found = [
            self.hierarchy.outlook(seen.map(partial(np.compress, groups == k, axis=0)), k)
            for k in np.unique(groups).tolist()
        ]
        back = np.argsort(np.argsort(groups, kind="stable"))
        _, centres, spreads, df = (np.concatenate(own)[back] for own in zip(*found, strict=True))
        means = np.tile(moments.pooled().mean, (len(groups), 1))
        means[:, varying] = centres
        if self.hierarchy.correlations is not None:
            normals = CorrelatedGaussians(means, varying, np.linalg.cholesky(spreads))
            return Students(normals, df.mean(axis=1), learns_df=False)
        variances, every_df = np.zeros(means.shape), np.ones(means.shape)
        variances[:, varying], every_df[:, varying] = spreads, df
        return IndependentStudents(DiagonalGaussians(means, variances), every_df)


def of_columns(moments: Moments, kept: NDArray[np.bool_]) -> Moments:
    return moments.map(lambda array: array[:, kept])


def _with_borrowed(part: Any, rows: Floats, memberships: Floats, owners: Any, groups: Any) -> Any:
    """Each class's counts, and a few rows like those of the group's well-known classes."""
    if not isinstance(part, Counts):
        return part.map(lambda array: array[owners])
    well_known = rows >= ROWS_OF_EXPERIENCE
    say = np.column_stack([memberships[:, :-1], np.ones(len(rows))]).T * well_known
    usual = ratio(say @ ratio(part.counts, rows[:, None]), say.sum(axis=1, keepdims=True))
    return Counts(part.counts[owners] + _BORROWED_ROWS * usual[groups])
