"""Raw text as counts of words: runs of two or more letters or digits, in lower case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from tunbridge.data.source import Coded, Source
from tunbridge.data.spelling import tidy
from tunbridge.runtime.errors import InputError

_WORD = re.compile(r"\w\w+")


class Texts:
    """One text column, split at spaces. The slow regular expression sees each piece only once."""

    def __init__(self, source: Source, column: int) -> None:
        cells = source.cells(column)
        if not isinstance(cells, Coded):  # a file's column of texts that are all numbers or blank
            if cells.dtype.kind == "M":
                raise InputError(f"Column {source.name(column)!r} holds dates, not text.")
            blank = np.isnan(cells)
            cells = Coded(np.where(blank, -1, np.arange(len(cells))), [f"{v:.15g}" for v in cells])
        texts = pa.array([*map(str, cells.values), ""], pa.large_string())
        split = pc.ascii_split_whitespace(texts)
        pieces = split.flatten().dictionary_encode()
        self._rows = cells.codes
        self._pieces = _ones(pieces.indices, split.offsets, len(pieces.dictionary))
        found = [_WORD.findall(tidy(piece).lower()) for piece in pieces.dictionary.to_pylist()]
        self._ends = np.cumsum([0, *map(len, found)])
        self.words = [word for words in found for word in words]

    def count(self, vocabulary: Mapping[str, int]) -> Any:
        """Rows by words. Words outside the vocabulary are left out."""
        places = np.array([vocabulary.get(word, -1) for word in self.words], dtype=np.int64)
        known = places >= 0
        ends = np.concatenate([[0], np.cumsum(known)])[self._ends]
        return (self._pieces @ _ones(places[known], ends, len(vocabulary)))[self._rows]


def _ones(columns: Sequence[int] | Any, row_ends: Sequence[int] | Any, width: int) -> Any:
    parts = np.ones(len(columns)), np.array(columns), np.array(row_ends)
    return scipy.sparse.csr_array(parts, shape=(len(row_ends) - 1, width))
