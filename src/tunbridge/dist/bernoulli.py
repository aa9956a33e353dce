"""The Bernoulli distribution and its conjugate prior."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.factorials import log_beta
from tunbridge.dist.incomplete import beta_tails
from tunbridge.dist.logspace import Tails, log, log1p, log_chances, log_power, softplus
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Counts
from tunbridge.runtime.kernel import Floats


class OverTrials(Distribution):
    """A distribution over trials that succeed with probability `probs`, or log odds `logits`."""

    probs: Array
    logits: Array

    def __post_init__(self) -> None:
        self._require_one_of("probs", "logits")
        super().__post_init__()

    @property
    def _success(self) -> Array:
        return self._namespace().special.expit(self.logits) if self.probs is None else self.probs

    @property
    def _failure(self) -> Array:
        xp = self._namespace()
        return xp.special.expit(-self.logits) if self.probs is None else 1 - self.probs

    @property
    def _log_chances(self) -> tuple[Array, Array]:
        return log_chances(self._namespace(), self.probs, self.logits)


@dataclass(frozen=True, eq=False)
class Bernoulli(OverTrials, ExponentialFamily[Counts]):
    """1 with probability `probs`, or with log odds `logits`; otherwise 0."""

    probs: Array = None
    logits: Array = None

    domains: ClassVar = {"probs": support.unit_interval, "logits": support.extended_real}
    support: ClassVar = support.boolean

    @property
    def mean(self) -> Array:
        return self._success

    @property
    def variance(self) -> Array:
        return self._success * self._failure

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        if self.probs is None:
            return -softplus(xp, (1 - 2 * value) * self.logits)
        if is_jax(self.probs) and self.probs.size >= value.size:  # one logarithm a row, not two
            return log(xp.where(value == 1, self.probs, 1 - self.probs))
        return xp.where(value == 1, *self._log_chances)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return Tails(*(chance + np.zeros(value.shape) for chance in self._log_chances)).swapped()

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
        ones = log_power(xp, log(value), self.concentration1 - 1)
        zeros = log_power(xp, log1p(-value), self.concentration0 - 1)
        return ones + zeros - self.log_normaliser()

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return beta_tails(xp, self.concentration1, self.concentration0, log(value), log1p(-value))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.beta(self.concentration1, self.concentration0, size)

    def update(self, statistics: Counts) -> Self:
        zeros, ones = np.moveaxis(statistics.counts, -1, 0)
        return type(self)(self.concentration1 + ones, self.concentration0 + zeros)

    def estimate(self) -> Bernoulli:
        return Bernoulli(self.mean)

    def log_normaliser(self) -> Array:
        with np.errstate(invalid="ignore"):
            return log_beta(self._namespace(), self.concentration1, self.concentration0)
