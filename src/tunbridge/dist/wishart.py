"""Distributions over covariance and precision matrices."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape, ratio_or_infinity
from tunbridge.dist.factorials import log_multivariate_gamma
from tunbridge.dist.logspace import LOG_TWO
from tunbridge.dist.matrices import Spread, cholesky, diagonal, inverse
from tunbridge.runtime.kernel import Floats


def bartlett_factor(rng: np.random.Generator, df: Array, size: Shape, width: int) -> Floats:
    """The Cholesky factor of a Wishart draw whose scale matrix is the identity."""
    steps = np.arange(width)
    factor = np.tril(rng.standard_normal((*size, width, width)), -1)
    factor[..., steps, steps] = np.sqrt(rng.chisquare(df[..., None] - steps, (*size, width)))
    return factor


@dataclass(frozen=True, eq=False)
class _OverCovariances(Distribution):
    concentration: Array
    scale_matrix: Array = None
    rate_matrix: Array = None
    scale_tril: Array = None

    domains: ClassVar = {
        "concentration": support.positive,
        "scale_matrix": support.positive_definite,
        "rate_matrix": support.positive_definite,
        "scale_tril": support.factor,
    }
    support: ClassVar = support.positive_definite

    def __post_init__(self) -> None:
        self._require_one_of("scale_matrix", "rate_matrix", "scale_tril")
        super().__post_init__()
        least = self.event_shape[0] - 1
        self._require(self.concentration > least, f"concentration must be above {least}")

    @property
    def event_shape(self) -> Shape:
        forms = self.scale_matrix, self.rate_matrix, self.scale_tril
        return next(matrix.shape[-2:] for matrix in forms if matrix is not None)

    @property
    def _scale(self) -> Spread:
        return Spread.of(self.scale_matrix, self.rate_matrix, self.scale_tril)

    @property
    def _products(self) -> tuple[Array, Array]:
        """S[i, j] ** 2 and S[i, i] * S[j, j], for the scale matrix S."""
        matrix = self._scale.matrix
        entries = diagonal(matrix)
        return matrix**2, entries[..., :, None] * entries[..., None, :]

    def _log_density(self, xp: Namespace, top: Spread, bottom: Spread, value: Spread) -> Array:
        """Either density, which sees the scale only through the ratio of two matrices."""
        df, width = self.concentration, value.width
        log_normaliser = df * (width / 2 * LOG_TWO) + log_multivariate_gamma(xp, df / 2, width)
        return (
            df * (top.half_log_determinant - bottom.half_log_determinant)
            - 0.5 * bottom.trace_of_ratio(top.tril)
            - (width + 1) * value.half_log_determinant
            - log_normaliser
        )


@dataclass(frozen=True, eq=False)
class Wishart(_OverCovariances):
    """The scatter matrix of `concentration` normal vectors whose covariance is the scale matrix."""

    @property
    def mean(self) -> Array:
        return self.concentration[..., None, None] * self._scale.matrix

    @property
    def variance(self) -> Array:
        return self.concentration[..., None, None] * sum(self._products)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        drawn = Spread(cholesky(value))
        return self._log_density(xp, drawn, self._scale, drawn)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        white = bartlett_factor(rng, self.concentration, size, self.event_shape[0])
        return Spread(self._scale.tril @ white).matrix


@dataclass(frozen=True, eq=False)
class InverseWishart(_OverCovariances):
    """The inverse of a Wishart matrix whose scale matrix is the inverse of this one's."""

    @property
    def _spare(self) -> Array:
        return self.concentration[..., None, None] - self.event_shape[0]

    @property
    def mean(self) -> Array:
        return self._where_centred(ratio_or_infinity(self._scale.matrix, self._spare - 1))

    @property
    def variance(self) -> Array:
        (squares, products), spare = self._products, self._spare
        top = (spare + 1) * squares + (spare - 1) * products
        return self._where_centred(ratio_or_infinity(top, spare * (spare - 1) ** 2 * (spare - 3)))

    def _where_centred(self, moment: Array) -> Array:
        """NaN off the diagonal when the mean diverges, since it does so in both directions."""
        defined = (self._spare > 1) | np.eye(self.event_shape[0], dtype=bool)
        return self._namespace().where(defined, moment, np.nan)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        drawn = Spread(cholesky(value))
        return self._log_density(xp, self._scale, drawn, drawn)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        white = bartlett_factor(rng, self.concentration, size, self.event_shape[0])
        root = self._scale.tril @ inverse(white).mT
        return root @ root.mT
