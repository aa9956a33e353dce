import importlib
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tunbridge as tb
from tunbridge import dist

UNIT, NORMAL = {"a": dist.Uniform(0, 1)}, {"a": dist.Normal(0, 1)}


def noisy(params, rng):
    return rng.normal(params["a"], 0.5)


def agrees(post, name, mean, sd):
    """Within 4.5 errors of the effective particles, for tails no heavier than a gamma's."""
    error = 4.5 * np.asarray(sd) / np.sqrt(min(post.diagnostics["particle_ess"], post.n_draws))
    assert (abs(post[name].mean(axis=(0, 1)) - mean) < error).all()
    assert (abs(post[name].std(axis=(0, 1)) - sd) < error).all()


def test_the_check_values_of_rejection_and_adjustment():
    settings = {"method": "rejection", "budget": 200_000, "particles": 100_000, "vectorized": True}
    plain = tb.abc(noisy, NORMAL, 1.0, random_state=0, **settings)["a"]
    assert plain.shape == (1, 100_000)
    assert_allclose([plain.mean(), plain.var()], [0.59, 0.40], atol=0.012)
    agrees(tb.abc(noisy, NORMAL, 1.0, adjust=True, random_state=0, **settings), "a", 0.8, 0.2**0.5)


def test_rejection_accepts_exactly_those_within_epsilon():
    post = tb.abc(lambda p, _: p["a"], UNIT, 0.5, method="rejection", epsilon=0.1, budget=5000)
    assert 0.099 < abs(post["a"] - 0.5).max() <= 0.1
    assert abs(post.n_draws - 1000) < 4.5 * np.sqrt(5000 * 0.2 * 0.8)


@pytest.mark.parametrize("adjust", [True, False])
@pytest.mark.parametrize("vectorized", [True, False])
def test_a_normal_mean(adjust, vectorized):
    post = tb.abc(
        noisy, NORMAL, 1, budget=30_000, adjust=adjust, vectorized=vectorized, random_state=0
    )
    agrees(post, "a", 0.8, 0.2**0.5)
    assert post.diagnostics["n_simulations"] == 30_000
    assert_allclose(post.predict(random_state=0)["simulated"].var(), 0.45, rtol=0.15)


@pytest.mark.parametrize("summary", [np.mean, lambda x: x.mean(-1), lambda x: x.mean(axis=1)])
def test_a_poisson_rate_with_a_summary_of_one_data_set_or_of_many(summary):
    def simulator(params, rng):
        return rng.poisson(params["rate"][:, None], (len(params["rate"]), 10))

    counts, priors = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3]), {"rate": dist.Gamma(2, 1)}
    post = tb.abc(
        simulator, priors, counts, summary=summary, budget=20_000, vectorized=True, random_state=0
    )
    agrees(post, "rate", 41 / 11, 41**0.5 / 11)


def test_a_summary_that_mixes_rows_is_given_one_at_a_time():
    def simulator(params, rng):
        return params["a"][:, None] + rng.normal(size=(len(params["a"]), 3))

    def run(summary):
        return tb.abc(
            simulator,
            NORMAL,
            [0, 1, 2],
            summary=summary,
            budget=900,
            vectorized=True,
            random_state=0,
        )

    assert_allclose(
        run(lambda x: x + x.max())["a"], run(lambda x: x + x.max(-1, keepdims=True))["a"]
    )


def test_a_whole_number_and_a_label():
    def simulator(params, rng):
        assert params["n"].dtype == params["kind"].dtype == np.int64
        return rng.binomial(params["n"], np.array([0.2, 0.8, 0.5])[params["kind"]])

    priors = {"n": dist.Poisson(12), "kind": dist.Categorical([0.5, 0.2, 0.3])}
    post, n = tb.abc(simulator, priors, 5, vectorized=True, random_state=0), np.arange(60)[:, None]
    exact = stats.poisson.pmf(n, 12) * stats.binom.pmf(5, n, [0.2, 0.8, 0.5]) * [0.5, 0.2, 0.3]
    for name, values in (("n", n), ("kind", np.arange(3))):
        mean, square = ((exact * values**k).sum() / exact.sum() for k in (1, 2))
        agrees(post, name, mean, np.sqrt(square - mean**2))
    assert post.diagnostics["epsilon"] == 0
    assert post["n"].min() >= 5


