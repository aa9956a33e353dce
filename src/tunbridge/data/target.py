"""Targets: numbers, and labels as codes. The labels themselves keep their type."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.levels import in_order
from tunbridge.data.matching import places_among
from tunbridge.data.pieces import collected, is_spread, row_labels
from tunbridge.runtime.errors import InputError, quoted, warn
from tunbridge.runtime.kernel import Floats, Ints

MOST_CLASSES = 10_000


class _MissingLabel(InputError):
    pass


def require_one_order(X: Any, **others: Any) -> None:
    """Rows are paired by position, which is in doubt where their pandas labels say otherwise."""
    labelled = {n: own for n, own in others.items() if isinstance(own, pd.Series | pd.DataFrame)}
    if not labelled:
        return
    ours = row_labels(X) if is_spread(X) else getattr(X, "index", None)
    for name, other in labelled.items():
        if _is_reordered(ours, other.index):
            by_label = "take .loc[X.index] of" if other.index.is_unique else "sort X and"
            if is_spread(X):
                by_label = "pass sort=False to Dask's from_pandas, or sort X and"
            raise InputError(
                f"X and {name} have the same row labels in different orders. To pair them by "
                f"label, {by_label} {name}. If they are in step, and one only had its index "
                f"reset, take .to_numpy() of {name}."
            )


def _is_reordered(ours: Any, theirs: pd.Index) -> bool:
    if not isinstance(ours, pd.Index) or len(ours) != len(theirs) or ours.equals(theirs):
        return False
    for whole, other in (ours, theirs), (theirs, ours):  # a few labels show a split and a reset
        if isinstance(whole, pd.RangeIndex) and not all(
            label in whole for label in other[:: -1 - len(other) // 32]
        ):
            return False
    # Codes, because `equals` also tells one type of integer or time zone from another.
    first, second = np.split(ours.to_flat_index().append(theirs.to_flat_index()).factorize()[0], 2)
    return bool((first != second).any() and (np.sort(first) == np.sort(second)).all())


def read_labels(labels: Any, n_rows: int, name: str) -> tuple[NDArray[Any], Ints]:
    """The distinct labels in sorted order, and each row's place among them."""
    values = labels if isinstance(labels, pd.Series) else _as_vector(labels, name)
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows} rows, but {name} has {len(values)}.")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu" and n_rows:
        counted = _small_integers(np.asarray(values))
        if counted:
            return counted

    codes, found = pd.factorize(values)
    if n_rows and codes.min() < 0:
        raise _MissingLabel(f"{name} is missing (NaN) in row {np.argmin(codes)}. Drop such rows.")
    distinct = np.asarray(found, dtype=values.dtype if isinstance(values, np.ndarray) else None)
    distinct = _narrowed(distinct)
    if distinct.dtype == np.object_:
        place = {label: i for i, label in enumerate(distinct)}
        order = np.array([place[label] for label in in_order(place)], dtype=np.intp)
    else:
        order = np.argsort(distinct)
    return distinct[order], np.argsort(order).astype(np.int32)[codes]


