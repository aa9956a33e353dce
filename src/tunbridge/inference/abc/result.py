"""From weighted particles to a posterior."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from tunbridge.inference.abc.adjustment import adjusted, lies_outside, overshoots
from tunbridge.inference.abc.generations import Plan, Progress, is_a_plateau
from tunbridge.inference.weights import effective_count, resampled
from tunbridge.posterior.origin import Draws
from tunbridge.runtime.errors import InputError, quoted

_LEAST_ESS = 50


def conclude(
    progress: Progress, plan: Plan, n_draws: int, adjust: bool
) -> tuple[Draws, dict[str, Any]]:
    """The draws and the diagnostics. Plain rejection gives its particles as they are."""
    regions, weights = progress.regions, progress.log_weights(plan)
    log_weights = np.concatenate(weights)
    if regions is None or not len(log_weights):
        none = f"None of {progress.n_simulations:,} simulations"
        if progress.n_failed == progress.n_simulations:
            raise InputError(f"{none} gave finite summaries.")
        if plan.epsilon is None:
            raise InputError(f"{none} had a finite distance.")
        raise InputError(f"{none} was within epsilon. Raise it, or the budget.")
    rng, chosen = np.random.default_rng([progress.seed, 2**32]), np.arange(len(log_weights))
    if plan.sequential or len(plan.models) > 1:
        chosen = resampled(log_weights, n_draws, rng)
    owners = np.repeat(range(len(weights)), list(map(len, weights)))[chosen]
    draws: Draws = {"model": owners[None]} if len(plan.models) > 1 else {}

    start, outside, flat = 0, [], []
    wild: list[str] = []
    for k, (population, (space, *_)) in enumerate(
        zip(progress.populations, plan.models, strict=True)
    ):
        if not len(free := population.free):
            continue
        gaps = population.summaries - regions.target.ravel()
        outside.append(plan.ruler.distance is None and lies_outside(gaps))
        distances = regions.distances(population.summaries, plan.ruler)
        shares = softmax(population.log_weights)
        flat.append(plan.epsilon is None and is_a_plateau(distances, shares))
        if adjust and not outside[-1] and not flat[-1]:
            middles = space.free(space.values(free), len(free))
            moved = adjusted(middles, gaps, distances, shares)
            moved = np.where(space.is_ordered, moved, free)
            before, after = space.values(free), space.values(moved)
            far = [name for name in before if overshoots(before[name], after[name])]
            free, wild = free if far else moved, wild + far
        for name, own in space.values(free[chosen[owners == k] - start]).items():
            if len(plan.models) > 1:
                draws.setdefault(name, np.full((1, n_draws, *own.shape[1:]), np.nan))
                draws[name][0, owners == k] = own
            else:
                draws[name] = own[None]
        start += len(free)

    tolerances, _, rates = zip(*progress.history, strict=True)
    ess = effective_count(log_weights)
    return draws, {
        "n_simulations": progress.n_simulations,
        "n_failed": progress.n_failed,
        "n_particles": len(log_weights),
        "particle_ess": ess,
        "epsilon": tolerances[-1],
        "epsilons": list(tolerances),
        "acceptance_rates": list(rates),
        "problems": list(_problems(plan, ess, tolerances[-1], all(outside), all(flat), wild)),
    }


def _problems(
    plan: Plan, ess: float, tolerance: float, outside: bool, flat: bool, wild: list[str]
) -> Iterator[str]:
    if outside:
        yield (
            "The observed summaries lie outside the simulated ones, so the simulator or its priors "
            "may not suit the data, or the summaries are too many. No adjustment was made."
        )
    elif flat:
        yield (
            "Nearly all accepted simulations miss the data by the same distance. Narrow the "
            "priors, or raise the budget."
        )
    if wild:
        yield (
            f"The adjustment took {quoted(wild)} far beyond the simulated values, so none was "
            "made. Narrow the priors, or raise the budget."
        )
    if tolerance == np.inf:
        yield "The budget was too small to reject any simulation. Raise it."
    elif plan.epsilon is not None and tolerance > plan.epsilon:
        yield f"The budget ran out at a tolerance of {tolerance:.3g}, above epsilon. Raise it."
    elif ess < _LEAST_ESS:
        yield f"There are only {ess:.0f} effective particles. Raise the budget, or epsilon."
