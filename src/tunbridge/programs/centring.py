"""Coordinates for a hierarchical variable that suit both weak and strong data.

A variable with the prior `loc + scale * x` meets a likelihood that is roughly Gaussian, with some
precision about some anchor. Its coordinate is its distance from the mean of the product of the two,
in units of their joint spread. A precision of 0 is the non-centred form and a high one the centred
form; between them there is no funnel at either end. Any precision and anchor give the same
posterior, so they are learned during warm-up.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Distribution
from tunbridge.dist.matrices import cholesky, log_diagonal, multiply_rows, solve_rows
from tunbridge.dist.multivariate_normal import MultivariateNormal
from tunbridge.dist.normal import LogNormal, Normal
from tunbridge.programs.blocks import Blocks
from tunbridge.programs.scoring import is_valid
from tunbridge.runtime.kernel import Floats

_MOST_UNROLLED = 4  # cells of a vector. LAPACK is slow on many tiny matrices.
_SWAMPED = 1.5  # a spread of draws times that of their gradients, which is 1 if independent


class Cells(NamedTuple):
    """A prior `loc + scale * standard`, cell by cell."""

    loc: Array
    scale: Array

    def value(self, standard: Array) -> Array:
        return self.loc + self.scale * standard

    def standardised(self, value: Array) -> Array:
        return (value - self.loc) / self.scale

    def _shrinkage(self, precision: Array, anchor: Array) -> tuple[Array, Array]:
        """The spread and the mean of `standard` given the data."""
        total = 1 + precision * self.scale**2
        spread = jax.lax.rsqrt(total) if is_jax(total) else total**-0.5
        return spread, spread**2 * precision * self.scale * (anchor - self.loc)

    def standard(self, free: Array, precision: Array, anchor: Array) -> tuple[Array, Array]:
        """From coordinates, with the log Jacobian."""
        spread, mean = self._shrinkage(precision, anchor)
        return mean + spread * free, xp.log(spread)

    def coordinates(self, standard: Array, precision: Array, anchor: Array) -> Array:
        spread, mean = self._shrinkage(precision, anchor)
        return (standard - mean) / spread

    def slopes(
        self, standard: Floats, gradient: Floats, precision: Floats
    ) -> tuple[Floats, Floats]:
        """The likelihood's slope in the value, were the prior normal; and how sure that is."""
        spread, _ = self._shrinkage(precision, 0.0)
        return (gradient / spread + standard) / self.scale, spread * self.scale


class Vectors(NamedTuple):
    """A prior `loc + tril @ standard`, with the methods of `Cells`."""

    loc: Array
    tril: Array

    def value(self, standard: Array) -> Array:
        return self.loc + multiply_rows(self.tril, standard)

    def standardised(self, value: Array) -> Array:
        return solve_rows(self.tril, value - self.loc)

    def _shrinkage(self, precision: Array, anchor: Array) -> tuple[Array, Array]:
        """The root of the precision of `standard` given the data, and its whitened mean."""
        weighted = self.tril.mT * precision[..., None, :]
        root = cholesky(np.eye(self.tril.shape[-1]) + weighted @ self.tril)
        return root, solve_rows(root, multiply_rows(weighted, anchor - self.loc))

    def standard(self, free: Array, precision: Array, anchor: Array) -> tuple[Array, Array]:
        if free.shape[-1] > _MOST_UNROLLED:
            root, mean = self._shrinkage(precision, anchor)
            return _solve_transposed(root, free + mean), -log_diagonal(root)
        rows = [_cells(row) for row in _cells(self.tril.mT)]
        weights, gaps = _cells(precision), _cells(anchor - self.loc)
        places = range(len(rows))

        def weighted(i: int, others: Sequence[Array]) -> Array:
            return sum(rows[m][i] * weights[m] * others[m] for m in places[i:])

        cells = [[weighted(i, [row[j] for row in rows]) + (i == j) for j in places] for i in places]
        blocks = Blocks.of(cells, [weighted(i, gaps) for i in places])
        log_jacobian = -blocks.half_log_determinants[..., None] / len(rows)
        return xp.stack(blocks.drawn(_cells(free)), axis=-1), log_jacobian

    def coordinates(self, standard: Array, precision: Array, anchor: Array) -> Array:
        root, mean = self._shrinkage(precision, anchor)
        return multiply_rows(root.mT, standard) - mean

    def slopes(
        self, standard: Floats, gradient: Floats, precision: Floats
    ) -> tuple[Floats, Floats]:
        root, _ = self._shrinkage(precision, np.zeros_like(precision))
        slopes = _solve_transposed(self.tril, multiply_rows(root, gradient) + standard)
        return slopes, np.ones_like(slopes)


