"""One view of whatever holds the user's sequences: one of them, a list, or rows with lengths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.pieces import collected
from tunbridge.data.sequences import Bounds, bounds_of, split, steps_of
from tunbridge.data.source import Source, read
from tunbridge.runtime.errors import InputError, quoted

Lists: TypeAlias = Literal["steps", "sequences"] | None
"""What plain lists of one length are, such as [[0, 1], [1, 0]]. `None` is not known."""

_ADVICE = "Pass one array for steps by columns, or a list of arrays for several sequences."


@dataclass(slots=True)
class Ragged:
    """Steps end to end, before any kind is assumed. Its rows are whole sequences."""

    steps: Source
    bounds: Bounds
    packing: Literal["joined", "listed", "stacked"] = "joined"
    dates: Any = None
    """The steps' pandas index, if it is of dates."""

    @property
    def n_rows(self) -> int:
        return len(self.bounds) - 1

    @property
    def goes_on(self) -> NDArray[np.bool_]:
        """For each step but the last, whether the next is in the same sequence."""
        within = np.ones(self.steps.n_rows + 1, bool)
        within[self.bounds] = False
        return within[1:-1]

    def take(self, rows: NDArray[np.intp]) -> "Ragged":
        lengths = np.diff(self.bounds)[rows]
        steps = self.steps.take(steps_of(self.bounds, rows))
        return Ragged(steps, bounds_of(lengths), self.packing)

    def packed(self, by_step: NDArray[Any]) -> Any:
        """Results for each step, arranged as the sequences were."""
        if self.packing == "stacked":
            return by_step.reshape(self.n_rows, self.bounds[:2][-1], *by_step.shape[1:])
        return split(self.bounds, by_step) if self.packing == "listed" else by_step


@dataclass(frozen=True)
class _StepNames:
    """Names a joined row by its place in the user's list."""

    bounds: Bounds
    rows: Any = None

    def __getitem__(self, row: Any) -> Any:
        row = row if self.rows is None else self.rows[row]
        if np.ndim(row):
            return _StepNames(self.bounds, row)
        sequence = np.searchsorted(self.bounds, row, side="right") - 1
        return f"{row - self.bounds[sequence]} of sequence {sequence}"


def read_sequences(
    X: Any, lengths: Any = None, lists: Lists = None, width: int | None = None
) -> Ragged:
    """Open any supported input. `width` is the number of columns, where a model knows it."""
    if isinstance(X, Ragged):
        return X
    X, lengths = collected(X), collected(lengths)
    if getattr(X, "ndim", 0) == 3 and lengths is None:
        n_sequences, length, n_columns = X.shape
        steps = read(np.asanyarray(X).reshape(n_sequences * length, n_columns))
        return _named(steps, np.full(n_sequences, length), "stacked")
    if is_nested(X):
        X = list(X)
        if not _are_steps(X, "steps" if lengths is not None else lists, width):
            if lengths is not None:
                raise InputError("X is already a list of sequences, so it takes no lengths.")
            return read_each(X, width)
    steps = _read_one(X, width)
    return Ragged(steps, _checked_bounds(lengths, steps.n_rows), dates=_dates(steps))


def read_batch(X: Any, width: int | None) -> Ragged:
    """Open sequences that have a class each, so that any list is a list of sequences."""
    if isinstance(X, list | tuple) or is_nested(X) or are_strings(X):
        return read_each(list(X), width)
    if width is None and getattr(X, "ndim", 0) != 3:
        raise InputError(
            "To classify sequences, X must be a list of them, or an array of sequences by steps "
            "by columns."
        )
    return read_sequences(X, width=width)


def read_each(sequences: Sequence[Any], width: int | None = None) -> Ragged:
    """Open a list whose every item is a sequence."""
    try:
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    except TypeError:
        place = next(i for i, item in enumerate(sequences) if not hasattr(item, "__len__"))
        raise InputError(
            f"Item {place} of X is not a sequence: {sequences[place]!r:.40}."
        ) from None
    filled = sequences if lengths.all() else [item for item in sequences if len(item)]
    steps = _read_one(filled[0] if len(filled) == 1 else _joined(filled), width)
    if steps.n_rows != lengths.sum():
        raise InputError("Each sequence must be an array, a list or a frame, with a row a step.")
    return _named(steps, lengths, "listed")


def is_nested(X: Any) -> bool:
    """Whether `X` is a collection of collections, other than an array with rows and columns."""
    of_objects = isinstance(X, np.ndarray | pd.Series) and X.ndim == 1 and X.dtype == np.object_
    if not (isinstance(X, list | tuple) or of_objects):
        return False
    first = next(iter(X), None)
    return hasattr(first, "__len__") and not isinstance(first, str | bytes | dict)


