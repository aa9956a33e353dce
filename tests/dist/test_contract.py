"""One contract over every family, against SciPy and against integration."""

from dataclasses import FrozenInstanceError
from itertools import product

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import tunbridge as tb
from tunbridge import dist

COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
CHANCES = np.array([0.2, 0.5, 0.3])

# A distribution, SciPy's twin, a value outside the support, and a conjugate prior.
CASES = {
    "Normal": (dist.Normal(1, 2), stats.norm(1, 2), np.inf, dist.NormalInverseGamma(0.5, 2, 3, 4)),
    "LogNormal": (dist.LogNormal(0.2, 0.4), stats.lognorm(0.4, scale=np.exp(0.2)), -1, dist.NormalInverseGamma(0.1, 2, 3, 1)),
    "MultivariateNormal": (
        dist.MultivariateNormal([1, -1], COVARIANCE),
        stats.multivariate_normal([1, -1], COVARIANCE),
        [np.inf, 0],
        dist.NormalInverseWishart([0, 0], 2, 6, 3 * COVARIANCE),
    ),
    "Bernoulli": (dist.Bernoulli(0.3), stats.bernoulli(0.3), 2, dist.Beta(2, 3)),
    "Bernoulli logits": (dist.Bernoulli(logits=np.log(3)), stats.bernoulli(0.75), 0.5, dist.Beta(2, 3)),
    "Categorical": (dist.Categorical(CHANCES), stats.rv_discrete(values=(range(3), CHANCES)), 3, dist.Dirichlet([1, 2, 3])),
    "Categorical logits": (dist.Categorical(logits=np.log(CHANCES) + 7), stats.rv_discrete(values=(range(3), CHANCES)), -1, dist.Dirichlet([1, 2, 3])),
    "Multinomial": (dist.Multinomial(6, CHANCES), stats.multinomial(6, CHANCES), [1, 1, 1], dist.Dirichlet([1, 2, 3])),
    "Poisson": (dist.Poisson(3.5), stats.poisson(3.5), 1.5, dist.Gamma(4, 1.5)),
    "Gamma": (dist.Gamma(2.5, 2), stats.gamma(2.5, scale=0.5), -1, None),
    "Beta": (dist.Beta(2, 5), stats.beta(2, 5), 1.5, None),
    "Dirichlet": (dist.Dirichlet([2, 3, 4]), stats.dirichlet([2, 3, 4]), [0.5, 0.5, 0.5], None),
}
every = pytest.mark.parametrize("name", CASES)
conjugate = pytest.mark.parametrize("name", [name for name in CASES if CASES[name][3]])


def scipy_log_prob(twin, values):
    density = twin.logpmf if hasattr(twin, "logpmf") else twin.logpdf
    return np.array([density(value) for value in values])


def assert_same(a, b):
    for field in vars(a):
        assert_allclose(getattr(a, field), getattr(b, field), rtol=1e-10, atol=1e-12)


def test_the_contract_covers_every_exported_family():
    exported = (getattr(dist, name) for name in dist.__all__)
    concrete = {c for c in exported if issubclass(c, dist.base.Parametrised) and not c.__abstractmethods__}
    assert concrete == {type(item) for case in CASES.values() for item in (case[0], case[3]) if item}


@every
def test_density_matches_scipy(name):
    ours, twin, outside, _ = CASES[name]
    values = ours.sample(50, random_state=0)
    assert_allclose(ours.log_prob(values), scipy_log_prob(twin, values), rtol=1e-11)
    assert ours.log_prob(outside) == -np.inf
    assert np.isnan(ours.log_prob(np.full(ours.event_shape, np.nan)))


@every
def test_draws_match_the_moments_and_scipys_draws(name):
    ours, twin, *_ = CASES[name]
    n = 20_000
    values = ours.sample(n, random_state=1)
    assert ours.support.contains(values).all()
    for terms, expected in ((values, ours.mean), ((values - ours.mean) ** 2, ours.variance)):
        assert (np.abs(terms.mean(axis=0) - expected) < 4.5 * terms.std(axis=0) / np.sqrt(n)).all()
    theirs = twin.rvs(size=n, random_state=2)
    assert stats.ks_2samp(ours.log_prob(values), ours.log_prob(theirs)).pvalue > 1e-4


@every
def test_batches_broadcast_and_are_immutable(name):
    one = CASES[name][0]
    batch = type(one)(**{key: np.stack([value] * 4) for key, value in one.parameters.items()})
    values = batch.sample((2, 3), random_state=0)
    assert values.shape == (2, 3, 4, *one.event_shape)
    assert batch.mean.shape == batch.variance.shape == (4, *one.event_shape)
    assert_allclose(batch.log_prob(values), one.log_prob(values))
    with pytest.raises(FrozenInstanceError):
        setattr(one, next(iter(one.parameters)), 0)


@every
def test_the_same_log_prob_runs_under_jax_grad(name):
    ours = CASES[name][0]
    values = ours.sample(5, random_state=3)
    for key, parameter in ours.parameters.items():
        if key == "total_count":
            continue
        direction = np.random.default_rng(0).normal(size=parameter.shape)
        if key == "covariance_matrix":
            direction += direction.T
        elif key == "probs" and parameter.ndim:
            direction -= direction.mean()

        def total(step, key=key, parameter=parameter, direction=direction):
            moved = type(ours)(**ours.parameters | {key: parameter + step * direction})
            return moved.log_prob(values).sum()

        with jax.enable_x64():
            value, slope = map(float, jax.jit(jax.value_and_grad(total))(0.0))
        assert_allclose(value, total(0.0), rtol=1e-12)
        assert_allclose(slope, (total(1e-6) - total(-1e-6)) / 2e-6, rtol=1e-6, atol=1e-7)


