"""The known states of some steps, as numbers."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.ragged import Ragged, is_nested
from tunbridge.data.target import read_labels, require_one_order
from tunbridge.hmm.chain import MOST_STATES
from tunbridge.hmm.trellis import UNKNOWN
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Ints


def read_states(
    y: Any, X: Ragged, n_states: int | None, states: NDArray[Any] | None
) -> tuple[NDArray[Any] | None, Ints | None]:
    """The states' names, and each step's place among them. `states` are names already settled."""
    if y is None:
        return states, None
    require_one_order(X.steps, y=y)
    cells = _by_step(y, X)
    labelled = ~cells.isna().to_numpy() & ~cells.isin([""]).to_numpy()
    if not labelled.any():
        return states, None
    labels, codes = read_labels(cells[labelled], int(labelled.sum()), "y")
    if labels.dtype.kind == "f":
        if (labels % 1 != 0).any():
            raise InputError(f"y must name states, but it holds {quoted(labels.tolist())}.")
        labels = labels.astype(np.int64)
    if states is None and n_states is None and len(labels) == 1 and not labelled.all():
        raise InputError(f"y names only the state {labels.tolist()[0]!r}. Set n_states.")
    states = _named(labels, n_states) if states is None else states
    places = pd.Index(states).get_indexer(labels)
    strangers = [label for label in labels[places < 0].tolist() if label != UNKNOWN]
    if strangers:
        raise InputError(f"y has {quoted(strangers)}; the states are {quoted(states.tolist())}.")
    known = np.full(len(cells), UNKNOWN, np.int32)
    known[labelled] = places[codes]
    return states, known if (known != UNKNOWN).any() else None


def one_a_sequence(y: Any) -> bool:
    """Whether `y` lists the states of each sequence, with None for one that has none."""
    if isinstance(y, list | tuple):
        return is_nested([next((own for own in y if own is not None), None)])
    return is_nested(y)


def _are_words(y: Any, lengths: list[int]) -> bool:
    """Whether each sequence's states are the characters of a string."""
    return isinstance(y, list) and [isinstance(own, str) and len(own) for own in y] == lengths


def _by_step(y: Any, X: Ragged) -> pd.Series:
    lengths = np.diff(X.bounds).tolist()
    if getattr(y, "ndim", 1) == 2:
        y = y.ravel() if isinstance(y, np.ndarray) else np.asarray(y).ravel()
    elif one_a_sequence(y) or (X.packing == "listed" and _are_words(y, lengths)):
        if len(y) != len(lengths):
            raise InputError(f"X has {len(lengths):,} sequences, but y has {len(y):,}.")
        y = [[None] * n if own is None else own for own, n in zip(y, lengths, strict=True)]
        for i, (own, length) in enumerate(zip(y, lengths, strict=True)):
            if (size := len(own) if hasattr(own, "__len__") else 1) != length:
                raise InputError(f"Sequence {i} has {length} steps, but y has {size} for it.")
        y = list(chain.from_iterable(own.tolist() if hasattr(own, "mask") else own for own in y))
    y = list(y) if isinstance(y, str) else y.to_pandas() if hasattr(y, "to_pandas") else y
    cells = pd.Series(y)
    if len(cells) != X.steps.n_rows:
        are_lengths = cells.dtype.kind in "iu" and cells.sum() == X.steps.n_rows
        hint = " If those are the sequences' lengths, pass them as lengths=." * bool(are_lengths)
        raise InputError(f"X has {X.steps.n_rows:,} steps, but y has {len(cells):,} states.{hint}")
    return cells


def _named(labels: NDArray[Any], n_states: int | None) -> NDArray[Any]:
    """Whole numbers below `n_states` are the states' own numbers, and -1 is then a gap."""
    if labels.dtype.kind in "iu" and n_states:
        spare_minus_one = labels[0] == UNKNOWN and len(labels) > n_states
        if spare_minus_one:
            labels = labels[1:]
        if labels[0] >= 0 and labels[-1] < n_states:
            return np.arange(n_states)
    if len(labels) > (n_states or MOST_STATES):
        limit = f"n_states is {n_states}" if n_states else f"the limit is {MOST_STATES:,}"
        raise InputError(f"y names {len(labels):,} states, but {limit}.")
    if labels.dtype.kind == "i" and labels[0] == UNKNOWN:
        warn(DataNotice("-1 in y is taken as the name of a state. Mark gaps with None or NaN."))
    others = [f"unlabelled {i}" for i in range((n_states or len(labels)) - len(labels))]
    return np.array([*labels.tolist(), *others], object) if others else labels