def read_classes(y: Any, n_rows: int) -> tuple[NDArray[Any], Ints]:
    if y is None:
        raise InputError("A classifier requires y to be passed, but the target y is None.")
    classes, codes = read_labels(y, n_rows, "y")
    if (
        classes.dtype.kind in "fc"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise InputError(
            "Unknown label type: the target is continuous, and a classifier needs classes. "
            "Group the values into classes, or write them as text."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(f"The target has {len(classes):,} classes; the limit is {MOST_CLASSES:,}.")
    return classes, codes


def read_some_classes(y: Any, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """As `read_classes`, with -1 for each row whose class is missing."""
    try:
        return read_classes(y, n_rows)
    except _MissingLabel:
        values = y if isinstance(y, pd.Series) else _as_vector(y, "y")
    known = ~np.asarray(pd.isna(values))
    if not known.any():
        raise InputError("y is missing (NaN) in every row.")
    codes = np.full(n_rows, -1, np.int32)
    classes, codes[known] = read_classes(values[known], int(known.sum()))
    return classes, codes


def read_values(values: Any, n_rows: int, name: str = "y") -> Floats:
    """One finite number a row."""
    if values is None:
        raise InputError("A regressor requires y to be passed, but the target y is None.")
    if getattr(getattr(values, "dtype", None), "kind", "") == "c":
        raise InputError(f"Complex data not supported: {name}.")
    try:
        array = np.asarray(collected(values))
        array = array.astype(
            np.float64, casting="same_kind" if array.dtype.kind in "cmM" else "unsafe"
        )
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers.") from None
    if array.shape == (n_rows, 1):
        array = as_flat(array, name)
    if array.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but {name} has the shape {array.shape}.")
    if (bad := np.flatnonzero(~(np.abs(array) < 1e150))).size:
        raise InputError(
            f"{name} is NaN, infinite or beyond 1e150 in row {bad[0]}. Drop such rows or rescale."
        )
    return array


def require_spread(name: str, spread: float) -> None:
    """`spread` is the greatest value less the least. A variance below its square would be lost."""
    if 0 < spread < 1e-150:
        raise InputError(f"{name} varies by only {spread:.1g}, too little to square. Rescale it.")


def united(old: NDArray[Any], new: NDArray[Any]) -> tuple[NDArray[Any], Ints, Ints]:
    """The distinct labels of both arrays, sorted, and the place among them of each one's."""
    styles = _style_of_times(old), _style_of_times(new)
    is_restyled = all(styles) and styles[0] != styles[1]
    if is_restyled and (known := places_among(old, new)).min() >= 0:
        return united(old, old[known])
    alike = old.dtype.kind == new.dtype.kind or {old.dtype.kind, new.dtype.kind} <= set("iuf")
    both = np.concatenate([old, new], dtype=None if alike else object)
    labels, places = read_labels(both, len(both), "y")
    if is_restyled or (not alike and len(set(map(str, labels))) < len(labels)):
        raise InputError(
            f"The classes were {quoted(old.tolist(), 2)}, "
            f"but y now has another type: {quoted(new.tolist(), 2)}."
        )
    ours, theirs = np.split(places, [len(old)])
    firsts = np.unique(ours, return_index=True)[1]  # the old labels keep their type
    return old[firsts] if len(firsts) == len(labels) else labels, ours, theirs


def _style_of_times(labels: NDArray[Any]) -> str | None:
    """Equal times of two styles, such as with and without a zone, do not compare as equal."""
    if not len(labels):
        return None
    if isinstance(first := labels[0], datetime.datetime):
        return "zoned" if first.tzinfo else "naive"
    times = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
    return type(first).__name__ if isinstance(first, times) else None


def as_flat(array: NDArray[Any], name: str) -> NDArray[Any]:
    """A lone column as a vector, with scikit-learn's warning. Any other shape is kept."""
    if array.shape[1:] != (1,):
        return array
    from sklearn.exceptions import DataConversionWarning  # a posterior's page does without it

    warn(DataConversionWarning(f"A column-vector {name} was passed when a 1d array was expected."))
    return array[:, 0]


def _as_vector(labels: Any, name: str) -> NDArray[Any]:
    array = np.asarray(collected(labels))
    if array.dtype.kind == "U" and isinstance(labels, list | tuple):
        kept = np.asarray(labels, dtype=object)  # NumPy would turn 1 and NaN into text
        array = array if pd.api.types.infer_dtype(kept.ravel(), skipna=False) == "string" else kept
    array = as_flat(array, name)
    if array.ndim != 1:
        raise InputError(f"{name} must hold one label a row, but its shape is {array.shape}.")
    return array


def _narrowed(labels: NDArray[Any]) -> NDArray[Any]:
    """Numbers held as objects become a numeric array, which metrics can work with."""
    numeric = ("integer", "floating", "boolean", "mixed-integer-float")
    if labels.dtype == np.object_ and pd.api.types.infer_dtype(labels) in numeric:
        return np.array(labels.tolist())
    return labels


def _small_integers(values: NDArray[Any]) -> tuple[NDArray[Any], Ints] | None:
    """The common case, several times quicker than hashing."""
    low, high = int(values.min()), int(values.max())
    if low < 0 or high > MOST_CLASSES:
        return None
    used = np.zeros(high + 1, bool)
    used[values[:: 1 + len(values) // 4096]] = True
    if not used[low:].all():  # the sample may have missed a rare class
        used[values] = True
    codes = values.astype(np.int32) if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[values]
    return np.flatnonzero(used).astype(values.dtype), codes
