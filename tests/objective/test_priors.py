import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import tunbridge as tb
from tunbridge import dist
from tunbridge.objective import Tabulated, jeffreys_prior, reference_prior

X = np.array([[1, -1.0], [1, 0.5], [1, 2], [1, 3]])
COVARIANCE = np.array([[2, 0.6], [0.6, 1]])


def trigamma(x):
    return special.polygamma(1, x)


def logistic_information(beta):
    chance = special.expit(X @ beta)
    return X.T * (chance * (1 - chance)) @ X


@pytest.mark.parametrize(
    ("likelihood", "theta", "expected"),
    [
        (dist.Poisson, 3.0, 1 / 3),
        (dist.Exponential, 3.0, 1 / 9),
        (lambda p: dist.Binomial(7, p), 0.2, 7 / 0.16),
        (lambda t: dist.Poisson(np.exp(t)), -1.0, np.exp(-1)),
        (lambda b: dist.Laplace(0, b), 2.0, 1 / 4),
        (lambda t: dist.Categorical([(2 + t) / 4, (2 - 2 * t) / 4, t / 4]), 0.5, 0.1 + 1 + 0.5),
        (lambda mu, sd: dist.Normal(mu, sd), [5, 2.0], np.diag([1 / 4, 2 / 4])),
        (lambda b: dist.Bernoulli(logits=X @ b), [0.3, -1], logistic_information([0.3, -1])),
        (lambda m: dist.MultivariateNormal(m[:2], COVARIANCE), [1, 2], np.linalg.inv(COVARIANCE)),
        (lambda r: dist.MultivariateNormal(0, [[1, r], [r, 1]]), 0.6, 1.36 / 0.64**2),
        (lambda t: dist.Cauchy(t[0], t[1]), [1e4, 0.1], np.eye(2) * 50),
        (lambda a, b: dist.Gamma(a, b), [0.3, 2], [[trigamma(0.3), -0.5], [-0.5, 0.3 / 4]]),
        (lambda a: dist.Beta(a, 2), 1.5, trigamma(1.5) - trigamma(3.5)),
        (dist.Geometric, 0.3, 1 / (0.09 * 0.7)),
        (lambda m: dist.NegativeBinomial2(m, 2), 3000.0, 1 / (3000 + 3000**2 / 2)),
        (lambda r: dist.Censored(dist.Exponential(r), high=1), 2.0, (1 - np.exp(-2)) / 4),
        (lambda m: dist.VonMises(m, 2), 0.5, 2 * special.i1(2) / special.i0(2)),
    ],
)
def test_fisher_information_against_closed_forms(likelihood, theta, expected):
    found = jeffreys_prior(likelihood).information(theta)
    assert_allclose(found, np.atleast_2d(expected), rtol=2e-4, atol=1e-6 * found.max())


def test_vectors_without_a_closed_form_use_fixed_draws():
    alpha = np.array([1.0, 2, 3])
    found = jeffreys_prior(dist.Dirichlet, size=3).information(alpha)
    # A squared score has a relative spread below 3, over 20,000 draws.
    assert_allclose(found, np.diag(trigamma(alpha)) - trigamma(6), rtol=0.1, atol=0.02)


def test_the_check_values():
    prior, points = jeffreys_prior(dist.Bernoulli), np.array([0.01, 0.3, 0.9])
    assert prior.is_normalised
    assert_allclose(prior.log_prob(points), stats.beta(0.5, 0.5).logpdf(points), atol=1e-5)
    assert stats.kstest(prior.sample(5000, 0), stats.beta(0.5, 0.5).cdf).pvalue > 1e-4
    assert prior.log_prob(1.2) == -np.inf
    assert_allclose(jeffreys_prior(dist.Poisson).log_prob(points), -np.log(points) / 2)
    both = jeffreys_prior(lambda t: dist.Normal(t[0], t[1]))
    assert_allclose(np.diff(both.log_prob([[0, 1], [7, 3]])), -2 * np.log(3))
    assert_allclose(both.support.limits, [[-np.inf, 0], [np.inf, np.inf]])


def test_the_slope_is_right_where_nodes_move():
    prior = jeffreys_prior(lambda a: dist.Gamma(a, 1))
    with jax.enable_x64():
        slope = jax.jit(jax.grad(prior.log_prob))(2.5)
    assert_allclose(slope, special.polygamma(2, 2.5) / trigamma(2.5) / 2, rtol=1e-6)


