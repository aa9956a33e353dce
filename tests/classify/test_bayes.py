import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import tunbridge as tb


def test_posterior_and_density_follow_from_likelihoods(mixed):
    model = tb.NaiveBayes().fit(*mixed)
    joint = model.class_log_likelihood(mixed[0]) + np.log(model.class_prior_)
    assert_allclose(model.predict_proba(mixed[0]), softmax(joint, axis=1), atol=1e-12)
    assert_allclose(model.score_samples(mixed[0]), logsumexp(joint, axis=1))


@pytest.mark.parametrize("model", [tb.NaiveBayes(), tb.BayesClassifier()])
def test_a_new_class_prior_reweights_by_bayes_rule(model, mixed):
    X, y = mixed
    expected = model.fit(X, y).predict_proba(X) / model.class_prior_ * [0.9, 0.1]
    expected /= expected.sum(axis=1, keepdims=True)
    for prior in ([0.9, 0.1], {"yes": 0.1, "no": 0.9}, pd.Series({"yes": 0.1, "no": 0.9})):
        assert_allclose(model.predict_proba(X, class_prior=prior), expected, atol=1e-12)
    assert_allclose(
        clone(model).set_params(class_prior=[0.9, 0.1]).fit(X, y).predict_proba(X),
        expected,
        atol=1e-12,
    )
    assert_allclose(
        np.exp(model.predict_log_proba(X, "uniform")),
        model.predict_proba(X, [0.5, 0.5]),
        atol=1e-12,
    )
    assert (model.predict(X, class_prior=[0, 1]) == "yes").all()


def test_costs_move_the_threshold(mixed):
    X, y = mixed[0][["height"]], mixed[1]
    model = tb.NaiveBayes().fit(X, y)
    expected = np.where(model.predict_proba(X)[:, 1] > 1 / 6, "yes", "no")
    by_label = pd.DataFrame([[0, 5], [1, 0]], index=["yes", "no"], columns=["yes", "no"])
    for costs in ([[0, 1], [5, 0]], {("yes", "no"): 5}, by_label):
        assert_array_equal(model.predict(X, costs=costs), expected)


@pytest.mark.parametrize(
    "labels",
    [
        [3, 7],
        [-1, 2**40],
        [True, False],
        ["b", "a"],
        [1.0, 2.0],
        np.array([2, 1], "u1"),
        np.array([1, "a"], object),
        np.array(["2024-01-01", "2020-01-01"], "M8[D]"),
        pd.Categorical(["x", "y"]),
    ],
)
def test_labels_keep_their_type_through_a_save(labels, tmp_path):
    tb.save(tb.NaiveBayes().fit([[0.0], [5.0]], labels), tmp_path / "model.tb")
    predicted = tb.load(tmp_path / "model.tb").predict([[0.0], [5.0]])
    assert predicted.dtype == np.asarray(labels).dtype
    assert predicted.tolist() == np.asarray(labels).tolist()


def test_draws_follow_the_prior_and_the_classes(mixed):
    X, y = mixed
    model, n = (
        tb.NaiveBayes({"visits": "poisson", "income": "lognormal"}, class_prior=[0.2, 0.8]).fit(
            X, y
        ),
        5000,
    )
    drawn, classes = model.sample(n, random_state=0)
    assert abs((classes == "yes").mean() - 0.8) < 4.5 * np.sqrt(0.16 / n)
    assert [d.kind for d in drawn.dtypes] == [d.kind for d in X.dtypes]
    for column in ("height", "visits", "member"):
        ours = drawn[column][classes == "yes"]
        assert (
            abs(ours.mean() - X[column][y == "yes"].mean()) < 4.5 * ours.sem() + 0.01
        )  # and the prior's pull
    assert model.score(drawn, classes) > 0.95


@pytest.mark.parametrize(
    "model", [tb.NaiveBayes(), tb.BayesClassifier(), tb.BayesClassifier(tb.Mixture(2, tb.Mixed()))]
)
def test_evidence_sums_to_the_change_in_log_odds(model, mixed):
    X, y = mixed
    evidence = model.fit(X, y).explain(X, label="yes")
    log_odds = np.diff(model.predict_log_proba(X) - np.log(model.class_prior_))[:, 0]
    assert_allclose(evidence.sum(axis=1), log_odds, atol=1e-8)
    assert_allclose(evidence.to_numpy()[X.isna()], 0, atol=1e-10)
    assert_array_equal(model.explain(X).index.get_level_values("for"), model.predict(X))
    assert_allclose(model.explain(X, against="yes"), -evidence)


