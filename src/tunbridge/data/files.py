"""Table files into pandas frames."""

import csv
import io
import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tunbridge.data.sheets import header_row, tidy_sheet, typed
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn

MOST_BYTES = 2**31  # after decompression
MOST_CELLS = 10**9
MOST_COLUMNS = 50_000
_SEPARATORS = ",\t;|"
_LINES_EXAMINED = 60
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".zip", ".tb", ".feather", ".arrow", ".pkl", ".npy"}


def read_table(path: PathLike, sheet: str | None = None) -> pd.DataFrame:
    """Read CSV, TSV or JSON Lines (UTF-8, plain or gzipped), Parquet, or a sheet of an xlsx file.

    The separator, the header row and the decimal mark are found from the file. Columns of numbers
    become numbers, blank cells become missing, and everything else stays text.
    """
    file = Path(path)
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in _OTHER_FORMATS:
            raise InputError("save it as CSV, Parquet, JSON Lines or xlsx.")
        if suffix in (".parquet", ".pq"):
            frame = _read_parquet(file)
        elif suffix in (".xlsx", ".xlsm"):
            frame = _read_workbook(file, sheet)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            frame = _read_records(_text(file))
        else:
            frame = _read_delimited(_text(file))
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(f"Cannot read {file}: {reason}.") from None
    except (ValueError, csv.Error, pa.ArrowException, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {file}: {' '.join(str(error).split())[:300]}") from None
    if frame.empty:
        raise InputError(f"{file} has no rows of data.")
    return frame


def _require_within(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"it has more than {limit:,} {what}, which is the limit.")


def _text(file: Path) -> str:
    _require_within(file.stat().st_size, MOST_BYTES, "bytes")
    content = bytearray()
    compression = "gzip" if file.suffix.lower() == ".gz" else None
    with file.open("rb") as raw, pa.input_stream(raw, compression=compression) as stream:
        while chunk := stream.read(2**24):
            content += chunk
            _require_within(len(content), MOST_BYTES, "bytes once decompressed")
    return content.decode("utf-8-sig")


def _read_parquet(file: Path) -> pd.DataFrame:
    with file.open("rb") as raw:
        parquet = pyarrow.parquet.ParquetFile(raw)
        _require_within(parquet.metadata.num_columns, MOST_COLUMNS, "columns")
        _require_within(
            parquet.metadata.num_rows * parquet.metadata.num_columns, MOST_CELLS, "cells"
        )
        frame = parquet.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _read_records(text: str) -> pd.DataFrame:
    def records() -> Iterator[Any]:
        whole_array = text.lstrip().startswith("[")
        for number, line in enumerate([text] if whole_array else io.StringIO(text, None), start=1):
            try:
                found = (
                    (json.loads(line) if whole_array else [json.loads(line)])
                    if line.strip()
                    else []
                )
            except RecursionError:
                raise InputError(f"line {number} is nested too deeply.") from None
            except json.JSONDecodeError as error:
                raise InputError(
                    f"line {error.lineno if whole_array else number} is not JSON: {error.msg}."
                ) from None
            if not all(isinstance(record, dict) for record in found):
                raise InputError(f"line {number} is not a JSON object.")
            yield from found

    rows = list(records())
    width = len(set().union(*rows))
    _require_within(width, MOST_COLUMNS, "columns")
    _require_within(len(rows) * width, MOST_CELLS, "cells")
    return typed(pd.DataFrame(rows), mark=None)


def _read_workbook(file: Path, sheet: str | None) -> pd.DataFrame:
    import python_calamine

    with zipfile.ZipFile(file) as archive:
        _require_within(sum(i.file_size for i in archive.infolist()), MOST_BYTES, "bytes unpacked")
    try:
        with pd.ExcelFile(file, engine="calamine") as book:
            sheets = {
                name: book.parse(name, header=None, dtype=object, na_filter=False)
                for name in (book.sheet_names if sheet is None else [sheet])
            }
    except python_calamine.CalamineError as error:
        raise InputError(f"it is not a workbook, or is too large ({error}).") from None
    name = max(sheets, key=lambda name: sheets[name].size)
    if sum(len(cells) > 1 for cells in sheets.values()) > 1:
        warn(DataNotice(f"Read the largest sheet, {name!r}, of {quoted(sheets)}."))
    cells = sheets[name].astype(str)
    top = header_row(cells.head(_LINES_EXAMINED).to_numpy().tolist())
    return typed(tidy_sheet(cells.iloc[top:]), mark=None)


def _read_delimited(text: str) -> pd.DataFrame:
    if "\0" in text:
        raise InputError("it holds NUL bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    layouts = {separator: _first_rows(text, separator) for separator in _SEPARATORS}
    separator = max(layouts, key=lambda separator: _regularity(layouts[separator][0]))
    rows, ends = layouts[separator]
    top = header_row(rows)
    if top >= len(rows):
        return pd.DataFrame()
    width = len(rows[top])
    _require_within(width, MOST_COLUMNS, "columns")
    table = _parse(text[ends[top] :], separator, width, first_line=top + 1)
    return typed(tidy_sheet(table.to_pandas()), mark="." if separator == "," else None)


def _first_rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows under one separator, and where each begins."""
    lines = io.StringIO(text[: 2**23], newline="")
    rows, starts = [], [0]
    try:
        for row in islice(
            csv.reader(iter(lines.readline, ""), delimiter=separator), _LINES_EXAMINED
        ):
            rows.append(row)
            starts.append(lines.tell())
    except csv.Error:  # a field past the module's size limit: judge by the rows before it
        pass
    return rows, starts


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest number of fields, if that is above one, and the number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (count, width) if 2 * count > sum(map(any, rows)) else (0, 1)


def _parse(text: str, separator: str, width: int, first_line: int) -> pa.Table:
    """Every cell as text. A row of another width is an error, unless it is blank or a comment."""
    uneven = []

    def on_uneven(row: Any) -> str:
        if row.text.strip(f' \t"{separator}') and not row.text.startswith("#"):
            uneven.append(row)
        return "error" if uneven else "skip"

    names = [str(j) for j in range(width)]
    content = text.encode() + b"\n" * (not text.endswith(("\n", "\r")))
    try:
        return pyarrow.csv.read_csv(
            io.BytesIO(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
    row = uneven[0]
    raise InputError(
        f"line {row.number + first_line - 1} has {row.actual_columns} fields, but the header has "
        f"{width}: {row.text[:80]!r}"
    )
