"""Trees that take up what linear a and b leave, as many as held-out rows bear out."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.threads import in_parallel
from tunbridge.survival.lifetimes import Lifetimes
from tunbridge.survival.linear import likelihoods
from tunbridge.survival.trees import MOST_BINS, N_LEAVES, Forest, grow

_RATE, _MOST_TREES, _PATIENCE = 0.1, 1000, 20
_N_FOLDS, _ENOUGH_HELD_OUT = 4, 10_000
_SHARE_A_TREE, _MOST_ROWS_A_TREE = 0.6, 2**15


class _Booster:
    """Rows are put in an order of their own, so that the order they came in changes nothing."""

    def __init__(self, values: Floats, logs: Floats, lifetimes: Lifetimes, seed: int) -> None:
        odds = (logs[:, 0] - logs[:, 1]).round(6)
        order = np.lexsort((odds, lifetimes.durations, lifetimes.events))
        # Folds dealt from sorted rows would mirror each other, and so bear out mere noise.
        order = np.random.default_rng(seed).permutation(order)
        self._values, self._logs, self._seed = values[order], logs[order], seed
        self.lifetimes = lifetimes.take(order)
        self._thresholds = np.full((values.shape[1], MOST_BINS), np.inf)
        self._bins = np.empty(values.shape, np.int32)
        for j, column in enumerate(self._values.T):
            own = _thresholds(column[:: 1 + len(column) // _MOST_ROWS_A_TREE])
            self._thresholds[j, : len(own)], self._bins[:, j] = own, own.searchsorted(column)
        self._n_bins = 1 + np.isfinite(self._thresholds).sum(axis=1, dtype=np.int32)

    def trees(self, rows: Ints) -> Iterator[Forest]:
        rng, logs = np.random.default_rng(self._seed), self._logs.copy()
        n_chosen = min(round(_SHARE_A_TREE * len(rows)), _MOST_ROWS_A_TREE)
        while True:
            chosen = np.sort(rng.choice(rows, n_chosen, replace=False, shuffle=False))
            own = self.lifetimes.take(chosen)
            _, a, b, *_ = likelihoods(logs[chosen], own)
            terms = np.column_stack([np.ones(len(own)), a, b, a * a, a * b, b * b])
            terms *= own.weights[:, None]
            features, cuts = np.empty((2, N_LEAVES - 1), np.int32)
            leaves = np.empty((N_LEAVES, 2))
            grow(self._bins, self._n_bins, chosen, terms, features, cuts, leaves)
            tree = Forest(
                features[None], self._thresholds[features, cuts][None], _RATE * leaves[None]
            )
            tree.add_to(logs, self._values)
            yield tree

    def held_out_scores(self, fold: int) -> Iterator[float]:
        """With no trees, and after each."""
        rows = np.arange(len(self.lifetimes), dtype=np.int32)
        held = rows[fold::_N_FOLDS]
        held = held[:: 1 + len(held) // _MOST_ROWS_A_TREE]
        values, logs, own = self._values[held], self._logs[held], self.lifetimes.take(held)
        trees = self.trees(np.delete(rows, held))
        while True:
            yield float(likelihoods(logs, own)[0] @ own.weights)
            next(trees).add_to(logs, values)


def _thresholds(column: Floats) -> Floats:
    """Halfway between neighbouring values, at about equal shares of the rows."""
    distinct, counts = np.unique(column.round(9), return_counts=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > MOST_BINS:
        shares = np.arange(1, MOST_BINS) * len(column) / MOST_BINS
        below = np.unique(np.minimum(counts.cumsum().searchsorted(shares), len(distinct) - 2))
    return (distinct[below] + distinct[below + 1]) / 2


def boost(
    values: Floats, logs: Floats, lifetimes: Lifetimes, seed: int, step_done: Callable[[], None]
) -> Forest | None:
    """None if no number of trees does better on held-out rows than `logs` alone."""
    booster = _Booster(values, logs, lifetimes, seed)
    n_folds = min(_N_FOLDS, 1 + _N_FOLDS * _ENOUGH_HELD_OUT // len(lifetimes))
    folds, scores = [booster.held_out_scores(fold) for fold in range(n_folds)], np.zeros(0)
    while len(scores) <= min(int(np.argmax([*scores, -np.inf])) + _PATIENCE, _MOST_TREES):
        more = in_parallel(lambda fold: list(islice(fold, _PATIENCE // 2)), folds)
        scores = np.append(scores, np.sum(more, axis=0))
        step_done()
    rows = np.arange(len(lifetimes), dtype=np.int32)
    trees = [vars(tree).values() for tree in islice(booster.trees(rows), int(scores.argmax()))]
    return Forest(*map(np.concatenate, zip(*trees, strict=True))) if trees else None
