"""The compiled loops that add log densities to a components-by-rows block.

Each serves a class of families, and the tests hold it to their `log_prob`.
"""

from typing import TypeAlias

import numpy as np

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

_Four: TypeAlias = tuple[float, float, float, float]

_TILE = 128  # rows held by column in the first-level cache, so that loops over rows vectorise
_STRIDE = _TILE + 8  # off a power of two, or all columns would share the same cache sets


def padded(array: Matrix, n_axes: int = 1) -> Matrix:
    """Zeros added to make the last axes multiples of four, the kernels' step."""
    kept = array.ndim - n_axes
    larger = np.zeros(array.shape[:kept] + tuple(-(-size // 4) * 4 for size in array.shape[kept:]))
    larger[tuple(map(slice, array.shape))] = array
    return larger


@inlined
def _four(values: Vector, first: int) -> _Four:
    return values[first], values[first + 1], values[first + 2], values[first + 3]


@inlined
def _dot(a: _Four, b: _Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@inlined
def _normal(x: float, mean: float, half_precision: float, log_peak: float) -> float:
    shift = x - mean
    return log_peak - half_precision * shift * shift if shift == shift else 0.0


@kernel
def add_diagonal(
    x: Matrix, means: Matrix, half_precisions: Matrix, log_peaks: Matrix, scores: OutMatrix
) -> None:
    """Independent normals. A missing cell adds nothing. Parameters are padded."""
    tile = np.empty((means.shape[1], _STRIDE))
    for start in range(0, len(x), _TILE):
        count = min(_TILE, len(x) - start)
        for i in range(count):
            for j in range(x.shape[1]):
                tile[j, i] = x[np.uint64(start + i), j]
        for j in range(x.shape[1], len(tile)):
            for i in range(count):
                tile[j, i] = 0.0
        for k in range(len(scores)):
            out = scores[k, start:]
            for j in range(0, len(tile), 4):
                m, h, p = _four(means[k], j), _four(half_precisions[k], j), _four(log_peaks[k], j)
                t = tile[j:]
                for i in range(count):
                    out[i] += (
                        _normal(t[0, i], m[0], h[0], p[0])
                        + _normal(t[1, i], m[1], h[1], p[1])
                        + _normal(t[2, i], m[2], h[2], p[2])
                        + _normal(t[3, i], m[3], h[3], p[3])
                    )


@kernel
def add_whitened(
    x: Matrix,
    centre: Vector,
    whiteners: Stack,
    white_means: Matrix,
    log_peaks: Vector,
    scores: OutMatrix,
) -> None:
    """Correlated normals, from padded lower-triangular whiteners, four by four in registers."""
    tile, white = np.empty((whiteners.shape[1], _STRIDE)), np.empty((4, _STRIDE))
    for start in range(0, len(x), _TILE):
        count = min(_TILE, len(x) - start)
        for i in range(count):
            for j in range(len(tile)):
                tile[j, i] = x[np.uint64(start + i), j] - centre[j] if j < x.shape[1] else 0.0
        for k in range(len(scores)):
            out, peak = scores[k, start:], log_peaks[k]
            for a in range(0, len(tile), 4):
                m = _four(white_means[k], a)
                for i in range(count):
                    white[0, i], white[1, i], white[2, i], white[3, i] = m
                for b in range(0, a + 4, 4):
                    w, t = whiteners[k, a:], tile[b:]
                    w0, w1, w2, w3 = _four(w[0], b), _four(w[1], b), _four(w[2], b), _four(w[3], b)
                    for i in range(count):
                        v = t[0, i], t[1, i], t[2, i], t[3, i]
                        white[0, i] -= _dot(w0, v)
                        white[1, i] -= _dot(w1, v)
                        white[2, i] -= _dot(w2, v)
                        white[3, i] -= _dot(w3, v)
                for i in range(count):
                    v = white[0, i], white[1, i], white[2, i], white[3, i]
                    out[i] += peak - 0.5 * _dot(v, v)
                peak = 0.0


@kernel
def add_looked_up(codes: IntMatrix, starts: IntVector, table: Matrix, scores: OutMatrix) -> None:
    """Categorical columns. `table` is slots by padded components; slot 0 is for missing cells."""
    slots = np.empty((1, codes.shape[1]), np.uint32)
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            slots[0, j] = starts[j] + codes[i, j] if codes[i, j] else 0
        for k in range(0, len(scores), 4):
            s0 = s1 = s2 = s3 = 0.0
            for j in range(codes.shape[1]):
                row = table[slots[0, j], k:]
                s0, s1, s2, s3 = s0 + row[0], s1 + row[1], s2 + row[2], s3 + row[3]
            sums = s0, s1, s2, s3
            for c in range(min(4, len(scores) - k)):
                scores[k + c, i] += sums[c]


@kernel
def add_sparse_linear(
    pointers: IntVector, columns: IntVector, values: Vector, table: Matrix, scores: OutMatrix
) -> None:
    """Sparse counts times a table of columns by padded components."""
    for i in range(scores.shape[1]):
        for k in range(0, len(scores), 4):
            s0 = s1 = s2 = s3 = 0.0
            for cell in range(np.uint32(pointers[i]), np.uint32(pointers[i + 1])):
                row, v = table[np.uint32(columns[cell]), k:], values[cell]
                s0, s1, s2, s3 = s0 + v * row[0], s1 + v * row[1], s2 + v * row[2], s3 + v * row[3]
            sums = s0, s1, s2, s3
            for c in range(min(4, len(scores) - k)):
                scores[k + c, i] += sums[c]
