"""Observations of which only a bound is known."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace, namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.control import either, patched
from tunbridge.dist.logspace import Tails, log_sum
from tunbridge.dist.support import Support
from tunbridge.dist.truncated import Bounded


@dataclass(frozen=True, eq=False)
class Censored(Bounded):
    """`base`, clipped to `low` and `high`: a value at a bound carries all the mass beyond it."""

    base: Distribution
    low: Array = None
    high: Array = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base.support.discrete:
            for key, bound in self.parameters.items():
                self._require(
                    bound == namespace(bound).floor(bound), f"{key} must be a whole number"
                )

    @property
    def support(self) -> Support:
        return support.with_atoms(support.between(self.base.support, self.low, self.high))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        at_low, at_high = (
            np.False_ if end is None else value == end for end in (self.low, self.high)
        )
        log_prob = self.base._log_prob(xp, self.base._tamed(xp, value, at_low | at_high))
        if self.low is not None:
            log_prob = xp.where(at_low, self.base.log_cdf(self.low), log_prob)
        if self.high is not None:
            beyond = self.base.tails(self.high, strict=True).above
            log_prob = xp.where(at_high, patched(xp, beyond, at_low, 0.0), log_prob)
        return log_prob

    def _tails_anywhere(self, xp: Namespace, value: Array, strict: bool) -> Tails:
        low, high = self.support.limits
        before, after = (value <= low, value > high) if strict else (value < low, value >= high)
        return self.base.tails(
            xp.where(before, -np.inf, xp.where(after, np.inf, value)), strict=strict
        )

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        values = np.clip(self.base._draw(rng, size), *self.support.limits)
        return values.astype(int) if self.support.discrete else values


class _Flagged(Distribution):
    """A likelihood whose flags mark censored rows. Draws and moments are the uncensored ones."""

    base_dist: Distribution

    parts: ClassVar = {"base_dist": 0}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(
            not self.base_dist.event_shape, "base_dist must be a distribution over scalars"
        )

    @property
    def mean(self) -> Array:
        return self._repeated(self.base_dist.mean)

    @property
    def variance(self) -> Array:
        return self._repeated(self.base_dist.variance)

    def _repeated(self, moment: Array) -> Array:
        return self._broadcast(moment[..., None] if self.event_shape else moment)


@dataclass(frozen=True, eq=False)
class _OneSided(_Flagged):
    base_dist: Distribution
    censored: Array = False

    domains: ClassVar = {"censored": support.boolean}

    @property
    def support(self) -> Support:
        return self.base_dist.support

    @abstractmethod
    def _log_tail(self, value: Array) -> Array: ...

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        base, censored = self.base_dist, self.censored == 1
        tail = self._log_tail(base._tamed(xp, value, ~censored))
        return xp.where(censored, tail, base._log_prob(xp, base._tamed(xp, value, censored)))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return self.base_dist._draw(rng, size)


@dataclass(frozen=True, eq=False)
class LeftCensoredDistribution(_OneSided):
    """`base_dist`, where a `censored` row is known only to be at most its value."""

    def _log_tail(self, value: Array) -> Array:
        return self.base_dist.log_cdf(value)


@dataclass(frozen=True, eq=False)
class RightCensoredDistribution(_OneSided):
    """`base_dist`, where a `censored` row is known only to be above its value."""

    def _log_tail(self, value: Array) -> Array:
        return self.base_dist.log_sf(value)


@dataclass(frozen=True, eq=False)
class IntervalCensoredDistribution(_Flagged):
    """`base_dist`, seen as a pair (lower, upper): above the first and at most the second.

    Equal ends are an exact value. `left_censored` alone ignores the lower end, `right_censored`
    alone ignores the upper, and both together put the value outside the interval.
    """

    base_dist: Distribution
    left_censored: Array
    right_censored: Array

    domains: ClassVar = {"left_censored": support.boolean, "right_censored": support.boolean}

    @property
    def support(self) -> Support:
        one_sided = self.left_censored != self.right_censored
        return support.intervals(one_sided, self.base_dist.support.discrete)

    @property
    def event_shape(self) -> Shape:
        return (2,)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        base, left, right = self.base_dist, self.left_censored == 1, self.right_censored == 1
        lower = xp.where(left & ~right, -np.inf, value[..., 0])
        upper = xp.where(right & ~left, np.inf, value[..., 1])
        start, end = base.tails(lower), base.tails(upper)
        exact = (lower == upper) & ~left
        log_prob = either(
            xp,
            left & right,
            lambda: log_sum(xp, [start.below, end.above]),
            lambda: start.up_to(xp, end),
        )
        return either(
            xp,
            exact,
            lambda: base._log_prob_or(xp, base._tamed(xp, lower, ~exact)),
            lambda: log_prob,
        )

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return np.stack([self.base_dist._draw(rng, size)] * 2, axis=-1)
