"""What censoring, ordering, mixing and hidden chains promise beyond the common contract."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tunbridge import dist

TRANSITION = np.array([[0.8, 0.2], [0.3, 0.7]])


def test_truncation_tightens_the_bounds_of_the_support():
    assert dist.Truncated(dist.Beta(2, 2), -1, 0.5).support.limits == (0, 0.5)
    low, high = dist.Truncated(dist.Binomial(9, 0.5), 0.5, 20).support.limits
    assert list(range(low, high + 1)) == list(range(1, 10))
    assert_array_equal(dist.Ordered(dist.TruncatedNormal([3, 10], low=0)).support.low, [0])


def test_each_member_of_a_truncated_batch_draws_from_its_own_interval(rng):
    ours = dist.TruncatedNormal(low=[-np.inf, 1, 40], high=[0, np.inf, 41])
    values = ours.sample(2000, rng)
    assert (np.abs(values.mean(axis=0) - ours.mean) < 4.5 * np.sqrt(ours.variance / 2000)).all()


def test_flags_choose_between_the_density_and_a_tail():
    base, twin, inf = dist.Gamma(2.5), stats.gamma(2.5), np.inf
    assert_allclose(
        dist.RightCensoredDistribution(base, [0, 1]).log_prob(2), [twin.logpdf(2), twin.logsf(2)]
    )
    assert_allclose(
        dist.LeftCensoredDistribution(base, [0, 1]).log_prob(2), [twin.logpdf(2), twin.logcdf(2)]
    )
    ours = dist.IntervalCensoredDistribution(base, [0, 1, 0, 1, 0, 0], [0, 0, 1, 1, 0, 0])
    inside = twin.cdf(3) - twin.cdf(1)
    assert_allclose(
        np.exp(ours.log_prob([[1, 3], [9, 3], [1, 0], [1, 3], [2, 2], [1, inf]])),
        [inside, twin.cdf(3), twin.sf(1), 1 - inside, twin.pdf(2), twin.sf(1)],
    )


def test_continuous_supports_with_atoms_offer_no_transform():
    assert (
        dist.Censored(dist.Normal(), 0).support.form
        == dist.ZeroInflated(dist.Gamma(2), 0.5).support.form
        == "other"
    )
    assert dist.Censored(dist.Poisson(2), high=4).support.form == "box"


def test_ordered_is_normalised_only_when_the_entries_are_alike(rng):
    alike, unlike = dist.Ordered(dist.Normal([0, 0], 1)), dist.Ordered(dist.Normal([0.5, 0], 1))
    assert alike.is_normalised
    assert not unlike.is_normalised
    assert not dist.Ordered(dist.Flat(), size=3).is_normalised
    for ours, centre in ((alike, 0), (unlike, -0.5)):
        gap = dist.TruncatedNormal(centre, np.sqrt(2), low=0)
        assert stats.kstest(np.diff(ours.sample(4000, rng))[:, 0], gap.cdf).pvalue > 1e-4


def test_a_mixtures_bounds_cover_its_components():
    apart = dist.Mixture([0.5, 0.5], dist.Uniform([0, 5], [1, 6]))
    assert apart.support.limits == (0, 6)
    assert_allclose(apart.log_prob([0.5, 3]), [np.log(0.5), -np.inf])
    assert dist.Mixture([0.5, 0.5], [dist.Beta(2, 2), dist.Pareto(2, 1)]).support.limits == (
        0,
        np.inf,
    )


def test_a_missing_step_is_summed_out(rng):
    ours = dist.HiddenMarkov([0.4, 0.6], TRANSITION, dist.Bernoulli([0.1, 0.7]), 3)
    assert_allclose(
        ours.log_prob([1, np.nan, 0]), np.logaddexp(*ours.log_prob([[1, 0, 0], [1, 1, 0]]))
    )
    vectors = dist.HiddenMarkov(
        [0.4, 0.6], TRANSITION, dist.MultivariateNormal([[0, 0], [2, 2]], np.eye(2)), 3
    )
    values = vectors.sample(random_state=rng)
    values[2] = np.nan
    assert_allclose(
        vectors.log_prob(values), dataclasses.replace(vectors, steps=2).log_prob(values[:2])
    )


def test_drawn_sequences_have_the_chains_dependence(rng):
    ours, n = dist.HiddenMarkov([0.4, 0.6], TRANSITION, dist.Bernoulli([0.1, 0.9]), 3), 10_000
    sequences, counts = np.unique(ours.sample(n, rng), axis=0, return_counts=True)
    assert stats.chisquare(counts, n * np.exp(ours.log_prob(sequences))).pvalue > 1e-4


def test_a_long_sequence_of_outliers_does_not_underflow(check_gradient):
    values = np.r_[np.full(1000, 300.0), np.nan]

    def log_prob(p):
        return dist.HiddenMarkov(
            [0.5, 0.5], [[p[0], 1 - p[0]]] * 2, dist.Normal([0, p[1]]), 1001
        ).log_prob(values)

    assert_allclose(log_prob([0.5, 1]), 1000 * (np.log(0.5) + stats.norm.logpdf(299)))
    check_gradient(log_prob, [0.5, 1])


@pytest.mark.parametrize("first", [0.5, 1])
def test_a_state_that_cannot_be_entered_again_is_never_lost(first, check_gradient):
    values = np.array([100.0, 100, 0, 0, 0])  # the first state falls 5000 nats behind, then wins

    def log_prob(p):
        return dist.HiddenMarkov(
            [first, 1 - first], [[p[0], 1 - p[0]], [0, 1]], dist.Normal([p[1], 100]), 5
        ).log_prob(values)

    assert_allclose(log_prob([0.9, 0]), np.log(first * 0.9**4) + stats.norm.logpdf(values).sum())
    check_gradient(log_prob, [0.9, 0])


def test_an_impossible_sequence_has_no_probability():
    assert (
        dist.HiddenMarkov([1, 0], TRANSITION, dist.Bernoulli([0, 1]), 2).log_prob([1, 1]) == -np.inf
    )


def test_a_multivariate_normal_derives_its_factor_afresh_in_each_copy():
    ours = dist.MultivariateNormal(0, 4 * np.eye(2))
    assert_allclose(ours.scale_tril, 2 * np.eye(2))
    assert_allclose(
        dataclasses.replace(ours, covariance_matrix=9 * np.eye(2)).scale_tril, 3 * np.eye(2)
    )
    assert_allclose(
        dist.MultivariateNormal(precision_matrix=np.eye(2) / 4).scale_tril, 2 * np.eye(2)
    )


def test_batches_of_factors_broadcast_against_rows(rng):
    trils = np.tril(rng.uniform(0.5, 1, (4, 1, 3, 3)))
    rows = rng.normal(size=(2, 1, 5, 3))
    expected = [
        stats.multivariate_normal(cov=tril @ tril.T).logpdf(rows[:, 0]) for tril in trils[:, 0]
    ]
    assert_allclose(
        dist.MultivariateNormal(scale_tril=trils).log_prob(rows), np.stack(expected, axis=1)
    )
