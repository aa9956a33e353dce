"""Every subset of the predictors, at a constant cost for each.

Deciding on a predictor either drops its row of the Gram matrix or sweeps it out, so the matrices
shrink as they double in number. Slopes are linear in those of later predictors, so their weighted
sums come back up the same tree.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tunbridge.ensembles.subsets.scores import Scores, between, place_of
from tunbridge.runtime.exponential import exp_above
from tunbridge.runtime.kernel import Floats, Longs, LongVector, Matrix, OutVector, Vector, kernel
from tunbridge.runtime.threads import in_parallel

ALIASED = 1e-10  # of a predictor's variance, left over by the others
_LEVELS_IN_A_BLOCK = 16
_SINGULAR = 1000  # added to a subset's size


class Averages(NamedTuple):
    inclusion: Floats
    slopes: Floats
    subsets: np.ndarray  # the likeliest, by predictors
    chances: Floats  # of those
    drawn: np.ndarray  # subsets from the posterior


def enumerate_subsets(
    gram: Floats, scores: Scores, n_best: int, n_drawn: int, rng: np.random.Generator
) -> Averages:
    """`gram` is the correlation matrix of the predictors and, last, the response."""
    width = len(gram) - 1
    n_shared = max(width - _LEVELS_IN_A_BLOCK, 0)
    grams, sizes, pivots = _descend(gram[..., None], np.zeros(1, np.int64), n_shared)

    def block(k: int) -> tuple[float, Floats, Floats, Floats]:
        left, own_sizes, own_pivots = _descend(grams[..., [k]], sizes[[k]], width - n_shared)
        weights, shrunk = np.empty((2, len(own_sizes)))
        top = _weigh(left[0, 0], own_sizes, *scores, weights, shrunk)
        chosen, sums = _ascend(own_pivots, weights[None], shrunk[None])
        return top, weights.astype(np.float32), chosen, sums

    tops, weights, *totals = zip(*in_parallel(block, range(len(sizes))), strict=True)
    scales = softmax(tops)
    chosen, sums = (scales * np.hstack(own) for own in totals)
    masses = chosen[-1]
    chosen, sums = _ascend(pivots, chosen, sums)

    def subsets(blocks: Longs, places: Longs) -> np.ndarray:
        return ((blocks + (places << n_shared))[:, None] >> np.arange(width)) & 1 == 1

    counts, drawn, floor = rng.multinomial(n_drawn, masses / masses.sum()), [], 0.0
    best: list[tuple[float, np.ndarray]] = []
    for k in np.argsort(-scales, kind="stable"):
        if counts[k]:
            running = np.cumsum(weights[k], dtype=float)
            places = running.searchsorted(rng.random(counts[k]) * running[-1], "right")
            drawn.append(subsets(k, places))
        if scales[k] > floor:
            near = np.flatnonzero(weights[k] > floor / scales[k])
            near = near[np.argpartition(-weights[k][near], min(n_best, len(near)) - 1)[:n_best]]
            best += zip(scales[k] * weights[k][near].astype(float), subsets(k, near), strict=True)
            best = sorted(best, key=lambda pair: -pair[0])[:n_best]
            floor = best[-1][0] if len(best) == n_best else 0.0
    chances, likeliest = map(np.array, zip(*best, strict=True))
    total = masses.sum()
    found = chosen[:-1, 0] / total, -sums[:-1, 0] / total, likeliest, chances / total
    return Averages(*found, rng.permutation(np.vstack(drawn)))


def _descend(grams: Floats, sizes: Longs, n_levels: int) -> tuple[Floats, Longs, list[Floats]]:
    """Subsets are on the last axis: first those without the predictor just decided, then with."""
    pivots = []
    for _ in range(n_levels):
        usable, count = grams[0, 0] > ALIASED, len(sizes)
        pivots.append(grams[0, 1:] / np.where(usable, grams[0, 0], np.inf))
        below = np.empty((len(grams) - 1, len(grams) - 1, 2 * count))
        below[..., :count] = grams[1:, 1:]
        np.subtract(grams[1:, 1:], grams[1:, :1] * pivots[-1], out=below[..., count:])
        grams, sizes = below, np.concatenate([sizes, sizes + np.where(usable, 1, _SINGULAR)])
    return grams, sizes, pivots


def _ascend(pivots: list[Floats], chosen: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """A row a later predictor: the weight that has it, and minus its slopes; then the totals."""
    for pivot in reversed(pivots):
        count = pivot.shape[1]
        own = -np.einsum("ij,ij->j", pivot, sums[:, count:])
        sums = np.vstack([own, sums[:, :count] + sums[:, count:]])
        chosen = np.vstack([chosen[-1, count:], chosen[:, :count] + chosen[:, count:]])
    return chosen, sums


@kernel
def _weigh(
    unexplained: Vector,
    sizes: LongVector,
    rests: Matrix,
    shrinkages: Matrix,
    n: float,
    density: float,
    weights: OutVector,
    shrunk: OutVector,
) -> float:
    """Weights relative to the greatest, whose log is returned; and those times the shrinkage."""
    for k in range(len(sizes)):
        u, shrunk[k] = place_of(unexplained[k], n, density)
        weights[k] = (n - 1 - sizes[k]) * u / 2
    top = -np.inf
    for k in range(len(sizes)):
        row, place = min(sizes[k], len(rests) - 1), shrunk[k]
        weights[k] += between(rests, row, place)
        shrunk[k], top = between(shrinkages, row, place), max(top, weights[k])
    for k in range(len(sizes)):
        weights[k] = exp_above(weights[k] - top, -80.0)
        shrunk[k] *= weights[k]
    return top
