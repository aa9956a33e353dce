"""Topic models, and the readers of files."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

import tunbridge as tb
from sweep import inputs
from sweep.calls import Call, files, methods, plots


def _topic_calls(make: Callable[[], Any], n: int) -> Iterator[Call]:
    texts = inputs.texts(n)
    forms = {"texts": texts, "pandas": pd.Series(texts), "Polars": pl.Series(texts)}
    forms |= {"words": [t.split() for t in texts], "sparse": CountVectorizer().fit_transform(texts)}
    for form, documents in forms.items():
        model, given = make(), {"X": documents}
        yield from methods(model, form, given, sample={"n": n}, from_parameters=None)
    yield "from_parameters", form, partial(tb.LDA.from_parameters, model.topics_)
    yield from files(model, form, documents)
    yield from plots("topics", form, model)


def _reader_calls(n: int) -> Iterator[Call]:
    frame = inputs.shops(n)
    writers = {
        "csv": partial(frame.to_csv, index=False),
        "parquet": frame.to_parquet,
        "json": partial(frame.to_json, orient="records", date_format="iso"),
        "jsonl": partial(frame.to_json, orient="records", date_format="iso", lines=True),
        "xlsx": partial(frame.to_excel, index=False),
    }
    with tempfile.TemporaryDirectory() as folder:
        for ending, write in writers.items():
            write(path := Path(folder, f"t.{ending}"))
            yield "tb.read_table", ending, partial(tb.read_table, path)
        (path := Path(folder, "d.txt")).write_text("\n".join(inputs.texts(n)))
        yield "tb.read_documents", "txt", partial(tb.read_documents, path)


SUBJECTS = {
    "LDA": (2000, partial(_topic_calls, tb.LDA)),
    "HDP": (2000, partial(_topic_calls, tb.HDP)),
    "HierarchicalLDA": (1000, partial(_topic_calls, tb.HierarchicalLDA)),
    "readers": (10_000, _reader_calls),
}
