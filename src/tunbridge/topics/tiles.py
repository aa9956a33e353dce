"""A corpus as tokens, laid out so that threads can share a sweep.

Documents and words are each cut into bands. Tiles on one diagonal of the grid have no document or
word in common, so they run together. The grid depends on the corpus alone, not on the cores.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tunbridge.runtime.kernel import (
    Ints,
    IntVector,
    Longs,
    LongVector,
    OutIntVector,
    OutLongMatrix,
    kernel,
)
from tunbridge.topics.bags import fingerprints, parts_of

_TOKENS_IN_A_TILE = 20_000  # or more, so that a tile outlasts the waking of a thread
_MOST_BANDS = 64


class Tiles(NamedTuple):
    documents: Ints  # of each token, as a place in `rows`
    words: Ints  # of each token, as a place in `columns`
    rows: Longs
    columns: Longs
    frequencies: Longs  # of `columns`
    diagonals: list[list[slice]]

    @classmethod
    def of(cls, counts: Any, n_bands: int | None = None) -> "Tiles":
        """Empty documents are left out. The rest are ordered by content, which shuffles them."""
        sizes, frequencies = counts.sum(axis=1), counts.sum(axis=0).astype(np.int64)
        n_tokens = int(sizes.sum())
        n_bands = n_bands or _bands_for(n_tokens)
        rows = np.argsort(fingerprints(counts), kind="stable")
        rows = rows[sizes[rows] > 0]
        row_bands = (np.cumsum(sizes[rows]) - sizes[rows]) * n_bands // n_tokens
        column_bands = _balanced(frequencies, n_bands)
        columns = np.argsort(column_bands, kind="stable")

        documents, words = np.empty((2, n_tokens), np.int32)
        ends = np.zeros((n_bands, n_bands), np.int64)
        layout = *parts_of(counts), rows, row_bands, column_bands, np.argsort(columns), ends
        _deal(*layout, documents[:0], words[:0])
        starts = (ends.cumsum() - ends.ravel()).reshape(ends.shape)
        ends[:] = starts
        _deal(*layout, documents, words)
        diagonals = [
            [slice(starts[i, j], ends[i, j]) for i, j in enumerate(np.roll(range(n_bands), shift))]
            for shift in range(n_bands)
        ]
        return cls(documents, words, rows, columns, frequencies[columns], diagonals)


def _bands_for(n_tokens: int) -> int:
    if n_tokens < _TOKENS_IN_A_TILE:
        return 1
    return min(2 ** max(int(math.log(n_tokens / _TOKENS_IN_A_TILE, 4)), 1), _MOST_BANDS)


def _balanced(frequencies: Longs, n_bands: int) -> Longs:
    """Words are dealt to and fro by rank, so that each band has common and rare ones alike."""
    turns = np.argsort(np.argsort(-frequencies, kind="stable")) % (2 * n_bands)
    return np.minimum(turns, 2 * n_bands - 1 - turns)


@kernel
def _deal(
    bounds: LongVector,
    columns: IntVector,
    counts: IntVector,
    rows: LongVector,
    row_bands: LongVector,
    column_bands: LongVector,
    places: LongVector,
    ends: OutLongMatrix,
    documents: OutIntVector,
    words: OutIntVector,
) -> None:
    """Move each tile's end past its tokens, and write them if there is room."""
    for document, row in enumerate(rows):
        for cell in range(bounds[row], bounds[row + 1]):
            tile = row_bands[document], column_bands[columns[cell]]
            if len(words):
                for token in range(ends[tile], ends[tile] + counts[cell]):
                    documents[token], words[token] = document, places[columns[cell]]
            ends[tile] += counts[cell]
