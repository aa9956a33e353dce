"""The models of tables and sequences."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

import tunbridge as tb
from sweep.calls import Call, files, methods, plots
from sweep.inputs import forms_and_targets

_MEMBERS = [("naive", tb.NaiveBayes()), ("mixed", tb.BayesClassifier(tb.Mixed()))]
_RIDGES = partial(tb.ParameterAverage, Ridge(), {"alpha": tb.dist.LogNormal(0, 2)})
# The model, what it is fitted to, and the usual number of rows.
_MODELS: dict[str, tuple[Callable[[], Any], str | None, int]] = {
    "NaiveBayes": (tb.NaiveBayes, "classes", 20_000),
    "BayesClassifier": (tb.BayesClassifier, "classes", 20_000),
    "AODE": (tb.AODE, "classes", 20_000),
    "OneShotClassifier": (tb.OneShotClassifier, "classes", 20_000),
    "Mixture": (partial(tb.Mixture, 4, tb.Mixed()), None, 20_000),
    "GaussianMixture": (tb.GaussianMixture, None, 5000),
    "Gaussian": (tb.Gaussian, None, 20_000),
    "Independent": (tb.Independent, None, 20_000),
    "Mixed": (tb.Mixed, None, 20_000),
    "Student": (tb.Student, None, 20_000),
    "Histogram": (tb.Histogram, None, 20_000),
    "HMM": (partial(tb.HMM, 4), None, 5000),
    "ProbitRegression": (tb.ProbitRegression, "binary", 5000),
    "BetaLogistic": (tb.BetaLogistic, "durations", 10_000),
    "AveragedRegression": (tb.AveragedRegression, "numbers", 5000),
    "ModelAverage": (partial(tb.ModelAverage, _MEMBERS), "classes", 20_000),
    "ParameterAverage": (_RIDGES, "numbers", 5000),
    "GPRegressor": (tb.GPRegressor, "numbers", 200),
    "GPClassifier": (tb.GPClassifier, "binary", 100),
    "CommitteeMachine": (tb.CommitteeMachine, "numbers", 1000),
}
_OF_NUMBERS = "Gaussian", "GaussianMixture", "ParameterAverage"
_REPORTED = "NaiveBayes BayesClassifier AODE OneShotClassifier Mixture GaussianMixture HMM"
_REPORTED += " BetaLogistic AveragedRegression"
_PLOTS = {"BetaLogistic": "survival", "AveragedRegression": "inclusion", "HMM": "transitions"}
_PLOTS_OF_ROWS = {"Mixture": "clusters", "GaussianMixture": "clusters", "HMM": "regimes"}
_REFUSED = {
    "AODE": {"discriminate": None},
    "OneShotClassifier": {"discriminate": None},
    "HMM": {"adapt": None},
}
_MAKERS = dict.fromkeys(["from_hmmlearn", "from_parameters", "from_cohort", "merge", "to_hmmlearn"])


def _calls(name: str, n: int) -> Iterator[Call]:
    (make, target, _), (forms, targets) = _MODELS[name], forms_and_targets(n)
    y = targets[target]
    for form, X in list(forms.items())[: 3 if name in _OF_NUMBERS else None]:
        model, given = make(), {"X": X, "y": y, "horizon": 12, "horizons": range(1, 13)}
        own = {
            "adapt": {"y": None} if target else {},
            "add_class": {"label": "new"},
            "remove_class": {"label": "a"},
            "split_class": {"label": "a", "y": np.where(y == "a", "a1", "a2")},
            "sample": {"n": n},
            "forecast": {"steps": 100},
            "predict_draws": {"X": X[: n // 10]},  # they are joint, or thousands a row
            "predict_gradient": None if "mixed" in form else {},
        }
        yield from methods(model, form, given, **own | _MAKERS | _REFUSED.get(name, {}))
    if name != "ParameterAverage":  # a file holds no estimator of another library
        rows = () if name == "AveragedRegression" else (X, y)
        yield from files(model, form, *rows, report=name in _REPORTED.split())
    yield from plots(_PLOTS.get(name, ""), form, model)
    yield from plots(_PLOTS_OF_ROWS.get(name, ""), form, model, X)


def _maker_calls(n: int) -> Iterator[Call]:
    """Models that are made from others, or from parameters, and the HMM's running filter."""
    forms, targets = forms_and_targets(n)
    X, y, rng = forms["array"], targets["numbers"], np.random.default_rng(n)
    size = n // 100
    chain = rng.dirichlet(np.ones(size)), rng.dirichlet(np.ones(size), size)
    make = partial(tb.HMM.from_parameters, *chain, tb.dist.Normal(rng.normal(size=size), 1))
    yield "HMM.from_parameters", "array", make
    yield "HMM.to_hmmlearn", "array", (hmm := make()).to_hmmlearn
    yield "HMM.from_hmmlearn", "array", partial(tb.HMM.from_hmmlearn, hmm.to_hmmlearn())
    yield "HMM.online().update", "array", lambda: list(map(hmm.online().update, y))
    alive = 1000 / (1 + np.arange(size) / 3) ** 0.8
    yield "BetaLogistic.from_cohort", "array", partial(tb.BetaLogistic.from_cohort, alive)
    expert = partial(tb.GPRegressor, tb.kernels.RBF(3.0, 1.0), 0.1, 0.0, optimize=False)
    experts = [expert().fit(X[k::size], y[k::size]) for k in range(size)]
    yield "CommitteeMachine.merge", "array", partial(tb.CommitteeMachine.merge, experts)


SUBJECTS = {name: (own[2], partial(_calls, name)) for name, own in _MODELS.items()}
SUBJECTS["makers"] = 1000, _maker_calls
