"""Linear algebra on batches of positive definite matrices, through their triangular factors."""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Self

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpstrf

from tunbridge.dist.arrays import Array, holds_jax, is_jax, namespace
from tunbridge.runtime.kernel import Floats


def diagonal(matrix: Array) -> Array:
    if not is_jax(matrix):
        return matrix.diagonal(axis1=-2, axis2=-1)
    # The gradient of JAX's own is a scatter.
    return namespace(matrix).where(np.eye(matrix.shape[-1], dtype=bool), matrix, 0.0).sum(axis=-1)


def log_diagonal(matrix: Array) -> Array:
    return namespace(matrix).log(diagonal(matrix))


def cholesky(matrix: Array) -> Array:
    """The lower factors; NaN for a matrix that is not positive definite."""
    try:
        return namespace(matrix).linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([cholesky(one) for one in matrix])


def semidefinite_root(covariance: Floats) -> Floats:
    """A square R for which R @ R.T is the matrix, which may be singular."""
    # LAPACK's own tolerance would drop the small variances that lie beside a vast one.
    factor, order, rank, _ = dpstrf(covariance, tol=0.0, lower=True)
    factor[:, rank:] = 0.0
    root = np.tril(factor)[np.argsort(order)]
    # A pivot that is only rounding can inflate the rows after it.
    found, wanted = np.einsum("ij,ij->i", root, root), np.diag(covariance).clip(0)
    root *= np.sqrt(np.divide(wanted, found, out=np.ones(len(root)), where=found > wanted))[:, None]
    return root


def _solve_columns(tril: Array, columns: Array) -> Array:
    if holds_jax((tril, columns)):
        return import_module("jax.scipy.linalg").solve_triangular(tril, columns, lower=True)
    if tril.ndim == 2:
        return scipy.linalg.solve_triangular(tril, columns, lower=True, check_finite=False)
    return np.linalg.solve(tril, columns)  # SciPy would loop over the batch in Python


def solve_rows(tril: Array, rows: Array) -> Array:
    """Solve `tril @ x = row` for every row, in one solve for all the rows that share a matrix."""
    xp, width = namespace(tril, rows), tril.shape[-1]
    batch = np.broadcast_shapes(tril.shape[:-2], rows.shape[:-1])
    sizes = (1,) * (len(batch) + 2 - tril.ndim) + tril.shape[:-2]
    own = [axis for axis, size in enumerate(sizes) if size != 1]
    shared = [axis for axis, size in enumerate(sizes) if size == 1]
    order = [*own, len(batch), *shared]
    moved = xp.broadcast_to(rows, (*batch, width)).transpose(order)
    stack = moved.shape[: len(own)]
    columns = moved.reshape(*stack, width, math.prod(batch[axis] for axis in shared))
    solved = _solve_columns(tril.reshape(*stack, width, width), columns)
    return solved.reshape(moved.shape).transpose(np.argsort(order).tolist())


def multiply_rows(matrix: Array, rows: Array) -> Array:
    """`matrix @ row` for every row."""
    if matrix.ndim == 2:
        return rows @ matrix.T
    return namespace(matrix, rows).einsum("...ij,...j->...i", matrix, rows)


def inverse(tril: Array) -> Array:
    return solve_rows(tril[..., None, :, :], np.eye(tril.shape[-1])).mT


@dataclass(frozen=True)
class Spread:
    """A positive definite matrix L L', held as the lower triangle L or as the inverse of L."""

    factor: Array
    inverted: bool = False

    @classmethod
    def of(cls, matrix: Array, precision: Array, tril: Array) -> Self:
        """From whichever is not None: the matrix, its inverse, or its lower factor."""
        if precision is None:
            return cls(tril if matrix is None else cholesky(matrix))
        # Factorising from the last row up gives W' W, with W lower triangular.
        return cls(cholesky(precision[..., ::-1, ::-1])[..., ::-1, ::-1].mT, inverted=True)

    @property
    def width(self) -> int:
        return self.factor.shape[-1]

    @property
    def is_singular(self) -> bool:
        return not is_jax(self.factor) and bool(np.isnan(self.factor).any())

    @property
    def tril(self) -> Array:
        return inverse(self.factor) if self.inverted else self.factor

    @property
    def matrix(self) -> Array:
        tril = self.tril
        return tril @ tril.mT

    @property
    def half_log_determinant(self) -> Array:
        total = log_diagonal(self.factor).sum(axis=-1)
        return -total if self.inverted else total

    def squared_distance(self, rows: Array) -> Array:
        """The squared Mahalanobis length of each row."""
        white = (multiply_rows if self.inverted else solve_rows)(self.factor, rows)
        return (white**2).sum(axis=-1)

    def trace_of_ratio(self, tril: Array) -> Array:
        """The trace of the inverse of this matrix times `tril @ tril'`."""
        each_column = type(self)(self.factor[..., None, :, :], self.inverted)
        return each_column.squared_distance(tril.mT).sum(axis=-1)
