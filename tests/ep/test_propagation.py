import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_ndtr
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import cross_val_score

import tunbridge as tb
from tunbridge.ep.tilts import by_quadrature, tempered_probit, within


def test_the_clutter_problem():
    graph = tb.ep.FactorGraph()
    graph.variable("theta", variance=100)
    for x in (-4, 1.2, 1.5, 1.8, 2, 2.1, 2.3, 2.5, 3, 6):
        clutter = stats.norm(0, 10**0.5).logpdf(x)
        graph.factor(
            "theta", lambda t, x=x, c=clutter: np.logaddexp(stats.norm.logpdf(x, t), c) - np.log(2)
        )
    found = graph.run()
    assert_allclose(
        [found.mean["theta"], found.variance["theta"], found.log_evidence],
        [2.077532, 0.202324, -23.239103],
        atol=1e-6,
    )


def test_normal_factors_are_exact(rng):
    A, y, means, variances = (
        rng.normal(size=(5, 3)),
        rng.normal(size=5),
        [1, 0, -2],
        np.array([1, 4, 0.5]),
    )
    graph = tb.ep.FactorGraph()
    for name, mean, variance in zip("abc", means, variances, strict=True):
        graph.variable(name, mean, variance)
    for row, value in zip(A, y, strict=True):
        graph.observe(dict(zip("abc", row, strict=True)), value, noise=0.3)
    found, covariance = graph.run(), np.linalg.inv(np.diag(1 / variances) + A.T @ A / 0.3)
    assert_allclose(found.covariance, covariance, atol=1e-7)
    assert_allclose(found.mean, covariance @ (means / variances + A.T @ y / 0.3), atol=1e-7)
    assert_allclose(
        found.log_evidence,
        stats.multivariate_normal(A @ means, A * variances @ A.T + 0.3 * np.eye(5)).logpdf(y),
    )


@pytest.mark.parametrize(
    ("low", "high"), [(0, np.inf), (-np.inf, -1), (0.5, 2), (60, 61), (-80, -79)]
)
def test_a_constraint_is_a_truncated_normal(low, high):
    found = within(np.array([1.0]), np.array([4.0]), low, high)
    assert_allclose(
        np.ravel(found[1:]), stats.truncnorm((low - 1) / 2, (high - 1) / 2, 1, 2).stats(), rtol=1e-5
    )


@pytest.mark.parametrize(("centre", "width"), [(0.3, 1e-5), (40, 0.1), (-3, 5)])
def test_quadrature_finds_narrow_and_far_factors(centre, width):
    found, total = by_quadrature(stats.norm(centre, width).logpdf, 0.0, 1.0), 1 + width**2
    assert_allclose(
        found,
        [stats.norm(0, total**0.5).logpdf(centre), centre / total, width**2 / total],
        rtol=1e-7,
    )


def test_bad_graphs_are_named():
    graph = tb.ep.FactorGraph()
    graph.variable("skill")
    with pytest.raises(tb.InputError, match="did you mean 'skill'"):
        graph.constrain("skil", 0)
    graph.constrain("skill", 0)
    with pytest.warns(tb.FitWarning, match="had not settled"):
        assert not graph.run(max_iter=2).converged
    graph.factor("skill", lambda values: values * np.nan)
    with pytest.raises(tb.InputError, match="none NaN"):
        graph.run()


def test_a_probit_process_on_three_points():
    X = [[-1.0], [0], [1]]
    model = tb.GPClassifier(tb.kernels.RBF(1, 4), optimize=False).fit(X, [-1, 1, 1])
    assert_allclose(model.log_evidence_, -2.151608, atol=1e-6)
    expected = [-0.875214, 1.078467, 1.776274], [1.458080, 1.385468, 1.904946]
    assert_allclose(model.predict_latent(X), expected, atol=2e-6)


def test_the_classifier_learns_its_kernel(tmp_path):
    X, y = make_moons(2300, noise=0.25, random_state=0)
    X = np.column_stack([X * [1e3, 1e-3], np.random.default_rng(0).normal(size=2300)])
    tb.save(tb.GPClassifier().fit(X[:300], y[:300]), tmp_path / "m.tb")
    model = tb.load(tmp_path / "m.tb")
    assert model.score(X[300:], y[300:]) > 0.925
    assert model.kernel_.length_scale[2] > 10
    assert cross_val_score(tb.GPClassifier(), *load_iris(return_X_y=True), cv=3).mean() > 0.94


def test_probit_regression_matches_a_grid(rng):
    x = rng.normal(50, 10, 60)
    y = rng.normal(size=60) < (x - 45) / 10
    model = tb.ProbitRegression().fit(pd.DataFrame({"x": x}), y)
    a, b = np.meshgrid(np.linspace(-2, 3, 301), np.linspace(-2, 8, 301))
    logs = stats.norm.logcdf(
        (2 * y - 1) * (a[..., None] + b[..., None] * (x - x.mean()) / (2 * x.std()))
    ).sum(-1)
    mass = np.exp(logs) * stats.norm(0, 2.5).pdf(a) * stats.norm(0, 2.5).pdf(b)
    assert_allclose(model.log_evidence_, np.log(mass.sum() * 50 / 300**2), atol=0.02)
    slope = np.average(b, weights=mass), np.sqrt(np.cov(b.ravel(), aweights=mass.ravel(), ddof=0))
    assert_allclose(model.summary().loc["x", ["mean", "sd"]] * 2 * x.std(), slope, rtol=0.03)


