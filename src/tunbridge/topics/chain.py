"""The state of a collapsed Gibbs sampler: a topic for each token, and the counts that follow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunbridge.runtime.chance import new_seed
from tunbridge.runtime.kernel import Floats, Longs, Singles
from tunbridge.runtime.threads import for_each, in_parallel
from tunbridge.topics import sweeps
from tunbridge.topics.tallies import Tally, Urns, sums_by
from tunbridge.topics.tiles import Tiles


class Chain:
    """`seeds` holds the columns of the seed words of the first topics."""

    def __init__(
        self,
        tiles: Tiles,
        alpha: Floats,
        eta: float,
        rng: np.random.Generator,
        seeds: Sequence[Longs] = (),
    ) -> None:
        self.tiles, self.alpha, self.eta, self.rng = tiles, alpha, eta, rng
        self.n_seeded = len(seeds)
        self.topics = rng.integers(len(alpha), size=len(tiles.words), dtype=np.uint16)
        places = np.argsort(tiles.columns)
        self._seeds = [(topic, word) for topic, own in enumerate(seeds) for word in places[own]]
        self._count()
        self._sizes = Tally.of_counts(self.by_document.sum(axis=1))

    def _count(self) -> None:
        """A seed word starts with as many imagined tokens in its topic as it has real ones."""
        tiles, n_topics = self.tiles, len(self.alpha)
        room = np.minimum(tiles.frequencies + self.n_seeded, n_topics) + 1
        entries, starts = np.empty(room.sum(), np.int64), np.cumsum(room) - room
        lengths, imagined = np.zeros(len(room), np.int32), np.zeros(n_topics, np.int64)
        for topic, word in self._seeds:
            entries[starts[word] + lengths[word]] = tiles.frequencies[word] * sweeps.ONE + topic
            lengths[word] += 1
            imagined[topic] += tiles.frequencies[word]
        self.lists = entries, starts, lengths
        self.by_document = np.zeros((len(tiles.rows), n_topics), np.int32)
        for diagonal in tiles.diagonals:
            for_each(lambda tile: sweeps.count_in(*self.state(tile)), diagonal)
        self.totals = self.by_document.sum(axis=0, dtype=np.int64) + imagined

    def state(self, tile: slice) -> tuple[Any, Any, Any, Any, Any, Any, Any]:
        tokens = self.tiles.documents[tile], self.tiles.words[tile], self.topics[tile]
        return *tokens, self.by_document, *self.lists

    def sweep(self) -> float:
        """Returns the sum over tokens of the log probability of each one's word, given the others.

        Tiles that run together see each other's changes to `totals` only afterwards.
        """

        def changes(task: tuple[slice, int]) -> tuple[Longs, float]:
            totals = self.totals.copy()
            logs = sweeps.sweep(*self.state(task[0]), totals, self.alpha, self.eta, task[1])
            return totals - self.totals, logs

        _, lengths, times = self._sizes
        fit = -(times * lengths) @ np.log(lengths - 1 + self.alpha.sum())
        for diagonal in self.tiles.diagonals:
            found = in_parallel(changes, [(tile, new_seed(self.rng)) for tile in diagonal])
            self.totals = self.totals + sum(change for change, _ in found)
            fit += sum(logs for _, logs in found)
        return float(fit)

    def relabel(self, labels: Longs, n_topics: int) -> None:
        """Move all tokens of topic `k`, and its prior weight, to topic `labels[k]`."""
        self.alpha = sums_by(labels, self.alpha, n_topics)
        self._move(lambda topics: labels[topics])

    def split(self, chosen: Longs) -> None:
        """Give each chosen topic a twin, with half its weight and a random half of its tokens."""
        twins = np.arange(len(self.alpha))
        twins[chosen] = len(twins) + np.arange(len(chosen))
        self.alpha[chosen] /= 2
        self.alpha = np.append(self.alpha, self.alpha[chosen])
        self._move(
            lambda topics: np.where(self.rng.random(len(topics)) < 0.5, twins[topics], topics)
        )

    def dissolve(self, is_kept: NDArray[np.bool_]) -> None:
        """Deal the tokens of the other topics at random among those that are kept."""
        self.alpha, labels = self.alpha[is_kept], np.cumsum(is_kept) - 1
        self._move(
            lambda topics: np.where(
                is_kept[topics],
                labels[topics],
                self.rng.integers(len(self.alpha), size=len(topics)),
            )
        )

    def saved(self) -> Callable[[], None]:
        """A function that puts the chain back as it is now."""
        topics, alpha = self.topics.copy(), self.alpha.copy()

        def restore() -> None:
            self.topics[:], self.alpha = topics, alpha.copy()
            self._move(lambda same: same)

        return restore

    def _move(self, change: Callable[[Any], Longs]) -> None:
        for tile in (tile for diagonal in self.tiles.diagonals for tile in diagonal):
            self.topics[tile] = change(self.topics[tile])
        del self.by_document, self.lists
        self._count()

    def documents(self) -> Urns:
        return Urns(Tally.of_table(self.by_document), self._sizes, len(self.alpha))

    def words(self) -> Urns:
        times = np.zeros(2 * self.tiles.frequencies.max(), np.int64)
        sweeps.tally_words(*self.lists, times)
        counts = np.flatnonzero(times)
        cells = Tally(np.zeros_like(counts), counts + 1, times[counts])
        return Urns(cells, Tally.of_counts(self.totals), len(self.tiles.columns))

    def log_joint(self) -> float:
        """Of the words and their topics."""
        return self.documents().log_evidence(self.alpha) + self.words().log_evidence(self.eta)

    def add_counts(self, by_word: Singles) -> None:
        """Add the real tokens to a table whose rows are in the order of the tiles' columns."""
        sweeps.add_counts(*self.lists, by_word)
        for topic, word in self._seeds:
            by_word[word, topic] -= self.tiles.frequencies[word]
