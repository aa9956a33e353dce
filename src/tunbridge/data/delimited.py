"""CSV and its kin: finding the separator, and refusing what would lose rows."""

import contextlib
import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tunbridge.data.cells import FileCells
from tunbridge.data.sheets import ROWS_EXAMINED, header_row, tidy_sheet
from tunbridge.runtime.errors import DataNotice, InputError, warn

MOST_COLUMNS = 50_000
_SEPARATORS = "\t;|,"  # a comma is the likeliest to stand in ordinary text, so it loses a tie


def read_delimited(text: str) -> FileCells:
    if (layout := _layout(text)) is None:
        return FileCells(pd.DataFrame())
    header, separator, width, quoting = layout
    return FileCells(
        tidy_sheet(_parse(text, header.start, separator, width, quoting).columns), separator
    )


def header_of(text: str) -> tuple[str, int]:
    """The header's own text, and the number of the line on which it stands."""
    header = (_layout(text) or [slice(0, 0)])[0]
    return text[header], _line_at(text, header.start)


def _layout(text: str) -> tuple[slice, str, int, bool] | None:
    """Where the header is, the separator, the number of columns, and whether quotes are such."""
    if "\0" in text:
        raise InputError("it holds NUL bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    layouts = {separator: _first_rows(text, separator, True) for separator in _SEPARATORS}
    regularity = {separator: _regularity(rows) for separator, (rows, _) in layouts.items()}
    separator = max(regularity, key=regularity.__getitem__) if any(regularity.values()) else ","
    quoting = _quotes_are_sound(text, separator)
    rows, starts = layouts[separator] if quoting else _first_rows(text, separator, False)
    if (top := header_row(rows)) is None:
        return None
    if len(rows[top]) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns, which is the limit.")
    return slice(starts[top], starts[top + 1]), separator, len(rows[top]), quoting


def _line_at(text: str, position: int) -> int:
    return 1 + max(text.count("\n", 0, position), text.count("\r", 0, position))


def _first_rows(text: str, separator: str, quoting: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows under one separator, and where each begins."""
    lines = io.StringIO(text[: 2**23], newline="")
    style: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    reader = csv.reader(iter(lines.readline, ""), delimiter=separator, quoting=style)
    rows, starts = [], [0]
    with contextlib.suppress(csv.Error):  # a very long field: judge by the rows before it
        for row in islice(reader, ROWS_EXAMINED):
            rows.append(row)
            starts.append(lines.tell())
    return rows, starts


def _regularity(rows: list[list[str]]) -> int:
    """How many rows have the commonest number of fields, if that is above one and most do."""
    count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    return count if 2 * count > sum(map(any, rows)) else 0


def _quotes_are_sound(text: str, separator: str) -> bool:
    """A stray quote swallows the rows after it. In a TSV file, quotes are then just text."""
    if '"' not in text:
        return True
    ends = f"{separator}\r\n"
    field = re.compile(rf'"(?<![^{re.escape(ends)}]")((?:[^"]++|"")*+)("?)')
    spanning = (match for match in field.finditer(text) if "\n" in match[1])
    row_like = []
    for match in spanning:
        holds_rows = all(separator in line for line in match[1].splitlines() if line)
        stands_alone = holds_rows and match[1][0] in ends and separator in match[1]
        closed = match[2] and text[match.end() : match.end() + 1] in ("", " ", *ends)
        if stands_alone or not closed:
            if separator == "\t":
                return False
            raise InputError(
                f"line {_line_at(text, match.start())} opens a quote that is not closed."
            )
        row_like.append(
            match.start() if all(separator in part for part in match[1].split("\n")) else None
        )
    if row_like and None not in row_like:
        line = _line_at(text, row_like[0] or 0)
        warn(DataNotice(f"The quoted cell at line {line} runs over lines that look like rows."))
    return True


def _parse(text: str, start: int, separator: str, width: int, quoting: bool) -> pa.Table:
    """Every cell as text. A row of another width is an error, unless it is blank or a comment."""
    uneven = []

    def on_uneven(row: Any) -> str:
        if row.text.strip(f' \t"{separator}') and not row.text.startswith("# "):
            uneven.append(row)
        return "error" if uneven else "skip"

    names = [str(j) for j in range(width)]
    content = text[start:].encode() + b"\n" * (not text.endswith(("\n", "\r")))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoting else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
    row = uneven[0]
    found = re.search(rf"[\r\n]{re.escape(row.text)}(?![^\r\n])", text)
    raise InputError(
        f"line {_line_at(text, found.start() + 1) if found else row.number} has "
        f"{row.actual_columns} fields, but the header has {width}: {row.text[:80]!r}"
    )
