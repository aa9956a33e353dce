"""The optimisers, expectation propagation and the objective priors and tests."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import norm

import tunbridge as tb
from sweep.calls import Call, files, methods, plots
from sweep.inputs import forms_and_targets
from tunbridge import dist, objective

_SPACE = {
    "rate": tb.Real(1e-4, 1, log=True),
    "mix": tb.Real(0, 1),
    "depth": tb.Integer(1, 12),
    "loss": tb.Choice(["a", "b", "c"]),
}


def _error(params: dict[str, Any]) -> float:
    rate, mix, depth, loss = map(params.get, _SPACE)
    return np.sin(np.log(rate)) + (mix - depth / 20) ** 2 + abs(depth - 7) / 9 + (loss == "a")


def _optimiser_calls(n: int) -> Iterator[Call]:
    yield "tb.minimize", "dicts", partial(tb.minimize, _error, _SPACE, n)
    study = tb.Optimizer(_SPACE, n_initial=n)
    for params in (trials := study.ask(n)):
        study.tell(params, _error(params))

    def step(size: int) -> None:
        own = copy.deepcopy(study)
        for params in own.ask(size):
            own.tell(params, _error(params))

    yield "ask and tell", "dicts", partial(step, 1)
    yield "ask and tell eight", "dicts", partial(step, 8)
    frame = study.trials[list(_SPACE)]
    for form, rows in {"dicts": trials, "pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        yield "predict", form, partial(study.predict, rows)
    yield from files(study, "dicts")
    yield from plots("convergence partial_dependence", "dicts", study)


def _knowledge_calls(n: int) -> Iterator[Call]:
    means, places = np.random.default_rng(n).normal(size=n), np.linspace(0, 10, n)
    learners = {
        "independent": tb.KnowledgeGradient(means, np.ones(n), 1, 0.01),
        "correlated": tb.KnowledgeGradient(
            means, tb.kernels.Matern(1, 1)(places[:, None]), 1, 0.01
        ),
        "Bernoulli": tb.KnowledgeGradient.bernoulli(np.exp(means), np.ones(n), 0.01),
    }
    given = {"alternative": 3, "value": 1, "budget": 20, "runs": 20}
    for form, learner in learners.items():
        yield from methods(learner, form, given, bernoulli=None)
        yield from files(learner, form, report=False)


def _ep_calls(n: int) -> Iterator[Call]:
    rng = np.random.default_rng(n)

    def graph() -> Any:
        made, names = tb.ep.FactorGraph(), [f"v{k}" for k in range(n // 10)]
        for name in names:
            made.variable(name)
            made.observe(name, rng.normal(), 4.0)
            made.factor(name, norm(1, 2).logcdf)
        for _ in range(n):
            made.constrain(dict(zip(rng.permutation(names), [1, -1], strict=False)), 0, noise=1.0)
        return made

    yield "FactorGraph, built", "lists", graph
    yield "FactorGraph.run", "lists", graph().run
    games = [rng.choice(n // 5, 2, replace=False).tolist() for _ in range(10 * n)]
    given = {"games": games, "teams": games[0], "first": games[0][0], "second": games[0][1]}
    yield from methods(ratings := tb.ep.Ratings(), "lists", given)
    yield from files(ratings, "lists", report=False)


def _objective_calls(n: int) -> Iterator[Call]:
    forms, targets = forms_and_targets(n)
    y = targets["numbers"]
    for form, X in forms.items():
        x = X[:, 0] if form == "array" else X["x0"]
        yield "t_test", form, partial(objective.t_test, x, y)
        yield "regression_test", form, partial(objective.regression_test, X, y)
        yield "update", form, partial(objective.update, dist.Normal(), x, sigma=1)
    size, form = n // 100, "array"
    joint = np.random.default_rng(n).gamma(2, size=(size, size))
    yield "proportion_test", form, partial(objective.proportion_test, n // 2, n)
    yield "contingency_test", form, partial(objective.contingency_test, joint.round() + 1)
    conditionals = (joint / joint.sum(0)).T, joint / joint.sum(1, keepdims=True)
    yield "inverse_bayes", form, partial(objective.inverse_bayes, *conditionals)
    given = (lambda z: dist.Beta(z + 35, 39)), (lambda t: dist.Binomial(125, t / (2 + t)))
    yield "ibf_sample", form, partial(objective.ibf_sample, *given, 0.5, draws=n)
    doses = np.linspace(-1, 1, size)

    def jeffreys() -> Any:
        prior = objective.jeffreys_prior(lambda t: dist.Bernoulli(logits=t[0] + t[1] * doses))
        return prior.log_prob(np.ones((100, 2)))

    yield "jeffreys_prior", form, jeffreys
    grid = np.linspace(1, 3, size // 10)
    yield "reference_prior", form, partial(objective.reference_prior, dist.Poisson, grid)


SUBJECTS = {
    "Optimizer": (20, _optimiser_calls),
    "KnowledgeGradient": (100, _knowledge_calls),
    "ep": (200, _ep_calls),
    "objective": (5000, _objective_calls),
}
