"""Any estimator with `fit` and `score_samples`, as a density inside a mixture or a classifier."""

from copy import copy
from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Schema
from tunbridge.data.table import Table
from tunbridge.densities.base import Density
from tunbridge.densities.family import ALL, CannotDraw, Components, Family
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Membership
from tunbridge.dist.statistics import Statistics
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints


def as_density(estimator: Any) -> Density:
    if isinstance(estimator, Density):
        return estimator
    if isinstance(estimator, type) or not all(
        hasattr(estimator, m) for m in ("fit", "score_samples")
    ):
        raise InputError(
            f"{estimator!r} is not a density: pass an estimator with fit and score_samples, "
            "such as tb.Gaussian()."
        )
    return Foreign(estimator)


class Foreign(Density):
    """Another library's density. It is given the columns as a float64 array."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def column_kinds(self) -> ColumnKinds:
        return "gaussian"

    def family(self, training: Training) -> Family:
        return _ForeignFamily(self.estimator)


@dataclass(frozen=True, eq=False)
class _KeptRows(Statistics):
    """With no summary to keep, each component keeps a list of (rows, weights), or 0 for none."""

    batches: NDArray[np.object_]

    def merge(self, other: Self) -> Self:
        both = np.zeros(len(self.batches), object)
        for k, (ours, theirs) in enumerate(zip(self.batches, other.batches, strict=True)):
            both[k] = (ours or []) + (theirs or [])
        return type(self)(both)


@dataclass(frozen=True, eq=False)
class _ForeignComponents(Components):
    estimators: tuple[Any, ...]  # None where a component has no rows

    @property
    def size(self) -> int:
        return len(self.estimators)

    @property
    def n_parameters(self) -> int:
        raise InputError(
            "BIC needs a count of parameters, which this density lacks: set n_components."
        )

    @property
    def sums_out_missing(self) -> bool:
        return False

    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        scores = np.full((len(self.estimators[chosen]), block.n_rows), -np.inf)
        for k, estimator in enumerate(self.estimators[chosen]):
            if estimator is not None and block.n_rows:
                scores[k] = estimator.score_samples(block.parts[0])
        return scores

    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        rows = np.empty((len(which), schema.width))
        for k in np.unique(which):
            drawn = _drawn(self.estimators[k], int((which == k).sum()), int(rng.integers(2**31)))
            rows[which == k] = drawn[0] if isinstance(drawn, tuple) else drawn
        return Table(schema, len(which), [rows])


def _drawn(estimator: Any, count: int, seed: int) -> Any:
    """scikit-learn's densities take a seed either in `sample` or as a setting."""
    if not hasattr(estimator, "sample"):
        raise CannotDraw(f"This needs draws, and {type(estimator).__name__} has no sample method.")
    if "random_state" in signature(estimator.sample).parameters:
        return estimator.sample(count, random_state=seed)
    if hasattr(estimator, "random_state"):
        estimator = copy(estimator)
        estimator.random_state = seed
    return estimator.sample(count)


@dataclass(frozen=True, eq=False)
class _ForeignFamily(Family):
    estimator: Any

    def summarise(self, block: Table, members: Membership, current: Any) -> _KeptRows:
        rows, components, weights = members.entries()
        batches = np.zeros(members.size, object)
        for k in np.unique(components):
            batches[k] = [(block.parts[0][rows[components == k]], weights[components == k])]
        return _KeptRows(batches)

    def start(self, training: Training, rng: np.random.Generator) -> _KeptRows:
        return training.summarise(lambda block, members: self.summarise(block, members, None))

    def estimate(self, statistics: _KeptRows) -> _ForeignComponents:
        return _ForeignComponents(tuple(self._fitted(b) if b else None for b in statistics.batches))

    def _fitted(self, batches: list[tuple[Floats, Floats]]) -> Any:
        rows, weights = map(np.concatenate, zip(*batches, strict=True))
        estimator = clone(self.estimator, safe=False)
        if (weights == 1).all():
            estimator.fit(rows)
        elif has_fit_parameter(estimator, "sample_weight"):
            estimator.fit(rows, sample_weight=weights)
        else:
            raise InputError(
                f"{type(estimator).__name__}.fit takes no sample_weight, which is needed."
            )
        return estimator

    def carried(self, statistics: _KeptRows, old: Schema, new: Schema) -> tuple[Self, _KeptRows]:
        return self, statistics
