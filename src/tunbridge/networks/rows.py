"""Rows of data as a network reads them: one array for each variable."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunbridge.runtime.kernel import Floats

MISSING = -1
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Rows:
    names: tuple[Hashable, ...]
    sizes: tuple[int, ...]
    """Each variable's number of states, or 0 if it is continuous."""
    columns: tuple[NDArray[Any], ...]
    """int32 states with `MISSING`, or float64 values with NaN."""
    weights: Floats
    intervened: dict[int, NDArray[np.bool_]] = field(default_factory=dict)
    """By variable, the rows in which it was set from outside and so says nothing of its parents."""

    def __len__(self) -> int:
        return len(self.weights)

    def gaps(self, variable: int) -> NDArray[np.bool_]:
        column = self.columns[variable]
        return column == MISSING if self.sizes[variable] else np.isnan(column)

    def fold(
        self, work: Callable[["Rows"], _Result], merge: Callable[[_Result, _Result], _Result]
    ) -> _Result:
        """Merge what `work` makes of each part of the rows. These are all in one."""
        return work(self)

    def select(self, variables: Sequence[int]) -> "Rows":
        names, sizes, columns = (
            tuple(own[v] for v in variables) for own in (self.names, self.sizes, self.columns)
        )
        set_ones = {i: self.intervened[v] for i, v in enumerate(variables) if v in self.intervened}
        return Rows(names, sizes, columns, self.weights, set_ones)  # type: ignore[arg-type]

    def take(self, rows: Any) -> "Rows":
        columns = tuple(column[rows] for column in self.columns)
        intervened = {variable: mask[rows] for variable, mask in self.intervened.items()}
        return Rows(self.names, self.sizes, columns, self.weights[rows], intervened)
