"""What may be written in a program, and the errors for what may not."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import tunbridge as tb
from tunbridge import dist

X = np.array([0.5, -1.0, 2.0])


def added_in_place(v):
    total = np.zeros(3)
    total += v
    total *= 2
    return total


def through_a_scratch_array(v):
    scratch, total = np.empty(3), 0
    for power in (1, 2):
        scratch[:] = X**power
        total = total + scratch * v
    return total


EXPRESSIONS = {
    "scratch": through_a_scratch_array,
    "ufuncs": lambda v: np.exp(v) + np.log1p(abs(v)) ** 2 - special.expit(v) / 3,
    "functions": lambda v: np.where(v > 0, np.cumsum(v), np.mean(v)) @ np.outer(v, X),
    "linalg": lambda v: np.linalg.solve(np.diag(v**2 + 1), X) + np.linalg.norm(v),
    "methods": lambda v: v.reshape(3, 1).T.sum(axis=0) + v.max() + np.add.reduce(v),
    "jax": lambda v: jnp.tanh(v) * jnp.sum(v) + v + jnp.asarray(X)[(v > 0).astype(int)],
    "pandas": lambda v: pd.Series(X, index=[7, 3, 5]) * v + v * pd.Series(X, index=[7, 3, 5]),
    "arrays of values": lambda v: (
        np.exp(np.array([v[0], v[0], v[1] * v[2]])) * np.stack([*v[:2], 1])
    ),
    "indexing": lambda v: v[[2, 0, 0]] + v[::-1] + v[-1] + v[X > 0].sum() + v[pd.Series([1, 1, 0])],
    "numpy after jax": lambda v: (
        pd.Series(X) * np.log(jax.nn.sigmoid(v)) + np.exp(dist.Normal().log_prob(v))
    ),
    "jax loops": lambda v: jax.lax.scan(lambda c, x: (jnp.tanh(c * v[0] + x), c), 0.0, X)[1],
    "in place": added_in_place,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_random_values_act_as_arrays(name):
    def program():
        tb.deterministic("result", EXPRESSIONS[name](tb.sample("v", dist.Normal(), shape=3)))

    post = tb.infer(program, method="laplace", chains=1, draws=2)
    with jax.enable_x64():
        expected = [np.asarray(EXPRESSIONS[name](v)) for v in post["v"][0]]
    assert_allclose(post["result"][0], expected, rtol=1e-12)


def test_every_kind_of_table_gives_the_same_density(density_of):
    def program(table):
        slope = tb.sample("slope", dist.Normal())
        tb.observe("y", dist.Normal(table["x"] * slope), table["y"])

    columns = {"x": [1.0, 2.0, 4.0], "y": [1.0, None, 3.0]}
    frame = pl.DataFrame(columns)
    expected = stats.norm.logpdf([0.5, 1 - 0.5, 3 - 2]).sum()
    for table in (
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        frame,
        frame.to_arrow(),
    ):
        assert_allclose(density_of(program, table)[1]([0.5])[0], expected)


def test_programs_run_in_float64_and_leave_jax_as_it_was(density_of):
    def program():
        tb.observe("y", dist.Normal(1.7e9 + tb.sample("shift", dist.Flat()), 1), 1.7e9 + 3)

    assert_allclose(density_of(program)[1]([0])[0], -5.418939, atol=1e-6)
    assert jnp.ones(1).dtype == np.float32
    with pytest.raises(jax.errors.TracerArrayConversionError):
        jax.jit(lambda x: np.exp(x))(1.0)
    with pytest.warns(tb.DataNotice, match="float32"):
        density_of(lambda x: tb.sample("a", dist.Normal(x)), jnp.ones(1))


def test_censoring_far_in_the_tail(density_of):
    def program():
        scale = 1 + tb.sample("shift", dist.Flat())
        tb.observe("t", dist.Censored(dist.Weibull(scale, 2), high=30), 30)

    assert_allclose(np.hstack(density_of(program)[1]([0])), [-900, 1800])


def test_a_parameter_outside_its_domain_is_impossible(density_of):
    def program():
        tb.observe("y", dist.Bernoulli(tb.sample("p", dist.Flat())), [1, 1])

    evaluate = density_of(program)[1]
    assert_allclose(evaluate([0.5])[0], np.log(0.25))
    assert evaluate([1.2])[0] == -np.inf


def test_cutpoints_that_cross_are_impossible(density_of):
    evaluate = density_of(
        lambda: tb.observe("y", dist.OrderedLogistic(0, normal("cuts", 3)), [0, 3])
    )[1]
    assert np.isfinite(evaluate([0, 1, 2])[0])
    assert evaluate([0, 2, 1])[0] == -np.inf


def test_a_function_of_unknowns_may_be_observed(density_of):
    target, evaluate = density_of(
        lambda: tb.observe("gap", dist.LogNormal(), normal("a") - normal("b"))
    )
    assert target.survey.observed == {}
    assert_allclose(evaluate([1, 0])[0], stats.norm.logpdf([1, 0, 0]).sum())


def test_a_missing_matrix_is_summed_out(density_of):
    def program(matrices):
        tb.observe("R", dist.LKJ(2, np.exp(normal())), matrices)

    seen = [[1, 0.3], [0.3, 1]]
    found = (
        density_of(program, data)[1]([0.4]) for data in ([seen], [seen, np.full((2, 2), np.nan)])
    )
    assert_allclose(*map(np.hstack, found))


def test_scan_equals_a_python_loop_and_may_nest(density_of, rng):
    y = rng.normal(size=(2, 3))

    def step(level, y_t, suffix=""):
        level = level + tb.sample(f"move{suffix}", dist.Exponential(2))
        tb.observe(f"y{suffix}", dist.Normal(level), np.tanh(y_t))
        return level, level

    def scanned():
        _, paths = tb.scan(lambda level, row: tb.scan(step, level, row), 0, y)
        tb.factor("pull", -paths[1, 2])

    def looped():
        level = 0
        for t, y_t in enumerate(y.ravel()):
            level, _ = step(level, y_t, t)
        tb.factor("pull", -level)

    position = rng.normal(size=6)
    assert_allclose(*(np.hstack(density_of(f)[1](position)) for f in (scanned, looped)))


def normal(name="mu", shape=None):
    return tb.sample(name, dist.Normal(), shape=shape)


def counts_in_a_scan():
    rate = np.exp(normal())
    tb.scan(lambda _, k: (None, tb.observe("k", dist.Poisson(rate), k)), None, np.array([1, 1.5]))


def index_in_a_scan():
    theta = normal("theta", 3)
    tb.scan(
        lambda _, g: (None, tb.observe("y", dist.Normal(theta[g]), 0.0)), None, np.array([1, 3])
    )


def branching():
    if normal() > 0:
        normal("other")


def written_through_an_alias():
    def add(total, term):
        total += term

    add(mean := np.zeros(3), normal())
    tb.observe("y", dist.Normal(mean), X)


CODES = np.array([1, 2, 3])
FAULTS = {
    "column": (
        lambda: tb.observe("y", dist.Normal(normal() * X), X[:, None]),
        r"'y' has data of shape \(3, 1\).*column",
    ),
    "row": (lambda: tb.observe("y", dist.Normal(normal() * X[:, None]), X), r"'y'.*column"),
    "lengths": (lambda: normal("beta", 2) * X, r"'beta'.*test_language.py, line"),
    "shape": (lambda: tb.sample("a", dist.Normal(X), shape=2), r"'a' has shape=\(2,\)"),
    "fractions": (
        lambda: tb.observe("k", dist.Poisson(np.exp(normal())), [0.9, 1.9]),
        r"'k' must be a whole.*k\[0\] is 0.9",
    ),
    "fractions in a scan": (counts_in_a_scan, r"k\[1\] is 1.5"),
    "negative": (lambda: tb.observe("t", dist.LogNormal(normal()), [1, -2]), r"t\[1\] is -2"),
    "text": (lambda: tb.observe("y", dist.Normal(normal()), ["a"]), "'y' must be numbers"),
    "codes from 1": (
        lambda: normal("theta", 3)[CODES],
        "'theta'.*index 3 is out of bounds.*start at 0",
    ),
    "codes of -1": (lambda: (2 * normal("theta", 3))[CODES - 2], "'theta'.*negative code"),
    "codes in jax": (
        lambda: tb.factor("f", jnp.exp(normal("theta", 3))[CODES]),
        "index 3.*line",
    ),
    "codes in a scan": (index_in_a_scan, "'theta'.*index 3"),
    "twice": (lambda: (normal(), normal()), "'mu' is used twice"),
    "no distribution": (lambda: tb.sample("a", stats.norm()), "'a' needs a distribution"),
    "bad start": (
        lambda: tb.observe("y", dist.Normal(0, -np.exp(normal())), 1),
        "'y', scale must be positive",
    ),
    "missing predictor": (
        lambda: tb.observe("y", dist.Normal(normal() * np.array([1, np.nan])), [1, 2]),
        "'y', loc must be finite",
    ),
    "bad gradient": (lambda: tb.factor("f", np.sqrt(normal() * 0)), "gradient: that in 'mu'"),
    "branch": (branching, r'method="smc".*if normal\(\) > 0'),
    "random length": (lambda: range(tb.sample("n", dist.Poisson(3))), 'method="smc"'),
    "unbounded": (lambda: tb.sample("n", dist.Poisson(3)), "'n'.*method=\"mh\""),
    "scipy": (lambda: stats.norm.cdf(normal()), "Use jax.numpy.*line"),
    "table": (lambda: X[tb.sample("z", dist.Bernoulli(0.5))], r"asarray\(table\)\[index\].*line"),
    "take": (lambda: tb.factor("f", normal("theta", 3).at[CODES].get()), "'theta'.*index 3"),
    "alias": (written_through_an_alias, r"total = total \+ x"),
    "data to sample": (lambda: tb.sample("y", dist.Normal(), [3, 4]), "data go to tb.observe"),
    "in cond": (
        lambda: jax.lax.cond(normal() > 0, lambda: tb.factor("f", -3.0), lambda: None),
        "tb.factor cannot stand",
    ),
    "in vmap": (lambda: jax.vmap(lambda x: x + normal())(X), "tb.sample cannot stand"),
    "taking -1": (lambda: np.take(normal("theta", 3), CODES - 2), "'theta'.*negative code"),
    "masked": (
        lambda: tb.observe("y", dist.Normal(normal() * np.ma.masked_less(X, 0)), X),
        "'y', loc must be finite",
    ),
    "dates": (
        lambda: tb.observe("t", dist.Normal(normal()), pd.to_timedelta([1])),
        "'t' are dates",
    ),
    "no factor": (
        lambda: tb.observe(
            "y", dist.MultivariateNormal(0, scale_tril=tb.sample("R", dist.LKJ(3))), X
        ),
        "'y'.*lower triangular",
    ),
    "no unknowns": (lambda: tb.observe("y", dist.Normal(), 1), "no unknowns"),
    "carry": (lambda: tb.scan(lambda c, x: (c + X, None), normal(), X), "carry of tb.scan"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_named(name):
    program, message = FAULTS[name]
    with pytest.raises(tb.InputError, match=message):
        tb.infer(program)


def test_whole_floats_are_counts(density_of):
    evaluate = density_of(lambda: tb.observe("k", dist.Poisson(np.exp(normal())), [1.0, 2.0]))[1]
    assert_allclose(evaluate([0])[0], stats.norm.logpdf(0) + stats.poisson(1).logpmf([1, 2]).sum())


def test_calls_are_checked():
    with pytest.raises(tb.InputError, match="only inside a program"):
        normal()
    with pytest.raises(tb.InputError, match=r"args=\(y,\)"):
        tb.infer(lambda y: normal(), args=X)
    with pytest.raises(tb.InputError, match="missing a required argument: 'y'"):
        tb.infer(lambda y: normal())
    with pytest.raises(tb.InputError, match="did you mean 'warmup'"):
        tb.infer(normal, warm_up=5)
    with pytest.raises(tb.InputError, match="may not change its arguments"):
        tb.infer(lambda y: np.subtract(y, 1, out=y), args=(X,))
    with pytest.raises(tb.InputError, match="no device 'tpu'"):
        tb.infer(normal, device="tpu")
