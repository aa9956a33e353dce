"""Table files into pandas frames."""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tunbridge.data.cells import FileCells
from tunbridge.data.delimited import MOST_COLUMNS, read_delimited
from tunbridge.data.sheets import ROWS_EXAMINED, header_row, tidy_sheet
from tunbridge.data.spelling import tidy
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn
from tunbridge.runtime.settings import one_of

MOST_BYTES = 2**31  # after decompression
MOST_CELLS = 10**9
RECORDS = "lines of JSON"
_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".jsonl": RECORDS,
    ".ndjson": RECORDS,
    ".json": "JSON",
}
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".tb", ".feather", ".pkl"}


def read_table(
    path: PathLike, sheet: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read CSV, TSV or JSON Lines (UTF-8, plain or gzipped), Parquet, or a sheet of an xlsx file.

    The separator, the header row and, unless given, the `decimal` mark are found from the file.
    Columns of numbers become numbers, blank cells become missing, and all else stays text.
    """
    decimal = decimal and one_of("decimal", decimal, [".", ","])
    return read_cells(path, sheet).typed(decimal).reset_index(drop=True)


def read_cells(path: PathLike, sheet: str | None = None, timed: bool = False) -> FileCells:
    """A file's cells as they were written. The index numbers the rows from 1.

    For rows that are `timed`, a stored index of dates is a column even if it has no name, and a
    sheet's blank rows keep their numbers.
    """
    file = Path(path)
    with reading(file):
        match format_of(file):
            case "other":
                raise InputError("save it as CSV (plain or gzipped), Parquet, JSON Lines or xlsx.")
            case "parquet":
                cells = _read_parquet(file, timed)
            case "workbook":
                cells = _read_workbook(file, sheet, timed)
            case "text":
                cells = read_delimited(text_of(file))
            case _:
                cells = read_records(text_of(file))
    if cells.frame.empty:
        raise InputError(f"{file} has no rows of data.")
    return cells


def format_of(file: Path) -> str:
    suffix = Path(file.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    return "other" if suffix in _OTHER_FORMATS else _FORMATS.get(suffix, "text")


def is_gzipped(file: Path) -> bool:
    return file.suffix.lower() in (".gz", ".gzip")


@contextlib.contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn whatever goes wrong into a message that names the file."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            f"{file} is not UTF-8 text. Save it as 'CSV UTF-8', or give it its format's ending."
        ) from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(f"Cannot read {file}: {reason}.") from None
    except (ValueError, pa.ArrowException, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {file}: {' '.join(str(error).split())[:300]}") from None


def _require_within(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"it has more than {limit:,} {what}, which is the limit.")


def text_of(file: Path) -> str:
    _require_within(file.stat().st_size, MOST_BYTES, "bytes")
    content = bytearray()
    compression = "gzip" if is_gzipped(file) else None
    with file.open("rb") as raw, pa.input_stream(raw, compression=compression) as stream:
        while chunk := stream.read(2**24):
            content += chunk
            _require_within(len(content), MOST_BYTES, "bytes once decompressed")
    return content.decode("utf-8-sig")


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_parquet(file: Path, timed: bool) -> FileCells:
    with file.open("rb") as raw:
        parquet = pyarrow.parquet.ParquetFile(raw)
        n_rows, width = parquet.metadata.num_rows, parquet.metadata.num_columns
        _require_within(width, MOST_COLUMNS, "columns")
        _require_within(n_rows * width, MOST_CELLS, "cells")
        return stored_cells(parquet.read(), timed)


def stored_cells(table: pa.Table, timed: bool) -> FileCells:
    frame = table.to_pandas(integer_object_nulls=True)
    if frame.columns.has_duplicates:
        raise InputError(
            f"more than one column is named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    kept = any(frame.index.names) or (timed and dated)
    return FileCells(_numbered(frame.reset_index(drop=not kept)), stored_types=True)


def read_records(text: str) -> FileCells:
    rows = list(_records(text))
    width = len(set().union(*rows))
    _require_within(width, MOST_COLUMNS, "columns")
    _require_within(len(rows) * width, MOST_CELLS, "cells")
    return FileCells(_numbered(pd.DataFrame(rows, dtype=object)))


def _records(text: str) -> Iterator[dict[str, Any]]:
    one_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if one_array else io.StringIO(text, None), start=1):
        try:
            found = json.loads(line) if one_array else [json.loads(line)] if line.strip() else []
        except RecursionError:
            raise InputError(f"line {number} is nested too deeply.") from None
        except json.JSONDecodeError as error:
            number = error.lineno if one_array else number
            raise InputError(f"line {number} is not JSON: {error.msg}.") from None
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f"line {number} is not a JSON object.")
        yield from found


def _read_workbook(file: Path, sheet: str | None, timed: bool) -> FileCells:
    import python_calamine

    with zipfile.ZipFile(file) as archive:
        _require_within(sum(i.file_size for i in archive.infolist()), MOST_BYTES, "bytes unpacked")
    try:
        with python_calamine.CalamineWorkbook.from_path(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"it has no sheet {sheet!r}; {suggestion(sheet, book.sheet_names)}"
                )
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=True)
                for name in ([sheet] if sheet else book.sheet_names)
            }
    except python_calamine.CalamineError as error:
        raise InputError(f"it is not a workbook, or is too large ({error}).") from None
    name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
    if sum(found.height > 1 for found in sheets.values()) > 1:
        warn(DataNotice(f"Read the largest sheet, {name!r}, of {quoted(sheets)}."))

    every_row = sheets[name].iter_rows() if sheets[name].height else ()
    filled = [row for row in every_row if timed or row.count("") < len(row)]
    rows = [[_spelled(cell) for cell in row] for row in filled]
    top = header_row(rows[:ROWS_EXAMINED])
    if top is None:
        return FileCells(pd.DataFrame())
    numeric = [float in map(type, column) for column in zip(*filled[top:], strict=True)]
    frame = tidy_sheet([pa.array(column) for column in zip(*rows[top:], strict=True)])
    return FileCells(frame, native_numbers=list(map(tidy, compress(rows[top], numeric))))


def _spelled(cell: Any) -> str:
    """A workbook stores every number as a float."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
