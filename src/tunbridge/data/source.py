"""One view of whatever holds the user's rows: an array, a sparse matrix, or any frame."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.data.pieces import collected, is_spread
from tunbridge.data.spelling import EXACT_IN_FLOAT
from tunbridge.runtime.errors import InputError, quoted

NUMERIC = "fiub"


class Coded(NamedTuple):
    """A column of labels or text: its distinct values, and each row's place among them."""

    codes: NDArray[np.integer[Any]]  # -1 where missing
    values: list[Any]
    declared: bool = False  # the frame itself calls the column categorical
    ordered: bool = False  # and says that its categories have an order

    def occurrences(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, per_value: Any, missing: float) -> NDArray[Any]:
        """One result a row, from one result a distinct value."""
        table = np.asarray(per_value)
        return np.append(table, np.array(missing, table.dtype))[self.codes]


Cells: TypeAlias = NDArray[Any] | Coded
"""A column: numbers, `datetime64`, or coded values."""


@dataclass(slots=True)
class Source:
    """Rows and columns, before any kind is assumed. A frame's columns convert on demand."""

    n_rows: int
    width: int
    cells: Callable[[int], Cells]
    matrix: Any = None  # the whole input, where it is one numeric array or sparse matrix
    names: tuple[Hashable, ...] | None = None
    index: Any = None  # what the user calls each row
    bare_text: bool = False  # a plain list of strings, not a table
    converted: dict[tuple[int, bool], NDArray[Any]] = field(default_factory=dict, init=False)
    """Columns already read as numbers, by position and whether they were read as dates."""

    @property
    def sparse(self) -> bool:
        return self.matrix is not None and not isinstance(self.matrix, np.ndarray)

    def name(self, column: int) -> Hashable:
        return int(column) if self.names is None else self.names[column]

    def row_name(self, row: int) -> Hashable:
        return row if self.index is None else self.index[row]

    def place(self, column: int, row: int) -> str:
        """Where a cell is, for a message."""
        return f"Column {self.name(column)!r}, row {self.row_name(row)}"

    def take(self, rows: NDArray[np.intp]) -> "Source":
        index = rows if self.index is None else self.index[rows]
        if self.matrix is not None:
            return replace(_from_matrix(self.matrix[rows]), names=self.names, index=index)

        def cells(column: int) -> Cells:
            whole = self.cells(column)
            if not isinstance(whole, Coded):
                return whole[rows]
            return _without_unused(whole._replace(codes=whole.codes[rows]))

        return replace(self, n_rows=len(rows), cells=cache(cells), index=index)

    def select(self, columns: Sequence[int | None], names: tuple[Hashable, ...] | None) -> "Source":
        """The given columns in the given order. `None` stands for an empty column."""

        def cells(column: int) -> Cells:
            place = columns[column]
            return np.full(self.n_rows, np.nan) if place is None else self.cells(place)

        return Source(self.n_rows, len(columns), cells, names=names, index=self.index)


