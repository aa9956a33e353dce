"""Weighted particles: their effective number, and equally weighted draws from them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


def log_mean(log_weights: Floats) -> float:
    return float(logsumexp(log_weights) - np.log(len(log_weights)))


def effective_count(log_weights: Floats) -> float:
    return float(1 / np.sum(softmax(log_weights) ** 2))


def resampled(log_weights: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling, shuffled: each particle is taken within one of its due."""
    shares = np.cumsum(softmax(log_weights))
    points = (np.arange(count) + rng.random()) / count * shares[-1]
    return rng.permutation(np.searchsorted(shares, points, side="right"))


def require_possible(log_weights: Floats, tried: str) -> None:
    if not (log_weights > -np.inf).any():
        raise InputError(f"The observations have probability 0 in {tried}.")
