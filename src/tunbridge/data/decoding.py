"""From a block back to the user's terms."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.data.encoding import aligned, find_columns
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.sequences import Sequences, split
from tunbridge.data.source import frame_of_mapping, read
from tunbridge.data.table import Table
from tunbridge.runtime.kernel import Floats


def decode(block: Table) -> Any:
    """A pandas frame if the model's columns have names; otherwise an array or sparse matrix.

    Sequences give a list of those, in which one unnamed column is a vector.
    """
    if isinstance(block, Sequences):
        steps = decode(block.steps)
        steps = steps[:, 0] if isinstance(steps, np.ndarray) and steps.shape[1] == 1 else steps
        pieces = split(block.bounds, steps)
        return [p.reset_index(drop=True) for p in pieces] if block.schema.names else pieces
    schema = block.schema
    if (schema.kinds == Kind.MULTINOMIAL).all() and schema.names is None:
        return block.parts[0] if schema.sparse else block.parts[0].toarray()

    columns: dict[int, NDArray[Any]] = {}
    for part, values in zip(schema.parts, block.parts, strict=True):
        if part.form is Form.WORDS:
            columns[int(part.columns[0])] = _texts(values, schema.levels[int(part.columns[0])])
            continue
        dense = values.toarray() if scipy.sparse.issparse(values) else values
        for column, cells in zip(part.columns.tolist(), dense.T, strict=True):
            columns[column] = decode_column(schema, column, cells)

    if schema.names is not None:
        return pd.DataFrame({schema.names[j]: columns[j] for j in sorted(columns)})
    unused = np.full(block.n_rows, np.nan)
    return pd.DataFrame({j: columns.get(j, unused) for j in range(schema.width)}).to_numpy(
        copy=True
    )


def filled(X: Any, schema: Schema, reals: Floats) -> Any:
    """A copy of `X`, of its own type, with its missing cells taken from `reals`."""
    source = read(X)
    reals[:, list(schema.empty)] = np.nan
    if source.names is None:
        return reals
    places = find_columns(schema.names, source.names) if schema.names else range(schema.width)
    gaps = np.isnan(
        gather(aligned(source, schema, "the model"), np.arange(schema.width), schema)[:]
    )
    changed = {
        place: decode_column(schema, j, reals[:, j])
        for j, place in enumerate(places)
        if place is not None and gaps[:, j].any() and j not in schema.empty
    }
    if isinstance(X, pd.DataFrame | pd.Series | dict | list):
        frame = frame_of_mapping(X) if isinstance(X, dict) else pd.DataFrame(X, copy=True)
        for place, cells in changed.items():
            frame.isetitem(place, _like(frame.iloc[:, place], cells))
        return frame

    import narwhals as nw

    other = nw.from_native(X, eager_only=True)
    backend, names = other.implementation, other.columns
    columns = []
    for place, cells in changed.items():
        values = _microseconds(cells) if other.schema[names[place]] == nw.Duration else cells
        column = nw.new_series(names[place], values, backend=backend)
        zone = getattr(other.schema[names[place]], "time_zone", None)
        columns.append(
            column.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else column
        )
    return (other.with_columns(columns) if columns else other).to_native()


def _like(column: pd.Series, cells: NDArray[Any]) -> Any:
    """Seconds as durations, and dates in a zone, if the column has them so."""
    first = next(iter(column.dropna()), None)
    if column.dtype.kind == "m" or isinstance(first, datetime.timedelta):
        return _microseconds(cells)
    held = getattr(column.dtype, "pyarrow_dtype", column.dtype)
    zone = getattr(held, "tz", None) or getattr(first, "tzinfo", None)
    return pd.to_datetime(cells, utc=True).tz_convert(zone) if zone else cells


def _microseconds(seconds: Floats) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def decode_column(schema: Schema, column: int, cells: Floats) -> NDArray[Any]:
    kind = schema.kinds[column]
    cells = np.full(len(cells), np.nan) if column in schema.empty else cells
    if kind in Form.CODES.value:
        return pd.Series(schema.levels[column]).reindex(cells - 1).to_numpy()
    if kind == Kind.LOGNORMAL:
        return np.exp(cells)
    if kind == Kind.DATE:
        return np.datetime64(0, "us") + _microseconds(cells)
    return cells if kind == Kind.GAUSSIAN or np.isnan(cells).any() else cells.astype(np.int64)


def _texts(counts: Any, vocabulary: tuple[str, ...]) -> NDArray[np.object_]:
    words = np.repeat(np.array(vocabulary, dtype=object)[counts.indices], counts.data.astype(int))
    ends = np.cumsum(counts.sum(axis=1)).astype(int)
    return np.array([" ".join(row) for row in np.split(words, ends)[:-1]], dtype=object)
