"""Dirichlet-multinomial evidence, and the priors that it favours, from tallies of counts."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, entr, gammaln

from tunbridge.runtime.kernel import Floats, Ints, Longs
from tunbridge.topics.sweeps import tally_columns

_STEPS = 20
_SHAPE, _RATE = 0.1, 1.0  # a weak Gamma prior keeps a concentration above zero, and finite


def sums_by(labels: Longs, values: Any, n_labels: int) -> Floats:
    return np.asarray(np.bincount(labels, values, n_labels), np.float64)


class Tally(NamedTuple):
    """`times[i]` cells of `columns[i]` hold `counts[i]`, which is above zero."""

    columns: Longs
    counts: Longs
    times: Longs

    @classmethod
    def of_table(cls, table: Ints) -> "Tally":
        bounds = np.append(0, np.cumsum(table.max(axis=0) + 1, dtype=np.int64))
        times = np.zeros(bounds[-1], np.int64)
        tally_columns(table, bounds, times)
        times[bounds[:-1]] = 0
        places = np.flatnonzero(times)
        columns = bounds.searchsorted(places, "right") - 1
        return cls(columns, places - bounds[columns], times[places])

    @classmethod
    def of_counts(cls, counts: Any) -> "Tally":
        distinct, times = np.unique(counts[counts > 0], return_counts=True)
        return cls(np.zeros_like(distinct), distinct, times)

    def log_rising(self, prior: Floats | float) -> float:
        """The sum over cells of `log(prior (prior + 1) ... (prior + count - 1))`."""
        own = np.atleast_1d(prior)[self.columns]
        return float((self.times * (gammaln(own + self.counts) - gammaln(own))).sum())

    def slopes(self, prior: Floats | float) -> Floats:
        """The gradient of `log_rising`."""
        prior = np.atleast_1d(prior)
        rises = digamma(prior[self.columns] + self.counts) - digamma(prior)[self.columns]
        return sums_by(self.columns, self.times * rises, len(prior))

    def draw_tables(self, prior: Floats, rng: np.random.Generator) -> Floats:
        """How many tables each column fills, if its counts are customers of Chinese restaurants."""
        tallest = np.zeros(len(prior), np.int64)
        np.maximum.at(tallest, self.columns, self.counts)
        starts, columns = np.cumsum(tallest) - tallest, np.repeat(np.arange(len(prior)), tallest)
        changes = np.bincount(starts[self.columns], self.times, len(columns) + 1)
        changes -= np.bincount(starts[self.columns] + self.counts, self.times, len(columns) + 1)
        arrivals, seated = changes.cumsum()[:-1], np.arange(len(columns)) - starts[columns]
        chances = prior[columns] / (prior[columns] + seated)
        return sums_by(columns, rng.binomial(arrivals.astype(np.int64), chances), len(prior))


def concentration(n_tables: float, sizes: Tally, guess: float) -> float:
    """At which Chinese restaurants of these sizes expect that many tables in all."""
    for _ in range(_STEPS):
        guess = (n_tables + _SHAPE) / (sizes.slopes(guess)[0] + _RATE)
    return float(guess)


def negligible(sizes: Any) -> float:
    """A Dirichlet process always has some tiny, passing topics: those with fewer tokens than this.

    It is a tenth of a typical topic, but never above 0.5% of the corpus or 1,000 tokens.
    """
    typical = np.exp(-entr(sizes / max(sizes.sum(), 1)).sum())
    return float(min(sizes.sum() * min(0.1 * typical, 0.005), 1000))


class Urns(NamedTuple):
    """Groups of draws, each from its own categorical distribution, under one Dirichlet prior."""

    cells: Tally
    sizes: Tally
    width: int

    def log_evidence(self, prior: Floats | float) -> float:
        return self.cells.log_rising(prior) - self.sizes.log_rising(self._total(prior))

    def refined(self, prior: Floats, symmetric: bool = False) -> Floats:
        """Minka's fixed point, which climbs the evidence."""
        for _ in range(_STEPS):
            tables = prior * self.cells.slopes(prior)
            exposure = self.sizes.slopes(self._total(prior)) * (self.width / len(prior))
            pooled = np.full(len(prior), tables.mean()) if symmetric else tables
            prior = (pooled + _SHAPE) / (exposure + _RATE)
        return prior

    def _total(self, prior: Floats | float) -> float:
        return float(np.mean(prior)) * self.width
