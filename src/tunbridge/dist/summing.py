"""The compiled loops that collect statistics.

Moments are summed about an anchor, a value that the component really holds. That takes one
pass, keeps full precision at any offset, and gives a constant column a scatter of exactly 0.
"""

from typing import TypeAlias

import numpy as np

from tunbridge.runtime.kernel import (
    IntMatrix,
    IntVector,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Vector,
    inlined,
    kernel,
)

_Four: TypeAlias = tuple[float, float, float, float]

_TILE = 256  # rows held by column in the first-level cache, so that loops over rows vectorise
_STRIDE = _TILE + 8  # off a power of two, or all columns would share the same cache sets
_WEIGHT, _FIRST, _SECOND, _ANCHOR = range(4)


@kernel
def count_codes(
    codes: IntMatrix,
    starts: IntVector,
    rows: IntVector,
    components: IntVector,
    weights: Vector,
    slots: OutMatrix,
) -> None:
    """Add each entry's weight to its levels' slots. Slot 0 takes the missing cells."""
    for e in range(len(rows)):
        row, counts, weight = codes[rows[e]], slots[components[e]], weights[e]
        for j in range(len(row)):
            counts[np.uint32(starts[j] + row[j] if row[j] else 0)] += weight


@kernel
def add_sparse_rows(
    pointers: IntVector,
    columns: IntVector,
    values: Vector,
    rows: IntVector,
    components: IntVector,
    weights: Vector,
    counts: OutMatrix,
) -> None:
    for e in range(len(rows)):
        total, weight = counts[components[e]], weights[e]
        for cell in range(np.uint32(pointers[rows[e]]), np.uint32(pointers[rows[e] + 1])):
            total[np.uint32(columns[cell])] += weight * values[cell]


@kernel
def labelled_moments(x: Matrix, components: IntVector, weights: Vector, sums: OutStack) -> None:
    """Anchored sums where each row has one component. Vectorises over columns."""
    for i in range(x.shape[0]):
        k, weight = np.uint32(components[i]), weights[i]
        for j in range(x.shape[1]):
            value, so_far, anchor = x[i, j], sums[_WEIGHT, k, j], sums[_ANCHOR, k, j]
            w = weight if value == value else 0.0
            anchor = anchor if so_far > 0 or w == 0 else value
            shift = value - anchor if w > 0 else 0.0
            sums[_ANCHOR, k, j] = anchor
            sums[_WEIGHT, k, j] = so_far + w
            sums[_FIRST, k, j] += w * shift
            sums[_SECOND, k, j] += w * shift * shift


@kernel
def shared_moments(x: Matrix, shares: Matrix, sums: OutStack) -> None:
    """Anchored sums where rows are shared among components. Vectorises over rows."""
    n, width = x.shape
    for k in range(len(shares) if n else 0):
        heaviest, most = 0, 0.0
        for i in range(n):
            if shares[k, i] > most:
                heaviest, most = i, shares[k, i]
        for j in range(width):
            anchor, most = x[heaviest, j], 0.0
            for i in range(0 if anchor == anchor else n):
                if shares[k, i] >= most and x[i, j] == x[i, j]:
                    anchor, most = x[i, j], shares[k, i]
            sums[_ANCHOR, k, j] = anchor if anchor == anchor else 0.0

    tile = np.empty((width, _STRIDE))
    for start in range(0, n, _TILE):
        rows = x[start : start + _TILE]
        for i in range(len(rows)):
            for j in range(width):
                tile[j, i] = rows[i, j]
        for k in range(len(shares)):
            weights = shares[k, start:]
            for j in range(width):
                anchor, total, first, second = sums[_ANCHOR, k, j], 0.0, 0.0, 0.0
                for i in range(len(rows)):
                    shift = tile[j, i] - anchor
                    w, shift = (weights[i], shift) if shift == shift else (0.0, 0.0)
                    total += w
                    first += w * shift
                    second += w * shift * shift
                sums[_WEIGHT, k, j] += total
                sums[_FIRST, k, j] += first
                sums[_SECOND, k, j] += second


@kernel
def centre_moments(sums: OutStack) -> None:
    """Turn anchored sums into weight, mean and scatter, in place."""
    for k in range(sums.shape[1]):
        for j in range(sums.shape[2]):
            if sums[_WEIGHT, k, j] > 0:
                shift = sums[_FIRST, k, j] / sums[_WEIGHT, k, j]
                scatter = sums[_SECOND, k, j] - shift * sums[_FIRST, k, j]
                sums[_SECOND, k, j] = 0.0 if scatter < 0 else scatter
                sums[_FIRST, k, j] = sums[_ANCHOR, k, j] + shift


@inlined
def _plus(total: _Four, scale: float, v: _Four) -> _Four:
    return (
        total[0] + scale * v[0],
        total[1] + scale * v[1],
        total[2] + scale * v[2],
        total[3] + scale * v[3],
    )


@inlined
def _add_outer_products(tile: Matrix, count: int, products: OutMatrix) -> None:
    """Add `tile @ tile.T` on and below the diagonal, four by four so that sums stay in registers."""
    for a in range(len(tile) // 4):
        for b in range(a + 1):
            left, right = tile[4 * a :], tile[4 * b :]
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for i in range(count):
                v = (right[0, i], right[1, i], right[2, i], right[3, i])
                s0, s1 = _plus(s0, left[0, i], v), _plus(s1, left[1, i], v)
                s2, s3 = _plus(s2, left[2, i], v), _plus(s3, left[3, i], v)
            for r, sums in enumerate((s0, s1, s2, s3)):
                for c in range(4):
                    products[4 * a + r, 4 * b + c] += sums[c]


@kernel
def co_moments(
    x: Matrix,
    rows: IntVector,
    components: IntVector,
    weights: Vector,
    total: OutVector,
    mean: OutMatrix,
    scatter: OutStack,
) -> None:
    """Weight, mean and scatter matrix of each run of entries with the same component."""
    width = x.shape[1]
    padded = (width + 3) // 4 * 4
    tile, roots = np.empty((padded, _STRIDE)), np.empty((1, _TILE))
    sums = np.empty((padded + 1, padded))  # outer products, then first moments in the last row
    stop = 0
    while stop < len(rows):
        k, begin, heaviest = components[stop], stop, stop
        while stop < len(rows) and components[stop] == k:
            if weights[stop] > weights[heaviest]:
                heaviest = stop
            stop += 1
        anchor = x[rows[heaviest]]
        sums[:] = 0.0
        for start in range(begin, stop, _TILE):
            listed, listed_weights = rows[start : min(start + _TILE, stop)], weights[start:]
            count, weight = len(listed), 0.0
            for i in range(count):
                for j in range(width):
                    tile[j, i] = x[np.uint32(listed[i]), j]
            for i in range(count):
                roots[0, i] = np.sqrt(listed_weights[i])
                weight += listed_weights[i]
            total[k] += weight
            for j in range(width):
                centre, first = anchor[j], 0.0
                for i in range(count):
                    tile[j, i] = roots[0, i] * (tile[j, i] - centre)
                    first += roots[0, i] * tile[j, i]
                sums[padded, j] += first
            tile[width:] = 0.0
            _add_outer_products(tile, count, sums)
        for a in range(width if total[k] > 0 else 0):
            shift = sums[padded, a] / total[k]
            mean[k, a] = anchor[a] + shift
            for b in range(a + 1):
                scatter[k, a, b] = scatter[k, b, a] = sums[a, b] - shift * sums[padded, b]
