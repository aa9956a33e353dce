import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import tunbridge as tb
from tunbridge.classify.discriminative import _Climber

DENSITIES = [
    "auto",
    tb.Independent(),
    tb.Gaussian(),
    tb.Gaussian("tied"),
    tb.Histogram(),
    tb.Student(),
    tb.GaussianMixture(2),
    tb.GaussianMixture(2, method="variational"),
]


def reloaded(model, tmp_path):
    tb.save(model, tmp_path / "m.tb")
    return tb.load(tmp_path / "m.tb")


@pytest.mark.parametrize("density", [*DENSITIES, tb.BayesianNetwork(), KernelDensity()], ids=repr)
def test_other_classes_stay_as_they_were(density, blobs, tmp_path):
    X, y = blobs
    model = tb.BayesClassifier(density).fit(X[y != 1], y[y != 1])
    before = model.class_log_likelihood(X)
    after = model.add_class(1, X[y == 1]).class_log_likelihood(X)
    assert_allclose(after[:, [0, 2]], before, rtol=1e-12)
    assert_allclose(model.class_prior_, np.bincount(y) / 300)
    assert model.score(X, y) > 0.9
    assert model.is_outlier(X[y == 1]).mean() < 0.15

    model.split_class(2, X[y == 2], np.where(X[y == 2, 0] > np.median(X[y == 2, 0]), 7, 2))
    assert_allclose(model.class_prior_[2:].sum(), (y == 2).mean())
    model = (
        model
        if isinstance(density, KernelDensity)
        else reloaded(model.remove_class(7).add_class(7, X[:9]), tmp_path)
    )
    assert_array_equal(model.remove_class(0).classes_, [1, 2, 7])
    assert_allclose(model.class_log_likelihood(X)[:, 0], after[:, 1], rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [tb.NaiveBayes(prior={"gaussian": None, "categorical": 1}), tb.AODE(m=1, weighting="equal")],
    ids=repr,
)
def test_a_class_with_new_labels_and_words_equals_one_fit(model, mixed):
    X, y = mixed[0][["colour", "note", "member"]], mixed[1]
    grown = clone(model).fit(X[y == "no"], y[y == "no"]).add_class("yes", X[y == "yes"])
    assert_allclose(grown.predict_proba(X), clone(model).fit(X, y).predict_proba(X))
    assert grown.is_outlier(X).mean() < 0.1


def test_a_class_of_sequences(rng):
    walks = [rng.normal(i % 3, 1, 30) for i in range(90)]
    model = tb.BayesClassifier(tb.HMM(2, n_init=1)).fit(
        walks[::3] + walks[2::3], [0] * 30 + [2] * 30
    )
    before = model.class_log_likelihood(walks)
    assert model.add_class(1, walks[1::3]).score(walks, np.arange(90) % 3) > 0.95
    assert_allclose(model.remove_class(0).class_log_likelihood(walks)[:, 1], before[:, 1])


def test_a_given_prior_follows_the_classes(blobs):
    X, y = blobs
    model = tb.NaiveBayes(class_prior=[0.5, 0.3, 0.2]).fit(X, y).remove_class(0)
    assert_allclose(model.class_prior_, [0.6, 0.4])
    model.split_class(1, X[:40], [8] * 10 + [9] * 30).partial_fit(X[:2], [2, 8])
    assert_allclose(model.class_prior_, [0.4, 0.15, 0.45])


def test_a_loaded_model_refuses_sets_that_a_new_class_would_spoil(blobs, tmp_path):
    X, y = blobs
    model = reloaded(tb.NaiveBayes().fit(X[y < 2], y[y < 2]), tmp_path).add_class(2, X[y == 2])
    assert model.is_outlier(X).mean() < 0.08
    with pytest.raises(tb.InputError, match="calibrate"):
        model.predict_set(X)
    assert model.calibrate(X, y).predict_set(X).shape == (300, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.add_class(1, X), "is a class already"),
        (lambda m, X: m.add_class("1", X), "another type"),
        (lambda m, X: m.add_class(5, X[:0]), "no rows"),
        (lambda m, X: m.add_class(5, X[:, :2]), "2 features"),
        (lambda m, X: m.add_class(5, X + np.inf), "must be finite"),
        (lambda m, X: m.remove_class(5), "5 is not a class"),
        (lambda m, X: m.split_class(0, X[:2], [1, 8]), "is a class already"),
        (lambda m, X: m.adapt(X, [9] * 300), "9 is not a class"),
        (lambda m, X: m.adapt(X, method="mllr"), "'shift'"),
        (lambda m, X: m.discriminate(X, [0] * 300), "none of 1, 2"),
        (lambda m, X: m.discriminate(X, np.arange(300) % 3).remove_class(0), "discriminate again"),
    ],
)
def test_bad_changes_are_named_and_lose_nothing(call, message, blobs):
    model = tb.NaiveBayes().fit(*blobs)
    before = model.predict_proba(blobs[0])
    with pytest.raises(tb.InputError, match=message):
        call(model, blobs[0])
    assert_array_equal(model.predict_proba(blobs[0]), before)


