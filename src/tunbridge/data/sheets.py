"""Finding the table in a grid of text, as people save it."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tunbridge.data.spelling import folded, read_numbers, tidy
from tunbridge.runtime.errors import DataNotice, InputError, warn
from tunbridge.runtime.threads import in_parallel

ROWS_EXAMINED = 60
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")
_MEAN = re.compile(r"(average|avg|mean)s?[.:]?")
_STATISTIC = re.compile(
    rf"{_TOTAL.pattern}|{_MEAN.pattern}"
    r"|(median|min(imum)?|max(imum)?|count|n|sd|std?\.? ?(dev)?|standard deviation)[.:]?"
)
_NOTE = re.compile(r"((data )?source|(foot)?note)s? ?:|(exported|generated|printed) (at|by|on)\b")
_MOST_FOOTER_ROWS = 10


def header_row(rows: list[list[str]]) -> int | None:
    """The first row that names the table's columns, so is neither a title nor a note."""
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = Counter(len(row) for row in rows[::-1] if any(row))
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    places = [i for i, row in enumerate(rows) if len(row) == width and any(row)]
    filled = np.array([[bool(cell) for cell in rows[i]] for i in places])
    core = np.flatnonzero(filled.mean(axis=0) >= min(0.5, filled.mean(axis=0).max()))

    def has_number(candidate: int) -> bool:
        return not np.isnan(read_numbers(rows[places[candidate]]).numbers).all()

    # The first column may be unnamed, as an index is.
    unnamed = (~filled[:, core[1:] if len(core) > 1 else core]).sum(axis=1)
    enough = (unnamed <= len(core) // 5) & (filled.sum(axis=1) >= min(2, len(core)))
    choice, *later = np.flatnonzero(enough).tolist() or [0]
    for following in later:
        opening = rows[places[choice]][core[0]]
        if not (opening.startswith("# ") or opening.endswith(":")) or has_number(following):
            break
        choice = following
    if choice and has_number(choice) and not has_number(choice - 1):
        choice -= 2 * filled[choice - 1].sum() > len(core)  # data, under a header with gaps

    skipped = [row for row in rows[: places[choice]] if any(row)]
    if skipped:
        text = " ".join(filter(None, skipped[0]))
        warn(DataNotice(f"Left out what stands above the header, from {text[:40]!r} on."))
    return places[choice]


def tidy_sheet(columns: list[Any]) -> pd.DataFrame:
    """Take the first row as the header; drop empty rows, repeats of the header and a footer.

    The index keeps each row's number below the header, from 1.
    """
    cells = in_parallel(pc.utf8_trim_whitespace, columns)
    blank, heading = np.ones((2, len(cells[0])), bool)
    for column in cells:
        blank &= np.asarray(pc.equal(column, ""))
        heading &= np.asarray(pc.equal(column, column[0]))
    if len(cells) == 1:  # in a single column, a blank between rows is a missing cell
        blank[: np.flatnonzero(~blank).max(initial=0)], heading[1:] = False, False
    rows = np.flatnonzero(~(heading | blank))
    if n_footer := _footer_rows(cells, rows):
        which = "row, which holds" if n_footer == 1 else f"{n_footer} rows, which hold"
        warn(DataNotice(f"Left out the last {which} totals or notes."))
        rows = rows[:-n_footer]

    kept, unbroken = {}, len(rows) == rows.max(initial=0)
    for place, column in enumerate(cells):
        name = tidy(column[0].as_py())
        if name in kept:
            raise InputError(f"more than one column is named {name!r}.")
        if name or pc.any(pc.not_equal(column, "")).as_py():
            kept[name or f"Unnamed: {place}"] = (
                column[1 : len(rows) + 1] if unbroken else column.take(rows)
            )
    return pa.table(kept).to_pandas().set_axis(rows)


def _footer_rows(cells: list[Any], rows: Any) -> int:
    """How many of the last rows are totals, averages or a note, and statistics or text below."""
    found = 0
    for count in range(1, min(_MOST_FOOTER_ROWS, len(rows) - 2) + 1):
        texts = [column[rows[-count]].as_py() for column in cells]
        first = next((j for j, text in enumerate(texts) if text), 0)
        words = np.flatnonzero(read_numbers(texts).stray).tolist()
        label, above = folded(texts[first]), rows[:-count]
        if not words and not texts[0]:
            only_gap = pc.all(pc.not_equal(cells[0].take(above), "")).as_py()
            opens = only_gap and _summarises(cells, texts, above, np.sum)
        elif words != [first] or pc.sum(pc.equal(cells[first], texts[first])).as_py() > 1:
            break
        elif _STATISTIC.fullmatch(label):
            opens = bool(_TOTAL.fullmatch(label)) or (
                bool(_MEAN.fullmatch(label)) and _summarises(cells, texts, above, np.mean)
            )
        elif len(cells) > 1 and sum(map(bool, texts)) == 1:
            opens = bool(_NOTE.match(label))
        else:
            break
        found = count if opens else found
    return found


def _summarises(cells: list[Any], texts: list[str], above: Any, statistic: Any) -> bool:
    """Whether each of a row's numbers is its column's `statistic`, but for rounding."""
    numbers, telling = read_numbers(texts, ".").numbers, False
    for j in np.flatnonzero(~np.isnan(numbers)):
        column = pc.replace_substring(cells[j].take(above), ",", ".").to_pandas()
        values = pd.to_numeric(column, errors="coerce").dropna().to_numpy(np.float64)
        rounding = 0.51 * 10.0 ** -len(texts[j].replace(",", ".").partition(".")[2][:6])
        if not len(values) or not abs(statistic(values) - numbers[j]) <= rounding:
            return False
        # A few counts, or numbers of both signs, can add up by chance.
        telling |= statistic is np.mean or bool(np.count_nonzero(values) > 4 and values.min() >= 0)
    return telling
