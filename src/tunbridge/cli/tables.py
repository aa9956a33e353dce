"""A command's table: whole in memory, or in chunks with a sample to make choices by."""

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.data.cells import FileCells, joined_marks
from tunbridge.data.chunks import can_be_chunked, chunks_of, is_large
from tunbridge.data.files import RECORDS, format_of, read_cells, twin_keys
from tunbridge.data.matching import LevelIndex
from tunbridge.data.spelling import CODE, tidy
from tunbridge.runtime.errors import DataNotice, InputError, warn
from tunbridge.runtime.kernel import Longs
from tunbridge.runtime.partitions import DaskPartitions, LocalPartitions, Partitions

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 3_000_000
_MOST_RESPELLED, _FEW_VALUES = 10_000, 100


@contextlib.contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'tunbridge[dask]'.") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The scheduler at {scheduler} has no workers.")
        yield client


@contextlib.contextmanager
def opened(file: Path, sheet: str | None, scheduler: str | None) -> Iterator["FileTable"]:
    with connected(scheduler) as client:
        if not (can_be_chunked(file) if client else is_large(file)):
            yield FileTable(read_cells(file, sheet), None)
            return
        with chunks_of(file) as chunks:
            pieces = DaskPartitions([]).given(chunks).map(lambda chunk: chunk()) if client else None
            cells: Partitions = pieces or LocalPartitions(chunks)
            cells = _with_all_keys(cells) if format_of(file) == RECORDS else cells
            yield FileTable(None, _with_one_mark(cells))


def _with_one_mark(chunks: Partitions) -> Partitions:
    """7.804 in one chunk is thousands if another has 7.804,5."""
    [marks] = chunks.only([0]).each(
        lambda cells: None if cells.stored_types or cells.separator == "," else cells.shown_marks()
    )
    if marks is None:
        return chunks
    if "." not in marks.values():  # which spares most files a pass
        marks = chunks.fold(FileCells.shown_marks, joined_marks)
    return chunks.map(lambda cells: replace(cells, marks=marks))


def _with_all_keys(chunks: Partitions) -> Partitions:
    """A chunk of records may lack a key, or spell it in its own way."""
    counts = pd.DataFrame(chunks.each(lambda cells: cells.frame.count().to_dict()))
    usual = {name: name for name in counts}
    for name, others in twin_keys(counts, pd.DataFrame.sum).items():
        usual |= dict.fromkeys(others, name)
    names = list(dict.fromkeys(usual.values()))

    def alike(cells: FileCells) -> FileCells:
        frame = cells.frame.rename(columns=usual).reindex(columns=names).astype(object)
        return replace(cells, frame=frame, native_numbers=[usual[n] for n in cells.native_numbers])

    return chunks.map(alike)


class FileTable:
    def __init__(self, whole: FileCells | None, chunks: Partitions | None) -> None:
        self._whole, self.chunks = whole, chunks

    @property
    def cells(self) -> FileCells:
        """All of them, or else a sample that shows every value of the columns that have few."""
        return self._whole or self._survey[0]

    @property
    def n_rows(self) -> int:
        return len(self._whole.frame) if self._whole else self._survey[1]

    @cached_property
    def _survey(self) -> tuple[FileCells, int]:
        assert self.chunks is not None
        n_chunks = len(self.chunks)

        def look(cells: FileCells) -> tuple[FileCells, pd.DataFrame, int]:
            count, width = cells.frame.shape
            share = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)) // n_chunks, 1)
            rows = np.sort(np.random.default_rng(0).permutation(count)[:share])
            rare = cells.frame.iloc[_first_of_each_value(cells.frame, rows)[:share]]
            return replace(cells, frame=cells.frame.iloc[rows]), rare, count

        samples, rare, counts = zip(*self.chunks.each(look), strict=True)
        frame = pd.concat([*(own.frame for own in samples), *rare])
        drawn = np.arange(len(frame) - sum(map(len, rare)))
        frame = frame.iloc[np.append(drawn, _first_of_each_value(frame, drawn))]
        sample = replace(samples[0], frame=frame.sort_index(kind="stable"))
        if not sum(counts):
            raise InputError("The file has no rows of data.")
        if len(sample.frame) < sum(counts):
            warn(
                DataNotice(
                    f"The model learns from all {sum(counts):,} rows. Its figures and its report "
                    f"are from a sample of {len(sample.frame):,}."
                )
            )
        return sample, sum(counts)

    def like(
        self, X: pd.DataFrame, decimal: str | None, y: Any = None, groups: Any = None
    ) -> tuple[Any, Any, Any]:
        """All the rows, typed as `X` and any classes and groups were from `cells`."""
        if self.chunks is None:
            return X, y, groups
        frame = X if y is None else X.join(y)
        labels = {name: _labels_of(own) for name, own in frame.items() if _is_text(own)}
        names = list(frame)
        target, group = (None if own is None else own.name for own in (y, groups))

        def typed(cells: FileCells) -> tuple[Any, Any]:
            cells = replace(cells, frame=cells.frame.reindex(columns=names))
            own = cells.typed(decimal, as_text=labels)
            for name, known in labels.items():
                own[name] = own[name] if known is None else _respelled(own[name], known)
            return (own, None) if target is None else _with_classes(own, target)

        both = self.chunks.map(typed)
        both = both.spooled() if isinstance(both, LocalPartitions) else both
        return (
            both.map(lambda own: own[0]),
            None if target is None else both.map(lambda own: own[1]),
            None if group is None else both.map(lambda own: own[0][group]),
        )


def _first_of_each_value(frame: pd.DataFrame, drawn: Longs) -> Longs:
    """Rows for the values that those `drawn` lack. One `other` among codes makes them all text."""
    found = np.zeros(len(frame), bool)
    for name in frame:
        with contextlib.suppress(TypeError, NotImplementedError):  # lists and records
            if (codes := _telling_values(frame[name])) is not None:
                for code in np.setdiff1d(codes, codes[drawn]):
                    found[np.argmax(codes == code)] = True
    return np.flatnonzero(found)


def _telling_values(column: pd.Series) -> Any:
    """Each cell's value if there are few, or among many whole numbers whether it is like 007."""
    head = column.iloc[: 10 * _FEW_VALUES].dropna()  # spares a look at the rest of most columns
    if head.nunique() <= _FEW_VALUES:
        codes, values = pd.factorize(column)
        if len(values) <= _FEW_VALUES:
            return codes
    if column.dtype.kind == "O" and all(str(value).isdecimal() for value in head if value != ""):
        return column.astype("string").str.fullmatch(CODE.pattern, na=False).to_numpy(bool)
    return None


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) == "string"


def _labels_of(column: pd.Series) -> list[str] | None:
    distinct = column.dropna().unique()
    return distinct.tolist() if len(distinct) <= min(_MOST_RESPELLED, len(column) / 2) else None


def _respelled(column: pd.Series, known: list[str]) -> pd.Series:
    """So that every chunk spells a label as the sample does."""
    codes, values = pd.factorize(column)
    places = LevelIndex(known).codes(values, learning=True)
    usual = [
        known[place - 1] if place > 0 else tidy(str(value)) or None
        for value, place in zip(values, places, strict=True)
    ]
    return pd.Series(pd.array(usual, "string").take(codes, allow_fill=True), column.index)


def _with_classes(frame: pd.DataFrame, target: Hashable) -> tuple[pd.DataFrame, pd.Series]:
    frame = frame[frame[target].notna()]
    y = frame.pop(target)
    return frame, y.astype("int64") if y.dtype.kind == "f" and not (y % 1).any() else y
