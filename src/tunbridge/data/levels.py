"""Labels as codes. Levels are numbered from 1 in sorted order, and 0 stands for missing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.matching import UNSEEN, LevelIndex, as_label
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Kind, Schema
from tunbridge.data.source import NUMERIC, Cells, Coded, Source
from tunbridge.data.spelling import EXACT_IN_FLOAT, folded
from tunbridge.data.table import Gathered, block_spans
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import (
    Floats,
    Ints,
    IntVector,
    Matrix,
    OutIntMatrix,
    Rows,
    Vector,
    kernel,
)
from tunbridge.runtime.threads import in_parallel

MOST_LEVELS = 100_000
_FEW_ROWS = 2**20


def in_order(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Sorted, with numbers before everything else."""
    return tuple(sorted(labels, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v))))


def levels_of(name: Any, labels: set[Any]) -> tuple[Any, ...]:
    if len(labels) > MOST_LEVELS:
        raise InputError(f"Column {name!r} has over {MOST_LEVELS:,} categories. Ignore the column.")
    return in_order(labels)


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    codes, values = pd.factorize(cells)
    return Coded(codes, (values if values.dtype.kind in NUMERIC else values.astype(str)).tolist())


def likely_labels(cells: Cells) -> list[Any]:
    """A column's labels. For many numbers, only a sample's: encoding finds the rest."""
    if not isinstance(cells, Coded) and cells.dtype.kind in NUMERIC:
        cells = cells[:: 1 + len(cells) // 2048]
    return [label for label in map(as_label, as_coded(cells).values) if label != ""]


def extended(
    schema: Schema, column: int, known: Sequence[Any], found: Sequence[Any]
) -> tuple[Any, ...]:
    """`known` levels together with the labels `found` that are not spellings of them."""
    name = schema.name(column)
    coded = zip(found, LevelIndex(known).codes(found, learning=True), strict=True)
    levels = levels_of(name, {*known, *(label for label, code in coded if code == UNSEEN)})
    if any(isinstance(level, float) and np.isinf(level) for level in levels):
        raise InputError(f"Column {name!r} holds inf, which is not a category.")
    if schema.kinds[column] == Kind.BERNOULLI:
        if len(levels) > 2:
            raise InputError(
                f"Column {name!r} is Bernoulli but holds {quoted(levels)}. "
                "Give it another kind, and fit again."
            )
        if len(levels) < 2 and set(levels) <= {0, 1}:
            return (0, 1)
    if len(levels) > len(known):
        notice_twins(f"Column {name!r}", levels)
    return levels


def notice_twins(owner: str, labels: Sequence[Any]) -> None:
    """Labels that differ only in case may be one label or two (`Aa`, `aa`), so the user is told."""
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[folded(label).rstrip(".")].append(label)
    twins = next((group for group in spellings.values() if len(group) > 1), None)
    if twins:
        warn(DataNotice(f"{owner} has near-identical labels, kept apart: {quoted(twins)}."))


class LevelEncoder:
    """Codes all the categorical and Bernoulli columns of one schema."""

    def __init__(self, schema: Schema, columns: NDArray[np.intp]) -> None:
        self._columns = columns
        self._levels = [schema.levels[j] for j in columns.tolist()]
        self._indexes = [LevelIndex(levels) for levels in self._levels]
        self._dtype = np.min_scalar_type(max(map(len, self._levels)))
        self._searches: dict[tuple[int, ...], tuple[Floats, Ints, Floats, Floats]] = {}
        self._numeric = [
            all(isinstance(v, int | float) and abs(v) < EXACT_IN_FLOAT for v in levels)
            for levels in self._levels
        ]

    def encode(self, source: Source, lazily: bool = False) -> tuple[Any, dict[int, list[Any]]]:
        """The codes, and by column the labels that have none. Those are coded as missing."""
        searched = [
            place
            for place, column in enumerate(self._columns.tolist())
            if self._numeric[place] and (source.matrix is not None or _is_numeric(source, column))
        ]
        if lazily and len(searched) == len(self._columns) and source.n_rows > _FEW_ROWS:
            unseen = self._encode_numbers(source, searched, None)
            if not self._respelled(unseen):
                return self._searched(source, searched), unseen
        codes = np.empty((source.n_rows, len(self._columns)), self._dtype)
        unseen = self._encode_numbers(source, searched, codes) if searched else {}
        for place in sorted({*range(len(self._columns))} - {*searched} | self._respelled(unseen)):
            column = int(self._columns[place])
            cells = as_coded(source.cells(column))
            found = np.array(self._indexes[place].codes(cells.values), int)
            codes[:, place] = cells.spread(np.maximum(found, 0).astype(self._dtype), 0)
            unseen.pop(column, None)
            if (lost := np.flatnonzero(found == UNSEEN)).size:
                unseen[column] = [as_label(cells.values[i]) for i in lost]
        return codes, unseen

    def _respelled(self, unseen: dict[int, list[Any]]) -> set[int]:
        """The places of columns in which the search missed a level of another precision."""
        places = np.flatnonzero(np.isin(self._columns, list(unseen))).tolist() if unseen else []
        return {p for p in places if max(self._indexes[p].codes(unseen[self._columns[p]])) > 0}

    def unseen_cells(self, source: Source, codes: Any) -> NDArray[np.bool_]:
        """Which cells hold a label that has no code, among those that `codes` has as missing."""
        unseen = np.asarray(codes[:]) == 0
        for place in np.flatnonzero(unseen.any(axis=0)).tolist():
            cells = as_coded(source.cells(int(self._columns[place])))
            found = np.array(self._indexes[place].codes(cells.values), int)
            unseen[:, place] &= cells.spread(found == UNSEEN, False)
        return unseen

    def _searched(self, source: Source, places: list[int]) -> "_Searched":
        key = tuple(places)
        if key not in self._searches:
            self._searches[key] = _search_tables([self._levels[place] for place in places])
        return _Searched(gather(source, self._columns[places]), self._searches[key])

    def _encode_numbers(
        self, source: Source, places: list[int], codes: NDArray[Any] | None
    ) -> dict[int, list[Any]]:
        columns, searched = self._columns[places], self._searched(source, places)
        into = slice(None) if len(places) == len(self._columns) else places

        def encode_block(rows: slice) -> list[tuple[Any, Any]]:
            block = searched.values[rows]
            found, n_unseen = searched.codes_of(block)
            if codes is not None:
                codes[rows, into] = found
            if not n_unseen:
                return []
            lost = (found == 0) & ~np.isnan(block)
            return [
                (j, rows.start + np.flatnonzero(lost[:, j])) for j in np.flatnonzero(lost.any(0))
            ]

        lost_rows = defaultdict(list)
        for lost in in_parallel(encode_block, block_spans(source.n_rows, 4 * len(places))):
            for place, rows in lost:
                lost_rows[int(columns[place])].append(rows)
        return {
            column: np.unique(np.asarray(source.cells(column))[np.concatenate(rows)]).tolist()
            for column, rows in lost_rows.items()
        }


@dataclass(frozen=True, slots=True)
class _Searched:
    """Numeric labels, coded a block at a time."""

    values: Gathered
    tables: tuple[Floats, Ints, Floats, Floats]

    def codes_of(self, block: Floats) -> tuple[Ints, int]:
        """The codes, and how many cells had none."""
        codes = np.empty(block.shape, np.int32)
        return codes, _search_levels(block, *self.tables, codes)

    def __getitem__(self, rows: Rows) -> Ints:
        return self.codes_of(self.values[rows])[0]


def _is_numeric(source: Source, column: int) -> bool:
    cells = source.cells(column)
    return not isinstance(cells, Coded) and cells.dtype.kind in NUMERIC


def _search_tables(columns: list[tuple[Any, ...]]) -> tuple[Floats, Ints, Floats, Floats]:
    """What `_search_levels` needs to know about columns with these levels."""
    flat = np.array([level for levels in columns for level in levels], np.float64)
    starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    lowest = [levels[0] if levels else 0 for levels in columns]
    runs = [
        next((i for i, level in enumerate(levels) if level != levels[0] + i), len(levels))
        for levels in columns
    ]
    return flat, starts, np.array(lowest, np.float64), np.array(runs, np.float64)


@kernel
def _search_levels(
    x: Matrix, levels: Vector, starts: IntVector, lowest: Vector, run: Vector, codes: OutIntMatrix
) -> int:
    """Code numbers against each column's sorted levels. Returns how many were not found.

    The first `run[j]` levels of column `j` count up from `lowest[j]`, and need no search.
    """
    n_unseen = 0
    for i in range(x.shape[0]):
        n_left = 0
        for j in range(x.shape[1]):
            offset = np.floor(x[i, j] - lowest[j])
            found = (offset >= 0) & (offset < run[j]) & (lowest[j] + offset == x[i, j])
            codes[i, j] = np.int32(offset + 1 if found else 0.0)
            n_left += (not found) & (x[i, j] == x[i, j])
        for j in range(x.shape[1] if n_left else 0):
            if codes[i, j] == 0 and x[i, j] == x[i, j]:
                at, size = starts[j], starts[j + 1] - starts[j]
                while size > 1:
                    half = size // 2
                    at += half if levels[np.uint32(at + half)] <= x[i, j] else 0
                    size -= half
                if size and levels[at] == x[i, j]:
                    codes[i, j] = at - starts[j] + 1
                else:
                    n_unseen += 1
    return n_unseen
