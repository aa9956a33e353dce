"""From a random start to settled topics.

Plain Gibbs sampling sticks where one topic holds two themes and another theme has two topics, and
rare words are slow to change topic. So a run starts with spare topics and a smoother prior, and
sheds both; a prior that adds topics on trial has that done again. It then sweeps in rounds until
the log joint stops rising, and averages the last round.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tunbridge.runtime.kernel import Floats, Longs, Singles
from tunbridge.runtime.threads import single_threaded_blas
from tunbridge.topics.chain import Chain
from tunbridge.topics.merging import merge
from tunbridge.topics.tiles import Tiles

START_ALPHA, START_ETA = 0.1, 0.01
_SWEEPS_AN_UPDATE = 5
_ROUNDS_OF_WARMING, _SWEEPS_A_TRIAL, _SWEEPS_A_FIT = 2, 40, 20
_LEAST_ROUND, _MOST_ROUND, _TOKENS_IN_A_ROUND = 20, 60, 5_000_000
_MOST_SPARES = 50


class Pace(NamedTuple):
    max_iter: int
    tol: float
    rng: np.random.Generator
    advance: Callable[[], None]


class Outcome(NamedTuple):
    counts: Singles  # words by topics
    alpha: Floats
    eta: float
    n_sweeps: int
    converged: bool

    def largest_first(self, start: int = 0) -> Longs:
        """The order of the topics from `start` on."""
        return np.argsort(-self.counts[:, start:].sum(axis=0), kind="stable")


class Prior(ABC):
    """What a model believes about the number of topics, and about their shares of a document."""

    least_eta = 0.0
    """Of a learned `eta`, for as long as topics are split and merged in bulk."""

    @abstractmethod
    def start(self, tiles: Tiles) -> Floats:
        """The first `alpha`, spare topics included."""

    @abstractmethod
    def update(self, chain: Chain) -> None:
        """Set `chain.alpha` from the counts."""

    @abstractmethod
    def shed(self, chain: Chain) -> bool:
        """Merge some topics. Returns whether more must go."""

    def grow(self, chain: Chain) -> bool:
        """Add topics on trial. Returns whether it did."""
        return False

    def prune(self, chain: Chain, fit: Callable[[], float]) -> None:
        """`fit` lets the chain settle and says how well it predicts. It may be called twice."""
        return

    def between_rounds(self, chain: Chain) -> None:
        return


@dataclass
class FixedNumber(Prior):
    n_topics: int
    alpha: Floats | None  # None if it is learned

    def start(self, tiles: Tiles) -> Floats:
        spares = min(self.n_topics // 2 + 5, _MOST_SPARES)
        own = np.full(self.n_topics, START_ALPHA) if self.alpha is None else self.alpha
        return np.append(own, np.full(spares, own.mean()))

    def update(self, chain: Chain) -> None:
        if self.alpha is None:
            few = len(chain.by_document) <= self.n_topics  # too few to tell topics' weights apart
            chain.alpha = chain.documents().refined(chain.alpha, symmetric=few)

    def shed(self, chain: Chain) -> bool:
        if spares := len(chain.alpha) - self.n_topics:
            merge(chain, -(-2 * spares // 3))
            if self.alpha is not None:
                chain.alpha = self.start(chain.tiles)[: len(chain.alpha)]
        return len(chain.alpha) > self.n_topics


def sample_topics(
    tiles: Tiles, prior: Prior, eta: float | None, pace: Pace, seeds: Sequence[Longs] = ()
) -> Outcome:
    """`eta` is learned if it is None."""
    n_tokens, n_words = len(tiles.words), len(tiles.columns)
    chain = Chain(tiles, prior.start(tiles), eta or START_ETA, pace.rng, seeds)
    length = int(np.clip(_TOKENS_IN_A_ROUND // n_tokens, _LEAST_ROUND, _MOST_ROUND))
    most_warming, cold, done = 2 * pace.max_iter // 3, chain.eta, 0

    def step(heat: float = 0.0, smooth: float = 0.0, least: float = 0.0) -> float:
        nonlocal cold, done
        done += 1
        chain.eta = max(cold * max(smooth / cold, 1) ** heat, least)
        score = chain.sweep()
        if done % _SWEEPS_AN_UPDATE == 0:
            prior.update(chain)
            if eta is None and heat < 0.5:
                cold = float(chain.words().refined(np.array([cold]))[0])
        pace.advance()
        return score

    def warm(n_sweeps: int) -> None:
        limits = min(n_tokens / n_words / len(chain.alpha), 1.0), eta or prior.least_eta
        heats = (1 - count / n_sweeps for count in range(1, n_sweeps + 1))
        for heat in islice(heats, 3 * n_sweeps // 4):
            step(heat, *limits)
        while prior.shed(chain):
            for heat in islice(heats, 2):
                step(heat, *limits)
        for heat in heats:
            step(heat, *limits)

    def fit() -> float:
        return fmean([step() for _ in range(_SWEEPS_A_FIT)][_SWEEPS_A_FIT // 2 :])

    with single_threaded_blas():
        warm(min(_ROUNDS_OF_WARMING * length, most_warming))
        while done + _SWEEPS_A_TRIAL <= most_warming and prior.grow(chain):
            warm(_SWEEPS_A_TRIAL)
        if done + 2 * _SWEEPS_A_FIT < pace.max_iter:
            prior.prune(chain, fit)
        before, converged = -np.inf, False
        while done < pace.max_iter and not converged:
            prior.between_rounds(chain)
            left, n_kept = pace.max_iter - done, 0
            counts = np.zeros((n_words, len(chain.alpha)), np.float32)
            for remaining in reversed(range(left if left < 2 * length else length)):
                step()
                if remaining % 2 == 0:
                    chain.add_counts(counts)
                    n_kept += 1
            now = chain.log_joint() / n_tokens
            before, converged = now, pace.tol > 0 and now - before < pace.tol * length
    counts = counts[np.argsort(tiles.columns)]
    counts /= n_kept
    return Outcome(counts, chain.alpha, chain.eta, done, converged)
