"""VI, Pathfinder, Laplace, MAP, SMC and importance sampling against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import tunbridge as tb
from tunbridge import dist

COVARIANCE, MEAN = np.array([[4, 1.8], [1.8, 1]]), np.array([1.0, -2.0])


def evidence_error(post):
    """The Monte Carlo error of the log evidence, from the effective number of weights."""
    found = post.diagnostics
    if "weight_share" in found:
        return np.sqrt(abs(1 / found["weight_share"] - 1) / found["n_ratios"]) + 1e-4
    return np.sqrt(found.get("n_stages", 1) / found["weight_ess"])


def gaussian():
    tb.sample("x", dist.MultivariateNormal(MEAN, COVARIANCE))


def regression(X, y):
    beta = tb.sample("beta", dist.Normal(0, 3), shape=X.shape[1])
    with tb.minibatch(X, y) as (X, y):
        tb.observe("y", dist.Normal(X @ beta), y)


def regression_case(rng, n):
    X = rng.normal(size=(n, 3)) @ [[1, 0.8, 0], [0, 0.5, 0], [0, 0, 20]]
    y = X @ [1, -1, 0.1] + rng.normal(size=n)
    covariance = np.linalg.inv(X.T @ X + np.eye(3) / 9)
    return (X, y), covariance @ X.T @ y, covariance


@pytest.mark.parametrize("method", ["vi", "laplace", "pathfinder", "smc"])
def test_a_linear_model_and_its_evidence(method, rng, assert_moments):
    (X, y), mean, covariance = regression_case(rng, 50)
    post = tb.infer(regression, (X, y), method=method)
    assert_moments(post["beta"], mean, np.sqrt(np.diag(covariance)), slack=1.5)
    evidence = stats.multivariate_normal(cov=9 * X @ X.T + np.eye(50)).logpdf(y)
    assert abs(post.log_evidence - evidence) < 4.5 * evidence_error(post)
    assert method == "smc" or post.diagnostics["pareto_k"] < 0.7


def test_mean_field_has_the_conditional_variances_and_is_doubted(assert_moments):
    with pytest.warns(tb.FitWarning, match="Pareto k-hat"):
        post = tb.infer(gaussian, method="vi", family="mean-field", draws=10_000)
    assert_moments(post["x"], MEAN, np.sqrt([0.76, 0.19]))
    assert post.log_evidence is None


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_full_rank_reaches_the_optimum_of_a_skewed_target(assert_moments):
    # For the log of Gamma(a), the ELBO peaks at a variance of 1/a and a mean of log(a) - 1/(2a).
    post = tb.infer(lambda: tb.sample("x", dist.Gamma([2, 5])), method="vi")
    a = np.array([2, 5])
    assert_moments(np.log(post["x"]), np.log(a) - 0.5 / a, a**-0.5)


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
@pytest.mark.parametrize("family", ["full-rank", "mean-field"])
def test_minibatches_stand_for_all_the_rows(family, rng):
    args, mean, covariance = regression_case(rng, 50_000)
    draws = tb.infer(regression, args, method="vi", batch_size=250, family=family)["beta"]
    sd = np.sqrt(np.diag(covariance))
    assert (abs(draws.mean((0, 1)) - mean) < 0.3 * sd).all()
    expected = sd if family == "full-rank" else np.diag(np.linalg.inv(covariance)) ** -0.5
    assert_allclose(draws.std((0, 1)), expected, rtol=0.1)
    with pytest.raises(tb.InputError, match=r"tb\.minibatch"):
        tb.infer(gaussian, method="vi", batch_size=10)


def test_map_is_the_mode_as_written(rng):
    y = rng.gamma(3, 2e6, 40)

    def program():
        shape, scale = tb.sample("shape", dist.HalfFlat()), tb.sample("scale", dist.HalfFlat())
        tb.observe("y", dist.Gamma(shape, 1 / scale), y)
        tb.sample("p", dist.Beta(3, 2))

    post, (shape, _, scale) = tb.infer(program, method="map"), stats.gamma.fit(y, floc=0)
    assert_allclose([post[name].item() for name in post], [shape, scale, 2 / 3], rtol=1e-4)


def test_map_says_when_there_is_no_mode(schools):
    with pytest.warns(tb.FitWarning, match="no mode"):
        tb.infer(*schools, method="map")


def test_laplace_names_a_flat_direction():
    def program():
        tb.sample("a", dist.Normal()), tb.sample("b", dist.Flat())

    with pytest.raises(tb.InputError, match="no peak in 'b'"):
        tb.infer(program, method="laplace")


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_laplace_finds_the_mode_of_the_marginal_in_a_hierarchy(schools):
    program, (sigma, y) = schools

    def marginal(point):
        mu, tau = point[0], np.exp(point[1])
        terms = stats.norm(mu, np.hypot(sigma, tau)).logpdf(y).sum() + stats.norm(0, 5).logpdf(mu)
        return -(terms + stats.halfcauchy(0, 5).logpdf(tau) + point[1])

    logs = np.log(tb.infer(program, (sigma, y), method="laplace")["tau"])
    assert abs(logs.mean() - optimize.minimize(marginal, [0, 0]).x[1]) < 4.5 * logs.std() / np.sqrt(
        logs.size
    )


@pytest.mark.parametrize("method", ["smc", "importance"])
def test_the_evidence_of_eight_schools(method, schools, assert_moments):
    post = tb.infer(*schools, method=method)
    assert abs(post.log_evidence + 31.31135) < 4.5 * evidence_error(post)
    assert_moments(post["mu"], 4.39682, 3.31770, slack=1.5)
    assert_moments(post["tau"], 3.59771, slack=1.5)


def test_smc_passes_through_the_funnel_of_a_vague_regression(rng):
    X = rng.normal(size=(100, 5))
    y = X @ np.ones(5) + 0.2 * rng.normal(size=100)

    def program():
        beta, sigma = (
            tb.sample("beta", dist.Normal(0, 10), shape=5),
            tb.sample("sigma", dist.HalfNormal(10)),
        )
        tb.observe("y", dist.Normal(X @ beta, sigma), y)

    grid = np.linspace(0.1, 0.4, 61)
    terms = [
        stats.multivariate_normal(cov=100 * X @ X.T + s**2 * np.eye(100)).logpdf(y) for s in grid
    ]
    evidence = special.logsumexp(terms + stats.halfnorm(0, 10).logpdf(grid), b=grid[1] - grid[0])
    post = tb.infer(program, method="smc")
    assert abs(post.log_evidence - evidence) < 4.5 * evidence_error(post)


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_minibatches_find_the_scale_of_a_hierarchy(rng):
    groups, effects = rng.integers(150, size=20_000), rng.normal(size=150)

    def program(groups, y):
        effect = tb.sample(
            "effect", dist.Normal(0, tb.sample("scale", dist.HalfNormal(2))), shape=150
        )
        with tb.minibatch(groups, y) as (groups, y):
            tb.observe("y", dist.Normal(effect[groups]), y)

    post = tb.infer(program, (groups, rng.normal(effects[groups])), method="vi", batch_size=200)
    assert_allclose(post["scale"].mean(), np.sqrt(np.mean(effects**2)), atol=0.05)


def test_pathfinder_weighs_the_modes_that_it_finds(assert_moments):
    prior = dist.Mixture([0.8, 0.2], dist.Normal([-6, 6], 1))
    assert_moments(
        tb.infer(lambda: tb.sample("x", prior), method="pathfinder", paths=16)["x"] < 0, 0.8
    )


def test_an_approximation_keeps_no_impossible_draw():
    def program():
        tb.factor("bound", np.where(tb.sample("x", dist.Normal()) > -2, 0, -np.inf))

    assert tb.infer(program, method="laplace")["x"].min() > -2
    with pytest.raises(tb.InputError, match="'bound' takes a log weight"):
        tb.infer(lambda: tb.factor("bound", tb.sample("x", dist.Normal()) > -2))


def test_smc_weighs_separate_modes():
    def program():
        x = tb.sample("x", dist.Normal(1, 4))
        tb.observe("y", dist.Normal(abs(x), 0.1), 5.0)

    post, weights = tb.infer(program, method="smc"), stats.norm(1, np.hypot(4, 0.1)).pdf([-5, 5])
    error = 0.5 * np.sqrt(post.diagnostics["n_stages"] / post.diagnostics["weight_ess"])
    assert abs((post["x"] > 0).mean() - weights[1] / weights.sum()) < 4.5 * error


def test_evidence_is_refused_under_an_improper_prior():
    def program():
        tb.observe("y", dist.Normal(tb.sample("mu", dist.Flat())), 1.0)

    assert tb.infer(program, method="laplace").log_evidence is None
    with pytest.raises(tb.InputError, match="'mu' must be drawn from its prior"):
        tb.infer(program, method="smc")
