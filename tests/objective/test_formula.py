"""Bayes' formula, and its inverse."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import tunbridge as tb
from tunbridge import dist
from tunbridge.objective import ibf_sample, inverse_bayes, update

LINKAGE = {
    (125, 18, 20, 34): (0.6268215, 0.6228061, 0.0509404),
    (14, 0, 1, 5): (0.9034401, 0.8311240, 0.1079404),
}
forms = pytest.mark.parametrize("form", ["pointwise", "integral"])


@pytest.mark.parametrize(
    ("prior", "data", "details", "likelihood"),
    [
        (dist.Beta(2, 3), [1, 0, 1], {}, dist.Bernoulli),
        (dist.Beta(2, 3), [4, 0], {"trials": [9, 2]}, lambda p: dist.Binomial([9, 2], p)),
        (dist.Gamma(2, 3), [4, 0], {"exposure": [2, 0.5]}, lambda r: dist.Poisson([2 * r, r / 2])),
        (dist.Gamma(2, 3), [0.4, 2], {"likelihood": "exponential"}, dist.Exponential),
        (dist.Gamma(2, 3), [0, 0], {"likelihood": "exponential"}, dist.Exponential),
        (dist.Normal(1, 2), [0.4, 3], {"sigma": 0.7}, lambda mean: dist.Normal(mean, 0.7)),
    ],
)
def test_updates_against_quadrature(prior, data, details, likelihood):
    def joint(theta):
        return np.exp(prior.log_prob(theta) + likelihood(theta).log_prob(data).sum())

    found, evidence = (
        update(prior, data, **details),
        integrate.quad(joint, *prior.support.limits)[0],
    )
    assert_allclose(found.log_evidence, np.log(evidence), rtol=1e-6)
    assert_allclose(found.posterior.log_prob(0.6), np.log(joint(0.6) / evidence), rtol=1e-6)


@pytest.mark.parametrize(
    ("prior", "data", "details"),
    [
        (dist.Beta(2, 3), [1, 0, 1], {}),
        (dist.Gamma(2, 3), [1, 0, 4], {}),
        (dist.Gamma(2, 3), [1, 0.2, 4], {"likelihood": "exponential"}),
        (dist.Normal(1, 2), [1, 0.2, 4], {"sigma": 0.7}),
        (dist.Dirichlet([1, 2, 3]), [1, 0, 2], {}),
        (dist.NormalInverseGamma(1, 2, 3, 4), [1, 0.2, 4], {}),
        (dist.NormalInverseWishart([0, 1], 2, 4, [[2, 1], [1, 3]]), [[1, 2], [0, -1], [3, 3]], {}),
    ],
)
def test_the_predictive_is_a_ratio_of_evidences(prior, data, details):
    early, whole = update(prior, data[:2], **details), update(prior, data, **details)
    assert_allclose(early.predictive.log_prob(data[2]), whole.log_evidence - early.log_evidence)
    gap = np.full(np.shape(data[:1]), np.nan)
    assert_allclose(early.update(np.concatenate([gap, data[2:]])).log_evidence, whole.log_evidence)
    twice = update(prior, data, weights=[2, 1, 0], **details).log_evidence
    assert_allclose(twice, update(prior, [data[0], *data[:2]], **details).log_evidence)


def test_rows_of_counts():
    found = update(dist.Dirichlet([1, 2, 3]), [[2, 0, 1], [1, 4, 0]])
    first = stats.dirichlet_multinomial.logpmf([2, 0, 1], [1, 2, 3], 3)
    assert_allclose(
        found.log_evidence, first + stats.dirichlet_multinomial.logpmf([1, 4, 0], [3, 2, 4], 5)
    )
    assert_allclose(found.predict(trials=13).mean, [4, 6, 4] * np.array(13 / 14))


def test_an_improper_prior_gives_a_posterior_but_no_evidence():
    x = 1.7e9 + np.array([0.0, 1, 2, 3, 4])
    found = update(dist.NormalInverseGamma(0, 0, 0, 0), x)
    mean = found.marginals["mean"]
    assert_allclose([mean.loc - 1.7e9, mean.scale**2], [2, 2 / 5])
    for result in (found, found.update(x)):
        with pytest.raises(tb.InputError, match="improper prior gives no evidence"):
            result.log_evidence  # noqa: B018


@forms
def test_tables_give_back_their_joint(form, rng):
    joint = rng.dirichlet(np.ones(12)).reshape(3, 4)
    of_x, of_y = joint / joint.sum(axis=0), joint / joint.sum(axis=1, keepdims=True)
    for table in (of_x.T, of_x):
        found = inverse_bayes(table, of_y, form=form)
        assert_allclose(found.joint, joint)
        assert_allclose([*found.x, *found.y], [*joint.sum(axis=1), *joint.sum(axis=0)])
    with pytest.raises(tb.InputError, match="incompatible"):
        inverse_bayes(of_x.T, of_y[::-1], form=form)


def test_frames_are_matched_by_their_labels():
    joint = pd.DataFrame([[0.1, 0.2, 0.1], [0.3, 0.05, 0.25]], ["ill", "well"], [7, 8, 9])
    of_x, of_y = joint / joint.sum(), joint.div(joint.sum(axis=1), axis=0)
    for tables in (
        (of_x.T, of_y.iloc[::-1, [1, 2, 0]]),
        (of_x, of_y.iloc[::-1].T),
        (of_x.to_numpy(), of_y),
    ):
        found = inverse_bayes(*tables)
        assert_allclose(found.joint, joint)
        assert [*found.x_values, *found.y_values] == ["ill", "well", 7, 8, 9]
    with pytest.raises(tb.InputError, match="x is 'ill', 'well' in x_given_y, but 'sick'"):
        inverse_bayes(of_x, of_y.rename({"ill": "sick"}))
    with pytest.raises(tb.InputError, match=r"incompatible.*At x = (ill|well), y = [789],"):
        inverse_bayes(of_x, of_y.set_axis(["well", "ill"]))


def test_impossible_pairs():
    joint = np.array([[1, 2, 0, 0], [0, 3, 1, 0], [0, 0, 2, 1]]) / 10
    of_x, of_y = (joint / joint.sum(axis=0)).T, joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(inverse_bayes(of_x, of_y).joint, joint)
    with pytest.raises(tb.InputError, match="every pair"):
        inverse_bayes(of_x, of_y, form="integral")
    with pytest.raises(tb.InputError, match="separate blocks"):
        inverse_bayes(np.eye(2), np.eye(2))
    with pytest.raises(tb.InputError, match="incompatible"):
        inverse_bayes([[1, 0], [0.5, 0.5]], [[0.5, 0.5], [0.5, 0.5]])


@forms
def test_normal_conditionals(form):
    grid = np.linspace(-9, 9, 301)

    def given(value, slope=0.6):
        return dist.Normal(slope * value, 0.8)

    assert_allclose(
        inverse_bayes(given, given, grid, grid, form=form).x, stats.norm.pdf(grid), atol=1e-7
    )
    with pytest.raises(tb.InputError, match="incompatible"):
        inverse_bayes(given, lambda x: given(x, 0.2), grid, grid, form=form)


def test_compatible_conditionals_with_no_proper_joint():
    grid = np.geomspace(1e-6, 1e3, 600)
    with pytest.raises(tb.InputError, match="no proper joint"):
        inverse_bayes(dist.Exponential, dist.Exponential, grid, grid)


def linkage(counts):
    a, b, c, d = counts
    return lambda z: dist.Beta(z + d + 1, b + c + 1), lambda t: dist.Binomial(a, t / (2 + t))


@forms
@pytest.mark.parametrize("counts", LINKAGE)
def test_linkage_by_the_formula(form, counts):
    grid = np.linspace(0, 1, 2001)
    density = inverse_bayes(*linkage(counts), x=grid, form=form).x
    mean, square = (np.trapezoid(density * grid**k, grid) for k in (1, 2))
    assert_allclose([mean, np.sqrt(square - mean**2)], LINKAGE[counts][1:], atol=3e-6)


@pytest.mark.parametrize("counts", LINKAGE)
@pytest.mark.parametrize("proposals", [None, 200_000])
def test_linkage_by_the_sampler(counts, proposals, assert_moments):
    post = ibf_sample(*linkage(counts), 0.1, draws=10_000, proposals=proposals, random_state=0)
    assert_moments(post["theta"], *LINKAGE[counts][1:])
    assert post.diagnostics["exact"] == (proposals is None)
    assert_allclose(post.diagnostics["mode"], LINKAGE[counts][0], atol=0.01 if proposals else 1e-7)


def test_the_sampler_on_censored_waits(assert_moments):
    # Twelve waits took 20 in all, and three more were still going at 2.
    def rate_given(excesses):
        return dist.Gamma(1 + 15, 1 + 26 + excesses.sum())

    post = ibf_sample(
        rate_given, lambda rate: dist.Exponential([rate] * 3), 5, draws=1000, random_state=0
    )
    assert_moments(post["theta"], 13 / 27, 13**0.5 / 27)
    assert post["missing"].shape == (1, 1000, 3)


def test_the_sampler_refuses_incompatible_conditionals():
    with pytest.raises(tb.InputError, match="incompatible"):
        ibf_sample(linkage((14, 0, 1, 5))[0], lambda t: dist.Binomial(14, t), 0.5)


def test_one_row_of_counts_is_not_taken_for_outcomes():
    prior = dist.Dirichlet([1, 1, 1])
    assert_allclose(update(prior, [2, 0, 1], "multinomial").posterior.concentration, [3, 1, 2])
    with pytest.raises(tb.InputError, match="as rows"):
        update(prior, [2, 0, 1], trials=3)
