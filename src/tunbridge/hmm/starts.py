"""Where Baum-Welch starts: guesses at the states of a sample of the steps.

Clustering single steps finds states that look different. States that differ only over time, as in
their spread or their mix of symbols, show in windows of steps, so the guesses try several widths.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment, quadratic_assignment

from tunbridge.data.schema import Form
from tunbridge.data.sequences import Bounds, Sequences, bounds_of, runs_of, sums_within
from tunbridge.densities.family import Family
from tunbridge.densities.seeding import as_points, fingerprints, k_means
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Shares
from tunbridge.hmm.baum_welch import Expected, Observed
from tunbridge.hmm.rules import ChainRules
from tunbridge.hmm.trellis import UNKNOWN
from tunbridge.runtime.kernel import Floats, Ints

_WINDOWS = (1, 8, 1, 64, 3, 512)
_WINDOWS_A_STATE = 4
_EXCERPTS, _LONGEST_EXCERPT = 32, 4096
_STEPS_TO_ORDER = 2**16
_DOUBT = 0.1
_FEW = 4
_EXTREME = 0.02


def sample_of(group: Observed, n_steps: int, whole: bool) -> Observed:
    """About `n_steps` steps, chosen and ordered without regard to the order of the sequences.

    Unless they are wanted `whole`, long sequences are cut into excerpts, which threads can share.
    """
    sequences, total = group.sequences, group.sequences.steps.n_rows
    order = _standard_order(group)
    firsts, lengths, owners = sequences.bounds[order], sequences.lengths[order], order
    if not whole:
        excerpt = n_steps // _EXCERPTS if total > n_steps else _LONGEST_EXCERPT
        n_pieces = -(-lengths // excerpt)
        offsets = excerpt * runs_of(0 * n_pieces, n_pieces)
        firsts, lengths, owners = (array.repeat(n_pieces) for array in (firsts, lengths, owners))
        firsts, lengths = firsts + offsets, np.minimum(lengths - offsets, excerpt)
    if total > n_steps:
        wanted = max(len(owners) * n_steps // total, 1)
        kept = (2 * np.arange(wanted) + 1) * len(owners) // (2 * wanted)
        if group.knows_states:
            kept = np.union1d(kept, _with_each_label(*group.known_within(firsts, lengths)))
        firsts, lengths, owners = firsts[kept], lengths[kept], owners[kept]
    steps = runs_of(firsts, lengths)
    numbers = None if sequences.numbers is None else np.asarray(sequences.numbers)[owners]
    sample = Sequences(sequences.steps.take(steps), bounds_of(lengths), numbers)
    return Observed(sample, group.weights[owners], group.known_at(steps))


def _with_each_label(excerpts: NDArray[Any], states: NDArray[Any]) -> NDArray[Any]:
    """A few of the excerpts in which each state is known, so that a rare label is not left out."""
    return np.concatenate([np.sort(excerpts[states == own])[:_FEW] for own in np.unique(states)])


def _standard_order(group: Observed) -> NDArray[np.intp]:
    """The sequences that have steps, by length and then by a fingerprint of how they begin."""
    sequences = group.sequences
    filled = np.flatnonzero(sequences.lengths)
    if len(filled) == 1:
        return filled
    lengths = sequences.lengths[filled]
    heads = np.minimum(lengths, max(min(_STEPS_TO_ORDER // len(filled), 64), 1))
    steps = sequences.steps.take(runs_of(sequences.bounds[filled], heads))
    prints = fingerprints(Training.ungrouped(steps, np.ones(steps.n_rows)))(steps)
    prints *= 1 + np.sqrt(runs_of(0 * heads, heads))
    return filled[np.lexsort([sums_within(bounds_of(heads), prints).round(9), lengths])]


class Guesses:
    """Statistics from which to estimate first models of a sample."""

    def __init__(self, sample: Observed, family: Family, rules: ChainRules) -> None:
        self.sample, self.family, self.rules = sample, family, rules
        self._steps, self._weights = sample.sequences.steps, sample.step_weights
        self._lengths = sample.sequences.lengths
        self._times = runs_of(0 * self._lengths, self._lengths)
        self._forms = {part.form for part in self._steps.schema.parts}

    def distinct(self, size: int, n_tries: int, rng: np.random.Generator) -> list[Expected]:
        found: dict[bytes, Expected] = {}
        for states in islice(self._paths(size, rng), n_tries):
            moves = self.sample.counted(states, size)[1]
            key = (np.sort(moves, axis=None) if self.rules.states_are_alike else moves).tobytes()
            found[key] = found.get(key) or self.of_path(states, size, rng)
        return list(found.values())

    def of_path(self, states: Ints, size: int, rng: np.random.Generator) -> Expected:
        starts, moves = self.sample.counted(states, size)
        spare = _DOUBT * (moves.sum(axis=1) - moves.diagonal() + self._weights.mean())
        starts, moves = starts + starts.sum() / size, moves + spare[:, None] / size
        return Expected(0.0, starts, moves, self.emitted(states, size, rng))

    def _paths(self, size: int, rng: np.random.Generator) -> Iterator[Ints]:
        known, outline = self.sample.known, self.rules.outline(size).transition
        if known is not None and len(np.unique(known[known != UNKNOWN])) == size:
            yield known
        one_way = not np.tril(outline, -1).any()
        widths = [w for w in _WINDOWS if w == 1 or self._suits_window(w, size)]
        if self._forms == {Form.CODES} and len(widths) > 2:
            widths = widths[1:] + widths[:1]  # one label says little about a state
        for attempt in count():
            if one_way and attempt % 2 == 0:
                states = self._segments(size, rng if attempt else None)
            else:
                turn = attempt // (1 + one_way)
                states = self._clusters(
                    size, widths[turn % len(widths)], turn % 6 in (1, 2, 3), rng
                )
                states = self._matched(states, size, rng)
            yield states if known is None else np.where(known == UNKNOWN, states, known)

    def _suits_window(self, width: int, size: int) -> bool:
        return width < self._lengths.max() and width * size * _WINDOWS_A_STATE <= len(self._times)

    def _segments(self, size: int, rng: np.random.Generator | None) -> Ints:
        """Every sequence goes through the states in order: evenly, or at random shares of it."""
        shares = np.full(size, 1 / size) if rng is None else rng.dirichlet(np.full(size, 2.0))
        progress = (self._times + 0.5) / self._lengths.repeat(self._lengths)
        return np.searchsorted(np.cumsum(shares)[:-1], progress).astype(np.int32)

    @cached_property
    def _points(self) -> Floats:
        return as_points(self._steps, self._weights)

    @cached_property
    def _tamed(self) -> Floats:
        """With the extremes drawn in, so that no outlier takes a cluster for itself."""
        return self._points.clip(*np.quantile(self._points, [_EXTREME, 1 - _EXTREME], axis=0))

    def features(self, bounds: Bounds, tamed: bool = False) -> tuple[Floats, Floats]:
        """Windows of steps as points for k-means, and their weights."""
        sizes = np.diff(bounds)
        points = self._tamed if tamed and Form.REALS in self._forms else self._points
        if len(sizes) == len(self._weights):
            return points, self._weights
        features = sums_within(bounds, points) / sizes[:, None]
        if Form.REALS in self._forms:
            spreads = np.abs(points - features.repeat(sizes, axis=0))
            # The spread of a window is about half as noisy as its mean.
            features = np.hstack([features, 2 * sums_within(bounds, spreads) / sizes[:, None]])
        return features, sums_within(bounds, self._weights)

    def _clusters(self, size: int, width: int, tamed: bool, rng: np.random.Generator) -> Ints:
        bounds = np.append(np.flatnonzero(self._times % width == 0), len(self._times))
        return k_means(*self.features(bounds, tamed), size, rng).repeat(np.diff(bounds))

    def _matched(self, clusters: Ints, size: int, rng: np.random.Generator) -> Ints:
        """Number the clusters to agree with the known states, or else with the given chain."""
        known = self.sample.known
        if known is not None:
            agreement = np.zeros((size, size + 1))
            np.add.at(agreement, (clusters, known), 1)
            states = linear_sum_assignment(agreement[:, :size], maximize=True)[1]
        elif self.rules.states_are_alike or size == 1:
            return clusters
        else:
            moves = self.sample.counted(clusters, size)[1]
            gains = np.log(self.rules.outline(size).transition + _DOUBT / size)
            options = {"maximize": True, "P0": "randomized", "rng": rng}
            states = quadratic_assignment(moves / max(moves.sum(), 1e-300), gains, options=options)
            states = states.col_ind
        return states.astype(np.int32)[clusters]

    def emitted(self, states: Ints, size: int, rng: np.random.Generator) -> Any:
        rows = np.flatnonzero(states != UNKNOWN)
        steps, weights = self._steps.take(rows), self._weights[rows]
        states = states[rows].astype(np.int32)
        statistics = self.family.start(Training(steps, states, weights, size), rng)
        if self._forms <= {Form.REALS}:
            return statistics
        # EM cannot raise a chance from 0, so every state gets a little of every step.
        shares = (_DOUBT / size + (1 - _DOUBT) * (states == np.arange(size)[:, None])) * weights
        return self.family.summarise(steps, Shares(shares), self.family.estimate(statistics))
