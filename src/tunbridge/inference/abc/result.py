"""From weighted particles to a posterior."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from tunbridge.inference.abc.adjustment import adjusted, lies_outside
from tunbridge.inference.abc.generations import Plan, Progress
from tunbridge.inference.weights import effective_count, resampled
from tunbridge.posterior.origin import Draws
from tunbridge.runtime.errors import InputError

_LEAST_ESS = 50


def conclude(
    progress: Progress, plan: Plan, n_draws: int, adjust: bool
) -> tuple[Draws, dict[str, Any]]:
    """The draws and the diagnostics. Plain rejection gives its particles as they are."""
    regions, weights = progress.regions, progress.log_weights(plan)
    log_weights = np.concatenate(weights)
    if regions is None or not len(log_weights):
        failed = progress.n_failed == progress.n_simulations
        raise InputError(
            f"None of {progress.n_simulations:,} simulations "
            + (
                "gave finite summaries."
                if failed
                else "was within epsilon. Raise it, or the budget."
            )
        )
    rng, chosen = np.random.default_rng([progress.seed, 2**32]), np.arange(len(log_weights))
    if plan.sequential or len(plan.models) > 1:
        chosen = resampled(log_weights, n_draws, rng)
    owners = np.repeat(range(len(weights)), list(map(len, weights)))[chosen]
    draws: Draws = {"model": owners[None]} if len(plan.models) > 1 else {}

    start, outside = 0, []
    for k, (population, (space, *_)) in enumerate(
        zip(progress.populations, plan.models, strict=True)
    ):
        if not len(free := population.free):
            continue
        gaps = population.summaries - regions.target.ravel()
        outside.append(plan.ruler.distance is None and lies_outside(gaps))
        if adjust and not outside[-1]:
            distances = regions.distances(population.summaries, plan.ruler)
            middles = space.free(space.values(free), len(free))
            moved = adjusted(middles, gaps, distances, softmax(population.log_weights))
            free = np.where(space.is_ordered, moved, free)
        for name, own in space.values(free[chosen[owners == k] - start]).items():
            if len(plan.models) > 1:
                draws.setdefault(name, np.full((1, n_draws, *own.shape[1:]), np.nan))
                draws[name][0, owners == k] = own
            else:
                draws[name] = own[None]
        start += len(free)

    tolerances, _, shares = zip(*progress.history, strict=True)
    ess = effective_count(log_weights)
    return draws, {
        "n_simulations": progress.n_simulations,
        "n_failed": progress.n_failed,
        "n_particles": len(log_weights),
        "particle_ess": ess,
        "epsilon": tolerances[-1],
        "epsilons": list(tolerances),
        "acceptance_rates": list(shares),
        "problems": list(_problems(plan, ess, tolerances[-1], all(outside))),
    }


def _problems(plan: Plan, ess: float, tolerance: float, outside: bool) -> Iterator[str]:
    if outside:
        yield (
            "The observed summaries lie outside the simulated ones, so the simulator or its priors "
            "may not suit the data. No adjustment was made."
        )
    if tolerance == np.inf:
        yield "The budget was too small to reject any simulation. Raise it."
    elif plan.epsilon is not None and tolerance > plan.epsilon:
        yield f"The budget ran out at a tolerance of {tolerance:.3g}, above epsilon. Raise it."
    elif ess < _LEAST_ESS:
        yield f"There are only {ess:.0f} effective particles. Raise the budget, or epsilon."