Prior: TypeAlias = Cells | Vectors


def _cells(vectors: Array) -> list[Array]:
    return list(xp.moveaxis(vectors, -1, 0))


def _solve_transposed(tril: Array, rows: Array) -> Array:
    return solve_rows(tril.mT[..., ::-1, ::-1], rows[..., ::-1])[..., ::-1]


def can_recentre(distribution: Distribution) -> bool:
    if isinstance(distribution, MultivariateNormal):
        return any(is_jax(leaf) for _, leaf, _ in distribution.leaves())
    parameters = distribution.parameters
    return distribution.location_scale and any(is_jax(parameters[key]) for key in ("loc", "scale"))


def prior_of(distribution: Distribution, ndim: int) -> Prior:
    """With axes enough for a value of `ndim` axes, so that steps and draws can stack in front."""

    def padded(array: Array, ndim: int) -> Array:
        return array.reshape((1,) * (ndim - array.ndim) + array.shape)

    loc = padded(distribution.parameters["loc"], ndim)
    if isinstance(distribution, MultivariateNormal):
        return Vectors(loc, padded(distribution.scale_tril, ndim + 1))
    return Cells(loc, padded(distribution.parameters["scale"], ndim))


def recentred(
    distribution: Distribution, free: Array, precision: Array, anchor: Array
) -> tuple[Prior, Array, Array]:
    """The prior, the standardised value at these coordinates, and their log density."""
    prior = prior_of(distribution, free.ndim)
    standard, log_jacobian = prior.standard(free, precision, anchor)
    if isinstance(distribution, MultivariateNormal):
        return prior, standard, (Normal().log_prob_inside(standard) + log_jacobian).sum(axis=-1)
    family = Normal() if isinstance(distribution, LogNormal) else distribution
    unit = dataclasses.replace(family, loc=0.0, scale=1.0)  # type: ignore[type-var]
    terms = unit.log_prob_inside(standard) + log_jacobian
    return prior, standard, xp.where(is_valid(distribution), terms, -np.inf)


def _steadied(positions: Floats, gradients: Floats) -> Floats:
    """Where other coordinates swamp a gradient, that of a Gaussian fitted to the draws alone."""
    offsets = positions - positions.mean(axis=0)
    variances = offsets.var(axis=0)
    is_swamped = variances * gradients.var(axis=0) > _SWAMPED**2
    return np.where(is_swamped, -offsets / variances, gradients)


@np.errstate(all="ignore")
def learned(
    prior: Prior, standard: Floats, positions: Floats, gradients: Floats, precision: Floats
) -> Floats:
    """Precisions and anchors, by regressing the likelihood's slope on the value over some draws.

    The positions, the gradients, the present precision and the result have the variable flattened.
    """
    gradients = _steadied(positions, gradients) if isinstance(prior, Cells) else gradients
    values, shape = prior.value(standard), standard.shape
    slopes, sureness = prior.slopes(
        standard, gradients.reshape(shape), precision.reshape(shape[1:])
    )
    weights = np.minimum(sureness, np.median(sureness, axis=0)) ** 2  # so that no one draw rules
    weights /= weights.sum(axis=0)
    middle, mean_slope = (weights * values).sum(axis=0), (weights * slopes).sum(axis=0)
    offsets = values - middle
    precision = -(weights * offsets * slopes).sum(axis=0) / (weights * offsets**2).sum(axis=0)
    found = np.stack([precision, middle + mean_slope / precision])
    return np.where((precision > 0) & np.isfinite(found).all(axis=0), found, 0.0).reshape(2, -1)
