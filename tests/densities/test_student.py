import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

import tunbridge as tb


def log_densities(X, df, loc, shape):
    """Of the observed cells, by SciPy."""
    found, seen = np.zeros(len(X)), ~np.isnan(X)
    for kept in np.unique(seen[seen.any(axis=1)], axis=0):
        rows = (seen == kept).all(axis=1)
        twin = stats.multivariate_t(loc[kept], shape[np.ix_(kept, kept)], df)
        found[rows] = twin.logpdf(X[np.ix_(rows, kept)])
    return found


@pytest.mark.parametrize("missing", [0, 0.25])
def test_the_fit_is_the_maximum_likelihood(rng, missing):
    X = stats.multivariate_t([1, -2], [[4, 1], [1, 1]], 3.5, seed=rng).rvs(400)
    X[rng.random(X.shape) < missing] = np.nan
    model = tb.Student(prior=None).fit(X)
    t = model.fit_.components.joint(model.fit_.schema)
    first = np.array([*t.df, *t.loc[0], *t.scale_tril[0][np.tril_indices(2)]])

    def by_scipy(p):
        tril = np.array([[p[3], 0], [p[4], p[5]]])
        return log_densities(X, p[0], p[1:3], tril @ tril.T)

    assert_allclose(model.score_samples(X), by_scipy(first), atol=1e-10)
    assert_allclose(minimize(lambda p: -by_scipy(p).sum(), first).x, first, atol=2e-3)


def test_outliers_hardly_move_it_and_normal_data_get_light_tails(rng):
    x = rng.normal(size=(2000, 1))
    assert tb.Student().fit(x).distributions_[0].df > 20
    x[:20] = 1e6
    assert abs(tb.Student().fit(x).distributions_[0].loc) < 0.1


def test_draws_follow_the_density(rng):
    model = tb.Student(df=3).fit(rng.normal(5, 2, size=(200, 1)))
    t = model.distributions_[0]
    twin = stats.t(3, t.loc[0], t.scale[0])
    assert stats.kstest(model.sample(5000, 0)[:, 0], twin.cdf).pvalue > 1e-4


def test_it_stands_in_mixtures_and_classifiers(blobs):
    X, y = blobs
    assert tb.Mixture(3, tb.Student()).fit(X).score(X) > tb.Student().fit(X).score(X)
    classifier = tb.BayesClassifier(tb.Student())
    for rows in np.split(np.arange(300), 3):
        classifier.partial_fit(X[rows], y[rows])
    assert classifier.score(X, y) > 0.95


@pytest.mark.parametrize("absent", [[1], [0, 2, 4], [0, 1, 2, 3, 4]], ids=str)
@pytest.mark.parametrize("density", [tb.Student(), tb.Gaussian(), tb.Gaussian("tied")], ids=repr)
def test_columns_that_no_row_has_are_summed_out_like_any_gap(density, absent, rng):
    X = rng.standard_t(5, (600, 5)) @ rng.normal(size=(5, 5))
    X[:, 3] = 7.0
    model = tb.BayesClassifier(density).fit(X, rng.integers(3, size=600))
    X[:, absent], X[::50, 2] = np.nan, np.nan
    for method in (model.score_samples, lambda rows: model.explain(rows, 0, 1).to_numpy()):
        few_at_a_time = np.concatenate([method(rows) for rows in np.split(X, 6)])
        assert_allclose(method(X), few_at_a_time, atol=1e-9)
