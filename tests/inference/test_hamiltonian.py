"""NUTS and HMC against closed forms, and the promises about how they run."""

import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tunbridge as tb
from tunbridge import dist
from tunbridge.inference import chains, metric

COVARIANCE = np.array([[4, 1.8], [1.8, 1]])


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "hmc"}, {"vectorized": True, "device": "cpu"}, {"metric": "diagonal"}],
)
def test_centred_eight_schools_is_right_as_written(options, schools, assert_moments):
    post = tb.infer(*schools, **options)
    assert_moments(post["mu"], 4.39682, 3.31770)
    assert_moments(post["tau"], 3.59771, 3.21996)
    assert post["theta"].shape == (4, 1000, 8)
    assert list(post.timings) == ["compile", "warmup", "sampling"]


def test_centring_suits_very_strong_data(rng, assert_moments):
    groups, effects = rng.integers(50, size=500_000), rng.normal(size=50)

    def program(groups, y):
        scale, noise = tb.sample("scales", dist.HalfFlat(), shape=2)
        effect = tb.sample("effect", dist.Normal(0, scale), shape=50)
        tb.observe("y", dist.Normal(effect[groups], noise), y)

    y = rng.normal(effects[groups])
    means = np.bincount(groups, y) / np.bincount(groups)
    assert_moments(tb.infer(program, (groups, y))["scales"][..., 0] ** 2, means @ means / 47)


def test_without_centring_the_checks_say_what_is_wrong(schools):
    with pytest.warns(tb.FitWarning, match="tau"):
        tb.infer(*schools, recentre=False)


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")  # large steps, to expose any bias
def test_long_runs_show_no_bias_on_a_skewed_target(assert_moments):
    post = tb.infer(lambda: tb.sample("x", dist.Gamma([2, 9], 1)), draws=50_000, target_accept=0.7)
    assert_moments(post["x"], [2, 9], np.sqrt([2, 9]))


def test_the_metric_meets_its_check_values(rng):
    offsets = rng.multivariate_normal([0, 0], COVARIANCE, 100_000)
    slopes, unit = -offsets @ np.linalg.inv(COVARIANCE), metric.Metric.diagonal(np.ones(2))
    assert_allclose(
        metric.estimated(offsets, slopes, unit, None).scale ** 2, [1.74356, 0.43589], rtol=0.01
    )
    root = metric.estimated(offsets[:8], slopes[:8], unit, 0).offsets(np.eye(2))
    assert_allclose(root.T @ root, COVARIANCE, rtol=1e-6)


@pytest.mark.parametrize(("correlation", "chosen"), [(0.0, "diagonal"), (0.98, "low-rank")])
def test_the_metric_is_chosen_from_the_draws(correlation, chosen, assert_moments):
    covariance = correlation + (1 - correlation) * np.eye(80)
    post = tb.infer(lambda: tb.sample("x", dist.MultivariateNormal(0, covariance)))
    assert post.diagnostics["metric"] == chosen
    assert post.sample_stats["n_steps"].mean() < 16
    assert_moments(post["x"], 0, 1)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-7), (0, 1e8)])
def test_units_change_nothing(offset, unit, rng, assert_moments):
    y = rng.normal(size=40)

    def program():
        mu, sigma = tb.sample("mu", dist.Flat()), tb.sample("sigma", dist.HalfFlat())
        tb.observe("y", dist.Normal(mu, sigma), offset + unit * y)

    sd = y.std() / np.sqrt(36)  # of a t with 38 degrees of freedom
    assert_moments((tb.infer(program)["mu"] - offset) / unit, y.mean(), sd)


def test_constrained_priors_are_recovered(assert_moments):
    priors = {
        "simplex": dist.Dirichlet([2, 3, 4]),
        "correlation": dist.LKJ(3, 2),
        "covariance": dist.Wishart(6, COVARIANCE),
        "bounded": dist.TruncatedNormal(0, 1, low=40),
    }

    def program():
        for name, prior in priors.items():
            tb.sample(name, prior)
        tb.sample("rising", dist.Ordered(dist.Uniform(0, 1), size=3))

    post = tb.infer(program, target_accept=0.95)
    for name in ("simplex", "covariance", "bounded"):
        assert_moments(post[name], priors[name].mean, np.sqrt(priors[name].variance))
    assert_moments(post["correlation"][..., 2, :2], 0, np.sqrt(1 / 6))
    assert_moments(post["rising"], [0.25, 0.5, 0.75])


def test_a_bound_may_depend_on_the_data(assert_moments):
    def program():
        tb.observe("y", dist.Uniform(0, tb.sample("top", dist.Pareto(1, 2))), np.linspace(1, 50, 8))

    with pytest.warns(tb.FitWarning, match="wall"):
        post = tb.infer(program, draws=4000)
    assert_moments(post["top"], 50 * 10 / 9)


def test_missing_cells_are_summed_out_or_imputed(assert_moments):
    def program():
        mu = tb.sample("mu", dist.Normal())
        tb.observe("unused", dist.Normal(mu), [2.0, np.nan])
        x = tb.observe("x", dist.Normal(), [np.nan, 1.0])
        tb.observe("y", dist.Normal(x), [3.0, 0.0])
        tb.observe("pair", dist.MultivariateNormal(0, COVARIANCE), [[1, 1], [np.nan, 2]])

    post = tb.infer(program)
    assert list(post) == ["mu", "x_missing", "pair_missing"]
    assert_moments(post["mu"], 1, np.sqrt(0.5))
    assert_moments(post["x_missing"], 1.5, np.sqrt(0.5))
    assert_moments(post["pair_missing"], 3.6, np.sqrt(0.76))


