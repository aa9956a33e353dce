"""Inputs that come in partitions: opening them, lining them up, and answering for each."""

import copy
import functools
import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import scipy.sparse

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Longs
from tunbridge.runtime.partitions import DaskPartitions, Partitions

_Method = TypeVar("_Method", bound=Callable[..., Any])
_UNORDERED_SHUFFLES = ("zpartd", "shuffle-transfer", "hash-join-transfer")  # by disk, and P2P


def is_spread(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") or isinstance(X, Partitions)


def partitions_of(X: Any) -> Partitions:
    """Of a Dask array, frame, series or bag, by rows."""
    if isinstance(X, Partitions):
        return X
    if not hasattr(X, "to_delayed"):
        raise InputError(f"A Dask {type(X).__name__} has no rows. Pass an array or a frame.")
    if hasattr(X, "chunks") and max(X.numblocks[1:], default=1) > 1:
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return DaskPartitions(_in_fixed_order(X))


def _in_fixed_order(X: Any) -> list[Any]:
    """Rows meet their classes by position, so each pass and each column must order them alike."""
    import dask

    def planned(optimised: bool) -> tuple[list[Any], str]:
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            found = X.to_delayed(optimize_graph=optimised)
        found = found.ravel().tolist() if isinstance(found, np.ndarray) else found
        return found, " ".join(set(map(dask.utils.key_split, found[0].dask)))

    found, steps = planned(optimised=True)
    if "shuffle" in steps:  # optimised, each choice of columns would get a shuffle of its own
        found, steps = planned(optimised=False)
    if any(step in steps for step in _UNORDERED_SHUFFLES):
        raise InputError(
            "These rows come from a Dask shuffle that orders them differently each time. Call "
            ".persist() on the whole frame, or write it to Parquet, before taking its columns."
        )
    return found


def collected(X: Any) -> Any:
    """In memory."""
    return joined(*partitions_of(X).each(lambda piece: piece)) if is_spread(X) else X


def row_labels(X: Any) -> pd.Index | None:
    """Of all the partitions, if they are pandas objects."""
    first, *rest = partitions_of(X).each(
        lambda piece: piece.index if isinstance(piece, pd.DataFrame | pd.Series) else None
    )
    return None if first is None else first.append(rest)


def length_of(piece: Any) -> int:
    return int(piece.shape[0] if hasattr(piece, "shape") else len(piece))


def size_of(piece: Any) -> int:
    """Roughly, in bytes."""
    if isinstance(piece, pd.DataFrame | pd.Series):
        return int(np.sum(piece.memory_usage(deep=True)))
    return int(getattr(piece.data if scipy.sparse.issparse(piece) else piece, "nbytes", 2**62))


def rows_of(piece: Any, rows: Any) -> Any:
    if isinstance(piece, pd.DataFrame | pd.Series):
        return piece.iloc[rows]
    if isinstance(piece, list) and not isinstance(rows, slice):
        return [piece[row] for row in rows]
    return (scipy.sparse.csr_array(piece) if scipy.sparse.issparse(piece) else piece)[rows]


def joined(*pieces: Any) -> Any:
    pieces = tuple(piece for piece in pieces if length_of(piece)) or pieces[:1]
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, pd.DataFrame):
        return pd.concat(pieces).astype(dict.fromkeys(first.select_dtypes("category"), "category"))
    if isinstance(first, pd.Series):
        return pd.concat(pieces)
    if isinstance(first, list):
        return [row for piece in pieces for row in piece]
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack(pieces, "csr")
    return (np.ma if isinstance(first, np.ma.MaskedArray) else np).concatenate(pieces)


def recut(pieces: Partitions, bounds: Longs, wanted: Longs) -> Partitions:
    """The rows that were cut at `bounds`, cut at `wanted`."""
    if np.array_equal(bounds, wanted):
        return pieces
    arguments = []
    for start, stop in pairwise(wanted):
        first = min(bounds.searchsorted(start, "right"), len(pieces)) - 1
        places = range(first, max(bounds.searchsorted(stop), first + 1))
        spans = [slice(max(start - bounds[place], 0), stop - bounds[place]) for place in places]
        arguments.append([*pieces.given([spans]).items, *pieces.only(places).items])
    return pieces.combined(lambda spans, *own: joined(*map(rows_of, own, spans)), arguments)


