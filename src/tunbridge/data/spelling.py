"""Numbers and dates as people write them.

Each function reads a column's distinct values together, because `1,234` and `01/02/2024` mean
what the rest of their column says they mean.
"""

import re
import unicodedata
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.runtime.kernel import Floats

NO_VALUE = frozenset({"", "n/a", "#n/a", "na", "nan", "null"})
"""What means missing among numbers and dates. Among labels only a blank does."""

_STYLES = {  # by decimal mark
    ".": re.compile(r"[+-]?(?=\.?\d)(?:[1-9]\d{0,2}(?:[, ']\d{3})+|\d*)(?:\.\d*)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?=,?\d)(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:e[+-]?\d+)?"),
}
_PLAIN = {
    ".": str.maketrans("", "", ", '"),
    ",": str.maketrans(",", ".", ". '"),
}
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")

_TIME = r"(?:[ t,]+\d{1,2}:\d{2}.{0,22})?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR_FIRST = re.compile(rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|(?:19|20)\d\d-[01]\d)")
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(?:\d{{4}}|(?<!\.)\d{{2}}){_TIME}")
_NAMED_MONTH = re.compile(
    rf"(?:\d{{1,2}}[ -]{_MONTH}[ ,-]+(?:\d\d){{1,2}}|{_MONTH} (?:\d{{1,2}},? )?\d{{4}}){_TIME}"
)


class Reading(NamedTuple):
    """A column's distinct values as numbers."""

    numbers: Floats  # NaN where missing or stray
    stray: NDArray[np.bool_]
    convention: str | None = None  # the decimal mark, or "day" or "month" first, if values show it
    doubt: tuple[int, str] | None = None  # a value that can be read two ways, and why


def tidy(text: str) -> str:
    """A label without the differences that a reader cannot see."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    """Text without case, width or spacing differences."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_numbers(values: Sequence[Any], mark: str | None = None) -> Reading:
    """Read numbers. `mark` is the decimal mark to assume where the values fit either."""
    texts = [_number_text(value) for value in values]
    fits = {
        style: np.array([pattern.fullmatch(text) is not None for text in texts], dtype=bool)
        for style, pattern in _STYLES.items()
    }
    lead = int(fits["."].sum()) - int(fits[","].sum())
    shown = None if lead == 0 else "." if lead > 0 else ","
    used = shown or mark or "."
    numbers = np.array(
        [
            float(text.translate(_PLAIN[used])) if fit else np.nan
            for text, fit in zip(texts, fits[used], strict=True)
        ]
    )
    stray = ~fits[used] & np.array([text not in NO_VALUE for text in texts], dtype=bool)
    commas = [i for i, text in enumerate(texts) if "," in text and fits[used][i]]
    if commas and not (shown or mark):
        why = "could have a decimal comma or a thousands separator; write it without the comma"
        return Reading(numbers, stray, doubt=(commas[0], why))
    return Reading(numbers, stray, shown)


def _number_text(value: Any) -> str:
    if isinstance(value, Real):
        return format(float(value), ".17e")
    text = str(value).strip().lower()
    if not text.isascii() or "$" in text:
        text = _CURRENCY.sub(r"\1", folded(text).replace("\N{MINUS SIGN}", "-"))
    return text


def looks_like_date(value: Any) -> bool:
    text = str(value).strip().lower()
    return any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))


def read_dates(values: Sequence[Any], first: str | None = None) -> Reading:
    """Read dates as seconds since 1970. `first` settles day against month where values do not."""
    texts = np.array([str(value).strip().lower() for value in values], dtype=object)
    year_last = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.fullmatch(text))}
    days = [i for i, match in year_last.items() if int(match[1]) > 12 or match[2] == "."]
    months = [i for i, match in year_last.items() if int(match[3]) > 12]
    unclear = [i for i, match in year_last.items() if int(match[1]) != int(match[3])]
    shown = "day" if days else "month" if months else None

    doubt = None
    if days and months:
        doubt = months[0], f"has the month first, but {values[days[0]]!r} has the day first"
    elif unclear and not (shown or first):
        doubt = unclear[0], "could have the day or the month first; write dates as 2024-01-31"

    seconds = np.full(len(texts), np.nan)
    for form, settings in (
        (_YEAR_FIRST, {"format": "ISO8601"}),
        (_YEAR_FIRST, {"format": "mixed"}),  # slower, and takes what ISO 8601 left
        (_YEAR_LAST, {"format": "mixed", "dayfirst": (shown or first) == "day"}),
        (_NAMED_MONTH, {"format": "mixed"}),
    ):
        places = [i for i in np.flatnonzero(np.isnan(seconds)) if form.fullmatch(texts[i])]
        if places:
            spelled = [text.upper() for text in texts[places]]
            times = pd.to_datetime(spelled, errors="coerce", utc=True, **settings)
            seconds[places] = seconds_since_1970(times.tz_localize(None).to_numpy())
    stray = np.isnan(seconds) & np.array([text not in NO_VALUE for text in texts], dtype=bool)
    return Reading(seconds, stray, shown, doubt)


def seconds_since_1970(times: NDArray[np.datetime64]) -> Floats:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
