import numpy as np
import pytest
from numpy.testing import assert_allclose

from tunbridge.posterior.psis import k_hat_limit, smooth


@pytest.mark.parametrize(("n_draws", "efficiency"), [(4000, 1.0), (1000, 0.3), (40, 1.0)])
def test_weights_and_k_hat_equal_arvizs(n_draws, efficiency, rng, az):
    ratios = rng.normal(size=(2, 20, n_draws)) * np.geomspace(0.01, 8, 20)[:, None]
    ratios[0, :, ::7] = -np.inf
    weights, k_hat = smooth(ratios, efficiency)
    expected_weights, expected_k_hat = az.psislw(ratios, efficiency)
    assert_allclose(weights, expected_weights, rtol=1e-8)
    assert_allclose(k_hat, expected_k_hat, atol=1e-8)


def test_repeated_draws_give_arvizs_k_hat(rng, az):
    ratios = rng.normal(size=(10, 1000)).repeat(4, axis=1)
    assert_allclose(smooth(ratios)[1], az.psislw(ratios)[1], atol=1e-8)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_k_hat_finds_the_shape_of_pareto_ratios(shape, rng):
    k_hat = smooth(shape * rng.exponential(size=(50, 10_000)))[1]
    shrunk = (300 * shape + 10 * 0.5) / 310
    assert abs(k_hat.mean() - shrunk) < 4 * k_hat.std() / np.sqrt(50)


@pytest.mark.parametrize("noise", [0, 1e-12])
@pytest.mark.parametrize("n_draws", [1, 3, 1000])
def test_an_exact_approximation_is_harmless(noise, n_draws, rng):
    weights, k_hat = smooth(-31.3 + noise * rng.standard_cauchy(n_draws))
    assert k_hat == 0
    assert_allclose(np.exp(weights), 1 / n_draws)


def test_ratios_of_few_values_are_harmless(rng):
    assert (smooth(np.log(rng.choice([0.2, 1.0], (20, 1000), p=[0.95, 0.05])))[1] < 0.5).all()


@pytest.mark.parametrize("n_possible", [0, 1, 3])
def test_a_few_ratios_that_hold_all_the_weight_are_not_trusted(n_possible):
    assert smooth(np.where(np.arange(500) < n_possible, 0.0, -np.inf))[1] == np.inf


def test_the_limit_is_lower_for_fewer_draws():
    assert [k_hat_limit(n) for n in (1, 100, 4000)] == [0, 0.5, 0.7]
