"""`ProbitRegression`."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.scoring import Classifier
from tunbridge.data.source import read
from tunbridge.data.target import read_classes, read_labels, require_one_order
from tunbridge.densities.training import weighted_rows
from tunbridge.ep.propagation import Sites, Weights, propagate
from tunbridge.ep.tilts import tempered_probit
from tunbridge.predictors.terms import Terms, learned_table
from tunbridge.runtime.errors import FitWarning, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import positive, proportion
from tunbridge.runtime.threads import blas_for

_DAMPING, _MOST_SWEEPS, _TOL = 0.2, 200, 1e-7


class ProbitRegression(Classifier, BaseEstimator):
    """Bayesian probit regression of two classes, by expectation propagation.

    Parameters
    ----------
    prior_sd
        Of the intercept, of the effect of two standard deviations of a number, and of the
        difference between two labels.
    columns
        Column kinds, as for `Independent`.
    """

    terms_: Terms
    classes_: NDArray[Any]

    def __init__(self, prior_sd: float = 2.5, columns: ColumnKinds = None) -> None:
        self.prior_sd = prior_sd
        self.columns = columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """A weight of 2 counts as the row twice."""
        whole, scale = read(X), positive("prior_sd", self.prior_sd)
        require_one_order(whole, y=y)
        source, weights, kept = weighted_rows(whole, sample_weight)
        table = learned_table(source, self.columns, weights.sum(), needs_columns=True)
        classes, labels = read_classes(y, whole.n_rows)
        present, labels = read_labels(labels[kept], source.n_rows, "y")
        classes = classes[present]
        if len(classes) != 2:
            raise InputError(
                "Only binary classification is supported, and y has "
                f"{len(classes)} class{'es' * (len(classes) > 1)}: {quoted(classes.tolist())}."
            )
        terms = Terms.of(table, weights)
        rows = terms.matrix(table, slice(None))
        model = Weights(scale * rows, np.zeros(len(rows)))
        tilt = partial(tempered_probit, positive=labels == 1, powers=np.minimum(weights, 1))
        copies = np.maximum(weights, 1)
        with blas_for(rows.shape[1]):
            start = Sites.flat(len(rows))
            sites = propagate(model.marginals, tilt, start, _DAMPING, _MOST_SWEEPS, _TOL, copies)
        if not sites.converged:
            warn(FitWarning("EP had not settled. Lower prior_sd."))
        _, mean, root = model.posterior(copies * sites.precisions, copies * sites.shifts)
        self.terms_, self.classes_, self.gram_ = terms, classes, (rows.T * weights) @ rows
        self.mean_, self.root_, self.log_evidence_ = scale * mean, scale * root, sites.log_evidence
        self.n_features_in_ = source.width
        return self

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self.terms_.schema.feature_names

    def predict_proba(self, X: Any) -> Floats:
        """With the coefficients integrated out."""
        check_is_fitted(self)
        rows = self.terms_.matrix(self.terms_.encode(read(X), type(self).__name__), slice(None))
        z = rows @ self.mean_ / np.sqrt(1 + ((rows @ self.root_.T) ** 2).sum(axis=1))
        return ndtr(np.column_stack([-z, z]))

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """The coefficients of the second class, in the columns' units, with central intervals."""
        check_is_fitted(self)
        names, folding, *_ = self.terms_.shown(self.gram_)
        mean, sd = folding @ self.mean_, np.linalg.norm(folding @ self.root_.T, axis=1)
        reach = ndtri((1 + proportion("level", level)) / 2) * sd
        return pd.DataFrame(
            {"mean": mean, "sd": sd, "low": mean - reach, "high": mean + reach}, names
        )
