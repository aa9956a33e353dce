import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from tunbridge.posterior import convergence

ARVIZ = {
    convergence.r_hat: lambda az, x: az.rhat(x),
    convergence.ess_bulk: lambda az, x: az.ess(x, method="bulk"),
    convergence.ess_tail: lambda az, x: az.ess(x, method="tail", prob=(0.05, 0.95)),
    convergence.ess_mean: lambda az, x: az.ess(x, method="mean"),
    convergence.mcse_mean: lambda az, x: az.mcse(x, method="mean"),
    convergence.mcse_sd: lambda az, x: az.mcse(x, method="sd"),
}


def autoregression(rng, correlation, shape):
    return lfilter([1], [1, -correlation], rng.normal(size=shape), axis=1)


def awkward_columns(rng, shape):
    chain = np.arange(shape[0])[:, None]
    gap = rng.normal(size=shape)
    gap[0, shape[1] // 2] = np.nan
    columns = [
        *(autoregression(rng, correlation, shape) for correlation in (-0.9, 0, 0.5, 0.99)),
        rng.standard_cauchy(shape),
        rng.normal(chain, 1, shape),
        rng.normal(0, 1 + chain, shape),
        rng.poisson(2, shape),
        rng.random(shape) < 0.3,
        np.round(4 * autoregression(rng, 0.8, shape)) / 4,
        np.full(shape, 2.0),
        gap,
    ]
    return np.stack(columns, axis=-1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz")
@pytest.mark.parametrize("shape", [(4, 1000), (3, 333), (1, 200), (2, 11), (4, 6), (2, 4), (4, 3)])
@pytest.mark.parametrize("measure", ARVIZ, ids=lambda measure: measure.__name__)
def test_measures_equal_arvizs(measure, shape, rng, az):
    draws = awkward_columns(rng, shape)
    expected = [float(ARVIZ[measure](az, column)) for column in np.moveaxis(draws, 2, 0)]
    assert_allclose(measure(draws), expected, rtol=1e-8)


def test_mixing_is_the_three_measures(rng):
    draws = awkward_columns(rng, (4, 100))[..., :-2]  # neither constant nor absent
    for name, values in convergence.mixing(draws)._asdict().items():
        assert_allclose(values, getattr(convergence, name)(draws))


@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0,)])
def test_results_have_the_variables_shape(shape, rng):
    assert convergence.r_hat(rng.normal(size=(2, 50, *shape))).shape == shape


def test_ess_of_an_autoregression_is_the_closed_form(rng):
    ess = convergence.ess_mean(autoregression(rng, 0.5, (4, 5000, 30)))
    assert abs(ess.mean() - 20_000 / 3) < 4 * ess.std() / np.sqrt(30) + 0.01 * ess.mean()


def test_units_do_not_matter(rng):
    draws = autoregression(rng, 0.9, (4, 200))
    assert_allclose(convergence.ess_mean(1e-20 * draws), convergence.ess_mean(draws))


def test_chains_stuck_apart_disagree():
    assert convergence.r_hat(np.repeat([[1.0], [2.0]], 100, axis=1)) > 10


def test_bfmi_equals_arvizs(rng, az):
    energy = autoregression(rng, 0.7, (4, 300))
    assert_allclose(convergence.bfmi(energy), az.bfmi(energy))


def test_memory_is_a_small_part_of_the_draws(rng, monkeypatch):
    monkeypatch.setenv("TUNBRIDGE_THREADS", "2")
    draws = rng.normal(size=(4, 1000, 1500))
    tracemalloc.start()
    convergence.mixing(draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes / 5
