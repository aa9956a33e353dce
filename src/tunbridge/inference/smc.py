"""The method "smc": particles carried from the prior to the posterior by tempering."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tunbridge.inference.evaluator import Evaluator
from tunbridge.inference.importance import require_whole_events
from tunbridge.inference.job import Job, Result, survey_or_none
from tunbridge.inference.metric import Metric, estimated
from tunbridge.inference.traces import moved, observed_in, sweep_length
from tunbridge.inference.weights import effective_count, log_mean, require_possible, resampled
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.replay import Replay
from tunbridge.programs.target import Target
from tunbridge.programs.traced import fields_of
from tunbridge.programs.untraced import execute, from_prior, stacked
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

_KEPT_SHARE = 0.6  # of the effective particles, at each rise in temperature
_MOST_STAGES = 1000
_FEWEST_MOVES, _MOST_MOVES, _MOST_LEAPFROGS = 3, 20, 20
_FORGOTTEN = 0.1  # the correlation with their start at which particles have moved enough


class _Population(Protocol):
    log_likelihood: Floats

    def advance(self, parents: Any, power: float) -> None:
        """Replace the particles by copies of `parents`, and move them under this power."""

    def result(self, rows: Any) -> tuple[dict[str, Any], dict[str, Floats]]:
        """The variables of these particles, and the data."""


def smc(job: Job, *, particles: int | None = None) -> Result:
    count = max(job.total, 1000) if particles is None else whole_number("particles", particles, 10)
    with job.phase("sampling") as advance:
        population = _population(job, count)
        require_possible(population.log_likelihood, f"{count:,} runs from the prior")
        log_evidence, diagnostics = _tempered(population, job.rng, advance)
        draws, observed = population.result(resampled(np.zeros(count), job.total, job.rng))
    return Result(job.by_chain(draws), observed, diagnostics, log_evidence=log_evidence)


def _population(job: Job, count: int) -> _Population:
    survey = survey_or_none(job.program)
    try:
        target = survey and Target(survey)
    except Untraceable:
        target = None
    return _Positions(target, count, job.rng) if target and target.size else _Traces(job, count)


def _tempered(
    population: _Population, rng: np.random.Generator, advance: Callable[[], None]
) -> tuple[float, dict[str, Any]]:
    power, log_evidence = 0.0, 0.0
    counts: list[float] = []
    while power < 1:
        if len(counts) == _MOST_STAGES:
            raise InputError(
                'The data are too far from the prior for tempering. Use method="nuts".'
            )
        rise = _rise(population.log_likelihood, 1 - power)
        log_weights = rise * population.log_likelihood
        power = 1.0 if rise == 1 - power else power + rise
        log_evidence += log_mean(log_weights)
        counts.append(effective_count(log_weights))
        population.advance(resampled(log_weights, len(log_weights), rng), power)
        advance()
    variance = sum(1 / count - 1 / len(log_weights) for count in counts)
    return log_evidence, {
        "weight_ess": min(counts),
        "n_stages": len(counts),
        "log_evidence_se": math.sqrt(max(variance, 0)),
    }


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


class _Positions:
    """Particles of a target, moved all together by Hamiltonian Monte Carlo."""

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        require_whole_events(target.survey)
        self._target, self._rng, self._step = target, rng, target.size**-0.25
        self._evaluate = Evaluator(target, most=512)
        self._metric = Metric.diagonal(np.ones(target.size))
        prior = Replay(target.survey, {}, lambda r: target.continuous.join(fields_of(r, "free")))
        self._positions = prior(count, rng)
        self.log_likelihood = self._evaluate.parts(self._positions)[2]

    @np.errstate(all="ignore")
    def advance(self, parents: Any, power: float) -> None:
        self._evaluate.weights = np.array([power, 1 - power, 0.0])
        positions = self._positions[parents]
        if self._target.recentred:
            positions = self._target.recentre(positions, self._evaluate(positions)[1])
        state = [positions, *self._evaluate.parts(positions)]
        offsets, slopes = (array - array.mean(axis=0) for array in (positions, state[2]))
        self._metric = estimated(offsets, slopes, self._metric, self._target.density.work)
        for number in range(1, _MOST_MOVES + 1):
            state = self._moved(state)
            if number >= _FEWEST_MOVES and _memory(positions, state[0]) < _FORGOTTEN:
                break
        self._positions, self.log_likelihood = state[0], state[3]

    def _moved(self, state: list[Floats]) -> list[Floats]:
        (position, value, gradient, _), metric = state, self._metric
        steps = self._step * self._rng.uniform(0.3, 1.3, (len(position), 1))
        momentum = self._rng.standard_normal(position.shape)
        first_energy = 0.5 * (momentum**2).sum(axis=1) - value
        is_lost = np.zeros(len(position), bool)
        for _ in range(min(math.ceil(1.8 / self._step), _MOST_LEAPFROGS)):
            momentum = momentum + steps / 2 * metric.forces(gradient)
            position = position + steps * metric.offsets(momentum)
            value, gradient, likelihood = self._evaluate.parts(position)
            momentum = momentum + steps / 2 * metric.forces(gradient)
            is_lost |= value == -np.inf
        drop = first_energy - 0.5 * (momentum**2).sum(axis=1) + value
        is_accepted = ~is_lost & (-self._rng.exponential(size=len(drop)) < drop)
        self._step *= math.exp(1.5 * (is_accepted.mean() - 0.75))
        pairs = zip((position, value, gradient, likelihood), state, strict=True)
        return [np.where(is_accepted, new.T, old.T).T for new, old in pairs]

    def result(self, rows: Any) -> tuple[dict[str, Any], dict[str, Floats]]:
        uniforms = self._rng.random((len(rows), self._target.discrete.size))
        return self._target.draws(self._positions[rows], uniforms), self._target.survey.observed


def _memory(before: Floats, after: Floats) -> float:
    """The mean correlation, over coordinates, between particles and where they were."""
    one, other = ((array - array.mean(axis=0)) / array.std(axis=0) for array in (before, after))
    return float(np.mean(one * other))


class _Traces:
    """Whole runs of a program, moved one by one by Metropolis-Hastings."""

    def __init__(self, job: Job, count: int) -> None:
        self._program, self._rng = job.program, job.rng
        self._keep([execute(job.program, from_prior(job.rng)) for _ in range(count)])

    def _keep(self, traces: list[Any]) -> None:
        self._traces = traces
        self.log_likelihood = np.array([trace.log_likelihood for trace in traces])

    def advance(self, parents: Any, power: float) -> None:
        traces = [self._traces[parent] for parent in parents]
        for _ in range(sweep_length(traces) // 2):
            traces = [moved(self._program, trace, power, self._rng) for trace in traces]
        self._keep(traces)

    def result(self, rows: Any) -> tuple[dict[str, Any], dict[str, Floats]]:
        return stacked([self._traces[row].values for row in rows]), observed_in(self._traces)