@conjugate
def test_statistics_merge_and_weights_are_repeats(name, rng):
    ours = CASES[name][0]
    values, weights = ours.sample(40, rng), rng.integers(4, size=40)
    whole = ours.statistics(values, weights)
    for cut in (0, 1, 17):
        halves = ours.statistics(values[:cut], weights[:cut]), ours.statistics(values[cut:], weights[cut:])
        assert_same(halves[0].merge(halves[1]), whole)
    assert_same(ours.statistics(np.repeat(values, weights, axis=0)), whole)
    gap = np.full((1, *ours.event_shape), np.nan)
    assert_same(ours.statistics(np.concatenate([values, gap]), [*weights, 5]), whole)


def draw_likelihoods(prior, family, n, rng):
    """The family, with parameters drawn from the prior without using its normaliser."""
    if isinstance(prior, dist.NormalInverseGamma):
        variance = prior.rate / rng.gamma(prior.concentration, size=n)
        return type(family)(rng.normal(prior.loc, np.sqrt(variance / prior.mean_weight)), np.sqrt(variance))
    if isinstance(prior, dist.NormalInverseWishart):
        covariance = stats.invwishart(float(prior.df), prior.scale_matrix).rvs(n, rng)
        mean = dist.MultivariateNormal(prior.loc, covariance / prior.mean_weight).sample((), rng)
        return dist.MultivariateNormal(mean, covariance)
    if isinstance(family, dist.Multinomial):
        return dist.Multinomial(family.total_count, prior.sample(n, rng))
    return type(family)(prior.sample(n, rng))


@conjugate
def test_evidence_is_the_average_likelihood_under_the_prior(name, rng):
    ours, _, _, prior = CASES[name]
    values, n = ours.sample(3, rng), 40_000
    likelihoods = np.exp(draw_likelihoods(prior, ours, n, rng).log_prob(values[:, None]).sum(axis=0))
    evidence = np.exp(prior.log_evidence(values, family=ours))
    assert abs(evidence - likelihoods.mean()) < 4.5 * likelihoods.std() / np.sqrt(n)


@conjugate
def test_evidence_is_the_product_of_predictives(name, rng):
    ours, _, _, prior = CASES[name]
    values, total, posterior = ours.sample(6, rng), 0.0, prior
    for value in values:
        total += posterior.log_predictive(value, ours)
        posterior = posterior.update(ours.statistics(value[None]))
    assert_allclose(total, prior.log_evidence(values, family=ours))


def test_predictives_are_the_known_closed_forms():
    assert_allclose(dist.NormalInverseGamma(1, 2, 3, 4).log_predictive(0.3), stats.t(6, 1, np.sqrt(2)).logpdf(0.3))
    assert_allclose(dist.Gamma(4, 1.5).log_predictive(2), stats.nbinom(4, 0.6).logpmf(2))
    student = stats.multivariate_t([0, 1], COVARIANCE * 3 / (2 * 5), df=5)
    assert_allclose(dist.NormalInverseWishart([0, 1], 2, 6, COVARIANCE).log_predictive([1, 2]), student.logpdf([1, 2]))


def test_no_pseudo_counts_give_maximum_likelihood(rng):
    x = rng.normal(size=(30, 2)) + 1.7e9
    empty = dist.NormalInverseWishart([0, 0], 0, 0, np.zeros((2, 2)))
    fitted = empty.update(CASES["MultivariateNormal"][0].statistics(x)).estimate()
    assert_allclose(fitted.covariance_matrix, np.cov((x - 1.7e9).T, ddof=0), rtol=1e-12)
    assert dist.Gamma(0, 0).update(dist.Poisson(1).statistics([1, 2, 6])).estimate().rate == 3
    assert dist.Beta(0, 0).update(dist.Bernoulli(0.5).statistics([1, 0, 0, 0])).estimate().probs == 0.25
    with pytest.raises(tb.InputError, match="improper"):
        dist.Beta(0, 1).log_evidence([1])


def test_densities_integrate_to_one():
    for name in ("Normal", "LogNormal", "Gamma"):
        area = integrate.quad(lambda x, name=name: np.exp(CASES[name][0].log_prob(x)), -30, 30, points=[0, 1])
        assert_allclose(area[0], 1, atol=1e-8)
    assert_allclose(np.exp(dist.Multinomial(4, CHANCES).log_prob(list(product(range(5), repeat=3)))).sum(), 1)


def test_far_values_and_tails_keep_their_digits():
    assert_allclose(dist.Normal(1.7e9, 1).log_prob(1.7e9 + 3), -5.418939, atol=1e-6)
    assert dist.Bernoulli(logits=-900).log_prob(1) == -900
    assert dist.Multinomial(2, [1, 0]).log_prob([2, 0]) == 0
    assert np.isfinite(dist.Dirichlet([1e-5] * 3).sample(100, random_state=0)).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dist.Normal(0, -1), "scale must be positive"),
        (lambda: dist.Normal([0, 1], [1, 1, 1]), "do not broadcast"),
        (lambda: dist.Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: dist.Bernoulli(0.5, 0.0), "exactly one"),
        (lambda: dist.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: dist.Poisson(1).statistics([1, 0.5]), "Row 1 must be a whole number"),
        (lambda: dist.Dirichlet([1, 1]).log_prob([1.0]), "shape"),
    ],
)
def test_bad_parameters_and_values_are_named(make, message):
    with pytest.raises(tb.InputError, match=message):
        make()
