"""Which unknowns, or groups of them, each output cell of a staged function depends on.

A scope lists unknowns by number along a last axis, padded with -1. It may list too many, which only
costs time, but never too few.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.extend import core
from numpy.typing import NDArray

from tunbridge.dist.base import Shape
from tunbridge.programs.staging import Staged, evaluate

Scope: TypeAlias = NDArray[np.int32]

WIDEST = 24
_CELL_BY_CELL = re.compile(
    r"a?(cos|sin|tan)h?|atan2|abs|neg|sign|ceil|floor|round|clamp|copy|is_finite|add(_any)?|sub|mul"
    r"|div|rem|max|min|(integer_)?pow|square|r?sqrt|cbrt|exp(2|m1)?|log(1p|istic)?|erf(c|_inv)?"
    r"|[li]gammac?|digamma|bessel_i[01]e|and|or|not|xor|eq|ne|[lg][te]|select_n|stop_gradient"
    r"|convert_element_type"
)
_CALLS = frozenset(["jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"])
MOVES = {
    **dict.fromkeys(["broadcast_in_dim", "concatenate", "pad", "reshape", "rev", "slice"]),
    **dict.fromkeys(["split", "squeeze", "stack", "tile", "transpose", "unstack"]),
    "dynamic_slice": 1,
    "dynamic_update_slice": 2,
    "gather": 1,
}
"""Operations that only move cells, with how many operands come before the indices."""


class Entangled(Exception):
    """Some term depends on too many unknowns at once."""


class _Known(NamedTuple):
    scope: Scope | None = None
    value: Any = None
    """Known for constants, and for the integers worked out from them."""


def scopes(staged: Staged, numbers: Mapping[Any, Any]) -> Any:
    """The scope of every output, given the number of each cell of some inputs."""
    known = {atom: _Known(value=value) for atom, value in staged.constants.items()}
    known |= dict.fromkeys(staged.inputs, _Known())
    known |= {atom: _Known(own.astype(np.int32)[..., None]) for atom, own in numbers.items()}
    outputs, tree = jax.tree.flatten(staged.outputs)
    with jax.enable_x64():
        found = _follow(staged.equations, known, outputs)
    return jax.tree.unflatten(
        tree, [_full(k, a.aval.shape) for k, a in zip(found, outputs, strict=True)]
    )


def _follow(equations: Sequence[Any], known: dict[Any, _Known], outputs: Any) -> list[_Known]:
    def read(atom: Any) -> _Known:
        return _Known(value=atom.val) if isinstance(atom, core.Literal) else known[atom]

    for equation in equations:
        results = _through(equation, [read(atom) for atom in equation.invars])
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in outputs]


def _call(closed: Any, operands: Sequence[_Known]) -> list[_Known]:
    jaxpr = getattr(closed, "jaxpr", closed)
    known = dict.fromkeys(jaxpr.constvars, _Known()) | dict(
        zip(jaxpr.invars, operands, strict=True)
    )
    return _follow(jaxpr.eqns, known, jaxpr.outvars)


def _through(equation: Any, operands: list[_Known]) -> list[_Known]:
    name, outputs = equation.primitive.name, equation.outvars
    if all(operand.scope is None for operand in operands):
        is_index = all(atom.aval.dtype.kind in "biu" for atom in outputs)
        if is_index and all(operand.value is not None for operand in operands):
            values = evaluate(equation, [operand.value for operand in operands])
            return [_Known(value=np.asarray(value)) for value in values]
        return [_Known()] * len(outputs)
    if name in _CALLS:
        return _call(next(iter(core.jaxprs_in_params(equation.params))), operands)
    if name == "scan":
        return _scanned(equation, operands)
    given = [_full(k, atom.aval.shape) for k, atom in zip(operands, equation.invars, strict=True)]
    if name in MOVES:
        n_data = MOVES[name] or len(operands)
        indices = [operand.value for operand in operands[n_data:]]
        if all(index is not None for index in indices):
            return [_Known(scope) for scope in _moved(equation, given[:n_data], indices)]
    return [_Known(_union(_pieces(equation, given), atom.aval.shape)) for atom in outputs]


def _pieces(equation: Any, given: list[Scope]) -> list[Scope]:
    """Scopes that broadcast against the result, and together make up its scope."""
    name, settings = equation.primitive.name, equation.params
    if _CELL_BY_CELL.fullmatch(name):
        return given
    if name.startswith(("reduce_", "arg")) and "axes" in settings:
        return [_merged(given[0], settings["axes"])]
    if name == "gather":
        offsets = settings["dimension_numbers"].offset_dims
        return [_merged(given[0]), np.expand_dims(_merged(given[1], [given[1].ndim - 2]), offsets)]
    if name == "dot_general":
        summed, batch = settings["dimension_numbers"]
        n_batch, n_axes = len(batch[0]), equation.outvars[0].aval.ndim
        left, right = (
            _merged(scope, axes, first)
            for scope, axes, first in zip(given, summed, batch, strict=True)
        )
        return [
            np.expand_dims(left, tuple(range(left.ndim - 1, n_axes))),
            np.expand_dims(right, tuple(range(n_batch, left.ndim - 1))),
        ]
    return [_merged(scope) for scope in given]


def _full(known: _Known, shape: Shape) -> Scope:
    return np.empty((*shape, 0), np.int32) if known.scope is None else known.scope


def _tidied(scope: Scope) -> Scope:
    falling = -np.sort(-scope, axis=-1)
    falling[..., 1:][falling[..., 1:] == falling[..., :-1]] = -1
    width = np.max(np.sum(falling >= 0, axis=-1), initial=0)
    if width > WIDEST:
        raise Entangled
    return -np.sort(-falling, axis=-1)[..., :width]


def _union(pieces: Sequence[Scope], shape: Shape) -> Scope:
    spread = [np.broadcast_to(p, (*shape, p.shape[-1])) for p in pieces if p.shape[-1]]
    if len(spread) == 1:
        return spread[0]
    return _tidied(np.concatenate([np.empty((*shape, 0), np.int32), *spread], axis=-1))


def _merged(scope: Scope, axes: Sequence[int] | None = None, first: Sequence[int] = ()) -> Scope:
    """The union along some axes, or all. The axes in `first` come to the front."""
    merged = list(range(scope.ndim - 1) if axes is None else axes)
    kept = [*first, *(a for a in range(scope.ndim - 1) if a not in (*first, *merged))]
    moved = scope.transpose(*kept, *merged, -1)
    return _tidied(moved.reshape(*moved.shape[: len(kept)], np.prod(moved.shape[len(kept) :])))


def widened(scope: Scope, width: int) -> Scope:
    padding = np.full((*scope.shape[:-1], width - scope.shape[-1]), -1, np.int32)
    return np.concatenate([scope, padding], axis=-1)


def _moved(equation: Any, given: list[Scope], indices: list[Any]) -> list[Scope]:
    """Run the operation itself on the numbers of its cells, to see where they go."""
    width, start, numbered, rows = max(scope.shape[-1] for scope in given), 0, [], []
    for scope in given:
        size = int(np.prod(scope.shape[:-1]))
        numbered.append(np.arange(start, start + size, dtype=float).reshape(scope.shape[:-1]))
        rows.append(widened(scope, width).reshape(size, width))
        start += size
    table = np.concatenate(rows)
    places = (np.nan_to_num(np.asarray(p)).clip(0) for p in evaluate(equation, numbered + indices))
    return [table[place.astype(int)] for place in places]


def _scanned(equation: Any, operands: list[_Known]) -> list[_Known]:
    body = equation.params["jaxpr"]
    inner = getattr(body, "jaxpr", body)

    def n_unstacked(outer: Sequence[Any], own: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, own, strict=True))

    n_whole = n_unstacked(equation.invars, inner.invars)
    n_carried = n_unstacked(equation.outvars, inner.outvars)
    fixed, carry = operands[: n_whole - n_carried], operands[n_whole - n_carried : n_whole]
    direction, steps = -1 if equation.params["reverse"] else 1, []
    for step in range(equation.params["length"])[::direction]:
        sliced = [_Known(*(a if a is None else a[step] for a in k)) for k in operands[n_whole:]]
        results = _call(body, [*fixed, *carry, *sliced])
        carry = results[:n_carried]
        steps.append(results[n_carried:])
    stack = functools.partial(_stacked, steps[::direction])
    return [
        *carry,
        *(stack(i, atom.aval.shape) for i, atom in enumerate(inner.outvars[n_carried:])),
    ]


def _stacked(steps: list[list[_Known]], place: int, shape: Shape) -> _Known:
    each = [_full(results[place], shape) for results in steps]
    width = max((scope.shape[-1] for scope in each), default=0)
    return _Known(np.stack([widened(scope, width) for scope in each]) if width else None)
