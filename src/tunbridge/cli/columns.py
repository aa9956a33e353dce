"""The columns that options name, and tables made ready for a model."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from tunbridge.data.cells import FileCells
from tunbridge.data.encoding import find_columns, find_name, listed
from tunbridge.data.source import cells_of
from tunbridge.runtime.errors import DataNotice, InputError, suggestion, warn

_MOST_DECIMAL_CLASSES = 20


def column_named(cells: FileCells, name: str, option: str) -> Hashable:
    if (found := find_name(name, cells.frame)) is None:
        nearest = suggestion(name, list(cells.frame))
        raise InputError(f"{option}: there is no column {name!r}; {nearest}")
    if option != "--ignore":
        cells_of(cells.frame[found], found)  # refuses lists and records
    return found


def columns_named(cells: FileCells, names: Iterable[str], option: str) -> list[Hashable]:
    return [column_named(cells, name, option) for name in listed(names, cells.frame)]


def kept_columns(cells: FileCells, keep: list[str]) -> pd.DataFrame:
    """The columns of `--keep`, for every row that will get an answer."""
    index = cells.frame.index
    if skipped := index[-1] - cells.n_before - len(index):
        first = next(row for row, own in enumerate(index, cells.n_before + 1) if row != own)
        warn(DataNotice(f"{skipped:,} empty or heading rows get no prediction, from row {first}."))
    return cells.frame[list(dict.fromkeys(columns_named(cells, keep, "--keep")))]


def kinds_named(
    cells: FileCells, settings: Iterable[str], ignore: Iterable[str] = ()
) -> dict[Hashable, str]:
    """From each `--kind COLUMN=KIND` and `--ignore COLUMN`."""
    kinds = {}
    for setting in settings:
        name, equals, chosen = setting.rpartition("=")
        if not equals:
            raise InputError(f"--kind takes COLUMN=KIND; got {setting!r}.")
        kinds[column_named(cells, name, "--kind")] = chosen
    return kinds | dict.fromkeys(columns_named(cells, ignore, "--ignore"), "ignore")


def typed_as(kinds: dict[Hashable, str], cells: FileCells, decimal: str | None) -> pd.DataFrame:
    """A column that is declared to hold no numbers stays text, whatever it looks like."""
    worded = ("categorical", "text", "ignore")
    return cells.typed(decimal, {name for name, kind in kinds.items() if kind.lower() in worded})


def typed_for(model: Any, cells: FileCells, decimal: str | None) -> pd.DataFrame:
    return typed_with(model.levels_, cells, decimal)


def typed_with(
    levels: Mapping[Hashable, Any], cells: FileCells, decimal: str | None
) -> pd.DataFrame:
    """A column that a model knows as labels stays text, whatever this file's rows look like."""
    worded = [name for name, own in levels.items() if any(isinstance(v, str) for v in own)]
    names = tuple(cells.frame.columns)
    places = find_columns(tuple(worded), names)
    return cells.typed(decimal, as_text={names[place] for place in places if place is not None})


def labelled(cells: FileCells, frame: pd.DataFrame, target: Hashable) -> tuple[pd.DataFrame, Any]:
    """The rows that have a class, without the target column, and their classes."""
    y = frame[target]
    numeric = y.dtype.kind in "fiub"
    decimals = y.dtype.kind == "f" and (y.dropna() % 1 != 0).any()
    if not numeric or (decimals and y.nunique() <= min(_MOST_DECIMAL_CLASSES, len(y) / 4)):
        y = cells.labels(target).rename(target)
    known = y.notna()
    if not known.any():
        raise InputError(f"The target column {target!r} is empty.")
    if not known.all():
        warn(DataNotice(f"Left out {(~known).sum():,} of the rows, where {target!r} is blank."))
    y = y[known].astype("int64") if y.dtype.kind == "f" and not decimals else y[known]
    return frame[known].drop(columns=[target]), y
