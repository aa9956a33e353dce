"""A file's cells as they were written, and the typed columns that they stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tunbridge.data.spelling import (
    EXACT_IN_FLOAT,
    NO_VALUE,
    Reading,
    folded,
    is_code,
    read_numbers,
    tidy,
)
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.threads import in_parallel

_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
_SMALL_OR_THOUSANDS = r"^(0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?)$"
_THREE_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_NARROWED = {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full-width ASCII
_UNSHOWN, _WORDED = "", "words"

Marks: TypeAlias = dict[Hashable, str]
"""By column: the decimal mark that it shows, or that it shows none or holds no numbers."""


class _Texts(NamedTuple):
    """What a look at the columns of text finds."""

    columns: dict[Hashable, pd.Series]  # all, text or not
    texts: dict[Hashable, Any]
    coded: dict[Hashable, tuple[Any, list[str]]]  # those that are not plain numbers
    unclear: set[Hashable]  # whose points could separate thousands
    marks: Marks


@dataclass(frozen=True, eq=False)
class FileCells:
    frame: pd.DataFrame
    separator: str | None = None
    stored_types: bool = False
    """Whether the format has types of its own, so that text is meant as text."""
    native_numbers: Collection[Hashable] = ()
    """Columns spelled from a file's own decimals, so that a point is the decimal mark."""
    n_before: int = 0
    """The rows of the file that come before these, if they are a chunk of it."""
    marks: Marks | None = None
    """Those of the whole file, if they are a chunk of it."""

    def shown_marks(self) -> Marks:
        return self._examined(()).marks

    def _examined(self, as_text: Collection[Hashable]) -> _Texts:
        columns = {name: _narrowed(column) for name, column in self.frame.items()}
        texts = {
            name: _blanks_as_null(column)
            for name, column in columns.items()
            if not self.stored_types
            and name not in as_text
            and pd.api.types.infer_dtype(column, skipna=True) == "string"
        }
        plain = {name for name, text in texts.items() if _all_match(text, _PLAIN_NUMBER)}
        pointed = {name for name in plain if pc.any(pc.match_substring(texts[name], ".")).as_py()}
        pointed -= set(self.native_numbers)
        unclear = {name for name in pointed if _all_match(texts[name], _SMALL_OR_THOUSANDS)}
        others = [name for name in texts if name not in plain]
        coded = dict(zip(others, in_parallel(_distinct, [texts[n] for n in others]), strict=True))
        marks = {name: _mark_of(values) for name, (_, values) in coded.items()}
        return _Texts(columns, texts, coded, unclear, marks | dict.fromkeys(pointed - unclear, "."))

    def typed(self, decimal: str | None = None, as_text: Collection[Hashable] = ()) -> pd.DataFrame:
        """Numbers for the text columns that hold nothing else, and tidy labels for the rest."""
        columns, texts, coded, unclear, marks = self._examined(as_text)
        for name in coded.keys() & self.native_numbers:
            codes, values = coded[name]
            if _numbers(values):  # 1.1250, unlike 1.125, cannot be taken for thousands
                coded[name] = codes, [v + "0" * bool(_THREE_DECIMALS.fullmatch(v)) for v in values]
        shown = {own for name, own in (self.marks or marks).items() if name not in as_text}
        shown = {"."} if self.separator == "," else shown - {_UNSHOWN, _WORDED}
        mark = decimal or (shown.pop() if len(shown) == 1 else None)
        if unclear and self.separator == ";" and mark is None:
            raise InputError(
                f"In column {min(unclear, key=str)!r}, a point could be the decimal mark or a "
                "thousands separator. Say which the decimal mark is (--decimal, or decimal=)."
            )
        if mark == ",":
            coded |= {name: _distinct(texts[name]) for name in unclear}

        for name, text in texts.items():
            if name in coded:
                codes, values = coded[name]
                columns[name] = _from_distinct(name, codes, values, mark)
            else:
                whole = not pc.any(pc.match_substring_regex(text, "[.eE]")).as_py()
                columns[name] = text.cast(pa.int64() if whole else pa.float64()).to_pandas()
        return pd.DataFrame(columns, copy=False).set_axis(self.frame.index)

    def labels(self, name: Hashable) -> pd.Series:
        """One column as tidy text, whatever it looks like."""
        column = self.frame[name]
        text = column.astype(object).where(column.notna(), "").map(str)
        return _as_labels(name, *_distinct(_blanks_as_null(text))).set_axis(column.index)


