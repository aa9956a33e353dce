"""How much each row of a block belongs to each component.

Structures (classifiers, mixtures) hand these to families, which turn them into statistics.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints, Matrix, OutIntVector, OutVector, kernel

_NEGLIGIBLE = 1e-18  # of a component's heaviest row: lost in rounding when added to it


class Entries(NamedTuple):
    """Membership as a list: row `rows[e]` counts `weights[e]` for `components[e]`."""

    rows: Ints
    components: Ints
    weights: Floats


@dataclass(frozen=True)
class Labels:
    """Each row belongs, with a weight, to one of `size` components."""

    components: Ints
    weights: Floats
    size: int

    @classmethod
    def together(cls, weights: Floats) -> "Labels":
        """All rows in one component."""
        return cls(np.zeros(len(weights), np.int32), np.array(weights, np.float64), 1)

    @property
    def chosen(self) -> slice:
        return slice(0, self.size)

    def totals(self) -> Floats:
        return np.bincount(self.components, self.weights, self.size).astype(np.float64)

    def entries(self) -> Entries:
        return Entries(np.arange(len(self.weights), dtype=np.int32), self.components, self.weights)

    def entries_by_component(self) -> Entries:
        narrow = self.components.astype(np.min_scalar_type(self.size))  # sorts by radix
        rows = np.argsort(narrow, kind="stable").astype(np.int32)
        return Entries(rows, self.components[rows], self.weights[rows])


@dataclass(frozen=True)
class Shares:
    """Each row is shared, components by rows, among consecutive components from `first` on."""

    weights: Floats
    first: int = 0

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def chosen(self) -> slice:
        return slice(self.first, self.first + self.size)

    def totals(self) -> Floats:
        return self.weights.sum(axis=1)

    def entries(self) -> Entries:
        room = self.weights.size + 1
        found = Entries(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        least = self.weights.max(axis=1, initial=0.0, keepdims=True) * _NEGLIGIBLE
        count = _list_entries(self.weights, least, *found)
        return Entries(found.rows[:count], found.components[:count], found.weights[:count])

    entries_by_component = entries


Membership: TypeAlias = Labels | Shares


@kernel
def _list_entries(
    shares: Matrix, least: Matrix, rows: OutIntVector, components: OutIntVector, weights: OutVector
) -> int:
    count = 0
    for k in range(shares.shape[0]):
        threshold = least[k, 0]
        for i in range(shares.shape[1]):
            # Always write, sometimes advance: a branch here would be mispredicted.
            rows[count], components[count], weights[count] = i, k, shares[k, i]
            count += shares[k, i] > threshold
    return count


def checked_weights(weights: ArrayLike, n_rows: int) -> Floats:
    """One finite, non-negative weight a row."""
    try:
        array = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers.") from None
    if array.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has shape {array.shape}, but there are {n_rows} rows.")
    array = np.ascontiguousarray(np.broadcast_to(array, n_rows))
    bad = np.flatnonzero(~((array >= 0) & (array < np.inf)))
    if bad.size:
        raise InputError(
            f"sample_weight must be finite and 0 or more; row {bad[0]} has {array[bad[0]]}."
        )
    return array


def row_weights(weights: ArrayLike | None, kept: NDArray[np.bool_]) -> Floats:
    return checked_weights(1.0 if weights is None else weights, len(kept))[kept]
