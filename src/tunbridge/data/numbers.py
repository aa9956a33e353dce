"""Columns as numbers, whether they arrive as numbers, dates or text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.schema import Kind, Schema
from tunbridge.data.source import Coded, Source, read
from tunbridge.data.spelling import (
    TRUTHS,
    Reading,
    folded,
    read_dates,
    read_numbers,
    seconds_since_1970,
)
from tunbridge.data.table import Gathered
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


def gather(source: Source, columns: NDArray[np.intp], schema: Schema | None = None) -> Gathered:
    """The given columns as numbers. Those that `schema` calls dates become seconds."""
    dated = set() if schema is None else set(schema.columns_of(Kind.DATE).tolist())
    if source.matrix is not None and not dated:
        return Gathered.from_matrix(source.matrix, columns)
    orders = {} if schema is None else schema.date_orders
    for j in columns.tolist():
        if (j, j in dated) not in source.converted:
            numbers = (
                _as_seconds(source, j, orders.get(j)) if j in dated else _as_numbers(source, j)
            )
            source.converted[j, j in dated] = numbers
    return Gathered.from_columns([source.converted[j, j in dated] for j in columns.tolist()])


def numbers_of(X: Any) -> Floats:
    """A whole table as numbers."""
    source = read(X)
    return gather(source, np.arange(source.width))[:]


def _as_numbers(source: Source, column: int) -> Floats:
    cells = source.cells(column)
    if isinstance(cells, Coded):
        return _checked(source, column, cells, _reading(cells.values), "a number")
    if cells.dtype.kind == "M":
        raise InputError(f"Column {source.name(column)!r} holds dates; numbers were expected.")
    return cells


def _reading(values: Sequence[Any]) -> Reading:
    """Booleans count as 1 and 0, also where a file without types has made words of them."""
    reading = read_numbers(values)
    if reading.stray.any() and np.isnan(reading.numbers).all():
        return read_numbers([TRUTHS.get(folded(str(value)), value) for value in values])
    return reading


def _as_seconds(source: Source, column: int, first: str | None) -> Floats:
    cells = source.cells(column)
    if isinstance(cells, Coded):
        return _checked(source, column, cells, read_dates(cells.values, first), "a date")
    if cells.dtype.kind == "M":
        return seconds_since_1970(cells)
    if not np.isnan(cells).all():
        raise InputError(f"Column {source.name(column)!r} holds numbers; dates were expected.")
    return cells


def _checked(source: Source, column: int, cells: Coded, reading: Reading, wanted: str) -> Floats:
    if reading.doubt:
        value, why = reading.doubt
        row = int(np.argmax(cells.codes == value))
        raise InputError(f"{source.place(column, row)}: {cells.values[value]!r} {why}.")
    if reading.stray.any():
        row = int(np.argmax(cells.spread(reading.stray, False)))
        raise InputError(
            f"{source.place(column, row)}: {cells.values[cells.codes[row]]!r:.60} is not {wanted}. "
            "Correct or blank it; or fit with the column ignored, or as 'categorical'."
        )
    return cells.spread(reading.numbers, np.nan)
