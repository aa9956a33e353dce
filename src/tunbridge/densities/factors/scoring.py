"""The compiled loops that add log densities to a components-by-rows block.

Each serves a class of families, and the tests hold it to their `log_prob`.
"""

import numpy as np

from tunbridge.runtime.exponential import log_positive
from tunbridge.runtime.kernel import (
    IntMatrix,
    IntVector,
    Matrix,
    OutMatrix,
    Stack,
    Vector,
    inlined,
    kernel,
)
from tunbridge.runtime.lanes import (
    LANES,
    add_across,
    add_down,
    any_below,
    load,
    splat,
    store,
    unless_nan,
)

WHITENER_STEP = 4
_TILE = 128  # rows held by column in the first-level cache, one row to a lane
_STRIDE = _TILE + 8  # off a power of two, or all columns would share the same cache sets


@inlined
def _fill_tile(x: Matrix, start: int, tile: OutMatrix) -> int:
    """Copy rows from `start` on, by column, with zeros to fill the last lanes. Returns how many."""
    count = min(_TILE, len(x) - start)
    for j in range(x.shape[1]):
        store(tile, j, (count - 1) // LANES * LANES, splat(0.0))
    for i in range(count):
        for j in range(x.shape[1]):
            tile[j, i] = x[np.uint64(start + i), j]
    return count


@kernel
def add_diagonal(
    x: Matrix, means: Matrix, half_precisions: Matrix, log_peaks: Matrix, scores: OutMatrix
) -> None:
    """Independent normals. A missing cell adds nothing."""
    tile = np.empty((x.shape[1], _STRIDE))
    for start in range(0, len(x), _TILE):
        count = _fill_tile(x, start, tile)
        for k in range(len(scores)):
            log_peak = 0.0
            for j in range(len(tile)):
                log_peak += log_peaks[k, j]
            for i in range(0, count, LANES):
                total = splat(log_peak)
                for j in range(len(tile)):
                    shift = load(tile, j, i) - means[k, j]
                    total = total - half_precisions[k, j] * shift * shift
                if any_below(unless_nan(total, 0.0, -1.0), 0.0):  # half as quick
                    total = splat(0.0)
                    for j in range(len(tile)):
                        shift = load(tile, j, i) - means[k, j]
                        term = log_peaks[k, j] - half_precisions[k, j] * shift * shift
                        total = unless_nan(shift, total + term, total)
                add_across(scores, k, start + i, total)


@kernel
def add_students(
    x: Matrix,
    means: Matrix,
    stretches: Matrix,
    powers: Matrix,
    log_peaks: Matrix,
    scores: OutMatrix,
) -> None:
    """Independent Student-t columns. A missing cell adds nothing."""
    tile, total = np.empty((x.shape[1], _STRIDE)), np.empty(_TILE)
    for start in range(0, len(x), _TILE):
        count = _fill_tile(x, start, tile)
        for k in range(len(scores)):
            for i in range(count):
                total[i] = 0.0
            for j in range(len(tile)):
                mean = means[k, j]
                stretch = stretches[k, j]
                power = powers[k, j]
                peak = log_peaks[k, j]
                for i in range(count):
                    shift = tile[j, i] - mean
                    term = peak - power * log_positive(1 + stretch * shift * shift)
                    total[i] += term if shift == shift else 0.0
            for i in range(count):
                scores[k, start + i] += total[i]


@kernel
def add_whitened(
    x: Matrix,
    centre: Vector,
    whiteners: Stack,
    white_means: Matrix,
    log_peaks: Vector,
    scores: OutMatrix,
) -> bool:
    """Correlated normals, from padded lower-triangular whiteners: one each, or one for all.

    A row with a missing cell adds nothing. Returns whether there was one.
    """
    width, size = x.shape[1], whiteners.shape[1]
    tile, white = np.empty((width + 1, _STRIDE)), np.empty((size, _STRIDE))
    has_gaps = False
    for start in range(0, len(x), _TILE):
        count = _fill_tile(x, start, tile)
        for i in range(0, count, LANES):
            gaps = splat(0.0)
            for j in range(width):
                cells = load(tile, j, i)
                gaps = unless_nan(cells, gaps, cells)
                store(tile, j, i, cells - centre[j])
            store(tile, width, i, gaps)
        for i in range(count):
            has_gaps |= tile[width, i] != 0

        for k in range(len(scores)):
            for block in range(size // WHITENER_STEP if k < len(whiteners) else 0):
                a = WHITENER_STEP * block
                for i in range(0, count, LANES):
                    z0 = z1 = z2 = z3 = splat(0.0)
                    for j in range(min(a + WHITENER_STEP, width)):
                        cells = load(tile, j, i)
                        z0 = z0 + whiteners[k, a, j] * cells
                        z1 = z1 + whiteners[k, a + 1, j] * cells
                        z2 = z2 + whiteners[k, a + 2, j] * cells
                        z3 = z3 + whiteners[k, a + 3, j] * cells
                    store(white, a, i, z0)
                    store(white, a + 1, i, z1)
                    store(white, a + 2, i, z2)
                    store(white, a + 3, i, z3)
            for i in range(0, count, LANES):
                distance = splat(0.0)
                for j in range(width):
                    shift = load(white, j, i) - white_means[k, j]
                    distance = distance + shift * shift
                score = unless_nan(load(tile, width, i), log_peaks[k] - 0.5 * distance, 0.0)
                add_across(scores, k, start + i, score)
    return has_gaps


def lookup_table(log_probabilities: Matrix) -> Matrix:
    """Outcomes by components, with rows to spare so that any entry can begin a load."""
    n_components = len(log_probabilities)
    return np.vstack(
        [log_probabilities.T, np.zeros((1 + LANES // n_components, n_components))]
    ).copy()


@kernel
def add_looked_up(
    codes: IntMatrix, starts: IntVector, table: Matrix, first: int, scores: OutMatrix
) -> None:
    """Categorical columns, for components from `first` on. Row 0 of `table` is for missing."""
    for k in range(0, len(scores), LANES):
        for i in range(len(codes)):
            total = splat(0.0)
            for j in range(codes.shape[1]):
                total = total + load(
                    table, (starts[j] + codes[i, j]) * (codes[i, j] > 0), first + k
                )
            add_down(scores, k, i, total)


@kernel
def add_sparse_linear(
    pointers: IntVector,
    columns: IntVector,
    values: Vector,
    table: Matrix,
    first: int,
    scores: OutMatrix,
) -> None:
    """Sparse counts times a table, for components from `first` on."""
    for i in range(scores.shape[1]):
        for k in range(0, len(scores), LANES):
            total = splat(0.0)
            for cell in range(np.uint32(pointers[i]), np.uint32(pointers[i + 1])):
                total = total + values[cell] * load(table, columns[cell], first + k)
            add_down(scores, k, i, total)