def test_unlabelled_rows_reach_the_maximum_likelihood(rng):
    y = rng.integers(2, size=3000)
    X = rng.normal(size=(3000, 2)) + 3 * y[:, None]
    known = np.where(np.arange(3000) < 6, y, np.nan)
    model = tb.BayesClassifier(tb.Gaussian()).fit(X, known, unlabelled_weight=1)
    theirs = GaussianMixture(2, means_init=[[0, 0], [3, 3]], tol=1e-8).fit(X)
    assert_allclose(model.distributions_[0].mean, theirs.means_[:, 0], atol=0.01)
    assert_allclose(model.class_prior_, theirs.weights_, atol=0.003)
    alone = tb.NaiveBayes().fit(X, known, unlabelled_weight=0)
    assert_allclose(alone.predict_proba(X), tb.NaiveBayes().fit(X[:6], y[:6]).predict_proba(X))


def test_unlabelled_rows_that_would_mislead_are_left_out(rng):
    y, lobe = rng.integers(2, size=(2, 3000))
    X = rng.normal(size=(3000, 4)) + np.column_stack([2 * y, *[12 * lobe] * 3])
    known = pd.Series(np.array(["a", "b"])[y]).mask(np.arange(3000) >= 60)
    assert (tb.NaiveBayes().fit(X, known, unlabelled_weight=1).predict(X) == "b").mean() != y.mean()
    with pytest.warns(tb.DataNotice, match="missing in 2,940 of the rows"):
        model = tb.NaiveBayes().fit(X, known)
    assert ((model.predict(X) == "b") == y).mean() > 0.78


@pytest.mark.parametrize("model", [tb.HMM(2), tb.BayesianNetwork()], ids=["HMM", "network"])
def test_what_cannot_be_adapted_says_so(model, rng):
    X = rng.normal(size=(100, 2))
    with pytest.raises(tb.InputError, match="cannot be adapted"):
        model.fit(X).adapt(X)


def test_map_adaptation_has_its_closed_form():
    background = tb.GaussianMixture(1).fit([[-1.0], [1.0]])
    adapted = background.adapt([[1.0], [3.0], [2.0], [2.0]])
    assert_allclose([adapted.means_[0, 0], background.means_[0, 0]], [0.4, 0], atol=1e-12)
    assert_allclose(adapted.covariances_, background.covariances_)

    X = pd.DataFrame({"x": [-1.0, 1, 9, 11], "kind": list("abab")})
    model = tb.NaiveBayes(prior=None).fit(X, [0, 0, 1, 1])
    moved = model.adapt(pd.DataFrame({"x": [2.0] * 4, "kind": "a"}), [0] * 4, "map", relevance=4)
    assert_allclose(moved.distributions_["x"].mean, [1, 10])
    assert_allclose(moved.distributions_["kind"].probs, [[0.75, 0.25], [0.5, 0.5]])


@pytest.mark.parametrize(
    "model", [*map(tb.BayesClassifier, DENSITIES), tb.AODE(), tb.OneShotClassifier()], ids=repr
)
@pytest.mark.parametrize("labelled", [True, False])
def test_a_shared_shift_is_found_however_large(model, labelled, blobs, tmp_path):
    (X, y), shift = blobs, np.array([30, -4, 0, 2, 9])
    model = clone(model).fit(X, y)
    moved = reloaded(model.adapt(X + shift, y if labelled else None), tmp_path)
    assert_allclose(moved.shift_, shift, atol=0.6 if type(model) is tb.AODE else 0.3)
    assert_allclose(
        moved.class_log_likelihood(X + moved.shift_), model.class_log_likelihood(X), atol=1e-6
    )
    assert moved.is_outlier(X + shift).mean() < 0.1


def test_unlabelled_rows_of_one_class_do_not_drag_the_others(blobs):
    X, y = blobs
    assert abs(tb.BayesClassifier(tb.Gaussian()).fit(X, y).adapt(X[y == 0]).shift_).max() < 0.1


@pytest.mark.parametrize(
    "density",
    [
        tb.Independent({"visits": "poisson"}),
        tb.Mixed("spherical", {"income": "ignore", "joined": "ignore"}),
        tb.Mixed("tied"),
        tb.Histogram(),
        tb.Student(),
        tb.Mixture(2, tb.Mixed()),
    ],
    ids=repr,
)
def test_the_discriminative_gradient_equals_finite_differences(density, mixed, rng):
    model = tb.BayesClassifier(density).fit(mixed[0].assign(same=1.5), mixed[1])
    rows = model._labelled(mixed[0].assign(same=1.5), rng.permutation(mixed[1]), rng.random(240))
    climber = _Climber(model.fit_, rows, np.log([0.4, 0.6]), 0.3, 1.0)
    point, direction = rng.normal(size=(2, len(climber._point)))
    up, down = (climber.conditional(point + step * direction)[0] for step in (1e-5, -1e-5))
    assert_allclose(climber.conditional(point)[1] @ direction, (up - down) / 2e-5, rtol=1e-4)


