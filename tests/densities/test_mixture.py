import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KernelDensity

import tunbridge as tb

COVARIANCES = ["full", "tied", "diag", "spherical"]
covariances = pytest.mark.parametrize("covariance", COVARIANCES)


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def steps(X, covariance, n, **settings):
    return tb.GaussianMixture(3, covariance, prior=None, max_iter=n, tol=0, n_init=1).fit(
        X, **settings
    )


@covariances
@pytest.mark.parametrize("prior", [None, "auto"])
def test_one_component_has_the_datas_variance(covariance, prior):
    model = tb.GaussianMixture(1, covariance, prior=prior)
    for X in (1.7e9 + column(0, 1, 2, 3, 4), 1e4 + column(0, 1, 2, 3, 4, dtype="f4")):
        assert_allclose(model.fit(X).covariances_.ravel(), 2, rtol=1e-12)
    model.fit(column(0, 4), sample_weight=[3, 1])
    assert_allclose([model.means_.item(), model.covariances_.item()], [1, 3])


@covariances
def test_em_steps_equal_scikit_learns(covariance, blobs):
    X, _ = blobs
    start, ours = steps(X, covariance, 1), steps(X, covariance, 6)
    invert = np.linalg.inv if covariance in ("full", "tied") else np.reciprocal
    theirs = sklearn.mixture.GaussianMixture(
        3,
        covariance_type=covariance,
        reg_covar=0,
        max_iter=5,
        tol=0,
        weights_init=start.weights_,
        means_init=start.means_,
        precisions_init=invert(start.covariances_),
    )
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(X)
    assert (ours.n_iter_, ours.converged_) == (6, False)
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=0, atol=1e-9)
    for name in ("score_samples", "predict_proba", "predict", "bic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=0, atol=1e-9)


@covariances
def test_likelihood_never_falls_with_missing_cells_and_weights(covariance, blobs, rng):
    X, weights = np.where(rng.random((300, 5)) < 0.25, np.nan, blobs[0]), rng.random(300)
    heights = [
        steps(X, covariance, n, sample_weight=weights).score(X, sample_weight=weights)
        for n in range(1, 12)
    ]
    assert (np.diff(heights) > -1e-12).all()


@pytest.mark.parametrize(
    "model", [tb.Gaussian(prior=None), tb.GaussianMixture(1, prior=None, tol=1e-12)]
)
def test_missing_cells_give_the_true_maximum_likelihood(model, rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 150)
    X[X[:, 0] > 0.3, 1] = np.nan  # dropping or filling these rows would bias the mean

    def loss(p):
        second = stats.norm(p[2] + p[3] * X[:, 0], np.exp(p[4])).logpdf(X[:, 1])
        return -stats.norm(p[0], np.exp(p[1])).logpdf(X[:, 0]).sum() - np.nansum(second)

    assert_allclose(
        model.fit(X).score_samples(X).sum(), -optimize.minimize(loss, np.zeros(5)).fun, atol=1e-5
    )


@pytest.mark.parametrize("count", [1, 2, 5, 12])
def test_the_number_of_components_is_found(count, rng):
    truth = rng.integers(count, size=150 * count)
    X = 12 * np.column_stack([truth % 4, truth // 4]) + rng.normal(size=(len(truth), 2))
    model = tb.GaussianMixture().fit(X * [1e-6, 1e6])
    assert (model.n_components_, model.converged_) == (count, True)
    assert adjusted_rand_score(truth, model.predict(X * [1e-6, 1e6])) == 1


def test_rounded_values_are_not_taken_for_clusters(rng):
    assert tb.GaussianMixture().fit(rng.normal(0, 2, (1000, 2)).round()).n_components_ == 1


def test_a_tight_cluster_stays_tight_beside_a_wide_one(rng):
    X = np.concatenate([rng.normal(0, 0.05, (1000, 1)), rng.normal(30, 5, (1000, 1))])
    variances = np.sort(tb.GaussianMixture(2).fit(X).covariances_.ravel())
    assert_allclose(variances, [X[:1000].var(), X[1000:].var()], rtol=0.01)


def test_restarts_find_better_fits(rng):
    X = 3 * rng.normal(size=(12, 2))[rng.integers(12, size=600)] + 0.4 * rng.normal(size=(600, 2))
    gains = [
        np.diff(
            [tb.GaussianMixture(12, n_init=n, random_state=seed).fit(X).score(X) for n in (1, 8)]
        )
        for seed in range(5)
    ]
    assert np.mean(gains) > 0


@pytest.mark.parametrize(
    "model",
    [
        tb.GaussianMixture(2),
        tb.Histogram(4),
        tb.Independent("lognormal"),
        tb.Mixture(2, tb.GaussianMixture(2, "diag")),
    ],
)
def test_densities_integrate_to_one_and_draws_follow_them(model, rng):
    model.fit(rng.gamma(4, size=(200, 1)))
    lognormal = model.columns_[0] == "lognormal"
    grid = np.linspace(1e-6 if lognormal else -20, 150, 400_000)
    cumulative = np.cumsum(np.exp(model.score_samples(grid[:, None]))) * (grid[1] - grid[0])
    assert_allclose(cumulative[-1], 1, atol=5e-4)
    assert (
        stats.kstest(model.sample(5000, 0)[:, 0], lambda x: np.interp(x, grid, cumulative)).pvalue
        > 1e-4
    )


def test_correlated_draws_have_the_models_covariance(blobs):
    model, n = tb.Gaussian().fit(blobs[0]), 50_000
    white = np.linalg.solve(
        np.linalg.cholesky(model.covariance_), (model.sample(n, 0) - model.mean_).T
    )
    assert_allclose(white @ white.T / n, np.eye(5), atol=4.5 * np.sqrt(2 / n))


def test_latent_classes_on_a_mixed_table(mixed):
    X, y = mixed
    model = tb.Mixture().fit(X)
    assert model.n_components_ == 2
    assert adjusted_rand_score(y, model.predict(X)) > 0.9
    drawn = model.sample(20, random_state=0)
    assert list(drawn) == list(X)
    assert np.isfinite(model.score_samples(drawn)).all()


def test_a_mixture_of_another_librarys_density(rng):
    X = rng.normal(size=(80, 1)) + column(*[0, 20] * 40)
    model = tb.Mixture(2, KernelDensity(bandwidth=0.5), n_init=1).fit(X)
    assert adjusted_rand_score([0, 1] * 40, model.predict(X)) == 1
    assert_allclose(
        model.score_samples(X), KernelDensity(bandwidth=0.5).fit(X).score_samples(X), atol=1e-6
    )


@covariances
def test_degenerate_data_give_finite_answers(covariance):
    for X, count in (
        (column(3), 1),
        (np.ones((9, 2)), 3),
        (column(0, 0, 0, 10, 10, 10), 2),
        (np.eye(3, 8), 2),
    ):
        model = tb.GaussianMixture(count, covariance).fit(X)
        assert np.isfinite(model.score_samples(X)).all()
        assert_allclose(model.weights_ @ model.means_, X.mean(axis=0), atol=1e-12)
        assert model.sample(4).shape == (4, X.shape[1])
        assert tb.GaussianMixture(covariance=covariance).fit(X).n_components_ <= len(
            np.unique(X, axis=0)
        )


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_impute_returns_a_copy_of_the_inputs_type(container, blobs):
    X = blobs[0].copy()
    X[::7, 1] = np.nan
    given = container(X)
    imputed = tb.GaussianMixture(3).fit(given).impute(given)
    assert type(imputed) is type(given)
    assert_array_equal(np.asarray(given), X)
    assert_array_equal(np.asarray(imputed)[~np.isnan(X)], X[~np.isnan(X)])
    assert np.mean((np.asarray(imputed) - blobs[0])[::7, 1] ** 2) < blobs[0][:, 1].var()


def test_doubtful_fits_say_so(blobs):
    with pytest.warns(tb.FitWarning, match="Raise max_iter"):
        assert not tb.GaussianMixture(8, max_iter=2, tol=1e-12).fit(blobs[0]).converged_
    with pytest.warns(tb.FitWarning, match="collinear"):
        tb.Gaussian(prior=None).fit(blobs[0][:, [0, 0, 1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 301}, "n_samples=300"),
        ({"n_components": "many"}, "'auto'"),
        ({"covariance": "ful"}, "covariance must be one of"),
        ({"prior": -1}, "prior must be"),
        ({"prior": {"gauss": 1}}, "key of prior"),
        ({"tol": -1}, "tol must be"),
        ({"method": "gibbs"}, "method must be"),
    ],
)
def test_bad_settings_are_named(settings, message, blobs):
    with pytest.raises(tb.InputError, match=message):
        tb.GaussianMixture(**settings).fit(blobs[0])


@pytest.mark.parametrize("width", [5, 20])
def test_clusters_in_one_column_are_found_among_noise(width, rng):
    truth, X = rng.integers(3, size=1500), rng.normal(size=(1500, width))
    X[:, 0] += 10 * truth
    assert adjusted_rand_score(truth, tb.GaussianMixture(3).fit_predict(X)) == 1


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_one_far_row_does_not_merge_the_clusters(outlier, rng):
    truth = rng.integers(3, size=900)
    X = rng.normal(size=(900, 2)) + 8 * truth[:, None]
    X[0] = outlier
    assert adjusted_rand_score(truth[1:], tb.GaussianMixture(4).fit_predict(X)[1:]) == 1


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_impute_keeps_time_zones_and_invents_no_column(container):
    times = pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-01-09"]).tz_localize("CET")
    frame = container(pd.DataFrame({"a": [1, 2, 3, 4.0], "never": np.nan, "when": times}))
    imputed = tb.GaussianMixture(1).fit(frame).impute(frame)
    imputed = imputed if isinstance(imputed, pd.DataFrame) else imputed.to_pandas()
    assert imputed.never.isna().all()
    assert (imputed.when == times).tolist() == [True, False, True, True]
    assert times[0] < imputed.when[1] < times[3]


def test_a_long_run_of_gaps_does_not_make_a_constant_vary(rng):
    X = np.column_stack([rng.normal(size=40_000), np.repeat([np.nan, 1.7e9], 20_000)])
    assert_allclose(tb.Gaussian().fit(X).covariance_, np.diag([X[:, 0].var(), 0]))


@pytest.mark.parametrize("row", [{"a": 2.0, "b": np.nan}, {"a": [2.0], "b": [np.nan]}])
def test_impute_takes_one_row_as_cells_or_as_columns(row):
    model = tb.GaussianMixture(1).fit({"a": [1, 2, 3.0], "b": [2, 3, 7.0]})
    assert model.impute(row).to_dict("list") == {"a": [2.0], "b": [pytest.approx(4)]}
