"""The expected gain from a normal surprise, in logs so that it never underflows."""

import numpy as np
from scipy.special import erfcx, logsumexp, ndtr

from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.runtime.kernel import Floats, LongVector, Matrix, OutMatrix, Vector, kernel

_FAR = 1e5


def log_gain(z: Floats) -> Floats:
    """The log of z Φ(z) + φ(z), which is the mean of max(0, z + a standard normal)."""
    low, high = np.clip(z, -_FAR, -1.0), np.maximum(z, -1.0)
    log_height = -(np.clip(z, -1e150, 1e150) ** 2) / 2 - LOG_ROOT_TWO_PI
    tail = np.log1p(low * np.sqrt(np.pi / 2) * erfcx(-low / np.sqrt(2)))
    tail = log_height + tail - 2 * np.log(np.maximum(-z / _FAR, 1.0))
    return np.where(
        z < -1, tail, np.log(high * ndtr(high) + np.exp(np.where(z < -1, -1, log_height)))
    )


def log_rise_of_maximum(means: Floats, slopes: Floats) -> Floats:
    """For each row of `slopes`, the log of E max(means + slopes Z) - max(means)."""
    turns, places = np.zeros((2, *slopes.shape))
    most = _corners(means.copy(), np.ascontiguousarray(slopes), np.argsort(-means), turns, places)
    turns, places = turns[:, : most + 1], places[:, : most + 1]
    logs, corners = np.full(turns.shape, -np.inf), turns > 0
    logs[corners] = np.log(turns[corners]) + log_gain(-places[corners])
    with np.errstate(divide="ignore"):
        return logsumexp(logs, axis=1)


@kernel
def _corners(
    heights: Vector, slopes: Matrix, order: LongVector, turns: OutMatrix, places: OutMatrix
) -> int:
    """Of each row's upper envelope: the corners' changes of slope and distances from 0.

    `order` is by falling height. On each side of 0, a line can then show only if it is steeper
    than all before it, so no row is sorted. Returns the most corners in a row.
    """
    stack, most = np.empty(len(order), np.int64), 0
    for row in range(len(slopes)):
        b, first = slopes[row], 0
        for side in (-1.0, 1.0):
            own, stack[0], depth = places[row, first:], order[0], 0
            for line in order[1:]:
                while side * (b[line] - b[stack[depth]]) > 0:
                    top = stack[depth]
                    place = (heights[top] - heights[line]) / abs(b[line] - b[top])
                    if depth and place <= own[depth - 1]:
                        depth -= 1
                    else:
                        own[depth], stack[depth + 1] = place, line
                        depth += 1
            for corner in range(depth):
                turns[row, first + corner] = abs(b[stack[corner + 1]] - b[stack[corner]])
            first += depth
        most = max(most, first)
    return most
