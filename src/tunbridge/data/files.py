"""Table files into pandas frames."""

import contextlib
import io
import json
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tunbridge.data.cells import FileCells, has_decimals, spelled
from tunbridge.data.delimited import MOST_COLUMNS, read_delimited
from tunbridge.data.spelling import EXACT_IN_FLOAT, folded
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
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
# Text that was cut to length can end in half of an emoji, which is no character.
_HALF_CHARACTER = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)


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
    text = _HALF_CHARACTER.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    rows = list(_records(text))
    width = len(set().union(*rows))
    _require_within(width, MOST_COLUMNS, "columns")
    _require_within(len(rows) * width, MOST_CELLS, "cells")
    frame = _numbered(_with_one_spelling(pd.DataFrame(rows, dtype=object)))
    mixed = [name for name, column in frame.items() if _is_mixed(column)]
    native = [name for name in mixed if has_decimals(frame[name])]
    for name in mixed:
        frame[name] = _of_one_type(frame[name])
    return FileCells(frame, native_numbers=native)


def twin_keys(
    frame: pd.DataFrame, uses: Callable[[pd.DataFrame], pd.Series]
) -> dict[str, list[str]]:
    """Keys that differ only in case or spacing are one column, if no row fills two of them.

    For the one with the most `uses`, this gives the others.
    """
    spellings, twins = defaultdict(list), {}
    for name in frame:
        spellings[folded(name)].append(name)
    for names in spellings.values():
        if len(names) > 1 and frame[names].count(axis=1).max() == 1:
            usual = uses(frame[names]).idxmax()
            twins[usual] = [name for name in names if name != usual]
    return twins


def _with_one_spelling(frame: pd.DataFrame) -> pd.DataFrame:
    for usual, others in twin_keys(frame, pd.DataFrame.count).items():
        for name in others:
            filled = frame.pop(name).dropna()
            frame.loc[filled.index, usual] = filled
        warn(DataNotice(f"Read the keys {quoted(others)} as {usual!r}."))
    return frame


def _is_mixed(column: pd.Series) -> bool:
    """Whether no one type holds the cells: 7 beside "7", or more digits than a float has."""
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held == "integer":
        return bool(column.dropna().abs().max() > EXACT_IN_FLOAT)
    return held in ("mixed", "mixed-integer") and not {list, dict} & set(map(type, column))


def _of_one_type(column: pd.Series) -> pd.Series:
    """Text, as the cells would be in CSV, unless all but the blanks are numbers or truths."""
    if not _is_mixed(column := column[column != ""]):
        return column
    logical = bool in map(type, column) and set(column.dropna()) <= {0, 1}
    return column.map(bool if logical else spelled, na_action="ignore")


def _records(text: str) -> Iterator[dict[str, Any]]:
    one_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if one_array else io.StringIO(text, None), start=1):
        try:
            found = json.loads(line) if one_array else [json.loads(line)] if line.strip() else []
        except RecursionError:
            raise InputError(f"line {number} is nested too deeply.") from None
        except json.JSONDecodeError as error:
            if line.strip() == "{":
                raise InputError(
                    f"the object on line {number} does not end there. Write one object a line, "
                    "or one array of objects with nothing around it."
                ) from None
            number = error.lineno if one_array else number
            raise InputError(f"line {number} is not JSON: {error.msg}.") from None
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f"line {number} is not a JSON object.")
        yield from found


def _read_workbook(file: Path, sheet: str | None, timed: bool) -> FileCells:
    from tunbridge.data.workbooks import read_workbook

    with zipfile.ZipFile(file) as archive:
        _require_within(sum(i.file_size for i in archive.infolist()), MOST_BYTES, "bytes unpacked")
    return read_workbook(file, sheet, timed)
