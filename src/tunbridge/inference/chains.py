"""Hamiltonian chains on the host: their state, and the blocks that advance them."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunbridge.inference.block import (
    N_EXTRA_NOISE,
    STATISTICS,
    Controls,
    packed,
    run_block,
    run_blocks,
)
from tunbridge.inference.metric import Metric
from tunbridge.programs.compiling import compiled
from tunbridge.programs.target import Target
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each

_MOST_HALVINGS = 5
_MOST_ROWS, _MOST_CELLS = 257, 2**17
_ROUND_SECONDS = 0.3  # how long Ctrl-C and the progress bar may have to wait
_WORTH_THREADS = 5e-4


@dataclass
class Stretch:
    """Consecutive transitions, indexed by chain and transition."""

    table: Floats
    spare_noise: Floats
    """Standard normal numbers for drawing the discrete unknowns."""

    @classmethod
    def joined(cls, parts: Iterable["Stretch"]) -> "Stretch":
        tables, noises = zip(*((part.table, part.spare_noise) for part in parts), strict=True)
        return cls(np.concatenate(tables, axis=1), np.concatenate(noises, axis=1))

    @property
    def positions(self) -> Floats:
        return self.table[..., : (self.table.shape[-1] - len(STATISTICS)) // 2]

    @property
    def forces(self) -> Floats:
        return self.table[..., self.positions.shape[-1] : -len(STATISTICS)]

    def __getitem__(self, statistic: str) -> Floats:
        return self.table[..., STATISTICS.index(statistic) - len(STATISTICS)]


@dataclass
class State:
    positions: Floats
    log_steps: Floats
    rngs: list[np.random.Generator]
    metric: Metric

    def keep(self, chains: list[int]) -> None:
        self.positions, self.log_steps = self.positions[chains], self.log_steps[chains]
        self.rngs = [self.rngs[chain] for chain in chains]


class Chains:
    """A chain's path depends on its random numbers alone: not on threads, nor on block sizes."""

    def __init__(
        self, target: Target, transition: Callable[..., Any], setting: int, n_vectorised: int = 0
    ) -> None:
        self.target, self._n_vectorised = target, n_vectorised
        self._capacity = min(max(_MOST_CELLS // target.size, 5), _MOST_ROWS)
        self._seconds_each = 1e-8 * target.density.work  # a guess, until a transition is timed
        self._shape = self._capacity, target.size + N_EXTRA_NOISE
        leading = (n_vectorised,) if n_vectorised else ()
        self._call = compiled(
            run_blocks if n_vectorised else run_block,
            target.density.pick(lambda outputs: outputs["total"]),
            np.zeros(leading + self._shape),
            np.zeros((*leading, len(Controls._fields))),
            packed(Metric.diagonal(np.ones(target.size))),
            target.centring,
            settings=(transition, setting),
            is_loop=not n_vectorised,
        )

    def _run(self, noise: Floats, controls: Floats, metric: Metric, n_rows: int) -> Floats:
        shared, tables = (packed(metric), self.target.centring), []
        if self._n_vectorised:
            for start in range(0, len(noise), self._n_vectorised):
                taken = np.arange(start, start + self._n_vectorised) % len(noise)
                tables += list(self._call(noise[taken], controls[taken], *shared)[:, :n_rows])
        else:
            for_each(
                lambda chain: self._call(noise[chain], controls[chain], *shared)[:n_rows],
                range(len(noise)),
                tables.append,
                threaded=self._seconds_each * n_rows > _WORTH_THREADS,
            )
        return np.stack(tables[: len(noise)])

    def evaluate(self, positions: Floats) -> tuple[Floats, Floats]:
        """The log density and gradient at each row. Where either is not finite, minus infinity."""
        tables, unit = [], Metric.diagonal(np.ones(self.target.size))
        for start in range(0, len(positions), self._capacity):
            rows, noise = positions[start : start + self._capacity], np.zeros((1, *self._shape))
            noise[0, : len(rows), :-N_EXTRA_NOISE] = rows
            controls = np.array([Controls(len(rows), len(rows))], float)
            tables.append(self._run(noise, controls, unit, len(rows))[0])
        found = Stretch(np.concatenate(tables), np.zeros(0))
        return found["lp"], found.forces

    def rounds(
        self,
        state: State,
        count: int,
        limit: int,
        target_accept: float = 0.0,
        gain: float = 0.0,
        age: int = 0,
        most_halvings: int = _MOST_HALVINGS,
    ) -> Iterator[Stretch]:
        """Advance every chain `count` times, some transitions at a time."""
        size, done = self.target.size, 0
        noise = np.zeros((len(state.rngs), *self._shape))
        while done < count:
            in_time = max(int(_ROUND_SECONDS / self._seconds_each), 1)
            n = min(count - done, self._capacity - 1, in_time)
            width = self._shape[1] + self.target.discrete.size
            fresh = np.stack([rng.standard_normal((n, width)) for rng in state.rngs])
            noise[:, 0, :size], noise[:, 1 : n + 1] = state.positions, fresh[..., : self._shape[1]]
            rank = len(state.metric.basis)
            controls = [
                Controls(
                    1, n + 1, log_step, limit, target_accept, gain, age + done, rank, most_halvings
                )
                for log_step in state.log_steps
            ]
            start = time.perf_counter()
            table = self._run(noise, np.array(controls, float), state.metric, n + 1)
            self._seconds_each = (time.perf_counter() - start) / (n * len(noise))
            stretch = Stretch(table[:, 1:], fresh[..., self._shape[1] :])
            state.positions = stretch.positions[:, -1].copy()
            state.log_steps = stretch["log_step"][:, -1].copy()
            done += n
            yield stretch
