"""Warm-up: find the typical set, then learn the centring, the metric and the step size.

The chains learn together, each window's draws being centred within their own chain.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tunbridge.inference.chains import MOST_HALVINGS, Chains, State, Stretch
from tunbridge.inference.metric import Metric, estimated, fisher_scale
from tunbridge.runtime.kernel import Floats

FEWEST_EXPLORERS = 8
_SEARCH_WINDOW, _SEARCH_DEPTH, _MOST_SEARCHES = 8, 5, 60
_FIRST_WINDOW, _GROWTH, _LAST_SHARE = 16, 1.7, 0.2
_LOST_NATS = 15.0
_CAUTIOUS = 0.9, 0.95


class _Window(NamedTuple):
    stretch: Stretch
    gradients: Floats

    @property
    def centred(self) -> tuple[Floats, Floats]:
        positions, gradients = self.stretch.positions, self.gradients
        return positions - positions.mean(axis=1)[:, None], gradients - gradients.mean(axis=1)[
            :, None
        ]


@dataclass
class Warmup:
    chains: Chains
    state: State
    max_depth: int
    target_accept: float
    is_cautious: bool
    """Whether to raise `target_accept` on meeting divergences."""
    is_diagonal: bool
    advance: Callable[[int], None]
    n_restarted: int = 0

    def run(self, length: int, n_chains: int) -> None:
        """Search with all the chains in the state, and tune the first `n_chains`."""
        if length:
            self._search()
        state = self.state
        state.positions, state.log_steps = state.positions[:n_chains], state.log_steps[:n_chains]
        state.rngs = state.rngs[:n_chains]
        last = math.ceil(_LAST_SHARE * length)
        sizes = _window_sizes(length - last)
        for number, size in enumerate(sizes):
            window = self._window(size, min(self.max_depth, _SEARCH_DEPTH + 1 + 2 * number), 1.0)
            self.advance(size)
            if number < len(sizes) - 1:
                self._rescue(window)
            if self.chains.target.recentred and number < min(len(sizes) - 1, 2):
                window = self._recentred(window)
            self._learn_metric(window)
        if last:
            self._tune_step(last)
            self.advance(last)

    def _window(
        self, count: int, limit: int, gain: float, age: int = 0, most_halvings: int = 0
    ) -> _Window:
        rounds = self.chains.rounds(
            self.state, count, limit, self.target_accept, gain, age, most_halvings
        )
        stretch = Stretch(np.concatenate([r.table for r in rounds], axis=1), np.zeros(0))
        with np.errstate(all="ignore"):
            return _Window(stretch, self.state.metric.gradients(stretch.forces))

    def _search(self) -> None:
        """Take short trajectories until the chains stop climbing."""
        before = -np.inf
        for _ in range(_MOST_SEARCHES):
            window = self._window(_SEARCH_WINDOW, min(self.max_depth, _SEARCH_DEPTH), 3.0)
            self._learn_metric(window)
            heights = window.stretch["lp"].mean(axis=1)
            climbs, before = heights - before, heights
            slack = 2 + math.sqrt(self.chains.target.size)
            if max(np.median(climbs), climbs[heights.argmax()]) < slack:
                break
        self._rescue(window)

    def _rescue(self, window: _Window) -> None:
        """Restart, from a better chain, any whose region holds next to no probability."""
        heights = window.stretch["lp"].mean(axis=1)
        margin = _LOST_NATS + 2 * math.sqrt(self.chains.target.size)
        if np.ptp(heights) < margin:
            return
        # A low region may be wide, so its height alone does not condemn it.
        scales = fisher_scale(*window.centred, self.state.metric.scale)
        masses, best = heights + np.log(scales).sum(axis=1), heights.argmax()
        is_lost = (heights < heights[best] - margin) & (masses < masses[best] - margin)
        donors = np.resize(np.flatnonzero(~is_lost), is_lost.sum())
        for array in (
            self.state.positions,
            self.state.log_steps,
            window.stretch.table,
            window.gradients,
        ):
            array[is_lost] = array[donors]
        self.n_restarted += len(donors)

    def _recentred(self, window: _Window) -> _Window:
        shape, table = window.gradients.shape, window.stretch.table.copy()
        flat = (
            array.reshape(-1, shape[-1]) for array in (window.stretch.positions, window.gradients)
        )
        positions = self.chains.target.recentre(*flat)
        table[..., : shape[-1]] = positions.reshape(shape)
        self.state.positions = table[:, -1, : shape[-1]].copy()
        return _Window(
            Stretch(table, np.zeros(0)), self.chains.evaluate(positions)[1].reshape(shape)
        )

    @np.errstate(all="ignore")
    def _learn_metric(self, window: _Window) -> None:
        state, size = self.state, self.chains.target.size
        # Time runs backwards along the rows, so that the latest draws come first.
        offsets, slopes = (
            array[:, ::-1].swapaxes(0, 1).reshape(-1, size) for array in window.centred
        )
        work = None if self.is_diagonal else self.chains.target.density.work
        metric = estimated(offsets, slopes, state.metric, work)
        if metric.log_volume != state.metric.log_volume:
            # The old step size says little about a metric that has changed much.
            change = abs(np.log(metric.scale / state.metric.scale)).max()
            state.log_steps = np.full(len(state.rngs), -1.5) if change > 2 else state.log_steps
        state.metric = metric

    def _tune_step(self, count: int) -> None:
        for aim in (*(_CAUTIOUS if self.is_cautious else ()), None):
            stretch = self._window(count, self.max_depth, 1.2, 3, MOST_HALVINGS).stretch
            settled = slice(count // 4, None)
            self.state.log_steps = stretch["log_step"][:, settled].mean(axis=1)
            if aim is None or not stretch["diverging"][:, settled].any():
                return
            self.target_accept = aim


def _window_sizes(total: int) -> list[int]:
    sizes, size = [], _FIRST_WINDOW
    while total > 0:
        sizes.append(size if total >= size * (1 + _GROWTH) else total)
        total, size = total - sizes[-1], int(size * _GROWTH)
    return sizes


def first_state(positions: Floats, gradients: Floats, rng: np.random.Generator) -> State:
    steepness = np.sqrt(abs(gradients).mean(axis=0)).clip(1e-10, 1e100)
    metric = Metric.diagonal(1 / steepness.clip(min=1.0))
    return State(positions, np.full(len(positions), -1.5), rng.spawn(len(positions)), metric)
