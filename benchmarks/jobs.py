"""The timed jobs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from datasets import DATA, splits
from hmm_jobs import hmm_jobs
from network_jobs import network_jobs
from rating_jobs import rating_jobs
from sklearn import discriminant_analysis, mixture, naive_bayes
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from structure_jobs import structure_jobs
from trials import Job, Trial

import tunbridge as tb


def gaussians(n_rows: int, width: int, n_classes: int, apart: float = 0.3) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(0, apart, (n_classes, width))[y] + rng.normal(size=(n_rows, width)), y


def categories(n_rows: int, width: int, n_levels: int, n_classes: int = 10) -> tuple[Any, Any]:
    X, y = gaussians(n_rows, width, n_classes)
    return (n_levels * (X + 2.5) / 5).astype(np.int64).clip(0, n_levels - 1), y


def labelled_frame(n_rows: int) -> tuple[Any, Any]:
    X, y = categories(n_rows, 10, 10)
    return pd.DataFrame(np.array([f"level {i}" for i in range(10)])[X]).add_prefix("x"), y


def word_counts(n_rows: int, n_words: int, length: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=n_rows)
    words = (
        rng.zipf(1.2, (n_rows, length)) + (rng.random((n_rows, length)) < 0.1) * y[:, None]
    ) % n_words
    cells = np.ones(words.size), (np.arange(n_rows).repeat(length), words.ravel())
    return scipy.sparse.csr_matrix(cells, shape=(n_rows, n_words)), y


def messages() -> tuple[Any, Any]:
    frame = pd.read_csv(DATA / "classification/sms_spam.csv")
    return frame.text, frame.label.to_numpy()


def as_pandas(data: Callable[[], tuple[Any, Any]]) -> tuple[Any, Any]:
    X, y = data()
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def as_polars(data: Callable[[], tuple[Any, Any]]) -> tuple[Any, Any]:
    import polars as pl

    X, y = data()
    return pl.DataFrame(X), pl.Series(y)


def letter() -> tuple[Any, Any]:
    split = next(splits("letter"))
    return (split.X, split.X_test), (split.y, split.y_test)


def _log_loss(probabilities: Any, y: Any) -> str:
    truth = np.unique(np.asarray(y), return_inverse=True)[1][: len(probabilities)]
    return f"log loss {-np.log(np.asarray(probabilities)[np.arange(len(truth)), truth]).mean():.4f}"


def fitting(make: Callable[[], Any], X: Any, y: Any) -> Trial:
    return lambda: make().fit(X, y), lambda model: _log_loss(model.predict_proba(X[:20_000]), y)


def predicting(make: Callable[[], Any], n_rows: int | None, X: Any, y: Any) -> Trial:
    model, rows = make().fit(X, y), X if n_rows is None else X[:n_rows]
    return lambda: model.predict_proba(rows), lambda found: _log_loss(found[:20_000], y)


def clustering(make: Callable[[], Any], X: Any, _: Any) -> Trial:
    return lambda: make().fit(X), lambda model: f"log density {model.score(X):.3f}"


def fitting_and_testing(make: Callable[[], Any], X: Any, y: Any) -> Trial:
    return (
        lambda: make().fit(X[0], y[0]).predict(X[1]),
        lambda found: f"error {(found != y[1]).mean():.2%}",
    )


class Pomegranate:
    """pomegranate in float64, behind scikit-learn's method names."""

    def __init__(self, covariance: str, n_components: int | None = None) -> None:
        import torch
        from pomegranate import bayes_classifier, distributions, gmm

        torch.set_default_dtype(torch.float64)
        self._tensor, self._normal = (
            torch.from_numpy,
            partial(distributions.Normal, covariance_type=covariance),
        )
        self._classifier, self._mixture = bayes_classifier.BayesClassifier, gmm.GeneralMixtureModel
        self._n_components, self._full = n_components, covariance == "full"

    def fit(self, X: Any, y: Any = None) -> "Pomegranate":
        if y is None:  # its own k-means start fails in float64, so start from the first rows
            spread = np.eye(X.shape[1]) if self._full else np.ones(X.shape[1])
            normals = [self._normal(row.copy(), spread.copy()) for row in X[: self._n_components]]
            self._model = self._mixture(normals, max_iter=10, tol=-np.inf).fit(self._tensor(X))
        else:
            normals = [self._normal() for _ in range(y.max() + 1)]
            self._model = self._classifier(normals).fit(self._tensor(X), self._tensor(y))
        return self

    def predict_proba(self, X: Any) -> Any:
        return self._model.predict_proba(self._tensor(X)).numpy()

    def score(self, X: Any) -> float:
        return float(self._model.log_probability(self._tensor(X)).mean())


