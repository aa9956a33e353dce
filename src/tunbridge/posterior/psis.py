"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

The largest importance ratios are replaced by quantiles of a generalised Pareto distribution fitted
to them. Its shape, k-hat, says how far the weights can be trusted.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel, spans

_FEWEST_TO_FIT = 5
_ROUNDING = 1e-6  # log ratios closer than this differ by noise, whose shape means nothing
_HARMLESS_SPREAD = math.log(2)
_LOG_TINY = math.log(np.finfo(float).tiny)
_PRIOR_SHAPE, _PRIOR_WEIGHT = 0.5, 10
_BLOCK_VALUES = 2**12  # each is tried at some forty points of a grid


def k_hat_limit(n_draws: int) -> float:
    """The k-hat above which estimates from this many draws are unreliable."""
    return min(0.7, 1 - 1 / math.log10(max(n_draws, 10)))


def tail_length(n_draws: int, efficiency: float = 1.0) -> int:
    """How many ratios to smooth. `efficiency` is the effective sample size of one draw."""
    return min(math.ceil(min(n_draws / 5, 3 * math.sqrt(n_draws / efficiency))), n_draws - 1)


def smooth(log_ratios: ArrayLike, efficiency: float = 1.0) -> tuple[Floats, Floats]:
    """Normalised, smoothed log weights and k-hat, along the last axis.

    A ratio of zero keeps a weight of zero. If all are zero, the weights are NaN and k-hat infinite.
    """
    weights = np.array(log_ratios, dtype=float, order="C")
    n_draws = weights.shape[-1]
    rows = weights.reshape(-1, n_draws)
    start = n_draws - tail_length(n_draws, efficiency) - 1
    places = np.arange(len(rows))[:, None], np.argsort(rows)[:, start:]
    rows[places], k_hat = smooth_tails(rows[places])
    with np.errstate(invalid="ignore"):
        weights = special.log_softmax(weights, axis=-1)
    return weights, k_hat.reshape(weights.shape[:-1])[()]


def smooth_tails(tails: Floats) -> tuple[Floats, Floats]:
    """Smooth rows of the largest log ratios, and give each row's k-hat.

    A row is in rising order, and starts with the threshold: the largest ratio left as it is. A tail
    too short or too flat to fit is unchanged; its k-hat is 0 if no ratio stands out, else infinite.
    """
    blocks = spans(len(tails), max(_BLOCK_VALUES // tails.shape[1], 1))
    smoothed, k_hats = zip(*in_parallel(lambda rows: _smooth(tails[rows]), blocks), strict=True)
    return np.concatenate(smoothed), np.concatenate(k_hats)


@np.errstate(all="ignore")
def _smooth(tails: Floats) -> tuple[Floats, Floats]:
    largest = tails[:, -1:]
    spread = (largest - tails[:, :1]).clip(max=-_LOG_TINY)
    threshold = np.exp(-spread)
    excess = (np.exp(tails - largest) - threshold).clip(min=0)
    count = np.count_nonzero(excess > 0, axis=1, keepdims=True)  # ties with the threshold stay out
    shape, scale = _fit_pareto(excess, count)
    fitted = (count >= _FEWEST_TO_FIT) & (spread > _ROUNDING) & np.isfinite(shape)

    survival = (np.arange(tails.shape[1], 0, -1) - 0.5) / count
    quantiles = scale * special.boxcox(1 / survival, shape)
    smoothed = largest + np.log(threshold + quantiles).clip(max=0)
    k_hat = np.where(fitted, shape, np.where(spread < _HARMLESS_SPREAD, 0, np.inf))
    return np.where(fitted & (excess > 0), smoothed, tails), k_hat[:, 0]


def _fit_pareto(excess: Floats, count: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Shape and scale from the last `count` values of each row, the others being zero.

    Zhang and Stephens (2009): average the ratio of shape to scale over a grid of its prior
    quantiles, weighted by the profile likelihood.
    """
    length = excess.shape[1]
    n_points = 30 + math.isqrt(length - 1)
    place = length - 1 - count + (count + 2) // 4
    quartile = np.take_along_axis(excess, place, axis=1)
    steps = np.sqrt(n_points / (np.arange(n_points) + 0.5)) - 1
    grid = steps / (3 * quartile) - 1 / excess[:, -1:]

    def best_shapes(ratios: Floats) -> Floats:
        return np.log1p(ratios[:, :, None] * excess[:, None, :]).sum(axis=2) / count

    shapes = best_shapes(grid)
    # Where a point of the grid is exactly zero, the distribution is an exponential.
    scales = np.where(grid == 0, excess.sum(axis=1, keepdims=True) / count, shapes / grid)
    weights = special.softmax(-count * (np.log(scales) + shapes), axis=1)
    ratio = (weights * grid).sum(axis=1, keepdims=True)
    shape = best_shapes(ratio)
    return (count * shape + _PRIOR_WEIGHT * _PRIOR_SHAPE) / (count + _PRIOR_WEIGHT), shape / ratio
