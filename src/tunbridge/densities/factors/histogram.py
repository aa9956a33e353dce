"""Numeric columns as histograms, for shapes that no normal fits: spikes, ceilings, long tails.

All components share the bins, and differ only in the bins' probabilities. A bin is flat inside,
and the two end bins go on as exponential tails, so that the density is proper everywhere.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.discrete import Categoricals, level_probabilities
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.dist.statistics import Counts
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


def _starts(edges: Floats) -> Ints:
    return np.cumsum([0, *np.maximum((edges < np.inf).sum(axis=1) - 1, 0)], dtype=np.int32)


def _binned(values: Floats, edges: Floats) -> Ints:
    if len(edges) != values.shape[1]:
        raise ValueError("The edges do not match the columns.")
    codes = np.empty(values.shape, np.int32)
    _find_bins(values, edges, codes)
    return codes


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


@dataclass(frozen=True, eq=False)
class Histograms(Factor):
    edges: Floats
    bins: Categoricals

    def __post_init__(self) -> None:
        if not np.array_equal(_starts(self.edges), self.bins.starts):
            raise ValueError("The bins do not match their edges.")

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Counts:
        return Counts.of_codes(_binned(values, rules.edges), _starts(rules.edges), members)

    @classmethod
    def estimate(cls, statistics: Counts, weight: Floats, schema: Schema, rules: Rules) -> Self:
        starts = _starts(rules.edges)
        chances = level_probabilities(statistics, starts, rules.pseudo_counts.get("categorical"))
        return cls(rules.edges, Categoricals(chances, starts))

    @property
    def n_parameters(self) -> int:
        return self.bins.n_parameters

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        self.bins.add_scores(_binned(values, self.edges), chosen, scores)
        if np.isinf(values).any():
            scores[:, np.isinf(values).any(axis=1)] = np.nan

    @cached_property
    def _n_bins(self) -> Ints:
        return np.diff(self.bins.starts)

    def _extent(self, codes: Ints) -> tuple[Floats, Floats, Floats]:
        """Each cell's bin: its lower edge, its width, and its tail: below (-1), above (1) or 0."""
        columns, finite = np.arange(len(self.edges)), np.where(self.edges < np.inf, self.edges, 0.0)
        low = finite[columns, codes - 1]
        width = np.where(codes > 0, finite[columns, codes] - low, 1.0)
        return low, width, 1.0 * (codes == self._n_bins) - (codes == 1)

    def log_base(self, values: Floats) -> Floats:
        codes = _binned(values, self.edges)
        low, width, tail = self._extent(codes)
        beyond = np.maximum(np.abs((values - low) / width - 0.5) - 0.5, 0.0)
        terms = np.log(width * (1 + _TAIL * np.abs(tail))) + beyond / _TAIL
        return -np.where(codes > 0, terms, 0.0).sum(axis=1)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        return self.bins.score_columns(_binned(values, self.edges), which)

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        codes = self.bins.draw(which, rng)
        low, width, tail = self._extent(codes)
        place = rng.random(codes.shape) * (1 + _TAIL * np.abs(tail))
        in_tail = 0.5 + tail * (0.5 + rng.exponential(_TAIL, codes.shape))
        return np.where(
            codes > 0, low + width * np.where(place > 1, in_tail, place), self.edges[:, 0]
        )

    def marginals(self) -> list[Distribution]:
        return self.bins.marginals()
