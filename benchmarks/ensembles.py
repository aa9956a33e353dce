"""Averages of models: the speed of enumeration, and what each way of weighing predicts."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
from datasets import splits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import with_peak_bytes

import tunbridge as tb


def _enumeration() -> Iterator[list[str]]:
    yield ["Subsets", "Tunbridge", "Peak MB", "A loop of `lstsq`", "Ratio", "Largest difference"]
    rng, n, width = np.random.default_rng(0), 100, 20
    X = rng.normal(size=(n, width)) + rng.normal(size=(n, 1))
    y = X[:, :6] @ np.linspace(0.1, 0.6, 6) + rng.normal(size=n)

    start, centred, target = time.perf_counter(), X - X.mean(axis=0), y - y.mean()
    subsets = np.array(list(itertools.product([False, True], repeat=width)))
    left = [np.linalg.lstsq(centred[:, own], target)[1][0] / (target @ target) for own in subsets]
    logs = (
        (n - 1 - subsets.sum(axis=1)) * np.log1p(n) - (n - 1) * np.log1p(n * np.array(left))
    ) / 2
    weights = np.exp(logs - logs.max())
    inclusion, loop = weights @ subsets / weights.sum(), time.perf_counter() - start

    for prior in ("unit-information", "zellner-siow"):
        model, times = tb.AveragedRegression(prior).fit(X, y), []
        for _ in range(5):
            start = time.perf_counter()
            peak = with_peak_bytes(lambda model=model: model.fit(X, y))[1]
            times.append(time.perf_counter() - start)
        gap = f"{abs(model.inclusion_ - inclusion).max():.0e}" * (prior != "zellner-siow")
        seconds = np.median(times)
        yield [
            *(f"2^20, {prior}", f"{1000 * seconds:.0f} ms", f"{(peak or 0) / 1e6:.0f}"),
            *(f"{loop:.0f} s", f"{loop / seconds:.0f}", gap),
        ]


def _combination() -> Iterator[list[str]]:
    methods = "averaging", "combination", "stacking"
    yield ["Data", *(f"{method}: top weight, log loss, error" for method in methods)]
    members = [
        ("quadratic", tb.BayesClassifier(tb.Gaussian())),
        ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier())),
        ("boosting", HistGradientBoostingClassifier(max_iter=30, random_state=0)),
    ]
    for name in ("letter", "pendigits", "segment"):
        split, cells = next(splits(name)), []
        for method in methods:
            model = tb.ModelAverage(members, method).fit(split.X, split.y)
            loss = log_loss(split.y_test, model.predict_proba(split.X_test))
            wrong = 1 - model.score(split.X_test, split.y_test)
            cells.append(f"{model.weights_.max():.2f}, {loss:.3f}, {wrong:.1%}")
        yield [name, *cells]


TABLES = {"enumeration": _enumeration, "combination": _combination}
