"""Sequences with the states that an HMM finds in them, worked out once for all that shows them."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.encoding import encode_sequences, find_columns
from tunbridge.data.kinds import holds_dates
from tunbridge.data.ragged import Ragged, read_sequences
from tunbridge.data.source import Source
from tunbridge.data.table import Table
from tunbridge.hmm.bookkeeping import times_in
from tunbridge.hmm.model import HMM
from tunbridge.reporting.kinds import require
from tunbridge.reporting.words import counted
from tunbridge.runtime.errors import DataNotice, InputError, suggestion
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Decoded:
    model: HMM
    sequences: Ragged
    path: NDArray[np.intp]
    """The Viterbi path, as places among the model's states."""
    probabilities: Floats
    known: Any
    """The states that were given, as `y`."""
    axis: pd.Series | None = None
    """Each step's time, as numbers or dates."""
    names: list[Any] | None = None
    """Of the sequences."""

    @classmethod
    def of(cls, model: Any, X: Any, lengths: Any = None, y: Any = None, time: Any = None) -> Self:
        width = require(model, "HMM")._fitted.schema.n_modelled
        opened = read_sequences(X, lengths, "sequences" if model.fitted_on_lists_ else None, width)
        if not opened.steps.n_rows:
            raise InputError("X has no steps.")
        axis = _axis(model, opened.steps, time)

        def end_to_end(found: Any) -> Any:
            return found if opened.packing == "joined" else np.concatenate(found)

        path = pd.Index(model.states_).get_indexer(end_to_end(model.decode(opened, y=y)[1]))
        return cls(model, opened, path, end_to_end(model.smooth(opened, y=y)), y, axis)

    @cached_property
    def table(self) -> Table:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataNotice)  # decoding has given them
            return encode_sequences(self.sequences, self.model.fit_.schema, "HMM").steps.take(
                slice(None)
            )

    @cached_property
    def shares(self) -> Floats:
        """Each state's expected share of the steps."""
        return self.probabilities.mean(axis=0)

    @property
    def last(self) -> Floats:
        """Sequences by states: the probabilities at the last step."""
        return self.probabilities[self.sequences.bounds[1:] - 1]

    @cached_property
    def log_likelihood(self) -> float:
        return self.model.score(self.sequences, self.known)

    @cached_property
    def bic(self) -> float:
        return self.model.bic(self.sequences, self.known)

    @property
    def extent(self) -> str:
        steps, count = counted(len(self.path), "step"), self.sequences.n_rows
        return steps if count == 1 else f"{steps} in {count:,} sequences"


def _axis(model: HMM, steps: Source, time: Any) -> pd.Series | None:
    """`time` is a column or its values. Without it, a clock that the model set aside serves."""
    if time is None:
        schema = model.fit_.schema
        unused = tuple(schema.name(j) for j in range(schema.width) if schema.is_unused(j))
        for j in find_columns(unused, steps.names or ()):
            times = None if j is None else times_in(steps, j)
            if j is not None and times is not None and np.isfinite(times).all():
                return _as_axis(steps, j, times)
        time = steps.index
        time = time.to_timestamp() if isinstance(time, pd.PeriodIndex) else time
        if not isinstance(time, pd.DatetimeIndex):
            return None
    elif np.ndim(time) == 0:
        names = [steps.name(j) for j in range(steps.width)]
        if time not in names:
            raise InputError(f"time: there is no column {time!r}; {suggestion(time, names)}")
        column = steps.select([names.index(time)], ("time",))
        if (times := times_in(column, 0)) is None:
            raise InputError(f"time: the column {time!r} holds neither numbers nor dates.")
        return _as_axis(steps, names.index(time), times)
    axis = pd.Series(time) if np.ndim(time) == 1 else pd.Series()
    if len(axis) != steps.n_rows or axis.dtype.kind not in "fiuM":
        raise InputError(f"time must be a column, or {steps.n_rows:,} numbers or dates.")
    return axis.dt.tz_localize(None) if axis.dtype.kind == "M" else axis


def _as_axis(steps: Source, column: int, times: Floats) -> pd.Series:
    dated = holds_dates(steps.cells(column))
    return pd.Series((1e3 * times).astype("M8[ms]") if dated else times, name=steps.name(column))
