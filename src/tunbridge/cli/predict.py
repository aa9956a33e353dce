"""`tunbridge predict`."""

import csv
import io
import json as json_module
import re
import sys
from pathlib import Path
from typing import Any, Literal

import tunbridge as tb
from tunbridge.cli.terminal import check_outputs, say
from tunbridge.runtime.errors import DataNotice, InputError, warn

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@](?!\d*\.?\d*$)")


def predict(
    model: Path,
    file: Path,
    /,
    *,
    keep: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    out: Path | None = None,
    json: bool = False,
) -> None:
    """Write each row's class and the classes' probabilities, as CSV.

    Parameters
    ----------
    model
        A saved classifier or mixture.
    file
        A table with the model's columns, in any order. Other columns are passed over.
    keep
        A column, such as an ID, to copy into the output. Repeat the option, or list several with
        commas.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    out
        Where to write, instead of standard output.
    json
        Write JSON instead of CSV.
    """
    import pandas as pd

    from tunbridge.cli.columns import columns_named, typed_for
    from tunbridge.data.files import read_cells
    from tunbridge.runtime.atomic import write_atomically

    out = None if out == Path("-") else out
    check_outputs([out], [model, file])
    fitted = tb.load(model)
    if not (hasattr(fitted, "predict_proba") and hasattr(fitted, "fit_")):
        raise InputError(f"{model} does not hold a fitted classifier or mixture.")
    cells = read_cells(file, sheet)
    frame = typed_for(fitted, cells, decimal)
    if frame.index[-1] > len(frame):
        warn(
            DataNotice(f"{frame.index[-1] - len(frame):,} empty or heading rows get no prediction.")
        )
    kept = cells.frame[list(dict.fromkeys(columns_named(cells, keep or [], "--keep")))]
    probabilities = fitted.predict_proba(frame)
    classes = pd.Series(getattr(fitted, "classes_", range(probabilities.shape[1])))
    predictions = classes.take(probabilities.argmax(axis=1)).set_axis(frame.index)

    if json:
        result = {
            "classes": classes.tolist(),
            "predictions": predictions.tolist(),
            "probabilities": probabilities.tolist(),
            "kept": kept.astype(object).where(kept.notna(), None).to_dict("list"),
        }
        content = (json_module.dumps(result, default=str) + "\n").encode()
    else:
        chances = pd.DataFrame(probabilities, frame.index, [f"p_{label}" for label in classes])
        content = _as_csv(pd.concat([kept, predictions.rename("prediction"), chances], axis=1))
    if out:
        write_atomically(out, content)
        say(f"Wrote {len(frame):,} predictions to {out}")
    else:
        sys.stdout.buffer.write(content)


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_csv(frame: Any) -> bytes:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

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
    return header.getvalue().encode() + sink.getvalue()
