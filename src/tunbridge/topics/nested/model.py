"""Hierarchical LDA."""

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Longs
from tunbridge.runtime.settings import Seed, positive, whole_number
from tunbridge.topics.base import TopicModel, concentrations, topic_count
from tunbridge.topics.gibbs import Pace
from tunbridge.topics.nested.fitted import TopicTree
from tunbridge.topics.nested.growing import grow
from tunbridge.topics.nested.tree import Beliefs, Tokens
from tunbridge.topics.vocabulary import Vocabulary

MOST_DEPTH = 8


class HierarchicalLDA(TopicModel):
    """A tree of topics. Each document mixes those on one path, from the general to the particular.

    `alpha` is the prior on a document's shares of the levels, and `eta` that on a topic's words.
    Each is a number, one for each level, or "auto". `gamma` is the taste for new branches.
    Topics are numbered depth first, with the more visited of two branches first.
    """

    def __init__(
        self,
        depth: int = 3,
        alpha: Any = "auto",
        eta: Any = "auto",
        gamma: float = 1.0,
        *,
        max_leaves: int = 200,
        n_init: int = 4,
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
        self.depth, self.alpha, self.eta, self.gamma = depth, alpha, eta, gamma
        self.max_leaves, self.n_init, self.max_iter, self.tol = max_leaves, n_init, max_iter, tol
        self.vocabulary, self.stop_words = vocabulary, stop_words
        self.min_df, self.max_df, self.max_words = min_df, max_df, max_words
        self.random_state, self.progress = random_state, progress

    def _learn(self, bags: Any, vocabulary: Vocabulary, pace: Pace) -> dict[str, Any]:
        if (depth := whole_number("depth", self.depth, least=2)) > MOST_DEPTH:
            raise InputError(f"depth is limited to {MOST_DEPTH}; got {depth}.")
        alpha, eta = (concentrations(name, getattr(self, name), depth) for name in ("alpha", "eta"))
        beliefs = Beliefs(alpha, eta, positive("gamma", self.gamma))
        n_init = whole_number("n_init", self.n_init)
        most = topic_count("max_leaves", self.max_leaves, bags.shape[1] * depth * n_init)
        tree, converged = grow(Tokens.of(bags), depth, beliefs, most, n_init, pace)

        paths, visits = np.unique(tree.paths, axis=0, return_counts=True)
        keys = [key for level in paths.T for key in (-tree.visits[level], level)]
        order = np.lexsort(keys[::-1])
        nodes = np.array(list(dict.fromkeys(paths[order].ravel().tolist())))
        numbers = np.zeros(len(tree.visits), np.int64)
        numbers[nodes] = np.arange(len(nodes))
        counts = tree.by_word.take(nodes, axis=1).astype(np.float32)
        etas = tree.eta[tree.firsts.searchsorted(nodes, "right") - 1]
        shape = numbers[paths[order]], visits[order]
        fit = TopicTree(vocabulary, counts, etas, tree.alpha, len(tree.paths), None, *shape)
        return {"fit_": fit, "n_iter_": tree.n_sweeps, "converged_": converged}

    @property
    def _tree(self) -> TopicTree:
        return cast(TopicTree, self._fitted)

    @property
    def parents_(self) -> Longs:
        """Each topic's parent. The root's is -1."""
        parents, paths = np.full(self.n_topics_, -1), self._tree.paths
        parents[paths[:, 1:]] = paths[:, :-1]
        return parents

    @property
    def levels_(self) -> Longs:
        """Each topic's level. The root's is 0."""
        levels, paths = np.zeros(self.n_topics_, np.int64), self._tree.paths
        levels[paths] = np.arange(paths.shape[1])
        return levels

    @property
    def n_documents_(self) -> Longs:
        """How many training documents pass through each topic."""
        paths, visits = self._tree.paths, self._tree.visits
        return np.bincount(paths.ravel(), visits.repeat(paths.shape[1])).astype(np.int64)

    def paths(self, X: Any) -> Longs:
        """Documents by levels: the topics on each one's likeliest path."""
        return self._tree.paths[self._tree.place(self._bags(X))[0].argmax(axis=1)]

    def outline(self, n_words: int = 6) -> str:
        """The tree as indented text: each topic's number, documents and top words."""
        each = zip(self.levels_, self.n_documents_, self.top_words(n_words), strict=True)
        return "\n".join(
            f"{'  ' * level}{topic} ({count:,}): {' '.join(map(str, words))}"
            for topic, (level, count, words) in enumerate(each)
        )
