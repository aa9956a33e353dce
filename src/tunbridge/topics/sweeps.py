"""The kernels of collapsed Gibbs sampling.

A word lists only the topics that it is in. Each entry is `count * ONE + topic`. Indices are
unsigned, which spares Numba a test for negative ones.
"""

import numpy as np
from numpy import uint64 as index

from tunbridge.runtime.chance import uniform
from tunbridge.runtime.kernel import (
    IntMatrix,
    IntVector,
    LongVector,
    OutIntMatrix,
    OutIntVector,
    OutLongVector,
    OutShortVector,
    OutSingleMatrix,
    ShortVector,
    Vector,
    inlined,
    kernel,
)

_TOPIC_BITS = 16
ONE = 1 << _TOPIC_BITS
_RUN = 32  # topics that a search passes over at once
_TOKENS_A_LOG = 16  # too few for their product to leave the range of a float


@inlined
def topic_of(entry: int) -> index:
    return index(entry & (ONE - 1))


@inlined
def count_of(entry: int) -> int:
    return entry >> _TOPIC_BITS


@kernel
def sweep(
    documents: IntVector,
    words: IntVector,
    topics: OutShortVector,
    by_document: OutIntMatrix,
    entries: OutLongVector,
    starts: LongVector,
    lengths: OutIntVector,
    totals: OutLongVector,
    alpha: Vector,
    eta: float,
    seed: int,
) -> float:
    """Draw each token's topic again, given all the others. Returns the sum of the log masses.

    A topic's mass is `(count of the word + eta) * weights[topic]`. The first part is summed over
    the word's own list. The second is the same for all words, so its sum is kept up to date.
    """
    n_topics, prior_total = len(alpha), eta * len(lengths)
    inverses = 1 / (totals + prior_total)
    weights, running = np.empty(n_topics), np.empty(n_topics)
    document, all_weights, product, logs = -1, 0.0, 1.0, 0.0
    for token in range(len(words)):
        if documents[token] != document:
            document, all_weights = documents[token], 0.0
            for k in range(n_topics):
                weights[k] = (by_document[index(document), k] + alpha[k]) * inverses[k]
                all_weights += weights[k]
        row, word, old = index(document), index(words[token]), index(topics[token])
        first, length = index(starts[word]), index(lengths[word])

        by_document[row, old] -= 1
        totals[old] -= 1
        inverses[old] = 1 / (totals[old] + prior_total)
        all_weights -= weights[old]
        weights[old] = (by_document[row, old] + alpha[old]) * inverses[old]
        all_weights += weights[old]

        listed, left = 0.0, index(0)
        for j in range(length):
            entry = entries[first + j]
            topic = topic_of(entry)
            left = index(j) if topic == old else left
            listed += (count_of(entry) - (topic == old)) * weights[topic]
            running[j] = listed
        entries[first + left] -= ONE

        mass = listed + eta * all_weights
        product *= mass
        if not token % _TOKENS_A_LOG:
            product, logs = 1.0, logs + np.log(product)
        target, joined = uniform(seed, token) * mass, index(0)
        if target < listed:
            while running[joined] <= target:
                joined += index(1)
            new = topic_of(entries[first + joined])
        else:
            new = index(_search(weights, (target - listed) / eta))
            while joined < length and topic_of(entries[first + joined]) != new:
                joined += index(1)
            if joined == length:
                entries[first + joined] = new
                length += index(1)
        entries[first + joined] += ONE
        if entries[first + left] < ONE:
            length -= index(1)
            entries[first + left] = entries[first + length]
        lengths[word], topics[token] = length, new

        by_document[row, new] += 1
        totals[new] += 1
        inverses[new] = 1 / (totals[new] + prior_total)
        all_weights -= weights[new]
        weights[new] = (by_document[row, new] + alpha[new]) * inverses[new]
        all_weights += weights[new]
    return logs + np.log(product)


@inlined
def _search(weights: Vector, target: float) -> int:
    """The first place at which the running sum passes `target`."""
    place = 0
    while place + _RUN < len(weights):
        run = 0.0
        for k in range(_RUN):
            run += weights[index(place + k)]
        if target < run:
            break
        place, target = place + _RUN, target - run
    while place + 1 < len(weights) and target >= weights[index(place)]:
        place, target = place + 1, target - weights[index(place)]
    return place


@kernel
def count_in(
    documents: IntVector,
    words: IntVector,
    topics: ShortVector,
    by_document: OutIntMatrix,
    entries: OutLongVector,
    starts: LongVector,
    lengths: OutIntVector,
) -> None:
    """Add tokens to the tables."""
    for token in range(len(words)):
        word, topic = words[token], topics[token]
        by_document[documents[token], topic] += 1
        place, end = index(starts[word]), index(starts[word] + lengths[word])
        while place < end and topic_of(entries[place]) != topic:
            place += index(1)
        if place == end:
            entries[place] = topic
            lengths[word] += 1
        entries[place] += ONE


@kernel
def add_counts(
    entries: LongVector, starts: LongVector, lengths: IntVector, by_word: OutSingleMatrix
) -> None:
    for word in range(len(lengths)):
        for place in range(starts[word], starts[word] + lengths[word]):
            by_word[word, topic_of(entries[place])] += count_of(entries[place])


@kernel
def tally_words(
    entries: LongVector, starts: LongVector, lengths: IntVector, tally: OutLongVector
) -> None:
    """How many entries have each count, from 1."""
    for word in range(len(lengths)):
        for place in range(starts[word], starts[word] + lengths[word]):
            tally[count_of(entries[place]) - 1] += 1


@kernel
def tally_columns(counts: IntMatrix, starts: LongVector, tally: OutLongVector) -> None:
    """How many cells of each column have each count, from 0."""
    for row in range(len(counts)):
        for column in range(counts.shape[1]):
            tally[index(starts[column] + counts[row, column])] += 1
