"""Normal likelihoods whose mean is linear in the unknowns, reduced to sufficient statistics.

The squared error of such a mean is that of a small triangular factor of the design, with one factor
for each group if the mean looks effects up by group. A gradient then costs the same for any number
of rows.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Distribution
from tunbridge.dist.normal import LOG_ROOT_TWO_PI, Normal
from tunbridge.programs.indexing import CHECKED
from tunbridge.programs.staging import Staged
from tunbridge.runtime.kernel import Floats, Ints

_FEWEST_ROWS, _MOST_COLUMNS = 16, 1000


def suits_statistics(distribution: Distribution, data: Array) -> bool:
    return (
        type(distribution) is Normal
        and not is_jax(data)
        and data.shape == (max(data.size, _FEWEST_ROWS),)
        and is_jax(distribution.loc)
        and distribution.scale.ndim == 0
    )


def normal_log_likelihood(distribution: Distribution, data: Floats) -> Array:
    loc, scale = distribution.parameters["loc"], distribution.parameters["scale"]
    error = jax.jit(_tunbridge_squared_error)(loc, data)
    return -0.5 * error / scale**2 - data.size * (xp.log(scale) + LOG_ROOT_TWO_PI)


def _tunbridge_squared_error(loc: Array, data: Array) -> Array:
    """A call of its own, so that `collapsed` can find it."""
    return jnp.sum((data - loc) ** 2)


class _NotLinear(Exception):
    pass


@dataclass(frozen=True)
class _Term:
    """`columns @ unknown`; or with codes, `columns[:, 0] * unknown[codes]`."""

    unknown: Any
    columns: Floats
    codes: Ints | None = None


@dataclass(frozen=True)
class _Linear:
    offset: Floats
    terms: tuple[_Term, ...] = ()

    def times(self, factor: Floats) -> Self:
        terms = tuple(
            replace(t, columns=t.columns * np.reshape(factor, (-1, 1))) for t in self.terms
        )
        return type(self)(self.offset * factor, terms)

    def plus(self, other: "_Linear") -> Self:
        return type(self)(self.offset + other.offset, self.terms + other.terms)


class _Reader:
    """Reads a vector of a staged function as a linear form in small arrays."""

    def __init__(self, staged: Staged) -> None:
        self._constants = staged.constants
        self._makers = {atom: e for e in staged.equations for atom in e.outvars}
        self._budget = _MOST_COLUMNS

    def constant(self, atom: Any) -> Any:
        value = atom.val if isinstance(atom, Literal) else self._constants.get(atom)
        if value is not None:
            return np.asarray(value)
        maker = self._makers.get(atom)
        if maker and maker.primitive.name == "convert_element_type":
            value = self.constant(maker.invars[0])
            return None if value is None else value.astype(atom.aval.dtype)
        return None

    def linear(self, atom: Any) -> _Linear:
        self._budget -= 1
        if atom.aval.ndim > 1 or self._budget < 0:
            raise _NotLinear
        if (value := self.constant(atom)) is not None:
            return _Linear(value.astype(float))
        if atom.aval.size == 1:
            return _Linear(np.zeros(()), (_Term(atom, np.ones((1, 1))),))
        if atom not in self._makers:
            raise _NotLinear
        return self._operation(self._makers[atom])

    def _operation(self, equation: Any) -> _Linear:
        name, operands = equation.primitive.name, equation.invars
        if name == "dot_general":
            return self._product(equation)
        if name == "gather":
            return self._look_up(equation)
        if name not in ("add", "sub", "neg", "mul", "div", "broadcast_in_dim"):
            raise _NotLinear
        first, second = (
            self.linear(operands[0]),
            self.linear(operands[-1]) if operands[1:] else None,
        )
        if second is None:
            return first.times(np.array(-1.0)) if name == "neg" else first
        if name in ("add", "sub"):
            return first.plus(second.times(np.array(-1.0)) if name == "sub" else second)
        if not second.terms:
            return first.times(second.offset if name == "mul" else 1 / second.offset)
        if name == "mul" and not first.terms:
            return second.times(first.offset)
        raise _NotLinear

    def _product(self, equation: Any) -> _Linear:
        summed, batch = equation.params["dimension_numbers"]
        for side in (0, 1):
            matrix, unknown = self.constant(equation.invars[side]), equation.invars[1 - side]
            if matrix is not None and (matrix.ndim, unknown.aval.ndim, batch[0]) == (2, 1, ()):
                columns = np.moveaxis(matrix.astype(float), summed[side][0], 1)
                return _Linear(np.zeros(()), (_Term(unknown, columns),))
        raise _NotLinear

    def _look_up(self, equation: Any) -> _Linear:
        table, codes = equation.invars[0], self.constant(equation.invars[1])
        is_plain = table.aval.ndim == 1 and equation.params["slice_sizes"] == (1,)
        if codes is None or not is_plain or equation.params["mode"] != CHECKED:
            raise _NotLinear
        inside = codes.ravel().clip(0, table.aval.size - 1)
        return _Linear(np.zeros(()), (_Term(table, np.ones((1, 1)), inside),))


def collapsed(staged: Staged) -> Staged:
    """The same function, with statistics in place of each squared error that they make cheaper."""
    equations, constants = list(staged.equations), dict(staged.constants)
    for place, equation in enumerate(equations):
        if equation.params.get("name") != _tunbridge_squared_error.__name__:
            continue
        reader = _Reader(staged)
        try:
            with np.errstate(all="ignore"):
                mean, data = reader.linear(equation.invars[0]), reader.constant(equation.invars[1])
                factor, unknowns, by_group = _statistics(mean, data)
        except _NotLinear:
            continue
        call = Staged.of(
            lambda f, *u, by_group=by_group: jax.jit(_error_from, static_argnums=2)(f, u, by_group),
            factor,
            *(jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in unknowns),
        )
        constants[call.inputs[0]] = factor
        operands = [call.inputs[0], *unknowns]
        equations[place] = call.equations[0].replace(invars=operands, outvars=equation.outvars)
    return replace(staged, equations=equations, constants=constants).pick(lambda outputs: outputs)


def _statistics(mean: _Linear, data: Floats) -> tuple[Floats, list[Any], tuple[bool, ...]]:
    """Factors indexed by row, column and group; the unknowns; and which of them go by group."""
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
        raise _NotLinear
    blocks = [
        term.columns
        if own or term.codes is None
        else term.columns * (term.codes[:, None] == np.arange(term.unknown.aval.size))
        for term, own in zip(mean.terms, by_group, strict=True)
    ]
    blocks.append((mean.offset - data)[:, None])
    design = np.hstack([np.broadcast_to(block, (len(data), block.shape[1])) for block in blocks])
    if not np.isfinite(design).all():
        raise _NotLinear
    if leader is None:
        factor = np.atleast_3d(np.asarray(np.linalg.qr(design, mode="r")))
    else:
        factor = _factors_by_group(design.T.copy(), leader.codes, n_groups)
    return factor, [term.unknown for term in mean.terms], by_group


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


def _error_from(factor: Array, unknowns: tuple[Array, ...], by_group: tuple[bool, ...]) -> Array:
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
