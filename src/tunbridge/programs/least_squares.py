"""The squared error of a linear form, from a triangular factor of its design.

The columns that vary by group come first. Their rows of the factor are kept for each group, and
the rest, which all groups share, once.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.programs.linear import Linear, NotLinear, Reduced
from tunbridge.runtime.kernel import Floats

_MOST_COLUMNS = 1000
_LOOK_UP = 4  # multiplications that take as long as one look-up and its gradient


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
    n_own = sum(by_group)
    terms = [mean.terms[place] for place in np.argsort(np.logical_not(by_group), kind="stable")]
    width = 1 + n_own + sum(term.unknown.aval.size for term in terms[n_own:])
    by_rows = len(data) * sum(
        _LOOK_UP if t.codes is not None else t.columns.shape[1] for t in terms
    )
    if (n_own * n_groups + width) * width > by_rows or width > _MOST_COLUMNS:
        raise NotLinear
    blocks = [
        term.columns
        if place < n_own or term.codes is None
        else term.columns * (term.codes[:, None] == np.arange(term.unknown.aval.size))
        for place, term in enumerate(terms)
    ]
    blocks.append((mean.offset - data)[:, None])
    columns = np.vstack([np.broadcast_to(block, (len(data), block.shape[1])).T for block in blocks])
    if not np.isfinite(columns).all():
        raise NotLinear
    own = [_project_out(columns[i:], leader.codes, n_groups) for i in range(n_own) if leader]
    shared = np.linalg.qr(columns[n_own:].T, mode="r")
    return Reduced(functools.partial(_error_from, by_group), (own, shared))


def _project_out(columns: Floats, codes: Any, n_groups: int) -> Floats:
    """A step of modified Gram-Schmidt in every group at once. Sums of squares would lose digits."""
    row = np.empty((len(columns), n_groups))
    row[0] = length = np.sqrt(np.bincount(codes, columns[0] ** 2, n_groups))
    unit = columns[0] / np.where(length > 0, length, 1)[codes]
    for j in range(1, len(columns)):
        row[j] = np.bincount(codes, unit * columns[j], n_groups)
        columns[j] -= row[j][codes] * unit
    return row


def _error_from(by_group: tuple[bool, ...], factor: Any, unknowns: list[Array]) -> Array:
    (rows, shared), pairs = factor, list(zip(unknowns, by_group, strict=True))
    effects = [unknown for unknown, own in pairs if own]
    weights = jnp.concatenate(
        [*(unknown.ravel() for unknown, own in pairs if not own), jnp.ones(1)]
    )
    error = jnp.sum((shared @ weights) ** 2)
    for i, row in enumerate(rows):
        common = row[-1] if len(weights) == 1 else (row[-len(weights) :] * weights[:, None]).sum(0)
        error += jnp.sum(sum((row[j] * own for j, own in enumerate(effects[i:])), common) ** 2)
    return error
