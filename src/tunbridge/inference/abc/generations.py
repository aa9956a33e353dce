"""Rejection and sequential Monte Carlo, a generation at a time.

The schedule depends on the simulations so far and not on the budget, so a run can stop and go on.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from tunbridge.inference.abc.closeness import Regions, Ruler
from tunbridge.inference.abc.population import Population
from tunbridge.inference.abc.proposal import Proposal
from tunbridge.inference.abc.simulation import Simulation
from tunbridge.inference.abc.space import Space
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_FIRST, _SURPLUS, _GROWTH = 500, 3, 0.2
_LEAST_PARTICLES, _PARTICLES_A_PARAMETER, _PARTICLES_A_ROOT, _EASE = 60, 10, (1.5, 8), 1.0
_REJECTION_BATCH = 20_000
_PLATEAU, _FOOTHOLD = 0.95, 10  # the share of weight at one distance, and the particles below it


class Model(NamedTuple):
    space: Space
    simulation: Simulation
    log_prior: float


class Plan(NamedTuple):
    models: list[Model]
    ruler: Ruler
    sequential: bool
    epsilon: float | None
    particles: int | None
    executor: Executor | None


@dataclass(frozen=True, eq=False)
class Progress:
    seed: int
    populations: tuple[Population, ...]
    regions: Regions | None = None
    n_simulations: int = 0
    n_failed: int = 0
    first_error: str | None = None
    history: list[tuple[float, int, float]] = field(default_factory=list)
    """Of each generation: the tolerance, the simulations, and the share of them that was close."""

    @classmethod
    def start(cls, seed: int, n_models: int) -> "Progress":
        rows, cells = np.empty((0, 0)), np.empty(0)
        return cls(seed, tuple(Population(rows, rows, cells, cells) for _ in range(n_models)))

    def log_weights(self, plan: Plan) -> list[Floats]:
        pairs = zip(self.populations, plan.models, strict=True)
        return [population.log_weights + model.log_prior for population, model in pairs]

    def chances(self, plan: Plan) -> Floats:
        masses = [logsumexp(own) if len(own) else -np.inf for own in self.log_weights(plan)]
        return softmax(masses if max(masses) > -np.inf else np.zeros(len(masses)))


def generation(before: Progress, plan: Plan, most: int, advance: Callable[[int], None]) -> Progress:
    """Run up to `most` simulations, and keep the nearest of the old and the new."""
    rng = np.random.default_rng([before.seed, len(before.history)])
    even = np.full(len(plan.models), 1 / len(plan.models))
    shares = (before.chances(plan) + even) / 2 if plan.sequential else even
    ends = (np.append(0, np.cumsum(shares)) * min(_size(before, plan), most)).round().astype(int)

    populations, batches, error, target = list(before.populations), {}, None, np.empty(0)
    for k, n in enumerate(np.diff(ends).tolist()):
        (space, simulation, _), old = plan.models[k], populations[k]
        if n:
            proposal = Proposal.around(old.free, old.log_weights, rng) if plan.sequential else None
            free = space.draw(n, rng) if proposal is None else proposal.draw(n, rng)
            results = simulation.run(space.values(free), n, rng, plan.executor, advance)
            populations[k], batches[k] = old.after(proposal, n), (free, results.summaries)
            error, target = error or results.error, results.target
    summaries = np.vstack([own for _, own in batches.values()])
    n_failed = int((~np.isfinite(summaries).all(axis=1)).sum())
    if error and n_failed == len(summaries) and before.n_failed == before.n_simulations:
        raise InputError(f"The simulator failed all {n_failed:,} times: {error!r}") from error
    if before.regions and not np.array_equal(before.regions.target, target):
        raise InputError("The observed summaries differ from those of the run so far.")

    regions = before.regions or Regions.everywhere(target, summaries, plan.ruler)
    if plan.epsilon is not None and not plan.sequential:
        regions = regions.narrowed(plan.epsilon)
    n_close = 0
    for k, (free, own) in batches.items():
        rows = regions.inside(own, plan.ruler)
        log_priors = plan.models[k].space.log_prior(free[rows])
        rows, log_priors = rows[log_priors > -np.inf], log_priors[log_priors > -np.inf]
        populations[k] = populations[k].joined(free[rows], own[rows], log_priors)
        n_close += len(rows)
    if plan.sequential and plan.ruler.adapts:
        regions = regions.rescaled(summaries)

    now = replace(
        before,
        populations=tuple(populations),
        n_simulations=before.n_simulations + len(summaries),
        n_failed=before.n_failed + n_failed,
        first_error=before.first_error or (repr(error) if error else None),
    )
    distances = [regions.distances(own.summaries, plan.ruler) for own in populations]
    tolerance = min(_tolerance(now, plan, np.concatenate(distances)), regions.tolerances[-1])
    kept = tuple(own.take(d <= tolerance) for own, d in zip(populations, distances, strict=True))
    record = float(tolerance), len(summaries), n_close / len(summaries)
    history = [*before.history, record]
    return replace(now, populations=kept, regions=regions.narrowed(tolerance), history=history)


def _particles(progress: Progress, plan: Plan) -> int:
    """By default they grow with the work done, so that noise and bias fall together.

    While most simulations are close the tolerance is the larger error, and few particles let it
    fall fastest.
    """
    share = progress.history[-1][2] if progress.history else 1.0
    factor = np.clip(_EASE / max(share, 1e-9), *_PARTICLES_A_ROOT)
    width = max(own.free.shape[1] for own in progress.populations)
    least = _LEAST_PARTICLES + _PARTICLES_A_PARAMETER * width
    return plan.particles or max(int(factor * math.sqrt(progress.n_simulations)), least)


def _size(before: Progress, plan: Plan) -> int:
    if not plan.sequential:
        return _REJECTION_BATCH
    done = before.n_simulations
    return int(max(_FIRST - done, _SURPLUS * _particles(before, plan), _GROWTH * done))


def _tolerance(now: Progress, plan: Plan, distances: Any) -> float:
    """The least that leaves enough effective particles, but no less than `epsilon`."""
    if plan.epsilon is not None and not plan.sequential:
        return plan.epsilon
    if not len(distances):
        return np.inf
    order = np.argsort(distances)
    weights = softmax(np.concatenate(now.log_weights(plan)))[order] + 1e-150
    effective = np.cumsum(weights) ** 2 / np.cumsum(weights**2)
    enough = effective >= _particles(now, plan) - 0.5
    if not enough.any():
        return np.inf
    distances = distances[order]
    tolerance = distances[enough.argmax()]
    n_nearer, n_within = (distances.searchsorted(tolerance, side) for side in ("left", "right"))
    stuck = plan.sequential and is_a_plateau(distances[:n_within], weights[:n_within])
    if stuck and n_nearer >= _FOOTHOLD:
        tolerance = distances[n_nearer - 1]
    return max(tolerance, plan.epsilon or 0.0)


def is_a_plateau(distances: Floats, weights: Floats) -> bool:
    """Whether nearly all miss by one amount, as epidemics that die out do.

    Proposals follow the weight, so they would stay there.
    """
    tied = distances == distances.max()
    return bool(
        distances.any() and weights[tied].sum() > _PLATEAU * weights.sum() and tied.sum() > 1
    )