def are_strings(X: Any) -> bool:
    """Whether `X` is a vector or a list of strings."""
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return flat and isinstance(next(iter(X), None), str)


def _are_steps(items: list[Any], lists: Lists, width: int | None) -> bool:
    """Whether the items are the rows of one table rather than sequences."""
    first, plain = items[0], isinstance(items[0], list | tuple)
    flat = not is_nested(first) if plain else isinstance(first, np.ndarray) and first.ndim == 1
    size = len(first)
    if not (flat and size) or any(not hasattr(i, "__len__") or len(i) != size for i in items):
        return False
    if width is not None and width > 1:
        return True
    if lists == "sequences" or not plain or isinstance(first[0], dict):
        return False
    if size > 1 and (lists is None or width == 1):
        raise InputError(
            f"X is {len(items)} lists of {size} values, which could be {len(items)} sequences or "
            f"{len(items)} steps of {size} columns. {_ADVICE}"
        )
    return True


def _read_one(X: Any, width: int | None) -> Source:
    if hasattr(X, "__fspath__"):
        raise InputError("X is a path. Pass tb.read_table(path).")
    X = list(X) if isinstance(X, str | range | tuple) else X
    if isinstance(X, list) and not (X and isinstance(X[0], dict)):
        try:
            array = np.asarray(X)
        except ValueError:
            raise InputError(f"The steps of X differ in their number of cells. {_ADVICE}") from None
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    if isinstance(X, pd.Index | pd.api.extensions.ExtensionArray):
        X = pd.Series(X)
    elif hasattr(X, "__array__") and not hasattr(X, "__arrow_c_stream__"):
        X = X if isinstance(X, pd.Series | pd.DataFrame) else np.asanyarray(X)
    if isinstance(X, np.ndarray) and X.ndim == 1 and not X.dtype.names:
        X = X[:, None] if len(X) else np.empty((0, width or 1))
    return read(X)


def _joined(sequences: Sequence[Any]) -> Any:
    types = set(map(type, sequences))
    if all(issubclass(one, list | tuple | str | range) for one in types):
        return list(chain.from_iterable(sequences))
    if any(hasattr(one, "columns") for one in types):
        return _joined_frames(sequences)
    if all(hasattr(one, "to_frame") for one in types):
        each = [
            item if isinstance(item, pd.Series) else item.to_pandas().rename(None)
            for item in sequences
        ]
        return _concatenated(each)
    join = np.ma.concatenate if np.ma.MaskedArray in types else np.concatenate
    try:
        joined = join(sequences)
        # NumPy would spell numbers and NaN as text, beside text.
        spelled = joined.dtype.kind in "US" and any(
            np.asarray(s).dtype.kind not in "US" for s in sequences
        )
        return join([np.asarray(item, object) for item in sequences]) if spelled else joined
    except ValueError:
        shapes = {np.shape(item)[1:] or "one value" for item in sequences}
        raise InputError(f"The sequences' steps differ in shape: {quoted(shapes)}.") from None


def _joined_frames(sequences: Sequence[Any]) -> pd.DataFrame:
    frames = [item.to_pandas() if hasattr(item, "to_pandas") else item for item in sequences]
    if not all(isinstance(frame, pd.DataFrame) for frame in frames):
        raise InputError("Either every sequence is a frame, or none is.")
    names = frames[0].columns
    for frame in frames:
        if not frame.columns.equals(names) and (odd := set(frame.columns) ^ set(names)):
            raise InputError(f"Only some of the sequences have the column {quoted(odd)}.")
    return _concatenated(frames)


def _concatenated(pieces: list[Any]) -> Any:
    """Columns stay categorical though their categories differ, and an index of dates is kept."""
    first = pieces[0]
    joined = pd.concat(pieces, ignore_index=_dates(first) is None)
    if first.ndim == 1:
        return joined.astype("category") if first.dtype == "category" else joined
    return joined.astype(dict.fromkeys(first.select_dtypes("category"), "category"))


def _named(steps: Source, lengths: NDArray[np.int64], packing: Any) -> Ragged:
    bounds = bounds_of(lengths)
    return Ragged(replace(steps, index=_StepNames(bounds)), bounds, packing, _dates(steps))


def _dates(holder: Any) -> Any:
    index = getattr(holder, "index", None)
    return index if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) else None


def _checked_bounds(lengths: Any, n_steps: int) -> Bounds:
    if lengths is None:
        return np.array([0, n_steps])
    sizes = np.asarray(None if is_nested(lengths) else lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or ((sizes < 0) | (sizes % 1 != 0)).any():
        raise InputError("lengths must list the sequences' numbers of steps.")
    if sizes.sum() != n_steps:
        raise InputError(f"lengths sum to {sizes.sum():,.0f}, but X has {n_steps:,} steps.")
    return bounds_of(sizes)
