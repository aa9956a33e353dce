"""The table on a sheet of an xlsx file."""

import contextlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import python_calamine

from tunbridge.data.cells import FileCells, has_decimals, spelled
from tunbridge.data.sheets import ROWS_EXAMINED, header_row, tidy_sheet
from tunbridge.data.spelling import tidy
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn

_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>'


def read_workbook(file: Path, sheet: str | None, timed: bool) -> FileCells:
    found = _chosen_sheet(file, sheet)
    _require_results(file, found)
    filled = [row for row in _unmerged(found) if timed or row.count("") < len(row)]
    rows = [[spelled(cell) for cell in row] for row in filled]
    top = header_row(rows[:ROWS_EXAMINED])
    if top is None:
        return FileCells(pd.DataFrame())
    if "" in rows[top] and 2 * _n_repeated(*rows[top : top + 2]) > sum(map(bool, rows[top])):
        top += 1  # a header of two rows, merged but for the names under a group's
    columns = zip(rows[top], zip(*filled[top:], strict=True), strict=True)
    native = [tidy(name) for name, column in columns if has_decimals(column)]
    frame = tidy_sheet([pa.array(column) for column in zip(*rows[top:], strict=True)])
    return FileCells(frame, native_numbers=native)


def _n_repeated(row: list[str], below: Sequence[str] = ()) -> int:
    return sum(a == b != "" for a, b in zip(row, below, strict=False))


def _chosen_sheet(file: Path, sheet: str | None) -> Any:
    visible = python_calamine.SheetVisibleEnum.Visible
    try:
        with python_calamine.CalamineWorkbook.from_path(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"it has no sheet {sheet!r}; {suggestion(sheet, book.sheet_names)}"
                )
            shown = [own.name for own in book.sheets_metadata if own.visible == visible]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=True)
                for name in ([sheet] if sheet else shown or book.sheet_names)
            }
    except python_calamine.CalamineError as error:
        raise InputError(f"it is not a workbook, or is too large ({error}).") from None
    name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
    if sum(found.height > 1 for found in sheets.values()) > 1:
        warn(DataNotice(f"Read the largest sheet, {name!r}, of {quoted(sheets)}."))
    return sheets[name]


def _unmerged(sheet: Any) -> Iterator[list[Any]]:
    """A merged cell's value is stored once, but stands in each row that has other cells."""
    if not sheet.height:
        return
    starts = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if 0 <= left - sheet.start[1] < sheet.width:
            starts[top].append((left - sheet.start[1], bottom))
    reaching: list[tuple[int, int, Any]] = []
    for number, row in enumerate(sheet.iter_rows()):
        if reaching and row.count("") < len(row):
            reaching = [own for own in reaching if own[1] >= number]
            for column, _, value in reaching:
                row[column] = value
        if number in starts:
            reaching += [(column, bottom, row[column]) for column, bottom in starts[number]]
        yield row


def _require_results(file: Path, sheet: Any) -> None:
    """Programs write formulas with no result, or with 0, which calamine takes for the value."""
    xml, unusual = b"", contextlib.suppress(KeyError, StopIteration, ElementTree.ParseError)
    with zipfile.ZipFile(file) as archive, unusual:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(own for own in book.iterfind(".//{*}sheet") if own.get("name") == sheet.name)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        part = next(own.attrib["Target"] for own in links if own.get("Id") == link)
        xml = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
    if b"</f>" not in xml:
        return
    pending = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    zeros = pending and not re.search(rb"</f><v>(?!0?<)", xml)
    empty = rb"(?:<v ?/>|<v>%b</v>)?</c>" % (b"0?" if zeros else b"")
    # Formulas in the last row alone are its totals.
    if (cell := re.search(_FORMULA + empty, xml)) and int(cell[2]) <= (sheet.end or [-1])[0]:
        raise InputError(
            f"the formula in cell {(cell[1] + cell[2]).decode()} has no saved result. Open the "
            "file in a spreadsheet program, and save it again."
        )
