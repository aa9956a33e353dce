"""The fast kernels, held to `log_prob` and to plain NumPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import tunbridge as tb
from tunbridge.densities.softmax import to_posterior
from tunbridge.dist.membership import Labels, Shares
from tunbridge.dist.statistics import CoMoments, Moments

WIDTHS = [1, 3, 4, 9]


def test_column_kernels_equal_log_prob(mixed):
    X, y = mixed
    X = X[["height", "income", "visits", "member", "colour"]].astype({"visits": float})
    X.loc[3, ["visits", "income"]] = np.nan
    model = tb.NaiveBayes({"income": "lognormal", "visits": "poisson"}).fit(X, y)
    expected = 0
    for name, distribution in model.distributions_.items():
        codes = {level: code for code, level in enumerate(model.levels_.get(name, ()))}
        values = (X[name].map(codes) if codes else X[name]).to_numpy(float)
        expected += np.nan_to_num(distribution.log_prob(values[:, None]))
    assert_allclose(model.class_log_likelihood(X), expected, rtol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_count_kernels_equal_log_prob(container, rng):
    X, y = rng.poisson(1.0, (200, 7)), rng.integers(5, size=200)
    model = tb.NaiveBayes("multinomial").fit(container(X), y)
    expected = tb.dist.Multinomial(X.sum(axis=1)[:, None], model.distributions_[0].probs).log_prob(
        X[:, None]
    )
    assert_allclose(model.class_log_likelihood(container(X)), expected, atol=1e-12)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_mixture_scores_equal_marginal_normals(covariance, width, rng):
    X = rng.normal(size=(300, width)) @ rng.normal(size=(width, width)) + 4 * rng.integers(
        3, size=(300, 1)
    )
    model = tb.GaussianMixture(3, covariance, max_iter=3, tol=0).fit(X)
    found, eye = model.covariances_, np.eye(width)
    matrices = {
        "full": lambda: found,
        "tied": lambda: [found] * 3,
        "diag": lambda: found[:, None] * eye,
        "spherical": lambda: found[:, None, None] * eye,
    }[covariance]()
    whole = tb.dist.MultivariateNormal(model.means_, matrices).log_prob(X[:, None])
    assert_allclose(model.score_samples(X), logsumexp(whole, b=model.weights_, axis=1), rtol=1e-10)

    X = np.where(rng.random((60, width)) < 0.35, np.nan, X[:60])
    for row, score, imputed in zip(X, model.score_samples(X), model.impute(X), strict=True):
        seen = ~np.isnan(row)
        joint, means = np.log(model.weights_), model.means_.copy()
        for k, matrix in enumerate(matrices if seen.any() else []):
            inner, shift = matrix[np.ix_(seen, seen)], (row - means[k])[seen]
            joint[k] += stats.multivariate_normal(cov=inner).logpdf(shift)
            means[k] += matrix[:, seen] @ np.linalg.solve(inner, shift)
        assert_allclose(score, logsumexp(joint), rtol=1e-8, atol=1e-9)
        assert_allclose(imputed, softmax(joint) @ means, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("width", WIDTHS)
def test_moments_equal_numpys_at_any_offset(width, rng):
    centred, labels = (
        rng.integers(-999, 999, (700, width)) / 64,
        rng.integers(3, size=700).astype(np.int32),
    )
    weights, shares = rng.random(700), rng.random((3, 700)) ** 8
    for members, dense in (
        (Shares(shares), shares),
        (Labels(labels, weights, 3), weights * (labels == np.arange(3)[:, None])),
    ):
        expected = np.array(
            [np.atleast_2d(np.cov(centred.T, aweights=w, ddof=0)) * w.sum() for w in dense]
        )
        found = CoMoments.of(centred + 1.7e9, members.entries_by_component(), 3)
        assert_allclose(found.scatter, expected, rtol=1e-10, atol=1e-9)
        assert_allclose(
            Moments.of(centred + 1.7e9, members).scatter, np.einsum("kjj->kj", expected), rtol=1e-11
        )

        gaps = rng.random(centred.shape) < 0.5
        moments = Moments.of(np.where(gaps, np.nan, centred), members)
        assert_allclose(moments.weight, dense @ ~gaps)
        assert_allclose(moments.mean, dense @ (centred * ~gaps) / (dense @ ~gaps), atol=1e-12)


def test_softmax_is_exact_to_rounding(rng):
    scores, log_prior = rng.normal(0, 100, (7, 1000)), np.log(rng.dirichlet(np.ones(7)))
    scores[2, :10] = -np.inf
    expected = scores + log_prior[:, None]
    log_evidence, finite = to_posterior(scores, log_prior)
    assert finite
    assert_allclose(log_evidence, logsumexp(expected, axis=0), rtol=1e-14, atol=1e-13)
    assert_allclose(scores, softmax(expected, axis=0), rtol=1e-12, atol=1e-290)


@pytest.mark.parametrize("column", [[-np.inf, -np.inf], [0.0, np.nan], [np.nan, 0.0]])
def test_softmax_reports_rows_without_an_answer(column):
    log_evidence, finite = to_posterior(np.array(column)[:, None].copy(), np.zeros(2))
    assert not finite
    assert not np.isfinite(log_evidence[0])
