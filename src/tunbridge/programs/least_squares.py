"""The squared error of a linear form, from triangular factors of its design: one for each group."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.programs.linear import Linear, NotLinear, Reduced
from tunbridge.runtime.kernel import Floats

_MOST_COLUMNS = 1000


def reduced_squared_error(mean: Linear, data: Floats) -> Reduced:
    grouped = [term for term in mean.terms if term.codes is not None]
    leader = max(grouped, key=lambda term: term.unknown.aval.size, default=None)
    n_groups = leader.unknown.aval.size if leader else 1
    by_group = tuple(
        leader is not None
        and term.unknown.aval.size == n_groups
        and np.array_equal(term.codes, leader.codes)  # type: ignore[arg-type]
        for term in mean.terms
    )
    width = 1 + sum(
        1 if own else t.unknown.aval.size for t, own in zip(mean.terms, by_group, strict=True)
    )
    if n_groups * width > len(data) or width > _MOST_COLUMNS:
        raise NotLinear
    blocks = [
        term.columns
        if own or term.codes is None
        else term.columns * (term.codes[:, None] == np.arange(term.unknown.aval.size))
        for term, own in zip(mean.terms, by_group, strict=True)
    ]
    blocks.append((mean.offset - data)[:, None])
    design = np.hstack([np.broadcast_to(block, (len(data), block.shape[1])) for block in blocks])
    if not np.isfinite(design).all():
        raise NotLinear
    if leader is None:
        factor = np.atleast_3d(np.asarray(np.linalg.qr(design, mode="r")))
    else:
        factor = _factors_by_group(design.T.copy(), leader.codes, n_groups)
    return Reduced(functools.partial(_error_from, by_group), factor)


def _factors_by_group(columns: Floats, codes: Any, n_groups: int) -> Floats:
    """Modified Gram-Schmidt within every group at once. Sums of squares would lose digits."""
    factor = np.zeros((len(columns), len(columns), n_groups))
    for i, column in enumerate(columns):
        factor[i, i] = length = np.sqrt(np.bincount(codes, column**2, n_groups))
        unit = column / np.where(length > 0, length, 1)[codes]
        for j in range(i + 1, len(columns)):
            factor[i, j] = np.bincount(codes, unit * columns[j], n_groups)
            columns[j] -= factor[i, j][codes] * unit
    return factor


def _error_from(by_group: tuple[bool, ...], factor: Array, unknowns: list[Array]) -> Array:
    """`factor` is indexed by row, column and group."""
    if not any(by_group):
        weights = jnp.concatenate([*(unknown.ravel() for unknown in unknowns), jnp.ones(1)])
        return jnp.sum((factor[..., 0] @ weights) ** 2)
    residuals, start = factor[:, -1], 0
    for unknown, own in zip(unknowns, by_group, strict=True):
        width = 1 if own else unknown.size
        weights = unknown if own else unknown.reshape(-1, 1)
        residuals += (factor[:, start : start + width] * weights).sum(axis=1)
        start += width
    return jnp.sum(residuals**2)
