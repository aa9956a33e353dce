"""Each method of the table models, through each interface, at one size and at ten times that."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import tunbridge as tb

Call = tuple[str, str, Callable[[], Any]]
"""A method, the form of its input, and the call."""

_CLASSIFIER = "predict predict_proba explain is_outlier predict_set score_samples"
# The model, what it is fitted to, the usual number of rows, and its other methods.
MODELS: dict[str, tuple[Callable[[], Any], str | None, int, str]] = {
    "NaiveBayes": (tb.NaiveBayes, "classes", 20_000, _CLASSIFIER),
    "BayesClassifier": (tb.BayesClassifier, "classes", 20_000, _CLASSIFIER),
    "AODE": (tb.AODE, "classes", 20_000, _CLASSIFIER),
    "OneShotClassifier": (tb.OneShotClassifier, "classes", 20_000, "predict_proba"),
    "Mixture": (partial(tb.Mixture, 4, tb.Mixed()), None, 20_000, "predict score_samples"),
    "Student": (tb.Student, None, 20_000, "score_samples"),
    "Histogram": (tb.Histogram, None, 20_000, "score_samples"),
    "HMM": (partial(tb.HMM, 4, tb.Independent()), None, 5000, "decode smooth filter score"),
    "BayesianNetwork": (tb.BayesianNetwork, None, 20_000, "score_samples"),
    "ProbitRegression": (tb.ProbitRegression, "binary", 5000, "predict_proba"),
    "BetaLogistic": (tb.BetaLogistic, "durations", 10_000, "parameters lifetime"),
    "AveragedRegression": (tb.AveragedRegression, "numbers", 20_000, "predict predict_interval"),
    "GPRegressor": (tb.GPRegressor, "numbers", 200, "predict predict_interval"),
    "GPClassifier": (tb.GPClassifier, "binary", 100, "predict_proba"),
    "CommitteeMachine": (tb.CommitteeMachine, "numbers", 1000, "predict"),
}


def inputs(n: int) -> tuple[dict[str, Any], dict[str | None, Any]]:
    rng = np.random.default_rng(n)
    z = rng.integers(4, size=n // 10).repeat(10)
    X = np.random.default_rng(1).normal(size=(4, 9))[z] + rng.standard_t(8, (n, 9))
    frame = pd.DataFrame(X).add_prefix("x")
    mixed = frame.iloc[:, :7].assign(
        town=np.array([f"town {k}" for k in range(6)])[z + rng.integers(3, size=n)],
        day=pd.Timestamp("2020") + pd.to_timedelta(range(n), "h"),
    )
    forms = {"array": X, "pandas": frame, "Polars": pl.from_pandas(frame)}
    forms |= {"pandas, mixed": mixed, "Polars, mixed": pl.from_pandas(mixed)}
    ends = rng.geometric(rng.beta(1 + z, 12))
    return forms, {
        None: None,
        "classes": np.array(list("abcd"))[z],
        "binary": z < 2,
        "numbers": np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n),
        "durations": np.column_stack([ends.clip(max=24), ends <= 24]),
    }


def _milliseconds(call: Callable[[], Any]) -> float:
    """The best of three, unless it is slow enough to be timed once."""
    best = np.inf
    for _ in range(3):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
        if best > 0.3:
            break
    return 1e3 * best


def table(name: str, usual: int, calls: Callable[[int], Iterable[Call]]) -> Iterator[list[str]]:
    """`calls` gives, for a number of rows, what to time, in an order that puts each fit first."""
    times: dict[str, dict[str, list[float]]] = {}
    for n in (usual, 10 * usual):
        for method, form, call in calls(n):
            times.setdefault(method, {}).setdefault(form, []).append(_milliseconds(call))
    yield [f"{name}: ms at {usual:,} and {10 * usual:,} rows", *next(iter(times.values()))]
    for method, found in times.items():
        yield [method, *(f"{small:.1f}, {large:.0f}" for small, large in found.values())]


def _calls(name: str, n: int) -> Iterator[Call]:
    (make, target, _, methods), (forms, targets) = MODELS[name], inputs(n)
    for form, X in forms.items():
        model = make()
        yield "fit", form, partial(model.fit, X, targets[target])
        for method in methods.split():
            yield method, form, partial(getattr(model, method), X)


TABLES = {name: partial(table, name, own[2], partial(_calls, name)) for name, own in MODELS.items()}
