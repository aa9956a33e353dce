"""Particles that can be resampled and moved, for tempering."""

import math
from typing import Any, Protocol

import numpy as np

from tunbridge.inference.evaluator import Evaluator
from tunbridge.inference.importance import require_whole_events
from tunbridge.inference.metric import Metric, estimated
from tunbridge.inference.traces import moved, observed_in, sweep_length
from tunbridge.posterior.origin import Draws
from tunbridge.programs.program import Program
from tunbridge.programs.replay import Replay
from tunbridge.programs.target import Target
from tunbridge.programs.traced import fields_of
from tunbridge.programs.untraced import execute, from_prior, stacked
from tunbridge.runtime.kernel import Floats

_FEWEST_MOVES, _MOST_MOVES, _LEAPFROGS = 3, 40, 8
_ACCEPTED_WHEN_LONG = 0.6
_FORGOTTEN = 0.1  # the correlation with their start at which particles have moved enough


class Population(Protocol):
    log_likelihood: Floats

    def advance(self, parents: Any, power: float) -> None:
        """Replace the particles by copies of `parents`, and move them under this power."""

    def result(self) -> tuple[Draws, dict[str, Floats]]:
        """The variables of the particles, and the data."""


class Positions:
    """Particles of a target, moved all together by Hamiltonian Monte Carlo."""

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        require_whole_events(target.survey)
        target.centring = np.zeros_like(target.centring)
        self._target, self._rng, self._step = target, rng, target.size**-0.25
        self._evaluate = Evaluator(target, most=250)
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
        before = np.column_stack([positions, state[1], state[3]])
        for number in range(1, _MOST_MOVES + 1):
            state = self._moved(state)
            after = np.column_stack([state[0], state[1], state[3]])
            if number >= _FEWEST_MOVES and _memory(before, after) < _FORGOTTEN:
                break
        self._positions, self.log_likelihood = state[0], state[3]

    def _moved(self, state: list[Floats]) -> list[Floats]:
        (position, value, gradient, _), metric = state, self._metric
        # Some steps are far shorter than the rest, for the particles in a narrow neck.
        shortness = self._rng.random((len(position), 1)) ** 2
        steps = self._step * 10 ** (-2 * shortness)
        momentum = self._rng.standard_normal(position.shape)
        first_energy = 0.5 * (momentum**2).sum(axis=1) - value
        is_lost = np.zeros(len(position), bool)
        for _ in range(_LEAPFROGS):
            momentum = momentum + steps / 2 * metric.forces(gradient)
            position = position + steps * metric.offsets(momentum)
            value, gradient, likelihood = self._evaluate.parts(position)
            momentum = momentum + steps / 2 * metric.forces(gradient)
            is_lost |= value == -np.inf
        drop = first_energy - 0.5 * (momentum**2).sum(axis=1) + value
        is_accepted = ~is_lost & (-self._rng.exponential(size=len(drop)) < drop)
        is_long = shortness[:, 0] <= np.quantile(shortness, 0.3)
        self._step *= math.exp(1.5 * (is_accepted[is_long].mean() - _ACCEPTED_WHEN_LONG))
        pairs = zip((position, value, gradient, likelihood), state, strict=True)
        return [np.where(is_accepted, new.T, old.T).T for new, old in pairs]

    def result(self) -> tuple[Draws, dict[str, Floats]]:
        noise = self._rng.standard_normal((len(self._positions), self._target.n_removed))
        return self._target.draws(self._positions, noise), self._target.survey.observed


def _memory(before: Floats, after: Floats) -> float:
    """The highest correlation, beyond chance, between a column and what it was."""
    one, other = ((array - array.mean(axis=0)) / array.std(axis=0) for array in (before, after))
    chance = math.sqrt(2 * math.log(before.shape[1]) / len(before))
    return float(np.fmax.reduce(np.mean(one * other, axis=0))) - chance


class Traces:
    """Whole runs of a program, moved one by one by Metropolis-Hastings."""

    def __init__(self, program: Program, count: int, rng: np.random.Generator) -> None:
        self._program, self._rng = program, rng
        self._keep([execute(program, from_prior(rng)) for _ in range(count)])

    def _keep(self, traces: list[Any]) -> None:
        self._traces = traces
        self.log_likelihood = np.array([trace.log_likelihood for trace in traces])

    def advance(self, parents: Any, power: float) -> None:
        traces = [self._traces[parent] for parent in parents]
        for _ in range(sweep_length(traces) // 2):
            traces = [moved(self._program, trace, power, self._rng) for trace in traces]
        self._keep(traces)

    def result(self) -> tuple[Draws, dict[str, Floats]]:
        return stacked([trace.values for trace in self._traces]), observed_in(self._traces)