def test_in_a_program_an_improper_prior_gives_a_posterior_but_no_evidence(assert_moments):
    def model(counts):
        rate = tb.sample("rate", jeffreys_prior(dist.Poisson))
        tb.observe("counts", dist.Poisson(rate), counts)

    counts = np.array([3, 1, 4, 1, 5])
    assert_moments(tb.infer(model, (counts,), random_state=0)["rate"], 14.5 / 5, 14.5**0.5 / 5)
    assert tb.infer(model, (counts,), method="laplace", random_state=0).log_evidence is None
    with pytest.raises(tb.InputError, match="improper"):
        tb.infer(model, (counts,), method="smc")


def test_in_a_program_a_proper_prior_gives_evidence():
    prior = jeffreys_prior(dist.Bernoulli)

    def model():
        tb.observe("heads", dist.Binomial(10, tb.sample("p", prior)), 7)

    post = tb.infer(model, method="importance", random_state=0)
    error = 4.5 / np.sqrt(post.diagnostics["weight_ess"])
    assert abs(post.log_evidence - stats.betabinom(10, 0.5, 0.5).logpmf(7)) < error


def test_in_a_program_by_quadrature(assert_moments):
    prior = jeffreys_prior(dist.Geometric)

    def model():
        tb.observe("waits", dist.Geometric(tb.sample("p", prior)), np.array([2, 0, 5, 3]))

    exact = stats.beta(4, 10.5)
    post = tb.infer(model, chains=2, draws=600, random_state=0)
    assert_moments(post["p"], exact.mean(), exact.std())


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda t: dist.Uniform(0, t), "reference_prior"),
        (lambda a, b: dist.Normal(a + b, 1), "singular"),
        (lambda t: t, "tb.dist"),
    ],
)
def test_likelihoods_without_a_jeffreys_prior(likelihood, message):
    with pytest.raises(tb.InputError, match=message):
        jeffreys_prior(likelihood)


@pytest.mark.parametrize(
    ("likelihood", "grid", "exact"),
    [
        (lambda t: dist.Uniform(t, t**2), [2, 3], [1, 0.474833]),
        (lambda t: dist.Uniform(0, t), [1, 50], [1, 1 / 50]),
        (lambda sd: dist.Normal(0, sd), [1e-4, 1, 8], [1e4, 1, 1 / 8]),
        (dist.Poisson, [0.5, 2, 200], [2, 1, 0.1]),
        (dist.Bernoulli, [0.02, 0.5, 0.9], stats.beta(0.5, 0.5).pdf([0.02, 0.5, 0.9])),
    ],
)
def test_reference_priors(likelihood, grid, exact):
    found = reference_prior(likelihood, grid).density
    assert_allclose(found / found[0], np.divide(exact, exact[0]), rtol=0.025)


def test_a_table_is_a_density_that_a_program_can_use(assert_moments, tmp_path):
    tb.save(Tabulated([0, 1, 1.5, 4], [0, 3, 3, -2]), tmp_path / "prior.tb")
    prior = tb.load(tmp_path / "prior.tb")

    def moment(k):
        return integrate.quad(lambda x: x**k * np.exp(prior.log_prob(x)), 0, 4, points=[1, 1.5])[0]

    assert_allclose(moment(0), 1)
    for draws in (
        prior.sample((1, 20_000), 0),
        tb.infer(lambda: tb.sample("x", prior), random_state=0)["x"],
    ):
        assert_moments(draws, moment(1), np.sqrt(moment(2) - moment(1) ** 2))


@pytest.mark.parametrize(("centre", "unit"), [(500, 1), (0, 1e4)])
def test_a_prior_that_is_narrow_or_far_from_zero_is_normalised(centre, unit):
    prior = jeffreys_prior(lambda t: dist.Bernoulli(logits=(t - centre) * unit))
    assert_allclose(np.exp(prior.log_prob(centre)), unit / 2 / np.pi, rtol=1e-3)


def test_bounds_wider_than_the_likelihood_allows():
    prior = jeffreys_prior(dist.Bernoulli, low=-1, high=2)
    assert_allclose(np.exp(prior.log_prob(0.5)), 2 / np.pi, rtol=1e-4)


def test_the_prior_of_degrees_of_freedom_is_improper():
    prior = jeffreys_prior(lambda df: dist.StudentT(df, 0, 1))
    assert not prior.is_normalised
    exact = (trigamma(0.5) - trigamma(1)) / 4 - 6 / 16
    assert_allclose(prior.information(1.0), [[exact]], rtol=5e-3)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda a, b: dist.Categorical(np.array([a, b, 1 - a - b])), "depends on the others"),
        (lambda t: dist.Poisson(math.exp(t)), "cannot be differentiated"),
        (dist.Poisson(1.0), "must be a function"),
    ],
)
def test_likelihoods_that_cannot_work(likelihood, message):
    with pytest.raises(tb.InputError, match=message):
        jeffreys_prior(likelihood)
