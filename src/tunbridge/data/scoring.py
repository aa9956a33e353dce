"""scikit-learn's `score`, for any rows and targets that `fit` takes."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from tunbridge.data.matching import places_among
from tunbridge.data.pieces import collected
from tunbridge.data.target import read_some_classes, read_values, require_one_order


def _compared(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
    """The targets, predictions and weights. Those on Dask are gathered in the same order."""
    require_one_order(X, y=y, sample_weight=sample_weight)
    return tuple(map(collected, (y, model.predict(X), sample_weight)))


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    y, predictions, weights = _compared(model, X, y, sample_weight)
    coded = [read_some_classes(own, len(predictions)) for own in (y, predictions)]
    truth, found = (places_among(model.classes_, labels)[codes] for labels, codes in coded)
    has_class = coded[0][1] >= 0
    if weights is not None:
        weights = read_values(weights, len(truth), "sample_weight")[has_class]
    return float(accuracy_score(truth[has_class], found[has_class], sample_weight=weights))


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    y, predictions, weights = _compared(model, X, y, sample_weight)
    return float(r2_score(y, predictions, sample_weight=weights))


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Of the rows that have a class, the share that are classified rightly."""
        return accuracy(self, X, y, sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        return r_squared(self, X, y, sample_weight)
