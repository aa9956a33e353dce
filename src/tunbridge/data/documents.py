"""Documents from a folder of text files, a file of lines, a table's column, or an LDA-C file."""

import io
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from tunbridge.data.cells import FileCells
from tunbridge.data.encoding import find_name, listed
from tunbridge.data.files import read_cells, reading, text_of
from tunbridge.data.source import cells_of
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn

MOST_TERMS = 10_000_000
_TEXT_ENDINGS = ("", ".txt", ".text", ".md", ".rst")
_COUNTS_LINE = re.compile(r"\s*\d+(\s+\d{1,18}:\d{1,9})*\s*")
_LINES_EXAMINED = 20


@dataclass(frozen=True, eq=False)
class Documents:
    """What topic models take as it is. `contents` is a list of texts, or sparse counts."""

    contents: Any
    names: pd.Index
    vocabulary: list[str] | None = None
    table: FileCells | None = None  # the rows that the texts came from
    column: Hashable | None = None


def read_documents(
    path: PathLike,
    column: Hashable | None = None,
    vocabulary: PathLike | None = None,
    sheet: str | None = None,
    *,
    ignore: Sequence[str] = (),
    usual: Hashable | None = None,
) -> Documents:
    """Read a folder of text files, a file with a document a line, LDA-C, or a table's `column`.

    The default column is the `usual` one if it is there, and else the one with by far the most
    words, of those not to `ignore`. An LDA-C file's `vocabulary` has a word a line; by default,
    `NAME_vocab.txt` or `vocab.txt` beside it.
    """
    file = Path(path)
    if file.is_dir():
        found = _from_folder(file)
    elif _ending(file) in (".ldac", ".dat", *_TEXT_ENDINGS) and column is None and not ignore:
        found = _from_lines(file, vocabulary)
    else:
        found = _from_table(read_cells(file, sheet), column, ignore, usual)
    if found.table is None and (column is not None or ignore or sheet is not None):
        raise InputError(f"{file} is not a table, so it has no columns or sheets to name.")
    if vocabulary is not None and found.vocabulary is None:
        raise InputError(f"A vocabulary file is for LDA-C, and {file} is not that.")
    return found


def _ending(file: Path) -> str:
    ending = Path(file.name.lower().removesuffix(".gz")).suffix
    return "" if ending[1:].isdigit() else ending


def _text(file: Path) -> str:
    with reading(file):
        return text_of(file)


def _lines(file: Path) -> list[str]:
    return io.StringIO(_text(file).rstrip(), None).read().split("\n")


def read_words(file: Path) -> list[str]:
    """A list of words, set apart by spaces, commas or lines."""
    return _text(file).replace(",", " ").split()


def _from_folder(folder: Path) -> Documents:
    with reading(folder):
        found = (own.relative_to(folder) for own in folder.rglob("*") if own.is_file())
        shown = sorted(own for own in found if not any(p.startswith(".") for p in own.parts))
    names = [own.as_posix() for own in shown if _ending(own) in _TEXT_ENDINGS]
    others = quoted(own.as_posix() for own in shown if _ending(own) not in _TEXT_ENDINGS)
    if not names:
        raise InputError(
            f"{folder} has no text files, such as .txt{others and '; it has '}{others}."
        )
    if others:
        warn(DataNotice(f"Left out the files that are not plain text: {others}."))
    return Documents([_text(folder / name) for name in names], pd.Index(names, name="file"))


def _from_lines(file: Path, vocabulary: PathLike | None) -> Documents:
    numbered = {number: line for number, line in enumerate(_lines(file), start=1) if line.strip()}
    if not numbered:
        raise InputError(f"{file} is empty.")
    lines, names = list(numbered.values()), pd.Index(list(numbered), name="line")
    paired = (":" in line and _COUNTS_LINE.fullmatch(line) for line in lines[:_LINES_EXAMINED])
    if not any(paired) and _ending(file) != ".ldac":
        tabs = {line.strip().count("\t") for line in lines[:_LINES_EXAMINED]}
        if len(tabs) == 1 and tabs != {0}:
            warn(
                DataNotice(
                    f"Each whole line of {file.name} is a document, though it has tabs. "
                    "Name the column of text to read it as a table."
                )
            )
        return Documents(lines, names)

    cells = []
    for number, line in numbered.items():
        if not _COUNTS_LINE.fullmatch(line):
            raise InputError(
                f"{file}, line {number}, is not LDA-C: a count, then term:count pairs."
            )
        cells.append(np.array(line.replace(":", " ").split()[1:], np.int64).reshape(-1, 2))
        if line.split(maxsplit=1)[0] != str(len(cells[-1])):
            raise InputError(
                f"{file}, line {number}, has {len(cells[-1])} terms but states more or fewer."
            )
    terms, counts = np.concatenate(cells).T
    words = _words_for(file, vocabulary)
    if words is not None and len(set(words)) < len(words):
        repeated = pd.Index(words)[pd.Index(words).duplicated()]
        raise InputError(f"The vocabulary of {file} lists {quoted(repeated)} more than once.")
    highest, limit = terms.max(initial=0), MOST_TERMS if words is None else len(words)
    if highest >= limit:
        raise InputError(
            f"{file} has term {highest}, but there {'may be' if words is None else 'are'} only "
            f"{limit:,} words, numbered from 0."
        )
    bounds = np.append(0, np.cumsum([len(own) for own in cells]))
    width = highest + 1 if words is None else len(words)
    return Documents(
        scipy.sparse.csr_array((counts, terms, bounds), (len(cells), width)), names, words
    )


def _words_for(file: Path, given: PathLike | None) -> list[str] | None:
    stem = file.name.partition(".")[0]
    beside = (f"{stem}_vocab.txt", f"{stem}.vocab", f"{stem}.tokens", "vocab.txt")
    found = given or next((own for own in map(file.with_name, beside) if own.is_file()), None)
    return None if found is None else [line.strip() for line in _lines(Path(found))]


def _from_table(
    cells: FileCells, column: Hashable | None, ignore: Sequence[str], usual: Hashable | None
) -> Documents:
    frame, names = cells.frame, tuple(cells.frame.columns)

    def named(name: Hashable) -> Hashable:
        if (found := find_name(name, names)) is None:
            raise InputError(f"There is no column {name!r}; {suggestion(name, names)}")
        return found

    unwanted = set(map(named, listed(ignore, names)))
    if len(unwanted) == len(names):
        raise InputError("Every column is ignored.")
    if column is None and usual is not None and find_name(usual, names) is not None:
        column = usual
    column = _wordiest(frame.drop(columns=list(unwanted))) if column is None else named(column)
    cells_of(frame[column], column)  # refuses lists and records
    texts = frame[column].astype(object).where(frame[column].notna(), "").map(str).tolist()
    return Documents(texts, frame.index.rename("row"), table=cells, column=column)


def _wordiest(frame: pd.DataFrame) -> Hashable:
    sample = frame[:: 1 + len(frame) // 1000].astype(object)
    words = sample.map(lambda cell: len(cell.split()) if isinstance(cell, str) else 0).mean()
    best, *others = words.sort_values(ascending=False, kind="stable").index
    if others and words[best] < 2 * max(words[others[0]], 1):
        raise InputError(f"Name the column of text: it might be {quoted([best, *others], 8)}.")
    return best
