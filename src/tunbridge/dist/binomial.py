"""The number of successes in a fixed number of trials."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape
from tunbridge.dist.bernoulli import Bernoulli, Beta, OverTrials
from tunbridge.dist.factorials import log_choose, log_rising
from tunbridge.dist.finite import Finite
from tunbridge.dist.incomplete import beta_tails
from tunbridge.dist.logspace import Tails, log_power
from tunbridge.dist.support import Support


@dataclass(frozen=True, eq=False)
class Binomial(OverTrials):
    """The successes in `total_count` independent trials."""

    total_count: Array = 1
    probs: Array = None
    logits: Array = None

    domains: ClassVar = {"total_count": support.count, **Bernoulli.domains}

    @property
    def support(self) -> Support:
        return support.between(support.count, None, self.total_count)

    @property
    def mean(self) -> Array:
        return self.total_count * self._success

    @property
    def variance(self) -> Array:
        return self.mean * self._failure

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        success, failure = self._log_chances
        one_way = log_power(xp, success, value) + log_power(xp, failure, self.total_count - value)
        return one_way + log_choose(xp, self.total_count, value)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        failures = xp.maximum(self.total_count - value, 1.0)  # with no trials, any number will do
        return beta_tails(xp, value + 1, failures, *self._log_chances).swapped()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.binomial(self.total_count.astype(int), self._success, size)


@dataclass(frozen=True, eq=False)
class BetaBinomial(Finite):
    """The successes in `total_count` trials that share a chance drawn from a beta distribution."""

    concentration1: Array
    concentration0: Array
    total_count: Array = 1

    domains: ClassVar = {
        "concentration1": support.positive,
        "concentration0": support.positive,
        "total_count": support.count,
    }

    @property
    def support(self) -> Support:
        return support.between(support.count, None, self.total_count)

    @property
    def _chance(self) -> Beta:
        return Beta(self.concentration1, self.concentration0)

    @property
    def mean(self) -> Array:
        return self.total_count * self._chance.mean

    @property
    def variance(self) -> Array:
        weight = self.concentration1 + self.concentration0 + self.total_count
        return self.total_count * weight * self._chance.variance

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        ones, zeros, total = self.concentration1, self.concentration0, self.total_count
        one_way = log_rising(xp, ones, value) + log_rising(xp, zeros, total - value)
        return one_way - log_rising(xp, ones + zeros, total) + log_choose(xp, total, value)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.binomial(self.total_count.astype(int), self._chance._draw(rng, size), size)
