"""Prior and posterior prediction, the log likelihood, and saved posteriors."""

import pickle

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tunbridge as tb
from tunbridge import dist

X = np.array([1.0, 2.0, 3.0])


def line(x, y=None):
    slope = tb.sample("slope", dist.Normal(0, 10))
    tb.observe("y", dist.Normal(tb.deterministic("mean", slope * x)), y)


@pytest.fixture(scope="module")
def fitted():
    return tb.infer(line, (X, 2 * X))


def test_prediction_takes_any_number_of_rows(fitted, assert_moments):
    x, precision = np.array([4.0, 5.0]), 14.01
    draws = fitted.predict(args=(x,), random_state=0)
    assert draws["y"].shape == (4, 1000, 2)
    assert_allclose(draws["mean"], fitted["slope"][..., None] * x)
    assert_moments(draws["y"], 28 / precision * x, np.sqrt(1 + x**2 / precision))
    assert_array_equal(fitted.predict(kwargs={"x": x}, random_state=0)["y"], draws["y"])
    assert_moments(fitted.predict(random_state=0)["y"], 28 / precision * X)


def test_simulation_draws_from_the_prior(assert_moments):
    def program():
        rate = tb.sample("rate", dist.Gamma(4, 2), shape=(2, 1))
        tb.observe("k", dist.Poisson(rate), shape=(2, 3))
        tb.sample("w", dist.Mixture([0.5, 0.5], dist.Normal(np.stack([-rate[0, 0], rate[0, 0]]))))

    draws = tb.simulate(program, draws=5000, random_state=0)
    assert (draws["k"].shape, draws["k"].dtype.kind) == ((5000, 2, 3), "i")
    assert_moments(draws["k"][None], 2, np.sqrt(3))
    assert_moments(draws["w"][None], 0, np.sqrt(6))
    assert np.corrcoef(draws["k"][:, 0, 0], draws["k"][:, 0, 1])[0, 1] > 0.25


def test_draws_that_overflow_are_named():
    def program():
        tb.observe("k", dist.Poisson(np.exp(tb.sample("a", dist.Normal(0, 30)))))

    with pytest.warns(tb.FitWarning, match=r"'k' is NaN in \d+ draws"):
        draws = tb.simulate(program, draws=200, random_state=0)
    assert np.isfinite(draws["k"][draws["a"] < 40]).all()


def test_new_groups_share_their_effects():
    def program(group, y=None):
        effect = tb.sample("effect", dist.Normal(0, 2), shape=group.max() + 1)
        tb.observe("y", dist.Normal(effect[group]), y)

    post = tb.infer(program, (np.array([0, 0, 0, 1]), np.array([5.0, 5, 5, 0])), draws=5000)
    draws = post.predict((np.array([2, 2, 3, 0]),), random_state=0)
    assert_array_equal(draws["effect"][..., :2], post["effect"])
    expected = [[5, 4, 0], [4, 5, 0], [0, 0, 5]]
    assert_allclose(
        np.cov(draws["y"].reshape(-1, 4)[:, :3].T), expected, atol=4.5 * 5 * np.sqrt(2 / 20_000)
    )
    one_more = post.predict((np.array([0, 1, 2, 0, 1]),))  # a row and a group, by coincidence
    assert_array_equal(one_more["effect"][..., :2], post["effect"])
    assert abs(post.predict(fresh=["effect"], random_state=0)["y"].mean()) < 0.1


def test_unknowns_of_single_rows_are_drawn_afresh_for_other_rows():
    def program(x, y=None):
        tb.observe("y", dist.Normal(x + tb.sample("own", dist.Normal(), shape=len(x)), 0.1), y)

    post = tb.infer(program, (X, X + 3))
    assert abs(post.predict((np.zeros(5),), random_state=0)["y"].mean()) < 0.1
    longer = post.predict((np.append(X, 9),), random_state=0)["own"].mean((0, 1))
    assert_allclose(longer, [3, 3, 3, 0], atol=0.1)


def test_a_scan_forecasts(assert_moments):
    def program(y, future=0):
        def step(carry, y_t):
            level = tb.sample("level", dist.Normal(carry[0], 0.5))
            return (level, tb.observe("y", dist.Normal(level + 0.5 * carry[1], 0.1), y_t)), None

        tb.scan(step, (0.0, 0.0), y, length=len(y) + future)

    y = np.array([0.5, np.nan, 1.5, 2.0])
    post = tb.infer(program, (y,))
    draws, last = post.predict((y, 2), random_state=0), post["level"][..., -1]
    assert_array_equal(draws["level"][..., :4], post["level"])
    assert_array_equal(draws["y"][..., 1], post["y_missing"][..., 0])
    assert_moments(draws["y"][..., 4] - last, 1.0, np.hypot(0.5, 0.1))
    assert_moments(draws["y"][..., 5] - 1.5 * last, 0.5, np.sqrt(0.75**2 + 0.5**2 + 0.0125))


def test_log_likelihood_and_loo_agree_with_arviz(schools):
    program, (sigma, y) = schools
    post = tb.infer(program, (sigma, y))
    assert_allclose(post.log_likelihood()["y"], stats.norm(post["theta"], sigma).logpdf(y))
    exported = post.to_arviz()
    assert_allclose(
        post.diagnostics["ess_bulk"], min(v.min() for v in arviz.ess(exported).values())
    )
    assert_allclose(post.diagnostics["r_hat"], max(v.max() for v in arviz.rhat(exported).values()))


def test_later_changes_to_the_arguments_change_nothing():
    x = X.copy()
    post = tb.infer(line, (x, 2 * x))
    x[:] = 0
    assert post.predict()["mean"].mean() > 3


def test_a_loaded_posterior_refuses_other_numbers(tmp_path):
    def program(scale=5.0):
        tb.sample("x", dist.Normal(0, scale))

    tb.save(tb.infer(program, (0.1,)), tmp_path / "x.tb")
    with pytest.raises(tb.InputError, match="'scale' is not as it was"):
        tb.load(tmp_path / "x.tb", program, args=())
    with pytest.raises(tb.InputError, match="holds no arguments"):
        tb.load(tmp_path / "x.tb", program).extend(10)


def test_a_saved_posterior_predicts_again(fitted, tmp_path):
    path = tmp_path / "line.tb"
    tb.save(fitted, path)
    bare, expected = tb.load(path), fitted.predict((X,), random_state=1)["y"]
    assert_array_equal(bare["slope"], fitted["slope"])
    assert bare.summary().equals(fitted.summary())
    assert_array_equal(tb.load(path, program=line).predict((X,), random_state=1)["y"], expected)
    assert_array_equal(pickle.loads(pickle.dumps(bare))["slope"], fitted["slope"])
    with pytest.raises(tb.InputError, match="program=f"):
        bare.predict((X,))
    with pytest.raises(tb.InputError, match="holds no arguments"):
        tb.load(path, program=line).extend(10)
    with pytest.raises(tb.InputError, match="'y' is not as it was"):
        tb.load(path, line, args=(X, X))
    with pytest.raises(tb.InputError, match="not the program that was fitted"):
        tb.load(path, program=lambda x: tb.sample("other", dist.Normal())).predict((X,))
