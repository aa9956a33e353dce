"""The hierarchical Dirichlet process, as a prior for the sampler of LDA (direct assignment)."""

import math
from dataclasses import dataclass

import numpy as np

from tunbridge.runtime.kernel import Floats
from tunbridge.topics.chain import Chain
from tunbridge.topics.gibbs import START_ALPHA, Prior
from tunbridge.topics.merging import merge
from tunbridge.topics.tallies import Tally, concentration
from tunbridge.topics.tiles import Tiles

_SPARES, _LEAST_START = 5, 30
_LEAST_WEIGHT = 1e-12


@dataclass
class Franchise(Prior):
    """A concentration that is None is learned: `alpha` within documents, `gamma` over topics."""

    alpha: float | None
    gamma: float | None
    max_topics: int

    def start(self, tiles: Tiles) -> Floats:
        """Merging is quick and birth is slow, so the start has too many topics."""
        n_topics = min(max(math.isqrt(len(tiles.words)) // 3, _LEAST_START), self.max_topics)
        self._gamma = self.gamma or 1.0
        return np.full(n_topics, self.alpha / n_topics if self.alpha else START_ALPHA)

    def update(self, chain: Chain) -> None:
        """Empty topics stand for all the unseen ones, whose mass is broken among them as sticks."""
        rng, urns, total = chain.rng, chain.documents(), chain.alpha.sum()
        tables = urns.cells.draw_tables(chain.alpha, rng)
        used = tables > 0
        total = self.alpha or concentration(tables.sum(), urns.sizes, total)
        whole = Tally.of_counts(np.array([int(tables.sum())]))
        self._gamma = self.gamma or concentration(used.sum(), whole, self._gamma)

        weights = np.zeros(len(tables))
        weights[used] = rng.gamma(tables[used])
        if n_empty := int((~used).sum()):
            cuts = np.append(rng.beta(1, self._gamma, n_empty - 1), 1)
            sticks = cuts * np.append(1, np.cumprod(1 - cuts[:-1]))
            weights[~used] = rng.gamma(self._gamma) * sticks
        chain.alpha = total * np.maximum(weights / weights.sum(), _LEAST_WEIGHT)

    def shed(self, chain: Chain) -> bool:
        return merge(chain, len(chain.alpha), least_gain=0.0) > 0

    def between_rounds(self, chain: Chain) -> None:
        while self.shed(chain):
            pass
        n_topics = len(chain.alpha)
        chain.relabel(np.arange(n_topics), min(n_topics + _SPARES, self.max_topics))
        self.update(chain)
