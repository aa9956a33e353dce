"""Numeric columns as histograms, for shapes that no normal fits: spikes, ceilings, long tails.

All components share the bins, and differ only in the bins' probabilities.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules, mark_infinite
from tunbridge.densities.factors.bins import Bins
from tunbridge.densities.factors.discrete import (
    AUTO_PSEUDO_COUNT,
    Categoricals,
    level_probabilities,
)
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.dist.statistics import Counts
from tunbridge.runtime.kernel import Floats, Ints


@dataclass(frozen=True, eq=False)
class Histograms(Factor):
    edges: Floats
    bins: Categoricals

    shares_prior = "bins"

    def __post_init__(self) -> None:
        if not np.array_equal(self._cut.starts, self.bins.starts):
            raise ValueError("The bins do not match their edges.")

    @cached_property
    def _cut(self) -> Bins:
        return Bins(self.edges)

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Counts:
        cut = Bins(rules.edges)
        return Counts.of_codes(cut.codes(values), cut.starts, members)

    @classmethod
    def estimate(cls, statistics: Counts, weight: Floats, schema: Schema, rules: Rules) -> Self:
        starts = Bins(rules.edges).starts
        pseudo_count = rules.pseudo_counts.get("categorical", AUTO_PSEUDO_COUNT)
        chances = level_probabilities(statistics, starts, pseudo_count)
        return cls(rules.edges, Categoricals(chances, starts))

    @property
    def n_parameters(self) -> int:
        return self.bins.n_parameters

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        self.bins.add_scores(self._cut.codes(values), chosen, scores)
        mark_infinite(values, scores)

    def log_base(self, values: Floats) -> Floats:
        return self._cut.log_density_within(values)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        return self.bins.score_columns(self._cut.codes(values), which)

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        return self._cut.draw_within(self.bins.draw(which, rng), rng)

    def marginals(self) -> list[Distribution]:
        return self.bins.marginals()
