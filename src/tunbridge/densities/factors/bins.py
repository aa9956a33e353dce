"""Numeric columns cut into bins.

A bin is flat inside, and the two end bins go on as exponential tails, so that a density over the
bins is a proper density everywhere.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tunbridge.runtime.kernel import Floats, Ints, Matrix, OutIntMatrix, kernel

_TAIL = 0.1  # a tail's scale, in widths of its bin


def bin_edges(values: Floats, weights: Floats, n_bins: int) -> Floats:
    """Columns by edges, padded with infinity. Bins hold about equal weight."""
    edges = np.full((values.shape[1], n_bins + 1), np.inf)
    for j, column in enumerate(values.T):
        observed = ~np.isnan(column)
        distinct, places = np.unique(column[observed], return_inverse=True)
        if len(distinct) < 2:
            edges[j, 0] = distinct[0] if len(distinct) else 0.0  # no bins: only a value to draw
            continue
        mass = np.bincount(places, weights[observed])
        # A spike counts for a few ordinary values, which leaves bins for the rest of the column.
        cumulative = np.cumsum(np.minimum(mass, max(np.median(mass), mass.sum() / (4 * n_bins))))
        wanted = cumulative[-1] * (np.arange(1, n_bins) / n_bins - 1e-9)
        last = np.unique(np.searchsorted(cumulative[:-2], wanted))
        cuts = distinct[last] + (distinct[last + 1] - distinct[last]) * 0.5000123  # off any grid
        ends = distinct[[0, -1]] + (distinct[[0, -1]] - distinct[[1, -2]]) / 2
        edges[j, : len(cuts) + 2] = ends[0], *cuts, ends[1]
    return edges


@dataclass(frozen=True, eq=False)
class Bins:
    edges: Floats

    @cached_property
    def sizes(self) -> Ints:
        return np.maximum((self.edges < np.inf).sum(axis=1) - 1, 0).astype(np.int32)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *self.sizes], dtype=np.int32)

    def codes(self, values: Floats) -> Ints:
        if len(self.edges) != values.shape[1]:
            raise ValueError("The edges do not match the columns.")
        codes = np.empty(values.shape, np.int32)
        _find_bins(values, self.edges, codes)
        return codes

    def _extent(self, codes: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Each cell's bin: its lower edge, its width, and the mass of its tails below and above."""
        columns, finite = np.arange(len(self.edges)), np.where(self.edges < np.inf, self.edges, 0.0)
        low = finite[columns, codes - 1]
        width = np.where(codes > 0, finite[columns, codes] - low, 1.0)
        return low, width, _TAIL * (codes == 1), _TAIL * (codes == self.sizes)

    def log_density_within(self, values: Floats) -> Floats:
        """Each row's log density, given its bins."""
        codes = self.codes(values)
        low, width, below, above = self._extent(codes)
        terms = np.log(width * (1 + below + above)) + _beyond(values, low, width) / _TAIL
        return -np.where(codes > 0, terms, 0.0).sum(axis=1)

    def are_far_out(self, values: Floats) -> NDArray[np.bool_]:
        """Which cells lie past an end bin by more than its width."""
        codes = self.codes(values)
        return (codes > 0) & (_beyond(values, *self._extent(codes)[:2]) > 1)

    def draw_within(self, codes: Ints, rng: np.random.Generator) -> Floats:
        low, width, below, above = self._extent(codes)
        place = rng.random(codes.shape) * (1 + below + above)
        far = rng.exponential(_TAIL, codes.shape)
        place = np.select([place <= 1, place <= 1 + below], [place, -far], 1 + far)
        return np.where(codes > 0, low + width * place, self.edges[:, 0])


def _beyond(values: Floats, low: Floats, width: Floats) -> Floats:
    return np.maximum(np.abs((values - low) / width - 0.5) - 0.5, 0.0)


@kernel
def _find_bins(x: Matrix, edges: Matrix, codes: OutIntMatrix) -> None:
    """Bins count from 1. A missing cell, or a column with no bins, gets 0."""
    for j in range(x.shape[1]):
        n_bins = 0
        while n_bins + 1 < edges.shape[1] and edges[j, n_bins + 1] < np.inf:
            n_bins += 1
        for i in range(len(x)):
            value, code = x[i, j], 1
            for edge in range(1, n_bins):
                code += value > edges[j, edge]
            codes[i, j] = code if value == value and n_bins else 0
