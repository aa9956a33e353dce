"""Bad parameters and impossible requests are refused by name."""

import numpy as np
import pytest

import tunbridge as tb
from tunbridge import dist

EYE = np.eye(2)


def test_a_nan_in_any_parameter_is_named(case):
    for chosen, (name, _, _) in enumerate(case.ours.leaves()):
        places = iter(range(100))
        with pytest.raises(tb.InputError, match=f"{name} must be"):
            case.ours.map(
                lambda leaf, _, places=places, chosen=chosen: (
                    leaf * np.nan if next(places) == chosen else leaf
                )
            )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dist.Normal(0, -1), "scale must be positive"),
        (lambda: dist.Normal([0, 1], [1, 1, 1]), "do not broadcast"),
        (lambda: dist.Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: dist.Categorical(logits=[np.inf, 0]), "greatest logit"),
        (lambda: dist.Categorical(logits=[-np.inf, -np.inf]), "greatest logit"),
        (lambda: dist.Bernoulli(0.5, 0.0), "exactly one"),
        (lambda: dist.Binomial(2.5, 0.5), "total_count must be a whole number"),
        (lambda: dist.Poisson(1e30).sample(), "rate is too large"),
        (lambda: dist.Uniform(1, 1), "low must be below high"),
        (lambda: dist.OrderedLogistic(0, [1, 0]), "cutpoints must be rising"),
        (lambda: dist.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: dist.MultivariateNormal([0, 0, 0], EYE), "differ in size"),
        (lambda: dist.MultivariateNormal(0, EYE, scale_tril=EYE), "exactly one"),
        (
            lambda: dist.MultivariateNormal(scale_tril=[[1, 1], [0, 1]]),
            "scale_tril must be lower triangular",
        ),
        (lambda: dist.MultivariateStudentT(3, [0, 0]), "scale_tril must be a matrix"),
        (lambda: dist.Wishart(1, EYE), "concentration must be above 1"),
        (lambda: dist.Wishart(3, np.ones((2, 3))), "scale_matrix must be a positive definite"),
        (lambda: dist.LKJ(2.5), "dimension must be a positive integer"),
        (lambda: dist.Truncated(dist.Normal, 0), "base must be a distribution"),
        (lambda: dist.Truncated(dist.Gamma(2), high=-1), "enclose some of the base's support"),
        (lambda: dist.Truncated(dist.Dirichlet([1, 1]), 0), "over scalars"),
        (
            lambda: dist.Truncated(dist.VonMises(0, 1), 0).log_prob(1),
            "VonMises has no distribution function",
        ),
        (lambda: dist.Truncated(dist.Poisson(0), 1).sample(), "no probability from low to high"),
        (lambda: dist.Truncated(dist.Gamma(2), 1).mean, "no closed form"),
        (lambda: dist.Censored(dist.Poisson(2), high=2.5), "high must be a whole number"),
        (lambda: dist.Ordered(dist.Normal()), "give size"),
        (lambda: dist.Ordered(dist.Poisson([1, 2])), "continuous"),
        (lambda: dist.Ordered(dist.Normal([50, 0])).sample(1000), "almost never rise"),
        (lambda: dist.Mixture([0.5, 0.5], dist.Normal([0, 1, 2])), "2 weights for 3 components"),
        (
            lambda: dist.Mixture([0.5, 0.5], [dist.Normal(), dist.Poisson(1)]),
            "all discrete or all continuous",
        ),
        (
            lambda: dist.HiddenMarkov([1, 0], np.eye(3), dist.Normal([0, 1]), 5),
            "transition must be 2 by 2",
        ),
        (
            lambda: dist.HiddenMarkov([1, 0], EYE, dist.Normal(np.zeros((4, 2))), 5),
            r"emission must end in \(2,\) or \(5, 2\)",
        ),
        (lambda: dist.Poisson(1).statistics([1, 0.5]), "Row 1 must be a whole number"),
        (lambda: dist.Dirichlet([1, 1]).log_prob([1.0]), "shape"),
        (lambda: dist.Dirichlet([1, 1]).cdf([0.5, 0.5]), "not scalars"),
    ],
)
def test_bad_parameters_and_values_are_named(make, message):
    with pytest.raises(tb.InputError, match=message):
        make()


def test_none_is_no_value_for_a_parameter_that_is_needed():
    with pytest.raises(tb.InputError, match="Normal: loc must be finite"):
        dist.Normal(None, 1)
    with pytest.raises(tb.InputError, match="Poisson: rate must be"):
        dist.Poisson(None)
