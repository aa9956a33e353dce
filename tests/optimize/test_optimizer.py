import numpy as np
import optuna
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge.optimize.acquisition import Prospects

SQUARE = {"x": tb.Real(0, 1), "y": tb.Real(0, 1)}
MIXED = {
    "lr": tb.Real(1e-5, 1, log=True),
    "depth": tb.Integer(1, 9),
    "loss": tb.Choice(["l1", "l2", None]),
}


def bowl(p):
    return (p["x"] - 0.7) ** 2 + 3 * (p["y"] - 0.2) ** 2


def tuning(p):
    return (np.log10(p["lr"]) + 3) ** 2 + (p["depth"] - 6) ** 2 / 4 + (p["loss"] != "l2")


@pytest.mark.parametrize("acquisition", ["ei", "kg", "thompson", "ucb"])
def test_each_acquisition_finds_a_mixed_optimum(acquisition):
    best = tb.minimize(tuning, MIXED, 40, acquisition=acquisition, random_state=0)
    assert (best.params["depth"], best.params["loss"], type(best.params["depth"])) == (6, "l2", int)
    assert best.value == best.trials.value.min() < 0.02


@pytest.mark.parametrize("rule", ["ei", "ucb"])
@pytest.mark.parametrize("sloped", [False, True])
def test_the_acquisitions_slope_equals_finite_differences(rule, sloped, rng):
    study = tb.Optimizer(SQUARE, noise=0.01)
    for x, y in rng.random((9, 2)):
        study.tell(
            {"x": x, "y": y},
            np.sin(9 * x) + y,
            [9 * np.cos(9 * x), 1] if sloped else None,
            [np.cos(9 * y) + x],
        )
    objective, _, limit = study._history.models(study.noise, ())
    prospects, points = (
        Prospects(objective, [limit], study._history.points),
        rng.random((5, 2)),
    )
    up, down = (prospects.score(points + np.array([step, 0]), rule)[0] for step in (1e-6, -1e-6))
    assert_allclose(prospects.score(points, rule, True)[1][:, 0], (up - down) / 2e-6, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_region_that_fails_is_learned(seed):
    best = tb.minimize(
        lambda p: p["x"] if p["x"] >= 0.3 else np.nan, {"x": tb.Real(0, 1)}, 60, random_state=seed
    )
    assert 0.3 <= best.value < 0.31
    assert best.trials.value.isna().mean() <= 0.3


def test_exceptions_stop_the_study_unless_caught():
    def fragile(p):
        return bowl(p) / (p["x"] > 0.4)

    with pytest.raises(ZeroDivisionError):
        tb.minimize(fragile, SQUARE, 20, random_state=0)
    assert tb.minimize(fragile, SQUARE, 30, catch=ZeroDivisionError, random_state=0).value < 1e-3


@pytest.mark.parametrize("stop", [3, 12])
def test_a_killed_study_resumes_as_if_never_stopped(stop, tmp_path):
    path, whole = tmp_path / "study.tb", tb.minimize(tuning, MIXED, 16, random_state=0).trials
    tb.minimize(tuning, MIXED, stop, storage=path, random_state=0).study.ask()  # never told
    pd.testing.assert_frame_equal(
        tb.minimize(tuning, MIXED, 16, storage=path, random_state=0).trials, whole
    )
    assert tb.load(path).storage is None
    with pytest.raises(tb.InputError, match="another study"):
        tb.Optimizer(SQUARE, storage=path)


@pytest.mark.parametrize("past", [[0.0], [0.0, 1.0]])
def test_one_observation_or_constant_outcomes_still_explore(past):
    study = tb.Optimizer({"x": tb.Real(0, 1)}, n_initial=1, random_state=0)
    for x in past:
        study.tell({"x": x}, 3)
    assert min(abs(study.ask()["x"] - x) for x in past) > 0.3
    assert study.best.value == 3


def test_a_suggestion_never_passes_a_bound():
    best = tb.minimize(lambda p: -p["x"], {"x": tb.Real(0.5, 3, log=True)}, 12, random_state=0)
    assert best.trials.x.max() == best.params["x"] == 3.0
    assert best.trials.x.is_unique


def test_a_finite_space_is_tried_once_and_no_more():
    space = {"a": tb.Integer(1, 4), "b": tb.Choice(["u", "v", "w"])}
    trials = tb.minimize(lambda p: p["a"] + len(p["b"]), space, 30, random_state=0).trials
    assert len(trials) == len(trials.drop_duplicates()) == 12


def test_batches_spread_out_and_maximising_mirrors_minimising():
    studies = [tb.Optimizer(SQUARE, way, random_state=0) for way in ("minimize", "maximize")]
    for _ in range(6):
        for study, sign in zip(studies, (1, -1), strict=True):
            batch = study.ask(4)
            assert len({tuple(p.values()) for p in batch}) == 4
            for params in batch[::-1]:
                study.tell(params, sign * bowl(params))
    assert studies[0].best.value == -studies[1].best.value < 1e-3
    assert not studies[0].pending_
    middle, low, high = studies[1].predict([{"x": 0.5, "y": 0.3}])
    assert low < middle < high
    assert_allclose(middle, -0.07, atol=0.02)


def test_with_noise_the_best_is_the_models(rng):
    found = [
        tb.minimize(lambda p: bowl(p) + 0.1 * rng.normal(), SQUARE, 40, random_state=s)
        for s in range(6)
    ]
    assert np.mean([abs(best.value - bowl(best.params)) for best in found]) < 0.06
    assert np.mean([best.trials.value.min() for best in found]) < -0.12


def test_constraints_are_kept():
    best = tb.minimize(
        lambda p: {"value": bowl(p), "constraints": [p["x"] - 0.4]}, SQUARE, 30, random_state=0
    )
    assert 0.39 < best.params["x"] <= 0.4
    assert best.value < 0.1


def test_gradients_save_trials():
    space = {f"x{j}": tb.Real(0.01, 10, log=j == 0) for j in range(5)}

    def sloped(p):
        misses = np.array(list(p.values())) - 3
        return {"value": misses @ misses, "gradient": 2 * misses}

    with_slopes = tb.minimize(sloped, space, 14, random_state=0).value
    assert (
        with_slopes
        < tb.minimize(lambda p: sloped(p)["value"], space, 14, random_state=0).value / 10
    )


def test_inside_an_optuna_study():
    def objective(trial):
        params = {
            "lr": trial.suggest_float("lr", 1e-5, 1, log=True),
            "depth": trial.suggest_int("depth", 0, 12, step=2),
            "loss": trial.suggest_categorical("loss", ["l1", "l2", None]),
        }
        return np.nan if params["depth"] == 12 else -tuning(params)

    study = optuna.create_study(direction="maximize", sampler=tb.OptunaSampler(random_state=0))
    study.optimize(objective, 35)
    assert study.best_value > -0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.tell({"x": 0.5}, 1), "'x', 'y'"),
        (lambda s: s.tell({"x": 0.5, "y": "a"}, 1), "'y' must be a finite number"),
        (lambda s: s.tell({"x": 0.5, "y": 0.5}, "1"), "only numbers"),
        (lambda s: s.tell({"x": 0.5, "y": 0.5}, 1, [1]), "one derivative for each"),
        (lambda s: s.tell({"x": 0.5, "y": 0.5}, 1, constraints=[1]), "had 0 constraints"),
        (lambda s: tb.Real(0, 1, log=True), "above 0"),
        (lambda s: tb.Choice("ab"), "list of different"),
        (lambda s: tb.Optimizer({"x": (0, 1)}), "tb.Real"),
        (lambda s: tb.Optimizer(SQUARE).best, "None of the 0"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(call, message):
    study = tb.Optimizer(SQUARE).tell({"x": 0, "y": 0}, 1)
    with pytest.raises(tb.InputError, match=message):
        call(study)
    assert len(study.trials) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_rough_function_is_not_taken_for_a_noisy_one(seed):
    grid = {"n": tb.Integer(1, 10), "k": tb.Integer(1, 10)}
    for best in (
        tb.minimize(lambda p: p["n"] % 3 + abs(p["k"] - 4), grid, 40, random_state=seed),
        tb.minimize(
            lambda p: np.sin(40 * p["x"]) + p["x"], {"x": tb.Real(0, 1)}, 30, random_state=seed
        ),
    ):
        assert not best.trials.duplicated().any()
        assert best.value == best.trials.value.min()


def test_a_noisy_batch_spreads_out(rng):
    study = tb.Optimizer({"x": tb.Real(0, 1)}, random_state=0)
    for params in study.ask(20):
        study.tell(params, (params["x"] - 0.3) ** 2 + 0.1 * rng.normal())
    assert np.ptp([params["x"] for params in study.ask(6)]) > 0.1
    assert len(study.set_params(noise=0.01).predict(study.trials)[0]) == 20
    (_, low, high), (_, lower, higher) = (study.predict(study.trials, own) for own in (0.5, 0.9))
    assert (np.diff([lower, low, high, higher], axis=0) > 0).all()


def test_predict_takes_any_frame_and_one_setting():
    study = tb.Optimizer(MIXED)
    for k, params in enumerate(asked := study.ask(6)):
        study.tell(params, k)
    expected = np.array(study.predict(asked))
    for frame in (study.trials, pl.DataFrame(asked)):
        assert_allclose(study.predict(frame), expected)
    assert_allclose(study.predict(asked[0]), expected[:, :1])
    for wrong in (study.best, 0.5, None):
        with pytest.raises(tb.InputError, match="params must be a dictionary"):
            study.predict(wrong)


def test_a_series_of_derivatives_goes_by_name():
    study = tb.Optimizer(SQUARE).tell({"x": 0.5, "y": 0.5}, 1, pd.Series({"y": 2.0, "x": 1.0}))
    assert study.trials_[0].gradient == {"x": 1, "y": 2}
