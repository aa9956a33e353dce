"""Many small Gaussians side by side, with their matrices written out cell by cell.

Each cell is an array over the groups. XLA fuses that arithmetic, as it would not a batched solve.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from tunbridge.dist.arrays import Array, namespace

MOST_EFFECTS = 8
"""In a group."""


class Blocks(NamedTuple):
    """Each precision as `L D L'`, with ones on the diagonal of `L`. That needs no roots."""

    lower: list[list[Array]]
    """The rows of `L`, short of the diagonal."""
    pivots: list[Array]
    variances: list[Array]
    """The pivots' reciprocals."""
    pulls: list[Array]
    """`L` solved into the linear term."""

    @classmethod
    def of(cls, precision: Sequence[Sequence[Array]], linear: Sequence[Array]) -> Self:
        """For the log density `linear' v - v' precision v / 2`. Only the lower triangle is read."""
        found = cls([], [], [], [])
        for row, term in zip(precision, linear, strict=True):
            scaled: list[Array] = []
            for cell, earlier in zip(row, found.lower, strict=False):
                scaled.append(_less(cell, scaled, earlier))
            found.lower.append(own := list(map(operator.mul, scaled, found.variances)))
            found.pivots.append(_less(row[len(own)], scaled, own))
            found.variances.append(1 / found.pivots[-1])
            found.pulls.append(_less(term, own, found.pulls))
        return found

    @property
    def half_log_determinants(self) -> Array:
        determinants = functools.reduce(operator.mul, self.pivots)
        return namespace(determinants).log(determinants) / 2

    def log_integrals(self, counts: Array = 1.0) -> Array:
        """Over `v`, for each group, less `log(2 pi) / 2` a cell. A group may stand for several."""
        squares = (pull**2 * own for pull, own in zip(self.pulls, self.variances, strict=True))
        return functools.reduce(operator.add, squares) / 2 - counts * self.half_log_determinants

    def drawn(self, noise: Sequence[Array] | None = None) -> list[Array]:
        """From standard normal numbers. Without them, the mean."""
        cells = list(map(operator.mul, self.pulls, self.variances))
        for j in reversed(range(len(cells))):
            if noise is not None:
                cells[j] += noise[j] * namespace(self.variances[j]).sqrt(self.variances[j])
            cells[j] = _less(cells[j], [row[j] for row in self.lower[j + 1 :]], cells[j + 1 :])
        return cells


def _less(total: Array, left: Iterable[Array], right: Iterable[Array]) -> Array:
    return functools.reduce(operator.sub, map(operator.mul, left, right), total)
