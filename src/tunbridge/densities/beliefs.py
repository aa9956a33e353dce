"""Posteriors over components' parameters, from their statistics and a conjugate prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln, multigammaln

from tunbridge.data.schema import Form
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.correlated import CorrelatedGaussians
from tunbridge.densities.factors.diagonal import DiagonalGaussians
from tunbridge.densities.factors.discrete import AUTO_PSEUDO_COUNT, Poissons
from tunbridge.densities.factors.histogram import Histograms
from tunbridge.densities.factors.predictive import IndependentStudents, NegativeBinomials
from tunbridge.densities.factors.student import Students
from tunbridge.densities.seeding import local_scales
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Labels
from tunbridge.dist.poisson import Gamma
from tunbridge.dist.statistics import CoMoments, Counts, Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints

_PREDICTIVE_DF = 3.0  # of a component with no rows: the fewest that give it a variance
_MOST_MEAN_WEIGHT, _LEAST_MEAN_WEIGHT = 0.01, 1e-12


class Belief(NamedTuple):
    """About one factor of every component."""

    predictive: Factor
    expected: Factor
    """Its score, plus `offsets`, is the expected log density."""
    offsets: Floats | float
    divergences: Floats
    """Kullback-Leibler, from the prior."""


@dataclass(frozen=True, eq=False)
class Expectations:
    """What is expected of a component before it has any rows. It follows the data's units."""

    centre: Floats
    variances: Floats
    """0 for a column that never varied."""
    mean_weight: float
    rates: Floats

    @classmethod
    def of(cls, sample: Training) -> Self:
        everyone = Labels.together(sample.weights)
        reals, tallies = (
            np.zeros((len(sample.labels), 0)) if part is None else part
            for part in map(sample.table.part, (Form.REALS, Form.TALLIES))
        )
        overall = Moments.of(reals, everyone).pooled()
        spread = ratio(overall.scatter, overall.weight) * overall.varying
        local = local_scales(reals, sample.weights)[1] ** 2
        variances = np.where(local > 0, np.minimum(local, spread), spread)
        # Means may lie as far apart as the rows do, however tight the clusters are.
        tightest = ratio(variances, 16 * spread, otherwise=1.0).min(initial=_MOST_MEAN_WEIGHT)
        rates = Moments.of(tallies, everyone).pooled().mean
        return cls(overall.mean, variances, max(float(tightest), _LEAST_MEAN_WEIGHT), rates)


@dataclass(frozen=True, eq=False)
class ExpectedDiagonals(DiagonalGaussians):
    offsets: Any = 0.0
    """For each cell that is observed."""

    @cached_property
    def _terms(self) -> tuple[Floats, ...]:
        means, half_precisions, log_peaks = DiagonalGaussians(self.means, self.variances)._terms
        return means, half_precisions, log_peaks + self.offsets


@dataclass(frozen=True, eq=False)
class ExpectedPoissons(Poissons):
    log_rates: Any = None

    @cached_property
    def _log_rates(self) -> Floats:
        return self.log_rates


class _NormalWishart:
    """Over components and blocks of columns. Those along `shared_axis` have one covariance."""

    def __init__(
        self,
        seen: CoMoments,
        centre: Floats,
        variances: Floats,
        mean_weight: float,
        rules: Rules,
        shared_axis: int | None,
    ) -> None:
        width = centre.shape[-1]
        prior_df = width - 1 + rules.pseudo_counts.get("gaussian", _PREDICTIVE_DF)
        prior_scale = variances * max(prior_df - width - 1, 1.0)
        both = CoMoments(np.full(seen.weight.shape, mean_weight), centre, np.zeros(1)).merge(seen)
        rows, scatter = seen.weight, both.scatter
        if shared_axis is not None:
            rows, scatter = (array.sum(shared_axis, keepdims=True) for array in (rows, scatter))
        self.means, self.df = both.mean, prior_df + rows
        scale = scatter + prior_scale[..., None] * np.eye(width)
        self.covariances = scale / self.df[..., None, None]
        self.tril = np.linalg.cholesky(self.covariances)
        self.predictive_df = self.df - width + 1 + np.zeros(both.weight.shape)
        self.widening = self.df / self.predictive_df * (1 + 1 / both.weight)

        digammas = digamma((self.df[..., None] - np.arange(width)) / 2).sum(axis=-1)
        self.offsets = (digammas - width * np.log(self.df / 2) - width / both.weight) / 2
        whiteners = np.linalg.inv(self.tril)
        log_determinant = 2 * np.log(np.einsum("...jj->...j", self.tril)).sum(axis=-1)
        log_ratio = log_determinant + width * np.log(self.df) - np.log(prior_scale).sum(axis=-1)
        trace = ((whiteners**2).sum(axis=-2) * prior_scale).sum(axis=-1)
        of_covariance = (rows * digammas + prior_df * log_ratio + trace - self.df * width) / 2
        of_covariance += multigammaln(prior_df / 2, width) - multigammaln(self.df / 2, width)
        distance = ((whiteners @ (both.mean - centre)[..., None]) ** 2).sum(axis=(-1, -2))
        shrinking = mean_weight / both.weight
        of_mean = (width * (shrinking - 1 - np.log(shrinking)) + mean_weight * distance) / 2
        self.divergences = (of_mean + of_covariance * rows.size / of_mean.size).sum(axis=1)