def _job(data: Any, task: Any, makers: dict[str, Any], *settings: Any, target: float = 2) -> Job:
    return Job(
        data, {name: partial(task, make, *settings) for name, make in makers.items()}, target
    )


def _classifier_jobs(
    name: str, data: Any, makers: dict[str, Any], targets: tuple[float, float] = (2, 2)
) -> dict[str, Job]:
    return {
        f"{name}: fit": _job(data, fitting, makers, target=targets[0]),
        f"{name}: predict_proba": _job(data, predicting, makers, None, target=targets[1]),
    }


def _pair(ours: Any, theirs: Any) -> dict[str, Any]:
    return {"tunbridge": ours, "scikit-learn": theirs}


def _mixture_job(covariance: str, apart: float, target: float) -> Job:
    steps = {"max_iter": 10, "tol": 0, "n_init": 1, "random_state": 0}
    makers = _pair(
        partial(tb.GaussianMixture, 16, covariance, **steps),
        partial(
            mixture.GaussianMixture,
            16,
            covariance_type=covariance,
            init_params="k-means++",
            **steps,
        ),
    )
    if covariance in ("full", "diag"):
        makers["pomegranate"] = partial(Pomegranate, covariance, 16)
    return _job(partial(gaussians, 200_000, 16, 16, apart), clustering, makers, target=target)


def _variational_job(covariance: str) -> Job:
    steps = {"max_iter": 10, "tol": 0, "n_init": 1, "random_state": 0}
    theirs = {"n_components": 16, "covariance_type": covariance, "init_params": "k-means++"}
    makers = _pair(
        partial(tb.GaussianMixture, 16, covariance, "dirichlet_process", **steps),
        partial(mixture.BayesianGaussianMixture, **theirs, **steps),
    )
    return _job(partial(gaussians, 200_000, 16, 16, 1), clustering, makers, target=8)


