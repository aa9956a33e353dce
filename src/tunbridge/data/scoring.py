"""scikit-learn's `score`, with Dask rows and their targets gathered in the same order."""

from collections.abc import Callable
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from tunbridge.data.pieces import collected
from tunbridge.data.target import require_one_order


def scored(metric: Callable[..., Any], y: Any, predictions: Any, sample_weight: Any) -> float:
    truth, found, weights = map(collected, (y, predictions, sample_weight))
    return float(metric(truth, found, sample_weight=weights))


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified rightly."""
        require_one_order(X, y=y, sample_weight=sample_weight)
        return scored(accuracy_score, y, self.predict(X), sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        require_one_order(X, y=y, sample_weight=sample_weight)
        return scored(r2_score, y, self.predict(X), sample_weight)
