"""Distribution functions, and accuracy at extreme values and parameters."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from tunbridge import dist


def test_the_distribution_function_accumulates_the_density(scalar):
    edges = np.unique(scalar.sample(40, random_state=0))
    if scalar.support.discrete:
        outcomes = np.arange(-3, edges[-1] + 1)
        assert_allclose(
            scalar.cdf(outcomes + 0.5), np.exp(scalar.log_prob(outcomes)).cumsum(), rtol=1e-11
        )
        return
    kinks = range(-1, 7)
    grid = np.union1d(np.linspace(edges[0], edges[-1], 400), [*edges, *kinks])
    grid = grid[(grid >= edges[0]) & (grid <= edges[-1])]
    nodes, weights = np.polynomial.legendre.leggauss(20)
    halves = np.diff(grid)[:, None] / 2
    areas = (np.exp(scalar.log_prob(grid[:-1, None] + halves * (nodes + 1))) * halves) @ weights
    assert_allclose(
        np.exp(scalar.tails(grid[1:], strict=True).below) - scalar.cdf(grid[:-1]), areas, atol=1e-7
    )


def test_the_tails_are_complements_that_run_from_nothing_to_everything(scalar):
    sizes = np.logspace(-300, 300, 61)
    values = np.array([-np.inf, *-sizes[::-1], 0, *sizes, np.inf])
    below, above = scalar.tails(values)
    assert_allclose(np.logaddexp(below, above), 0, atol=1e-13)
    assert_array_equal([below[[0, -1]], above[[0, -1]]], [[-np.inf, 0], [0, -np.inf]])
    assert (np.diff(np.exp(below)) >= -1e-15).all()
    assert np.isnan([scalar.log_cdf(np.nan), scalar.log_sf(np.nan)]).all()


def assert_drawn_from(ours, values):
    # The Dvoretzky-Kiefer-Wolfowitz bound, which allows atoms, at a false-alarm rate of 1e-5.
    points = np.quantile(values, np.linspace(0, 1, 41), method="lower")
    gaps = (values[:, None] <= points).mean(axis=0) - ours.cdf(points)
    assert np.abs(gaps).max() < np.sqrt(np.log(2 / 1e-5) / (2 * len(values)))


def test_draws_follow_the_distribution_function(scalar, rng):
    assert_drawn_from(scalar, scalar.sample(10_000, rng))


@pytest.mark.parametrize(
    "ours",
    [
        dist.TruncatedNormal(low=40),
        dist.TruncatedNormal(low=-41, high=-40.99),
        dist.TruncatedNormal(low=-1e-6, high=1e-6),
        dist.Truncated(dist.StudentT(3), low=1e9),
        dist.Truncated(dist.Gamma(2.5), low=1000),
        dist.Truncated(dist.Weibull(1, 2), high=1e-200),
        dist.Truncated(dist.Poisson(200), low=1000),
        dist.Truncated(dist.Poisson(2000), high=500),
    ],
)
def test_truncated_draws_are_right_where_rejection_is_hopeless(ours, rng):
    values = ours.sample(2000, rng)
    assert ours.support.contains(values).all()
    assert_drawn_from(ours, values)


def test_a_far_truncated_normal_keeps_its_moments():
    assert_allclose(dist.TruncatedNormal(low=40).mean, 40.02496884720726, rtol=1e-13)
    assert_allclose(dist.TruncatedNormal(high=-1e6).variance, 1e-12, rtol=1e-9)
    assert_allclose(dist.TruncatedNormal(3, 2).variance, 4, rtol=1e-13)


@pytest.mark.parametrize(
    ("ours", "twin"),
    [
        *((dist.Gamma(a), stats.gamma(a)) for a in (0.05, 1, 7, 300.5, 1e4)),
        *(
            (dist.Beta(a, b), stats.beta(a, b))
            for a, b in ((0.1, 30), (3, 20), (5000, 7000), (2, 1e7))
        ),
        *((dist.StudentT(df), stats.t(df)) for df in (0.5, 2, 30, 1e9)),
    ],
)
def test_incomplete_functions_match_scipy_on_every_scale(ours, twin):
    shares = np.array([1e-12, 1e-4, 0.1, 0.45, 0.5])
    low, high = twin.ppf(shares), twin.isf(shares)
    assert_allclose(ours.cdf(low), twin.cdf(low), rtol=1e-9)
    assert_allclose(np.exp(ours.log_sf(high)), twin.sf(high), rtol=1e-9)


def test_the_incomplete_gamma_function_of_a_huge_shape_matches_its_series():
    a, x = 1e8, 1e8 - 7e4
    series = 1 + np.cumprod(x / (a + np.arange(1, 100_000))).sum()
    assert_allclose(
        dist.Gamma(a).log_cdf(x), dist.Poisson(x).log_prob(a) + np.log(series), rtol=1e-12
    )


def test_tails_hold_where_the_probability_underflows():
    assert dist.Censored(dist.Weibull(scale=1, concentration=2), high=30).log_prob(30) == -900
    for found, expected in [
        (dist.Gamma(2).log_sf(5000), -5000 + np.log(5001)),
        (dist.Gamma(3).log_cdf(1e-200), 3 * np.log(1e-200) - np.log(6)),
        (dist.Beta(5, 1).log_cdf(1e-200), 5 * np.log(1e-200)),
        (dist.StudentT(2).log_sf(1e200), -2 * np.log(1e200) - np.log(2)),
        (dist.Cauchy().log_cdf(-1e200), -np.log(1e200 * np.pi)),
        (dist.HalfNormal().log_cdf(1e-200), np.log(1e-200 * np.sqrt(2 / np.pi))),
        (dist.Weibull(1, 5).log_cdf(1e-200), 5 * np.log(1e-200)),
        (dist.Gumbel().log_sf(900), -900),
        (dist.Poisson(900).log_cdf(0), -900),
        (dist.Poisson(2).log_sf(500), special.logsumexp(stats.poisson(2).logpmf(range(501, 600)))),
        (dist.Binomial(2000, 0.5).log_sf(1999), -2000 * np.log(2)),
        (dist.Geometric(logits=-900).log_cdf(1), -900 + np.log(2)),
        (dist.Normal().log_cdf(10), -special.ndtr(-10)),
    ]:
        assert_allclose(found, expected, rtol=1e-12)


def test_far_values_keep_their_digits():
    assert_allclose(dist.Normal(1.7e9, 1).log_prob(1.7e9 + 3), -5.418939, atol=1e-6)
    assert dist.Bernoulli(logits=-900).log_prob(1) == -900
    assert dist.OrderedLogistic(900, [0, 1]).log_prob(0) == -900
    assert dist.Multinomial(2, [1, 0]).log_prob([2, 0]) == 0
    assert np.isfinite(dist.Dirichlet([1e-5] * 3).sample(100, random_state=0)).all()
    assert np.isfinite(dist.InverseGamma(1e-3, 1e-3).sample(100, random_state=0)).all()


@pytest.mark.parametrize(
    ("count", "rate"), [(2001, 1e-20), (2001, 2000), (10**9, 1e9 + 5e4), (10**15, 1e15 - 3e7)]
)
def test_poisson_is_accurate_for_large_counts(count, rate):
    with localcontext(prec=50):
        k, mean = Decimal(count), Decimal(rate)
        log_factorial = (
            k * k.ln() - k + (Decimal(2 * math.pi) * k).ln() / 2 + 1 / (12 * k) - 1 / (360 * k**3)
        )
        expected = float(k * mean.ln() - mean - log_factorial)
    assert_allclose(dist.Poisson(rate).log_prob(count), expected, rtol=1e-9)


@pytest.mark.parametrize("huge", [1e14, 1e100])
def test_families_reach_their_limits(huge):
    counts = np.arange(10)
    for ours, limit in [
        (dist.NegativeBinomial2(3, huge), dist.Poisson(3)),
        (dist.StudentT(huge), dist.Normal()),
        (dist.BetaBinomial(huge, 3 * huge, 12), dist.Binomial(12, 0.25)),
    ]:
        assert_allclose(ours.log_prob(counts), limit.log_prob(counts), rtol=1e-10)
        assert_allclose(ours.log_sf(counts), limit.log_sf(counts), rtol=1e-10)
