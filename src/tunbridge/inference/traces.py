"""Metropolis-Hastings on whole runs of a program, whose variables may come and go."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.inference.job import OTHER_PROGRAM, Job, Result, for_actual_numbers, resumed
from tunbridge.programs.program import Program
from tunbridge.programs.untraced import Address, Trace, execute, from_prior, stacked
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

_RESTART_SHARE = 0.1
_WALK_SHARE, _WALK_DECADES = 0.6, (-2.5, 0.2)
_MOST_STARTS = 20_000
_FEWEST_MOVES, _MOST_MOVES = 6, 60


class _Proposal:
    """Changes one cell of one choice, keeps the others that still apply, and draws any new ones."""

    def __init__(self, old: Trace, rng: np.random.Generator) -> None:
        self._old, self._rng, self._fresh = old, rng, from_prior(rng)
        self._changed = list(old.choices)[rng.integers(len(old.choices))]
        self.rescored: list[Address] = []

    def __call__(self, address: Address, distribution: Distribution, batch: Shape) -> Array:
        old, support = self._old.choices.get(address), distribution.support
        shape = batch + distribution.event_shape
        if old is None or (old.value.shape, old.is_discrete) != (shape, support.discrete):
            return self._fresh(address, distribution, batch)
        if address != self._changed or not old.value.size:
            self.rescored.append(address)
            return old.value
        value, drawn = old.value.copy(), self._fresh(address, distribution, batch)
        can_walk = support.form in ("box", "ordered") and (
            not support.discrete or support.high is None
        )
        if can_walk and self._rng.random() < _WALK_SHARE:
            # The gap between two draws gives the units, and does not depend on the present value.
            cell = tuple(self._rng.integers(size) for size in shape)
            gap = np.asarray(drawn - self._fresh(address, distribution, batch))[cell]
            step = gap * 10 ** self._rng.uniform(*_WALK_DECADES)
            value[cell] += np.sign(step) * np.ceil(abs(step)) if support.discrete else step
            self.rescored.append(address)
        else:
            cell = tuple(self._rng.integers(size) for size in batch)
            value[cell] = np.asarray(drawn)[cell]
        return value


def moved(program: Program, old: Trace, power: float, rng: np.random.Generator) -> Trace:
    """One step that leaves the prior times the likelihood to `power` unchanged."""
    log_ratio = 0.0
    if not old.choices or rng.random() < _RESTART_SHARE:
        new = execute(program, from_prior(rng))
    else:
        new = execute(program, proposal := _Proposal(old, rng))
        if new.log_likelihood == -math.inf:
            return old
        log_ratio = math.log(len(old.choices) / len(new.choices)) + sum(
            new.choices[address].log_prob - old.choices[address].log_prob
            for address in proposal.rescored
        )
    log_ratio += power * (new.log_likelihood - old.log_likelihood)
    return new if -rng.exponential() < log_ratio else old


def sweep_length(traces: Sequence[Trace]) -> int:
    """Enough steps to visit each cell about twice."""
    cells = np.mean([sum(c.value.size for c in trace.choices.values()) for trace in traces])
    return int(np.clip(2 * cells, _FEWEST_MOVES, _MOST_MOVES))


def observed_in(traces: Sequence[Trace]) -> dict[str, Floats]:
    """The data, as the fullest of the first few runs met them."""
    fullest = max(traces[:100], key=lambda trace: len(trace.observed))
    found = stacked([fullest.observed])
    return {name: data[0] for name, data in found.items() if not np.isnan(data).all()}


def metropolis(job: Job, *, warmup: int = 300, thin: int | None = None) -> Result:
    warmup = whole_number("warmup", warmup, least=0)
    job.program, rngs = for_actual_numbers(job.program), job.rng.spawn(job.chains)
    with job.phase("warmup", warmup) as advance:
        traces = [_possible_run(job.program, rng) for rng in rngs]
        length = sweep_length(traces) if thin is None else whole_number("thin", thin)
        for _ in range(warmup):
            traces = _swept(job.program, traces, length, rngs)
            advance()
    return _sampled(job, traces, rngs, sweep_length(traces) if thin is None else length)


def continued(job: Job, sampler: dict[str, Any]) -> Result:
    job.program = for_actual_numbers(job.program)
    try:
        traces = [
            execute(job.program, lambda at, *_, own=own: own[at]) for own in sampler["choices"]
        ]
    except KeyError:
        raise InputError(OTHER_PROGRAM) from None
    return _sampled(job, traces, [resumed(state) for state in sampler["rngs"]], sampler["thin"])


def _possible_run(program: Program, rng: np.random.Generator) -> Trace:
    for _ in range(_MOST_STARTS):
        trace = execute(program, from_prior(rng))
        if trace.log_likelihood > -math.inf:
            return trace
    raise InputError(
        f"The observations have probability 0 in {_MOST_STARTS:,} runs from the prior."
    )


def _swept(
    program: Program, traces: list[Trace], length: int, rngs: list[np.random.Generator]
) -> list[Trace]:
    for _ in range(length):
        traces = [moved(program, t, 1.0, rng) for t, rng in zip(traces, rngs, strict=True)]
    return traces


def _sampled(job: Job, traces: list[Trace], rngs: list[np.random.Generator], thin: int) -> Result:
    kept = []
    try:
        with job.phase("sampling", job.draws) as advance:
            for _ in range(job.draws):
                traces = _swept(job.program, traces, thin, rngs)
                kept.append([(t.values, t.log_prior + t.log_likelihood) for t in traces])
                advance()
    except KeyboardInterrupt:
        if not kept:
            raise
    values, heights = zip(
        *(draw for chain in zip(*kept, strict=True) for draw in chain), strict=True
    )
    sampler = {
        "kind": "mh",
        "thin": thin,
        "choices": [{at: choice.value for at, choice in t.choices.items()} for t in traces],
        "rngs": [rng.bit_generator.state for rng in rngs],
    }
    stats = job.by_chain({"lp": np.array(heights)})
    return Result(job.by_chain(stacked(values)), observed_in(traces), {}, stats, sampler=sampler)
