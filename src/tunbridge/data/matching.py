"""Finding a label among known ones, however its file or frame has spelled it."""

import contextlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.spelling import (
    CURRENCIES,
    EXACT_IN_FLOAT,
    NO_VALUE,
    TRUTHS,
    Reading,
    folded,
    looks_like_date,
    read_dates,
    read_numbers,
    tidy,
)
from tunbridge.runtime.errors import DataNotice, warn

UNSEEN = -1
_EXAMINED = 20  # labels read to tell whether the rest are worth reading


def as_label(value: Any) -> Any:
    return value if isinstance(value, Real) else tidy(str(value))


class LevelIndex:
    """Codes labels from 1, and blanks as 0: exactly, or else loosely where just one level fits."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self._exact = {as_label(level): code for code, level in enumerate(levels, start=1)}

    def codes(self, values: Iterable[Any], learning: bool = False) -> list[int]:
        """A column's distinct values come together, since one may show how another is meant.

        In `learning`, a new text is a new level whatever it means, as it is in a first batch.
        """
        labels = list(map(as_label, values))
        codes = [self._exact.get(label) or self._respelled(label) for label in labels]
        if UNSEEN not in codes or not self._exact or (learning and self._has_text):
            return codes
        lost = [label for label, code in zip(labels, codes, strict=True) if code == UNSEEN]
        table, meanings = self._as_dates(labels) or self._as_numbers(labels, lost) or ({}, labels)
        return [
            table.get(meaning, UNSEEN) if code == UNSEEN else code
            for code, meaning in zip(codes, meanings, strict=True)
        ]

    def _respelled(self, label: Any) -> int:
        if label == "":
            return 0
        key, first = _key(label), next(iter(self._exact), None)
        if isinstance(first, float) and type(key) is int and abs(key) > EXACT_IN_FLOAT:
            key = float(str(key))  # as the levels were rounded
        return self._by_key.get(key, 0 if isinstance(first, Real) and key in NO_VALUE else UNSEEN)

    def _as_dates(self, labels: list[Any]) -> tuple[dict[Any, int], list[float]] | None:
        if self._by_date is None:
            return None
        table, first = self._by_date
        reading = read_dates(labels, first)
        if reading.doubt:
            place, why = reading.doubt
            warn(DataNotice(f"Taken as a new label: {labels[place]!r}, which {why}."))
        return table, _certain(reading)

    def _as_numbers(
        self, labels: list[Any], lost: list[Any]
    ) -> tuple[dict[Any, int], list[float]] | None:
        """For 10% and 0.1, 1,5 and 1.5, or 8:00 and 08:00:00; but not for $5 and €5."""
        if not (self._has_text or any(isinstance(label, str) for label in lost)):
            return None
        if read_numbers(lost[:_EXAMINED]).stray.all():
            return None
        if self._units and len(self._units | _units_in(lost)) > 1:
            return None
        return self._by_number, _certain(read_numbers(labels))

    @cached_property
    def _has_text(self) -> bool:
        return any(isinstance(level, str) for level in self._exact)

    @cached_property
    def _units(self) -> set[str]:
        return _units_in(self._exact)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        return self._table(map(_key, self._exact))

    @cached_property
    def _by_number(self) -> dict[Any, int]:
        reading = read_numbers(list(self._exact))
        return {} if reading.stray.any() else self._table(_certain(reading))

    @cached_property
    def _by_date(self) -> tuple[dict[Any, int], str | None] | None:
        """With whether the day or the month comes first."""
        levels = list(self._exact)
        if not any(map(looks_like_date, levels[:_EXAMINED])):
            return None
        reading = read_dates(levels)
        return None if reading.doubt else (self._table(_certain(reading)), reading.convention)

    def _table(self, keys: Iterable[Any]) -> dict[Any, int]:
        table: dict[Any, int] = {}
        for key, code in zip(keys, self._exact.values(), strict=True):
            if key == key:
                table[key] = UNSEEN if key in table else code
        return table


def places_among(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int32]:
    """Below 0 for a label that is no class."""
    known, asked = (pd.Series(own).tolist() for own in (classes, labels))  # NumPy's loses dates
    exact = {label: place for place, label in enumerate(known)}  # "a" and "a " may be two
    each = zip(asked, LevelIndex(known).codes(asked), strict=True)
    return np.array([exact.get(label, code - 1) for label, code in each], np.int32)


def _key(label: Any) -> Any:
    """What spellings of one label share: 2, 2.0 and "2"; "Yes" and "yes"; True and "true"."""
    if isinstance(label, Real):
        return _in_either_precision(label)
    text = folded(str(label))
    if text[-1:].isdigit():
        with contextlib.suppress(ValueError):
            return int(text) if text.isdecimal() else _in_either_precision(float(text))
    return TRUTHS.get(text, text)


def _in_either_precision(number: Any) -> Any:
    """0.1, also for the 0.10000000149 that float32 makes of it."""
    is_fraction = abs(number) < 2**23 and number % 1
    if is_fraction and float(single := np.float32(number)) == number:
        return float(str(single))
    return number


def _certain(reading: Reading) -> list[float]:
    """NaN where a number is in doubt, or too long for a float to tell it from others."""
    sure = (np.abs(reading.numbers) < EXACT_IN_FLOAT) & (reading.doubt is None)
    return np.where(sure, reading.numbers, np.nan).tolist()


def _units_in(labels: Iterable[Any]) -> set[str]:
    return set("".join(map(str, labels))) & {*CURRENCIES, "%", ":"}
