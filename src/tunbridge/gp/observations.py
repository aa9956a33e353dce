"""What a process has been seen to do: values at rows, and perhaps derivatives there too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.gp.kernels import Kernel
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each, in_parallel, spans

_BLOCK_CELLS = 2**16
_STEP = 1e-5


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Small enough for a kernel's several passes over a block to stay in cache."""
    return spans(n_rows, max(_BLOCK_CELLS // max(n_columns, 1), 16))


@dataclass(frozen=True, eq=False)
class Observations:
    X: Floats
    y: Floats
    noises: Floats
    """Variances that are known, beyond the one that all rows share."""
    gradients: Any = None
    """Rows by columns, NaN where not observed."""

    def __post_init__(self) -> None:
        shapes = [self.y.shape, self.noises.shape, self.X.shape[:-1]]
        if len(set(shapes)) > 1 or (
            self.gradients is not None and self.gradients.shape != self.X.shape
        ):
            raise ValueError("The rows do not match their values.")

    def take(self, rows: Any) -> Self:
        gradients = None if self.gradients is None else self.gradients[rows]
        return type(self)(self.X[rows], self.y[rows], self.noises[rows], gradients)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Only the first part may have gradients. Those of the others' rows are unknown."""
        X, y, noises = map(np.concatenate, zip(*((p.X, p.y, p.noises) for p in parts), strict=True))
        gradients = parts[0].gradients
        if gradients is not None:
            gradients = np.vstack([gradients, np.full(X[len(gradients) :].shape, np.nan)])
        return cls(X, y, noises, gradients)

    @cached_property
    def _sloped(self) -> Any:
        return ~np.isnan(self.gradients).ravel()

    @property
    def size(self) -> int:
        return len(self.y) + (0 if self.gradients is None else int(self._sloped.sum()))

    def misses(self, mean: float) -> Floats:
        """Values less the mean, and then derivatives."""
        slopes = [] if self.gradients is None else self.gradients.ravel()[self._sloped]
        return np.concatenate([self.y - mean, slopes])

    def noise_shares(self, known: bool = False) -> Floats:
        """Each observation's multiple of the shared noise, or its `known` noise.

        A derivative's noise is that of a value, over a tenth of its column's spread.
        """
        own = self.noises if known else np.ones(len(self.y))
        if self.gradients is None:
            return own
        spreads = (self.X - self.X[0]).var(axis=0)
        steep = np.tile(100 / np.where(spreads > 0, spreads, 1.0), len(self.y))[self._sloped]
        return np.concatenate([own, steep * (not known)])

    def gram(self, kernel: Kernel) -> Floats:
        """The covariances of the observations, in at least the lower triangle."""
        if self.gradients is not None:
            jet, n_cells = kernel.jet(self.X, self.X), self.X.size
            across = jet.by_second.reshape(-1, n_cells)[:, self._sloped]
            both = jet.by_both().transpose(0, 2, 1, 3).reshape(n_cells, n_cells)
            return np.block([[jet.value, across], [across.T, both[self._sloped][:, self._sloped]]])
        gram = np.zeros((len(self.X), len(self.X)))

        def fill(rows: slice) -> None:
            gram[rows, : rows.stop] = kernel.between(self.X[rows], self.X[: rows.stop])

        for_each(fill, row_blocks(*gram.shape)[::-1])
        return gram

    def covariances(self, kernel: Kernel, rows: Floats) -> Floats:
        """Values at `rows`, by observations."""
        if self.gradients is None:
            return kernel.between(rows, self.X)
        jet = kernel.jet(rows, self.X)
        return np.hstack(
            [jet.value, jet.by_second.reshape(len(rows), self.X.size)[:, self._sloped]]
        )

    def gradient_covariances(self, kernel: Kernel, rows: Floats) -> Floats:
        """Derivatives at `rows`, by columns, by observations."""
        jet = kernel.jet(rows, self.X)
        of_values = jet.by_first.transpose(0, 2, 1)
        if self.gradients is None:
            return of_values
        both = jet.by_both().transpose(0, 2, 1, 3).reshape(*rows.shape, self.X.size)
        return np.concatenate([of_values, both[:, :, self._sloped]], axis=2)

    def pulls(self, kernel: Kernel, vector: Floats) -> Floats:
        """Values by learned parameters: dK @ vector."""
        blocks = row_blocks(len(vector), len(vector))
        return np.vstack(
            in_parallel(lambda r: kernel.slopes(self.X[r], self.X, 1.0, vector), blocks)
        )

    def traces(self, kernel: Kernel, lower: Floats, vector: Floats) -> Floats:
        """For each learned parameter, the sum of dK times W = outer(vector) less a symmetric
        matrix, of which `lower` holds the lower triangle."""

        def of_block(rows: slice) -> Floats:
            before, weights = self.X[: rows.stop], _folded(lower, vector, rows)
            return kernel.slopes(self.X[rows], before, weights, np.ones(len(before))).sum(0)

        return np.sum(in_parallel(of_block, row_blocks(*lower.shape)[::-1]), axis=0)

    def by_differences(
        self, kernel: Kernel, lower: Floats, vector: Floats
    ) -> tuple[Floats, Floats]:
        """`pulls` and `traces` with gradients, where exact ones would take third derivatives."""
        logs, weights = kernel.logs, _folded(lower, vector, slice(0, len(vector)))
        pulls, traces = np.empty((len(vector), len(logs))), np.empty(len(logs))
        for place, step in enumerate(_STEP * np.eye(len(logs))):
            up, down = (self.gram(kernel.at(logs + own)) for own in (step, -step))
            slope = (up - down) / (2 * _STEP)
            pulls[:, place], traces[place] = slope @ vector, (slope * weights).sum()
        return pulls, traces


def _folded(lower: Floats, vector: Floats, rows: slice) -> Floats:
    """These rows of W, with its upper triangle added onto its lower."""
    found = 2 * (np.outer(vector[rows], vector[: rows.stop]) - lower[rows, : rows.stop])
    found[:, rows] = np.tril(found[:, rows])
    found[:, rows][np.diag_indices(len(found))] /= 2
    return found
