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
    """Take the first row as the header; drop empty rows, repeats of the header and a total row.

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
    if len(rows) > 2 and _is_total_row(cells, rows[-1]):
        warn(DataNotice("Left out the last row, which holds totals."))
        rows = rows[:-1]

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


def _is_total_row(cells: list[Any], row: int) -> bool:
    """It opens with 'Total', as no other row does, and the rest is blank or numbers."""
    texts = [column[row].as_py() for column in cells]
    first = next((j for j, text in enumerate(texts) if text), 0)
    words = np.flatnonzero(read_numbers(texts).stray).tolist()
    if words != [first] or not _TOTAL.fullmatch(folded(texts[first])):
        return False
    return pc.sum(pc.equal(cells[first], texts[first])).as_py() == 1