def test_evidence_of_independent_columns_is_each_ones_likelihood_ratio(blobs):
    X, y = blobs
    evidence = tb.NaiveBayes().fit(X, y).explain(X, label=2, against=0)
    for j in range(5):
        alone = tb.NaiveBayes().fit(X[:, [j]], y).class_log_likelihood(X[:, [j]])
        assert_allclose(evidence[j], alone[:, 2] - alone[:, 0], atol=1e-10)


def test_evidence_of_two_dependent_columns_is_the_shapley_value(blobs):
    X, y = blobs[0][:, :2], blobs[1]
    model, expected = tb.BayesClassifier(tb.GaussianMixture(2)).fit(X, y), np.zeros(X.shape)
    for order in permutations(range(2)):
        shown, before = np.full(X.shape, np.nan), 0
        for j in order:
            shown[:, j] = X[:, j]
            after = model.class_log_likelihood(shown) @ [1, -1, 0]
            expected[:, j] += (after - before) / 2
            before = after
    assert_allclose(model.explain(X, 0, 1), expected, atol=1e-10)


@pytest.mark.parametrize("size", [1, 7, 100])
def test_batches_may_bring_new_classes_levels_words_and_kinds(size, mixed, rng):
    X, y = mixed
    X = X.assign(
        dose=rng.choice([10, 20], 240),
        late=np.arange(240) // 110,
        rare=np.where(np.arange(240) < 150, None, X.colour),
    )
    order = np.argsort(y[::-1], kind="stable")
    X, y = X.assign(note=X.note.fillna("")), y[order]
    batched = tb.NaiveBayes({"note": "text", "visits": "poisson"})
    whole = clone(batched).fit(X, y)
    for start in range(0, 240, size):
        batched.partial_fit(X[start : start + size], y[start : start + size])
    assert batched.columns_ == whole.columns_
    assert_allclose(batched.class_log_likelihood(X), whole.class_log_likelihood(X), rtol=1e-9)
    assert_allclose(batched.class_prior_, whole.class_prior_)


@pytest.mark.parametrize(
    "density",
    [
        tb.Gaussian(),
        tb.Gaussian("tied"),
        tb.Independent("multinomial"),
        "auto",
        tb.GaussianMixture(2),
        tb.Histogram(),
    ],
)
def test_a_few_large_batches_equal_one_fit(density, blobs):
    X, y = np.abs(blobs[0]), blobs[1]
    X = scipy.sparse.csr_array(X) if isinstance(density, tb.Independent) else X
    batched = tb.BayesClassifier(density)
    for rows in (slice(0, 100), slice(100, 200), slice(200, 300)):
        batched.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(
        batched.predict_proba(X), tb.BayesClassifier(density).fit(X, y).predict_proba(X), atol=1e-10
    )


@pytest.mark.parametrize("density", ["auto", tb.Mixture(2, tb.Mixed()), tb.Histogram()])
def test_a_fitted_model_goes_on_learning(density, mixed):
    X, y = mixed
    model = tb.BayesClassifier(density).fit(X, y)
    newcomers = X[:60].assign(
        height=X.height[:60] + 100, colour="pink", note="brand new words here"
    )
    model.partial_fit(newcomers, ["giant"] * 60)
    assert model.class_count_.tolist() == [60, (y == "no").sum(), (y == "yes").sum()]
    assert model.score(newcomers, ["giant"] * 60) == 1
    assert model.score(X, y) > 0.9


