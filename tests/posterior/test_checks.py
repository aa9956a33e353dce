import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from tunbridge import FitWarning
from tunbridge.posterior import convergence
from tunbridge.posterior.checks import check, r_hat_limit
from tunbridge.posterior.posterior import Posterior


def problems(draws, method="nuts", stats=None, **diagnostics):
    posterior = Posterior(draws, method, stats or {}, diagnostics)
    with pytest.warns(FitWarning) as caught:
        check(posterior)
    [warning] = caught
    assert all(problem in str(warning.message) for problem in posterior.diagnostics["problems"])
    return posterior.diagnostics["problems"]


def quiet(draws, method="nuts", stats=None, **diagnostics):
    posterior = Posterior(draws, method, stats or {}, diagnostics)
    check(posterior)
    assert posterior.diagnostics["problems"] == []
    assert json.loads(json.dumps(posterior.diagnostics, allow_nan=False)) == posterior.diagnostics
    return posterior.diagnostics


@pytest.fixture
def healthy(rng):
    return {"mu": rng.normal(size=(4, 500)), "theta": rng.normal(size=(4, 500, 8))}


def test_a_healthy_fit_reports_its_worst_figures(healthy, rng):
    stats = {
        "diverging": np.zeros((4, 500), bool),
        "energy": rng.normal(size=(4, 500)),
        "tree_depth": np.tile([3, 10], (4, 250)),
    }
    found, every = (
        quiet(healthy, stats=stats, max_depth=np.int64(10)),
        np.dstack([*healthy.values()]),
    )
    del found["problems"]
    assert found == pytest.approx(
        {
            "r_hat": convergence.r_hat(every).max(),
            "r_hat_limit": 1.01,
            "ess_bulk": convergence.ess_bulk(every).min(),
            "ess_tail": convergence.ess_tail(every).min(),
            "divergences": 0,
            "bfmi": convergence.bfmi(stats["energy"]).min(),
            "max_depth": 10,
            "share_at_max_depth": 0.5,
        }
    )


def test_chains_that_disagree_are_named(healthy):
    healthy["theta"][0, :, 3] += 4
    [problem] = problems(healthy)
    assert "disagree about theta[3] (" in problem
    assert "ordering constraint" in problem


def test_slow_chains_are_told_how_far_to_extend(healthy):
    healthy["theta"] = lfilter([1], [1, -0.85], healthy["theta"], axis=1)
    found = " ".join(problems(healthy, stats={"tree_depth": np.full((4, 500), 10)}, max_depth=10))
    assert all(words in found for words in ("5 more (ESS", "post.extend(", "max_depth=12"))
    assert "mu" not in re.findall(r"\w+", found)


def test_two_chains_need_half_the_effective_draws_of_four(rng):
    assert quiet({"mu": rng.normal(size=(2, 160))})["ess_bulk"] < 400


def test_chance_crossings_among_many_elements_are_allowed_for(rng):
    # As under NUTS, each draw's sign is fresh but its size is correlated with the last.
    sizes = lfilter([1], [1, -0.65], rng.normal(size=(4, 600, 1500)), axis=1)[:, 100:]
    theta = sizes * rng.choice([-1, 1], sizes.shape)
    assert quiet({"theta": theta})["r_hat"] > 1.01
    theta[0, :, 1234] *= 2.5
    assert "about theta[1234] (" in problems({"theta": theta})[0]


def test_the_limit_of_r_hat_rises_slowly():
    assert r_hat_limit(1, 4, 1000) == r_hat_limit(10, 4, 1000) == 1.01
    assert 1.01 < r_hat_limit(100, 4, 1000) < r_hat_limit(10_000, 4, 1000) < 1.02


def test_a_constant_is_no_problem_but_stuck_chains_are(healthy):
    drifting_rounding = 1 + np.finfo(float).eps * np.arange(4.0).repeat(500).reshape(4, 500)
    quiet(healthy | {"zero": np.zeros((4, 500)), "one": drifting_rounding})
    assert "about k (" in problems(healthy | {"k": np.arange(4).repeat(500).reshape(4, 500)})[0]
    assert "never moved" in problems({"mu": np.ones((4, 500))})[0]


def test_chains_must_agree_on_whether_a_variable_exists(healthy, rng):
    x = np.where(rng.random((4, 500)) < 0.6, np.nan, rng.normal(size=(4, 500)))
    quiet(healthy | {"x": x, "never": x + np.nan}, "mh")
    x[0] = np.nan
    assert "about x (" in problems(healthy | {"x": x}, "mh")[0]


@pytest.mark.parametrize(
    ("aim", "remedy"), [(0.8, "=0.95"), (0.95, "=0.99"), (0.99, "Try stronger")]
)
def test_divergences_are_counted_and_located(aim, remedy, healthy):
    diverging = healthy["mu"] < np.sort(healthy["mu"], axis=None)[20]
    [problem] = problems(healthy, stats={"diverging": diverging}, target_accept=aim)
    assert problem.startswith("20 of 2,000 transitions diverged, mostly where mu is small")
    assert remedy in problem


def test_sluggish_energy(healthy):
    assert "BFMI" in problems(healthy, stats={"energy": healthy["mu"].cumsum(axis=1)})[0]


@pytest.mark.parametrize("n_draws", [0, 1, 3])
def test_too_few_draws(n_draws):
    stats = {name: np.zeros((2, n_draws)) for name in ("diverging", "energy", "tree_depth")}
    [problem] = problems({"mu": np.ones((2, n_draws))}, stats=stats, max_depth=10)
    assert "too few draws" in problem


def test_one_chain_has_no_r_hat(rng):
    assert quiet({"mu": rng.normal(size=(1, 500))})["r_hat"] is None


def test_weights_are_judged_by_k_hat_and_ess(healthy):
    quiet(healthy, "vi", pareto_k=np.float64(0.6), n_ratios=4000)
    assert 'method="nuts"' in problems(healthy, "vi", pareto_k=0.6, n_ratios=100)[0]
    assert "particles=" in problems(healthy, "smc", weight_ess=12.5)[0]


def test_earlier_problems_come_first_and_once(healthy):
    posterior = Posterior(healthy, "smc", diagnostics={"problems": ["Stopped."], "weight_ess": 5})
    for _ in range(2):
        with pytest.warns(FitWarning):
            check(posterior)
    assert [problem[:8] for problem in posterior.diagnostics["problems"]] == [
        "Stopped.",
        "A few pa",
    ]


@pytest.mark.parametrize("method", ["map", "enumerate"])
def test_methods_without_chains_get_no_chain_figures(method):
    assert quiet({"mu": np.ones((1, 1))}, method) == {"problems": []}


def test_checking_imports_nothing_heavy():
    code = """
import sys, numpy as np
from tunbridge.posterior.checks import Posterior, check
check(Posterior({"mu": np.random.default_rng(0).normal(size=(4, 500))}, "nuts"))
assert not {"arviz", "jax", "numba", "pandas", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
