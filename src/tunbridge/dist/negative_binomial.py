"""Counts that vary more than a Poisson's."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape
from tunbridge.dist.bernoulli import OverTrials
from tunbridge.dist.factorials import log_rising
from tunbridge.dist.incomplete import beta_tails
from tunbridge.dist.logspace import Tails, log, log_power
from tunbridge.dist.poisson import Poisson
from tunbridge.dist.reparametrised import GivenMean


@dataclass(frozen=True, eq=False)
class NegativeBinomial(OverTrials):
    """The successes before failure number `total_count`, which need not be whole."""

    total_count: Array
    probs: Array = None
    logits: Array = None

    domains: ClassVar = {
        "total_count": support.positive,
        "probs": support.zero_to_below_one,
        "logits": support.finite_or_minus_infinity,
    }
    support: ClassVar = support.count

    @property
    def mean(self) -> Array:
        return self.total_count * self._success / self._failure

    @property
    def variance(self) -> Array:
        return self.mean / self._failure

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        success, failure = self._log_chances
        ways = log_rising(xp, self.total_count, value) - xp.special.gammaln(value + 1)
        return ways + log_power(xp, success, value) + self.total_count * failure

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return beta_tails(xp, value + 1, self.total_count, *self._log_chances).swapped()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        rates = rng.gamma(self.total_count, self._success / self._failure, size)
        return Poisson(rates)._draw(rng, size)


@dataclass(frozen=True, eq=False)
class NegativeBinomial2(GivenMean):
    """A count with this `mean` and the variance `mean + mean ** 2 / concentration`."""

    mean: Array = field()
    concentration: Array

    domains: ClassVar = {"mean": support.non_negative, "concentration": support.positive}

    @property
    def _equivalent(self) -> NegativeBinomial:
        return NegativeBinomial(self.concentration, logits=log(self.mean) - log(self.concentration))


@dataclass(frozen=True, eq=False)
class Geometric(OverTrials):
    """The failures before the first success."""

    probs: Array = None
    logits: Array = None

    domains: ClassVar = {"probs": support.above_zero_to_one, "logits": support.real}
    support: ClassVar = support.count

    @property
    def mean(self) -> Array:
        return self._failure / self._success

    @property
    def variance(self) -> Array:
        return self.mean / self._success

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        success, failure = self._log_chances
        return success + log_power(xp, failure, value)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        success, failure = self._log_chances
        return Tails.from_hazard(xp, -(value + 1) * failure, xp.log1p(value) + success)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.geometric(self._success, size) - 1
