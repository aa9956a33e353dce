"""Tables, and the columns that options name."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tunbridge.data.encoding import find_columns
from tunbridge.data.files import read_table
from tunbridge.runtime.errors import DataNotice, InputError, suggestion, warn


def open_table(file: Path, sheet: str | None) -> pd.DataFrame:
    """Rows are numbered from 1, which is how messages then name them."""
    frame = read_table(file, sheet)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def column_named(frame: pd.DataFrame, name: str, option: str) -> Hashable:
    [place] = find_columns((name,), tuple(frame.columns))
    if place is None:
        raise InputError(f"{option}: there is no column {name!r}; {suggestion(name, list(frame))}")
    return frame.columns[place]


def columns_named(frame: pd.DataFrame, names: Iterable[str], option: str) -> list[Hashable]:
    """Each name may be a list with commas, unless a column really has that name."""
    pieces = [piece for name in names for piece in ([name] if name in frame else name.split(","))]
    return [column_named(frame, piece, option) for piece in pieces]


def labelled(frame: pd.DataFrame, target: Hashable) -> tuple[pd.DataFrame, Any]:
    """The rows that have a class, without the target column, and their classes."""
    known = frame[target].notna()
    if not known.any():
        raise InputError(f"The target column {target!r} is empty.")
    if not known.all():
        warn(DataNotice(f"Left out {(~known).sum():,} of the rows, where {target!r} is blank."))
        frame = frame[known]
    y = frame[target]
    if y.dtype.kind == "f" and (y % 1 == 0).all():
        y = y.astype("int64")  # the blanks had made floats of them
    return frame.drop(columns=[target]), y
