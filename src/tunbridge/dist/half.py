"""The absolute values of distributions that are symmetric about zero."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape, ratio_or_infinity
from tunbridge.dist.logspace import LOG_TWO, Tails
from tunbridge.dist.normal import Normal
from tunbridge.dist.student_t import Cauchy, StudentT, t_log_peak
from tunbridge.runtime.kernel import Floats

_SLIVER = 1e-5  # of the scale: below this the midpoint rule beats a difference of tails


class _Half(Distribution):
    scale: Array

    domains: ClassVar = {"scale": support.positive}
    support: ClassVar = support.non_negative

    @property
    @abstractmethod
    def _whole(self) -> Distribution: ...

    @property
    def variance(self) -> Array:
        xp, square = self._namespace(), self._whole.variance
        mean = self.mean
        return xp.where(mean < np.inf, square - xp.where(mean < np.inf, mean, 0.0) ** 2, np.inf)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return self._whole._log_prob(xp, value) + LOG_TWO

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        is_sliver = value < _SLIVER * self.scale
        sliver = xp.log(value) + self._log_prob(xp, xp.where(is_sliver, value / 2, 0.0))
        above = self._whole._tails(xp, value).above + LOG_TWO
        return Tails.from_one(xp, xp.where(is_sliver, sliver, above), is_sliver)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return np.abs(self._whole._draw(rng, size))


@dataclass(frozen=True, eq=False)
class HalfNormal(_Half):
    """The absolute value of `Normal(0, scale)`."""

    scale: Array = 1.0

    @property
    def _whole(self) -> Normal:
        return Normal(0.0, self.scale)

    @property
    def mean(self) -> Array:
        return self.scale * math.sqrt(2 / math.pi)


@dataclass(frozen=True, eq=False)
class HalfCauchy(_Half):
    """The absolute value of `Cauchy(0, scale)`."""

    scale: Array = 1.0

    @property
    def _whole(self) -> Cauchy:
        return Cauchy(0.0, self.scale)

    @property
    def mean(self) -> Array:
        return self._broadcast(np.inf)


@dataclass(frozen=True, eq=False)
class HalfStudentT(_Half):
    """The absolute value of `StudentT(df, 0, scale)`."""

    df: Array
    scale: Array = 1.0

    domains: ClassVar = {"df": support.positive, **_Half.domains}

    @property
    def _whole(self) -> StudentT:
        return StudentT(self.df, 0.0, self.scale)

    @property
    def mean(self) -> Array:
        xp, df = self._namespace(), self.df
        return ratio_or_infinity(2 * self.scale * df * xp.exp(t_log_peak(xp, df, 1)), df - 1)
