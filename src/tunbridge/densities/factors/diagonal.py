"""Independent normal columns: diagonal and spherical covariances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.scoring import add_diagonal
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.dist.normal import Normal, NormalInverseGamma
from tunbridge.dist.statistics import Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints

LEAST_SPREAD = 1e-9
"""The share of the pooled variance that stands in for a maximum-likelihood variance of zero."""


class Background(NamedTuple):
    """What the components have in common, and so what the prior pulls each towards."""

    means: Floats  # each component's, or the overall mean where it has seen nothing
    pooled_variance: Floats
    varying: NDArray[np.bool_]

    @classmethod
    def of(cls, moments: Moments) -> Self:
        overall = moments.pooled()
        within = moments.scatter.sum(axis=0)
        # Where no component varies at all, the spread between them is the only scale there is.
        scatter = np.where(
            within > 1e-26 * overall.scatter, within, ratio(overall.scatter, 1 + overall.weight)
        )
        varying = overall.varying
        means = np.where(moments.weight > 0, moments.mean, overall.mean)
        return cls(means, np.where(varying, ratio(scatter, overall.weight), 1.0), varying)


def pseudo_rows(rules: Rules, weight: Floats, width: int) -> Floats:
    """How many rows the prior on a covariance is worth, for components of this weight.

    The automatic prior fades as rows arrive.
    A component with no rows to go on takes the prior's covariance under any setting.
    """
    rows = rules.pseudo_counts.get("gaussian", width**2 / (width + weight))
    return np.where(weight > rules.ddof, rows, np.maximum(rows, 1.0) + rules.ddof)


def tightness(rules: Rules, weight: Floats, scatter: Floats, pooled: Floats) -> Floats | float:
    """What share of each pooled variance the automatic prior expects of a component.

    One that is far tighter than the rest, on more rows than chance explains, is believed. Exact
    ties are not: they are how rare values look.
    """
    if "gaussian" in rules.pseudo_counts:
        return 1.0
    own = ratio(scatter, weight * pooled)
    return np.where(own > 1e-24, np.minimum(10 * own + 0.1 ** np.minimum(weight - 1, 99), 1.0), 1.0)


@dataclass(frozen=True, eq=False)
class DiagonalGaussians(Factor):
    """Components by columns. A column that never varied has variance 0 and adds nothing."""

    means: Floats
    variances: Floats
    spherical: bool = False
    singular: bool = False

    shares_prior = "variances"

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Moments:
        return Moments.of(values, members)

    @classmethod
    def estimate(cls, statistics: Moments, weight: Floats, schema: Schema, rules: Rules) -> Self:
        means, target, varying = Background.of(statistics)
        seen, scatter = statistics.weight, statistics.scatter
        spherical = rules.covariance == "spherical"
        if spherical and varying.any():
            seen, scatter, target = (
                array[..., varying].mean(axis=-1, keepdims=True)
                for array in (seen, scatter, target)
            )
        rows = pseudo_rows(rules, seen, width=1)
        target = target * tightness(rules, seen, scatter, target)
        floor = 0.0 if spherical else rules.variance_floor
        if "gaussian" not in rules.pseudo_counts and not np.any(floor):
            rows = np.where(scatter > 0, rows, np.maximum(rows, 1.0))  # ties are weak evidence
        spent = np.minimum(seen, rules.ddof)
        prior = NormalInverseGamma.trusted(0.0, 0.0, rows / 2, rows * target / 2)
        collapsed = (scatter <= 1e-26 * seen * target) & (rows == 0)
        scatter = np.where(collapsed, LEAST_SPREAD * seen * target, scatter)
        posterior = prior.update(Moments(seen - spent, np.zeros(1), scatter))
        variances = np.maximum(posterior.rate / posterior.concentration, floor) * varying
        return cls(means, variances, spherical, bool((collapsed & varying).any()))

    @property
    def covariances(self) -> Floats:
        return self.variances[:, :, None] * np.eye(self.means.shape[1])

    @property
    def n_parameters(self) -> int:
        n_varying = int((self.variances[0] > 0).sum())
        return len(self.means) * (n_varying + (1 if self.spherical else n_varying))

    @cached_property
    def _terms(self) -> tuple[Floats, ...]:
        varying = self.variances > 0
        log_peaks = -0.5 * np.log(2 * np.pi * np.where(varying, self.variances, 1.0)) * varying
        terms = self.means, ratio(0.5, self.variances), log_peaks
        return tuple(map(np.ascontiguousarray, terms))

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        means, half_precisions, log_peaks = self._terms
        add_diagonal(values, means[chosen], half_precisions[chosen], log_peaks[chosen], scores)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        means, half_precisions, log_peaks = (term.take(which, axis=0) for term in self._terms)
        shifts = values - means
        with np.errstate(over="ignore"):
            return np.where(np.isnan(values), 0.0, log_peaks - half_precisions * shifts * shifts)

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        drawn = self._normal(which).sample(random_state=rng)
        return np.where(self.variances[which] > 0, drawn, self.means[which])

    def completed(self, values: Floats, shares: Floats) -> Floats:
        """Rows with each missing cell at its mean, components weighted by `shares`."""
        return np.where(np.isnan(values), shares.T @ self.means, values)

    def marginals(self) -> list[Distribution]:
        return [self._normal((slice(None), j)) for j in range(self.means.shape[1])]

    def joint(self) -> Distribution:
        return self._normal(slice(None))

    def _normal(self, index: Any) -> Normal:
        scales = np.sqrt(np.maximum(self.variances[index], np.finfo(float).tiny))
        return Normal(self.means[index], scales)
