"""Constant densities: on an interval, on a run of whole numbers, and without end."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.logspace import Tails, log
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Uniform(Distribution):
    """Any number from `low` to `high`."""

    low: Array = 0.0
    high: Array = 1.0

    domains: ClassVar = {"low": support.real, "high": support.real}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.low < self.high, "low must be below high")

    @property
    def support(self) -> Support:
        return support.between(support.real, self.low, self.high)

    @property
    def mean(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return np.zeros(value.shape) - xp.log(self.high - self.low)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        width = self.high - self.low
        return Tails.from_sums(
            xp, log((value - self.low) / width), log((self.high - value) / width)
        )

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.uniform(self.low, self.high, size)


@dataclass(frozen=True, eq=False)
class DiscreteUniform(Distribution):
    """Any whole number from `low` to `high`, both included."""

    low: Array = 0
    high: Array = 1

    domains: ClassVar = {"low": support.integer, "high": support.integer}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.low <= self.high, "low must not be above high")

    @property
    def support(self) -> Support:
        return support.between(support.integer, self.low, self.high)

    @property
    def mean(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Array:
        return (self._n_outcomes**2 - 1) / 12

    @property
    def _n_outcomes(self) -> Array:
        return self.high - self.low + 1

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return np.zeros(value.shape) - xp.log(self._n_outcomes)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        share = (self.high - value) / self._n_outcomes
        return Tails.from_sums(xp, log((value - self.low + 1) / self._n_outcomes), log(share))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.integers(self.low.astype(int), self.high.astype(int), size, endpoint=True)


class _Improper(Distribution):
    domains: ClassVar = {}

    @property
    def is_normalised(self) -> bool:
        return False

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return np.zeros(value.shape)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        raise self._lacks("draws, because it is improper: use a prior that integrates to 1")


@dataclass(frozen=True, eq=False)
class Flat(_Improper):
    """The improper density that is 1 at every number."""

    support: ClassVar = support.real


@dataclass(frozen=True, eq=False)
class HalfFlat(_Improper):
    """The improper density that is 1 at every positive number."""

    support: ClassVar = support.positive
