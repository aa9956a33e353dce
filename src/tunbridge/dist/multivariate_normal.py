"""The multivariate normal distribution and its conjugate prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace, is_jax
from tunbridge.dist.base import Shape
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.membership import Labels
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.dist.statistics import CoMoments
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class MultivariateNormal(ExponentialFamily[CoMoments]):
    """The normal distribution over vectors."""

    loc: Array
    covariance_matrix: Array

    domains: ClassVar = {
        "loc": support.vector_of(support.real),
        "covariance_matrix": support.symmetric,
    }
    support: ClassVar = support.vector_of(support.real)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.covariance_matrix.shape[-2:] != self.event_shape * 2:
            raise InputError("MultivariateNormal: loc and covariance_matrix differ in size.")
        try:
            if not is_jax(self.covariance_matrix):
                self.scale_tril  # noqa: B018
        except np.linalg.LinAlgError:
            raise InputError(
                "MultivariateNormal: covariance_matrix must be positive definite."
            ) from None

    @cached_property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor of the covariance."""
        library = self._namespace() if is_jax(self.covariance_matrix) else np
        return library.linalg.cholesky(self.covariance_matrix)

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    def mean(self) -> Array:
        return self._broadcast(self.loc)

    @property
    def variance(self) -> Array:
        return self._broadcast(self.covariance_matrix.diagonal(axis1=-2, axis2=-1))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        white = xp.einsum("...ij,...j->...i", xp.linalg.inv(self.scale_tril), value - self.loc)
        log_scales = xp.log(xp.diagonal(self.scale_tril, axis1=-2, axis2=-1))
        return xp.sum(-0.5 * white**2 - log_scales - LOG_ROOT_TWO_PI, axis=-1)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        white = rng.standard_normal(size + self.event_shape)
        return self.loc + np.einsum("...ij,...j->...i", self.scale_tril, white)

    def _summarise(self, rows: Floats, members: Labels) -> CoMoments:
        return CoMoments.of(rows, members.entries_by_component(), members.size)

    def _log_base(self, rows: Floats) -> Floats:
        return np.full(len(rows), -rows.shape[1] * LOG_ROOT_TWO_PI)


@dataclass(frozen=True, eq=False)
class NormalInverseWishart(ConjugatePrior[CoMoments]):
    """covariance ~ InverseWishart(df, scale_matrix); mean ~ N(loc, covariance / mean_weight)."""

    loc: Array
    mean_weight: Array
    df: Array
    scale_matrix: Array

    domains: ClassVar = {
        "loc": support.vector_of(support.real),
        "mean_weight": support.non_negative,
        "df": support.non_negative,
        "scale_matrix": support.symmetric,
    }

    def update(self, statistics: CoMoments) -> Self:
        both = CoMoments(self.mean_weight, self.loc, self.scale_matrix).merge(statistics)
        return type(self)(both.mean, both.weight, self.df + statistics.weight, both.scatter)

    def estimate(self) -> MultivariateNormal:
        return MultivariateNormal(self.loc, self.scale_matrix / self.df[..., None, None])

    def log_normaliser(self) -> Array:
        width = self.loc.shape[-1]
        halves = np.maximum(self.df[..., None] - np.arange(width), 0) / 2
        log_gamma = gammaln(halves).sum(axis=-1) + width * (width - 1) / 4 * np.log(np.pi)
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = log_gamma - self.df / 2 * np.linalg.slogdet(self.scale_matrix / 2).logabsdet
            return spread + width * (LOG_ROOT_TWO_PI - 0.5 * np.log(self.mean_weight))