def test_a_simplex_stays_one_under_adjustment():
    priors, counts = {"p": dist.Dirichlet([1, 1, 1])}, np.array([60, 30, 10])
    post = tb.abc(
        lambda p, rng: rng.multinomial(100, p["p"]), priors, counts, budget=8000, random_state=0
    )
    exact = dist.Dirichlet(counts + 1)
    agrees(post, "p", exact.mean, exact.variance**0.5)
    assert_allclose(post["p"].sum(axis=-1), 1)


def test_both_modes_survive():
    def simulator(params, rng):
        return rng.normal(params["a"] ** 2, 0.1)

    post = tb.abc(simulator, {"a": dist.Uniform(-5, 5)}, 4, vectorized=True, random_state=0)
    agrees(post, "a", 0, 2)
    assert_allclose(abs(post["a"]).std(), 0.025, rtol=0.1)


def test_a_loud_useless_summary_does_not_drown_a_quiet_useful_one():
    def simulator(params, rng):
        return {"quiet": rng.normal(params["a"], 0.01), "loud": rng.normal(0, 1e6), "same": 3}

    observed = {"same": 3, "loud": 0, "quiet": 0.3}
    post = tb.abc(simulator, NORMAL, observed, budget=20_000, adjust=False, random_state=0)
    assert post["a"].std() < 0.0115


def test_the_users_distance():
    settings = {"method": "rejection", "epsilon": 0.1, "budget": 3000}
    post = tb.abc(
        lambda p, _: [p["a"], 9],
        UNIT,
        [0.5, 0],
        distance=lambda s, o: abs(s[0] - o[0]) / 2,
        **settings,
    )
    assert 0.19 < abs(post["a"] - 0.5).max() <= 0.2


def test_resuming_equals_not_stopping_and_the_tolerance_never_rises(tmp_path):
    def simulator(params, _):
        return params["a"]

    tb.save(tb.abc(simulator, UNIT, 0.5, generations=3, random_state=0), tmp_path / "p.tb")
    resumed = tb.abc(simulator, UNIT, 0.5, generations=2, resume=tb.load(tmp_path / "p.tb"))
    assert_array_equal(
        resumed["a"], tb.abc(simulator, UNIT, 0.5, generations=5, random_state=0)["a"]
    )
    assert len(resumed.diagnostics["epsilons"]) == 5
    assert (np.diff(resumed.diagnostics["epsilons"]) < 0).all()
    with pytest.raises(tb.InputError, match="keeps its 'priors'"):
        tb.abc(simulator, {"a": dist.Beta(2, 2)}, 0.5, resume=resumed)
    with pytest.raises(tb.InputError, match="observed summaries differ"):
        tb.abc(simulator, UNIT, 0.6, resume=resumed)


@pytest.mark.parametrize("failure", [lambda: np.nan, lambda: None, lambda: 1 / 0])
def test_failed_simulations_are_rejected_and_counted(failure):
    seen = []

    def simulator(params, _):
        seen.append(params["a"])
        return failure() if params["a"] < 0.7 else params["a"]

    with pytest.warns(tb.DataNotice, match="simulations failed"):
        post = tb.abc(simulator, UNIT, 0.85, random_state=0)
    assert_allclose(post["a"], 0.85, atol=1e-5)
    assert post.diagnostics["n_failed"] == (np.array(seen) < 0.7).sum()
    assert post.diagnostics["n_simulations"] == len(seen)


