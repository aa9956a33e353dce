"""Weighted sufficient statistics that merge.

Moments are kept about their mean, because raw sums of squares lose the variance of data that
sit far from zero. Statistics collected from a block have one entry a component on their first axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.dist import summing
from tunbridge.dist.membership import Entries, Labels, Membership
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.lanes import LANES, aligned_empty


def ratio(top: Any, bottom: Any, otherwise: Any = 0.0) -> Floats:
    """`top / bottom`, or `otherwise` where `bottom` is not positive."""
    positive = bottom > 0
    return np.where(positive, top / np.where(positive, bottom, 1.0), otherwise)


@dataclass(frozen=True, eq=False)
class Statistics(ABC):
    """A summary of rows. Its fields are arrays, statistics, or tuples of those."""

    @abstractmethod
    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows."""

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        return _combine(lambda arrays: change(arrays[0]), [self])

    def pushed(self, earlier: Self, share: float) -> Self:
        """Carried on by a share of the change from `earlier`. No count falls by more than half."""
        return type(self)(
            *_pushed(tuple(vars(self).values()), tuple(vars(earlier).values()), share)
        )

    def scaled(self, factor: float) -> Self:
        """The summary of the same rows, with their weights times `factor`."""
        return type(self)(*_scaled(tuple(vars(self).values()), factor))

    def towards(self, new: Self, relevance: float) -> Self:
        """With each component's means where `new` rows would put them, if these counted for
        `relevance` rows. Weights and spreads stay."""
        raise InputError("Only Tunbridge's densities of tables can be adapted.")

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Summaries of different components, end to end."""
        return parts[0] if len(parts) == 1 else _combine(np.concatenate, parts)


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(_scaled(item, factor) for item in value)
    if isinstance(value, Statistics):
        return value.scaled(factor)
    return value * factor if value.dtype.kind == "f" else value


def _onward(now: Floats, before: Floats, share: float) -> Floats:
    return now + share * (now - before)


def _pushed(now: Any, before: Any, share: float) -> Any:
    if isinstance(now, tuple):
        return tuple(_pushed(*pair, share) for pair in zip(now, before, strict=True))
    if isinstance(now, Statistics):
        return now.pushed(before, share)
    if np.asarray(now).dtype.kind != "f":
        return now
    return np.maximum(_onward(now, before, share), np.where(now >= 0, now / 2, -np.inf))


def _combine(join: Callable[[Sequence[Floats]], Floats], alike: Sequence[Any]) -> Any:
    first = alike[0]
    if isinstance(first, tuple):
        return tuple(_combine(join, items) for items in zip(*alike, strict=True))
    if isinstance(first, Statistics):
        return type(first)(*_combine(join, [tuple(vars(item).values()) for item in alike]))
    return join(alike)


@dataclass(frozen=True, eq=False)
class Counts(Statistics):
    """Weighted counts, with the outcomes on the last axis."""

    counts: Floats

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    @classmethod
    def of_codes(cls, codes: Ints, starts: Ints, members: Membership) -> Self:
        """Count levels. Column `j` codes its levels from 1, 0 being missing, and its counts
        take up `starts[j]:starts[j + 1]`."""
        slots = np.zeros((members.size, starts[-1] + 1))
        summing.count_codes(codes, starts, *members.entries(), slots)
        return cls(slots[:, 1:])

    @classmethod
    def of_vectors(cls, vectors: Any, members: Membership) -> Self:
        """Add up rows of counts, dense or sparse."""
        if not scipy.sparse.issparse(vectors):
            moments = Moments.of(vectors, members)
            return cls(np.maximum(moments.weight * moments.mean, 0.0))
        counts = np.zeros((members.size, vectors.shape[1]))
        summing.add_sparse_rows(
            vectors.indptr, vectors.indices, vectors.data, *members.entries(), counts
        )
        return cls(counts)


@dataclass(frozen=True, eq=False)
class _Centred(Statistics):
    weight: Floats
    mean: Floats
    scatter: Floats

    def scaled(self, factor: float) -> Self:
        return replace(super().scaled(factor), mean=self.mean)

    def shifted(self, shift: Floats) -> Self:
        return replace(self, mean=self.mean + shift)

    def towards(self, new: Self, relevance: float) -> Self:
        share = ratio(new.weight, new.weight + relevance).reshape(len(self.mean), -1)
        return self.shifted(share * (new.mean - self.mean))


@dataclass(frozen=True, eq=False)
class Moments(_Centred):
    """Total weight, mean, and weighted sum of squares about the mean, for each variable."""

    @property
    def varying(self) -> NDArray[np.bool_]:
        """Whether each variable has a spread that is large enough to divide by."""
        return self.scatter > 1e-280

    def diagonal(self) -> Self:
        return self

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)
        shift = other.mean - self.mean
        between = shift * (self.weight * share) * shift
        return type(self)(weight, self.mean + shift * share, self.scatter + other.scatter + between)

    def pushed(self, earlier: Self, share: float) -> Self:
        return replace(super().pushed(earlier, share), mean=_onward(self.mean, earlier.mean, share))

    def pooled(self) -> Self:
        """All components merged into one."""
        weight = self.weight.sum(axis=0)
        # Measured from one component's mean, a constant column keeps a scatter of exactly 0.
        anchor = self.mean[self.weight.argmax(axis=0), np.arange(self.mean.shape[1])]
        mean = anchor + ratio((self.weight * (self.mean - anchor)).sum(axis=0), weight)
        between = self.weight * (self.mean - mean) * (self.mean - mean)
        return type(self)(weight, mean, (self.scatter + between).sum(axis=0))

    @classmethod
    def of(cls, values: Floats, members: Membership) -> Self:
        """Summarise each column, passing over missing cells."""
        n_rows, width = values.shape
        sums = aligned_empty(4 * members.size, width)
        sums = sums.reshape(4, members.size, sums.shape[1])
        sums[0], sums[1:] = np.nan, 0.0
        if isinstance(members, Labels):
            summing.labelled_moments(values, members.components, members.weights, *sums)
        elif n_rows:
            heaviest = members.weights.argmax(axis=1).astype(np.int32)
            add_up = summing.narrow_moments if 2 * width <= LANES else summing.shared_moments
            add_up(values, members.weights, heaviest, *sums)
        moments = np.zeros((3, members.size, width))
        summing.centre_moments(sums[0], sums[1], sums[2], sums[3], moments)
        return cls(*moments)


@dataclass(frozen=True, eq=False)
class CoMoments(_Centred):
    """Total weight, mean vector, and weighted sum of outer products about the mean."""

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)[..., None]
        shift = other.mean - self.mean
        scaled = shift * np.sqrt(self.weight[..., None] * share)
        between = scaled[..., :, None] * scaled[..., None, :]
        return type(self)(weight, self.mean + shift * share, self.scatter + other.scatter + between)

    def pushed(self, earlier: Self, share: float) -> Self:
        """A scatter matrix stays as it is if it would fall by half in any direction."""
        weight = _pushed(self.weight, earlier.weight, share)
        scatter = _onward(self.scatter, earlier.scatter, share)
        units = ratio(1.0, np.sqrt(self.diagonal().scatter.clip(0)), otherwise=1.0)
        margin = (scatter - self.scatter / 2) * units[:, :, None] * units[:, None, :]
        shrinks = np.linalg.eigvalsh(margin)[:, 0] < -1e-12
        weight[shrinks], scatter[shrinks] = self.weight[shrinks], self.scatter[shrinks]
        return type(self)(weight, _onward(self.mean, earlier.mean, share), scatter)

    def diagonal(self) -> Moments:
        weight = np.broadcast_to(self.weight[..., None], self.mean.shape)
        return Moments(weight, self.mean, np.diagonal(self.scatter, axis1=-2, axis2=-1))

    @classmethod
    def of(cls, values: Floats, entries: Entries, size: int) -> Self:
        """Summarise complete rows. `entries` must be grouped by component."""
        width = values.shape[1]
        found = cls(np.zeros(size), np.zeros((size, width)), np.zeros((size, width, width)))
        summing.co_moments(values, *entries, found.weight, found.mean, found.scatter)
        return found
