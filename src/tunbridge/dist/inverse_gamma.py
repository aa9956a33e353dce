"""Relatives of the gamma distribution that describe variances."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape, ratio_or_infinity
from tunbridge.dist.logspace import Tails
from tunbridge.dist.poisson import Gamma
from tunbridge.dist.reparametrised import Reparametrised
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class InverseGamma(Distribution):
    """The reciprocal of `Gamma(concentration, rate)`."""

    concentration: Array
    rate: Array = 1.0

    domains: ClassVar = {"concentration": support.positive, "rate": support.positive}
    support: ClassVar = support.positive

    @property
    def mean(self) -> Array:
        return ratio_or_infinity(self.rate, self.concentration - 1)

    @property
    def variance(self) -> Array:
        return ratio_or_infinity(self.mean**2, self.concentration - 2)

    @property
    def _reciprocal(self) -> Gamma:
        return Gamma(self.concentration, self.rate)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        unnormalised = -(self.concentration + 1) * xp.log(value) - self.rate * (1 / value)
        return unnormalised - self._reciprocal.log_normaliser()

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return self._reciprocal._tails(xp, 1 / value).swapped()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        # Draws of a gamma with a small shape underflow.
        return 1 / np.maximum(self._reciprocal._draw(rng, size), np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class Chi2(Reparametrised):
    """The sum of the squares of `df` standard normals."""

    df: Array

    domains: ClassVar = {"df": support.positive}

    @property
    def _equivalent(self) -> Gamma:
        return Gamma(self.df / 2, 0.5)