def all_jobs() -> dict[str, Job]:
    large, small = partial(gaussians, 1_000_000, 50, 10), partial(gaussians, 1000, 10, 3)
    gaussian = _pair(tb.NaiveBayes, naive_bayes.GaussianNB)
    with_pomegranate = gaussian | {"pomegranate": partial(Pomegranate, "diag")}
    categorical = _pair(partial(tb.NaiveBayes, "categorical", 1), naive_bayes.CategoricalNB)
    aode = _pair(partial(tb.AODE, columns="categorical"), naive_bayes.CategoricalNB)
    multinomial = _pair(partial(tb.NaiveBayes, "multinomial", 1), naive_bayes.MultinomialNB)
    bernoulli = _pair(partial(tb.NaiveBayes, prior=1), naive_bayes.BernoulliNB)
    labels = _pair(
        partial(tb.NaiveBayes, prior=1),
        lambda: make_pipeline(OrdinalEncoder(), naive_bayes.CategoricalNB()),
    )
    text = _pair(
        partial(tb.NaiveBayes, prior=1),
        lambda: make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB()),
    )
    qda = _pair(
        lambda: tb.BayesClassifier(tb.Gaussian()),
        discriminant_analysis.QuadraticDiscriminantAnalysis,
    )
    lda = _pair(
        lambda: tb.BayesClassifier(tb.Gaussian("tied")),
        partial(discriminant_analysis.LinearDiscriminantAnalysis, "lsqr"),
    )
    boosting = {
        "tunbridge": tb.BayesClassifier,
        "gradient boosting": partial(HistGradientBoostingClassifier, random_state=0),
    }
    small_mixture = _pair(
        partial(tb.GaussianMixture, 4),
        partial(mixture.GaussianMixture, 4, n_init=4, tol=1e-5, random_state=0),
    )
    return {
        **_classifier_jobs("Gaussian naive Bayes, 1M x 50", large, with_pomegranate, (15, 20)),
        "Gaussian naive Bayes, 50 columns: one row": _job(
            partial(gaussians, 10_000, 50, 10), predicting, with_pomegranate, 1, target=8
        ),
        **_classifier_jobs(
            "Categorical naive Bayes, 1M x 30",
            partial(categories, 1_000_000, 30, 10),
            categorical,
            (15, 15),
        ),
        "Mixture, full, separate clusters": _mixture_job("full", 3, 10),
        "Mixture, full, overlapping clusters": _mixture_job("full", 0.5, 10),
        "Mixture, diagonal, separate clusters": _mixture_job("diag", 3, 6),
        "Mixture, diagonal, overlapping clusters": _mixture_job("diag", 0.5, 6),
        "Letter recognition, defaults": _job(letter, fitting_and_testing, boosting),
        "Mixture, tied": _mixture_job("tied", 1, 2),
        "Mixture, spherical": _mixture_job("spherical", 1, 2),
        "Mixture, 1,000 x 4, to convergence": _job(
            partial(gaussians, 1000, 4, 4, 2), clustering, small_mixture
        ),
        **_classifier_jobs(
            "Gaussian naive Bayes, 100k x 50", partial(gaussians, 100_000, 50, 10), gaussian
        ),
        **_classifier_jobs("Gaussian naive Bayes, 1,000 x 10", small, gaussian),
        **_classifier_jobs(
            "Gaussian naive Bayes, pandas 1M x 50", partial(as_pandas, large), gaussian
        ),
        **_classifier_jobs(
            "Gaussian naive Bayes, Polars 1M x 50", partial(as_polars, large), gaussian
        ),
        "Gaussian naive Bayes, pandas: one row": _job(
            partial(as_pandas, small), predicting, gaussian, 1
        ),
        **_classifier_jobs("Labels in pandas, 200k x 10", partial(labelled_frame, 200_000), labels),
        **_classifier_jobs(
            "Bernoulli naive Bayes, 200k x 100", partial(categories, 200_000, 100, 2), bernoulli
        ),
        **_classifier_jobs(
            "Multinomial, sparse 200k x 50k",
            partial(word_counts, 200_000, 50_000, 100),
            multinomial,
        ),
        **_classifier_jobs(
            "Multinomial, dense 200k x 100", partial(categories, 200_000, 100, 10), multinomial
        ),
        **_classifier_jobs("Raw text, 5,574 messages", messages, text),
        **_classifier_jobs("QDA, 200k x 50", partial(gaussians, 200_000, 50, 10), qda),
        **_classifier_jobs("LDA, 200k x 50", partial(gaussians, 200_000, 50, 10), lda),
        **_classifier_jobs("AODE, 1M x 30", partial(categories, 1_000_000, 30, 10), aode, (1, 1)),
        **_classifier_jobs("AODE, 100k x 30", partial(categories, 100_000, 30, 10), aode, (1, 1)),
        **_classifier_jobs(
            "AODE, 1M x 30, 5 levels, 2 classes",
            partial(categories, 1_000_000, 30, 5, 2),
            aode,
            (1, 1),
        ),
        "Variational mixture, full": _variational_job("full"),
        "Variational mixture, diagonal": _variational_job("diag"),
        **rating_jobs(),
        **hmm_jobs(),
        **network_jobs(),
        **structure_jobs(),
    }
