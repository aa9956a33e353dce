"""Categorical, multinomial and Poisson columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.scoring import add_looked_up, add_sparse_linear, lookup_table
from tunbridge.dist.arrays import NUMPY
from tunbridge.dist.base import Distribution
from tunbridge.dist.categorical import Categorical, Dirichlet, Multinomial, log_arrangements
from tunbridge.dist.membership import Membership
from tunbridge.dist.poisson import Gamma, Poisson
from tunbridge.dist.statistics import Counts, Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints

AUTO_PSEUDO_COUNT = 0.5
_IMPOSSIBLE = -1e250  # stands for log 0 in products, where 0 * -inf would be NaN


def set_totals(values: Floats, starts: Ints) -> Floats:
    """Each value's total over its set. Sets lie end to end along the last axis, from `starts`."""
    sizes = np.diff(starts)
    sums = np.add.reduceat(values, starts[:-1][sizes > 0], axis=-1) if values.size else values
    return sums.repeat(sizes[sizes > 0], axis=-1)


def level_probabilities(statistics: Counts, starts: Ints, pseudo_count: float | None) -> Floats:
    """Estimate distributions whose outcomes lie end to end, each beginning at its start."""
    overall = statistics.counts.sum(axis=0)
    seen = overall > 0
    prior = AUTO_PSEUDO_COUNT * seen if pseudo_count is None else np.full(len(seen), pseudo_count)
    posterior = Dirichlet.trusted(prior).update(statistics).concentration
    pooled = ratio(overall, set_totals(overall, starts))
    return ratio(posterior, set_totals(posterior, starts), otherwise=pooled)


def _logs(values: Floats, of_zero: float) -> Floats:
    """Logs, components by outcomes. An outcome that no component has seen adds nothing."""
    logs = np.log(values, out=np.full(values.shape, of_zero), where=values > 0)
    logs[:, ~values.any(axis=0)] = 0.0
    return logs


def _mark_impossible(scores: Floats) -> None:
    scores[scores < _IMPOSSIBLE * 1e-50] = -np.inf


