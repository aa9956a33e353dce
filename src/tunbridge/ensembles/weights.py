"""Weights for models, from the density that each gave to each held-out row."""

import numpy as np
from scipy.special import softmax

from tunbridge.posterior.comparison import stacking_weights
from tunbridge.runtime.chance import new_seed, uniform
from tunbridge.runtime.exponential import log_positive
from tunbridge.runtime.kernel import Floats, Matrix, OutMatrix, OutVector, Vector, inlined, kernel
from tunbridge.runtime.threads import in_parallel

METHODS = "combination", "averaging", "stacking"
_CHAINS, _LEAST_SWEEPS, _MOST_SWEEPS, _WORK = 2, 300, 200_000, 10_000_000
_KEPT = 1000


def model_weights(
    log_densities: Floats, counts: Floats, method: str, prior: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats | None]:
    """`log_densities` is models by rows, and each row stands for `counts` rows.

    `prior` holds the odds of the models for averaging, and a Dirichlet's counts for combination,
    which also gives posterior draws of the weights.
    """
    if method == "averaging" or len(prior) == 1:
        return softmax(log_densities @ counts + np.log(prior)), None
    best = stacking_weights(log_densities, counts)
    if method == "stacking":
        return best / best.sum(), None
    densities = np.ascontiguousarray(softmax(log_densities, axis=0).clip(1e-200))
    n_sweeps = int(
        np.clip(_WORK // (densities.size + 20 * len(prior)), _LEAST_SWEEPS, _MOST_SWEEPS)
    )
    start = best * counts.sum() + prior

    def chain(seed: int) -> Floats:
        draws = np.empty((n_sweeps, len(prior)))
        _trade(densities, counts, prior, start / start.sum(), seed, draws)
        return draws[n_sweeps // 10 :]

    draws = np.vstack(in_parallel(chain, [new_seed(rng) for _ in range(_CHAINS)]))
    return draws.mean(axis=0), draws[:: max(len(draws) // _KEPT, 1)].copy()


@kernel
def _trade(
    densities: Matrix,
    counts: Vector,
    prior: Vector,
    weights: OutVector,
    seed: int,
    draws: OutMatrix,
) -> None:
    """Each model in turn shares out its weight and another's anew, by slice sampling.

    Gibbs sampling of each row's model would crawl when models are alike, as they usually are.
    """
    n_models, n_rows = densities.shape
    rest, n_used = np.empty(n_rows), 0
    for sweep in range(len(draws)):
        rest[:] = 0.0
        for k in range(n_models):
            for row in range(n_rows):
                rest[row] += weights[k] * densities[k, row]
        for i in range(n_models):
            j = (i + 1 + int(uniform(seed, n_used) * (n_models - 1))) % n_models
            first, second, both = densities[i], densities[j], weights[i] + weights[j]
            for row in range(n_rows):
                rest[row] = max(rest[row] - weights[i] * first[row] - weights[j] * second[row], 0.0)
            floor = _height(rest, counts, first, second, weights[i], weights[j], prior[i], prior[j])
            floor, n_used = floor + np.log(1 - uniform(seed, n_used + 1)), n_used + 2
            low, high = 0.0, both
            for _ in range(100):
                own, n_used = low + (high - low) * uniform(seed, n_used), n_used + 1
                if (
                    0 < own < both
                    and _height(rest, counts, first, second, own, both - own, prior[i], prior[j])
                    >= floor
                ):
                    weights[i], weights[j] = own, both - own
                    break
                low, high = (own, high) if own < weights[i] else (low, own)
            for row in range(n_rows):
                rest[row] += weights[i] * first[row] + weights[j] * second[row]
        for k in range(n_models):
            draws[sweep, k] = weights[k]


@inlined
def _height(
    rest: Vector,
    counts: Vector,
    first: Vector,
    second: Vector,
    own: float,
    other: float,
    a: float,
    b: float,
) -> float:
    total = (a - 1) * np.log(own) + (b - 1) * np.log(other)
    for row in range(len(rest)):
        total += counts[row] * log_positive(
            rest[row] + own * first[row] + other * second[row] + 1e-300
        )
    return float(total)
