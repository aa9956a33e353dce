"""How long each row was watched, and whether that ended in the event."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tunbridge.data.levels import as_coded
from tunbridge.data.numbers import gather
from tunbridge.data.source import Coded, Source, read
from tunbridge.data.spelling import TRUTHS, folded, read_numbers
from tunbridge.runtime.errors import DataNotice, InputError, warn
from tunbridge.runtime.kernel import Floats

MOST_PERIODS = 100_000
_ANSWERS = TRUTHS | {"yes": 1, "y": 1, "t": 1, "no": 0, "n": 0, "f": 0}


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """The event fell in period `duration`, counted from 1, or else that many passed without it."""

    durations: Floats
    events: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.durations)

    def take(self, rows: Any) -> Self:
        return type(self)(self.durations[rows], self.events[rows], self.weights[rows])

    @classmethod
    def read(cls, y: Any) -> Self:
        """From two columns: the duration, and then the event."""
        if isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) == 1:
            y = {"duration": np.asarray(y[0]), "event": np.asarray(y[1])}
        source = read(y) if y is not None and (isinstance(y, dict) or _is_table(y)) else None
        if source is None or source.width != 2:
            raise InputError("y must have two columns: the duration, and then the event.")
        order = (1, 0) if _is_yes_or_no(source, 0) and not _is_yes_or_no(source, 1) else (0, 1)
        durations, events = periods_in(source, order[0]), _events_in(source, order[1])
        return cls(durations, events, np.ones(source.n_rows))

    @property
    def count_from_zero(self) -> bool:
        """Whether an event's duration is the periods completed before it. The first period has
        about the most events, so a few at 0 do not show that."""
        at_zero, at_one = (self.weights @ (self.events * (self.durations == t)) for t in (0, 1))
        return bool(at_zero > at_one / 2)

    def from_one(self, counted_from_zero: bool) -> Self:
        early = (self.durations == 0) & (self.events > 0)
        if counted_from_zero:
            return replace(self, durations=self.durations + self.events)
        if early.any():
            warn(DataNotice(f"{early.sum():,} events at duration 0 are counted in period 1."))
        return replace(self, durations=self.durations + early)

    @classmethod
    def of_cohorts(cls, alive: Any, size: float) -> Self:
        """Each row of `alive` is a cohort's survivors from its start on, ending in any gaps."""
        table = _cohort_table(alive, size)
        counts: Floats = np.zeros((2, table.shape[1]))  # those still there, and those who left
        for number, row in enumerate(table):
            known = row[: len(row) - np.isfinite(row)[::-1].argmax()]
            wrong = ~((np.diff(known, prepend=known[0]) <= 0) & (known >= 0) & (known < np.inf))
            if wrong.any():
                which = f" of cohort {number}" * (len(table) > 1)
                raise InputError(
                    f"Period {wrong.argmax()}{which} has {known[wrong.argmax()]:g} alive, but "
                    "survivors must be known, 0 or more, and never more than in the period before."
                )
            counts[0, len(known) - 1] += known[-1]
            counts[1, 1 : len(known)] -= np.diff(known)
        if not counts[:, 2:].any() or not counts[1].any():
            raise InputError(
                "alive must fall, and span two periods or more after the start. Each cohort is a "
                "row, and its periods run across."
            )
        events, durations = counts.nonzero()
        return cls(durations.astype(float), events.astype(float), counts[events, durations])


def _is_table(y: Any) -> bool:
    return hasattr(y, "__arrow_c_stream__") or np.ndim(y) == 2


def _cohort_table(alive: Any, size: float) -> Floats:
    try:
        table = np.array(alive, np.float64, ndmin=2)
    except (TypeError, ValueError):
        raise InputError("alive must be numbers, with NaN to fill out shorter cohorts.") from None
    table = table.T if table.shape[1:] == (1,) else table
    if table.ndim != 2 or not 0 < table.shape[1] <= MOST_PERIODS or not len(table):
        raise InputError(f"alive must hold from 1 to {MOST_PERIODS:,} periods for each cohort.")
    first, are_whole = table[:, 0], not (table % 1 > 0).any()
    if len(first) > 1 and first[0] >= 1900 and first[-1] <= 2100 and (np.diff(first) == 1).all():
        raise InputError("The first column of alive looks like years. Give only the numbers alive.")
    if not (first > 1).any():
        return size * (table if (first == 1).all() else np.insert(table, 0, 1.0, axis=1))
    if not are_whole and (first < 100).all():
        raise InputError("Percentages alive must begin with the 100 at the cohort's start.")
    return table if are_whole or (first != 100).any() else table * size / 100


def periods_in(source: Source, column: int) -> Floats:
    values = gather(source, np.array([column]))[:][:, 0]
    fine = (values >= 0) & (values <= MOST_PERIODS) & (values == np.floor(values))
    if not fine.all():
        row = int(fine.argmin())
        raise InputError(
            f"{source.place(column, row)}: a duration is a whole number of periods, from 0 to "
            f"{MOST_PERIODS:,}; got {values[row]:g}."
        )
    return values


def periods(name: str, values: Any, least: int = 0) -> Floats:
    """A setting of one number of periods, or several."""
    array = np.asarray(values)
    fine = array.dtype.kind in "fiu" and array.ndim <= 1
    if not (fine and ((array >= least) & (array < 2**53) & (array == np.floor(array))).all()):
        raise InputError(f"{name} must be whole numbers, {least} or more; got {values!r:.60}.")
    return np.atleast_1d(array).astype(np.float64)


def _answers(source: Source, column: int) -> tuple[Coded, Floats]:
    """The cells, and for each row 1, 0 or NaN."""
    cells = as_coded(source.cells(column))
    meanings = read_numbers([_ANSWERS.get(folded(str(own)), own) for own in cells.values]).numbers
    return cells, cells.spread(np.where(np.isin(meanings, (0, 1)), meanings, np.nan), np.nan)


def _is_yes_or_no(source: Source, column: int) -> bool:
    """In words or as booleans, which no duration is."""
    cells, meanings = _answers(source, column)
    worded = all(isinstance(value, bool) or str(value).strip().isalpha() for value in cells.values)
    return worded and not np.isnan(meanings).all()


def _events_in(source: Source, column: int) -> Floats:
    cells, events = _answers(source, column)
    if np.isnan(events).any():
        row = int(np.isnan(events).argmax())
        found: Hashable = cells.values[cells.codes[row]] if cells.codes[row] >= 0 else ""
        raise InputError(
            f"{source.place(column, row)}: an event is yes or no, true or false, or 1 or 0; "
            f"got {found!r:.60}."
        )
    return events
