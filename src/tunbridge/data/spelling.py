"""Numbers and dates as people write them.

Each function reads a column's distinct values together, because `1,234` and `01/02/2024` mean
what the rest of their column says they mean.
"""

import re
import unicodedata
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.runtime.kernel import Floats

NO_VALUE = frozenset({"", "n/a", "#n/a", "na", "nan", "null"})
"""What means missing among numbers and dates. Among labels only a blank does."""
TRUTHS = {"true": 1, "false": 0}
EXACT_IN_FLOAT = 2**53

_STYLES = {  # by decimal mark
    ".": re.compile(r"[+-]?(?=\.?\d)(?:[1-9]\d{0,2}(?:[, ']\d{3})+|\d*)(?:\.\d*)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?=,?\d)(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:e[+-]?\d+)?"),
}
_PLAIN = {
    ".": str.maketrans("", "", ", '"),
    ",": str.maketrans(",", ".", ". '"),
}
CURRENCIES = "$€£¥"
_CURRENCY = re.compile(rf"^([+-]?)[{CURRENCIES}] ?| ?[{CURRENCIES}]$")

CODE = re.compile(r"0\d+|\d{16,}")
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?"
)

_TIME = r"((?:[ t,]+\d{1,2}:\d{2}.{0,22})?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_NOT_A_VERSION = r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"  # such as 1.2.10
_YEAR_FIRST = re.compile(rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|(?:19|20)\d\d-[01]\d")
_YEAR_LAST = re.compile(rf"{_NOT_A_VERSION}(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d{{2}}){_TIME}")
_NAMED_MONTH = re.compile(
    rf"{_WEEKDAY}(?:\d{{1,2}}[ -]?{_MONTH}[ ,-]*(?:\d\d){{1,2}}"
    rf"|{_MONTH} (?:\d{{1,2}},? )?\d{{4}}){_TIME}"
)
_MONTH_PAST_TWELVE = re.compile(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")
_SHORT_YEAR = re.compile(rf"(?<=\d)([ -]?{_MONTH}[ ,-]*)(\d\d)(?![\d:])")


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


def is_code(value: Any) -> bool:
    """Whether digits are a label: they have a leading zero, or are too many for a float."""
    return isinstance(value, str) and CODE.fullmatch(value) is not None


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
        why = "could have a decimal comma or a thousands separator; give the decimal mark"
        return Reading(numbers, stray, doubt=(commas[0], why))
    return Reading(numbers, stray, shown)


def _number_text(value: Any) -> str:
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return str(int(float(value))) if float(value).is_integer() else format(float(value), ".17e")
    text = str(value).strip().lower()
    if not text.isascii() or "$" in text:
        text = _CURRENCY.sub(r"\1", folded(text).replace("\N{MINUS SIGN}", "-"))
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups()[:4])
        hours = hours % 12 + 12 * (clock[5] == "p") if clock[5] else hours
        return _number_text(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    return text[:-1].rstrip() + "e-2" if text.endswith("%") else text


def looks_like_date(value: Any) -> bool:
    text = str(value).strip().lower()
    return any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))


def read_dates(values: Sequence[Any], first: str | None = None) -> Reading:
    """Read dates as seconds since 1970. `first` settles day against month where values do not."""
    texts = np.array([str(value).strip().lower() for value in values], dtype=object)
    year_last = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.fullmatch(text))}
    slashed = {i: (int(m[1]), int(m[3])) for i, m in year_last.items() if m[2] != "."}
    days = [i for i, (a, _) in slashed.items() if a > 12]
    months = [i for i, (_, b) in slashed.items() if b > 12]
    unclear = [i for i, (a, b) in slashed.items() if a != b and max(a, b) <= 12]
    shown = "day" if days else "month" if months else None

    doubt = None
    if days and months:
        doubt = months[0], f"has the month first, but {values[days[0]]!r} has the day first"
    elif unclear and shown and first and shown != first:
        doubt = (days or months)[0], f"has the {shown} first, but training had the {first} first"
    elif unclear and not (shown or first):
        doubt = unclear[0], "could have the day or the month first; write dates as 2024-01-31"

    spelled = [_year_in_full(text) for text in texts]
    for i, match in year_last.items():
        day, month = (
            match.group(1, 3) if match[2] == "." or (shown or first) == "day" else match.group(3, 1)
        )
        spelled[i] = f"{_full_year(match[4])}-{month:0>2}-{day:0>2}{match[5]}"
    seconds = np.full(len(texts), np.nan)
    for form, style in ((_YEAR_FIRST, "ISO8601"), (_YEAR_FIRST, "mixed"), (_NAMED_MONTH, "mixed")):
        places = [i for i in np.flatnonzero(np.isnan(seconds)) if form.fullmatch(spelled[i])]
        if style == "mixed":  # slow, and it would take a month of 13 for a day
            places = [i for i in places if not _MONTH_PAST_TWELVE.match(spelled[i])]
        if places:
            times = pd.to_datetime(
                [spelled[i].upper() for i in places], format=style, errors="coerce", utc=True
            )
            seconds[places] = seconds_since_1970(times.tz_localize(None).to_numpy())
    stray = np.isnan(seconds) & np.array([text not in NO_VALUE for text in texts], dtype=bool)
    return Reading(seconds, stray, shown, doubt)


def _full_year(year: str) -> str:
    """Two digits are 1969 to 2068, as in POSIX. A rule that moved with today would not repeat."""
    return year if len(year) == 4 else ("19" if year >= "69" else "20") + year


def _year_in_full(text: str) -> str:
    return _SHORT_YEAR.sub(lambda match: match[1] + _full_year(match[2]), text)


def seconds_since_1970(times: NDArray[np.datetime64]) -> Floats:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
