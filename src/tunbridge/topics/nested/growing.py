"""The search for a tree.

The sampler moves one document at a time, so it can close a branch but seldom opens or regroups
one. Documents are therefore first clustered under a root alone, from too many clusters. Several
ways of grouping those clusters each start a run, and the likeliest run goes on.
"""

import itertools
import math

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from tunbridge.runtime.kernel import Floats, Ints, Longs, Shorts
from tunbridge.runtime.threads import in_parallel, single_threaded_blas
from tunbridge.topics.gibbs import Pace
from tunbridge.topics.nested.tree import Beliefs, Tokens, Tree
from tunbridge.topics.tallies import negligible

_LEAST_ROUND, _MOST_ROUND, _TOKENS_IN_A_ROUND = 20, 200, 10_000_000
_DOUBT = 0.1  # the share of tokens that start at a random level


def grow(
    tokens: Tokens, depth: int, beliefs: Beliefs, max_leaves: int, n_init: int, pace: Pace
) -> tuple[Tree, bool]:
    """The tree, and whether it had settled."""
    rng, n_documents = pace.rng, len(tokens.bounds) - 1
    length = int(np.clip(_TOKENS_IN_A_ROUND // len(tokens.words), _LEAST_ROUND, _MOST_ROUND))
    n_trial = min(max(length // 4, _LEAST_ROUND), pace.max_iter // 3)

    def run(tree: Tree, n_sweeps: int = n_trial) -> Tree:
        for remaining in reversed(range(n_sweeps)):
            tree.sweep()
            if remaining % _LEAST_ROUND == _LEAST_ROUND // 2:
                tree.merge_siblings()
            pace.advance()
        return tree

    n_start = min(3 * math.isqrt(n_documents), max_leaves)
    leaves = np.column_stack([np.zeros(n_documents, int), rng.integers(n_start, size=n_documents)])
    levels = rng.integers(2, size=len(tokens.words), dtype=np.uint16)
    flat = Tree(tokens, leaves, levels, [1, n_start], Beliefs(None, None, beliefs.gamma), rng)
    used, leaf_of = np.unique(run(flat).paths[:, 1], return_inverse=True)
    counts = np.zeros((len(used), tokens.n_words))
    np.add.at(counts, (leaf_of[tokens.documents], tokens.words), 1.0)

    def trial(task: tuple[Longs, np.random.Generator]) -> Tree:
        branches, own_rng = task
        room = [1, *(min(2 * n + 20, max_leaves) for n in branches.max(axis=0)[1:])]
        levels = _shared_upwards(tokens, counts, branches, leaf_of, own_rng)
        return run(Tree(tokens, branches[leaf_of], levels, room, beliefs, own_rng))

    with single_threaded_blas():
        groupings = _groupings(flat.by_word[:, used].T, depth, n_init)
    trees = in_parallel(trial, list(zip(groupings, rng.spawn(len(groupings)), strict=True)))
    tree = max(trees, key=Tree.merit)
    tree.n_sweeps += n_trial
    before, converged = tree.merit(), False
    while tree.n_sweeps < pace.max_iter and not converged:
        now = run(tree, min(length, pace.max_iter - tree.n_sweeps)).merit()
        slow = now - before < pace.tol * length * len(tokens.words)
        before, converged = now, pace.tol > 0 and slow
    tree.merge_siblings(least=negligible(tree.totals))
    return tree, converged


def _groupings(counts: Ints, depth: int, most: int) -> list[Longs]:
    """Leaves by levels: cuts of the leaves' dendrogram, evenly spaced or at its widest gaps."""
    n_leaves = len(counts)
    if n_leaves == 1:
        return [np.zeros((1, depth), np.int64)]
    roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    joins = linkage(squareform((1 - roots @ roots.T).clip(0), checks=False), "average")
    widest = n_leaves - np.argsort(-np.diff(joins[:, 2], prepend=0), kind="stable")
    widest = widest[widest <= max(2 * n_leaves // 3, 1)]  # else a level would only repeat the next
    even = np.geomspace(1, n_leaves, depth).round().astype(int)[1:-1]
    options = [tuple(even), *itertools.combinations(widest[: most + depth], depth - 2)]
    distinct = list(dict.fromkeys((1, *sorted(option), n_leaves) for option in options))[:most]
    return [np.hstack([cut_tree(joins, [n]) for n in sizes]) for sizes in distinct]


def _shared_upwards(
    tokens: Tokens, counts: Floats, branches: Longs, leaf_of: Longs, rng: np.random.Generator
) -> Shorts:
    """Levels at which to start: a node takes as much of a word as nearly all its children have."""
    depth, leaves = branches.shape[1], leaf_of[tokens.documents]
    floors = counts / counts.sum(axis=1, keepdims=True)
    drawn = rng.random(len(leaves)) * floors[leaves, tokens.words]
    levels = np.full(len(leaves), depth - 1, np.uint16)
    for level in reversed(range(depth - 1)):
        for node in np.unique(branches[:, level]):
            below = np.flatnonzero(branches[:, level] == node)
            children = below[np.unique(branches[below, level + 1], return_index=True)[1]]
            floors[below] = np.quantile(floors[children], 0.25, axis=0, method="lower")
        levels[drawn < floors[leaves, tokens.words]] = level
    doubted = rng.random(len(levels)) < _DOUBT
    levels[doubted] = rng.integers(depth, size=doubted.sum())
    return levels
