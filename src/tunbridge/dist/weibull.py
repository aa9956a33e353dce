"""Waiting times: the exponential distribution and its powers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.control import constant
from tunbridge.dist.logspace import Tails
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Exponential(Distribution):
    """The wait for an event that comes at a constant `rate`."""

    rate: Array = 1.0

    domains: ClassVar = {"rate": support.positive}
    support: ClassVar = support.non_negative

    @property
    def mean(self) -> Array:
        return 1 / self.rate

    @property
    def variance(self) -> Array:
        return self.mean**2

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return xp.log(self.rate) - self.rate * value

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return Tails.from_hazard(xp, self.rate * value, xp.log(self.rate) + xp.log(value))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.exponential(self.mean, size)


@dataclass(frozen=True, eq=False)
class Weibull(Distribution):
    """The wait whose cumulative hazard is `(value / scale) ** concentration`."""

    scale: Array
    concentration: Array

    domains: ClassVar = {"scale": support.positive, "concentration": support.positive}
    support: ClassVar = support.positive

    @property
    def mean(self) -> Array:
        xp = self._namespace()
        return self.scale * xp.exp(xp.special.gammaln(1 + 1 / self.concentration))

    @property
    def variance(self) -> Array:
        xp, power = self._namespace(), 1 / self.concentration
        log_ratio = xp.special.gammaln(1 + 2 * power) - 2 * xp.special.gammaln(1 + power)
        return self.mean**2 * xp.expm1(log_ratio)

    @property
    def _stand_in(self) -> Array:
        return constant(self.scale)

    def _log_hazard(self, xp: Namespace, log_value: Array) -> Array:
        return self.concentration * (log_value - xp.log(self.scale))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_value = xp.log(value)
        log_hazard = self._log_hazard(xp, log_value)
        return log_hazard - xp.exp(log_hazard) + (xp.log(self.concentration) - log_value)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        hazard = (value / self.scale) ** self.concentration
        return Tails.from_hazard(xp, hazard, self._log_hazard(xp, xp.log(value)))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self.scale * rng.weibull(self.concentration, size)
