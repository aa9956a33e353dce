"""The likelihood of a Gaussian multilevel model, with the effects of one grouping integrated out.

With effects `root @ v` for standard normal `v`, a group's `v` has the precision
`I + root' Z'Z root / scale**2`. So sums over each group's rows are all that is ever needed.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tunbridge.data.numbers import numbers_of
from tunbridge.dist.arrays import Array, is_jax, namespace
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.programs.blocks import MOST_EFFECTS, Blocks
from tunbridge.programs.sparse import Sparse, by_group
from tunbridge.programs.values import as_array
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator
from tunbridge.runtime.threads import for_each, spans

_CELLS_A_BLOCK = 2**16


class _Sums(NamedTuple):
    """The last axis is the groups'."""

    squares: Floats
    """Z'Z."""
    products: Floats
    """Z' times X, and then y."""
    counts: Floats | float
    """How many groups each stands for."""


class Multilevel:
    """`y ~ Normal(X @ coefficients + (Z * effects[groups]).sum(axis=1), scale)`.

    Each group's effects are normal about 0. `groups` counts from 0, and `Z` is by default a column
    of ones. `others` is a sparse matrix of more columns for `X`, such as those of other groupings.
    """

    def __init__(self, y: Any, X: Any, groups: Any, Z: Any = None, others: Any = None) -> None:
        y, X, Z = (_matrix(own) for own in (y, X, np.ones(len(y)) if Z is None else Z))
        codes, self._n_rows, self._n_dense = np.asarray(groups), len(y), X.shape[1]
        if codes.dtype.kind not in "iu" or codes.ndim != 1 or codes.min(initial=0) < 0:
            raise InputError("groups must be a vector of whole numbers, counting from 0.")
        if {len(X), len(Z), len(codes), len(y) if others is None else others.shape[0]} != {len(y)}:
            raise InputError("y, X, groups and Z must have the same number of rows.")
        if y.shape[1] != 1 or not 0 < Z.shape[1] <= MOST_EFFECTS or not len(y):
            raise InputError(f"y must be one column, and Z from 1 to {MOST_EFFECTS}.")
        self.n_groups, self.n_effects = int(codes.max()) + 1, Z.shape[1]
        both, spread = np.hstack([X, y]), by_group(Z, codes, self.n_groups).T.tocsr()
        squares, products = (
            (spread @ own).reshape(self.n_effects, self.n_groups, -1).swapaxes(1, 2).copy()
            for own in (Z, both)
        )
        self._sums = _Sums(squares, products, 1.0)
        self._triangle = np.asarray(np.linalg.qr(both, mode="r"))
        self._others = None
        if others is None:
            self._compact = _compacted(self._sums)
        else:
            others = scipy.sparse.csr_array(others, dtype=np.float64)
            self._others = Sparse(spread @ others), Sparse(others.T @ others), others.T @ both
            self._compact = self._sums

    def _conditional(self, sums: _Sums, coefficients: Array, scale: Array, root: Array) -> Blocks:
        xp, size = namespace(coefficients, scale, root), self.n_effects
        weights, scale = self._weights(coefficients), scale[..., None]
        pulls = [_combined(weights, own) for own in sums.products]
        if self._others is not None:
            moved = self._others[0].times(coefficients[..., self._n_dense :])
            pulls = [pull - own for pull, own in zip(pulls, xp.split(moved, size, -1), strict=True)]
        columns = [root[..., j] / scale for j in range(size)]
        squares = sums.squares.reshape(size**2, -1)

        def cell(i: int, j: int) -> Array:
            outer = columns[i][..., None] * columns[j][..., None, :]
            found = _combined(outer.reshape(*outer.shape[:-2], -1), squares)
            return found + 1 if i == j else found

        terms = [
            _dot([(column / scale)[..., m, None] for m in range(j, size)], pulls[j:])
            for j, column in enumerate(columns)
        ]
        return Blocks.of([[cell(i, j) for j in range(i + 1)] for i in range(size)], terms)

    def _weights(self, coefficients: Array) -> Array:
        """That turn the dense columns and y into residuals."""
        ones = np.ones((*coefficients.shape[:-1], 1))
        return namespace(coefficients).concatenate([-coefficients[..., : self._n_dense], ones], -1)

    def _checked(
        self, coefficients: Any, scale: Any, effect_scale: Any
    ) -> tuple[Array, Array, Array]:
        coefficients, scale, root = (
            namespace(a).asarray(a) for a in map(as_array, (coefficients, scale, effect_scale))
        )
        width = self._n_dense + (0 if self._others is None else len(self._others[2]))
        if coefficients.shape != (*scale.shape, width):
            raise InputError(
                f"Expected {width} coefficients for each scale; got {coefficients.shape}."
            )
        own, size = root.shape[scale.ndim :], self.n_effects
        if root.shape[: scale.ndim] != scale.shape or own not in ((), (size,), (size, size)):
            raise InputError(f"effect_scale must be a number, {size} sds or a lower triangle.")
        root = root if len(own) == 2 else root.reshape(*scale.shape, -1, 1)
        return coefficients, scale, root * (np.tri(size) if len(own) == 2 else np.eye(size))

    def log_likelihood(self, coefficients: Any, scale: Any, effect_scale: Any) -> Array:
        """`effect_scale` is the effects' sd, their sds, or their covariance's Cholesky factor."""
        coefficients, scale, root = self._checked(coefficients, scale, effect_scale)
        xp, weights = namespace(coefficients, scale, root), self._weights(coefficients)
        squares = ((weights @ self._triangle.T) ** 2).sum(axis=-1)
        if self._others is not None:
            rest, (_, gram, shared) = coefficients[..., self._n_dense :], self._others
            squares += (rest * (gram.times(rest) - 2 * weights @ shared.T)).sum(axis=-1)
        blocks = self._conditional(self._compact, coefficients, scale, root)
        by_groups = blocks.log_integrals(self._compact.counts)
        by_rows = squares / (2 * scale**2) + self._n_rows * (xp.log(scale) + LOG_ROOT_TWO_PI)
        return by_groups.sum(axis=-1) - by_rows

    def effects(
        self,
        coefficients: Any,
        scale: Any,
        effect_scale: Any,
        random_state: Seed = None,
        *,
        mean: bool = False,
    ) -> Floats:
        """For each draw of the rest, a draw of the effects, or their `mean`: groups by columns."""
        coefficients, scale, root = self._checked(coefficients, scale, effect_scale)
        size, leading = self.n_effects, scale.shape
        given = coefficients.reshape(scale.size, -1), scale.ravel(), root.reshape(-1, size, size)
        found = np.empty((size, scale.size, self.n_groups))
        blocks = spans(scale.size, 1 + _CELLS_A_BLOCK // self.n_groups)
        seed = generator(random_state).integers(2**63)

        def fill(rows: slice) -> None:
            own_coefficients, own_scale, own_root = (each[rows] for each in given)
            own = self._conditional(self._sums, own_coefficients, own_scale, own_root)
            rng = np.random.Generator(np.random.SFC64([seed, rows.start]))
            white = own.drawn(None if mean else _normals(rng, size, own.pulls[0].shape))
            for m in range(size):
                found[m, rows] = _dot(own_root[:, m, : m + 1].T[..., None], white)

        for_each(fill, blocks)
        return np.moveaxis(found.reshape(size, *leading, self.n_groups), 0, -1)


def _normals(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> list[Floats]:
    """By Box and Muller's method, which vectorises, and so is twice as fast as NumPy's own."""
    found: list[Floats] = []
    for _ in range(count // 2):
        radii = np.sqrt(-2 * np.log(1 - rng.random(shape)))
        angles = rng.random(shape, np.float32) * np.float32(2 * np.pi)
        found += radii * np.cos(angles), radii * np.sin(angles)
    return found + [rng.standard_normal(shape) for _ in range(count % 2)]


def _combined(weights: Array, rows: Floats) -> Array:
    """XLA fuses this sum with its neighbours, as it would not a matrix product."""
    return (rows * weights[:, None]).sum(axis=0) if is_jax(weights) else weights @ rows


def _dot(left: Iterable[Array], right: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, map(operator.mul, left, right))


def _matrix(values: Any) -> Floats:
    found = numbers_of(np.asarray(values)[:, None] if np.ndim(values) == 1 else values)
    if not np.isfinite(found).all():
        raise InputError("y, X and Z must be finite. Leave out the rows with missing cells.")
    return found


def _compacted(sums: _Sums) -> _Sums:
    """Many groups with the same Z'Z count only through their sums of squares, as a few would."""
    size, width, n_groups = sums.products.shape
    keys = np.random.default_rng(0).random(size * size) @ sums.squares.reshape(-1, n_groups)
    _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
    apart, parts = np.ones(n_groups, bool), []
    for kind in np.flatnonzero(counts > 2 * size * width):
        own = np.flatnonzero(kinds == kind)
        if (sums.squares[..., own] == sums.squares[..., own[:1]]).all():
            few = np.asarray(
                np.linalg.qr(sums.products[..., own].reshape(-1, len(own)).T, mode="r")
            )
            shares = np.full(len(few), len(own) / len(few))
            parts.append(
                (sums.squares[..., own[: len(few)]], few.T.reshape(size, width, -1), shares)
            )
            apart[own] = False
    parts.append((sums.squares[..., apart], sums.products[..., apart], np.ones(apart.sum())))
    return _Sums(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
