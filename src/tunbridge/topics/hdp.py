"""The hierarchical Dirichlet process."""

from collections.abc import Collection
from typing import Any

import numpy as np

from tunbridge.runtime.errors import FitWarning, warn
from tunbridge.runtime.settings import Seed
from tunbridge.topics.bags import n_filled
from tunbridge.topics.base import TopicModel, topic_count, unless_auto
from tunbridge.topics.fitted import Topics
from tunbridge.topics.franchise import Franchise
from tunbridge.topics.gibbs import Pace, sample_topics
from tunbridge.topics.tallies import negligible
from tunbridge.topics.tiles import Tiles
from tunbridge.topics.vocabulary import Vocabulary

_CROWDED = 0.9  # of `max_topics`, since passing topics take some of the places


class HDP(TopicModel):
    """LDA that learns how many topics there are.

    `alpha` is the concentration of a document's shares, `gamma` that of the topics, and `eta` the
    prior on a topic's words. Each is learned if "auto". A larger `eta` gives fewer, broader topics.
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        gamma: float | str = "auto",
        eta: float | str = "auto",
        *,
        max_topics: int = 500,
        max_iter: int = 1000,
        tol: float = 1e-3,
        vocabulary: Any = None,
        stop_words: str | Collection[str] | None = "auto",
        min_df: int | str = "auto",
        max_df: float | str = "auto",
        max_words: int | str = "auto",
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.alpha, self.gamma, self.eta = alpha, gamma, eta
        self.max_topics, self.max_iter, self.tol = max_topics, max_iter, tol
        self.vocabulary, self.stop_words = vocabulary, stop_words
        self.min_df, self.max_df, self.max_words = min_df, max_df, max_words
        self.random_state, self.progress = random_state, progress

    def _learn(self, bags: Any, vocabulary: Vocabulary, pace: Pace) -> dict[str, Any]:
        most = topic_count("max_topics", self.max_topics, sum(bags.shape))
        prior = Franchise(unless_auto("alpha", self.alpha), unless_auto("gamma", self.gamma), most)
        found = sample_topics(Tiles.of(bags), prior, unless_auto("eta", self.eta), pace)
        order, sizes = found.largest_first(), found.counts.sum(axis=0)
        least = min(max(negligible(sizes), 1), sizes.max())  # a lone token wanders among topics
        order = order[sizes[order] >= least]
        if len(order) >= _CROWDED * most:
            warn(
                FitWarning(
                    f"The topics fill {len(order)} of {most} places. Raise max_topics, or eta for "
                    "fewer."
                )
            )

        # The tokens of passing topics go where the other tokens of their words are.
        counts = found.counts.take(order, axis=1)
        masses = counts + np.float32(found.eta)
        spare = (found.counts.sum(axis=1) - counts.sum(axis=1)).clip(0)
        counts += masses * (spare / masses.sum(axis=1))[:, None]
        etas = np.full(len(order), found.eta)
        fit = Topics(vocabulary, counts, etas, found.alpha[order], n_filled(bags), None)
        return {"fit_": fit, "n_iter_": found.n_sweeps, "converged_": found.converged}
