"""A large table file as chunks, each of which can be read alone."""

import contextlib
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from tunbridge.data.cells import FileCells
from tunbridge.data.delimited import header_of, read_delimited
from tunbridge.data.files import RECORDS, format_of, is_gzipped, read_records, reading, stored_cells
from tunbridge.runtime.errors import DataNotice, InputError

LARGE_BYTES, CHUNK_BYTES = 2**27, 2**24
_GZIP_RATIO = 8
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"  # the folder of rows with a missing value
Chunk = Callable[[], FileCells]


def can_be_chunked(file: Path) -> bool:
    return file.is_dir() or (file.is_file() and format_of(file) in ("parquet", "text", RECORDS))


def is_large(file: Path) -> bool:
    """A folder of Parquet files always counts as large."""
    if file.is_dir() or not can_be_chunked(file):
        return file.is_dir()
    with reading(file):
        if format_of(file) == "parquet":
            found = pyarrow.parquet.read_metadata(file)
            return (
                8 * found.num_rows * found.num_columns > LARGE_BYTES
                or file.stat().st_size > LARGE_BYTES
            )
        return file.stat().st_size * (_GZIP_RATIO if is_gzipped(file) else 1) > LARGE_BYTES


@contextlib.contextmanager
def chunks_of(file: Path) -> Iterator[list[Chunk]]:
    """A gzipped file is first unpacked into a temporary folder, which lasts as long as this."""
    with tempfile.TemporaryDirectory(prefix="tunbridge-") as folder:
        with reading(file):
            if file.is_dir() or format_of(file) == "parquet":
                chunks = list(_of_parquet(file.resolve()))
            elif is_gzipped(file):
                with (
                    pa.input_stream(file, "gzip") as packed,
                    Path(folder, "text").open("wb") as out,
                ):
                    shutil.copyfileobj(packed, out)
                chunks = list(_of_text(Path(folder, "text"), file))
            else:
                chunks = list(_of_text(file.resolve(), file))
        if not chunks:
            raise InputError(f"{file} has no rows of data.")
        yield chunks


def _of_parquet(path: Path) -> Iterator[Chunk]:
    found = (own for own in path.rglob("*") if format_of(own) == "parquet" and own.is_file())
    n_before = 0
    for file in sorted(found, key=_naturally) if path.is_dir() else [path]:
        metadata, groups, n_rows = pyarrow.parquet.read_metadata(file), [], 0
        # A folder named KEY=VALUE holds a column's value, which is not in its files.
        folders = file.relative_to(path).parts[:-1]
        keys = [[*map(unquote, own.split("=", 1))] for own in folders if "=" in own]
        for group in range(metadata.num_row_groups):
            groups.append(group)
            n_rows += metadata.row_group(group).num_rows
            full = 8 * n_rows * metadata.num_columns >= CHUNK_BYTES
            if n_rows and (full or group + 1 == metadata.num_row_groups):
                yield partial(_row_groups, file, groups, keys, n_before)
                groups, n_before, n_rows = [], n_before + n_rows, 0


def _naturally(file: Path) -> list[int | str]:
    """So that part.10 follows part.9."""
    return [int(own) if own.isdecimal() else own for own in re.split(r"(\d+)", str(file))]


def _row_groups(file: Path, groups: list[int], keys: list[list[str]], n_before: int) -> FileCells:
    with reading(file), pyarrow.parquet.ParquetFile(file) as parquet:
        cells = stored_cells(parquet.read_row_groups(groups), timed=False)
    named = {name: None if value == _NO_KEY else value for name, value in keys}
    return _moved(replace(cells, frame=cells.frame.assign(**named)), n_before)


def _moved(cells: FileCells, n_before: int) -> FileCells:
    return replace(
        cells, frame=cells.frame.set_axis(cells.frame.index + n_before), n_before=n_before
    )


def _of_text(file: Path, named: Path) -> Iterator[Chunk]:
    """Cut at the ends of lines that are outside quotes."""
    header, start, n_lines, n_heading = None, 0, 0, 0
    with file.open("rb") as raw:
        while block := raw.read(CHUNK_BYTES):
            block = block[: _last_end(block, format_of(named) != RECORDS)] if raw.peek(1) else block
            skipped = n_lines and n_lines - n_heading
            yield partial(
                _text_range, file, named, slice(start, start + len(block)), header, n_lines, skipped
            )
            if header is None and format_of(named) != RECORDS:
                with warnings.catch_warnings(action="ignore", category=DataNotice):
                    header, n_heading = header_of(block.decode("utf-8-sig"))
            start, n_lines = (
                raw.seek(start + len(block)),
                n_lines + max(map(block.count, (b"\n", b"\r"))),
            )


def _last_end(block: bytes, quoting: bool) -> int:
    newline = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(newline) + 1
    if not last:
        raise InputError(f"it has a line of over {CHUNK_BYTES:,} bytes, which is the limit.")
    n_quotes = block.count(b'"', 0, end) * quoting
    while n_quotes % 2 and end:
        stop, end = end, block.rfind(newline, 0, block.rfind(b'"', 0, end)) + 1
        n_quotes -= block.count(b'"', end, stop)
    return end or last  # a lone quote, as for inches, opens nothing


def _text_range(
    file: Path, named: Path, span: slice, header: str | None, n_lines: int, n_rows: int
) -> FileCells:
    with reading(named), file.open("rb") as raw:
        raw.seek(span.start)
        text = (header or "") + raw.read(span.stop - span.start).decode("utf-8-sig")
        try:
            cells = read_records(text) if format_of(named) == RECORDS else read_delimited(text)
        except InputError as error:
            shift = n_lines - bool(header)
            raise InputError(
                re.sub(r"^line (\d+)", lambda line: f"line {int(line[1]) + shift}", str(error))
            ) from None
    return _moved(cells, n_rows)
