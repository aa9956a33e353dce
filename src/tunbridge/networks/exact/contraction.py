"""The compiled loop that runs a plan.

Every step is `result = sum(left * right)` over the axes that the result lacks, and no table over
all three's axes is ever stored. Tensor `t` begins at `offsets[t]` of one row of memory. Its axes
are `axes[pointers[t]:pointers[t + 1]]`, ascending, and laid out in that order.
"""

import numpy as np

from tunbridge.runtime.kernel import (
    IntMatrix,
    IntVector,
    OutIntMatrix,
    OutMatrix,
    OutVector,
    inlined,
    kernel,
)
from tunbridge.runtime.lanes import LANES, load, splat, store, sum_of

SUM, MAX, BACK, PLAIN = range(4)
"""Kinds of step. The first two are forward; `BACK` first undoes the scaling of a forward step."""
SAFE = 1e-140
"""While nonzero cells lie between this and its inverse, no product or sum can leave the floats."""
MOST_AXES = 64
_LISTED = 512  # cells whose places are listed, so that short axes do not mean short loops


@inlined
def _lay_out(
    steps: IntMatrix,
    step: int,
    pointers: IntVector,
    axes: IntVector,
    sizes: IntVector,
    grid: OutIntMatrix,
) -> int:
    """Fill `grid` with three rows of strides and one of sizes, innermost axis first.

    Neighbouring axes that every tensor has or lacks alike become one. Returns how many there are.
    """
    for side in range(3):
        grid[side, MOST_AXES], grid[side, MOST_AXES + 1] = pointers[steps[step, side] + 1] - 1, 1
    count, last_pattern = 0, -1
    while True:
        axis, pattern = -1, 0
        for side in range(3):
            if grid[side, MOST_AXES] >= pointers[steps[step, side]]:
                axis = max(axis, axes[grid[side, MOST_AXES]])
        if axis < 0:
            return count
        for side in range(3):
            cursor = grid[side, MOST_AXES]
            has = cursor >= pointers[steps[step, side]] and axes[cursor] == axis
            grid[side, count] = grid[side, MOST_AXES + 1] * has
            if has:
                grid[side, MOST_AXES], pattern = cursor - 1, pattern | 1 << side
                grid[side, MOST_AXES + 1] *= sizes[axis]
        if pattern == last_pattern:
            grid[3, count - 1] *= sizes[axis]
        else:
            grid[3, count], grid[4, count], count = sizes[axis], 0, count + 1
        last_pattern = pattern


@inlined
def _list_places(grid: IntMatrix, first: int, n_axes: int, places: OutIntMatrix) -> tuple[int, int]:
    """List the cells of some axes from `first` on. Returns how many, and the axis after them.

    The result's axes turn fastest, so that one addition need not wait for the last.
    """
    stop, count = first, 1
    while stop < n_axes and count * np.int64(grid[3, stop]) <= _LISTED:
        stop, count = stop + 1, count * grid[3, stop]
    count = 1
    for summed in range(2):
        for axis in range(first, stop):
            if (grid[2, axis] == 0) == summed:
                for i in range(count, count * grid[3, axis]):
                    for side in range(3):
                        places[side, i] = places[side, np.uint32(i - count)] + grid[side, axis]
                count *= grid[3, axis]
    return count, stop


@inlined
def _along(memory: OutMatrix, a: int, b: int, c: int, grid: IntMatrix) -> None:
    """Add the products along the innermost axis, which each tensor has in a row or lacks."""
    length, total, rest = grid[3, 0], splat(0.0), 0.0
    whole = length // LANES * LANES
    for i in range(0, whole, LANES):
        left = load(memory, 0, a + i) if grid[0, 0] else splat(memory[0, np.uint32(a)])
        right = load(memory, 0, b + i) if grid[1, 0] else splat(memory[0, np.uint32(b)])
        if grid[2, 0]:
            store(memory, 0, c + i, load(memory, 0, c + i) + left * right)
        else:
            total = total + left * right
    for i in range(whole, length):
        product = (
            memory[0, np.uint32(a + i * grid[0, 0])] * memory[0, np.uint32(b + i * grid[1, 0])]
        )
        if grid[2, 0]:
            memory[0, np.uint32(c + i)] += product
        else:
            rest += product
    if not grid[2, 0]:
        memory[0, np.uint32(c)] += sum_of(total) + rest


