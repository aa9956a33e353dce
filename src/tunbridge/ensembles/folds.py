"""Out-of-fold predictions of any estimator, as the probability or density of each row."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as rows_of
from sklearn.utils.validation import has_fit_parameter

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


class Task(NamedTuple):
    X: Any
    y: NDArray[Any]
    classes: NDArray[Any] | None  # None for regression
    weights: Floats | None

    @property
    def codes(self) -> NDArray[np.intp]:
        return _places(self.classes, self.y)

    @property
    def counts(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def take(self, rows: NDArray[np.intp]) -> "Task":
        weights = None if self.weights is None else self.weights[rows]
        return Task(rows_of(self.X, rows), self.y[rows], self.classes, weights)


def folds_of(task: Task, cv: Any, groups: Any, rng: np.random.Generator) -> list[Fold]:
    """By default the rows are shuffled, and dealt so that each fold has its share of each class.

    Rows of weight 0 are in no fold.
    """
    if len(kept := np.flatnonzero(task.counts)) < 2:
        raise InputError("Cross-validation needs more than 1 sample whose weight is not zero.")
    if groups is not None and (
        np.shape(groups)[:1] != task.y.shape or pd.isna(np.asarray(groups)).any()
    ):
        raise InputError(f"groups needs a label for each of the {len(task.y):,} rows.")
    if not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
        given, every = check_cv(cv).split(task.X, task.y, groups), np.arange(len(task.y))
        counted = ([every[rows][task.counts[rows] > 0] for rows in split] for split in given)
        if not (splits := [(train, test) for train, test in counted if len(test)]):
            raise InputError("cv gave no folds.")
        return splits
    count = whole_number("cv, unless a splitter,", cv, least=2)
    if groups is not None:
        groups = np.asarray(groups)[kept]
        if (n_groups := len(set(groups.tolist()))) < 2:
            raise InputError("Cross-validation needs two or more groups.")
        dealt = GroupKFold(min(count, n_groups)).split(kept, groups=groups)
        return [(kept[train], kept[test]) for train, test in dealt]
    order = rng.permutation(kept)
    if task.classes is not None:
        order = order[np.argsort(task.codes[order], kind="stable")]
    fold = np.argsort(order) % count
    return [(kept[fold != k], kept[fold == k]) for k in np.unique(fold)]


def weight_keywords(estimator: Any) -> list[str]:
    """How its `fit` takes weights, if it does. A pipeline gives them to each step that can."""
    if not isinstance(estimator, Pipeline):
        return ["sample_weight"] * has_fit_parameter(estimator, "sample_weight")
    each = [[f"{name}__{key}" for key in weight_keywords(step)] for name, step in estimator.steps]
    if each[-1] and get_config()["enable_metadata_routing"]:
        return ["sample_weight"]
    return each[-1] and [key for own in each for key in own]


def fitted(job: tuple[Any, Task]) -> Any:
    estimator, task = job
    keywords = [] if task.weights is None else weight_keywords(estimator)
    return clone(estimator).fit(task.X, task.y, **dict.fromkeys(keywords, task.weights))


def held_out(job: tuple[Any, Task, Fold]) -> Floats:
    estimator, task, (train, test) = job
    return answers(fitted((estimator, task.take(train))), rows_of(task.X, test), task.classes)


def answers(model: Any, X: Any, classes: NDArray[Any] | None) -> Floats:
    """Predicted values; or rows by classes, which are 0 or 1 for a model without probabilities."""
    if classes is None:
        return np.asarray(model.predict(X), np.float64).ravel()
    if not hasattr(model, "predict_proba"):
        chosen = _places(classes, model.predict(X))
        return (chosen[:, None] == np.arange(len(classes))).astype(float)
    own = model.predict_proba(X)
    found = np.zeros((len(own), len(classes)))
    found[:, _places(classes, model.classes_)] = own
    return found


def smoothed(probabilities: Floats, doubt: float) -> Floats:
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


def judged(estimator: Any, found: Floats, task: Task, rows: Any) -> tuple[Floats, float]:
    """Each row's log density, and the noise that turns the estimator's answers into densities.

    For a regressor that is the standard deviation of normal errors. For a classifier it is a
    share of probability spread over all classes: one row's worth, so that no slip is fatal, or
    its error rate if it gives only labels.

    A row that is held out several times counts once, with its mean log density.
    """
    distinct, places, repeats = np.unique(rows, return_inverse=True, return_counts=True)
    mean, total = partial(np.average, weights=task.counts[rows]), task.counts[distinct].sum()
    if task.classes is None:
        errors = found - task.y[rows]
        noise = max(np.sqrt(mean(errors**2)), 1e-12 * np.abs(task.y[rows]).max(), 1e-150)
        logs = -0.5 * ((errors / noise) ** 2 + np.log(2 * np.pi)) - np.log(noise)
    else:
        truth, n_classes = (np.arange(len(rows)), task.codes[rows]), len(task.classes)
        wrong = 0 if hasattr(estimator, "predict_proba") else total * mean(1 - found[truth])
        noise = min((1 + wrong * n_classes / max(n_classes - 1, 1)) / (total + 1), 1.0)
        logs = np.log(smoothed(found, noise)[truth])
    return np.bincount(places, logs) / repeats, float(noise)


def _places(classes: Any, labels: Any) -> NDArray[np.intp]:
    return pd.Index(classes).get_indexer(np.asarray(labels).ravel())