@pytest.mark.parametrize(
    ("teams", "ranks", "expected"),
    [
        (["a", "b"], None, {"a": (29.396, 7.171), "b": (20.604, 7.171)}),
        (["a", "b"], [1, 1], {"a": (25, 6.458)}),
        ([["a", "b"], ["c", "d"]], None, {"b": (28.108, 7.774)}),
        (
            ["c", "a", "b"],
            [3, 1, 2],
            {"a": (31.675, 6.656), "b": (25, 6.208), "c": (18.325, 6.656)},
        ),
    ],
)
def test_published_ratings(teams, ranks, expected):
    ratings = tb.ep.Ratings().update(teams, ranks)
    assert_allclose([ratings[player] for player in expected], list(expected.values()), atol=1e-3)
    assert_allclose(tb.ep.Ratings().quality(["a", "b"]), 0.447, atol=1e-3)


def test_a_league_is_ranked_and_saved(rng, tmp_path):
    skills, games = rng.normal(25, 8, 20), rng.random((600, 20)).argsort(axis=1)[:, :2]
    ranks = -(skills[games] + rng.normal(0, 25 / 6, games.shape))
    tb.save(tb.ep.Ratings().fit(pd.DataFrame(games), ranks), tmp_path / "r.tb")
    ratings = tb.load(tmp_path / "r.tb")
    assert np.corrcoef(ratings.leaderboard()["mean"].sort_index(), skills)[0, 1] > 0.97
    before, chance = ratings.log_evidence_, ratings.predict_proba(3, 4)[1]
    assert_allclose(ratings.update([3, 4], [0, 0]).log_evidence_ - before, np.log(chance))
    with pytest.raises(tb.InputError, match=r"Game 1: .* can play once"):
        ratings.fit([[1, 2], [1, 1]])
    assert len(ratings.leaderboard()) == 20


@pytest.mark.parametrize("game", [{"ann": 0, "bo": 3}, 7])
def test_a_game_is_a_list_of_teams(game):
    with pytest.raises(tb.InputError, match="Game 0: The teams of a game come in a list"):
        tb.ep.Ratings().fit([game])


@pytest.mark.parametrize("kind", [pd.Series, pd.array, frozenset, iter])
def test_a_team_may_be_any_collection(kind):
    teams = [["ann", "bo"], ["cy"]]
    found = tb.ep.Ratings().update(list(map(kind, teams)))
    assert found.skills_ == tb.ep.Ratings().update(teams).skills_


@pytest.mark.parametrize("team", [{"ann": 0.5}, [["ann"]]])
def test_a_team_holds_only_names(team):
    with pytest.raises(tb.InputError, match="A team is a name, or a list of names"):
        tb.ep.Ratings().update([team, "bo"])


@pytest.mark.parametrize(
    ("games", "ranks", "message"),
    [(None, None, "games must be a list"), ([["a", "b"]], [[1, [2, 3]]], "one number for each")],
)
def test_games_and_ranks_are_lists(games, ranks, message):
    with pytest.raises(tb.InputError, match=message):
        tb.ep.Ratings().fit(games, ranks)


@pytest.mark.parametrize("teams", [["a", "b"], ["a", "b", "c"]])
@pytest.mark.parametrize(
    "settings", [{"sd": 1e200}, {"performance_sd": 1e200}, {"draw_probability": 1e-18}]
)
def test_skills_that_overflow_are_not_kept(settings, teams):
    ratings = tb.ep.Ratings(**settings)
    with pytest.raises(tb.InputError, match="skills overflow"):
        ratings.update(teams, [1] * len(teams))
    assert ratings.leaderboard().empty


def test_no_chance_of_a_draw_is_negative():
    ratings = tb.ep.Ratings(draw_probability=0)
    for _ in range(20):
        assert ratings.update(["ann", "bo"]).predict_proba("ann", "bo")[1] >= 0


def test_a_probits_integer_weights_are_repeated_rows(rng):
    X, counts = rng.normal(size=(50, 2)), rng.integers(0, 4, 50)
    y = np.where(counts > 0, X[:, 0] + rng.normal(size=50) > 0, 2)
    weighted = tb.ProbitRegression().fit(X, y, counts)
    repeated = tb.ProbitRegression().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.log_evidence_ == pytest.approx(repeated.log_evidence_)
    assert weighted.summary().to_numpy() == pytest.approx(repeated.summary().to_numpy(), abs=1e-5)


@pytest.mark.parametrize("power", [1e-3, 0.5, 1])
@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (30, 1), (-5, 1e-4), (10, 1e4)])
def test_a_power_of_the_probit_has_the_moments_of_a_fine_grid(mean, variance, power):
    found = tempered_probit(
        *np.array([[mean], [variance]], float), np.array([False]), np.array([power])
    )
    right = by_quadrature(lambda s: power * log_ndtr(-s), mean, variance)
    assert np.ravel(found) == pytest.approx(right, rel=1e-6, abs=1e-8)


def test_a_fit_is_its_games_one_after_another(rng):
    sizes = rng.choice([2, 2, 2, 3], 120)
    games = [np.array_split(rng.permutation(16)[: n + rng.integers(3)], n) for n in sizes]
    ranks = [rng.integers(3, size=n) for n in sizes]
    whole, in_turn = tb.ep.Ratings().fit(games, ranks), tb.ep.Ratings()
    for teams, own in zip(games, ranks, strict=True):
        in_turn.update(teams, own)
    assert_allclose([whole[k] for k in range(16)], [in_turn[k] for k in range(16)])
    assert_allclose(whole.log_evidence_, in_turn.log_evidence_)
