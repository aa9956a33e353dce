"""The compiled loops that collect statistics.

Moments are summed about an anchor, a value that the component really holds. That takes one
pass, keeps full precision at any offset, and gives a constant column a scatter of exactly 0.
"""

from typing import Any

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
from tunbridge.runtime.lanes import (
    LANES,
    Lanes,
    add_across,
    any_below,
    load,
    load_within,
    splat,
    store,
    sum_of,
    unless_nan,
)

_TILE = 128  # rows that stay in the first-level cache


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
        i, k, weight = np.uint32(rows[e]), np.uint32(components[e]), weights[e]
        for j in range(codes.shape[1]):
            slots[k, np.uint32((starts[j] + codes[i, j]) * (codes[i, j] > 0))] += weight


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
def labelled_moments(
    x: Matrix,
    components: IntVector,
    weights: Vector,
    anchors: OutMatrix,
    totals: OutMatrix,
    firsts: OutMatrix,
    seconds: OutMatrix,
) -> None:
    """Anchored sums, padded to whole lanes, where each row has one component.

    Anchors start as NaN, and become each column's first observed value.
    """
    for i in range(len(x)):
        k, weight = components[i], weights[i]
        for j in range(0, x.shape[1] if weight > 0 else 0, LANES):
            cells, anchor = load_within(x, i, j), load(anchors, k, j)
            if any_below(unless_nan(anchor, 1.0, 0.0), 1.0):  # seldom, and stores set the pace
                anchor = unless_nan(anchor, anchor, cells)
                store(anchors, k, j, anchor)
            shift = unless_nan(cells, cells - anchor, 0.0)
            store(totals, k, j, load(totals, k, j) + unless_nan(cells, weight, 0.0))
            store(firsts, k, j, load(firsts, k, j) + weight * shift)
            store(seconds, k, j, load(seconds, k, j) + weight * shift * shift)


@inlined
def _find_anchors(x: Matrix, shares: Matrix, heaviest: IntVector, anchors: OutMatrix) -> None:
    """Each component's heaviest observed value of each column."""
    for k in range(len(shares)):
        for j in range(x.shape[1]):
            anchor, most = x[heaviest[k], j], 0.0
            for i in range(0 if anchor == anchor else len(x)):
                if shares[k, i] >= most and x[i, j] == x[i, j]:
                    anchor, most = x[i, j], shares[k, i]
            anchors[k, j] = anchor


