"""How well a classifier does on rows that it has not seen, beside the base rate."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from tunbridge.classify.bayes import BayesClassifier
from tunbridge.classify.holdout import N_FOLDS, deal_folds
from tunbridge.data.decoding import decode_column
from tunbridge.data.matching import places_among
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Kind
from tunbridge.data.source import read
from tunbridge.data.target import read_classes, read_labels, require_one_order
from tunbridge.runtime.errors import DataNotice, quoted, warn
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.progress import progress_bar

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Predicted probabilities, rows by classes, and each row's true class."""

    method: str
    classes: list[Any]
    truth: Ints
    probabilities: Floats
    base_rates: Floats
    """Rows by classes: the classes' shares of the rows that each prediction was trained on."""

    @classmethod
    def on_test_rows(
        cls, model: BayesClassifier, X: Any, y: Any, method: str = "test rows"
    ) -> Self:
        require_one_order(X, y=y)
        probabilities = model.predict_proba(X)
        found, codes = read_classes(y, len(probabilities))
        classes = model.classes_.tolist()
        places = places_among(model.classes_, found)
        new = found[places < 0].tolist()
        if new:
            warn(DataNotice(f"Training had no rows of {quoted(new)}; they count as errors."))
            places[places < 0] = len(classes) + np.arange(len(new))
        base_rates = np.pad(model.class_count_ / model.class_count_.sum(), (0, len(new)))
        probabilities = np.pad(probabilities, [(0, 0), (0, len(new))])
        base_rates = np.broadcast_to(base_rates, probabilities.shape)
        return cls(method, classes + new, places[codes], probabilities, base_rates)

    @classmethod
    def by_cross_validation(
        cls, model: BayesClassifier, X: pd.DataFrame, y: Any, groups: Any = None
    ) -> Self:
        """Repeat the whole of a fitted model's fit, search included, without each fold in turn."""
        classes, truth = read_classes(y, len(X))
        groups = None if groups is None else read_labels(groups, len(X), "groups")[1]
        fold_of = deal_folds(truth, groups, np.random.default_rng(0))
        if groups is None:  # or all the classes of one row would fall in one fold
            fold_of = (fold_of + truth) % N_FOLDS
        folds = np.unique(fold_of)
        # What a column is, and how its dates read, is settled by the whole table.
        template, X = clone(model).set_params(columns=model.columns_), _with_dates_read(model, X)
        probabilities, base_rates = np.zeros((2, len(X), len(classes)))
        lone = classes[np.bincount(truth) == 1].tolist()
        if lone:
            warn(
                DataNotice(
                    f"Classes of one row cannot be predicted once it is held out: {quoted(lone)}."
                )
            )
        with warnings.catch_warnings(), progress_bar("Cross-validating", len(folds), True) as done:
            warnings.simplefilter("ignore", DataNotice)
            for fold in folds:
                held = fold_of == fold
                fitted = template.fit(
                    X[~held],
                    truth[~held],
                    groups[~held] if len(folds) > 2 and groups is not None else None,
                )
                probabilities[np.ix_(held, fitted.classes_)] = fitted.predict_proba(X[held])
                base_rates[np.ix_(held, fitted.classes_)] = fitted.class_count_ / (~held).sum()
                done()
        method = f"{len(folds)}-fold cross-validation{'' if groups is None else ' by group'}"
        return cls(method, classes.tolist(), truth, probabilities, base_rates)

    @property
    def base(self) -> Self:
        """The evaluation of always answering with the classes' shares of the training rows."""
        return type(self)("base rate", self.classes, self.truth, self.base_rates, self.base_rates)

    @property
    def accuracy(self) -> float:
        return float((self.probabilities.argmax(axis=1) == self.truth).mean())

    @property
    def log_loss(self) -> float:
        """A class that training never saw is given one chance in the number of rows plus one."""
        truth = np.arange(len(self.truth)), self.truth
        of_truth = np.where(
            self.base_rates[truth] > 0, self.probabilities[truth], 1 / (len(self.truth) + 1)
        )
        return float(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean())

    @property
    def confusion(self) -> NDArray[np.intp]:
        """True classes by predicted classes."""
        size = len(self.classes)
        cells = self.truth.astype(np.intp) * size + self.probabilities.argmax(axis=1)
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    def commonest_mistakes(self, most: int) -> list[tuple[Any, Any, int]]:
        """The true class, the predicted class and the number of rows."""
        counts = self.confusion
        np.fill_diagonal(counts, 0)
        pairs = np.argwhere(counts)
        pairs = pairs[np.argsort(-counts[tuple(pairs.T)], kind="stable")[:most]]
        return [(self.classes[i], self.classes[j], int(counts[i, j])) for i, j in pairs]

    def reliability(self, n_bins: int = 10) -> tuple[Floats, Floats, Floats]:
        """By bin of stated probability: its mean, the share that came true, and the rows.

        With two classes that is the second class's probability; with more, the predicted class's.
        """
        rows = np.arange(len(self.truth))
        about = np.ones_like(rows) if len(self.classes) == 2 else self.probabilities.argmax(axis=1)
        stated = self.probabilities[rows, about]
        bins = np.minimum(stated * n_bins, n_bins - 1).astype(int)
        sums = np.array([np.bincount(bins, w, n_bins) for w in (stated, about == self.truth, None)])
        stated_sum, true_sum, counts = sums[:, sums[2] > 0]
        return stated_sum / counts, true_sum / counts, counts


def _with_dates_read(model: BayesClassifier, X: pd.DataFrame) -> pd.DataFrame:
    schema, X = model.fit_.schema, X.copy(deep=False)
    for j in schema.columns_of(Kind.DATE).tolist():
        seconds = gather(read(X), np.array([j]), schema)[:]
        X.isetitem(j, decode_column(schema, j, seconds[:, 0]))
    return X