def read(X: Any) -> Source:
    """Open any supported input, without copying it where that can be avoided."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in NUMERIC:
        return _from_matrix(X)
    if isinstance(X, Source):
        return X
    if scipy.sparse.issparse(X) and X.ndim == 2 and X.dtype.kind in NUMERIC:
        return _from_matrix(scipy.sparse.csr_array(X))
    if isinstance(X, pd.DataFrame):
        return _from_pandas(X)
    if isinstance(X, pd.Series):
        return replace(_from_pandas(X.to_frame()), names=None if X.name is None else (X.name,))
    if isinstance(X, dict):
        return _from_pandas(frame_of_mapping(X))
    if isinstance(X, list) and X and all(isinstance(row, dict) for row in X):
        return _from_pandas(pd.DataFrame(X))
    if is_spread(X):
        return read(collected(X))
    if hasattr(X, "__arrow_c_stream__"):
        return _from_other_frame(X)
    return _from_array(X)


def cells_of(column: Any, name: Hashable) -> Cells:
    """Convert one pandas series or one-dimensional array."""
    column = _without_arrow(column)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, values = column.array.codes.astype(np.intp), dtype.categories.tolist()
        return _without_unused(Coded(codes, values, True, bool(dtype.ordered)))
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {name!r}.")
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC:
        return np.asarray(column)
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("integer", "boolean"):
        return _integers(column)
    if held in ("floating", "mixed-integer-float", "decimal", "empty"):
        return pd.Series(column).to_numpy(np.float64, na_value=np.nan)
    if held in ("datetime64", "datetime", "date", "period"):
        times = pd.PeriodIndex(column).to_timestamp() if held == "period" else pd.Index(column)
        return pd.to_datetime(times, utc=True).tz_localize(None).to_numpy()
    if held in ("timedelta64", "timedelta"):
        return pd.to_timedelta(pd.Index(column)).total_seconds().to_numpy()
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {name!r} holds lists or records; a cell must be a number, a date or text."
        ) from None
    return Coded(codes, values.tolist())


def _without_unused(cells: Coded) -> Coded:
    used = cells.occurrences() > 0
    kept = [value for value, keep in zip(cells.values, used, strict=True) if keep]
    return cells._replace(codes=cells.spread(np.cumsum(used) - 1, -1), values=kept)


def _without_arrow(column: Any) -> Any:
    """pandas' own types for Arrow's categories and times, which lack their methods."""
    held = getattr(column.dtype, "pyarrow_dtype", None)
    if held is not None and (pa.types.is_temporal(held) or pa.types.is_dictionary(held)):
        return pa.array(column).to_pandas()
    return column


def _integers(column: Any) -> Cells:
    """With gaps they are floats, unless a float would round them."""
    present = column[~pd.isna(column)]
    numbers = np.array(present.tolist()) if column.dtype == np.object_ else np.asarray(present)
    if len(present) == len(column) and numbers.dtype.kind in "iub":
        return numbers
    if not len(numbers) or -EXACT_IN_FLOAT <= numbers.min() <= numbers.max() <= EXACT_IN_FLOAT:
        return pd.Series(column).to_numpy(np.float64, na_value=np.nan)
    codes, values = pd.factorize(column)
    return Coded(codes, values.tolist())


def _from_matrix(matrix: Any) -> Source:
    n_rows, width = matrix.shape
    if isinstance(matrix, np.ndarray):
        return Source(n_rows, width, lambda j: matrix[:, j], matrix)
    by_column = cache(matrix.tocsc)
    return Source(n_rows, width, lambda j: by_column()[:, [j]].toarray()[:, 0], matrix)


def _from_array(X: Any) -> Source:
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError("X is one string. Pass a list of texts, or tb.read_table(path).")
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    if array.dtype.names:
        return _from_pandas(pd.DataFrame(array))
    if isinstance(X, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(X), np.nan, array)
    elif array.dtype.kind in "US":
        array = np.asarray(X, dtype=object)  # numbers and NaN beside text stay what they are

    bare_text = array.ndim == 1 and any(isinstance(cell, str) for cell in array[:1000])
    if bare_text:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if array.dtype.kind in NUMERIC:
        return _from_matrix(array)
    cells = cache(lambda j: cells_of(array[:, j], int(j)))
    return Source(len(array), array.shape[1], cells, bare_text=bare_text)


def frame_of_mapping(columns: dict[Hashable, Any]) -> pd.DataFrame:
    """From a dictionary of columns, or of one row's cells."""
    try:
        one_row = all(np.ndim(value) == 0 for value in columns.values())
        return pd.DataFrame([columns] if one_row else columns)
    except ValueError:
        raise InputError("The columns of X differ in length.") from None


def _from_pandas(frame: pd.DataFrame) -> Source:
    names = _checked_names(frame.columns.tolist())
    dtypes = set(frame.dtypes.tolist())
    uniform = len(dtypes) == 1 and all(
        isinstance(d, np.dtype) and d.kind in NUMERIC for d in dtypes
    )
    # One array saves a pandas call a column, but a large frame might be copied to make it.
    if uniform and len(frame) <= 10_000:
        return replace(_from_matrix(frame.to_numpy()), names=names, index=frame.index)
    cells = cache(lambda j: cells_of(frame[frame.columns[j]], names[j]))
    return Source(len(frame), len(names), cells, names=names, index=frame.index)


def _from_other_frame(X: Any) -> Source:
    import narwhals as nw

    try:
        frame = nw.from_native(X, eager_only=True, allow_series=True)
    except TypeError:
        raise InputError(f"A {type(X).__name__} is not in memory yet: collect it first.") from None
    if isinstance(frame, nw.Series):
        return replace(_from_other_frame(frame.to_frame().to_native()), names=None)
    names = _checked_names(frame.columns)

    def cells(j: int) -> Cells:
        column = frame.get_column(frame.columns[j])
        if column.dtype.is_integer() and _is_too_wide(column):
            return cells_of(pd.Series(column.to_list(), dtype=object), names[j])
        if column.dtype.is_integer() or column.dtype.is_float():
            return column.to_numpy()
        own = column.to_native() if frame.implementation.is_pyarrow() else column
        return cells_of(own.to_pandas(), names[j])  # Arrow's own keeps its categories

    return Source(len(frame), len(names), cache(cells), names=names)


def _is_too_wide(integers: Any) -> bool:
    """For NumPy, which has no 128 bits, and makes floats of a column with gaps."""
    if str(integers.dtype).endswith("128"):
        return True
    ends = (integers.min(), integers.max()) if integers.null_count() else ()
    return any(abs(end or 0) > EXACT_IN_FLOAT for end in ends)


def _checked_names(names: Sequence[Any]) -> tuple[Hashable, ...]:
    plain = tuple(name if isinstance(name, str | int) else str(name) for name in names)
    if len(set(plain)) < len(plain):
        repeated = [name for name, count in Counter(plain).items() if count > 1]
        raise InputError(f"More than one column is named {quoted(repeated)}.")
    return plain
