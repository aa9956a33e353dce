"""Programs with random control flow, against sums worked out directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tunbridge as tb
from tunbridge import dist

QUICK = {"importance": {"particles": 6000}, "smc": {}, "mh": {"warmup": 50}}


def recursion():
    def failures(depth):
        return 0 if tb.sample(f"stop{depth}", dist.Bernoulli(0.4)) else 1 + failures(depth + 1)

    tb.observe("y", dist.Normal(tb.deterministic("n", failures(0))), 2.5)


def random_length():
    n = tb.sample("n", dist.Poisson(2))
    tb.observe("y", dist.Normal(tb.sample("parts", dist.Normal(1), shape=n).sum()), 4.0)


def branch():
    if tb.sample("n", dist.Bernoulli(0.3)):
        centre = tb.sample("a", dist.Normal(2)) + tb.sample("b", dist.Normal())
    else:
        centre = tb.sample("a", dist.Normal())
    tb.observe("y", dist.Normal(centre), 2.0)


N = np.arange(40)
JOINTS = {
    recursion: 0.4 * 0.6**N * stats.norm(N).pdf(2.5),
    random_length: stats.poisson(2).pmf(N) * stats.norm(N, np.sqrt(N + 1)).pdf(4),
    branch: [0.7, 0.3] * stats.norm([0, 2], np.sqrt([2, 3])).pdf(2),
}


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")  # rare variables have few draws
@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("program", JOINTS)
def test_the_posterior_and_the_evidence(program, method, assert_moments):
    joint, options = JOINTS[program], QUICK[method]
    post = tb.infer(program, method=method, chains=2, draws=700, **options)
    assert_moments(post["n"], joint @ N[: len(joint)] / joint.sum(), slack=1.5)
    if method != "mh":
        assert (
            abs(post.log_evidence - np.log(joint.sum()))
            < 4.5 * post.diagnostics["weight_ess"] ** -0.5
        )


def sprinkler():
    rain = tb.sample("rain", dist.Bernoulli(0.2))
    sprinkling = False if rain else tb.sample("sprinkler", dist.Bernoulli(0.4))
    tb.observe("wet", dist.Bernoulli(0.9 if rain or sprinkling else 0.0), 1)


def test_enumeration_is_exact():
    post = tb.infer(sprinkler, method="enumerate")
    assert_allclose(post.log_evidence, np.log(0.9 * 0.52))
    assert_allclose(post.probabilities("rain")[1], 0.2 / 0.52)
    assert abs(post["rain"].mean() - 0.2 / 0.52) <= 2 / 4000
    assert_array_equal(np.isnan(post["sprinkler"]), post["rain"] == 1)
    assert abs(post.predict(random_state=0)["wet"].mean() - 0.9) < 4.5 * 0.3 / np.sqrt(4000)
    assert_allclose(post.log_likelihood()["wet"], np.log(0.9))


@pytest.mark.parametrize(
    ("program", "method", "message"),
    [
        (branch, "enumerate", "'a' can take infinitely many values"),
        (recursion, "enumerate", "recursed too deeply"),
        (branch, "vi", 'method="smc"'),
        (
            lambda: tb.observe("y", dist.Bernoulli(0 * tb.sample("a", dist.Bernoulli(0.5))), 1),
            "enumerate",
            "probability 0",
        ),
        (
            lambda: tb.observe("y", dist.Poisson(1 + tb.sample("n", dist.Poisson(1))), 0.9),
            "mh",
            "'y' must be a whole",
        ),
        (lambda: [tb.sample("a", dist.Normal()) for _ in range(2)], "mh", "used twice"),
    ],
)
def test_refusals(program, method, message):
    with pytest.raises(tb.InputError, match=message):
        tb.infer(program, method=method)


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_a_saved_chain_resumes_as_if_never_stopped(tmp_path):
    options = {"method": "mh", "chains": 2, "warmup": 5}
    whole = tb.infer(random_length, draws=60, **options)
    tb.save(tb.infer(random_length, draws=5, **options), tmp_path / "part.tb")
    resumed = tb.load(tmp_path / "part.tb", program=random_length).extend(55)
    assert_array_equal(resumed["parts"], whole["parts"])


def test_simulation_pads_what_varies():
    draws = tb.simulate(random_length, draws=300, random_state=0)
    assert_array_equal(np.isfinite(draws["parts"]).sum(axis=1), draws["n"])
    assert draws["y"].shape == (300,)


def test_unused_gaps_are_summed_out():
    def program():
        tb.observe("y", dist.Normal(tb.sample("z", dist.Bernoulli(0.5))), [0.5, np.nan])

    assert_allclose(tb.infer(program, method="enumerate").log_evidence, stats.norm.logpdf(0.5))


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_prediction_keeps_what_was_fitted_and_imputed():
    def program(x, y, n):
        noise = 0.3 if tb.sample("z", dist.Bernoulli(0.5)) else 0.31
        tb.sample("effect", dist.Normal(), shape=n)
        tb.observe("y", dist.Normal(tb.observe("x", dist.Normal(0, 3), x), noise), y)

    x, y = np.array([1, np.nan, 2]), np.array([1, 5, 2])
    post = tb.infer(program, (x, y, 2), method="mh", chains=1, draws=100, warmup=50)
    draws = post.predict((x, y, 3), random_state=0)
    assert list(draws) == ["effect", "x", "y"]
    assert_array_equal(draws["effect"][..., :2], post["effect"])
    assert_array_equal(draws["x"][..., 1], post["x_missing"][..., 0])
    assert post.log_likelihood()["y"][..., 1].mean() > -2


def test_smc_says_when_its_particles_have_not_mixed(rng):
    X = rng.normal(size=(100, 1)) + 0.05 * rng.normal(size=(100, 4))

    def program():
        noise = 0.1 if tb.sample("z", dist.Bernoulli(0.5)) else 0.11
        tb.observe("y", dist.Normal(X @ tb.sample("b", dist.Normal(0, 5), shape=4), noise), X[:, 0])

    with pytest.warns(tb.FitWarning, match="disagree about"):
        tb.infer(program, method="smc", particles=200)
