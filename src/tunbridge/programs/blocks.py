"""Many small Gaussians side by side, with their matrices written out cell by cell.

Each cell is an array over the groups. XLA fuses that arithmetic, as it would not a batched solve.
"""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from tunbridge.dist.arrays import Array, namespace

MOST_EFFECTS = 8
"""In a group."""


class Blocks(NamedTuple):
    factor: list[list[Array]]
    """The rows of the precision's Cholesky factor, up to the diagonal."""
    white: list[Array]
    """That factor solved into the linear term."""

    @classmethod
    def of(cls, precision: Sequence[Sequence[Array]], linear: Sequence[Array]) -> Self:
        """For the log density `linear' v - v' precision v / 2`. Only the lower triangle is read."""
        factor: list[list[Array]] = [[] for _ in linear]
        white: list[Array] = []
        for j, term in enumerate(linear):
            for i in range(j, len(linear)):
                cell = _less(precision[i][j], factor[i], factor[j][:j])
                factor[i].append(namespace(cell).sqrt(cell) if i == j else cell / factor[j][j])
            white.append(_less(term, factor[j], white) / factor[j][j])
        return cls(factor, white)

    @property
    def half_log_determinants(self) -> Array:
        volumes = math.prod(row[-1] for row in self.factor)
        return namespace(volumes).log(volumes)

    def log_integrals(self, counts: Array = 1.0) -> Array:
        """Over `v`, for each group, less `log(2 pi) / 2` a cell. A group may stand for several."""
        return sum(own**2 for own in self.white) / 2 - counts * self.half_log_determinants

    def drawn(self, noise: Iterable[Array]) -> list[Array]:
        """From standard normal numbers. Zeros give the mean."""
        cells = [own + shift for own, shift in zip(self.white, noise, strict=True)]
        for j in reversed(range(len(cells))):
            below = [row[j] for row in self.factor[j + 1 :]]
            cells[j] = _less(cells[j], below, cells[j + 1 :]) / self.factor[j][j]
        return cells


def _less(total: Array, left: Iterable[Array], right: Iterable[Array]) -> Array:
    return functools.reduce(operator.sub, map(operator.mul, left, right), total)
