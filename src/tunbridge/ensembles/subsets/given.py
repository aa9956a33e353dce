"""The regression on each of some subsets, in standard units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from tunbridge.objective.g_priors import LEAST_UNEXPLAINED, GPrior
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import spans

_SUBSETS_AT_ONCE = 500


def solved(gram: Floats, subsets: Any) -> Iterator[tuple[Any, Any, Floats, Floats]]:
    """For runs of subsets of one size: their rows, columns, Gram matrices and least squares."""
    sizes = subsets.sum(axis=1)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        for rows in (alike[span] for span in spans(len(alike), _SUBSETS_AT_ONCE)):
            columns = np.nonzero(subsets[rows])[1].reshape(len(rows), size)
            grams = gram[columns[:, :, None], columns[:, None, :]]
            yield rows, columns, grams, np.linalg.solve(grams, gram[columns, -1][..., None])[..., 0]


def draw_slopes(
    gram: Floats, subsets: Any, prior: GPrior, n: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """One draw for each subset, of all the slopes and of the noise's standard deviation."""
    slopes, noises = np.zeros(subsets.shape), np.empty(len(subsets))
    for rows, columns, grams, own in solved(gram, subsets):
        left = (1 - (own * gram[columns, -1]).sum(axis=1)).clip(LEAST_UNEXPLAINED)
        running = softmax(prior.terms(n - 1, columns.shape[1], left), axis=1).cumsum(axis=1)
        g = prior.g[(running[:, :-1] < rng.random((len(rows), 1))).sum(axis=1)]
        variances = (1 + g * left) / (1 + g) / rng.chisquare(n - 1, len(rows))
        white = np.linalg.solve(np.linalg.cholesky(grams).mT, rng.standard_normal((*own.shape, 1)))
        shrinkage = (g / (1 + g))[:, None]
        spread = np.sqrt(shrinkage * variances[:, None])
        slopes[rows[:, None], columns] = shrinkage * own + spread * white[..., 0]
        noises[rows] = np.sqrt(n * variances)
    return slopes, noises
