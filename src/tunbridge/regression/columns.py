"""The columns that a formula names, as numbers and labels with no gaps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tunbridge.data.encoding import find_columns
from tunbridge.data.kinds import infer_schema
from tunbridge.data.levels import as_coded, in_order, notice_twins
from tunbridge.data.matching import LevelIndex
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Kind, Schema
from tunbridge.data.source import Coded, Source
from tunbridge.data.spelling import tidy
from tunbridge.runtime.errors import InputError, quoted, suggestion

_GAP = "A regression cannot take a gap: fill it in, or leave out the row."


def selected(source: Source, names: Sequence[str]) -> Source:
    present = source.names or ()
    places = find_columns(tuple(names), present)
    for name in (name for name, place in zip(names, places, strict=True) if place is None):
        hint = suggestion(name, present) if present else "a formula needs columns with names."
        raise InputError(f"There is no column {name!r}; {hint}")
    return source.select(places, tuple(names))


def labels_in(source: Source, column: int, known: Sequence[Any] = ()) -> Coded:
    """Whole numbers are integers, and a spelling of a `known` label is that label."""
    cells = as_coded(source.cells(column))
    labels = list(map(_label, cells.values))
    if known:
        coded = zip(labels, LevelIndex(known).codes(labels), strict=True)
        labels = [known[code - 1] if code > 0 else label for label, code in coded]
    places = {label: k for k, label in enumerate(dict.fromkeys(v for v in labels if v != ""))}
    codes = cells.spread(np.array([places.get(label, -1) for label in labels], int), -1)
    if (codes < 0).any():
        raise InputError(f"{source.place(column, int(codes.argmin()))} is blank. {_GAP}")
    return cells._replace(codes=codes, values=list(places))


def _label(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else tidy(str(value))


def levels_of(name: Hashable, cells: Coded) -> tuple[Any, ...]:
    """In the order of a frame's categories, or else sorted."""
    notice_twins(f"Column {name!r}", cells.values)
    return tuple(cells.values) if cells.declared else in_order(cells.values)


def codes_in(source: Source, column: int, levels: Sequence[Any]) -> Any:
    cells, places = labels_in(source, column, levels), {v: k for k, v in enumerate(levels)}
    codes = cells.spread(np.array([places.get(label, -1) for label in cells.values], int), -1)
    if (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f"{source.place(column, row)}: {cells.values[cells.codes[row]]!r} was not in the fit, "
            f"which had {quoted(levels)}. Only a grouping can have new labels."
        )
    return codes


@dataclass(frozen=True, eq=False)
class Columns:
    schema: Schema
    levels: dict[str, tuple[Any, ...]]

    @classmethod
    def learn(cls, whole: Source, names: Sequence[str]) -> Self:
        source = selected(whole, names)
        numeric = [name for j, name in enumerate(names) if not isinstance(source.cells(j), Coded)]
        schema = infer_schema(source, dict.fromkeys(numeric, "gaussian"), source.n_rows)
        for j in schema.columns_of(Kind.IDENTIFIER):
            raise InputError(f"Column {names[j]!r} hardly repeats. For groups, write (1 | name).")
        labelled = schema.columns_of(Kind.CATEGORICAL, Kind.TEXT).tolist()
        levels = {names[j]: levels_of(names[j], labels_in(source, j)) for j in labelled}
        return cls(Schema(schema.names, schema.kinds, date_orders=schema.date_orders), levels)

    def frame(self, whole: Source) -> pd.DataFrame:
        names: Any = self.schema.names or ()
        source, found = selected(whole, names), {}
        for j, name in enumerate(names):
            if name in self.levels:
                levels = self.levels[name]
                found[name] = pd.Categorical.from_codes(codes_in(source, j, levels), list(levels))
                continue
            found[name] = gather(source, np.array([j]), self.schema)[:][:, 0]
            if not (fine := np.abs(found[name]) < 1e150).all():
                row = int(fine.argmin())
                raise InputError(f"{source.place(j, row)} is {found[name][row]}. {_GAP}")
        return pd.DataFrame(found, pd.RangeIndex(source.n_rows), copy=False)
