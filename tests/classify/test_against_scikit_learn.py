import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tunbridge as tb


def assert_agree(ours, theirs, X, y, **fit):
    expected = theirs.fit(X, y, **fit).predict_proba(X)
    assert_allclose(ours.fit(X, y, **fit).predict_proba(X), expected, rtol=0, atol=1e-9)


def test_gaussian_naive_bayes(blobs, rng):
    assert_agree(
        tb.NaiveBayes(prior=None),
        naive_bayes.GaussianNB(var_smoothing=0),
        *blobs,
        sample_weight=rng.random(300),
    )


def test_discriminant_analysis(blobs):
    qda = QuadraticDiscriminantAnalysis(store_covariance=True).fit(*blobs)
    unbiased = np.allclose(
        qda.covariance_[0], np.cov(blobs[0][blobs[1] == 0].T)
    )  # differs by release
    assert_agree(tb.BayesClassifier(tb.Gaussian(ddof=int(unbiased), prior=None)), qda, *blobs)
    assert_agree(
        tb.BayesClassifier(tb.Gaussian("tied", prior=None)),
        LinearDiscriminantAnalysis(solver="lsqr"),
        *blobs,
    )


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_ddof(covariance, blobs):
    expected = np.cov(blobs[0].T)
    found = tb.Gaussian(covariance, ddof=1, prior=None).fit(blobs[0]).covariance_
    assert_allclose(found, expected if covariance == "full" else np.diag(np.diag(expected)))


@pytest.mark.parametrize("prior", [None, 0.3, 1])
@pytest.mark.parametrize(
    ("kind", "peer", "high"),
    [
        ("categorical", naive_bayes.CategoricalNB, 4),
        ("bernoulli", naive_bayes.BernoulliNB, 2),
        ("multinomial", naive_bayes.MultinomialNB, 6),
    ],
)
def test_counting_naive_bayes(kind, peer, high, prior, rng):
    X, y = rng.integers(high, size=(20_000, 6)), rng.integers(3, size=20_000)
    assert_agree(
        tb.NaiveBayes(kind, prior), peer(alpha=prior or 0), X, y, sample_weight=rng.random(20_000)
    )
    if kind != "categorical":
        assert_agree(
            tb.NaiveBayes(kind, prior), peer(alpha=prior or 0), scipy.sparse.csr_matrix(X), y
        )


def test_raw_text_equals_the_vectoriser_and_multinomial(data):
    sms = pd.read_csv(data / "classification/sms_spam.csv")
    train, test = sms[:4000], sms[4000:]
    theirs = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB()).fit(
        train.text, train.label
    )
    ours = tb.NaiveBayes(prior=1).fit(train[["text"]], train.label)
    assert_allclose(ours.predict_proba(test), theirs.predict_proba(test.text), rtol=0, atol=1e-9)


def test_another_librarys_density(blobs):
    X, y = blobs
    expected = np.column_stack([KernelDensity().fit(X[y == k]).score_samples(X) for k in range(3)])
    model = (
        tb.BayesClassifier(KernelDensity())
        .partial_fit(X[y < 2], y[y < 2])
        .partial_fit(X[y == 2], y[y == 2])
    )
    assert_allclose(pickle.loads(pickle.dumps(model)).class_log_likelihood(X), expected)
    assert model.sample(7)[0].shape == (7, 5)


def test_pipelines_and_searches(blobs, mixed):
    pipeline = make_pipeline(StandardScaler(), tb.BayesClassifier(tb.GaussianMixture(1)))
    grid = {"bayesclassifier__density__covariance": ["spherical", "full"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(*blobs)
    assert_array_equal(list(search.best_params_.values()), ["full"])
    assert cross_val_score(tb.BayesClassifier(), *mixed, cv=3, scoring="roc_auc").min() > 0.95
    assert GridSearchCV(tb.GaussianMixture(), {"n_components": [1, 3]}).fit(
        blobs[0]
    ).best_params_ == {"n_components": 3}


def expected_failures(estimator):
    reason = "the check takes anything with predict_proba and sparse input for a classifier"
    checks = ["check_estimator_sparse_array", "check_estimator_sparse_matrix"]
    return dict.fromkeys(checks, reason) if type(estimator) is tb.Mixture else {}


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
@parametrize_with_checks(
    [
        tb.NaiveBayes(),
        tb.BayesClassifier(),
        tb.BayesClassifier(tb.Gaussian()),
        tb.AODE(),
        tb.OneShotClassifier(),
        tb.GaussianMixture(method="variational"),
        tb.Independent(),
        tb.Histogram(),
        tb.Mixed(),
        tb.Gaussian(),
        tb.Mixture(),
        tb.GaussianMixture(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_probit_regression_names_its_columns_only_if_they_had_names(mixed, blobs):
    X, y = mixed[0].select_dtypes("number").fillna(0), mixed[1]
    assert tb.ProbitRegression().fit(X, y).feature_names_in_.tolist() == list(X)
    assert not hasattr(tb.ProbitRegression().fit(blobs[0], blobs[1] > 0), "feature_names_in_")