def test_naive_bayes_trained_discriminatively_matches_logistic_regression(rng, tmp_path):
    X = rng.normal(size=(9000, 1)) + 0.4 * rng.normal(size=(9000, 4))
    y = rng.random(9000) < stats.logistic.cdf(X @ [4, -4, 1, 0])
    generative = tb.NaiveBayes().fit(X[:4000], y[:4000])
    model = reloaded(generative.discriminate(X[:4000], y[:4000]), tmp_path)
    theirs = LogisticRegression().fit(X[:4000], y[:4000])
    before, ours, best = (
        log_loss(y[4000:], m.predict_proba(X[4000:])) for m in (generative, model, theirs)
    )
    assert ours < best + 0.01 < before - 0.1

    assert_array_equal(model.score_samples(X), generative.score_samples(X))
    assert_array_equal(model.is_outlier(X), generative.is_outlier(X))
    covered = model.predict_set(X[4000:])[np.arange(5000), y[4000:].astype(int)]
    assert abs(covered.mean() - 0.9) < 0.025
    odds = model.predict_log_proba(X[:9]) @ [-1, 1] - np.log(model.class_prior_) @ [-1, 1]
    assert_allclose(model.explain(X[:9], True).sum(axis=1), odds)


@pytest.mark.parametrize("loaded", [False, True])
def test_aode_cuts_its_bins_again_for_a_new_class(loaded, blobs, tmp_path):
    X, y = blobs
    model = tb.AODE().fit(X[y == 0], y[y == 0])
    model = reloaded(model, tmp_path) if loaded else model
    model.add_class(2, X[y == 2]).add_class(1, X[y == 1])
    assert model.score(X, y) > tb.AODE().fit(X, y).score(X, y) - 0.03
    with pytest.raises(tb.InputError, match="must be finite"):
        model.add_class(5, X + np.inf)


@pytest.mark.parametrize("labelled", [False, True])
def test_map_adaptation_keeps_the_false_alarm_rate(labelled, rng):
    X, y = rng.integers(6, size=(6000, 12)), rng.integers(3, size=6000)
    model, alarms = tb.NaiveBayes("categorical").fit(X[:2000], y[:2000]), []
    for rows in np.split(np.arange(2000, 3200), 20):
        adapted = model.adapt(X[rows], y[rows] if labelled else None, "map", relevance=8)
        alarms.append(adapted.is_outlier(X[3200:], 0.1).mean())
    assert abs(np.mean(alarms) - 0.1) < 3.5 * np.sqrt(0.09 / 1200)


def apart(rng, classes, count):
    y = np.repeat(classes, count)
    return rng.normal(8 * y[:, None], size=(len(y), 2)), y


@pytest.mark.parametrize("model", [tb.AODE(), tb.BayesClassifier(tb.Histogram())], ids=repr)
@pytest.mark.parametrize("loaded", [False, True])
def test_bins_are_cut_again_for_classes_that_a_batch_brings(model, loaded, rng, tmp_path):
    model = clone(model).fit(*apart(rng, [1, 3], 600))
    model = reloaded(model, tmp_path) if loaded else model
    model.partial_fit(*apart(rng, [0, 5, 7], 600))
    assert_allclose(model.class_count_, 600)
    assert model.score(*apart(rng, [0, 1, 3, 5, 7], 100)) > 0.95


def test_a_class_added_beyond_a_histograms_bins_is_noticed(rng):
    model = tb.BayesClassifier(tb.Histogram()).fit(*apart(rng, [0, 1], 100))
    with pytest.warns(tb.DataNotice, match="beyond the histogram's bins"):
        model.add_class(3, apart(rng, [3], 100)[0])


def test_sets_keep_their_coverage_after_a_split_on_few_rows(rng):
    def rows(classes, count):
        y = np.repeat(classes, count)
        return rng.normal(1.5 * np.eye(10)[y]), y

    found = []
    for _ in range(12):
        (X, y), (new, truth) = rows(range(4), 500), rows(range(4), 250)
        model = tb.BayesClassifier(tb.Gaussian()).fit(X, np.minimum(y, 2))
        model.split_class(2, *rows([2, 3], 40))
        found.append(model.predict_set(new, 0.1)[np.arange(1000), truth].mean())
    assert abs(np.mean(found) - 0.9) < 4 * stats.sem(found) < 0.06


def test_a_row_of_no_weight_brings_no_class(blobs):
    model = tb.NaiveBayes().fit(*blobs).partial_fit(blobs[0][:2], [7, 0], sample_weight=[0, 1])
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_gap_among_counts_outlasts_a_new_label(tmp_path):
    X = pd.DataFrame({"n": [1, np.nan, 3, 4, 0, 2, 2], "s": list("uvuvuvw")})
    model, y = tb.NaiveBayes({"n": "poisson"}), list("aabbaba")
    loaded = reloaded(clone(model).fit(X[:6], y[:6]).partial_fit(X[6:], y[6:]), tmp_path)
    assert_allclose(loaded.outlier_p_value(X), model.fit(X, y).outlier_p_value(X))
