"""Regressors that were fitted apart, joined row by row."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tunbridge.data.scoring import Regressor
from tunbridge.gp.regressor import GPRegressor
from tunbridge.gp.rules import Belief, pointwise
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite, one_of, positive


class Panel(Regressor, BaseEstimator):
    """What `CommitteeMachine.merge` makes of regressors that differ.

    A `GPRegressor` is joined on its function, and divided by its own prior. So is scikit-learn's
    `BayesianRidge`, whose prior is taken as flat. Any other is joined on what it predicts, and
    divided by the prior given here, which is flat if `prior_variance` is None.
    """

    def __init__(
        self, estimators: list[Any], rule: str, prior_variance: float | None, prior_mean: float
    ) -> None:
        self.estimators = estimators
        self.rule = rule
        self.prior_variance = prior_variance
        self.prior_mean = prior_mean

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _opinion(self, estimator: Any, X: Any) -> tuple[Belief, Belief, float]:
        """Its belief, its prior, and the variance of its noise."""
        if isinstance(estimator, GPRegressor):
            rows, process = estimator._rows(X), estimator.process_
            prior = np.full(len(rows), process.mean), process.kernel.diagonal(rows)
            return process.moments(rows), prior, process.noise
        try:
            means, spreads = (np.ravel(own) for own in estimator.predict(X, return_std=True))
        except (TypeError, AttributeError):
            name = type(estimator).__name__
            raise InputError(f"A {name} gives no variance: predict takes no return_std.") from None
        noise = 1 / estimator.alpha_ if hasattr(estimator, "sigma_") else 0.0
        wide = np.inf
        if self.prior_variance is not None:
            wide = positive("prior_variance", self.prior_variance)
        prior = (
            np.full(len(means), finite("prior_mean", self.prior_mean)),
            np.full(len(means), wide),
        )
        return (means, np.maximum(spreads**2 - noise, 1e-12 * spreads**2 + 1e-300)), prior, noise

    def predict(self, X: Any, return_std: bool = False, kind: str = "observation") -> Any:
        beliefs, priors, noises = zip(
            *(self._opinion(own, X) for own in self.estimators), strict=True
        )
        prior_means, prior_variances = np.swapaxes(priors, 0, 1)
        if self.rule == "robust" and np.isinf(prior_variances).any():
            raise InputError("The robust rule needs prior_variance.")
        base: Floats = 1 / np.maximum((1 / prior_variances).mean(axis=0), 1e-300)
        centre = (prior_means / prior_variances).mean(axis=0) * base
        means, variances = pointwise(
            ((m - centre, v) for m, v in beliefs), (0 * base, base), self.rule
        )
        noise = np.mean(noises) * (one_of("kind", kind, ["observation", "mean"]) == "observation")
        return (centre + means, np.sqrt(variances + noise)) if return_std else centre + means
