"""The reference prior of one parameter, by simulation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import softmax

from tunbridge.dist.base import Distribution
from tunbridge.objective.likelihoods import distribution_at, of_one_argument
from tunbridge.objective.tabulated import Tabulated, as_grid, spacings
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, fit_seed, whole_number

_POINTS, _STRETCH = 80, 3.0  # on each side of the true value, and closer together near it
_NEGLIGIBLE = 1e-3
_DISCRETE_FACTOR = 10  # discrete data are tallied, so larger sets cost little


def reference_prior(
    likelihood: Callable[[Any], Distribution],
    grid: Any,
    *,
    size: int = 400,
    datasets: int = 100,
    random_state: Seed = None,
    progress: bool = True,
) -> Tabulated:
    """The prior that leaves the most to be learned from data, normalised over the range of `grid`.

    At each point it is `exp(-entropy)` of the posterior under a flat prior, averaged over
    `datasets` simulated sets of `size` observations. The support may depend on the parameter.
    """
    if of_one_argument(likelihood)[1]:
        raise InputError("A reference prior is of one number. For several, use jeffreys_prior.")
    points, seed, logs = as_grid(grid, "grid"), fit_seed(random_state), []
    shape = whole_number("datasets", datasets), whole_number("size", size)
    with progress_bar("Simulating", len(points), progress) as advance:
        for theta in points.tolist():
            # With the same random numbers at each point, most of the noise is a common factor.
            score = _scorer(likelihood, theta, *shape, np.random.default_rng(seed))
            logs.append(-_entropy(score, theta, np.ptp(points) / 100))
            advance()
    return Tabulated(points, np.array(logs))


def _scorer(
    likelihood: Callable[[Any], Distribution],
    theta: float,
    n_datasets: int,
    size: int,
    rng: np.random.Generator,
) -> Callable[[float], Floats]:
    """The log likelihood of each of some data sets drawn at `theta`."""
    if (truth := distribution_at(likelihood, theta)) is None:
        raise InputError(f"The likelihood is not defined at {theta:g}, which is in the grid.")
    tallied = truth.support.discrete and not truth.batch_shape + truth.event_shape
    size = size * _DISCRETE_FACTOR if tallied else max(size // math.prod(truth.batch_shape), 10)
    data = truth.sample((n_datasets, size), rng).astype(float)
    if tallied:
        data, codes = np.unique(data.ravel(), return_inverse=True)
        cells = np.ones(len(codes)), (np.arange(n_datasets).repeat(size), codes)
        tallies = scipy.sparse.csr_array(cells)

    def score(value: float) -> Floats:
        if (own := distribution_at(likelihood, value)) is None:
            return np.full(n_datasets, -np.inf)
        logs = own.log_prob(data)
        return tallies @ logs if tallied else logs.reshape(n_datasets, -1).sum(axis=1)

    return score


def _entropy(score: Callable[[float], Floats], theta: float, step: float) -> float:
    at_truth = score(theta)

    def matters(shift: float) -> bool:
        return bool(np.exp((score(theta + shift) - at_truth).clip(max=0)).mean() > _NEGLIGIBLE)

    def reach(shift: float) -> float:
        growing = matters(shift)
        for _ in range(200):
            shift *= 1.5 if growing else 1 / 1.5
            if matters(shift) != growing:
                return shift if growing else 1.5 * shift
        raise InputError(
            f"Near {theta:g}, the data say nothing of the parameter, or it is at a bound. "
            "Narrow the grid, or raise size."
        )

    side = np.sinh(np.linspace(0, _STRETCH, _POINTS)[1:]) / np.sinh(_STRETCH)
    shifts = np.concatenate([reach(-step) * side[::-1], [0], reach(step) * side])
    widths = np.log(spacings(shifts))[:, None]
    masses = softmax(np.array([score(theta + shift) for shift in shifts]) + widths, axis=0)
    return float((masses * (widths - np.log(masses.clip(1e-300)))).sum(axis=0).mean())