def test_parameters_on_very_different_scales():
    def simulator(params, rng):
        return rng.normal(params["a"] / 1e8, 0.1)

    priors = {"a": dist.Uniform(0, 1e8), "b": dist.Uniform(0, 1e-7)}
    post = tb.abc(simulator, priors, 0.5, vectorized=True, random_state=0)
    agrees(post, "a", 5e7, 1e7)
    agrees(post, "b", 5e-8, 2.887e-8)


def test_any_executor_gives_the_same_draws(tmp_path, monkeypatch):
    (tmp_path / "simulators.py").write_text("def noisy(p, rng): return rng.normal(p['a'])")
    monkeypatch.syspath_prepend(tmp_path)
    simulator = importlib.import_module("simulators").noisy
    expected = tb.abc(simulator, NORMAL, 1, budget=1500, random_state=3)
    spawn = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, spawn)):
        with executor:
            found = tb.abc(simulator, NORMAL, 1, budget=1500, random_state=3, executor=executor)
        assert_array_equal(pickle.loads(pickle.dumps(found))["a"], expected["a"])


def test_a_fit_is_repeatable_without_a_seed():
    def fit(**seed):
        return tb.abc(lambda p, rng: rng.normal(p["a"]), NORMAL, 1, budget=1500, **seed)["a"]

    assert_array_equal(fit(), fit())
    assert not np.array_equal(fit(), fit(random_state=1))


def test_model_choice_against_exact_evidence():
    simulators = {"fixed": lambda _, rng: rng.normal(0, 0.5), "free": noisy}
    settings = {"budget": 40_000, "model_prior": {"fixed": 3, "free": 1}, "random_state": 0}
    post = tb.abc(simulators, {"fixed": {}, "free": NORMAL}, 1.2, **settings)
    odds = stats.norm.pdf(1.2, 0, 1.25**0.5) / (3 * stats.norm.pdf(1.2, 0, 0.5))
    exact, error = odds / (1 + odds), 4.5 * 0.5 / np.sqrt(post.diagnostics["particle_ess"])
    assert abs(post.diagnostics["model_probabilities"]["free"] - exact) < error
    assert_array_equal(np.isnan(post["a"]), post["model"] == 0)
    assert abs(post.summary()["mean"]["a"] - 0.96) < 2 * error


@pytest.mark.parametrize("observed", [[9.0, 9.0], [0.2, 0.8]])
def test_data_that_the_simulator_cannot_make(observed):
    with pytest.warns(tb.FitWarning, match="outside the simulated"):
        post = tb.abc(lambda p, rng: rng.normal(p["a"], 0.02, 2), UNIT, observed, budget=3000)
    assert 0 <= post["a"].min() <= post["a"].max() <= 1


@pytest.mark.parametrize(
    ("simulator", "settings", "message"),
    [
        (lambda p, rng: [1, 2], {}, r"shape \(2,\)"),
        (lambda p, rng: 1.0, {"vectorized": True}, "a row for each"),
        (lambda p, rng: np.nan, {}, "finite summaries"),
        (lambda p, rng: rng.normal(0, -1), {}, "failed all 500 times.*scale"),
        (lambda p, rng: "text", {}, "summary="),
        (noisy, {"method": "rejection", "epsilon": 0}, "within epsilon"),
        (noisy, {"priors": {"a": dist.Flat()}}, "improper"),
        (noisy, {"priors": {"a": (0, 1)}}, "tb.dist"),
        (noisy, {"observed": np.nan}, "NaN"),
    ],
)
def test_bad_problems_are_named(simulator, settings, message):
    with pytest.raises(tb.InputError, match=message):
        tb.abc(simulator, **{"priors": UNIT, "observed": 0.5, "budget": 600} | settings)


