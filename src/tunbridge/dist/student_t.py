"""Student's t distribution, and the Cauchy distribution that it includes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape, ratio_or_infinity
from tunbridge.dist.factorials import log_rising
from tunbridge.dist.incomplete import beta_tails
from tunbridge.dist.location_scale import LocationScale
from tunbridge.dist.logspace import LOG_PI, LOG_TWO, Tails, log_chances, magnitude
from tunbridge.runtime.kernel import Floats

_CENTRE = 1e-6  # within this many scales of the middle, the distribution function is a line


def t_mean(xp: Namespace, df: Array, loc: Array) -> Array:
    return xp.where(df > 1, loc, np.nan)


def t_variance(xp: Namespace, df: Array, squared_scale: Array) -> Array:
    return xp.where(df > 1, ratio_or_infinity(squared_scale * df, df - 2), np.nan)


def t_log_peak(xp: Namespace, df: Array, width: int) -> Array:
    """The log density at the centre of a standard t distribution in `width` dimensions."""
    return log_rising(xp, df / 2, width / 2) - width / 2 * (xp.log(df) + LOG_PI)


@dataclass(frozen=True, eq=False)
class StudentT(LocationScale):
    """Student's t distribution with `df` degrees of freedom."""

    df: Array
    loc: Array = 0.0
    scale: Array = 1.0

    domains: ClassVar = {"df": support.positive, **LocationScale.domains}

    @property
    def mean(self) -> Array:
        return self._broadcast(t_mean(self._namespace(), self.df, self.loc))

    @property
    def variance(self) -> Array:
        return self._broadcast(t_variance(self._namespace(), self.df, self.scale**2))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_peak = t_log_peak(xp, self.df, 1) - xp.log(self.scale)
        squared = self._standardised(value) ** 2 * (1 / self.df)
        return log_peak - (self.df + 1) / 2 * xp.log1p(squared)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        z = self._standardised(value)
        distance = magnitude(xp, z)
        central = distance < _CENTRE  # where the square below has lost the slope
        log_odds = xp.log(self.df) - 2 * xp.log(xp.where(central, 1.0, distance))
        both = beta_tails(xp, self.df / 2, 0.5, *log_chances(xp, None, log_odds)).below
        line = xp.log1p(-2 * xp.where(central, distance, 0.0) * xp.exp(t_log_peak(xp, self.df, 1)))
        return Tails.from_one(xp, xp.where(central, line, both) - LOG_TWO, z < 0)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self.loc + self.scale * rng.standard_t(self.df, size)


@dataclass(frozen=True, eq=False)
class Cauchy(LocationScale):
    """The Cauchy distribution with median `loc` and quartiles `scale` either side."""

    loc: Array = 0.0
    scale: Array = 1.0

    @property
    def mean(self) -> Array:
        return self._broadcast(np.nan)

    @property
    def variance(self) -> Array:
        return self._broadcast(np.nan)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return -(xp.log(self.scale) + LOG_PI) - xp.log1p(self._standardised(value) ** 2)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        z = self._standardised(value)
        return Tails.from_one(xp, xp.log(xp.arctan2(1.0, magnitude(xp, z))) - LOG_PI, z < 0)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self.loc + self.scale * rng.standard_cauchy(size)