def bounds_in(pieces: Partitions) -> Longs:
    return np.cumsum([0, *pieces.each(length_of)])


def beside(X: Partitions, bounds: Longs, values: Any, name: str) -> Partitions:
    """Values with an entry a row, cut as `X` is. None and single numbers stand for every row."""
    if not is_spread(values) and (values is None or np.ndim(values) == 0):
        return X.given([values] * len(X))
    if is_spread(values):
        pieces = partitions_of(values)
        own = bounds_in(pieces)
    else:
        values = values if isinstance(values, list | pd.Series) else np.asarray(values)
        own = np.array([0, len(values)])
    if own[-1] != bounds[-1]:
        raise InputError(f"X has {bounds[-1]} rows, but {name} has {own[-1]}.")
    if is_spread(values):
        return recut(pieces, own, bounds)
    return X.given([rows_of(values, slice(*ends)) for ends in pairwise(bounds)])


def whole_sequences(X: Any, lengths: Any) -> tuple[Partitions, list[Any]]:
    """Partitions that split no sequence, and the `lengths` of each."""
    pieces = partitions_of(X)
    if getattr(X, "ndim", 0) == 3 and lengths is None:
        sizes = X.chunks[0] if np.isfinite(X.shape[0]) else pieces.each(length_of)
        filled = np.flatnonzero(sizes).tolist() or [0]  # an empty one's answer has no steps
        return pieces.only(filled), [None] * len(filled)
    bounds = bounds_in(pieces)
    if lengths is None:
        return recut(pieces, bounds, bounds[[0, -1]]), [None]
    lengths = np.asarray(collected(lengths))
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.sum() != bounds[-1]:
        raise InputError(f"lengths must list numbers of steps that sum to X's {bounds[-1]:,}.")
    ends = np.append(0, np.cumsum(lengths, dtype=np.int64))
    cuts = np.unique(np.append(ends.searchsorted(bounds[:-1]), len(lengths)))
    return recut(pieces, bounds, ends[cuts]), np.split(lengths, cuts[1:-1])


def by_partition(method: _Method) -> _Method:
    """Let a method that answers for each row take a Dask collection, and return a lazy one."""

    @functools.wraps(method)
    def answer(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if type(X) is np.ndarray or not is_spread(X):
            return method(self, X, *args, **kwargs)
        signature = inspect.signature(method)
        given = dict(list(signature.bind(self, X, *args, **kwargs).arguments.items())[2:])
        if given.get("y") is not None:
            raise InputError(f"{method.__name__} takes y only with rows that are in memory.")
        model = copy.copy(self)  # a later fit must not change a lazy answer

        def run(piece: Any, own: dict[str, Any]) -> Any:
            return method(model, piece, **given | own)

        if "lengths" in signature.parameters:
            pieces, lengths = whole_sequences(X, given.get("lengths"))
            return _lazily(pieces.map(run, [{"lengths": own} for own in lengths]), None)
        sizes = getattr(X, "chunks", [None])[0]
        return _lazily(partitions_of(X).map(lambda piece: run(piece, {})), sizes)

    return cast(_Method, answer)


def _lazily(answers: Any, sizes: Any) -> Any:
    """The first partition is answered at once, which shows the type and any mistake."""

    def emptied(answer: Any) -> Any:
        return tuple(map(emptied, answer)) if isinstance(answer, tuple) else answer[:0].copy()

    def collection(pieces: Any, empty: Any) -> Any:
        if isinstance(empty, tuple):
            pieces = DaskPartitions(pieces.tasks())  # which both halves then share
            return tuple(
                collection(pieces.map(lambda answer, k=k: answer[k]), own)
                for k, own in enumerate(empty)
            )
        if isinstance(empty, pd.DataFrame | pd.Series):
            import dask.dataframe as dd

            return dd.from_delayed(pieces.tasks(), empty, verify_meta=False)
        import dask.array as da

        each = zip(pieces.tasks(), sizes or [np.nan] * len(pieces), strict=True)
        return da.concatenate(
            [da.from_delayed(own, (n, *empty.shape[1:]), meta=empty) for own, n in each]
        )

    return collection(answers, answers.only([0]).each(emptied)[0])