@dataclass(frozen=True, eq=False)
class Categoricals(Factor):
    """Components by levels; column `j` has the levels `starts[j]:starts[j + 1]`."""

    probabilities: Floats
    starts: Ints

    shares_prior = "probabilities"

    @classmethod
    def summarise(
        cls, values: Ints, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Counts:
        return Counts.of_codes(values, schema.level_starts, members)

    @classmethod
    def estimate(cls, statistics: Counts, weight: Floats, schema: Schema, rules: Rules) -> Self:
        starts = schema.level_starts
        return cls(
            level_probabilities(statistics, starts, rules.pseudo_counts.get("categorical")), starts
        )

    @property
    def n_parameters(self) -> int:
        return len(self.probabilities) * int(np.maximum(np.diff(self.starts) - 1, 0).sum())

    @cached_property
    def _slots(self) -> Floats:
        """Components by slots: 0 for a missing cell, then each level's log probability."""
        return np.hstack(
            [np.zeros((len(self.probabilities), 1)), _logs(self.probabilities, -np.inf)]
        )

    @cached_property
    def _table(self) -> Floats:
        return lookup_table(self._slots)

    def add_scores(self, values: Ints, chosen: slice, scores: Floats) -> None:
        add_looked_up(values, self.starts, self._table, chosen.start or 0, scores)

    def score_columns(self, values: Ints, which: Ints) -> Floats:
        return self._slots[which[:, None], np.where(values > 0, values + self.starts[:-1], 0)]

    def draw(self, which: Ints, rng: np.random.Generator) -> Ints:
        codes = np.zeros((len(which), len(self.starts) - 1), np.int32)
        for k in np.unique(which):
            rows = np.flatnonzero(which == k)
            for j, (start, stop) in enumerate(pairwise(self.starts)):
                if (chances := self.probabilities[k, start:stop]).any():
                    codes[rows, j] = 1 + Categorical(chances).sample(len(rows), rng)
        return codes

    def marginals(self) -> list[Distribution]:
        columns = (self.probabilities[:, a:b] for a, b in pairwise(self.starts))
        return [Categorical(p if p.any() else np.ones((len(p), 1))) for p in columns]


@dataclass(frozen=True, eq=False)
class Multinomials(Factor):
    """Counts, given each row's total. `mean_totals` only serves for drawing rows."""

    probabilities: Floats
    mean_totals: Floats

    shares_prior = "probabilities"

    @classmethod
    def summarise(
        cls, values: Any, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Counts:
        return Counts.of_vectors(values, members)

    @classmethod
    def estimate(cls, statistics: Counts, weight: Floats, schema: Schema, rules: Rules) -> Self:
        starts = np.array([0, statistics.counts.shape[1]], np.int32)
        chances = level_probabilities(statistics, starts, rules.pseudo_counts.get("multinomial"))
        return cls(chances, ratio(statistics.counts.sum(axis=1), weight))

    @property
    def n_parameters(self) -> int:
        return len(self.probabilities) * max(self.probabilities.shape[1] - 1, 0)

    @property
    def starts(self) -> Ints:
        """As for `Categoricals`, with all the outcomes in one set."""
        return np.array([0, self.probabilities.shape[1]], np.int32)

    @cached_property
    def _log_probabilities(self) -> Floats:
        return _logs(self.probabilities, _IMPOSSIBLE)

    @cached_property
    def _table(self) -> Floats:
        return lookup_table(self._log_probabilities)

    def add_scores(self, values: Any, chosen: slice, scores: Floats) -> None:
        if scipy.sparse.issparse(values):
            cells = values.indptr, values.indices, values.data
            add_sparse_linear(*cells, self._table, chosen.start or 0, scores)
        else:
            scores += self._log_probabilities[chosen] @ values.T
        _mark_impossible(scores)

    def log_base(self, values: Any) -> Floats:
        seen = self.probabilities.any(axis=0)
        counts = values if seen.all() else values[:, seen]
        if not scipy.sparse.issparse(counts):
            return log_arrangements(NUMPY, counts)
        factorials = counts.copy()
        factorials.sum_duplicates()
        factorials.data = gammaln(factorials.data + 1)
        return gammaln(counts.sum(axis=1) + 1) - factorials.sum(axis=1)

    def score_columns(self, values: Any, which: Ints) -> Any:
        terms = scipy.sparse.coo_array(values, copy=True)
        terms.data *= self._log_probabilities[which[terms.row], terms.col]
        _mark_impossible(terms.data)
        return terms

    def draw(self, which: Ints, rng: np.random.Generator) -> Any:
        rows = np.repeat(np.arange(len(which)), rng.poisson(self.mean_totals[which]))
        outcomes = np.zeros(len(rows), np.intp)
        for k in np.unique(which[rows]):
            tokens = np.flatnonzero(which[rows] == k)
            outcomes[tokens] = Categorical(self.probabilities[k]).sample(len(tokens), rng)
        shape = len(which), self.probabilities.shape[1]
        return scipy.sparse.csr_array((np.ones(len(rows)), (rows, outcomes)), shape)

    def marginals(self) -> list[Distribution]:
        chances = (
            self.probabilities if self.probabilities.any() else np.ones((len(self.mean_totals), 1))
        )
        return [Multinomial(np.round(self.mean_totals), chances)]


@dataclass(frozen=True, eq=False)
class Poissons(Factor):
    """Rates, components by columns."""

    rates: Floats

    shares_prior = "rates"

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Moments:
        return Moments.of(values, members)

    @classmethod
    def estimate(cls, statistics: Moments, weight: Floats, schema: Schema, rules: Rules) -> Self:
        overall = np.maximum(statistics.pooled().mean, 0.0)
        # The automatic prior is worth less than one row, and less than one event.
        rows = rules.pseudo_counts.get("poisson", 1 / (1 + overall))
        rows = np.where(statistics.weight > 0, rows, 1.0)
        return cls(Gamma.trusted(rows * overall, rows).update(statistics).mean)

    @property
    def n_parameters(self) -> int:
        return self.rates.size

    @cached_property
    def _log_rates(self) -> Floats:
        return _logs(self.rates, _IMPOSSIBLE)

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        observed = ~np.isnan(values)
        scores += self._log_rates[chosen] @ np.where(observed, values, 0.0).T
        scores -= self.rates[chosen] @ observed.T
        _mark_impossible(scores)

    def log_base(self, values: Floats) -> Floats:
        return -np.nansum(gammaln(values[:, self.rates.any(axis=0)] + 1), axis=1)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        terms = np.nan_to_num(values * self._log_rates[which] - self.rates[which])
        _mark_impossible(terms)
        return terms

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        return Poisson(self.rates[which]).sample(random_state=rng).astype(np.float64)

    def marginals(self) -> list[Distribution]:
        return [Poisson(rates) for rates in self.rates.T]

    def joint(self) -> Distribution:
        return Poisson(self.rates)
