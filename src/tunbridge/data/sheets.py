"""From a grid of text, as people save it, to a frame with a header and typed columns."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tunbridge.data.spelling import Reading, folded, read_numbers, tidy
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
_THOUSANDS_BY_POINT = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3}|)$"
_CODE = re.compile(r"0\d+|\d{16,}")  # leading zeros and long digit strings are labels


def header_row(rows: list[list[str]]) -> int:
    """Which row is the header: the first about as wide as the table, so not a title or a note."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return len(rows)
    width = Counter(len(row) for row in rows if any(row)).most_common(1)[0][0]
    fullest = max(n for row, n in zip(rows, filled, strict=True) if len(row) == width)
    for place, (row, n_filled) in enumerate(zip(rows, filled, strict=True)):
        enough = n_filled >= fullest - 1 or n_filled > max(2, fullest / 2)
        if enough and (n_filled > 1 or n_filled == fullest or not row[0].strip()) and n_filled:
            return place
    return 0


def tidy_sheet(grid: pd.DataFrame) -> pd.DataFrame:
    """Take the first row as the header; drop empty rows, repeats of the header and a total row."""
    if grid.empty:
        return grid
    cells = [
        pc.utf8_trim_whitespace(pa.array(column, pa.large_string())) for _, column in grid.items()
    ]
    names = [tidy(column[0].as_py()) for column in cells]
    blank, heading = np.ones(len(grid), bool), np.ones(len(grid), bool)
    for column in cells:
        blank &= np.asarray(pc.equal(column, ""))
        heading &= np.asarray(pc.equal(column, column[0]))
    if len(cells) == 1:  # in a single column, a blank between rows is a missing cell
        blank[: np.flatnonzero(~blank).max(initial=0)], heading[1:] = False, False
    rows = np.flatnonzero(~(heading | blank))
    if len(rows) > 2 and _is_total_row(cells, rows[-1]):
        warn(DataNotice("Left out the last row, which holds totals."))
        rows = rows[:-1]

    kept = {}
    for place, (name, column) in enumerate(zip(names, cells, strict=True)):
        if name in kept:
            raise InputError(f"more than one column is named {name!r}.")
        if name or pc.any(pc.not_equal(column, "")).as_py():
            kept[name or f"Unnamed: {place}"] = column.take(rows)
    return pa.table(kept).to_pandas()


def _is_total_row(cells: list[Any], row: int) -> bool:
    """One cell says 'Total', as no other row does there, and the rest are blank or numbers."""
    texts = [column[row].as_py() for column in cells]
    words = np.flatnonzero(read_numbers(texts).stray)
    if len(words) != 1 or not _TOTAL.fullmatch(folded(texts[words[0]])):
        return False
    return pc.sum(pc.equal(cells[words[0]], texts[words[0]])).as_py() == 1


def typed(frame: pd.DataFrame, mark: str | None) -> pd.DataFrame:
    """Make numbers of the text columns that hold nothing else, and tidy the labels of the rest.

    `mark` is the decimal mark to assume for `1,234` if no column shows it.
    """
    texts = {
        name: pa.array(column, pa.large_string(), from_pandas=True)
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column, skipna=True) == "string"
    }
    texts = {name: pc.if_else(pc.equal(text, ""), None, text) for name, text in texts.items()}
    plain = {name for name, text in texts.items() if _all_match(text, _PLAIN_NUMBER)}
    coded = {name: pd.factorize(texts[name].to_pandas()) for name in texts.keys() - plain}
    readings = {name: _numbers(values.tolist(), None) for name, (_, values) in coded.items()}
    if any(reading and reading.convention == "," for reading in readings.values()):
        mark = ","
        for name in [name for name in plain if _all_match(texts[name], _THOUSANDS_BY_POINT)]:
            coded[name] = pd.factorize(texts[name].to_pandas())

    columns = dict(frame.items())
    for name in plain - coded.keys():
        whole = not pc.any(pc.match_substring_regex(texts[name], "[.eE]")).as_py()
        columns[name] = texts[name].cast(pa.int64() if whole else pa.float64()).to_pandas()
    for name in (name for name in texts if name in coded):
        columns[name] = _from_coded(name, coded[name][0], coded[name][1].tolist(), mark)
    return pd.DataFrame(columns, copy=False)


def _all_match(text: Any, pattern: str) -> bool:
    """Whether every filled cell matches. The first few spare a look at most columns of labels."""
    return all(
        pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
        for cells in (text[:100], text)
    )


def _numbers(values: list[str], mark: str | None) -> Reading | None:
    if read_numbers(values[:100]).stray.sum() > 50 or any(map(_CODE.fullmatch, values)):
        return None
    reading = read_numbers(values, mark)
    return None if reading.stray.any() or np.isnan(reading.numbers).all() else reading


def _from_coded(name: str, codes: Any, values: list[str], mark: str | None) -> Any:
    reading = _numbers(values, mark)
    if reading is None or reading.doubt:  # a model that uses the column will name the doubt
        labels = _one_spelling(name, [tidy(value) for value in values], np.bincount(codes + 1)[1:])
        return (
            pa.array([label or None for label in labels])
            .take(pa.array(codes, mask=codes < 0))
            .to_pandas()
        )
    numbers = np.append(reading.numbers, np.nan)[codes]
    return (
        numbers.astype(np.int64)
        if (numbers == np.floor(numbers.clip(-1e15, 1e15))).all()
        else numbers
    )


def _one_spelling(name: str, labels: list[str], counts: Any) -> list[str]:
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
        if len(group) > 1 and len(set(key)) > 1 and set(group) - {commonest} <= typed_forms:
            usual |= dict.fromkeys(group.keys() - {commonest}, commonest)
    if usual:
        warn(DataNotice(f"Column {name!r}: read {quoted(sorted(usual))} in the usual letter case."))
    return [usual.get(label, label) for label in labels]
