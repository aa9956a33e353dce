"""Shallow trees whose leaves hold a step in a and one in b.

A tree is complete, and laid out as a heap: node `k` leads to `2k + 1`, or to `2k + 2` if the
feature is above its threshold. A node that does not split has a threshold of infinity.
"""

from dataclasses import dataclass

import numpy as np

from tunbridge.runtime.kernel import (
    Floats,
    IntMatrix,
    Ints,
    IntVector,
    Matrix,
    OutIntVector,
    OutMatrix,
    Stack,
    Vector,
    inlined,
    kernel,
)

DEPTH, MOST_BINS = 4, 64
N_LEAVES = 2**DEPTH
N_SUMS = 6
"""Of the rows in a node: their weight, two slopes, and three products of the slopes."""
_LEAST_WEIGHT, _RIDGE = 20.0, 10.0
_LEAST_GAIN = 2.0  # what two parameters gain by chance


@dataclass(frozen=True, eq=False)
class Forest:
    features: Ints
    thresholds: Floats
    leaves: Floats

    def require_fit(self, n_features: int) -> None:
        splits, leaves = (len(self.leaves), N_LEAVES - 1), (len(self.leaves), N_LEAVES, 2)
        shapes = self.features.shape, self.thresholds.shape, self.leaves.shape
        if (
            shapes != (splits, splits, leaves)
            or not np.isin(self.features, range(n_features)).all()
        ):
            raise ValueError("its trees do not fit its columns")

    def add_to(self, logs: Floats, values: Floats) -> None:
        _add_leaves(values, self.features, self.thresholds, self.leaves, logs)


@kernel
def _add_leaves(
    values: Matrix, features: IntMatrix, thresholds: Matrix, leaves: Stack, logs: OutMatrix
) -> None:
    for i in range(len(values)):
        a = b = 0.0
        for tree in range(len(leaves)):
            node = 0
            for _ in range(DEPTH):
                value = values[i, np.uint32(features[tree, np.uint32(node)])]
                node = 2 * node + 1 + (value > thresholds[tree, np.uint32(node)])
            leaf = np.uint32(node - (N_LEAVES - 1))
            a, b = a + leaves[tree, leaf, 0], b + leaves[tree, leaf, 1]
        logs[i, 0], logs[i, 1] = logs[i, 0] + a, logs[i, 1] + b


@inlined
def _newton(sums: Vector) -> tuple[float, float, float]:
    """The step in a and in b, and its gain. The slopes' products stand in for the curvature, which
    need not be positive."""
    aa, ab, bb = sums[3] + _RIDGE, sums[4], sums[5] + _RIDGE
    determinant = aa * bb - ab * ab
    a, b = (bb * sums[1] - ab * sums[2]) / determinant, (aa * sums[2] - ab * sums[1]) / determinant
    return a, b, a * sums[1] + b * sums[2]


@kernel
def grow(
    bins: IntMatrix,
    n_bins: IntVector,
    rows: IntVector,
    terms: Matrix,
    features: OutIntVector,
    cuts: OutIntVector,
    leaves: OutMatrix,
) -> None:
    """Fit one tree to `rows`, whose `terms` add up to a node's sums. Bins above a cut go right."""
    n_features, nodes = len(n_bins), np.zeros(len(rows), np.int32)
    sums, sides = np.zeros((2 * N_LEAVES - 1, N_SUMS)), np.empty((2, N_SUMS))
    for i in range(len(rows)):
        for s in range(N_SUMS):
            sums[0, s] += terms[i, s]
    for level in range(DEPTH):
        first = 2**level - 1
        histograms = np.zeros(((first + 1) * n_features * MOST_BINS, N_SUMS))
        for i in range(len(rows)):
            start, own = (nodes[i] - first) * n_features, bins[np.uint32(rows[i])]
            for j in range(n_features):
                cell = np.uint64((start + j) * MOST_BINS + own[j])
                for s in range(N_SUMS):
                    histograms[cell, s] += terms[i, s]
        for node in range(first, 2 * first + 1):
            best = _newton(sums[node])[2] + _LEAST_GAIN
            features[node], cuts[node] = 0, MOST_BINS - 1
            for s in range(N_SUMS):
                sums[2 * node + 1, s] = sums[node, s]
            for j in range(n_features):
                for s in range(N_SUMS):
                    sides[0, s] = 0.0
                for cut in range(n_bins[j] - 1):
                    for s in range(N_SUMS):
                        sides[0, s] += histograms[
                            ((node - first) * n_features + j) * MOST_BINS + cut, s
                        ]
                        sides[1, s] = sums[node, s] - sides[0, s]
                    gain = _newton(sides[0])[2] + _newton(sides[1])[2]
                    if gain > best * (1 + 1e-9) and min(sides[0, 0], sides[1, 0]) >= _LEAST_WEIGHT:
                        best, features[node], cuts[node] = gain, j, cut
                        for s in range(N_SUMS):
                            sums[2 * node + 1, s], sums[2 * node + 2, s] = sides[0, s], sides[1, s]
        for i in range(len(rows)):
            nodes[i] = 2 * nodes[i] + 1 + (bins[rows[i], features[nodes[i]]] > cuts[nodes[i]])
    for leaf in range(N_LEAVES):
        leaves[leaf, 0], leaves[leaf, 1], _ = _newton(sums[N_LEAVES - 1 + leaf])
