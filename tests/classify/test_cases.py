"""Small inputs that other libraries get wrong, with values worked out by hand."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import tunbridge as tb

DEFAULTS = [
    tb.NaiveBayes(),
    tb.BayesClassifier(),
    tb.BayesClassifier(tb.Gaussian()),
    tb.BayesClassifier(tb.GaussianMixture()),
]


@pytest.mark.parametrize("columns", [None, "categorical", "bernoulli"])
def test_an_unseen_category_is_missing(columns):
    model = tb.NaiveBayes(columns, prior=1).fit([[0, 0], [0, 0], [1, 1], [1, 1]], list("aabb"))
    with pytest.warns(tb.DataNotice, match="2 in column 0"):
        assert_allclose(model.predict_proba([[2, 0]]), [[0.75, 0.25]])
    assert_allclose(model.predict_proba([[np.nan, 0]]), [[0.75, 0.25]])


def test_a_timestamp_does_not_erase_other_columns():
    X, query = (
        np.column_stack([[0, 0.2, 1, 1.2], 1.7e9 + np.array([0, 3e7, 0, 3e7])]),
        [[0.55, 1.7e9]],
    )
    assert_allclose(
        tb.NaiveBayes(prior=None).fit(X, list("aabb")).predict_proba(query)[0, 0],
        0.993307,
        atol=1e-6,
    )
    assert tb.NaiveBayes().fit(X, list("aabb")).predict(query) == ["a"]


@pytest.mark.parametrize("model", [*DEFAULTS, tb.NaiveBayes(prior=None)])
@pytest.mark.parametrize("repeats", [1, 25])
def test_constant_columns_give_the_class_prior(model, repeats):
    model.fit([[5]] * 4 * repeats, list("aaab") * repeats)
    assert_allclose(model.predict_proba([[5], [6]]), [[0.75, 0.25]] * 2)


@pytest.mark.parametrize("model", DEFAULTS)
def test_batches_equal_one_fit(model):
    X, y, grid = (
        np.array([[0], [2], [4], [6]]),
        np.array([0, 0, 1, 1]),
        np.linspace(-1, 7, 9)[:, None],
    )
    batched = (
        type(model)(**model.get_params(deep=False))
        .partial_fit(X[::2], y[::2])
        .partial_fit(X[1::2], y[1::2])
    )
    assert_allclose(batched.predict_proba(grid), model.fit(X, y).predict_proba(grid), rtol=1e-12)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_zero_times_log_zero(container):
    model = tb.NaiveBayes("multinomial", prior=None).fit(container([[2, 0], [1, 1]]), ["a", "b"])
    assert_allclose(model.predict_proba(container([[1, 0], [0, 1]])), [[2 / 3, 1 / 3], [0, 1]])
    assert model.class_log_likelihood(container([[0, 1]]))[0, 0] == -np.inf


def test_the_class_prior_is_used():
    model = tb.NaiveBayes("multinomial", class_prior=[0.99, 0.01]).fit([[2, 1], [1, 2]], [0, 1])
    assert_allclose(model.predict_proba([[1, 1]]), [[0.99, 0.01]])


@pytest.mark.parametrize("prior", [None, "auto"])
def test_a_constant_column_under_full_covariance(prior):
    x, y = np.array([[0.0], [1], [2], [5], [6], [7]]), list("aaabbb")
    wide = tb.BayesClassifier(tb.Gaussian(prior=prior)).fit(np.insert(x, 1, 7, axis=1), y)
    narrow = tb.BayesClassifier(tb.Gaussian(prior=prior)).fit(x, y)
    assert_allclose(wide.predict_proba([[1, 7], [3.4, 7]]), narrow.predict_proba([[1], [3.4]]))
    assert wide.predict([[1, 7], [6, 7]]).tolist() == ["a", "b"]


def test_an_impossible_row_is_named():
    model = tb.NaiveBayes("categorical", prior=None).fit([[0, 0], [1, 1]], ["a", "b"])
    for method in (model.predict, model.predict_proba, model.predict_log_proba, model.explain):
        with pytest.raises(tb.InputError, match=r"Row 1 is impossible.*column 0, 1"):
            method([[0, 0], [0, 1]])
    assert model.score_samples([[0, 1]]) == [-np.inf]


def test_tiny_probabilities_do_not_underflow():
    model = tb.NaiveBayes(prior=None).fit([[-1], [1], [99], [101]], [0, 0, 1, 1])
    assert_allclose(model.predict_log_proba([[0]]), [[0, -5000]])
    assert_allclose(model.score_samples([[-1000]]), np.log(0.5) - 0.5 * np.log(2 * np.pi) - 500_000)


@pytest.mark.parametrize("model", DEFAULTS)
def test_one_row_one_class_and_one_member(model):
    assert model.fit([[1.5, 2]], ["only"]).predict_proba([[0, 0]]).tolist() == [[1]]
    assert model.fit([[0.0], [10]], ["a", "b"]).predict([[2], [8]]).tolist() == ["a", "b"]
    X = np.append(np.linspace(0, 1, 60), 9)[:, None]
    assert model.fit(X, [0] * 60 + [1]).predict([[0.5], [9]]).tolist() == [0, 1]


def test_an_empty_document_gives_the_class_prior():
    model = tb.NaiveBayes().fit(
        ["cheap pills now", "lunch at noon", "see you soon", ""], list("shhh")
    )
    assert_allclose(model.predict_proba(["", "zzz", None]), [[0.75, 0.25]] * 3)


@pytest.mark.parametrize("model", DEFAULTS)
def test_a_tight_class_keeps_its_narrow_region(model, rng):
    X = np.concatenate([rng.normal(0, 0.01, 200), rng.normal(0, 10, 200)])[:, None]
    assert model.fit(X, np.repeat([0, 1], 200)).predict([[0], [0.3], [-0.3]]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("model", DEFAULTS)
@pytest.mark.parametrize("width", [1, 10])
def test_a_wide_class_does_not_blur_two_tight_ones(model, width, rng):
    y = np.arange(3300) % 3
    X = rng.normal(
        np.array([0, 8 / width**0.5, 0])[y, None], np.array([1, 1, 1e4])[y, None], (3300, width)
    )
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.995


def test_nested_mixtures_allow_a_class_of_one(blobs):
    model = tb.BayesClassifier(tb.Mixture(2, tb.Mixture(2))).fit(blobs[0], [7, *blobs[1][1:]])
    assert_allclose(model.predict_proba(blobs[0]).sum(axis=1), 1)
