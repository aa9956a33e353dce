"""Distributions of extremes: maxima, and excesses that follow a power law."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape, ratio_or_infinity
from tunbridge.dist.control import constant
from tunbridge.dist.location_scale import LocationScale
from tunbridge.dist.logspace import Tails, log_complement
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Gumbel(LocationScale):
    """The limit of the greatest of many light-tailed values, with mode `loc`."""

    loc: Array = 0.0
    scale: Array = 1.0

    @property
    def mean(self) -> Array:
        return self.loc + np.euler_gamma * self.scale

    @property
    def variance(self) -> Array:
        return self._broadcast((math.pi * self.scale) ** 2 / 6)

    @property
    def _stand_in(self) -> Array:
        return constant(self.loc)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        z = self._standardised(value)
        return -xp.log(self.scale) - z - xp.exp(-z)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        z = self._standardised(value)
        return Tails.from_hazard(xp, xp.exp(-z), -z).swapped()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.gumbel(self.loc, self.scale, size)


@dataclass(frozen=True, eq=False)
class Pareto(Distribution):
    """A value of at least `scale` that exceeds x with probability `(scale / x) ** alpha`."""

    scale: Array
    alpha: Array

    domains: ClassVar = {"scale": support.positive, "alpha": support.positive}

    @property
    def support(self) -> Support:
        return support.between(support.real, self.scale, None)

    @property
    def mean(self) -> Array:
        return ratio_or_infinity(self.alpha * self.scale, self.alpha - 1)

    @property
    def variance(self) -> Array:
        return ratio_or_infinity(self.mean**2 / self.alpha, self.alpha - 2)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_normaliser = xp.log(self.alpha) + self.alpha * xp.log(self.scale)
        return log_normaliser - (self.alpha + 1) * xp.log(value)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        above = -self.alpha * xp.log1p((value - self.scale) / self.scale)
        return Tails(log_complement(xp, above), above)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self.scale * (1 + rng.pareto(self.alpha, size))


@dataclass(frozen=True, eq=False)
class Lomax(Distribution):
    """A Pareto less its `scale`: an exponential wait whose rate is `Gamma(alpha, scale)`."""

    scale: Array
    alpha: Array

    domains: ClassVar = Pareto.domains
    support: ClassVar = support.non_negative

    @property
    def mean(self) -> Array:
        return ratio_or_infinity(self.scale, self.alpha - 1)

    @property
    def variance(self) -> Array:
        return Pareto(self.scale, self.alpha).variance

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return xp.log(self.alpha / self.scale) - (self.alpha + 1) * xp.log1p(value / self.scale)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        above = -self.alpha * xp.log1p(value / self.scale)
        return Tails(log_complement(xp, above), above)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self.scale * rng.pareto(self.alpha, size)
