"""Raw text as counts of words: runs of two or more letters or digits, in lower case."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from tunbridge.data.source import Coded, Source
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


def _word_or_end(text: str) -> re.Pattern[str]:
    """To Python, the vowel signs of scripts such as Devanagari are not parts of a word."""
    others = set() if text.isascii() else set(text)
    marks = [c for c in others if unicodedata.category(c) in ("Mn", "Mc")]
    signs = sorted(c for c in marks if "VARIATION" not in unicodedata.name(c, ""))
    return re.compile(rf"\w[\w{''.join(signs)}]+|\n")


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

        joined = "".join(f"{piece}\n" for piece in pieces.dictionary.to_pylist())
        joined = "\n" + unicodedata.normalize("NFC", joined).lower()
        found = _word_or_end(joined).findall(joined)
        codes, distinct = pd.factorize(np.array(found, dtype=object))  # code 0 ends a piece
        self.words: list[str] = distinct[1:].tolist()
        ends = np.flatnonzero(codes == 0)
        self._words_of_pieces = _ones(
            codes[codes > 0] - 1, ends - np.arange(len(ends)), len(self.words)
        )

    def lengths(self) -> Floats:
        """How many words each row has."""
        return (self._pieces @ self._words_of_pieces.sum(axis=1))[self._rows]

    def count(self, vocabulary: Mapping[str, int]) -> Any:
        """Rows by words. Words outside the vocabulary are left out."""
        places = np.array([vocabulary.get(word, -1) for word in self.words], dtype=np.int64)
        renumbered = _ones(
            places[places >= 0], np.append(0, np.cumsum(places >= 0)), len(vocabulary)
        )
        return (self._pieces @ (self._words_of_pieces @ renumbered))[self._rows]


def _ones(columns: Sequence[int] | Any, row_ends: Sequence[int] | Any, width: int) -> Any:
    parts = np.ones(len(columns)), np.array(columns), np.array(row_ends)
    return scipy.sparse.csr_array(parts, shape=(len(row_ends) - 1, width))
