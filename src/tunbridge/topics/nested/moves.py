"""The kernels of the nested Chinese restaurant process.

Level `l` owns the nodes from `firsts[l]` to `firsts[l + 1]`. One that no document visits is free.
"""

import numpy as np
from numpy import uint64 as index

from tunbridge.runtime.chance import uniform
from tunbridge.runtime.exponential import log_gamma, log_positive
from tunbridge.runtime.kernel import (
    IntVector,
    LongVector,
    OutIntMatrix,
    OutLongMatrix,
    OutLongVector,
    OutShortVector,
    Vector,
    inlined,
    kernel,
)

_FACTORS = 16  # that a product takes before it might overflow


@kernel
def sweep(
    bounds: LongVector,
    words: IntVector,
    levels: OutShortVector,
    paths: OutLongMatrix,
    by_level: OutIntMatrix,
    by_word: OutIntMatrix,
    totals: OutLongVector,
    visits: OutLongVector,
    parents: OutLongVector,
    firsts: LongVector,
    alpha: Vector,
    eta: Vector,
    gamma: float,
    seed: int,
) -> float:
    """For each document, draw its path given its tokens' levels, and then those given the path.

    Returns the log probability of the levels drawn.
    """
    depth, n_words, log_chance = len(alpha), len(by_word), 0.0
    scores, products, masses = np.empty(len(visits)), np.empty(len(visits)), np.empty(len(visits))
    fresh, free, running = np.zeros(depth + 1), np.empty(depth, np.int64), np.empty(depth)
    for row in range(len(paths)):
        path, start, stop = paths[row], bounds[row], bounds[row + 1]
        for token in range(start, stop):
            by_word[words[token], path[levels[token]]] -= 1
        for level in range(depth):
            totals[path[level]] -= by_level[row, level]
            visits[path[level]] -= 1

        # Each node's score is that of the path down to it; `fresh` is that of new nodes below.
        scores[0] = 0.0
        for level in range(1, depth):
            first, last, free[level] = firsts[level], firsts[level], -1
            for node in range(firsts[level], firsts[level + 1]):
                scores[node], products[node] = 0.0, 1.0
                last = node + 1 if visits[node] else last
                free[level] = node if free[level] < 0 and not visits[node] else free[level]
            size, word, repeats, alone = 0, -1, 0, 0.0
            for token in range(start, stop):
                if levels[token] == level:
                    repeats, word = repeats + 1 if words[token] == word else 0, words[token]
                    size, prior = size + 1, eta[level] + repeats
                    alone += np.log(prior)
                    for j in range(index(first), index(last)):
                        products[j] *= by_word[index(word), j] + prior
                    for j in range(index(first), index(last if size % _FACTORS == 0 else first)):
                        scores[j], products[j] = scores[j] + log_positive(products[j]), 1.0
            whole = eta[level] * n_words
            for node in range(first, last):
                if visits[node]:
                    parent, held = parents[node], totals[node] + whole
                    branch = visits[node] / (visits[parent] + gamma)
                    scores[node] += scores[parent] + np.log(products[node] * branch)
                    scores[node] += log_gamma(held) - log_gamma(held + size)
            fresh[level] = alone + log_gamma(whole) - log_gamma(whole + size)
        best = -np.inf
        for level in range(depth - 1, -1, -1):
            for node in range(firsts[level], firsts[level + 1]):
                masses[node] = scores[node] if visits[node] or node == 0 else -np.inf
                if level < depth - 1:
                    masses[node] += fresh[level + 1] + np.log(gamma / (visits[node] + gamma))
                best = max(best, masses[node])
            if level:
                fresh[level] = fresh[level] + fresh[level + 1] if free[level] >= 0 else -np.inf
        for node in range(len(masses)):
            masses[node] = np.exp(masses[node] - best) + (masses[node - 1] if node else 0.0)
        node, level = _passing(masses, uniform(seed, -1 - row)), 0
        while firsts[level + 1] <= node:
            level += 1
        for above in range(level, -1, -1):
            path[above], node = node, parents[node]
        for below in range(level + 1, depth):
            path[below], parents[free[below]] = free[below], path[below - 1]

        for level in range(depth):
            totals[path[level]] += by_level[row, level]
            visits[path[level]] += 1
        for token in range(start, stop):
            by_word[words[token], path[levels[token]]] += 1
        for token in range(start, stop):
            word, old, mass = words[token], levels[token], 0.0
            for level in range(depth):
                node, itself = path[level], level == old
                chance = by_word[word, node] - itself + eta[level]
                chance /= totals[node] - itself + eta[level] * n_words
                mass += (by_level[row, level] - itself + alpha[level]) * chance
                running[level] = mass
            new = _passing(running, uniform(seed, token))
            levels[token] = new
            log_chance += np.log((running[new] - (running[new - 1] if new else 0.0)) / mass)
            for level, change in ((int(np.int64(old)), -1), (new, 1)):
                by_word[word, path[level]] += change
                by_level[row, level] += change
                totals[path[level]] += change
    return log_chance


@inlined
def _passing(running: Vector, share: float) -> int:
    """The first place at which running sums pass this share of their total."""
    place = 0
    for j in range(len(running) - 1):
        place += running[j] <= share * running[-1]
    return place
