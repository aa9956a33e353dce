"""Statistics and conjugate priors, against repetition, simulation and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tunbridge as tb
from tunbridge import dist

COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
CHANCES = np.array([0.2, 0.5, 0.3])

PAIRS = {
    "Normal": (dist.Normal(1, 2), dist.NormalInverseGamma(0.5, 2, 3, 4)),
    "LogNormal": (dist.LogNormal(0.2, 0.4), dist.NormalInverseGamma(0.1, 2, 3, 1)),
    "MultivariateNormal": (
        dist.MultivariateNormal([1, -1], COVARIANCE),
        dist.NormalInverseWishart([0, 0], 2, 6, 3 * COVARIANCE),
    ),
    "Bernoulli": (dist.Bernoulli(0.3), dist.Beta(2, 3)),
    "Bernoulli logits": (dist.Bernoulli(logits=np.log(3)), dist.Beta(2, 3)),
    "Categorical": (dist.Categorical(CHANCES), dist.Dirichlet([1, 2, 3])),
    "Categorical logits": (dist.Categorical(logits=np.log(CHANCES) + 7), dist.Dirichlet([1, 2, 3])),
    "Multinomial": (dist.Multinomial(6, CHANCES), dist.Dirichlet([1, 2, 3])),
    "Poisson": (dist.Poisson(3.5), dist.Gamma(4, 1.5)),
}
conjugate = pytest.mark.parametrize("name", PAIRS)


def assert_same(a, b):
    for field in vars(a):
        assert_allclose(getattr(a, field), getattr(b, field), rtol=1e-10, atol=1e-12)


def test_every_exported_family_with_statistics_and_every_prior_is_covered():
    kinds = dist.ExponentialFamily, dist.ConjugatePrior
    exported = {c for c in vars(dist).values() if isinstance(c, type) and issubclass(c, kinds)}
    assert exported - set(kinds) == {type(item) for pair in PAIRS.values() for item in pair}


@conjugate
def test_statistics_merge_and_weights_are_repeats(name, rng):
    ours = PAIRS[name][0]
    values, weights = ours.sample(40, rng), rng.integers(4, size=40)
    whole = ours.statistics(values, weights)
    for cut in (0, 1, 17):
        halves = (
            ours.statistics(values[:cut], weights[:cut]),
            ours.statistics(values[cut:], weights[cut:]),
        )
        assert_same(halves[0].merge(halves[1]), whole)
    assert_same(ours.statistics(np.repeat(values, weights, axis=0)), whole)
    gap = np.full((1, *ours.event_shape), np.nan)
    assert_same(ours.statistics(np.concatenate([values, gap]), [*weights, 5]), whole)


def draw_likelihoods(prior, family, n, rng):
    """The family, with parameters drawn from the prior without using its normaliser."""
    if isinstance(prior, dist.NormalInverseGamma):
        variance = prior.rate / rng.gamma(prior.concentration, size=n)
        return type(family)(
            rng.normal(prior.loc, np.sqrt(variance / prior.mean_weight)), np.sqrt(variance)
        )
    if isinstance(prior, dist.NormalInverseWishart):
        covariance = stats.invwishart(float(prior.df), prior.scale_matrix).rvs(n, rng)
        mean = dist.MultivariateNormal(prior.loc, covariance / prior.mean_weight).sample((), rng)
        return dist.MultivariateNormal(mean, covariance)
    if isinstance(family, dist.Multinomial):
        return dist.Multinomial(family.total_count, prior.sample(n, rng))
    return type(family)(prior.sample(n, rng))


@conjugate
def test_evidence_is_the_average_likelihood_under_the_prior(name, rng):
    ours, prior = PAIRS[name]
    values, n = ours.sample(3, rng), 40_000
    likelihoods = np.exp(
        draw_likelihoods(prior, ours, n, rng).log_prob(values[:, None]).sum(axis=0)
    )
    evidence = np.exp(prior.log_evidence(values, family=ours))
    assert abs(evidence - likelihoods.mean()) < 4.5 * likelihoods.std() / np.sqrt(n)


@conjugate
def test_evidence_is_the_product_of_predictives(name, rng):
    ours, prior = PAIRS[name]
    values, total, posterior = ours.sample(6, rng), 0.0, prior
    for value in values:
        total += posterior.log_predictive(value, ours)
        posterior = posterior.update(ours.statistics(value[None]))
    assert_allclose(total, prior.log_evidence(values, family=ours))


def test_predictives_are_the_known_closed_forms():
    assert_allclose(
        dist.NormalInverseGamma(1, 2, 3, 4).log_predictive(0.3),
        stats.t(6, 1, np.sqrt(2)).logpdf(0.3),
    )
    assert_allclose(dist.Gamma(4, 1.5).log_predictive(2), stats.nbinom(4, 0.6).logpmf(2))
    student = stats.multivariate_t([0, 1], COVARIANCE * 3 / (2 * 5), df=5)
    assert_allclose(
        dist.NormalInverseWishart([0, 1], 2, 6, COVARIANCE).log_predictive([1, 2]),
        student.logpdf([1, 2]),
    )


def test_no_pseudo_counts_give_maximum_likelihood(rng):
    x = rng.normal(size=(30, 2)) + 1.7e9
    empty = dist.NormalInverseWishart([0, 0], 0, 0, np.zeros((2, 2)))
    fitted = empty.update(PAIRS["MultivariateNormal"][0].statistics(x)).estimate()
    assert_allclose(fitted.covariance_matrix, np.cov((x - 1.7e9).T, ddof=0), rtol=1e-12)
    assert dist.Gamma(0, 0).update(dist.Poisson(1).statistics([1, 2, 6])).estimate().rate == 3
    assert (
        dist.Beta(0, 0).update(dist.Bernoulli(0.5).statistics([1, 0, 0, 0])).estimate().probs
        == 0.25
    )
    with pytest.raises(tb.InputError, match="improper"):
        dist.Beta(0, 1).log_evidence([1])
