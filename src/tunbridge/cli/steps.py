"""A file's rows as the steps of sequences: which belong together, and in what order."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.cli.clocks import Clock
from tunbridge.cli.columns import column_named, columns_named
from tunbridge.data import fasta
from tunbridge.data.cells import FileCells
from tunbridge.data.files import format_of, read_cells
from tunbridge.data.spelling import looks_like_date, read_numbers
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn

_ROWS_SEARCHED, _MOST_DECIMAL_STATES = 20_000, 20


@dataclass(frozen=True)
class Roles:
    """The columns that are not emissions."""

    sequence: Hashable | None
    time: Hashable | None
    labels: Hashable | None
    ignored: list[Hashable]
    hours: Hashable | None = None
    """Times of day, where they are apart from the dates in `time`."""

    @classmethod
    def named(
        cls,
        file: Path,
        cells: FileCells,
        sequence: str | None,
        time: str | None,
        labels: str | None,
        ignore: list[str],
    ) -> Self:
        if fasta.is_fasta(file):
            sequence, time = sequence or fasta.RECORD, time or fasta.POSITION
        options = {"--sequence": sequence, "--time": time, "--labels": labels}
        found = [None if n is None else column_named(cells, n, o) for o, n in options.items()]
        ignored = list(dict.fromkeys(columns_named(cells, ignore, "--ignore")))
        roles = cls(found[0], found[1], found[2], ignored)
        if twice := [name for name in roles.columns if roles.columns.count(name) > 1]:
            raise InputError(f"Two options name the column {twice[0]!r}, which can have one use.")
        return roles

    @property
    def bookkeeping(self) -> list[Hashable]:
        return [name for name in (self.sequence, self.time, self.hours) if name is not None]

    @property
    def withheld(self) -> list[Hashable]:
        """The columns that a model never sees."""
        return self.ignored if self.labels is None else [self.labels, *self.ignored]

    @property
    def columns(self) -> list[Hashable]:
        return self.bookkeeping + self.withheld


@dataclass(frozen=True, eq=False)
class Steps:
    """Sequences end to end, each in time order. `frame`'s index holds the file's row numbers."""

    frame: pd.DataFrame
    lengths: NDArray[np.intp]
    roles: Roles
    names: list[Any] | None
    """Of the sequences."""
    axis: pd.Series | None
    known_states: pd.Series | None

    @classmethod
    def arranged(
        cls, cells: FileCells, frame: pd.DataFrame, roles: Roles, emitted: Collection[Hashable]
    ) -> Self:
        """From `cells` and their typed `frame`. No column of `emitted` is taken for the time."""
        codes, names = _sequences(cells, frame, roles.sequence)
        together = np.argsort(codes, kind="stable")
        frame, codes = frame.iloc[together], codes[together]
        free = [name for name in frame if name not in roles.columns and name not in emitted]
        if roles.time is None:
            clock = Clock.detected(frame, free, codes)
        else:
            clock = Clock.named(frame, roles.time, codes).with_hours(frame, free)
        axis = None
        if clock is not None:
            order = clock.order(asked=roles.time is not None)
            frame, roles = frame.iloc[order], replace(roles, time=clock.name, hours=clock.hours)
            axis = clock.axis(order)
        elif roles.sequence is None:
            frame = _with_blank_rows(frame)
        known = None if roles.labels is None else _states(cells, frame, roles.labels)
        lengths = np.array([len(frame)]) if names is None else np.bincount(codes)
        return cls(frame.drop(columns=roles.withheld), lengths, roles, names, axis, known)


def read_steps(file: Path, sheet: str | None) -> FileCells:
    if fasta.is_fasta(file):
        return fasta.read_fasta(file)
    cells = read_cells(file, sheet, timed=True)
    if format_of(file) in ("text", "workbook"):
        _require_header(file, cells.frame)
    return cells


def _require_header(file: Path, frame: pd.DataFrame) -> None:
    """Series often come bare, and the first step must not become the columns' names."""
    names = list(frame.columns)
    numbered = names == [str(j) for j in range(len(names))]  # as pandas heads an array
    numbers = not np.isnan(read_numbers(names).numbers).any() and not numbered
    # A column of "rain" and "dry" may well be headed "rain", but seldom is every column so.
    echoed = (frame[name][:_ROWS_SEARCHED].str.lower().eq(name.lower()).any() for name in names)
    dated = any(looks_like_date(name) and looks_like_date(frame[name].iloc[0]) for name in names)
    if numbers or dated or (len(names) > 1 and all(echoed)):
        raise InputError(
            f"{file} seems to have no header: its first row, {quoted(names)}, looks like data. "
            "Add a row that names the columns."
        )
    if len(names) == 1 and (frame[names[0]] == names[0]).any():
        warn(DataNotice(f"Took the first row, {names[0]!r}, as the header and not as a step."))


def _sequences(
    cells: FileCells, frame: pd.DataFrame, column: Hashable | None
) -> tuple[NDArray[np.intp], list[Any] | None]:
    """Sequences are sorted by name, so that the order of the file's rows does not matter."""
    if column is None:
        return np.zeros(len(frame), np.intp), None
    keys = frame[column]
    if not cells.stored_types:  # as labels, where "1.1" and "1.10" differ
        written = cells.labels(column)
        keys = keys if keys.dtype.kind == "i" and keys.nunique() == written.nunique() else written
    if keys.isna().any():
        raise InputError(f"Column {column!r}, row {keys.isna().idxmax()}: the sequence is blank.")
    codes, names = pd.factorize(keys, sort=True)
    return codes, names.tolist()


def _with_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Where only its place tells when a row happened, a blank row holds the place of a step."""
    whole = frame.reindex(pd.RangeIndex(1, frame.index[-1] + 1))
    blank = whole.isna().all(axis=1).to_numpy()
    if len(blank) > 6 and (blank[1:] != blank[:-1]).all():
        warn(DataNotice("Every other line is blank, so they are read as spacing and not as steps."))
        return frame.loc[whole.index[~blank]]
    if blank.any():
        warn(
            DataNotice(
                f"Rows with no value are read as missing steps: {blank.sum():,}, from row "
                f"{blank.argmax() + 1}. If they part sequences, name those with --sequence COL."
            )
        )
    return whole


def _states(cells: FileCells, frame: pd.DataFrame, column: Hashable) -> pd.Series:
    known = frame[column]
    decimals = known.dtype.kind == "f" and (known.dropna() % 1 != 0).any()
    if decimals and known.nunique() > _MOST_DECIMAL_STATES:
        raise InputError(f"--labels: the column {column!r} holds measurements, not states.")
    if decimals or known.dtype.kind not in "fiub":
        known = cells.labels(column).reindex(frame.index)
    if known.isna().all():
        warn(DataNotice(f"The column {column!r} is empty, so no state is known."))
    return known
