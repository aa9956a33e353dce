"""Predictions as CSV or JSON, written to a file or to standard output."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from tunbridge.cli.tables import FileTable
from tunbridge.cli.terminal import say
from tunbridge.data.cells import FileCells
from tunbridge.runtime.atomic import write_atomically
from tunbridge.runtime.errors import InputError

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@](?!\d*\.?\d*$)")


class Predictions(NamedTuple):
    """For each row of `kept`, the place of its answer among `labels`, and their probabilities."""

    kept: pd.DataFrame
    labels: NDArray[Any]
    chosen: NDArray[Any]
    probabilities: NDArray[np.float64]
    of_states: bool = False
    outliers: NDArray[np.bool_] | None = None

    @classmethod
    def of_clusters(cls, kept: Any, shares: NDArray[np.float64]) -> "Predictions":
        return cls(kept, np.arange(shares.shape[1]), shares.argmax(axis=1), shares)

    def write(self, out: Path | None, as_json: bool = False) -> None:
        content = self._json() if as_json else as_csv(self.frame())
        _deliver(content, out, len(self.kept), "states" if self.of_states else "predictions")

    def _json(self) -> bytes:
        result = {
            "states" if self.of_states else "classes": self.labels.tolist(),
            "predictions": self.labels[self.chosen].tolist(),
            "probabilities": self.probabilities.tolist(),
        }
        flags = {} if self.outliers is None else {"outliers": self.outliers.tolist()}
        return _as_json(result | flags, self.kept)

    def frame(self) -> pd.DataFrame:
        index, labels = self.kept.index, pd.Series(self.labels)
        heading = "prediction"
        if self.of_states:
            heading = "hidden_state" if "state" in self.kept else "state"
        answers = labels.take(self.chosen).set_axis(index).rename(heading)
        chances = pd.DataFrame(self.probabilities, index, [f"p_{label}" for label in labels])
        flags = [] if self.outliers is None else [pd.Series(self.outliers, index, name="outlier")]
        return pd.concat([self.kept, answers, chances, *flags], axis=1)


class Figures(NamedTuple):
    """For each row of `kept`, some numbers by name."""

    kept: pd.DataFrame
    columns: dict[str, NDArray[np.float64]]

    def write(self, out: Path | None, as_json: bool = False) -> None:
        if as_json:
            listed = {name: own.tolist() for name, own in self.columns.items()}
            listed = {"predictions" if n == "prediction" else n: own for n, own in listed.items()}
            content = _as_json(listed, self.kept)
        else:
            content = as_csv(self.frame())
        _deliver(content, out, len(self.kept), "predictions")

    def frame(self) -> pd.DataFrame:
        return pd.concat([self.kept, pd.DataFrame(self.columns, self.kept.index)], axis=1)


def write_answers(
    table: FileTable,
    answer: Callable[[FileCells], Predictions | Figures],
    out: Path | None,
    as_json: bool = False,
) -> None:
    """A chunk at a time, if the table is in chunks."""
    if table.chunks is None:
        answer(table.cells).write(out, as_json)
        return
    if as_json:
        raise InputError(
            "--json is for a table that is read whole, not a large file or one on a --scheduler. "
            "Leave it out, to write CSV."
        )

    def rows(cells: FileCells, place: int) -> bytes:
        return as_csv(answer(cells).frame(), not place) if len(cells.frame) else b""

    contents = table.chunks.map(rows, range(len(table.chunks))).computed()
    if out:
        write_atomically(out, contents)
        say(f"Wrote the predictions to {out}")
    else:
        sys.stdout.buffer.writelines(contents)


def _deliver(content: bytes, out: Path | None, count: int, what: str) -> None:
    if out:
        write_atomically(out, content)
        say(f"Wrote {count:,} {what} to {out}")
    else:
        sys.stdout.buffer.write(content)


def _as_json(result: dict[str, Any], kept: pd.DataFrame) -> bytes:
    columns = kept.astype(object).where(kept.notna(), None).to_dict("list")
    return (json.dumps(result | {"kept": columns}, default=str) + "\n").encode()


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_csv(frame: Any, headed: bool = True) -> bytes:
    def cells(column: Any) -> Any:
        if column.dtype.kind in "fiu":
            return pa.array(column, from_pandas=True)
        codes, values = pd.factorize(column)
        texts = pa.array([_inert(str(value)) for value in values], pa.string())
        return texts.take(pa.array(codes, mask=codes < 0))

    header, sink = io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow(_inert(str(name)) for name in frame.columns)
    columns = [cells(column) for _, column in frame.items()]
    # Arrow quotes either all text or none.
    texts = (column for column in columns if column.type == pa.string())
    quoted = any(pc.any(pc.match_substring_regex(text, '[",\r\n]')).as_py() for text in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, list(map(str, range(len(columns))))), sink, options)
    return header.getvalue().encode() * headed + sink.getvalue()
