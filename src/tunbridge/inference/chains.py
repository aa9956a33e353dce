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
from tunbridge.runtime.threads import for_each, thread_count

_MOST_HALVINGS = 5
_MOST_ROWS, _MOST_CELLS, _MOST_SPARE = 513, 2**17, 2**19
_ROUND_SECONDS = 0.3  # how long Ctrl-C and the progress bar may have to wait
_WORTH_THREADS = 6e-4  # seconds


@dataclass
class Stretch:
    """Consecutive transitions, indexed by chain and transition."""

    table: Floats
    spare_noise: Floats
    """Standard normal numbers for drawing the unknowns that were summed or integrated out."""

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

    def _run(self, rows: Floats, controls: Controls, metric: Metric) -> Floats:
        """The table for each chain's rows. A call takes as many chains as it can."""
        n_chains, period, _ = rows.shape
        is_threaded = self._seconds_each * period * n_chains > _WORTH_THREADS
        n_workers = self._n_vectorised or (thread_count() if is_threaded else 1)
        together = min(self._capacity // period, -(-n_chains // n_workers))
        groups = [np.concatenate(rows[at : at + together]) for at in range(0, n_chains, together)]
        noise = np.zeros((len(groups), *self._shape))
        for own, group in zip(noise, groups, strict=True):
            own[: len(group)] = group
        given = np.array([controls._replace(n_rows=len(g), period=period) for g in groups], float)
        shared, tables = (packed(metric), self.target.centring), []
        if self._n_vectorised:
            for start in range(0, len(groups), n_workers):
                taken = np.arange(start, start + n_workers) % len(groups)
                tables += list(self._call(noise[taken], given[taken], *shared))
        else:
            calls = range(len(groups))
            for_each(
                lambda i: self._call(noise[i], given[i], *shared), calls, tables.append, is_threaded
            )
        used = [table[: len(group)] for table, group in zip(tables, groups, strict=False)]
        return np.concatenate(used).reshape(n_chains, period, -1)

    def evaluate(self, positions: Floats) -> tuple[Floats, Floats]:
        """The log density and gradient at each row. Where either is not finite, minus infinity."""
        rows = np.column_stack([positions, np.zeros((len(positions), N_EXTRA_NOISE))])[:, None]
        table = self._run(rows, Controls(), Metric.diagonal(np.ones(self.target.size)))
        found = Stretch(table[:, 0], np.zeros(0))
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
        n_spare: int = 0,
    ) -> Iterator[Stretch]:
        """Advance every chain `count` times, some transitions at a time."""
        width, done = self._shape[1], 0
        rank = len(state.metric.basis)
        controls = Controls(
            limit=limit,
            target_accept=target_accept,
            gain=gain,
            rank=rank,
            most_halvings=most_halvings,
        )
        while done < count:
            in_time = max(int(_ROUND_SECONDS / self._seconds_each), 1)
            n = min(count - done, self._capacity - 1, in_time, 1 + _MOST_SPARE // (n_spare + 1))
            shape = n, width + n_spare
            noise = np.stack([rng.standard_normal(shape) for rng in state.rngs])
            starts = np.column_stack([state.positions, state.log_steps, state.log_steps])
            rows = np.concatenate([starts[:, None], noise[..., :width]], axis=1)
            began = time.perf_counter()
            table = self._run(rows, controls._replace(age=age + done), state.metric)
            self._seconds_each = (time.perf_counter() - began) / (n * len(rows))
            stretch = Stretch(table[:, 1:], noise[..., width:])
            state.positions = stretch.positions[:, -1].copy()
            state.log_steps = stretch["log_step"][:, -1].copy()
            done += n
            yield stretch