def about_normals(seen: Any, prior: Expectations, rules: Rules) -> Belief:
    varying, shape = prior.variances > 0, rules.covariance
    centre, variances = prior.centre[varying], prior.variances[varying]
    means = np.tile(prior.centre, (len(seen.mean), 1))
    if not varying.any():
        nothing = np.zeros((len(means), 0, 0))
        correlated = isinstance(seen, CoMoments)
        flat = (
            CorrelatedGaussians(means, varying, nothing)
            if correlated
            else DiagonalGaussians(means, 0 * means)
        )
        return Belief(flat, flat, 0.0, np.zeros(len(means)))
    floor = np.broadcast_to(rules.variance_floor, varying.shape)[varying]

    if isinstance(seen, CoMoments):
        scatter = seen.scatter[:, varying][:, :, varying]
        diagonal = np.einsum("kjj->kj", scatter)
        np.maximum(diagonal, seen.weight[:, None] * floor, out=diagonal)
        block = CoMoments(seen.weight[:, None], seen.mean[:, None, varying], scatter[:, None])
        shared_axis = 0 if shape == "tied" else None
        found = _NormalWishart(block, centre, variances, prior.mean_weight, rules, shared_axis)
        means[:, varying] = found.means[:, 0]
        expected = CorrelatedGaussians(means, varying, found.tril[:, 0])
        wider = replace(expected, scale_tril=found.tril[:, 0] * np.sqrt(found.widening)[:, :, None])
        predictive = Students(wider, found.predictive_df[:, 0], learns_df=False)
        return Belief(predictive, expected, found.offsets[:, 0], found.divergences)

    weight, spherical = seen.weight[:, varying], shape == "spherical"
    scatter = np.maximum(seen.scatter[:, varying], weight * floor)
    cells = CoMoments(weight, seen.mean[:, varying, None], scatter[:, :, None, None])
    variances = variances.mean(keepdims=True) if spherical else variances
    found = _NormalWishart(
        cells,
        centre[:, None],
        variances[:, None],
        prior.mean_weight,
        rules,
        1 if spherical else None,
    )
    spreads, offsets, widening, df = np.zeros((4, *means.shape))
    means[:, varying], spreads[:, varying] = found.means[:, :, 0], found.covariances[:, :, 0, 0]
    offsets[:, varying], widening[:, varying] = found.offsets, found.widening
    df[:, varying], df[:, ~varying] = found.predictive_df, 1.0
    diagonals = ExpectedDiagonals(means, spreads, spherical, offsets=offsets)
    if not spherical:
        apart = IndependentStudents(DiagonalGaussians(means, spreads * widening), df)
        return Belief(apart, diagonals, 0.0, found.divergences)
    tril = np.sqrt(spreads * widening)[:, varying, None] * np.eye(len(centre))
    together = Students(CorrelatedGaussians(means, varying, tril), found.predictive_df[:, 0], False)
    return Belief(together, diagonals, 0.0, found.divergences)


def dirichlet(counts: Floats, prior: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Expected log probabilities and divergences, of sets of outcomes that lie end to end."""
    sizes, possible = np.diff(starts), prior > 0
    if not possible.any():
        return np.full(counts.shape, -np.inf), np.zeros(counts.shape[:-1])
    after = counts + prior
    totals, before = (np.add.reduceat(a, starts[:-1][sizes > 0], axis=-1) for a in (after, prior))
    totals, before = totals + (before == 0), before + (before == 0)
    after, prior = after + ~possible, prior + ~possible
    logs = digamma(after) - digamma(totals).repeat(sizes[sizes > 0], axis=-1)
    divergences = (counts * logs - gammaln(after) + gammaln(prior)).sum(axis=-1)
    divergences += (gammaln(totals) - gammaln(before)).sum(axis=-1)
    return np.where(possible, logs, -np.inf), divergences


def about_counts(seen: Counts, estimate: Any, pseudo_count: float | None) -> Belief:
    """The estimate is the posterior mean, which is also the predictive of one more outcome."""
    if isinstance(estimate, Histograms):
        bins = about_counts(seen, estimate.bins, pseudo_count)
        return bins._replace(predictive=estimate, expected=replace(estimate, bins=bins.expected))  # type: ignore[arg-type]
    prior = estimate.probabilities.any(axis=0) * (pseudo_count or AUTO_PSEUDO_COUNT)
    logs, divergences = dirichlet(seen.counts, prior, estimate.starts)
    chances = np.exp(logs.clip(-700)) * (prior > 0)
    return Belief(estimate, replace(estimate, probabilities=chances), 0.0, divergences)


def about_rates(seen: Moments, prior: Expectations, pseudo_rows: float | None) -> Belief:
    overall = np.maximum(prior.rates, 1e-3)
    rows = pseudo_rows or 1 / overall  # one event
    after = Gamma.trusted(rows * overall, rows).update(seen)
    shape, rate = after.concentration, after.rate
    log_rates = digamma(shape) - np.log(rate)
    expected_log_likelihood = seen.weight * (seen.mean * log_rates - after.mean)
    evidence = after.log_normaliser() - Gamma.trusted(rows * overall, rows).log_normaliser()
    return Belief(
        NegativeBinomials(after.mean, shape),
        ExpectedPoissons(after.mean, log_rates),
        0.0,
        (expected_log_likelihood - evidence).sum(axis=1),
    )
