"""Online variational Bayes, in its collapsed form (SCVB0).

Steps cannot undo a poor start, so a young stream keeps its documents and is sampled afresh as
they grow.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment

from tunbridge.runtime.threads import in_parallel, spans
from tunbridge.topics.bags import as_bags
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


def stepped(topics: Topics, vocabulary: Vocabulary, bags: Any) -> Topics:
    """Later tokens count for more, since better topics assigned them. The total stays true."""
    counts = np.zeros((len(vocabulary.words), len(topics.eta)), np.float32)
    counts[: len(topics.counts)] = topics.counts
    bags = bags[np.diff(bags.indptr) > 0]
    n_documents = topics.n_documents + bags.shape[0]
    topics = replace(topics, vocabulary=vocabulary, counts=counts, n_documents=n_documents)
    if not bags.nnz:
        return topics
    n_steps = -(-bags.sum() // _TOKENS_IN_A_STEP)
    for start in range(min(n_steps, bags.shape[0])):
        batch = bags[start::n_steps]
        before, n_new = topics.sizes.sum(), batch.sum()
        kept = (before / (before + n_new)) ** (_RECENCY - 1)
        blocks = [batch[rows] for rows in spans(batch.shape[0], _rows_in_a_block(batch))]
        found = in_parallel(partial(statistics, topics), blocks)
        counts *= kept
        for words, expected in found:
            counts[words] += expected * np.float32(1 + before * (1 - kept) / n_new)
        topics = replace(topics, meetings=None)  # which also forgets the cached sizes
    return topics


def _rows_in_a_block(batch: Any) -> int:
    return max(-(-batch.shape[0] // _BLOCKS_IN_A_STEP), 16)


def statistics(topics: Topics, bags: Any) -> tuple[Any, Any]:
    """The words of these documents, and their expected counts in each topic."""
    words, columns = np.unique(bags.indices, return_inverse=True)
    own = scipy.sparse.csr_array((bags.data, columns, bags.indptr), (bags.shape[0], len(words)))
    return words, expected_counts(own, topics.chances_of(words), topics.alpha)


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
