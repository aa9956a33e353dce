"""The samplers and the fold-in, against enumeration."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, logsumexp

import tunbridge as tb
from tunbridge.topics.bags import as_bags, halves
from tunbridge.topics.chain import Chain
from tunbridge.topics.franchise import Franchise
from tunbridge.topics.merging import merging_gains
from tunbridge.topics.nested.tree import Beliefs, Tokens, Tree
from tunbridge.topics.tiles import Tiles

TINY = as_bags(np.array([[2, 1, 0], [0, 1, 1]]))  # documents (0, 0, 1) and (1, 2)


def log_urns(groups, draws, prior):
    """Sequences drawn from one Polya urn for each group."""
    seen, total = Counter(), 0.0
    for group, draw in zip(groups, draws, strict=True):
        total += math.log((seen[group, draw] + prior[draw]) / (seen[group] + sum(prior)))
        seen.update([(group, draw), group])
    return total


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], [items[0], *block], *rest[i + 1 :]]


def log_seating(blocks, concentration):
    n = sum(map(len, blocks))
    tables = sum(math.log(concentration) + gammaln(len(block)) for block in blocks)
    return tables + gammaln(concentration) - gammaln(concentration + n)


def test_lda_on_the_tiny_corpus(rng, assert_moments):
    chain = Chain(Tiles.of(TINY), np.full(2, 0.5), 0.5, rng)
    documents, words, states = chain.tiles.documents, chain.tiles.words, {}
    for topics in itertools.product(range(2), repeat=5):
        chain.topics[:] = topics
        chain.relabel(np.arange(2), 2)
        states[topics] = log_urns(documents, topics, [0.5] * 2) + log_urns(topics, words, [0.5] * 3)
        assert_allclose(chain.log_joint(), states[topics])
    evidence = logsumexp(list(states.values()))
    assert_allclose(evidence, -6.404171, atol=1e-6)

    drawn = np.array([(chain.sweep(), chain.topics.copy())[1] for _ in range(20_000)])
    first, last = (list(words).index(word) for word in (0, 2))
    assert_moments([drawn[:, first] == drawn[:, last]], 0.328488)
    each = (drawn[:, None] == list(states)).all(axis=2)
    assert_moments([each], np.exp(np.array(list(states.values())) - evidence))


def test_a_sweep_scores_each_word_given_the_others(rng, assert_moments):
    alpha, eta = np.array([0.3, 0.9]), 0.4
    chain = Chain(Tiles.of(as_bags(np.array([[1, 1]]))), alpha, eta, rng)
    pairs = list(itertools.product(range(2), repeat=2))
    joint = np.exp([log_urns([0, 0], z, alpha) + log_urns(z, [0, 1], [eta] * 2) for z in pairs])
    joint = joint.reshape(2, 2).sum(axis=1)  # of both words and one token's topic
    given = np.log(joint / (alpha / alpha.sum() / 2))
    assert_moments([[chain.sweep() for _ in range(5000)]], 2 * given @ joint / joint.sum())


def test_many_topics_with_unequal_weights(rng, assert_moments):
    alpha = rng.gamma(1, 0.1, 70)  # more than one run of the search
    chain = Chain(Tiles.of(as_bags(np.array([[1, 1]]))), alpha, 0.3, rng)
    pairs = np.array(list(itertools.product(range(70), repeat=2)))
    logs = np.array([log_urns([0, 0], z, alpha) + log_urns(z, [0, 1], [0.3] * 2) for z in pairs])
    drawn = np.array([(chain.sweep(), chain.topics.copy())[1] for _ in range(20_000)])

    def features(z):
        return np.column_stack([z[:, 0] == z[:, 1], z[:, :1] < [10, 32, 50, 64]])

    assert_moments([features(drawn)], np.exp(logs - logsumexp(logs)) @ features(pairs))


def test_tiles_keep_the_tables_true(planted, rng):
    counts = planted(4, 100, 30)[0]
    tiles = Tiles.of(as_bags(counts), n_bands=4)
    for diagonal in tiles.diagonals:
        for labels in (tiles.documents, tiles.words):
            owned = [set(labels[tile]) for tile in diagonal]
            assert sum(map(len, owned)) == len(set().union(*owned))
    dealt = np.zeros_like(counts)
    np.add.at(dealt, (tiles.rows[tiles.documents], tiles.columns[tiles.words]), 1)
    assert_array_equal(dealt, counts)

    chain = Chain(tiles, np.full(7, 0.1), 0.05, rng, seeds=[np.array([counts.sum(0).argmax()])])
    for _ in range(10):
        chain.sweep()
    by_word, by_document = np.zeros((counts.shape[1], 7), np.float32), chain.by_document.copy()
    chain.add_counts(by_word)
    np.subtract.at(by_word, (tiles.words, chain.topics), 1)
    np.subtract.at(by_document, (tiles.documents, chain.topics), 1)
    assert not by_word.any()
    assert not by_document.any()
    assert chain.totals.sum() == counts.sum() + counts.sum(0).max()


def test_a_merging_gain_is_the_change_in_the_joint_less_the_entropy(rng):
    chain = Chain(Tiles.of(as_bags(rng.poisson(6, (5, 4)))), np.array([0.3, 0.7]), 0.2, rng)
    documents, words, topics = chain.tiles.documents, chain.tiles.words, chain.topics
    entropy = 0.0
    for token, own in enumerate(topics.copy()):
        logs = []
        for topics[token] in (0, 1):
            logs.append(
                log_urns(documents, topics, chain.alpha) + log_urns(topics, words, [0.2] * 4)
            )
        topics[token] = own
        entropy += logsumexp(logs) - logs[own]
    gain, before = merging_gains(chain)[0, 1], chain.log_joint()
    chain.relabel(np.zeros(2, int), 1)
    assert_allclose(gain, chain.log_joint() - before - entropy)


def test_hdp_against_the_enumerated_franchise(rng, assert_moments):
    alpha, gamma, eta, words, masses = 1.5, 0.8, 0.5, [0, 0, 1, 1, 2], np.zeros(6)
    for seats in itertools.product(partitions([0, 1, 2]), partitions([3, 4])):
        for dishes in partitions([*seats[0], *seats[1]]):
            eaten = [(k, words[i]) for k, dish in enumerate(dishes) for t in dish for i in t]
            log = sum(log_seating(own, alpha) for own in seats) + log_seating(dishes, gamma)
            masses[len(dishes)] += math.exp(log + log_urns(*zip(*eaten, strict=True), [eta] * 3))
    prior, tiles, counts = Franchise(alpha, gamma, 30), Tiles.of(TINY), []
    chain = Chain(tiles, prior.start(tiles), eta, rng)
    for _ in range(8000):
        prior.update(chain)
        chain.sweep()
        counts.append(np.count_nonzero(chain.totals))
    assert_moments([np.array(counts)[100:, None] == [1, 2, 3]], masses[1:4] / masses.sum())


def test_the_nested_process_against_enumeration(rng, assert_moments):
    tokens = Tokens.of(as_bags(np.array([[2, 0], [1, 1], [0, 1]])))
    alpha, eta, gamma = np.array([0.5, 1.0, 2.0]), np.array([1.0, 0.4, 0.2]), 0.7
    documents, shapes, deepest = tokens.documents, Counter(), 0.0
    for groups in partitions([0, 1, 2]):
        for splits in itertools.product(*map(partitions, groups)):
            leaves = [leaf for split in splits for leaf in split]
            prior = log_seating(groups, gamma) + sum(log_seating(own, gamma) for own in splits)
            for levels in itertools.product(range(3), repeat=5):
                log = prior + log_urns(documents, levels, alpha)
                for level, nodes in enumerate([[[0, 1, 2]], groups, leaves]):
                    for node in nodes:
                        own = tokens.words[np.isin(documents, node) & np.equal(levels, level)]
                        log += log_urns(0 * own, own, [eta[level]] * 2)
                shapes[len(groups), len(leaves)] += math.exp(log)
                deepest += math.exp(log) * levels.count(2)
    start = np.zeros((3, 3), int), np.zeros(5, np.uint16)
    tree, drawn = Tree(tokens, *start, [1, 3, 3], Beliefs(alpha, eta, gamma), rng), []
    for _ in range(20_000):
        tree.sweep()
        shape = len(set(tree.paths[:, 1])), len(set(tree.paths[:, 2]))
        drawn.append([*(shape == own for own in shapes), (tree.levels == 2).sum()])
    assert_moments([drawn], np.array([*shapes.values(), deepest]) / shapes.total())


@pytest.mark.parametrize(("words", "error"), [([2], 1e-6), ([0, 0, 1, 3, 2, 2], 0.03)])
def test_transform_is_near_the_posterior_mean(words, error, rng):
    topics, alpha = rng.dirichlet(np.full(4, 0.5), 3), np.array([0.3, 0.5, 0.9])
    states = np.array(list(itertools.product(range(3), repeat=len(words))))
    logs = [log_urns([0] * len(z), z, alpha) + np.log(topics[z, words]).sum() for z in states]
    counts = np.exp(logs - logsumexp(logs)) @ (states[..., None] == range(3)).sum(axis=1)
    found = tb.LDA.from_parameters(topics, alpha).transform(np.bincount(words, minlength=4)[None])
    assert_allclose(found[0], (counts + alpha) / (len(words) + alpha.sum()), atol=error)


def test_halves_are_a_fair_split(rng):
    counts = np.column_stack([np.full(4000, 2), rng.poisson(1, (4000, 30))])
    first, second = (half.toarray() for half in halves(as_bags(counts)))
    sizes = counts.sum(axis=1)
    assert_array_equal(first + second, counts)
    assert_array_equal(first.sum(axis=1), sizes // 2)
    both = (sizes // 2 / sizes * (sizes // 2 - 1) / (sizes - 1)).mean()
    assert abs((first[:, 0] == 2).mean() - both) < 4.5 * np.sqrt(both * (1 - both) / 4000)