@inlined
def _added(
    cells: Lanes, anchor: Any, weight: Any, total: Lanes, first: Lanes, second: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    shift = unless_nan(cells, cells - anchor, 0.0)
    weighted = weight * shift
    return unless_nan(cells, total + weight, total), first + weighted, second + weighted * shift


@kernel
def shared_moments(
    x: Matrix,
    shares: Matrix,
    heaviest: IntVector,
    anchors: OutMatrix,
    totals: OutMatrix,
    firsts: OutMatrix,
    seconds: OutMatrix,
) -> None:
    """As `labelled_moments`, where rows are shared."""
    _find_anchors(x, shares, heaviest, anchors)
    tile = np.empty((_TILE, LANES))
    for start in range(0, len(x), _TILE):
        count = np.uint32(min(_TILE, len(x) - start))
        for j in range(0, x.shape[1], LANES):
            gaps = splat(0.0)
            for i in range(count):
                store(tile, i, 0, load_within(x, start + i, j))
                gaps = unless_nan(load(tile, i, 0), gaps, -1.0)
            has_gaps = any_below(gaps, 0.0)
            for k in range(len(shares)):
                anchor, weights, weight = load(anchors, k, j), shares[k, start:], 0.0
                total, first, second = load(totals, k, j), load(firsts, k, j), load(seconds, k, j)
                for i in range(count * has_gaps):
                    cells = load(tile, i, 0)
                    total, first, second = _added(cells, anchor, weights[i], total, first, second)
                for i in range(0 if has_gaps else count):  # twice as quick
                    shift = load(tile, i, 0) - anchor
                    weighted, weight = weights[i] * shift, weight + weights[i]
                    first, second = first + weighted, second + weighted * shift
                total = total + weight
                store(totals, k, j, total)
                store(firsts, k, j, first)
                store(seconds, k, j, second)


@kernel
def narrow_moments(
    x: Matrix,
    shares: Matrix,
    heaviest: IntVector,
    anchors: OutMatrix,
    totals: OutMatrix,
    firsts: OutMatrix,
    seconds: OutMatrix,
) -> None:
    """As `shared_moments`, with a row to each lane, since a few columns would leave most idle."""
    _find_anchors(x, shares, heaviest, anchors)
    columns = np.empty((x.shape[1], len(x)))
    for j in range(x.shape[1]):
        for i in range(len(x)):
            columns[j, i] = x[i, j]
    for k in range(len(shares)):
        for j in range(len(columns)):
            total = first = second = splat(0.0)
            for i in range(0, len(x), LANES):
                cells, weight = load_within(columns, j, i), load_within(shares, k, i)
                total, first, second = _added(cells, anchors[k, j], weight, total, first, second)
            totals[k, j], firsts[k, j], seconds[k, j] = sum_of(total), sum_of(first), sum_of(second)


@kernel
def centre_moments(
    anchors: Matrix, totals: Matrix, firsts: Matrix, seconds: Matrix, moments: OutStack
) -> None:
    """From anchored sums to weight, mean and scatter."""
    for k in range(moments.shape[1]):
        for j in range(moments.shape[2]):
            if totals[k, j] > 0:
                shift = firsts[k, j] / totals[k, j]
                scatter = seconds[k, j] - shift * firsts[k, j]
                moments[0, k, j], moments[1, k, j] = totals[k, j], anchors[k, j] + shift
                moments[2, k, j] = 0.0 if scatter < 0 else scatter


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
    size = (width + LANES - 1) // LANES * LANES
    shifts = np.empty((2 * _TILE, size))  # from the anchor: plain, then times their weights
    sums = np.empty((size + 1, size))  # outer products, then first moments in the last row
    stop = 0
    while stop < len(rows):
        k, begin, anchor, most, weight = components[stop], stop, 0, 0.0, 0.0
        while stop < len(rows) and components[stop] == k:
            if weights[stop] > most:
                anchor, most = rows[stop], weights[stop]
            weight += weights[stop]
            stop += 1
        for a in range(size + 1):
            for j in range(0, size, LANES):
                store(sums, a, j, splat(0.0))

        for start in range(begin, stop, _TILE):
            count = min(_TILE, stop - start)
            for j in range(0, width, LANES):
                centre, first = load_within(x, anchor, j), splat(0.0)
                for i in range(count):
                    shift = load_within(x, rows[start + i], j) - centre
                    store(shifts, i, j, shift)
                    store(shifts, _TILE + i, j, weights[start + i] * shift)
                    first = first + weights[start + i] * shift
                add_across(sums, size, j, first)
            # Four rows of the lower triangle at a time, so that each load is used four times.
            for block in range((width + 3) // 4):
                a = 4 * block
                for j in range(0, a + 4, LANES):
                    s0 = s1 = s2 = s3 = splat(0.0)
                    for i in range(count):
                        weighted = load(shifts, _TILE + i, j)
                        s0 = s0 + shifts[i, a] * weighted
                        s1 = s1 + shifts[i, a + 1] * weighted
                        s2 = s2 + shifts[i, a + 2] * weighted
                        s3 = s3 + shifts[i, a + 3] * weighted
                    store(sums, a, j, load(sums, a, j) + s0)
                    store(sums, a + 1, j, load(sums, a + 1, j) + s1)
                    store(sums, a + 2, j, load(sums, a + 2, j) + s2)
                    store(sums, a + 3, j, load(sums, a + 3, j) + s3)

        total[k] = weight
        for a in range(width if weight > 0 else 0):
            offset = sums[size, a] / weight
            mean[k, a] = x[anchor, a] + offset
            for b in range(a + 1):
                scatter[k, a, b] = scatter[k, b, a] = sums[a, b] - offset * sums[size, b]
