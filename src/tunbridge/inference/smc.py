"""The method "smc": particles carried from the prior to the posterior by tempering."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tunbridge.inference.enumeration import summed_exactly
from tunbridge.inference.job import Job, Result, for_actual_numbers, joined, survey_or_none
from tunbridge.inference.populations import Population, Positions, Traces
from tunbridge.inference.weights import effective_count, log_mean, require_possible, resampled
from tunbridge.posterior.convergence import r_hat
from tunbridge.posterior.origin import Draws
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

_KEPT_SHARE = 0.7  # of the effective particles, at each rise in temperature
_MOST_STAGES, _ISLANDS = 1000, 4
_R_HAT_APART, _EVIDENCE_APART = 1.05, 0.5


class _Island(NamedTuple):
    log_evidence: float
    n_stages: int
    least_effective: float
    draws: Draws
    observed: dict[str, Floats]


def smc(job: Job, *, particles: int | None = None) -> Result:
    """Independent islands of particles, whose agreement is the check on their mixing."""
    count = max(job.total, 2000) if particles is None else whole_number("particles", particles, 40)
    survey = survey_or_none(job.program)
    try:
        target = Target(survey) if survey else None
    except Untraceable:
        target = None
    if target and not target.size:
        return summed_exactly(job, target)
    program = job.program if target else for_actual_numbers(job.program)
    populate = partial(Positions, target) if target else partial(Traces, program)
    with job.phase("sampling") as advance:
        islands = [
            _tempered(populate(count // _ISLANDS, job.rng), job.rng, advance)
            for _ in range(_ISLANDS)
        ]
    evidences = np.array([island.log_evidence for island in islands])
    draws = reduce(
        partial(joined, axis=0), ({k: v[None] for k, v in i.draws.items()} for i in islands)
    )
    rows = resampled(np.repeat(evidences, count // _ISLANDS), job.total, job.rng)
    diagnostics = {
        "weight_ess": sum(island.least_effective for island in islands),
        "n_stages": max(island.n_stages for island in islands),
        "log_evidence_se": float(evidences.std(ddof=1)) / math.sqrt(_ISLANDS),
        "problems": list(_disagreements(evidences, draws)),
    }
    kept = job.by_chain({name: np.concatenate(values)[rows] for name, values in draws.items()})
    return Result(kept, islands[0].observed, diagnostics, log_evidence=log_mean(evidences))


def _disagreements(evidences: Floats, draws: Draws) -> Iterator[str]:
    always = {name: values for name, values in draws.items() if not np.isnan(values).any()}
    apart = [name for name, values in always.items() if np.any(r_hat(values) > _R_HAT_APART)]
    subjects = [quoted(apart)] if apart else []
    if evidences.std(ddof=1) > _EVIDENCE_APART:
        subjects.append("the evidence")
    if subjects:
        yield (
            f"Independent sets of particles disagree about {' and '.join(subjects)}, so they have "
            'not mixed. Try more particles=, or method="nuts" or "mh".'
        )


def _tempered(
    population: Population, rng: np.random.Generator, advance: Callable[[], None]
) -> _Island:
    count, power, log_evidence = len(population.log_likelihood), 0.0, 0.0
    require_possible(population.log_likelihood, f"{count:,} runs from the prior")
    effective: list[float] = []
    while power < 1:
        if len(effective) == _MOST_STAGES:
            raise InputError(
                'The data are too far from the prior for tempering. Use method="nuts".'
            )
        rise = _rise(population.log_likelihood, 1 - power)
        log_weights = rise * population.log_likelihood
        power = 1.0 if rise == 1 - power else power + rise
        log_evidence += log_mean(log_weights)
        effective.append(effective_count(log_weights))
        population.advance(resampled(log_weights, count, rng), power)
        advance()
    return _Island(log_evidence, len(effective), min(effective), *population.result())


def _rise(log_likelihood: Floats, most: float) -> float:
    """The largest rise in power that keeps enough of the possible particles effective."""
    possible = log_likelihood[log_likelihood > -np.inf]

    def is_gentle(rise: float) -> bool:
        return effective_count(rise * possible) >= _KEPT_SHARE * len(possible)

    if is_gentle(most):
        return most
    low, high = -700.0, math.log(most)
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if is_gentle(math.exp(middle)) else (low, middle)
    return math.exp(low)
