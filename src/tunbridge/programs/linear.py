"""Reading a vector of a staged function as data times a few unknowns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jax.extend.core import Literal

from tunbridge.programs.indexing import CHECKED
from tunbridge.programs.staging import Staged
from tunbridge.runtime.kernel import Floats, Ints

_MOST_OPERATIONS = 300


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

    def constant(self, atom: Any) -> Any:
        value = atom.val if isinstance(atom, Literal) else self._constants.get(atom)
        if value is not None:
            return np.asarray(value)
        maker = self._makers.get(atom)
        if maker and maker.primitive.name == "convert_element_type":
            value = self.constant(maker.invars[0])
            return None if value is None else value.astype(atom.aval.dtype)
        return None

    def linear(self, atom: Any) -> Linear:
        self._budget -= 1
        if atom.aval.ndim > 1 or self._budget < 0:
            raise NotLinear
        if (value := self.constant(atom)) is not None:
            return Linear(value.astype(float))
        if atom.aval.size == 1:
            return Linear(np.zeros(()), (Term(atom, np.ones((1, 1))),))
        if atom not in self._makers:
            raise NotLinear
        return self._operation(self._makers[atom])

    def _operation(self, equation: Any) -> Linear:
        name, operands = equation.primitive.name, equation.invars
        if name == "dot_general":
            return self._product(equation)
        if name == "gather":
            return self._look_up(equation)
        if name not in ("add", "sub", "neg", "mul", "div", "broadcast_in_dim"):
            raise NotLinear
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
        raise NotLinear

    def _product(self, equation: Any) -> Linear:
        summed, batch = equation.params["dimension_numbers"]
        for side in (0, 1):
            matrix, unknown = self.constant(equation.invars[side]), equation.invars[1 - side]
            if matrix is not None and (matrix.ndim, unknown.aval.ndim, batch[0]) == (2, 1, ()):
                columns = np.moveaxis(matrix.astype(float), summed[side][0], 1)
                return Linear(np.zeros(()), (Term(unknown, columns),))
        raise NotLinear

    def _look_up(self, equation: Any) -> Linear:
        table, codes = equation.invars[0], self.constant(equation.invars[1])
        is_plain = table.aval.ndim == 1 and equation.params["slice_sizes"] == (1,)
        if codes is None or not is_plain or equation.params["mode"] != CHECKED:
            raise NotLinear
        inside = codes.ravel().clip(0, table.aval.size - 1)
        return Linear(np.zeros(()), (Term(table, np.ones((1, 1)), inside),))
