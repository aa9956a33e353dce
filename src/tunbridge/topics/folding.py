"""The topics of documents, given the words of topics, by collapsed variational Bayes (CVB0)."""

from typing import Any

import numpy as np

from tunbridge.runtime.kernel import (
    Floats,
    IntVector,
    LongVector,
    Matrix,
    OutMatrix,
    OutSingleMatrix,
    OutVector,
    SingleMatrix,
    Singles,
    Vector,
    kernel,
)
from tunbridge.runtime.threads import for_each, spans
from tunbridge.topics.bags import parts_of

_MOST_PASSES, _TOLERANCE = 100, 1e-3  # the share of a document's tokens that still moves
_WORK_IN_A_BLOCK = 2**18  # cells times topics
_NOWHERE = np.empty((0, 0), np.float32)


def fold_in(bags: Any, chances: Singles, alpha: Floats) -> Floats:
    """Documents by topics: the expected shares. `chances` is words by topics."""
    bounds, columns, counts = parts_of(bags)
    shares = np.empty((bags.shape[0], len(alpha)))

    def work(rows: slice) -> None:
        own = bounds[rows.start : rows.stop + 1]
        _fold(own, columns, counts, chances, alpha, shares[rows], _NOWHERE)

    n_blocks = 1 + bags.nnz * len(alpha) // _WORK_IN_A_BLOCK
    for_each(work, spans(len(shares), 1 + len(shares) // n_blocks))
    return shares


def expected_counts(bags: Any, chances: Singles, alpha: Floats) -> Singles:
    """Words by topics: the statistics of these documents, which add over any split of them."""
    by_word = np.zeros_like(chances)
    _fold(*parts_of(bags), chances, alpha, np.empty((bags.shape[0], len(alpha))), by_word)
    return by_word


def log_probabilities(bags: Any, chances: Singles, shares: Floats) -> Floats:
    """Of each document's tokens, given its shares."""
    scores = np.zeros(len(shares))
    _score(*parts_of(bags), chances, shares, scores)
    return scores


@kernel
def _fold(
    bounds: LongVector,
    columns: IntVector,
    counts: IntVector,
    chances: SingleMatrix,
    alpha: Vector,
    shares: OutMatrix,
    by_word: OutSingleMatrix,
) -> None:
    """Each word's belief in turn follows from the expected counts of all the other tokens."""
    n_topics, longest = len(alpha), 0
    for row in range(len(shares)):
        longest = max(longest, bounds[row + 1] - bounds[row])
    beliefs = np.empty((longest, n_topics), np.float32)
    masses, expected = np.empty(n_topics, np.float32), np.empty(n_topics, np.float32)
    prior, zero = alpha.astype(np.float32), np.float32(0)
    for row in range(len(shares)):
        first, n_cells, size = bounds[row], bounds[row + 1] - bounds[row], 0.0
        for k in range(n_topics):
            expected[k] = shares[row, k] = 0
        for cell in range(n_cells):
            size += counts[first + cell]
            for k in range(n_topics):
                beliefs[cell, k] = 0
        for done in range(_MOST_PASSES):
            for cell in range(n_cells):
                word, count, total = columns[first + cell], np.float32(counts[first + cell]), zero
                for k in range(n_topics):
                    others = max(expected[k] - beliefs[cell, k], zero) if done else zero
                    masses[k] = chances[word, k] * (others + prior[k])
                    total += masses[k]
                scale = np.float32(1) / total if total > 0 else zero
                for k in range(n_topics):
                    expected[k] += count * (masses[k] * scale - beliefs[cell, k])
                    beliefs[cell, k] = masses[k] * scale
            moved = 0.0
            for k in range(n_topics):
                moved += abs(expected[k] - shares[row, k])
                shares[row, k] = expected[k]
            if moved <= _TOLERANCE * size:
                break
        whole = 0.0
        for k in range(n_topics):
            shares[row, k] = max(shares[row, k], 0.0) + alpha[k]
            whole += shares[row, k]
        for k in range(n_topics):
            shares[row, k] /= whole
        for cell in range(n_cells if len(by_word) else 0):
            word, count = columns[first + cell], np.float32(counts[first + cell])
            for k in range(n_topics):
                by_word[word, k] += count * beliefs[cell, k]


@kernel
def _score(
    bounds: LongVector,
    columns: IntVector,
    counts: IntVector,
    chances: SingleMatrix,
    shares: Matrix,
    scores: OutVector,
) -> None:
    for row in range(len(scores)):
        for cell in range(bounds[row], bounds[row + 1]):
            word, chance = columns[cell], 0.0
            for k in range(shares.shape[1]):
                chance += shares[row, k] * chances[word, k]
            scores[row] += counts[cell] * np.log(chance)
