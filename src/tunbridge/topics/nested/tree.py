"""The state of the sampler over trees: a path for each document, and a level for each token."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from tunbridge.runtime.chance import new_seed
from tunbridge.runtime.kernel import Floats, Ints, Longs, Shorts
from tunbridge.topics.bags import fingerprints
from tunbridge.topics.nested import moves
from tunbridge.topics.tallies import Tally, Urns

_START_ALPHA, _START_ETA, _SWEEPS_AN_UPDATE = 2.0, 0.1, 5


class Tokens(NamedTuple):
    """The documents that have words, ordered by content. Repeats of a word are adjacent."""

    bounds: Longs
    words: Ints
    n_words: int

    @classmethod
    def of(cls, bags: Any) -> "Tokens":
        order, sizes = np.argsort(fingerprints(bags), kind="stable"), bags.sum(axis=1)
        rows = order[sizes[order] > 0]
        bags = bags[rows]
        words = np.repeat(bags.indices.astype(np.int32), bags.data)
        return cls(np.append(0, np.cumsum(sizes[rows], dtype=np.int64)), words, bags.shape[1])

    @property
    def documents(self) -> Longs:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))


class Beliefs(NamedTuple):
    """`alpha` and `eta` have an entry a level, and are learned if None."""

    alpha: Floats | None
    eta: Floats | None
    gamma: float


class Tree:
    """`branches` numbers each document's node within each level, which has `room` for so many."""

    def __init__(
        self,
        tokens: Tokens,
        branches: Longs,
        levels: Shorts,
        room: list[int],
        beliefs: Beliefs,
        rng: np.random.Generator,
    ) -> None:
        self.tokens, self.levels, self.beliefs, self.rng = tokens, levels, beliefs, rng
        depth, documents = len(room), tokens.documents
        self.alpha = np.full(depth, _START_ALPHA) if beliefs.alpha is None else beliefs.alpha
        self.eta = np.full(depth, _START_ETA) if beliefs.eta is None else beliefs.eta
        self.firsts = np.append(0, np.cumsum(room))
        self.paths = np.ascontiguousarray(branches + self.firsts[:-1])
        self.parents = np.full(sum(room), -1)
        self.parents[self.paths[:, 1:]] = self.paths[:, :-1]
        self.visits = np.bincount(self.paths.ravel(), minlength=sum(room))
        self.by_level = _counted(documents, levels, (len(branches), depth))
        nodes = self.paths[documents, levels]
        self.by_word = _counted(tokens.words, nodes, (tokens.n_words, sum(room)))
        self.totals = self.by_word.sum(axis=0, dtype=np.int64)
        self.n_sweeps, self._entropy = 0, 0.0

    def sweep(self) -> None:
        state = self.levels, self.paths, self.by_level, self.by_word, self.totals, self.visits
        priors = self.alpha, self.eta, self.beliefs.gamma, new_seed(self.rng)
        bounds, words, _ = self.tokens
        self._entropy = -moves.sweep(bounds, words, *state, self.parents, self.firsts, *priors)
        self.n_sweeps += 1
        if self.n_sweeps % _SWEEPS_AN_UPDATE:
            return
        if self.beliefs.alpha is None:
            self.alpha = self._documents().refined(self.alpha, symmetric=True)
        if self.beliefs.eta is None:
            each = (self._words(level).refined(eta) for level, eta in enumerate(self.eta[:, None]))
            self.eta = np.concatenate(list(each))

    def merge_siblings(self, least: float = 0.0) -> None:
        """From the top and the smallest on, join a node to a sibling if that is more probable.

        A leaf with fewer tokens than `least` joins one in any case.
        """
        for level in range(1, len(self.alpha)):
            nodes = np.unique(self.paths[:, level])
            for node in nodes[np.argsort(self.visits[nodes], kind="stable")]:
                kin = (self.parents == self.parents[node]) & (self.visits >= self.visits[node])
                kin[node] = False
                hosts = np.flatnonzero(kin)
                gains = self._gains(level, node, hosts)
                slight = node >= self.firsts[-2] and self.totals[node] < least
                if len(hosts) and (slight or gains.max() > 0):
                    host = hosts[gains.argmax()]
                    self.paths[self.paths == node] = self.parents[self.parents == node] = host
                    for table in (self.by_word.T, self.totals, self.visits):
                        table[host] += table[node]
                        table[node] = 0

    def _gains(self, level: int, node: int, hosts: Longs) -> Floats:
        def pooling(own: Any, others: Any, prior: float) -> Floats:
            apart = gammaln(own + prior) + gammaln(others + prior)
            return gammaln(own + others + prior) + gammaln(prior) - apart

        eta, gamma, words = self.eta[level], self.beliefs.gamma, self.by_word[:, node] > 0
        counts, visits = (
            self.by_word[np.ix_(words, np.append(node, hosts))],
            (self.visits[node], self.visits[hosts]),
        )
        gains = pooling(counts[:, :1], counts[:, 1:], eta).sum(axis=0)
        gains -= pooling(self.totals[node], self.totals[hosts], eta * self.tokens.n_words)
        gains -= betaln(*visits) + np.log(gamma)
        return gains - pooling(*visits, gamma) if level + 1 < len(self.alpha) else gains

    def merit(self) -> float:
        """The log joint plus the entropy of the levels: an estimate with the levels summed out."""
        words = sum(self._words(level).log_evidence(eta) for level, eta in enumerate(self.eta))
        gamma, children = self.beliefs.gamma, self.visits[1:][self.visits[1:] > 0]
        seated = len(children) * np.log(gamma) + Tally.of_counts(children - 1).log_rising(1.0)
        arrivals = Tally.of_counts(self.visits[: self.firsts[-2]]).log_rising(gamma)
        levels = self._documents().log_evidence(self.alpha) + self._entropy
        return words + levels + seated - arrivals

    def _documents(self) -> Urns:
        sizes = Tally.of_counts(np.diff(self.tokens.bounds))
        return Urns(Tally.of_table(self.by_level), sizes, len(self.alpha))

    def _words(self, level: int) -> Urns:
        nodes = slice(self.firsts[level], self.firsts[level + 1])
        cells, sizes = Tally.of_counts(self.by_word[:, nodes]), Tally.of_counts(self.totals[nodes])
        return Urns(cells, sizes, self.tokens.n_words)


def _counted(rows: Any, columns: Any, shape: tuple[int, int]) -> Ints:
    table = np.zeros(shape, np.int32)
    np.add.at(table, (rows, columns), np.int32(1))
    return table
