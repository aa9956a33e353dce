"""A table whose rows stay in their partitions, and the one schema that covers them all."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from tunbridge.data.encoding import encode, learn
from tunbridge.data.levels import extended
from tunbridge.data.pieces import joined, length_of, partitions_of, rows_of, size_of
from tunbridge.data.schema import Kind, Schema
from tunbridge.data.source import Source, read
from tunbridge.data.stacking import stacked
from tunbridge.data.table import Table
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Longs, Rows
from tunbridge.runtime.partitions import Partitions

_Result = TypeVar("_Result")
ROWS_TO_INFER = 20_000


class Census(NamedTuple):
    """What a first pass finds."""

    pieces: Partitions
    bounds: Longs
    sample: Any  # rows from all over, as they came
    numberings: list[Any]  # columns that only count the rows, which no sample could show

    @classmethod
    def of(cls, X: Any) -> Self:
        pieces = partitions_of(X)
        share = max(ROWS_TO_INFER // len(pieces), 1)

        def look(piece: Any) -> tuple[int, int, Any, Any]:
            count = length_of(piece)
            sample = rows_of(piece, np.arange(0, count, max(-(-count // share), 1)))
            return count, size_of(piece), sample, _ranges(piece)

        counts, sizes, samples, ranges = zip(*pieces.each(look), strict=True)
        bounds, ranges = np.cumsum([0, *counts]), pd.concat(ranges).groupby(level=0)
        low, high, n = ranges.low.min(), ranges.high.max(), int(bounds[-1])
        counting = (
            low.isin([0, 1]) & (high - low == n - 1) & (2 * ranges.total.sum() == n * (low + high))
        )
        return cls(pieces.kept(sum(sizes)), bounds, joined(*samples), low.index[counting].tolist())


def _ranges(piece: Any) -> pd.DataFrame:
    framed = isinstance(piece, pd.DataFrame) and piece.shape[1] > 1 and len(piece)
    whole = piece.select_dtypes("integer", "timedelta") if framed else pd.DataFrame()
    return pd.DataFrame(
        {"low": whole.min(), "high": whole.max(), "total": whole.sum()}, dtype=float
    )


def covering(
    first: Schema, sample: Source, pieces: Partitions, source_of: Callable[[Any], Source | None]
) -> Schema:
    """The schema learned from a sample, with every label, word and value that it lacked."""
    if not (first.levels or first.few_values or first.empty):
        return first

    def of_piece(piece: Any, place: int) -> Schema | None:
        with naming(place):
            source = source_of(piece)
            return (
                replace(learn(source, None, 0.0, first).schema)
                if source and source.n_rows
                else None
            )

    merged: Schema = pieces.fold(of_piece, _united, range(len(pieces)))
    return replace(learn(sample, None, 0.0, merged).schema, empty=merged.empty)


def _united(a: Schema, b: Schema) -> Schema:
    both = {j: {*a.few_values[j], *b.few_values[j]} for j in a.few_values if j in b.few_values}
    few, kinds = {j: tuple(sorted(own)) for j, own in both.items() if len(own) <= 2}, a.kinds.copy()
    for j in a.few_values.keys() | b.few_values.keys():
        decided = [own.kinds[j] for own in (a, b) if j not in own.few_values]
        kinds[j] = decided[0] if decided else Kind.GAUSSIAN
    for j in np.flatnonzero(kinds != b.kinds).tolist():
        if j not in b.few_values:
            raise InputError(f"Column {a.name(j)!r} is of different kinds in different partitions.")
    merged = replace(
        a, kinds=kinds, few_values=few, empty=tuple(j for j in a.empty if j in b.empty)
    )
    levels = {}
    for j in merged.columns_of(Kind.CATEGORICAL, Kind.BERNOULLI, Kind.TEXT).tolist():
        ours, theirs = (own.few_values.get(j) or own.levels.get(j, ()) for own in (a, b))
        is_text = kinds[j] == Kind.TEXT
        levels[j] = (
            tuple(sorted({*ours, *theirs})) if is_text else extended(merged, j, ours, theirs)
        )
    return replace(merged, levels=levels, date_orders=b.date_orders | a.date_orders)


def without_numberings(schema: Schema, names: list[Any], declared: Any) -> Schema:
    inferred = [] if isinstance(declared, str) else [n for n in names if n not in (declared or ())]
    places = [j for j in schema.columns_of(Kind.GAUSSIAN) if schema.name(j) in inferred]
    if not places:
        return schema
    warn(DataNotice(f"Set aside as identifiers: {quoted(map(schema.name, places))}."))
    kinds = schema.kinds.copy()
    kinds[places] = Kind.IDENTIFIER
    return replace(schema, kinds=kinds)


@contextlib.contextmanager
def naming(place: int) -> Iterator[None]:
    """A row's number is within its partition, so a message says which that is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {place}: {error}") from None


class SpreadTable(Table):
    """Only `take` brings rows here. `source_of` opens a piece, or gives None if it has no rows."""

    def __init__(
        self,
        schema: Schema,
        pieces: Partitions,
        bounds: Longs,
        source_of: Callable[[Any], Source | None] = read,
    ) -> None:
        super().__init__(schema, int(bounds[-1]), Table.blank(schema, 0).parts)
        self.pieces, self.bounds, self._source_of = pieces, bounds, source_of
        self._is_finite = False

    def fold(
        self,
        work: Callable[[Table, Any, Any], _Result],
        merge: Callable[[_Result, _Result], _Result],
        values: list[Any] | None = None,
    ) -> _Result:
        """`work` takes a partition's table, the piece that it came from, and its own of `values`.

        Those are by default the numbers of their first rows. One that is None is passed over.
        """
        schema, source_of = self.schema, self._source_of
        values = self.bounds[:-1].tolist() if values is None else values
        places = [k for k, own in enumerate(values) if own is not None and np.diff(self.bounds)[k]]

        def of_piece(piece: Any, task: tuple[int, Any]) -> _Result | None:
            with naming(task[0]):
                source = source_of(piece)
                table = source and encode(source, schema, "the model")
                return work(table, piece, task[1]) if table else None

        return self.pieces.only(places).fold(of_piece, merge, [(k, values[k]) for k in places])

    def gather(
        self, work: Callable[[Table, Any, Any], _Result], rows: Rows
    ) -> tuple[list[_Result], Any]:
        """What `work` makes of each partition's share of `rows`, and how to put that in order."""
        wanted = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        order = np.argsort(wanted, kind="stable")
        shares = np.split(wanted[order], wanted[order].searchsorted(self.bounds[1:-1]))
        local = [
            own - first if len(own) else None
            for own, first in zip(shares, self.bounds, strict=False)
        ]
        found = self.fold(lambda *given: [work(*given)], list.__add__, local) if len(wanted) else []
        return found, np.argsort(order)

    def take(self, rows: Rows) -> Table:
        blocks, order = self.gather(lambda table, _, own: table.take(own), rows)
        return stacked(blocks or [Table.blank(self.schema, 0)], self.schema).take(order)

    def require_finite(self) -> None:
        if not self._is_finite:
            self.fold(lambda table, *_: table.require_finite(), lambda *_: None)
        self._is_finite = True

    @functools.cached_property
    def _has_gaps(self) -> bool:
        return self.fold(lambda table, *_: table.has_gaps(), bool.__or__)

    def has_gaps(self) -> bool:
        return self._has_gaps
