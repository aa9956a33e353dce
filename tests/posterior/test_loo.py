import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tunbridge import FitWarning, InputError
from tunbridge.posterior.comparison import compare, stacking_weights
from tunbridge.posterior.posterior import Posterior


@pytest.fixture
def y(rng):
    return rng.normal(0.5, 1, 30)


def test_loo_is_the_closed_form(fit, mean_given, y):
    others = [mean_given(np.delete(y, i)) for i in range(len(y))]
    exact = stats.norm([each.mean() for each in others], np.hypot(1, others[0].std())).logpdf(y)
    posterior = fit(y)
    ratios = np.exp(-posterior.log_likelihood()["y"]).reshape(4000, -1)
    error = ratios.std(axis=0) / ratios.mean(axis=0) / np.sqrt(4000)
    assert (np.abs(posterior.loo().pointwise - exact) < 4 * error).all()


@pytest.mark.parametrize("run_length", [7, 300, 4000])
def test_loo_equals_arvizs_however_the_draws_arrive(run_length, fit, y, az):
    posterior = fit(y, run_length=run_length)
    posterior.draws["mu"] = posterior["mu"][:, ::2].repeat(2, axis=1)  # half the efficiency
    loo, expected = posterior.loo(), az.loo(posterior.to_arviz(), pointwise=True)
    assert_allclose([loo.elpd, loo.se, loo.p_loo], [expected.elpd_loo, expected.se, expected.p_loo])
    assert_allclose(loo.pointwise, expected.loo_i)
    assert_allclose(loo.k_hat, expected.pareto_k, atol=1e-8)


def test_missing_observations_are_left_out(fit):
    posterior = fit(np.array([[0.1, np.nan], [0.3, -0.2]]), noise=3)
    assert list(posterior.loo().pointwise.index) == ["y[0, 0]", "y[1, 0]", "y[1, 1]"]
    assert posterior.log_likelihood()["y"].shape == (4, 1000, 2, 2)


def test_an_influential_observation_is_named(fit, y):
    y[4] = 40
    with pytest.warns(FitWarning, match=r"'y\[4\]'"):
        loo = fit(y).loo()
    assert list(loo.high_k_hat.index) == ["y[4]"]
    assert "1 with a high k-hat" in repr(loo)


def test_loo_keeps_only_the_tails(fit, rng, monkeypatch):
    monkeypatch.setenv("TUNBRIDGE_THREADS", "2")
    posterior = fit(rng.normal(size=3000), run_length=20)
    fit(np.zeros(20)).loo()  # imports
    tracemalloc.start()
    posterior.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 3000 * 8 / 4


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([{}], "has none"),
        ([{"y": np.full((100, 2), np.nan)}], "has none"),
        ([{"y": np.zeros((50, 2))}, {"y": np.full((50, 2), np.nan)}], "'y' changes"),
        ([{"y": np.zeros(50)}, {"y": np.zeros(50), "z": np.zeros(50)}], "'z' changes"),
    ],
)
def test_loo_needs_fixed_observations(runs, message):
    origin = SimpleNamespace(log_likelihood=lambda _: iter(runs))
    with pytest.raises(InputError, match=message):
        Posterior({"mu": np.zeros((1, 100))}, "importance", origin=origin).loo()


def test_compare_equals_arvizs(fit, rng, az):
    y = rng.standard_t(3, 200)
    posteriors = {"wide": fit(y, 4), "narrow": fit(y, 1.1), "between": fit(y, 2)}
    table = compare(posteriors)
    expected = az.compare({name: each.to_arviz() for name, each in posteriors.items()})
    assert list(table.index) == list(expected.index)
    columns = ["elpd_loo", "se", "p_loo", "elpd_diff"]
    assert_allclose(table[[*columns, "se_diff"]], expected[[*columns, "dse"]].astype(float))
    assert_allclose(table["weight"], expected["weight"].astype(float), atol=0.005)
    assert not table["n_high_k_hat"].any()


def test_stacking_finds_the_shares_of_models_that_never_overlap():
    explains = np.arange(3)[:, None] == np.repeat([0, 1], [30, 70])
    assert_allclose(stacking_weights(np.where(explains, -900, -np.inf)), [0.3, 0.7, 0], atol=1e-7)


def test_stacking_counts_a_row_as_often_as_it_is_told(rng):
    logs, counts = rng.normal(size=(3, 40)), rng.integers(4, size=40)
    assert_allclose(
        stacking_weights(logs, counts), stacking_weights(logs.repeat(counts, 1)), atol=1e-6
    )


def test_the_name_of_the_observations_does_not_matter(fit, y):
    assert len(compare({"a": fit(y), "b": fit(y, name="height")})) == 2


def test_compare_refuses_with_the_cause(fit, y):
    for other, message in [
        (fit(y[:20]), r"different observations \(30 values and 20\)"),
        (fit(2 * y), "30 values of 'y' differ"),
        (fit(y, method="map", shape=(1, 1)), "Cannot compare 'b'.*one point"),
        (y, "'b' is a ndarray, not a Posterior"),
    ]:
        with pytest.raises(InputError, match=message):
            compare({"a": fit(y), "b": other})
    for posteriors in ([fit(y)], fit(y), {}):
        with pytest.raises(InputError, match="by name"):
            compare(posteriors)