def test_a_stream_is_not_stuck_with_its_first_rows(rng):
    X = rng.normal(size=(600, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = tb.BayesClassifier()
    for start in range(0, 600, 10):
        model.partial_fit(X[start : start + 10], y[start : start + 10])
    assert model.class_count_.sum() == 600
    assert model.score(X, y) > 0.93


def test_resuming_from_a_file_equals_not_stopping(mixed, tmp_path):
    X, y = mixed
    model = tb.NaiveBayes().partial_fit(X[:100], y[:100])
    tb.save(model, tmp_path / "model.tb")
    resumed = tb.load(tmp_path / "model.tb").partial_fit(X[100:], y[100:])
    assert_array_equal(
        resumed.predict_proba(X), model.partial_fit(X[100:], y[100:]).predict_proba(X)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(X, y[:-1]), "300 rows, but y has 299"),
        (lambda m, X, y: m.fit(X, X[:, 0]), "continuous"),
        (lambda m, X, y: m.partial_fit(X, [None, *y[1:]]), "missing .* row 0"),
        (
            lambda m, X, y: m.fit(X, y, sample_weight=-y),
            "sample_weight must be finite and 0 or more",
        ),
        (lambda m, X, y: m.fit(X, y, sample_weight=0 * y), "Every sample_weight is zero"),
        (lambda m, X, y: m.fit(X[:0], y[:0]), "no rows"),
        (lambda m, X, y: m.fit(X[:, 0], y), "Reshape"),
        (lambda m, X, y: m.predict(X[:, :2]), "X has 2 features"),
        (lambda m, X, y: m.predict(X, costs=[[0, 1]]), "costs must be"),
        (lambda m, X, y: m.predict(X, costs={(0, 9): 1}), "9 is not a class"),
        (lambda m, X, y: m.predict_proba(X, [0.5, 0.1, 0.1]), "sum to 1"),
        (lambda m, X, y: m.predict_proba(X, {0: 1}), "leaves out 1, 2"),
        (lambda m, X, y: m.set_params(class_prior=[1]).fit(X[:50], y[:50]), "one number a class"),
        (lambda m, X, y: m.set_params(density="kde").fit(X, y), "'auto'"),
        (lambda m, X, y: m.set_params(density=tb.Gaussian).fit(X, y), "not a density"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(call, message, blobs):
    model = tb.BayesClassifier(tb.Gaussian()).fit(*blobs)
    before = model.predict_proba(blobs[0])
    with pytest.raises(tb.InputError, match=message):
        call(model, *blobs)
    assert_array_equal(model.predict_proba(blobs[0]), before)


def near_copies(y, rng):
    """Ten columns that all say the same, which naive Bayes would count ten times."""
    return rng.normal(0.5 * y)[:, None] + 0.1 * rng.normal(size=(len(y), 10))


def test_a_stream_sorted_by_class_ends_calibrated(rng):
    y = np.repeat([0, 1], 50_000)
    X, model = near_copies(y, rng), tb.BayesClassifier()
    for start in range(0, len(y), 5000):
        model.partial_fit(X[start : start + 5000], y[start : start + 5000])
    assert model.class_count_.tolist() == [50_000, 50_000]
    assert log_loss(y, model.predict_proba(X)) < np.log(2)


def test_a_stream_saved_after_a_few_rows_ends_calibrated(rng, tmp_path):
    y = np.arange(3006) % 2
    X, model = near_copies(y, rng), tb.BayesClassifier()
    for rows in np.split(np.arange(3006), [6, 1006, 2006]):
        tb.save(model.partial_fit(X[rows], y[rows]), tmp_path / "model.tb")
        model = tb.load(tmp_path / "model.tb")
    assert model.class_count_.sum() == 3006
    assert log_loss(y, model.predict_proba(X)) < np.log(2)


def test_a_batch_that_cannot_be_merged_is_refused(blobs):
    X, y = blobs
    with pytest.raises(tb.InputError, match="another type"):
        tb.NaiveBayes().partial_fit(X, y).partial_fit(X, y.astype(str))
    model = tb.BayesClassifier(tb.Gaussian()).partial_fit(X * [1, np.nan, 1, 1, 1], y)
    with pytest.raises(tb.InputError, match="Column 1 had no values"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("density", [KernelDensity(), GaussianMixture(random_state=0)])
def test_the_seed_reaches_another_librarys_draws(density, blobs):
    X, y = blobs
    first, second = (tb.BayesClassifier(density).fit(X, y) for _ in range(2))
    assert_array_equal(first.sample(9, 0)[0], second.sample(9, 0)[0])
    assert not np.isin(first.sample(9, 0)[0], first.sample(9, 1)[0]).any()
    assert_array_equal(first.outsider_proba(X), second.outsider_proba(X))


def test_a_density_that_cannot_draw_says_so_and_still_pickles(blobs):
    X, y = blobs
    model = tb.BayesClassifier(PCA(1)).fit(X, y).add_class(7, X[:4] + 50)
    for call in (model.sample, lambda: model.outsider_proba(X), lambda: model.is_outlier(X)):
        with pytest.raises(tb.InputError, match="PCA has no sample method"):
            call()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
