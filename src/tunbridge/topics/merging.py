"""Joining topics that share one theme, which moves of single tokens would take an age to do."""

import numpy as np
from scipy.special import gammaln

from tunbridge.runtime.exponential import log_gamma, log_positive
from tunbridge.runtime.kernel import (
    Floats,
    IntMatrix,
    IntVector,
    LongVector,
    OutMatrix,
    ShortVector,
    Vector,
    kernel,
)
from tunbridge.runtime.threads import for_each, spans
from tunbridge.topics.chain import Chain
from tunbridge.topics.sweeps import count_of, topic_of

_MOST_TASKS = 16
_TOKENS_FOR_ENTROPY = 2_500_000  # each diagonal is a fair sample of the tokens


def merge(chain: Chain, most: int, least_gain: float = -np.inf) -> int:
    """Put up to `most` topics into larger or seeded ones, the best first. Returns how many."""
    n_topics, gains = len(chain.alpha), merging_gains(chain)
    ranks = np.argsort(np.lexsort((chain.totals, np.arange(n_topics) < chain.n_seeded)))
    gains[ranks[:, None] >= ranks] = gains[: chain.n_seeded] = -np.inf
    hosts, best = gains.argmax(axis=1), gains.max(axis=1)
    labels, stays = np.arange(n_topics), np.ones(n_topics, bool)
    for topic in np.argsort(-best, kind="stable")[:most]:
        if best[topic] > least_gain and stays[hosts[topic]] and (labels == topic).sum() == 1:
            labels[topic], stays[topic] = hosts[topic], False
    if not stays.all():
        chain.relabel((np.cumsum(stays) - 1)[labels], int(stays.sum()))
    return n_topics - int(stays.sum())


def merging_gains(chain: Chain) -> Floats:
    """Topics by topics: an estimate of the log evidence that joining the two would add.

    That is the change in the log joint, less the entropy of the tokens' choices between them.
    """
    alpha, eta, totals = chain.alpha, chain.eta, chain.totals
    prior_total, gains = eta * len(chain.tiles.columns), np.zeros((len(alpha), len(alpha)))

    def add(part: Floats) -> None:
        gains[:] += part

    def in_documents(rows: slice) -> Floats:
        part = np.zeros_like(gains)
        _shared_documents(chain.by_document[rows], alpha, part)
        return part

    def in_tokens(tiles: list[slice]) -> Floats:
        part = np.zeros_like(gains)
        for tile in tiles:
            _choices(*chain.state(tile), totals, alpha, eta, part)
        return part * (len(chain.tiles.diagonals) / len(diagonals))

    diagonals = chain.tiles.diagonals[:: 1 + len(chain.topics) // _TOKENS_FOR_ENTROPY]
    n_documents = len(chain.by_document)
    for_each(in_documents, spans(n_documents, max(n_documents // _MOST_TASKS, 1000)), add)
    for_each(in_tokens, diagonals, add)
    _shared_words(*chain.lists, eta, gains)
    _wider_priors(*chain.documents().cells, alpha, gains)
    sizes = gammaln(totals + prior_total)
    pooled = gammaln(totals[:, None] + totals + prior_total) + gammaln(prior_total)
    return gains + gains.T + sizes[:, None] + sizes - pooled


@kernel
def _shared_words(
    entries: LongVector, starts: LongVector, lengths: IntVector, eta: float, gains: OutMatrix
) -> None:
    for word in range(len(lengths)):
        own = entries[starts[word] : starts[word] + lengths[word]]
        for i in range(len(own)):
            first = count_of(own[i]) + eta
            alone = log_gamma(first) - log_gamma(eta)
            for j in range(i):
                second = count_of(own[j])
                gain = log_gamma(first + second) - log_gamma(second + eta) - alone
                gains[topic_of(own[i]), topic_of(own[j])] += gain


@kernel
def _shared_documents(by_document: IntMatrix, alpha: Vector, gains: OutMatrix) -> None:
    topics = np.empty(len(alpha), np.int64)
    counts, priors, found = np.empty(len(alpha)), np.empty(len(alpha)), np.empty(len(alpha))
    for row in range(len(by_document)):
        n_seen = 0
        for topic in range(len(alpha)):
            count = by_document[row, topic]
            if count:
                for j in range(n_seen):
                    prior = alpha[topic] + priors[j]
                    together = log_gamma(prior + count + counts[j]) + log_gamma(prior)
                    found[j] = together - log_gamma(prior + count) - log_gamma(prior + counts[j])
                for j in range(n_seen):
                    gains[topic, topics[j]] += found[j]
                topics[n_seen], counts[n_seen], priors[n_seen] = topic, count, alpha[topic]
                n_seen += 1


@kernel
def _wider_priors(
    topics: LongVector, counts: LongVector, times: LongVector, alpha: Vector, gains: OutMatrix
) -> None:
    """What each topic's counts gain from having another's prior weight too."""
    for cell, topic in enumerate(topics):
        count, own = counts[cell], alpha[topic]
        before = log_gamma(own + count) - log_gamma(own)
        for other in range(len(alpha)):
            after = log_gamma(own + alpha[other] + count) - log_gamma(own + alpha[other])
            gains[topic, other] += times[cell] * (after - before)


@kernel
def _choices(
    documents: IntVector,
    words: IntVector,
    topics: ShortVector,
    by_document: IntMatrix,
    entries: LongVector,
    starts: LongVector,
    lengths: IntVector,
    totals: LongVector,
    alpha: Vector,
    eta: float,
    gains: OutMatrix,
) -> None:
    """The log probability that each token keeps its topic against each rival that has its word."""
    sizes, odds = totals + eta * len(lengths), np.empty(len(alpha))
    for token in range(len(words)):
        row, own, first = documents[token], topics[token], starts[words[token]]
        length, mass = lengths[words[token]], 1.0
        for j in range(length):
            topic = topic_of(entries[first + j])
            itself = topic == own
            odds[j] = (count_of(entries[first + j]) - itself + eta) / (sizes[topic] - itself)
            odds[j] *= by_document[row, topic] - itself + alpha[topic]
            mass = odds[j] if itself else mass
        for j in range(length):
            odds[j] = log_positive(1 + odds[j] / mass)
        for j in range(length):
            gains[own, topic_of(entries[first + j])] -= odds[j]
