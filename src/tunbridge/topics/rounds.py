"""Online learning from documents that can be read again, in memory or in partitions.

Each round takes documents from all over, by their number alone. So a sorted corpus does no harm,
and the result does not depend on how the documents are cut into partitions.
"""

import operator
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tunbridge.data.pieces import is_spread, joined, length_of, partitions_of, rows_of, size_of
from tunbridge.data.spread import naming
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.partitions import LocalPartitions, Partitions
from tunbridge.topics import online
from tunbridge.topics.bags import as_bags
from tunbridge.topics.corpus import Corpus, Usage, read_corpus
from tunbridge.topics.fitted import Topics
from tunbridge.topics.vocabulary import Vocabulary

_MOST_ROUNDS, _LEAST_GROWTH = 24, 1.1
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in no cycle


class Rounds(NamedTuple):
    pieces: Partitions
    firsts: list[int]
    usage: Usage
    n_tokens: int

    @classmethod
    def of(cls, X: Any) -> Self:
        spread = is_spread(X)
        pieces = partitions_of(X) if spread else LocalPartitions([]).given([read_corpus(X)])

        def look(piece: Any, place: int) -> tuple[Usage, int, list[int], int]:
            with naming(place) if spread else nullcontext():
                corpus = read_corpus(piece)
            return corpus.usage, int(corpus.bags.sum()), [corpus.bags.shape[0]], size_of(piece)

        def merged(first: Any, second: Any) -> Any:
            return _united(first[0], second[0]), *map(operator.add, first[1:], second[1:])

        usage, n_tokens, lengths, n_bytes = pieces.fold(look, merged, range(len(pieces)))
        return cls(pieces.kept(n_bytes), np.cumsum([0, *lengths[:-1]]).tolist(), usage, n_tokens)

    def _fold(
        self, vocabulary: Vocabulary, span: Any, work: Callable[[Any], Any], merge: Any
    ) -> Any:
        """Over the documents whose turn, from 0 to 1, falls within `span`."""

        def of_piece(piece: Any, first: int) -> Any:
            counted = isinstance(piece, Corpus)
            turns = (first + np.arange(length_of(piece.bags if counted else piece))) * _GOLDEN % 1
            if not len(rows := np.flatnonzero((span[0] <= turns) & (turns < span[1]))):
                return None
            own = piece._replace(bags=piece.bags[rows]) if counted else rows_of(piece, rows)
            return work(vocabulary.count(read_corpus(own, vocabulary.form), "LDA"))

        return self.pieces.fold(of_piece, merge, self.firsts)

    @property
    def _opening_share(self) -> float:
        return min(online.YOUNG_TOKENS / self.n_tokens, 1.0)

    def opening(self, vocabulary: Vocabulary) -> Any:
        """The documents from which to sample the first topics."""
        span = 0, self._opening_share
        return as_bags(self._fold(vocabulary, span, lambda bags: bags, joined))

    def finished(self, topics: Topics, advance: Callable[[], None]) -> Topics:
        """After one step for each round of the other documents."""
        count = min(
            int(np.ceil(-np.log(self._opening_share) / np.log(_LEAST_GROWTH))), _MOST_ROUNDS
        )
        for span in pairwise(np.geomspace(self._opening_share, 1, count + 1)):
            work = partial(online.Expected.of, topics)
            found = self._fold(topics.vocabulary, span, work, online.Expected.merge)
            topics = topics if found is None else online.blended(topics, found)
            advance()
        return topics


def _united(first: Usage, second: Usage) -> Usage:
    n_documents = first.n_documents + second.n_documents
    if not (first.spread.any() and second.spread.any()):
        return (first if first.spread.any() else second)._replace(n_documents=n_documents)
    if first.form != second.form:
        raise InputError(f"Some partitions hold {first.form}, and others {second.form}.")
    if first.form == "counts":
        return first._replace(spread=first.spread + second.spread, n_documents=n_documents)
    each = [pd.Series(own.spread, pd.Index(own.words, dtype=object)) for own in (first, second)]
    both = pd.concat(each).groupby(level=0).sum()
    return Usage(both.index.tolist(), first.form, both.to_numpy(), n_documents)