def test_discrete_unknowns_are_drawn_afterwards(assert_moments):
    def program():
        mu, z = tb.sample("mu", dist.Normal()), tb.sample("z", dist.Bernoulli(0.3))
        tb.observe("y", dist.Normal(tb.deterministic("centre", mu + 2 * z)), 1.5)

    joint = np.array([0.7, 0.3]) * stats.norm([0, 2], np.sqrt(2)).pdf(1.5)
    post, chance = tb.infer(program), joint[1] / joint.sum()
    assert post["z"].dtype.kind == "i"
    assert_allclose(post["centre"], post["mu"] + 2 * post["z"])
    assert_moments(post["z"], chance)
    assert_moments(post["mu"], 0.75 - chance)


def test_extending_and_threads_change_nothing(schools, monkeypatch, tmp_path):
    whole = tb.infer(*schools, draws=1500)
    monkeypatch.setenv("TUNBRIDGE_THREADS", "1")
    tb.save(tb.infer(*schools), tmp_path / "part.tb")
    resumed = tb.load(tmp_path / "part.tb", *schools).extend(500)
    assert_array_equal(resumed["theta"], whole["theta"])
    assert resumed.diagnostics == whole.diagnostics


def test_ctrl_c_keeps_the_draws_so_far(schools, monkeypatch):
    whole, rounds = tb.infer(*schools), chains.Chains.rounds

    def interrupted(self, state, count, *rest, **named):
        for number, stretch in enumerate(rounds(self, state, count, *rest, **named)):
            yield stretch
            if count == 1000 and number == 0:
                raise KeyboardInterrupt

    monkeypatch.setattr(chains.Chains, "rounds", interrupted)
    with pytest.warns(tb.FitWarning, match=r"interrupted after \d+ draws"):
        post = tb.infer(*schools)
    assert_array_equal(post.extend(1000 - post.n_draws)["tau"], whole["tau"])


def test_new_data_of_the_same_shape_do_not_compile_again(rng, assert_moments):
    def program(x, y, noise):
        slope = tb.sample("slope", dist.Normal(y.mean(), 1e6))
        tb.observe("y", dist.Normal(slope * (x - x.mean()), noise), y)

    compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiles.append(event) if "backend_compile" in event else None
    )
    for noise in (1.0, 3.0):
        (x, y), before = rng.normal(size=(2, 53)), len(compiles)
        post, x = tb.infer(program, (x, y, noise)), x - x.mean()
        assert_moments(post["slope"], x @ y / (x @ x), noise / np.sqrt(x @ x))
        assert (len(compiles) > before) == (noise == 1)


def test_data_hidden_in_a_scan_or_a_derivative_rule_are_not_reused(assert_moments):
    def program(centre):
        pull = jax.custom_jvp(lambda x: -0.5 * (x - centre[0]).sum() ** 2)
        pull.defjvp(
            lambda x, dx: (
                -0.5 * (x[0] - centre[0]).sum() ** 2,
                (centre[0] - x[0]).sum() * dx[0].sum(),
            )
        )
        tb.factor("pull", pull(jax.numpy.asarray(tb.sample("x", dist.Flat(), shape=1))))
        tb.scan(lambda *_: (None, tb.sample("w", dist.Normal(centre[0, 0]))), None, length=2)

    for centre in (1.0, 5.0):
        post = tb.infer(program, (np.full((1, 1), centre),))
        assert_moments(np.concatenate([post["x"], post["w"]], axis=-1), centre, 1)


def test_memory_follows_the_draws_kept():
    def program():
        tb.sample("x", dist.Normal(), shape=2000)

    tb.infer(program, draws=1000, chains=1)
    tracemalloc.start()
    post = tb.infer(program, draws=3000, chains=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * post["x"].nbytes


def test_init_chooses_the_mode():
    def program():
        tb.sample("x", dist.Mixture([0.5, 0.5], dist.Normal([-30, 30], 1)))

    assert tb.infer(program, init={"x": 29})["x"].min() > 20
    with pytest.warns(tb.FitWarning, match="disagree about x"):
        tb.infer(program, chains=2)
    with pytest.raises(tb.InputError, match="'s' must lie strictly inside"):
        tb.infer(lambda: tb.sample("s", dist.HalfNormal()), init={"s": -1})


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_far_from_zero_is_not_missed(seed):
    def program():
        a = tb.sample("a", dist.Normal(0, 10))
        tb.observe("y", dist.Mixture([0.9, 0.1], dist.Normal(a + np.array([5, -5]), [0.3, 1])), 0.0)

    with pytest.warns(tb.FitWarning, match="disagree about a"):
        tb.infer(program, random_state=seed)


def test_an_improper_posterior_is_called_so():
    def program():
        tb.observe("y", dist.Normal(tb.sample("a", dist.Flat(), shape=2).sum()), 1.0)

    with pytest.warns(tb.FitWarning, match="improper, since the prior of 'a'"):
        tb.infer(program)


def test_a_program_imports_neither_numba_nor_arviz():
    code = (
        "import sys, tunbridge as tb; tb.infer(lambda: tb.sample('x', tb.dist.Normal()));"
        "assert not {'numba', 'arviz', 'sklearn', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
