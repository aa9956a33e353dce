"""The hierarchical Dirichlet process, as a prior for the sampler of LDA (direct assignment)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tunbridge.runtime.kernel import Floats
from tunbridge.topics.chain import Chain
from tunbridge.topics.gibbs import START_ALPHA, Prior
from tunbridge.topics.merging import merge
from tunbridge.topics.tallies import Tally, concentration, negligible
from tunbridge.topics.tiles import Tiles

_SPARES, _LEAST_START = 5, 30
_LEAST_WEIGHT, _LEAST_GROWTH = 1e-12, 1.02
_SMALL = 1 / 3  # of the size of the median token's topic
_NATS_A_TOKEN = 0.1  # blends are worth about 0.03, and true topics from 0.5


@dataclass
class Franchise(Prior):
    """A concentration that is None is learned: `alpha` within documents, `gamma` over topics."""

    alpha: float | None
    gamma: float | None
    max_topics: int

    # Words come in bursts, so a free eta shrinks until real text has a topic for each story.
    least_eta = 0.05

    def start(self, tiles: Tiles) -> Floats:
        """A guess at the number saves rounds of splitting, and does no more."""
        n_topics = min(max(math.isqrt(len(tiles.words)) // 3, _LEAST_START), self.max_topics)
        self._gamma, self._n_before = self.gamma or 1.0, 0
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

    def grow(self, chain: Chain) -> bool:
        """Split every sizeable topic, unless the last splits were nearly all undone."""
        order = np.argsort(-chain.totals, kind="stable")
        order = order[chain.totals[order] >= negligible(chain.totals)]
        before, self._n_before = self._n_before, len(order)
        room = self.max_topics - len(chain.alpha)
        if not room or len(order) <= _LEAST_GROWTH * before:
            return False
        chain.split(order[:room])
        return True

    def prune(self, chain: Chain, fit: Callable[[], float]) -> None:
        """Drop the small topics if words are predicted about as well without them.

        With few distinct words, blends of true topics linger, and have no one topic to merge into.
        """
        sizes = np.sort(chain.totals)
        is_kept = chain.totals > _SMALL * sizes[sizes.cumsum().searchsorted(sizes.sum() / 2)]
        small = chain.totals[~is_kept]
        if small.max(initial=0) >= negligible(sizes) / 2:
            restore, with_them = chain.saved(), fit()
            restore()  # the fit is still rising, so both trials start from here
            chain.dissolve(is_kept)
            if with_them - fit() > _NATS_A_TOKEN * small.sum():
                restore()

    def between_rounds(self, chain: Chain) -> None:
        while self.shed(chain):
            pass
        n_topics = len(chain.alpha)
        chain.relabel(np.arange(n_topics), min(n_topics + _SPARES, self.max_topics))
        self.update(chain)