@inlined
def _is_safe(cells: OutVector) -> bool:
    n_unsafe = 0
    for i in range(len(cells)):
        n_unsafe += (cells[i] > 1 / SAFE) | ((cells[i] > 0) & (cells[i] < SAFE))
    return n_unsafe == 0


@inlined
def _scale(cells: OutVector, width: int, factors: OutMatrix, row: int) -> None:
    for start in range(0, len(cells), width):
        for i in range(width):
            cells[start + i] *= factors[row, i]


@kernel
def run_steps(
    steps: IntMatrix,
    pointers: IntVector,
    axes: IntVector,
    sizes: IntVector,
    offsets: IntMatrix,
    in_logs: bool,
    memory: OutMatrix,
    factors: OutMatrix,
    widths: OutVector,
) -> bool:
    """A step is (left, right, result, kind, forward step). `offsets` has each start and stop.

    A forward result near the end of the floats is scaled, for each row of a batch on the last axis.
    Its `factors` and their number, in `widths`, are kept. Returns False if that did not suffice.
    """
    grid, places = np.empty((5, MOST_AXES + 2), np.int32), np.zeros((3, _LISTED), np.int32)
    for step in range(len(steps)):
        left, result, kind, forward = steps[step, 0], steps[step, 2], steps[step, 3], steps[step, 4]
        if kind == BACK and widths[forward]:
            _scale(
                memory[0, offsets[left, 0] : offsets[left, 1]],
                int(widths[forward]),
                factors,
                forward,
            )
        cells = memory[0, offsets[result, 0] : offsets[result, 1]]
        for i in range(len(cells)):
            cells[i] = -np.inf if in_logs else 0.0

        n_axes = _lay_out(steps, step, pointers, axes, sizes, grid)
        in_rows = not in_logs and n_axes > 0 and grid[3, 0] >= LANES
        count, first_outer = _list_places(grid, int(in_rows), n_axes, places)
        a = np.int64(offsets[left, 0])
        b = np.int64(offsets[steps[step, 1], 0])
        c = np.int64(offsets[result, 0])
        while True:
            for i in range(count if in_rows else 0):
                _along(memory, a + places[0, i], b + places[1, i], c + places[2, i], grid)
            for i in range(0 if in_rows or in_logs else count):
                memory[0, np.uint32(c + places[2, i])] += (
                    memory[0, np.uint32(a + places[0, i])] * memory[0, np.uint32(b + places[1, i])]
                )
            for i in range(count if in_logs else 0):
                term = memory[0, a + places[0, i]] + memory[0, b + places[1, i]]
                high = max(term, memory[0, c + places[2, i]])
                low = min(term, memory[0, c + places[2, i]])
                counts = kind != MAX and low > high - 40
                memory[0, c + places[2, i]] = (
                    high + np.log1p(np.exp(low - high)) if counts else high
                )
            axis = first_outer
            while axis < n_axes and grid[4, axis] == grid[3, axis] - 1:
                turns, grid[4, axis] = grid[4, axis], 0
                a -= turns * grid[0, axis]
                b -= turns * grid[1, axis]
                c -= turns * grid[2, axis]
                axis += 1
            if axis == n_axes:
                break
            grid[4, axis] += 1
            a, b, c = a + grid[0, axis], b + grid[1, axis], c + grid[2, axis]

        if kind == SUM and not in_logs and not _is_safe(cells):
            last = pointers[result + 1] - 1
            batched = last >= pointers[result] and axes[last] == len(sizes) - 1
            widths[forward] = width = sizes[-1] if batched else 1
            for i in range(width):
                peak = 0.0
                for j in range(i, len(cells), width):
                    peak = max(peak, cells[j])
                factors[forward, i] = 1 / peak if peak > 0 else 1.0
            _scale(cells, width, factors, forward)
            if not _is_safe(cells):
                return False
    return True
