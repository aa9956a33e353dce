"""Regressions, programs, simulators and distributions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import tunbridge as tb
from sweep.calls import Call, files, methods, plots
from sweep.inputs import FORMULA, shops
from tunbridge import dist


def _regression_calls(family: str, n: int) -> Iterator[Call]:
    frame = shops(n)
    frame["y"] = frame.y if family == "gaussian" else frame.y > 0
    for form, rows in {"pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        model = tb.Regression(FORMULA, family, chains=2, draws=500)
        unfit = {"predict_proba": None} if family == "gaussian" else {}
        yield from methods(model, form, {"frame": rows, "grouping": "shop"}, **unfit)
    yield from files(model, form)
    yield from plots("shrinkage", form, model)


def _by_shop(n_shops: int, shop: Any, x1: Any, y: Any) -> None:
    sd, sigma = (tb.sample(name, dist.HalfNormal(2)) for name in ("sd", "sigma"))
    effects = tb.sample("effects", dist.Normal(0, sd), shape=n_shops)
    tb.observe("y", dist.Normal(effects[shop] + tb.sample("b", dist.Normal()) * x1, sigma), y)


def _program_calls(n: int) -> Iterator[Call]:
    frame = shops(n)[["shop", "x1", "y"]]
    arrays = {name: own.to_numpy() for name, own in frame.items()}
    for form, rows in {"arrays": arrays, "pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        args = n // 50, *(rows[name] for name in frame)
        infer = partial(tb.infer, _by_shop, args, chains=2, draws=500)
        post = infer()
        for method in ("nuts", "hmc", "laplace", "map", "pathfinder", "vi"):
            yield method, form, partial(infer, method=method)
        yield "tb.simulate", form, partial(tb.simulate, _by_shop, args, draws=1000)
    given = {"draws": 500, "key": "b"}
    yield from methods(post, form, given, probabilities=None, log_likelihood_runs=None)
    yield "tb.compare", form, partial(tb.compare, {"a": post, "b": infer(random_state=1)})
    yield from files(post, form)
    yield from plots("forest predictive trace", form, post)


def _switch(y: Any) -> None:
    day = tb.sample("day", dist.DiscreteUniform(0, 99))
    tb.observe("y", dist.Poisson(np.where(np.linspace(0, 99, len(y)) < day, 2.0, 2.5)), y)


def _rate(y: Any) -> None:
    tb.observe("y", dist.NegativeBinomial2(tb.sample("rate", dist.Gamma(2, 1)), 30), y)


def _trace_calls(n: int) -> Iterator[Call]:
    y = np.random.default_rng(n).poisson(np.repeat([2, 2.5], n // 2))
    for method in ("smc", "importance", "mh"):
        yield method, "arrays", partial(tb.infer, _rate, (y,), method=method)
    yield "enumerate", "arrays", (infer := partial(tb.infer, _switch, (y,), method="enumerate"))
    yield "probabilities", "arrays", partial(infer().probabilities, "day")


def _abc_calls(n: int) -> Iterator[Call]:
    def simulator(params: dict[str, Any], rng: np.random.Generator) -> Any:
        return rng.normal(np.stack([params["a"], params["a"] * params["b"]], axis=-1), 0.1)

    priors = {"a": dist.Gamma(2, 1), "b": dist.Normal()}
    for form, vectorized in {"one by one": False, "vectorised": True}.items():
        run = partial(tb.abc, simulator, priors, [1.5, 0.4], budget=n, vectorized=vectorized)
        for method in ("smc", "rejection"):
            yield method, form, partial(run, method=method)
        yield "predict", form, run().predict


def _distribution_calls(n: int) -> Iterator[Call]:
    normal, shares = dist.Normal(1, 2), [0.2, 0.3, 0.5]
    families = [
        *(own(1, 2) for own in (dist.Normal, dist.Cauchy, dist.Gumbel, dist.Laplace)),
        *(own(1, 2) for own in (dist.Logistic, dist.LogNormal, dist.Uniform, dist.VonMises)),
        *(own(3, 2) for own in (dist.Beta, dist.Gamma, dist.InverseGamma, dist.Weibull)),
        *(own(3, 2) for own in (dist.Lomax, dist.Pareto, dist.NegativeBinomial2, dist.StudentT)),
        *(own(3) for own in (dist.Chi2, dist.Exponential, dist.HalfCauchy, dist.HalfNormal)),
        *(own(0.3) for own in (dist.Bernoulli, dist.Geometric, dist.Poisson)),
        *(own(shares) for own in (dist.Categorical, dist.Dirichlet)),
        *(own(3, 2) for own in (dist.LKJ, dist.LKJCholesky, dist.HalfStudentT)),
        dist.Binomial(20, 0.3),
        dist.BetaBinomial(3, 2, 20),
        dist.BetaProportion(0.3, 5),
        dist.DirichletMultinomial(shares, 20),
        dist.DiscreteUniform(0, 9),
        dist.GaussianRandomWalk(1, 5),
        dist.Multinomial(20, shares),
        dist.MultivariateNormal(shares, np.eye(3)),
        dist.MultivariateStudentT(4, shares, np.eye(3)),
        dist.Mixture(dist.Categorical(shares), dist.Normal(shares, 1)),
        dist.OrderedLogistic(0.5, shares),
        dist.Truncated(normal, low=0),
        dist.Truncated(dist.Gamma(3, 2), high=2),
        dist.Wishart(5, np.eye(3)),
        dist.InverseWishart(5, np.eye(3)),
        dist.ZeroInflatedPoisson(0.3, 3),
    ]
    for family in families:
        name, draws = " ".join(repr(family).split())[:32], family.sample(n, 0)
        yield name, "sample", partial(family.sample, n)
        for method in ("log_prob", "cdf"):
            try:
                getattr(family, method)(draws[:1])
            except (NotImplementedError, tb.InputError):
                continue
            yield name, method, partial(getattr(family, method), draws)


SUBJECTS = {
    "Regression, gaussian": (5000, partial(_regression_calls, "gaussian")),
    "Regression, bernoulli": (2000, partial(_regression_calls, "bernoulli")),
    "program": (5000, _program_calls),
    "program, without gradients": (200, _trace_calls),
    "abc": (10_000, _abc_calls),
    "dist": (20_000, _distribution_calls),
}
