"""The sweep of topic models, regressions, programs and commands."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer
from sweep import Call, inputs, table

import tunbridge as tb
from tunbridge import dist

_FORMULA = "y ~ x1 + x2 + (x1 | shop)"
_PROGRAM = """import tunbridge as tb
def model(x1, y):
    tb.observe("y", tb.dist.StudentT(4, tb.sample("b", tb.dist.Normal()) * x1, 1), y)
"""
COMMANDS = {
    "classify": "classify t.csv --target kind --ignore y,shop,months,left --save c.tb",
    "predict, classifier": "predict c.tb t.csv --out out.csv",
    "cluster": "cluster t.csv --ignore kind,y,shop,months,left --out out.csv",
    "hmm": "hmm t.csv --states 4 --ignore kind,y,shop,months,left --out out.csv",
    "network learn": "network learn t.csv --ignore day,shop --save n.tb",
    "predict, network": "predict n.tb t.csv --target kind --out out.csv",
    "regress": f"regress t.csv {_FORMULA.replace(' ', '')} --save r.tb",
    "predict, regression": "predict r.tb t.csv --out out.csv",
    "retention": "retention t.csv --duration months --event left --ignore y,shop --save b.tb",
    "predict, retention": "predict b.tb t.csv --horizon 12 --out out.csv",
    "topics": "topics d.txt --out out.csv --report out.html --save l.tb",
    "predict, topics": "predict l.tb d.txt --out out.csv",
    "infer": "infer m.py --data t.csv",
}


def _texts(n: int) -> list[str]:
    rng = np.random.default_rng(n)
    words = np.array([f"word{k}" for k in range(3000)])
    topics = np.array([rng.choice(3000, 1000, p=p) for p in rng.dirichlet([0.02] * 3000, 12)])
    themes = np.take_along_axis(rng.integers(12, size=(n, 2)), rng.integers(2, size=(n, 40)), 1)
    return [" ".join(row) for row in words[topics[themes, rng.integers(1000, size=(n, 40))]]]


def _frame(n: int) -> pd.DataFrame:
    forms, targets = inputs(n)
    shop = np.random.default_rng(n).integers(n // 50, size=n)
    months, left = targets["durations"].T
    return forms["pandas, mixed"].assign(
        kind=targets["classes"],
        y=targets["numbers"] + np.sin(shop),
        shop=shop,
        months=months,
        left=left,
    )


def _topic_calls(make: Callable[[], Any], n: int) -> Iterator[Call]:
    texts = _texts(n)
    forms = {"texts": texts, "pandas": pd.Series(texts), "Polars": pl.Series(texts)}
    forms |= {"words": [t.split() for t in texts], "sparse": CountVectorizer().fit_transform(texts)}
    for form, documents in forms.items():
        model = make()
        for method in ("fit", "transform", "perplexity", "coherence", "typical_documents"):
            yield method, form, partial(getattr(model, method), documents)


def _regression_calls(family: str, n: int) -> Iterator[Call]:
    frame = _frame(n)
    frame["y"] = frame.y if family == "gaussian" else frame.y > 0
    for form, rows in {"pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        model = tb.Regression(_FORMULA, family, chains=2, draws=500)
        for method in ("fit", "predict", "predict_interval", "predict_draws"):
            yield method, form, partial(getattr(model, method), rows)
        yield "summary", form, model.summary
        yield "loo", form, model.loo


def _shops(n_shops: int, shop: Any, x1: Any, y: Any) -> None:
    sd, sigma = (tb.sample(name, dist.HalfNormal(2)) for name in ("sd", "sigma"))
    effects = tb.sample("effects", dist.Normal(0, sd), shape=n_shops)
    tb.observe("y", dist.Normal(effects[shop] + tb.sample("b", dist.Normal()) * x1, sigma), y)


def _program_calls(n: int) -> Iterator[Call]:
    frame = _frame(n)[["shop", "x1", "y"]]
    arrays = {name: own.to_numpy() for name, own in frame.items()}
    for form, rows in {"arrays": arrays, "pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        args = n // 50, *(rows[name] for name in frame)
        infer = partial(tb.infer, _shops, args, chains=2, draws=500)
        post = infer()
        for method in ("nuts", "laplace", "pathfinder", "vi"):
            yield method, form, partial(infer, method=method)
        yield "simulate", form, partial(tb.simulate, _shops, args, draws=1000)
        for method in ("summary", "predict", "loo"):
            yield method, form, getattr(post, method)


def _command_calls(n: int) -> Iterator[Call]:
    """Each in a new process, imports included."""
    with tempfile.TemporaryDirectory() as folder:
        _frame(n).to_csv(Path(folder, "t.csv"), index=False)
        Path(folder, "d.txt").write_text("\n".join(_texts(n)))
        Path(folder, "m.py").write_text(_PROGRAM)
        for name, line in COMMANDS.items():
            words = [sys.executable, "-m", "tunbridge", *line.split()]
            yield (
                name,
                "file",
                partial(subprocess.run, words, cwd=folder, check=True, capture_output=True),
            )


TABLES = {
    name: partial(table, name, usual, calls)
    for name, usual, calls in [
        ("LDA", 2000, partial(_topic_calls, tb.LDA)),
        ("HDP", 2000, partial(_topic_calls, tb.HDP)),
        ("HierarchicalLDA", 1000, partial(_topic_calls, tb.HierarchicalLDA)),
        ("Regression, gaussian", 5000, partial(_regression_calls, "gaussian")),
        ("Regression, bernoulli", 2000, partial(_regression_calls, "bernoulli")),
        ("program", 5000, _program_calls),
        ("commands", 10_000, _command_calls),
    ]
}