def test_prior_mass_within_rounding_of_a_bound_keeps_its_weight():
    settings = {"budget": 5000, "vectorized": True, "random_state": 0}
    priors = {"a": dist.Beta(0.02, 0.02)}
    post = tb.abc(lambda p, rng: rng.normal(size=len(p["a"])), priors, 0.0, **settings)
    agrees(post, "a", 0.5, priors["a"].variance ** 0.5)
    priors = {"a": dist.Dirichlet([0.01] * 3)}
    post = tb.abc(lambda p, rng: rng.normal(size=len(p["a"])), priors, 0.0, **settings)
    agrees(post, "a", 1 / 3, priors["a"].variance ** 0.5)


def vague_counts(params, rng):
    return rng.poisson(10 * params["a"].clip(max=1e9))


VAGUE = {"a": dist.Gamma(0.001, 0.001)}


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
def test_the_tolerance_steps_below_a_plateau():
    post = tb.abc(vague_counts, VAGUE, 39, budget=20_000, vectorized=True, random_state=0)
    agrees(post, "a", 3.9, 39**0.5 / 10)
    with pytest.warns(tb.FitWarning, match="same distance"):
        tb.abc(lambda p, rng: 10.0 * (p["a"] > 0.99), UNIT, 8.0, budget=500, random_state=0)


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
def test_an_adjustment_that_overshoots_is_not_made():
    with pytest.warns(tb.FitWarning, match="far beyond"):
        post = tb.abc(noisy, VAGUE, 3.0, budget=5000, vectorized=True, random_state=0)
    assert post["a"].max() < 10


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_names_pair_the_summaries(form):
    def simulator(params, rng):
        return form({"signal": noisy(params, rng), "unrelated": rng.normal()})

    observed = pd.Series({"unrelated": -1.0, "signal": 1.0})
    agrees(tb.abc(simulator, NORMAL, observed, budget=2000, random_state=0), "a", 0.8, 0.2**0.5)
    with pytest.raises(tb.InputError, match="'signal'"):
        tb.abc(simulator, NORMAL, {"x": 1.0, "y": 1.0})


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_summary_does_not_hide_a_failure(vectorized):
    def simulator(params, rng):
        return np.where(np.asarray(params["a"])[..., None] < 0.7, np.nan, np.ones(3))

    settings = {"budget": 2000, "vectorized": vectorized, "random_state": 0}
    with pytest.warns(tb.DataNotice, match="failed"):
        post = tb.abc(simulator, UNIT, np.ones(3), summary=lambda x: (x > 5).sum(-1), **settings)
    agrees(post, "a", 0.85, 0.3 / 12**0.5)


def test_predictions_of_a_simulator_that_raises_are_nan():
    def simulator(params, rng):
        return noisy(params, rng) / int(rng.random() < 0.8)

    with pytest.warns(tb.DataNotice, match="failed"):
        post = tb.abc(simulator, NORMAL, 1.0, budget=1000, random_state=0)
    assert_allclose(np.isnan(post.predict(random_state=0)["simulated"]).mean(), 0.2, atol=0.03)


def test_a_resumed_choice_keeps_the_order_of_its_models():
    priors = {"x": NORMAL, "y": NORMAL}
    first = tb.abc({"x": noisy, "y": noisy}, priors, 1.0, budget=1000, random_state=0)
    with pytest.raises(tb.InputError, match="order of models"):
        tb.abc({"y": noisy, "x": noisy}, priors, 1.0, resume=first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"summary": "mean"}, "summary must be a function"),
        ({"executor": 4}, "executor"),
        ({"distance": lambda a, b: np.inf}, "finite distance"),
        ({"priors": {"a": dist.Dirichlet([0.002] * 3)}}, "rounding of an edge"),
        ({"simulator": lambda p, rng: np.ones((3, 2)), "observed": np.ones((2, 3))}, "shape"),
        ({"simulator": lambda p, rng: [], "observed": []}, "empty"),
    ],
)
def test_settings_that_cannot_work(changes, message):
    with pytest.raises(tb.InputError, match=message):
        tb.abc(**{"simulator": noisy, "priors": NORMAL, "observed": 1.0, "budget": 500} | changes)
