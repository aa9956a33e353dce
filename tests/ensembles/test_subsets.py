import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import tunbridge as tb

CRIME = {
    47: [0.850362, 0.230689, 0.977586, 0.665487, 0.679293, 0.599608, 0.997481, 0.896334],
    "zellner-siow": [
        0.849794,
        0.270387,
        0.973499,
        0.664251,
        0.688182,
        0.608898,
        0.996407,
        0.895533,
    ],
}
TERMS = ["M", "So", "Ed", "Po1", "NW", "U2", "Ineq", "Prob"]


@pytest.fixture(scope="module")
def crime(data):
    frame = pd.read_csv(data / "regression" / "uscrime.csv")
    logged = np.log(frame.drop(columns="So")).assign(So=frame.So)
    return logged.drop(columns="y"), logged.y


@pytest.fixture
def small(rng):
    X = rng.normal(size=(25, 5)) @ (np.eye(5) + 0.4) * [1, 100, 0.01, 1, 1] + 7
    return X, X[:, 0] + X[:, 1] / 200 + rng.normal(size=25)


@pytest.mark.parametrize("prior", CRIME)
def test_uscrime(prior, crime):
    assert_allclose(
        tb.AveragedRegression(prior).fit(*crime).inclusion_[TERMS], CRIME[prior], atol=1e-6
    )


def test_mcmc_agrees_with_enumeration(crime):
    exact, sampled = (tb.AveragedRegression(method=m).fit(*crime) for m in ("enumerate", "mcmc"))
    assert_allclose(sampled.inclusion_, exact.inclusion_, atol=4.5 * 0.5 / 100)
    assert (abs(sampled.coef_ - exact.coef_) < 4.5 * exact.summary().sd / 100).all()


@pytest.mark.parametrize("levels", [2, 16])
@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("zellner-siow", stats.invgamma(0.5, scale=12.5).pdf),
        ("hyper-g", lambda g: 0.5 * (1 + g) ** -1.5),
    ],
)
def test_against_a_loop_of_least_squares(prior, density, levels, small, monkeypatch):
    monkeypatch.setattr("tunbridge.ensembles.subsets.enumeration._LEVELS_IN_A_BLOCK", levels)
    (X, y), subsets = small, np.array(list(itertools.product([False, True], repeat=5)))
    weights, slopes = np.zeros(32), np.zeros((32, 5))
    for row, chosen in enumerate(subsets):
        centred, k = (X - X.mean(axis=0))[:, chosen], chosen.sum()
        own = np.linalg.lstsq(centred, y - y.mean())[0]
        left = (y - centred @ own).var() / y.var()

        def integrand(log, power, k=k, left=left):
            g = np.exp(log)
            return (
                g
                * density(g)
                * (1 + g) ** (12 - k / 2)
                * (1 + g * left) ** -12
                * (g / (1 + g)) ** power
            )

        total, shrunk = (
            integrate.quad(integrand, -25, 40, (power,), limit=200)[0] for power in (0, 1)
        )
        weights[row], slopes[row, chosen] = total / special.comb(5, k), own * shrunk / total
    weights /= weights.sum()
    model = tb.AveragedRegression(prior, model_prior="beta-binomial").fit(X, y)
    assert_allclose(model.inclusion_, weights @ subsets, atol=1e-6)
    assert_allclose(model.coef_, weights @ slopes, rtol=1e-5)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    best, order = model.best_subsets(4), np.argsort(-weights)[:4]
    assert_allclose(best.pop("probability"), weights[order], rtol=1e-5)
    assert_array_equal(best, subsets[order])


def test_draws_follow_the_posterior(small, assert_moments):
    model = tb.AveragedRegression().fit(*small)
    slopes = np.stack([model.posterior_[name] for name in model.names_], axis=-1)
    assert_moments(slopes, model.coef_)
    assert_moments(slopes[..., 2:] != 0, model.inclusion_[2:])
    assert_moments(
        model.predict_draws(small[0][:3], random_state=0)[None], model.predict(small[0][:3])
    )


def test_a_sure_model_has_the_classical_interval(rng):
    x = rng.normal(size=12)
    y = 9 * x + rng.normal(size=12)
    line, found = stats.linregress(x, y), tb.AveragedRegression(1e9).fit(x[:, None], y).summary()
    assert_allclose(found.sd, line.stderr * np.sqrt(10 / 9), rtol=0.06)


def test_intervals_of_many_rows_are_those_of_the_true_noise(rng):
    x = rng.normal(size=(20_000, 1))
    y = 9 * x[:, 0] + rng.normal(size=20_000)
    model = tb.AveragedRegression().fit(x, y)
    reach = stats.norm.ppf([0.025, 0.975]) * (y - model.predict(x)).std()
    found = model.predict_interval(x[:200], 0.95) - model.predict(x[:200])[:, None]
    assert_allclose(found, np.tile(reach, (200, 1)), atol=0.015)  # plain draws would err by 0.04


def test_units_weights_constants_and_copies(small):
    X, y = small
    expected = tb.AveragedRegression().fit(X, y)
    moved = tb.AveragedRegression().fit(np.insert(X * 1e3 + 1.7e9, 5, 4, axis=1), y * 1e-6 + 1)
    assert_allclose(moved.inclusion_, [*expected.inclusion_, 0], atol=1e-5)
    times = np.arange(25) % 3
    weighted = tb.AveragedRegression().fit(X, y, times)
    assert_allclose(
        weighted.coef_, tb.AveragedRegression().fit(X.repeat(times, 0), y.repeat(times)).coef_
    )
    for method in ("enumerate", "mcmc"):
        twins = tb.AveragedRegression(method=method).fit(X[:, [0, 0, 1]], y)
        assert_allclose(twins.inclusion_[:2], 0.5, atol=0.03)


def test_more_predictors_than_rows(rng):
    X = rng.normal(size=(60, 300))
    model = tb.AveragedRegression().fit(X, X[:, :3] @ [2, -2, 1.5] + rng.normal(size=60))
    assert model.inclusion_[:3].min() > 0.99
    assert model.inclusion_[3:].sum() < 2


def test_labels_files_and_the_plot(rng, tmp_path):
    X = pd.DataFrame({"size": rng.normal(size=200), "town": rng.choice(list("aaabc"), 200)})
    model = tb.AveragedRegression().fit(X, 3 * (X.town == "b") + rng.normal(size=200))
    assert model.inclusion_.gt(0.5).to_dict() == {"size": False, "town[b]": True, "town[c]": False}
    assert_allclose(model.coef_[1], 3, atol=0.8)
    tb.save(model, tmp_path / "m.tb")
    assert_array_equal(tb.load(tmp_path / "m.tb").predict_interval(X), model.predict_interval(X))
    bars = tb.plot.inclusion(model).axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], sorted(model.inclusion_)[::-1])


def test_the_models_seed_repeats_its_draws(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    model = tb.AveragedRegression(random_state=0).fit(X, y)
    assert_array_equal(model.predict_draws(X), model.predict_draws(X))
    assert (model.predict_draws(X) != model.predict_draws(X, random_state=1)).all()
