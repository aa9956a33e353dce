"""Online variational Bayes, in its collapsed form (SCVB0).

Steps cannot undo a poor start, so a young stream keeps its documents and is sampled afresh as
they grow.
"""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment

from tunbridge.runtime.kernel import Longs, Singles
from tunbridge.runtime.threads import in_parallel, spans
from tunbridge.topics.bags import as_bags, n_filled
from tunbridge.topics.fitted import Topics
from tunbridge.topics.folding import expected_counts
from tunbridge.topics.vocabulary import Vocabulary, Waiting

YOUNG_TOKENS, _GROWTH = 500_000, 1.5
_TOKENS_IN_A_STEP, _BLOCKS_IN_A_STEP = 50_000, 4
_RECENCY = 3.0  # a token counts as its place in the stream, to the power of this less one


class Stream(NamedTuple):
    waiting: Waiting
    kept: tuple[Any, ...] | None = None  # all bags so far, while young
    n_at_refit: int = 0

    def including(self, bags: Any) -> tuple["Stream", Any]:
        """Also all the documents so far, if it is time to sample them afresh."""
        if self.kept is None:
            return self, None
        kept = (*self.kept, bags)
        n_tokens = sum(int(own.sum()) for own in kept)
        young = kept if n_tokens < YOUNG_TOKENS else None
        if n_tokens < _GROWTH * self.n_at_refit or self.n_at_refit + bags.sum() > 4 * YOUNG_TOKENS:
            return self._replace(kept=young), None
        shapes = ((own.shape[0], bags.shape[1]) for own in kept)
        wide = (
            scipy.sparse.csr_array((own.data, own.indices, own.indptr), shape)
            for own, shape in zip(kept, shapes, strict=True)
        )
        return Stream(self.waiting, young, n_tokens), as_bags(scipy.sparse.vstack(list(wide)))


class Expected(NamedTuple):
    """The statistics of some documents: the expected count of each of their words in each topic."""

    words: Longs
    counts: Singles
    n_documents: int

    @classmethod
    def of(cls, topics: Topics, bags: Any) -> "Expected":
        def of_block(rows: slice) -> Expected:
            block = bags[rows]
            words, columns = np.unique(block.indices, return_inverse=True)
            own = scipy.sparse.csr_array(
                (block.data, columns, block.indptr), (block.shape[0], len(words))
            )
            return cls(
                words, expected_counts(own, topics.chances_of(words), topics.alpha), n_filled(own)
            )

        blocks = spans(bags.shape[0], max(-(-bags.shape[0] // _BLOCKS_IN_A_STEP), 16))
        return reduce(cls.merge, in_parallel(of_block, blocks))

    def merge(self, other: "Expected") -> "Expected":
        words = np.union1d(self.words, other.words)
        counts = np.zeros((len(words), self.counts.shape[1]), np.float32)
        for own in (self, other):
            counts[words.searchsorted(own.words)] += own.counts
        return Expected(words, counts, self.n_documents + other.n_documents)


def blended(topics: Topics, found: Expected) -> Topics:
    """Later tokens count for more, since better topics assigned them. The total stays true."""
    before, n_new = topics.sizes.sum(), found.counts.sum(dtype=np.float64)
    if not n_new:
        return topics
    kept = (before / (before + n_new)) ** (_RECENCY - 1)
    counts = topics.counts * np.float32(kept)
    counts[found.words] += found.counts * np.float32(1 + before * (1 - kept) / n_new)
    return replace(
        topics, counts=counts, n_documents=topics.n_documents + found.n_documents, meetings=None
    )


def stepped(topics: Topics, vocabulary: Vocabulary, bags: Any) -> Topics:
    """After a batch, which may have brought new words."""
    if n_new := len(vocabulary.words) - len(topics.counts):
        counts = np.pad(topics.counts, [(0, n_new), (0, 0)])
        topics = replace(topics, vocabulary=vocabulary, counts=counts, meetings=None)
    n_steps = min(-(-bags.sum() // _TOKENS_IN_A_STEP), bags.shape[0])
    for start in range(n_steps):
        topics = blended(topics, Expected.of(topics, bags[start::n_steps]))
    return topics


def aligned(fresh: Topics, old: Topics, n_fixed: int) -> Topics:
    """The fresh topics, each in the place of the old one that it is most like."""
    if len(fresh.eta) != len(old.eta):
        return fresh
    free = slice(n_fixed, None)
    likeness = np.sqrt(old.chances[:, free]).T @ np.sqrt(fresh.chances[: len(old.counts), free])
    order = np.append(np.arange(n_fixed), n_fixed + linear_sum_assignment(-likeness)[1])
    meetings = None if fresh.meetings is None else fresh.meetings[order]
    counts = fresh.counts.take(order, axis=1)
    return replace(fresh, counts=counts, alpha=fresh.alpha[order], meetings=meetings)
