"""Zellner's g-prior on the slopes of a linear model, and mixtures of it over g."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from tunbridge.runtime.kernel import Floats

LEAST_UNEXPLAINED = 1e-14  # below it, a residual is rounding


class GPrior(NamedTuple):
    """Values of g and their log weights: a rule for integrating over it."""

    g: Floats
    log_weights: Floats

    @classmethod
    def fixed(cls, g: float) -> Self:
        return cls(np.array([g]), np.zeros(1))

    @classmethod
    def zellner_siow(cls, n: float, most_slopes: int, scale: float = 1.0) -> Self:
        """g is InverseGamma(1/2, n scale^2 / 2), which makes the slopes Cauchy."""
        rate = n * scale**2 / 2
        logs, step = _logs(
            np.log(rate) - 7 - np.log(most_slopes), np.log(max(rate, n)), most_slopes
        )
        density = 0.5 * (np.log(rate / np.pi) - logs) - rate * np.exp(-logs)
        return cls(np.exp(logs), density + np.log(step))

    @classmethod
    def hyper_g(cls, n: float, most_slopes: int) -> Self:
        """g / (1 + g) is Beta(1, 1/2)."""
        logs, step = _logs(-20.0, np.log(n), most_slopes)
        return cls(np.exp(logs), np.log(step / 2) + logs - 1.5 * np.logaddexp(0, logs))

    def terms(self, freedom: float, n_slopes: Any, unexplained: Any) -> Floats:
        """On a new last axis: the log of each g's part in the Bayes factor against no slopes.

        The null model has `freedom` residual degrees, and the slopes leave the share `unexplained`
        of its residual sum of squares.
        """
        n_slopes, unexplained = np.asarray(n_slopes)[..., None], np.asarray(unexplained)[..., None]
        gained = (freedom - n_slopes) * np.log1p(self.g) - freedom * np.log1p(self.g * unexplained)
        return gained / 2 + self.log_weights

    def log_bayes_factor(self, freedom: float, n_slopes: Any, unexplained: Any) -> Any:
        return logsumexp(self.terms(freedom, n_slopes, unexplained), axis=-1)


def _logs(least: float, log_n: float, most_slopes: int) -> tuple[Floats, float]:
    """In log g the integrand is a smooth bump, on which equal steps converge geometrically."""
    step = min(0.3, np.sqrt(1.5 / most_slopes))
    return np.arange(least, log_n - np.log(LEAST_UNEXPLAINED) + 20, step), step
