"""The Bernoulli distribution and its conjugate prior."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Counts
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Bernoulli(ExponentialFamily[Counts]):
    """1 with probability `probs`, or with log odds `logits`; otherwise 0."""

    probs: Array = None
    logits: Array = None

    domains: ClassVar = {"probs": support.unit_interval, "logits": support.log_weight}
    support: ClassVar = support.boolean

    def __post_init__(self) -> None:
        self._require_one_of("probs", "logits")
        super().__post_init__()

    @property
    def mean(self) -> Array:
        return self._namespace().special.expit(self.logits) if self.probs is None else self.probs

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        if self.probs is None:
            return -xp.logaddexp(0.0, (1 - 2 * value) * self.logits)
        return xp.special.xlogy(value, self.probs) + xp.special.xlog1py(1 - value, -self.probs)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.binomial(1, self.mean, size)

    def _summarise(self, rows: Floats, members: Labels) -> Counts:
        return Categorical([0.5, 0.5])._summarise(rows, members)


@dataclass(frozen=True, eq=False)
class Beta(Distribution, ConjugatePrior[Counts]):
    """A distribution over a probability, with pseudo-counts of ones and of zeros."""

    concentration1: Array
    concentration0: Array

    domains: ClassVar = {
        "concentration1": support.non_negative,
        "concentration0": support.non_negative,
    }
    support: ClassVar = support.unit_interval

    @property
    def mean(self) -> Array:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / (self.concentration1 + self.concentration0 + 1)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        ones = xp.special.xlogy(self.concentration1 - 1, value)
        zeros = xp.special.xlog1py(self.concentration0 - 1, -value)
        return ones + zeros - self.log_normaliser()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.beta(self.concentration1, self.concentration0, size)

    def update(self, statistics: Counts) -> Self:
        zeros, ones = np.moveaxis(statistics.counts, -1, 0)
        return type(self)(self.concentration1 + ones, self.concentration0 + zeros)

    def estimate(self) -> Bernoulli:
        return Bernoulli(self.mean)

    def log_normaliser(self) -> Array:
        return self._namespace().special.betaln(self.concentration1, self.concentration0)
