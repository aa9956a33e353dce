"""A table of past experiments as a space and its trials."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import tunbridge as tb
from tunbridge.cli.columns import column_named
from tunbridge.data.cells import FileCells
from tunbridge.data.levels import notice_twins
from tunbridge.data.numbers import numbers_of
from tunbridge.data.source import cells_of
from tunbridge.data.spelling import folded
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn

_FAILURES = {"fail", "failed", "failure", "error", "crash", "crashed"}
_MOST_CHOICES = 30
_COUNTER = re.compile(
    r"#|no\.?|id|index|(run|trial|experiment|exp|sample)[ _]?(id|no\.?|number|#)?"
)


def declared(
    cells: FileCells, ranges: Sequence[str], choices: Sequence[str]
) -> dict[Hashable, Any]:
    """From each `--range COLUMN=LOW:HIGH[:log][:int]` and `--choice COLUMN=A,B`."""
    found: dict[Hashable, Any] = {}
    for setting in ranges:
        parts = re.fullmatch(r"(.+)=([^:]+):([^:]+)((?::log|:int)*)", setting)
        try:
            name, low, high, marks = parts.groups()  # type: ignore[union-attr]
            low, high = float(low), float(high)
        except (AttributeError, ValueError):
            raise InputError(
                f"--range takes COLUMN=LOW:HIGH, then :log or :int; got {setting!r}."
            ) from None
        kind = tb.Integer if ":int" in marks else tb.Real
        found[column_named(cells, name, "--range")] = kind(low, high, ":log" in marks)
    for setting in choices:
        name, equals, values = setting.partition("=")
        if not equals:
            raise InputError(f"--choice takes COLUMN=A,B,C; got {setting!r}.")
        found[column_named(cells, name, "--choice")] = tb.Choice(
            [v.strip() for v in values.split(",")]
        )
    return found


def inferred(column: pd.Series) -> Any:
    """The range or the labels that the experiments have covered; None if they never varied."""
    values = column.dropna()
    cells = cells_of(values, column.name)  # refuses lists and records
    if pd.api.types.infer_dtype(values) == "decimal":
        values = pd.Series(cells, values.index)
    if values.dtype.kind in "fiu":
        for row in values.index[values.abs() == math.inf]:
            raise InputError(f"Column {column.name!r}, row {row}: a setting must be finite.")
        if values.nunique() < 2:
            return None
        low, high = float(values.min()), float(values.max())
        logged = low > 0 and high >= 100 * low and values.median() < (low + high) / 8
        return (tb.Real if (values % 1).any() else tb.Integer)(low, high, bool(logged))
    texts = values.astype(str).str.strip()
    strays = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").isna()
    if 0 < strays.mean() < 0.5:
        raise InputError(
            f"Column {column.name!r}, row {strays.idxmax()}: {texts[strays].iloc[0]!r} is not a "
            "number like the rest. Mend it, or list the column's values with --choice."
        )
    labels = list(texts[~texts.map(folded).duplicated()])
    if values.dtype.kind == "M" or len(labels) > _MOST_CHOICES or 4 < len(labels) == len(values):
        raise InputError(
            f"Column {column.name!r} does not look like a setting. Use --ignore or --choice."
        )
    notice_twins(f"Column {column.name!r}", labels)
    return tb.Choice(labels) if len(labels) > 1 else None


def is_counter(column: pd.Series) -> bool:
    """Whether a column only numbers the runs: by its name, or by counting up from 0 or 1."""
    if column.dtype.kind not in "iu" or not (column.diff()[1:] > 0).all():
        return False
    counts = len(column) > 3 and column.iloc[0] in (0, 1) and column.iloc[-1] <= len(column)
    return counts or bool(_COUNTER.fullmatch(folded(str(column.name))))


def _spelling(value: Any) -> Any:
    """Equal for 0.1 and 0.10, and for labels that differ only in case."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return folded(str(value))


def settings_of(column: pd.Series, dimension: Any) -> list[Any]:
    if column.isna().any():
        raise InputError(
            f"Column {column.name!r}, row {column.isna().idxmax()}: the setting is blank. "
            "If the column is no setting, use --ignore."
        )
    if isinstance(dimension, tb.Choice):
        known = {_spelling(value): value for value in dimension.values}
        return [known.get(_spelling(value), value) for value in column]
    values = numbers_of(column.to_frame())[:, 0]
    if len(values) and not ((values >= dimension.low) & (values <= dimension.high)).any():
        warn(
            DataNotice(
                f"No run has {column.name!r} inside its --range: they span {values.min():g} to "
                f"{values.max():g}."
            )
        )
    return values.tolist()


def without_percent_signs(cells: FileCells) -> FileCells:
    """Ranges and proposals are in the numbers that were written, so 20% is 20."""
    worded = (name for name, column in cells.frame.items() if column.dtype.kind == "O")
    signs = dict.fromkeys(worded, r"(?<=\d)\s*%\s*$")
    return replace(
        cells, frame=cells.frame.replace(signs, "", regex=True) if signs else cells.frame
    )


def without_failures(cells: FileCells, target: Hashable) -> tuple[FileCells, Any]:
    """The cells with each word for failure in the target made blank, and which rows had one."""
    words = cells.frame[target].astype(str).str.strip().str.lower()
    failed, frame = words.isin(_FAILURES), cells.frame.copy()
    frame[target] = frame[target].mask(failed)
    return replace(cells, frame=frame), failed.to_numpy()


def space_of(frame: pd.DataFrame, given: dict[Hashable, Any]) -> dict[Any, Any]:
    counters = [name for name in frame if name not in given and is_counter(frame[name])]
    guessed = {name: inferred(frame[name]) for name in frame if name not in [*given, *counters]}
    if counters:
        warn(DataNotice(f"Set aside as the runs' numbers: {quoted(counters)}."))
    if constant := [name for name, own in guessed.items() if own is None]:
        warn(DataNotice(f"Left out, since they never varied: {quoted(constant)}. Give a --range."))
    if ranged := [name for name, own in guessed.items() if isinstance(own, tb.Real)]:
        warn(
            DataNotice(
                f"Kept within the values tried so far: {quoted(ranged)}. Widen with --range."
            )
        )
    space = {name: own for name in frame if (own := given.get(name) or guessed.get(name))}
    if not space:
        raise InputError("No column is left to vary. Give each setting a --range or a --choice.")
    return space
