"""The examples, under default settings, against posteriordb's reference draws."""

import inspect
import json
import re

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import tunbridge as tb
from tunbridge.posterior.convergence import mcse_mean, mcse_sd

REFERENCES = {
    "ar": "arK-arK",
    "arma": "arma-arma11",
    "blr": "sblrc-blr",
    "diamonds": "diamonds-diamonds",
    "earnings": "earnings-logearn_height",
    "eight_schools": "eight_schools-eight_schools_noncentered",
    "garch": "garch-garch11",
    "gauss_mix": "low_dim_gauss_mix-low_dim_gauss_mix",
    "gp_poisson": "gp_pois_regr-gp_pois_regr",
    "gp_regression": "gp_pois_regr-gp_regr",
    "hmm": "hmm_example-hmm_example",
    "kidiq": "kidiq-kidscore_momiq",
    "lotka_volterra": "hudson_lynx_hare-lotka_volterra",
    "mesquite": "mesquite-logmesquite",
    "nes": "nes2000-nes",
}
REFERENCE_DRAWS = 10_000


def arguments(program, folder):
    fields = json.loads((folder / "data.json").read_text())
    fields = {name: np.array(v) if isinstance(v, list) else v for name, v in fields.items()}
    return {name: fields[name] for name in inspect.signature(program).parameters if name in fields}


def draws_of(post, label):
    name, *places = re.findall(r"\w+", label)
    if name in ("theta1", "theta2"):
        name, places = "transition", [name[-1], *places]
    return post[name][(..., *(int(place) - 1 for place in places))]


@pytest.mark.parametrize("name", REFERENCES)
def test_means_and_sds_match_within_monte_carlo_error(name, example, data):
    folder, program = data / "posteriors" / REFERENCES[name], example(name)
    post = tb.infer(program, kwargs=arguments(program, folder))
    for label, truth in json.loads((folder / "reference.json").read_text())["parameters"].items():
        draws = draws_of(post, label)
        # The reference has its own error, as of independent draws.
        squares = (draws - draws.mean()) ** 2
        errors = np.array([draws.std(), squares.std() / (2 * draws.std())]) / np.sqrt(
            REFERENCE_DRAWS
        )
        assert abs(draws.mean() - truth["mean"]) < 4.5 * np.hypot(mcse_mean(draws), errors[0]), (
            label
        )
        assert abs(draws.std() - truth["sd"]) < 4.5 * np.hypot(mcse_sd(draws), errors[1]), label


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("radon", "radon_mn"),
        ("radon", "radon_all"),
        ("irt_2pl",) * 2,
        ("wells",) * 2,
        ("german_credit",) * 2,
    ],
)
def test_the_other_examples_pass_their_checks(name, folder, example, data):
    program = example(name)
    post = tb.infer(program, kwargs=arguments(program, data / "posteriors" / folder))
    assert post.diagnostics["problems"] == []


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")  # the scales of few groups mix slowly
def test_the_election_model_agrees_with_fixed_effects(example, data):
    program = example("election88")
    given = arguments(program, data / "posteriors" / "election88")
    black, female = given["black"], given["female"]
    groups = [given[name][:, None] == np.unique(given[name]) for name in ("age_edu", "state")]
    X = np.column_stack([black, female, black * female, *groups])
    fixed = LogisticRegression(C=100, solver="newton-cholesky").fit(X, given["y"]).coef_[0, :3]
    slopes = tb.infer(program, kwargs=given)["beta"][..., 1:4]
    assert (abs(slopes.mean((0, 1)) - fixed) < 0.5 * slopes.std((0, 1))).all()
