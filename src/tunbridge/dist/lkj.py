"""Lewandowski, Kurowicka and Joe's distribution over correlation matrices."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.factorials import log_rising
from tunbridge.dist.logspace import LOG_PI
from tunbridge.dist.matrices import cholesky, log_diagonal
from tunbridge.dist.wishart import bartlett_factor
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class _OverCorrelations(Distribution):
    dimension: int
    concentration: Array = 1.0

    domains: ClassVar = {"concentration": support.positive}

    def __post_init__(self) -> None:
        self._require_size("dimension")
        super().__post_init__()

    @property
    def event_shape(self) -> Shape:
        return (self.dimension, self.dimension)

    @property
    def _df(self) -> Array:
        """Of the Wishart matrix whose correlations have this distribution."""
        return 2 * self.concentration + self.dimension - 1

    def _log_density(self, xp: Namespace, factor: Array, extra_powers: Array) -> Array:
        halves, concentration = np.arange(1, self.dimension) / 2, self.concentration[..., None]
        terms = halves * LOG_PI - log_rising(xp, self._df[..., None] / 2 - halves, halves)
        powers = 2 * (concentration - 1) + extra_powers
        return (powers * log_diagonal(factor)).sum(axis=-1) - terms.sum(axis=-1)

    def _draw_factor(self, rng: np.random.Generator, size: Shape) -> Floats:
        factor = bartlett_factor(rng, self._df, size, self.dimension)
        return factor / np.linalg.norm(factor, axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LKJ(_OverCorrelations):
    """A correlation matrix R, with density proportional to `det(R) ** (concentration - 1)`."""

    support: ClassVar = support.correlation

    @property
    def mean(self) -> Array:
        return self._broadcast(np.eye(self.dimension))

    @property
    def variance(self) -> Array:
        return (1 - np.eye(self.dimension)) / self._df[..., None, None]

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return self._log_density(xp, cholesky(value), 0.0)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        factor = self._draw_factor(rng, size)
        return np.where(np.eye(self.dimension, dtype=bool), 1.0, factor @ factor.mT)


@dataclass(frozen=True, eq=False)
class LKJCholesky(_OverCorrelations):
    """The lower Cholesky factor of an `LKJ` matrix."""

    support: ClassVar = support.correlation_factor

    @property
    def mean(self) -> Array:
        # The square of diagonal entry i is Beta((df - i) / 2, i / 2).
        xp, df = self._namespace(), self._df[..., None]
        logs = log_rising(xp, (df - np.arange(self.dimension)) / 2, 0.5) - log_rising(
            xp, df / 2, 0.5
        )
        return xp.exp(logs)[..., None] * np.eye(self.dimension)

    @property
    def variance(self) -> Array:
        df, width = self._df[..., None, None], self.dimension
        squares = np.eye(width) + (np.tri(width, k=-1) - np.diag(np.arange(width))) / df
        return squares - self.mean**2

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return self._log_density(xp, value, np.arange(self.dimension)[::-1])

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self._draw_factor(rng, size)
