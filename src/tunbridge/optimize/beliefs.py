"""Beliefs about a set of alternatives, and what measuring one would add. Higher is better."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import betabinom

from tunbridge.dist.matrices import semidefinite_root
from tunbridge.optimize.improvement import log_gain, log_rise_of_maximum
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


def _best_of_others(means: Floats) -> Floats:
    second, first = np.sort(means)[-2:]
    return np.where(means == first, second, first)


@dataclass(frozen=True, eq=False)
class NormalBelief:
    means: Floats
    covariance: Floats
    """A vector of variances, if the alternatives are independent."""
    noises: Floats

    @property
    def variances(self) -> Floats:
        return self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)

    def log_values(self, repeats: int = 1) -> Floats:
        spreads = np.sqrt(self.variances + self.noises / repeats).clip(1e-150)
        if self.covariance.ndim == 2:
            return log_rise_of_maximum(self.means, self.covariance / spreads[:, None])
        moves, gaps = self.variances / spreads, np.abs(self.means - _best_of_others(self.means))
        logs = np.log(moves.clip(1e-150)) + log_gain(-gaps / moves.clip(1e-150))
        return np.where(moves > 0, logs, -np.inf)

    def told(self, i: int, value: float) -> Self:
        total = self.variances[i] + self.noises[i]
        if total <= 0:
            return self
        alone = self.covariance.ndim == 1
        own = self.covariance * (np.arange(len(self.means)) == i) if alone else self.covariance[i]
        covariance = self.covariance - (own**2 if alone else np.outer(own, own)) / total
        variances = covariance if alone else np.einsum("ii->i", covariance)
        variances[:] = variances.clip(0)
        variances[i] = own[i] * self.noises[i] / total
        return type(self)(
            self.means + own * (value - self.means[i]) / total, covariance, self.noises
        )

    def truth(self, rng: np.random.Generator) -> Floats:
        if self.covariance.ndim == 1:
            return rng.normal(self.means, np.sqrt(self.covariance))
        return self.means + semidefinite_root(self.covariance) @ rng.standard_normal(
            len(self.means)
        )

    def measurements(self, truth: Floats, count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(truth, np.sqrt(self.noises), (count, len(truth)))


@dataclass(frozen=True, eq=False)
class BetaBelief:
    successes: Floats
    failures: Floats

    @property
    def means(self) -> Floats:
        return self.successes / (self.successes + self.failures)

    @property
    def variances(self) -> Floats:
        return self.means * (1 - self.means) / (self.successes + self.failures + 1)

    def log_values(self, repeats: int = 1) -> Floats:
        wins, rivals = np.arange(repeats + 1)[:, None], _best_of_others(self.means)
        after = (self.successes + wins) / (self.successes + self.failures + repeats)
        gains = np.where(self.means > rivals, rivals - after, after - rivals).clip(0)
        with np.errstate(divide="ignore"):
            return np.log(
                (betabinom.pmf(wins, repeats, self.successes, self.failures) * gains).sum(0)
            )

    def told(self, i: int, value: float) -> Self:
        if value not in (0, 1):
            raise InputError(f"A Bernoulli arm gives 0 or 1; got {value!r}.")
        own = np.arange(len(self.successes)) == i
        return type(self)(self.successes + own * value, self.failures + own * (1 - value))

    def truth(self, rng: np.random.Generator) -> Floats:
        return rng.beta(self.successes, self.failures)

    def measurements(self, truth: Floats, count: int, rng: np.random.Generator) -> Floats:
        return (rng.random((count, len(truth))) < truth).astype(np.float64)
