"""Reading a vector of a staged function as data times a few unknowns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.extend.core import Literal

from tunbridge.programs.indexing import CHECKED
from tunbridge.programs.staging import Staged
from tunbridge.runtime.kernel import Floats, Ints

_MOST_OPERATIONS = 300
_ROWS = {1: ((), (0,), (0,)), 2: ((1,), (0,), (0,))}
"""The axes of a look-up of rows, by the dimensions of its table."""


class NotLinear(Exception):
    """A vector that is not a linear form, or none worth having."""


@dataclass(frozen=True)
class Term:
    """`columns @ unknown`; or with codes, `columns[:, 0] * unknown[codes]`."""

    unknown: Any
    columns: Floats
    codes: Ints | None = None


@dataclass(frozen=True)
class Linear:
    offset: Floats
    terms: tuple[Term, ...] = ()

    def times(self, factor: Floats) -> Self:
        terms = tuple(
            replace(t, columns=t.columns * np.reshape(factor, (-1, 1))) for t in self.terms
        )
        return type(self)(self.offset * factor, terms)

    def plus(self, other: "Linear") -> Self:
        return type(self)(self.offset + other.offset, self.terms + other.terms)


class Reduced(NamedTuple):
    """A sum over rows as `function(statistics, unknowns)`, with an unknown for each term."""

    function: Callable[[Any, list[Any]], Any]
    statistics: Any


class Reader:
    def __init__(self, staged: Staged) -> None:
        self._constants = staged.constants
        self._makers = {atom: e for e in staged.equations for atom in e.outvars}
        self._budget = _MOST_OPERATIONS
        self.new_equations: list[Any] = []
        """That take columns from matrices, to be the unknowns of terms."""

    def constant(self, atom: Any) -> Any:
        value = atom.val if isinstance(atom, Literal) else self._constants.get(atom)
        if value is not None:
            return np.asarray(value)
        maker = self._makers.get(atom)
        if maker and maker.primitive.name == "convert_element_type":
            value = self.constant(maker.invars[0])
            return None if value is None else value.astype(atom.aval.dtype)
        return None

    def linear(self, atom: Any, column: int = 0) -> Linear:
        """Of a vector, or of one column of a matrix."""
        self._budget -= 1
        shape = atom.aval.shape
        if len(shape) > 2 or self._budget < 0:
            raise NotLinear
        column = min(column, shape[1] - 1) if shape[1:] else 0  # a single one is broadcast
        if (value := self.constant(atom)) is not None:
            return Linear((value[:, column] if shape[1:] else value).astype(float))
        if shape[:1] in ((), (1,)):
            return Linear(np.zeros(()), (Term(self._column(atom, column), np.ones((1, 1))),))
        if atom not in self._makers:
            raise NotLinear
        return self._operation(self._makers[atom], column)

    def _column(self, atom: Any, column: int) -> Any:
        if atom.aval.ndim < 2:
            return atom
        taken = Staged.of(lambda matrix: jax.jit(lambda m: m[:, column])(matrix), atom.aval)
        self.new_equations.append(taken.equations[0].replace(invars=[atom]))
        return taken.outputs

    def _operation(self, equation: Any, column: int) -> Linear:
        name, operands, settings = equation.primitive.name, equation.invars, equation.params
        shape: Any = operands[0].aval.shape if operands else ()
        if name == "dot_general":
            return self._product(equation)
        if name == "gather":
            return self._look_up(equation, column)
        if len(shape) == 2 and name == "reduce_sum" and settings["axes"] == (1,) and shape[1]:
            return reduce(Linear.plus, (self.linear(operands[0], j) for j in range(shape[1])))
        if name == "slice" and len(shape) == 2 and not settings["strides"]:
            if equation.outvars[0].aval.shape[0] == shape[0]:
                return self.linear(operands[0], settings["start_indices"][1] + column)
        elif name == "squeeze" and settings["dimensions"] == (1,):
            return self.linear(operands[0])
        elif name == "broadcast_in_dim":
            if settings["broadcast_dimensions"] == tuple(range(len(shape))):
                return self.linear(operands[0], column)
        elif name in ("add", "sub", "neg", "mul", "div"):
            return _arithmetic(name, *(self.linear(operand, column) for operand in operands))
        raise NotLinear

    def _product(self, equation: Any) -> Linear:
        summed, batch = equation.params["dimension_numbers"]
        for side in (0, 1):
            matrix, unknown = self.constant(equation.invars[side]), equation.invars[1 - side]
            if matrix is not None and (matrix.ndim, unknown.aval.ndim, batch[0]) == (2, 1, ()):
                columns = np.moveaxis(matrix.astype(float), summed[side][0], 1)
                return Linear(np.zeros(()), (Term(unknown, columns),))
        raise NotLinear

    def _look_up(self, equation: Any, column: int) -> Linear:
        (table, index), settings = equation.invars, equation.params
        codes, shape = self.constant(index), table.aval.shape
        axes = settings["dimension_numbers"][:3]
        takes_rows = settings["slice_sizes"] == (1, *shape[1:]) and axes == _ROWS.get(len(shape))
        if codes is None or codes.ndim != 2 or not takes_rows or settings["mode"] != CHECKED:
            raise NotLinear
        inside = codes.ravel().clip(0, shape[0] - 1)
        return Linear(np.zeros(()), (Term(self._column(table, column), np.ones((1, 1)), inside),))


def _arithmetic(name: str, first: Linear, second: Linear | None = None) -> Linear:
    if second is None:
        return first.times(np.array(-1.0))
    if name in ("add", "sub"):
        return first.plus(second.times(np.array(-1.0)) if name == "sub" else second)
    if not second.terms:
        return first.times(second.offset if name == "mul" else 1 / second.offset)
    if name == "mul" and not first.terms:
        return second.times(first.offset)
    raise NotLinear
