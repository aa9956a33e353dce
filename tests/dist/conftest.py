"""The table of cases that every contract runs over."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest
from scipy import special, stats

from tunbridge import dist

COVARIANCE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 1.5]])
TRIL, PRECISION = np.linalg.cholesky(COVARIANCE), np.linalg.inv(COVARIANCE)
CENTRE = np.array([1.0, -1.0, 0.5])
CHANCES = np.array([0.2, 0.5, 0.3])
TRANSITION = np.array([[0.8, 0.2], [0.3, 0.7]])
CUTPOINTS = np.array([-1.0, 0.2, 1.5])


class Case(NamedTuple):
    ours: dist.Distribution
    reference: Callable[[Any], float]
    """The log density of one value, worked out without Tunbridge."""
    outside: Any


def like(twin):
    return twin.logpmf if hasattr(twin, "logpmf") else twin.logpdf


def table(chances):
    return lambda k: np.log(chances[k])


def cut(twin, low, high):
    before = low - 1 if hasattr(twin, "logpmf") else low
    return lambda x: like(twin)(x) - np.log(twin.sf(before) - twin.sf(high))


def clipped(twin, low, high):
    before = high - 1 if hasattr(twin, "logpmf") else high
    return lambda x: (
        twin.logcdf(low) if x == low else twin.logsf(before) if x == high else like(twin)(x)
    )


def mixed(weights, twins):
    return lambda x: special.logsumexp([like(twin)(x) for twin in twins], b=weights)


def inflated(gate, twin):
    return lambda k: np.log(gate * (k == 0) + (1 - gate) * twin.pmf(k))


def over_paths(start, transition, log_emission):
    def log_prob(values):
        terms = []
        for path in map(np.array, product(range(len(start)), repeat=len(values))):
            chance = start[path[0]] * transition[path[:-1], path[1:]].prod()
            terms.append(np.log(chance) + log_emission(path, values).sum())
        return special.logsumexp(terms)

    return log_prob


def lkj(matrix):
    """LKJ(3, 2): on a vine the partial correlations are independent, and beta on (-1, 1)."""
    a, b, c = matrix[1, 0], matrix[2, 0], matrix[2, 1]
    stretch = np.sqrt((1 - a**2) * (1 - b**2))
    first, second = stats.beta(2.5, 2.5, -1, 2), stats.beta(2, 2, -1, 2)
    return first.logpdf([a, b]).sum() + second.logpdf((c - a * b) / stretch) - np.log(stretch)


normal, gamma, poisson = stats.norm(1, 2), stats.gamma(2.5, scale=0.5), stats.poisson(3.5)
weibull, vector = stats.weibull_min(1.7, scale=2), stats.multivariate_normal(CENTRE, COVARIANCE)
far, rising = [np.inf, 0, 0], np.linspace(0, 1, 4)[:, None] + [0, 3]

CASES = {
    "Normal": Case(dist.Normal(1, 2), like(normal), np.inf),
    "LogNormal": Case(dist.LogNormal(0.2, 0.4), like(stats.lognorm(0.4, scale=np.exp(0.2))), -1),
    "HalfNormal": Case(dist.HalfNormal(2), like(stats.halfnorm(0, 2)), -1),
    "Cauchy": Case(dist.Cauchy(1, 2), like(stats.cauchy(1, 2)), np.inf),
    "HalfCauchy": Case(dist.HalfCauchy(2), like(stats.halfcauchy(0, 2)), -1),
    "StudentT": Case(dist.StudentT(10, 1, 2), like(stats.t(10, 1, 2)), np.inf),
    "HalfStudentT": Case(dist.HalfStudentT(9, 2), cut(stats.t(9, 0, 2), 0, np.inf), -1),
    "Laplace": Case(dist.Laplace(1, 2), like(stats.laplace(1, 2)), np.inf),
    "Logistic": Case(dist.Logistic(1, 2), like(stats.logistic(1, 2)), np.inf),
    "Gumbel": Case(dist.Gumbel(1, 2), like(stats.gumbel_r(1, 2)), -np.inf),
    "Exponential": Case(dist.Exponential(2), like(stats.expon(0, 0.5)), -1),
    "Weibull": Case(dist.Weibull(2, 1.7), like(weibull), -1),
    "Pareto": Case(dist.Pareto(2, 9), like(stats.pareto(9, scale=2)), 1.9),
    "Lomax": Case(dist.Lomax(2, 9), like(stats.lomax(9, scale=2)), -1),
    "Gamma": Case(dist.Gamma(2.5, 2), like(gamma), -1),
    "InverseGamma": Case(dist.InverseGamma(9, 2), like(stats.invgamma(9, scale=2)), 0),
    "Chi2": Case(dist.Chi2(4), like(stats.chi2(4)), -1),
    "Beta": Case(dist.Beta(2, 5), like(stats.beta(2, 5)), 1.5),
    "BetaProportion": Case(dist.BetaProportion(0.3, 8), like(stats.beta(2.4, 5.6)), 1.5),
    "Uniform": Case(dist.Uniform(-1, 3), like(stats.uniform(-1, 4)), 3.1),
    "VonMises": Case(dist.VonMises(2.5, 3), like(stats.vonmises(3, 2.5)), 4),
    "Bernoulli": Case(dist.Bernoulli(0.3), like(stats.bernoulli(0.3)), 2),
    "Bernoulli logits": Case(dist.Bernoulli(logits=np.log(3)), like(stats.bernoulli(0.75)), 0.5),
    "Binomial": Case(dist.Binomial(9, 0.3), like(stats.binom(9, 0.3)), 10),
    "Binomial logits": Case(dist.Binomial(9, logits=0), like(stats.binom(9, 0.5)), -1),
    "BetaBinomial": Case(dist.BetaBinomial(2, 3, 9), like(stats.betabinom(9, 2, 3)), 10),
    "Categorical": Case(dist.Categorical(CHANCES), table(CHANCES), 3),
    "Categorical logits": Case(dist.Categorical(logits=np.log(CHANCES) + 7), table(CHANCES), -1),
    "OrderedLogistic": Case(
        dist.OrderedLogistic(0.4, CUTPOINTS),
        table(np.diff([0, *special.expit(CUTPOINTS - 0.4), 1])),
        4,
    ),
    "DiscreteUniform": Case(dist.DiscreteUniform(-2, 4), like(stats.randint(-2, 5)), 5),
    "Poisson": Case(dist.Poisson(3.5), like(poisson), 1.5),
    "Geometric": Case(dist.Geometric(0.3), like(stats.geom(0.3, -1)), -1),
    "NegativeBinomial": Case(dist.NegativeBinomial(2.5, 0.6), like(stats.nbinom(2.5, 0.4)), -1),
    "NegativeBinomial2": Case(dist.NegativeBinomial2(6, 2), like(stats.nbinom(2, 0.25)), 0.5),
    "Multinomial": Case(
        dist.Multinomial(6, CHANCES), like(stats.multinomial(6, CHANCES)), [1, 1, 1]
    ),
    "Dirichlet": Case(dist.Dirichlet([2, 3, 4]), like(stats.dirichlet([2, 3, 4])), [0.5, 0.5, 0.5]),
    "DirichletMultinomial": Case(
        dist.DirichletMultinomial([2, 3, 4], 6),
        like(stats.dirichlet_multinomial([2, 3, 4], 6)),
        [1, 1, 1],
    ),
    "MultivariateNormal": Case(dist.MultivariateNormal(CENTRE, COVARIANCE), like(vector), far),
    "MultivariateNormal precision": Case(
        dist.MultivariateNormal(CENTRE, precision_matrix=PRECISION), like(vector), far
    ),
    "MultivariateNormal factor": Case(
        dist.MultivariateNormal(scale_tril=TRIL), lambda x: vector.logpdf(x + CENTRE), far
    ),
    "MultivariateStudentT": Case(
        dist.MultivariateStudentT(10, CENTRE, TRIL),
        like(stats.multivariate_t(CENTRE, COVARIANCE, 10)),
        far,
    ),
    "GaussianRandomWalk": Case(
        dist.GaussianRandomWalk(2, 3),
        like(stats.multivariate_normal(cov=4 * np.tri(3) @ np.tri(3).T)),
        far,
    ),
    "Wishart": Case(
        dist.Wishart(5.5, COVARIANCE), like(stats.wishart(5.5, COVARIANCE)), -np.eye(3)
    ),
    "Wishart rate": Case(
        dist.Wishart(5.5, rate_matrix=PRECISION), like(stats.wishart(5.5, COVARIANCE)), TRIL
    ),
    "InverseWishart": Case(
        dist.InverseWishart(20, scale_tril=TRIL), like(stats.invwishart(20, COVARIANCE)), -np.eye(3)
    ),
    "LKJ": Case(dist.LKJ(3, 2), lkj, COVARIANCE),
    "LKJCholesky": Case(dist.LKJCholesky(3, 2), lambda x: lkj(x @ x.T) + np.log(x[1, 1]), TRIL),
    "TruncatedNormal": Case(dist.TruncatedNormal(1, 2, low=0, high=4), cut(normal, 0, 4), -0.1),
    "TruncatedNormal far": Case(dist.TruncatedNormal(1, 2, low=11), cut(normal, 11, np.inf), 10),
    "TruncatedCauchy": Case(
        dist.TruncatedCauchy(1, 2, high=0), cut(stats.cauchy(1, 2), -np.inf, 0), 1
    ),
    "Truncated Poisson": Case(
        dist.TruncatedDistribution(dist.Poisson(3.5), 1, 6), cut(poisson, 1, 6), 0
    ),
    "Censored": Case(dist.Censored(dist.Weibull(2, 1.7), 1, 3), clipped(weibull, 1, 3), 3.5),
    "Censored Binomial": Case(
        dist.Censored(dist.Binomial(9, 0.3), 1, 4), clipped(stats.binom(9, 0.3), 1, 4), 0
    ),
    "LeftCensored": Case(
        dist.LeftCensoredDistribution(dist.Normal(1, 2), True), normal.logcdf, np.inf
    ),
    "RightCensored": Case(
        dist.RightCensoredDistribution(dist.Weibull(2, 1.7), True), weibull.logsf, -1
    ),
    "IntervalCensored": Case(
        dist.IntervalCensoredDistribution(dist.Normal(1, 2), 0, 0),
        lambda x: normal.logpdf(x[0]),
        [2, 1],
    ),
    "ZeroInflatedPoisson": Case(dist.ZeroInflatedPoisson(0.2, 3.5), inflated(0.2, poisson), -1),
    "ZeroInflatedNegativeBinomial2": Case(
        dist.ZeroInflatedNegativeBinomial2(6, 2, gate_logits=0),
        inflated(0.5, stats.nbinom(2, 0.25)),
        -1,
    ),
    "ZeroInflated gap": Case(
        dist.ZeroInflatedDistribution(dist.DiscreteUniform(2, 4), 0.2),
        inflated(0.2, stats.randint(2, 5)),
        1,
    ),
    "ZeroInflated Weibull": Case(
        dist.ZeroInflated(dist.Weibull(2, 1.7), 0.2),
        lambda x: np.log(0.8 * weibull.pdf(x) if x else 0.2),
        -1,
    ),
    "Ordered": Case(
        dist.Ordered(dist.Normal(1, 2), size=3),
        lambda x: normal.logpdf(x).sum() + np.log(6),
        [0, 2, 1],
    ),
    "Ordered unlike": Case(
        dist.Ordered(dist.TruncatedNormal([1, 2], 1, low=0)),
        lambda x: cut(stats.norm([1, 2]), 0, np.inf)(x).sum(),
        [-1, 1],
    ),
    "Mixture": Case(
        dist.Mixture(CHANCES, dist.Normal(CENTRE, 2)),
        mixed(CHANCES, [stats.norm(m, 2) for m in CENTRE]),
        np.inf,
    ),
    "Mixture of many": Case(
        dist.Mixture([0.2] * 5, dist.Uniform(np.arange(5), 6)),
        mixed(0.2, [stats.uniform(k, 6 - k) for k in range(5)]),
        -1,
    ),
    "Mixture of a list": Case(
        dist.Mixture([0.4, 0.6], [dist.Normal(1, 2), dist.Weibull(2, 1.7)]),
        mixed([0.4, 0.6], [normal, weibull]),
        np.inf,
    ),
    "Mixture of vectors": Case(
        dist.Mixture(
            dist.Categorical(logits=[0, 0]), dist.MultivariateNormal([CENTRE, -CENTRE], COVARIANCE)
        ),
        mixed(0.5, [vector, stats.multivariate_normal(-CENTRE, COVARIANCE)]),
        far,
    ),
    "HiddenMarkov": Case(
        dist.HiddenMarkov([0.4, 0.6], TRANSITION, dist.Normal(rising, 2), 4),
        over_paths(
            [0.4, 0.6], TRANSITION, lambda path, x: stats.norm.logpdf(x, rising[range(4), path], 2)
        ),
        [np.inf, 0, 0, 0],
    ),
    "HiddenMarkov of symbols": Case(
        dist.HiddenMarkov([0.4, 0.6], TRANSITION, dist.Categorical([CHANCES, CHANCES[::-1]]), 3),
        over_paths(
            [0.4, 0.6], TRANSITION, lambda path, x: np.log([CHANCES, CHANCES[::-1]])[path, x]
        ),
        [0, 3, 0],
    ),
}
WITHOUT_TAILS = {"VonMises", "LeftCensored", "RightCensored"}


@pytest.fixture
def cases():
    return CASES


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(
    params=[
        name for name in CASES if not CASES[name].ours.event_shape and name not in WITHOUT_TAILS
    ]
)
def scalar(request):
    """Each case that has a distribution function."""
    return CASES[request.param].ours


@pytest.fixture
def differentiate():
    """The value and gradient of a function under JAX, compiled for a single call."""

    def run(function, point):
        with jax.enable_x64():
            point = np.asarray(point, float)
            traced = jax.jit(jax.value_and_grad(function)).lower(point)
            compiled = traced.compile({"xla_backend_optimization_level": 0})
            return tuple(map(np.asarray, compiled(point)))

    return run


@pytest.fixture
def check_gradient(differentiate):
    """Hold a function under JAX to itself on NumPy, and its gradient to central differences."""

    def check(function, point, rtol=1e-6):
        point = np.asarray(point, float)
        value, gradient = differentiate(function, point)
        np.testing.assert_allclose(value, function(point), rtol=1e-10)
        steps = np.diag(1e-6 * np.maximum(np.abs(point), 1))
        slopes = [
            (function(point + step) - function(point - step)) / (2 * step.sum()) for step in steps
        ]
        assert np.isfinite(gradient).all()
        np.testing.assert_allclose(gradient, slopes, rtol=rtol, atol=1e-8 * (1 + abs(value)))

    return check
