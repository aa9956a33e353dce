"""Warm-up: find the typical set, then learn the centring, the metric and the step size.

The chains learn together, each window's draws being centred within their own chain.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tunbridge.inference.chains import Chains, State, Stretch
from tunbridge.inference.metric import Metric, estimated, fisher_scale
from tunbridge.runtime.kernel import Floats

FEWEST_EXPLORERS = 8
_SEARCH_WINDOW, _SEARCH_DEPTH, _MOST_SEARCHES = 8, 5, 60
_FIRST_WINDOW, _GROWTH, _LAST_SHARE = 16, 1.7, 0.2
_SEARCH_GAIN, _GAIN, _FIRST_LOG_STEP = 3.0, 1.0, -1.5
_UPHEAVAL = 2.0  # a change in a log scale after which the old step size says nothing
_LOST_NATS = 15.0
_CAUTIOUS = 0.9, 0.95


class _Window(NamedTuple):
    """Indexed by chain and transition."""

    positions: Floats
    gradients: Floats
    log_densities: Floats

    @property
    def centred(self) -> tuple[Floats, Floats]:
        positions, gradients = (a - a.mean(axis=1, keepdims=True) for a in self[:2])
        return positions, gradients

    @property
    def heights(self) -> Floats:
        return self.log_densities.mean(axis=1)


@dataclass
class Warmup:
    chains: Chains
    state: State
    max_depth: int
    target_accept: float
    is_cautious: bool
    """Whether to raise `target_accept` on meeting divergences."""
    is_diagonal: bool
    n_restarted: int = 0

    @np.errstate(all="ignore")
    def run(self, length: int, n_chains: int, advance: Callable[[int], None]) -> None:
        """Search with all the chains in the state, then keep and tune `n_chains` of them."""
        if length:
            self._search()
        self.state.keep(_far_apart(self.state.positions / self.state.metric.scale, n_chains))
        last = math.ceil(_LAST_SHARE * length)
        sizes = _window_sizes(length - last)
        target = self.chains.target
        is_centred = not target.recentred
        for number, size in enumerate(sizes):
            window = self._window(size, _SEARCH_DEPTH + 1 + 2 * number, _GAIN)
            if number < len(sizes) - 1:
                self._rescue(window)
                if not is_centred:
                    precisions, window = target.centring[0], self._recentred(window)
                    is_centred = np.allclose(target.centring[0], precisions, rtol=0.05, atol=0)
            self._learn_metric(window)
            advance(size)
        if last:
            self._tune_step(last)
            advance(last)

    def _window(self, count: int, depth: int, gain: float) -> _Window:
        """While the step size is far from right, splitting its steps would only waste time."""
        limit = min(depth, self.max_depth)
        rounds = self.chains.rounds(
            self.state, count, limit, self.target_accept, gain, most_halvings=0
        )
        stretch = Stretch.joined(rounds)
        return _Window(
            stretch.positions, self.state.metric.gradients(stretch.forces), stretch["lp"]
        )

    def _search(self) -> None:
        """Take short trajectories until the chains stop climbing."""
        before, slack = np.array(-np.inf), 2 + math.sqrt(self.chains.target.size)
        for _ in range(_MOST_SEARCHES):
            window = self._window(_SEARCH_WINDOW, _SEARCH_DEPTH, _SEARCH_GAIN)
            self._learn_metric(window)
            climbs, before = window.heights - before, window.heights
            if max(np.median(climbs), climbs[before.argmax()]) < slack:
                break
        self._rescue(window)

    def _rescue(self, window: _Window) -> None:
        """Restart, from a better chain, any whose region holds next to no probability."""
        heights, state = window.heights, self.state
        margin = _LOST_NATS + 2 * math.sqrt(self.chains.target.size)
        if np.ptp(heights) < margin:
            return
        # A low region may be wide, so its height alone does not condemn it.
        masses = heights + np.log(fisher_scale(*window.centred, state.metric.scale)).sum(axis=1)
        best = heights.argmax()
        is_lost = (heights < heights[best] - margin) & (masses < masses[best] - margin)
        donors = np.resize(np.flatnonzero(~is_lost), is_lost.sum())
        for array in (state.positions, state.log_steps, *window):
            array[is_lost] = array[donors]
        self.n_restarted += len(donors)

    def _recentred(self, window: _Window) -> _Window:
        rows = self.chains.target.recentre(*map(np.concatenate, window[:2]))
        log_densities, gradients = self.chains.evaluate(rows)
        moved = _Window(*map(np.reshape, (rows, gradients, log_densities), map(np.shape, window)))
        self.state.positions = moved.positions[:, -1].copy()
        return moved

    def _learn_metric(self, window: _Window) -> None:
        state, target = self.state, self.chains.target
        offsets, slopes = (a.swapaxes(0, 1)[::-1].reshape(-1, target.size) for a in window.centred)
        work = None if self.is_diagonal else target.density.work
        metric = estimated(offsets, slopes, state.metric, work)  # the latest draws first
        if abs(np.log(metric.scale / state.metric.scale)).max() > _UPHEAVAL:
            state.log_steps = np.full(len(state.rngs), _FIRST_LOG_STEP)
        state.metric = metric

    def _tune_step(self, count: int) -> None:
        settled = slice(count // 4, None)
        for aim in (*(_CAUTIOUS if self.is_cautious else ()), None):
            rounds = self.chains.rounds(
                self.state, count, self.max_depth, self.target_accept, _GAIN, age=2
            )
            stretch = Stretch.joined(rounds)
            self.state.log_steps = stretch["log_step"][:, settled].mean(axis=1)
            if aim is None or not stretch["diverging"][:, settled].any():
                return
            self.target_accept = aim


def _far_apart(points: Floats, count: int) -> list[int]:
    """Rows chosen one by one, each farthest from the rest, so that no mode found is lost."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return chosen


def _window_sizes(total: int) -> list[int]:
    sizes, size = [], _FIRST_WINDOW
    while total > 0:
        sizes.append(size if total >= size * (1 + _GROWTH) else total)
        total, size = total - sizes[-1], int(size * _GROWTH)
    return sizes


def first_state(positions: Floats, gradients: Floats, rng: np.random.Generator) -> State:
    steepness = np.sqrt(abs(gradients).mean(axis=0)).clip(1e-10, 1e100)
    metric = Metric.diagonal(1 / steepness.clip(min=1.0))
    return State(
        positions, np.full(len(positions), _FIRST_LOG_STEP), rng.spawn(len(positions)), metric
    )