def joined_marks(first: Marks, second: Marks) -> Marks:
    """A column of 1,2 in one chunk and 1,2,3 in another shows no mark."""
    both = {name: {first.get(name, _UNSHOWN), own} - {_UNSHOWN} for name, own in second.items()}
    return first | {
        name: _WORDED if len(own) > 1 else own.pop() for name, own in both.items() if own
    }


def spelled(cell: Any) -> str:
    """A cell as text. A formula's 12.999999999999998 is 13, as its spreadsheet shows it."""
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    if ("000000" in text or "999999" in text) and not cell.is_integer():
        return shown if len(shown := f"{cell:.15g}") < len(text) - 5 else text
    return text


def has_decimals(cells: Iterable[Any]) -> bool:
    return any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)


def _narrowed(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype != np.object_:
        return column
    narrow = pd.Series(column.tolist())
    rounded = narrow.dtype.kind == "f" and narrow.abs().max() >= EXACT_IN_FLOAT
    return column if rounded and pd.api.types.infer_dtype(column) == "integer" else narrow


def _blanks_as_null(column: pd.Series) -> Any:
    text = pa.array(column, pa.large_string(), from_pandas=True)
    return pc.if_else(pc.equal(text, ""), None, text)


def _distinct(text: Any) -> tuple[Any, list[str]]:
    values = pc.unique(text).drop_null()
    return np.asarray(pc.index_in(text, values).fill_null(-1)), values.to_pylist()


def _all_match(text: Any, pattern: str) -> bool:
    """Whether every filled cell matches. The first few spare a look at most columns of labels."""
    return all(
        pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
        for cells in (text[:100], text)
    )


def _numbers(values: list[str], mark: str | None = None) -> Reading | None:
    """The values as numbers, if all are. Codes and times of day stay as they were written."""
    if read_numbers(values[:100]).stray.any() or any(is_code(v) or ":" in v for v in values):
        return None
    reading = read_numbers(values, mark)
    return None if reading.stray.any() or np.isnan(reading.numbers).all() else reading


def _mark_of(values: list[str]) -> str:
    if reading := _numbers(values):
        return reading.convention or _UNSHOWN
    return _UNSHOWN if all(folded(value) in NO_VALUE for value in values[:100]) else _WORDED


def _from_distinct(name: Hashable, codes: Any, values: list[str], mark: str | None) -> pd.Series:
    reading = _numbers(values, mark)
    if reading is None or reading.doubt:  # a model that uses the column will name the doubt
        return _as_labels(name, codes, values)
    numbers = np.append(reading.numbers, np.nan)[codes]
    whole = (numbers == np.floor(numbers.clip(-1e15, 1e15))).all()
    return pd.Series(numbers.astype(np.int64) if whole else numbers)


def _as_labels(name: Hashable, codes: Any, values: list[str]) -> pd.Series:
    labels = _one_spelling(name, [tidy(value) for value in values], np.bincount(codes + 1)[1:])
    distinct = pa.array([label or None for label in labels], pa.large_string())
    return distinct.take(pa.array(codes, mask=codes < 0)).to_pandas()


def _one_spelling(name: Hashable, labels: list[str], counts: Any) -> list[str]:
    """Give `adelie` and `ADELIE` the spelling of the commoner `Adelie`.

    Single letters and genotypes (`AA`, `Aa`, `aa`) stay apart, as do texts that seldom repeat.
    """
    if 2 * len(labels) > max(counts.sum(), 40):
        return labels
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, count in zip(labels, counts.tolist(), strict=True):
        spellings[folded(label)][label] += count
    usual: dict[str, str] = {}
    for key, group in spellings.items():
        commonest = max(sorted(group), key=group.__getitem__)
        typed_forms = {key, key.upper(), key.title(), key.capitalize()}
        others = {label.translate(_NARROWED) for label in group.keys() - {commonest}}
        if others and len(set(key)) > 1 and others <= typed_forms:
            usual |= dict.fromkeys(group.keys() - {commonest}, commonest)
    if usual:
        warn(DataNotice(f"Column {name!r}: read {quoted(sorted(usual))} in the usual letter case."))
    return [usual.get(label, label) for label in labels]
