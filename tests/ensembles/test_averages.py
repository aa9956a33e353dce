import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import tunbridge as tb
from tunbridge.ensembles.weights import model_weights

ROWS = np.log([[0.8, 0.8, 0.2], [0.2, 0.2, 0.8]])


@pytest.mark.parametrize(
    ("method", "weight", "error"),
    [("averaging", 0.8, 1e-12), ("stacking", 7 / 9, 1e-7), ("combination", 0.589091, 0.003)],
)
def test_the_check_values(method, weight, error, rng):
    assert_allclose(
        model_weights(ROWS, np.ones(3), method, np.ones(2), rng)[0],
        [weight, 1 - weight],
        atol=error,
    )


@pytest.mark.parametrize("prior", [[1, 1, 1], [0.3, 2, 0.7]])
def test_combination_against_importance_sampling(prior, rng, assert_moments):
    densities, candidates = rng.gamma(2, size=(3, 25)), rng.dirichlet(prior, 400_000)
    exact = special.softmax(np.log(candidates @ densities).sum(axis=1)) @ candidates
    weights, draws = model_weights(
        np.log(densities), np.ones(25), "combination", np.array(prior, float), rng
    )
    assert_moments([draws], exact)
    assert_allclose(weights, exact, atol=0.01)


def test_averaging_is_bayes_rule_on_out_of_fold_predictions(rng):
    X = rng.normal(size=(30, 2))
    y, members = X[:, 0] + rng.normal(size=30), {"a": Ridge(0.1), "b": Ridge(10)}
    errors = [y - cross_val_predict(own, X, y, cv=KFold(3)) for own in members.values()]
    logs = [stats.norm.logpdf(own, 0, np.sqrt(np.mean(own**2))).sum() for own in errors]
    model = tb.ModelAverage(list(members.items()), "averaging", prior=[1, 3], cv=KFold(3)).fit(X, y)
    assert_allclose(model.weights_, special.softmax(logs + np.log([1, 3])))
    assert_allclose(
        model.predict(X), model.weights_ @ [m.fit(X, y).predict(X) for m in members.values()]
    )
    assert model.predict(X, return_std=True)[1].min() > 0.5


def test_averaging_collapses_while_combination_predicts_better(data):
    frame = pd.read_csv(data / "classification" / "letter.csv.gz")
    y, train, test = frame.pop("class"), slice(4000), slice(16_000, None)
    members = [
        ("quadratic", tb.BayesClassifier(tb.Gaussian())),
        ("neighbours", KNeighborsClassifier(3)),
        ("tree", DecisionTreeClassifier(random_state=0)),
    ]
    losses = {}
    for method in ("averaging", "combination"):
        model = tb.ModelAverage(members, method).fit(frame[train], y[train])
        losses[method] = log_loss(y[test], model.predict_proba(frame[test]))
        assert (
            model.weights_.max() > 0.9999 if method == "averaging" else model.weights_.max() < 0.8
        )
    assert losses["combination"] < 0.8 * losses["averaging"]


def test_a_memoriser_earns_no_weight_from_repeated_subjects(rng):
    groups = np.arange(60).repeat(4)
    X = rng.normal(size=(60, 3))[groups]
    y = X[:, 0] + rng.normal(size=60)[groups]
    model = tb.ModelAverage(
        [("line", LinearRegression()), ("near", KNeighborsRegressor(1))], "averaging"
    )
    assert model.fit(X, y).weights_[1] > 0.99
    assert model.fit(X, y, groups).weights_[0] > 0.99


def test_sorted_labels_a_lone_class_and_a_member_without_probabilities(blobs):
    order = np.argsort(blobs[1])
    X, y = pl.DataFrame(blobs[0][order]), np.array(["a", "b", "c"])[blobs[1][order]]
    y[0] = "z"
    model = tb.ModelAverage([("bayes", tb.NaiveBayes()), ("ridge", RidgeClassifier())]).fit(X, y)
    assert model.classes_.tolist() == list("abcz")
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) > 0.9
    assert model.summary().columns.tolist() == ["weight", "log_score", "5%", "95%"]


def test_a_dictionary_of_columns_is_a_table(mixed):
    (X, y), model = mixed, tb.ModelAverage([("naive", tb.NaiveBayes()), ("aode", tb.AODE())])
    assert clone(model).fit(dict(X), y).score(dict(X), y) == model.fit(X, y).score(X, y)


def test_executors_searches_and_files(mixed, tmp_path):
    members = [("naive", tb.NaiveBayes()), ("bins", tb.BayesClassifier(tb.Histogram()))]
    expected = tb.ModelAverage(members).fit(*mixed).predict_proba(mixed[0])
    with ThreadPoolExecutor(2) as pool:
        model = clone(tb.ModelAverage(members, executor=pool)).fit(*mixed)
    tb.save(model, tmp_path / "m.tb")
    for copy in (model, tb.load(tmp_path / "m.tb"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(mixed[0]), expected)
    search = GridSearchCV(
        tb.ModelAverage(members, "stacking", cv=2), {"naive__prior": [1, 2]}, cv=2
    )
    assert search.fit(*mixed).best_estimator_.estimators[0][1].prior in (1, 2)


@pytest.mark.parametrize(
    "prior", [tb.dist.LogNormal(2, 4), stats.loguniform(0.01, 1e5), [1e-3, 30, 1e6]]
)
def test_parameter_averaging_finds_the_penalty(prior, rng):
    X = rng.normal(size=(120, 60))
    y = X @ rng.normal(0, 0.2, 60) + rng.normal(size=120)  # the best penalty is 25
    model = tb.ParameterAverage(Ridge(), {"alpha": prior}).fit(X, y)
    table = model.summary()
    assert 8 < np.exp(table.weight @ np.log(table.alpha)) < 80
    assert len(model.params_) == (3 if isinstance(prior, list) else 30)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([Ridge()], "pairs"),
        ([("a", Ridge()), ("a", Ridge())], "distinct"),
        ([("a", Ridge()), ("b", LogisticRegression())], "all be"),
        ([("cv", Ridge())], "named 'cv'"),
    ],
)
def test_bad_members_are_named(members, message, blobs):
    with pytest.raises(tb.InputError, match=message):
        tb.ModelAverage(members).fit(*blobs)


def expected_failures(estimator):
    reason = "with 30 columns and 15 rows, rounding decides which exact fit a chain finds"
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks, reason) if isinstance(estimator, tb.AveragedRegression) else {}


@parametrize_with_checks(
    [
        tb.ModelAverage([("a", Ridge()), ("b", Ridge(9))], "stacking", cv=2),
        tb.ModelAverage(
            [("a", LogisticRegression()), ("b", DecisionTreeClassifier(random_state=0))],
            "averaging",
            cv=3,
        ),
        tb.ParameterAverage(Ridge(), {"alpha": [1, 2]}, 2, cv=2),
        tb.AveragedRegression(n_steps=200_000),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def line():
    X = np.random.default_rng(0).normal(size=(30, 2))
    return X[:, :1], X.sum(axis=1)


def test_repeated_folds_add_no_evidence():
    (X, y), members = line(), [("a", Ridge(1)), ("b", Ridge(30))]
    splits = list(KFold(3).split(X))
    once, thrice = (
        tb.ModelAverage(members, "averaging", cv=splits * n).fit(X, y).weights_ for n in (1, 3)
    )
    assert_allclose(thrice, once)


def test_a_small_grid_of_choices_has_an_even_prior():
    idle = {"max_iter": [100, 200, 300, 400], "copy_X": [True, False]}
    assert_allclose(tb.ParameterAverage(Ridge(), idle).fit(*line()).weights_, np.full(8, 1 / 8))


@pytest.mark.parametrize(
    ("model", "groups", "message"),
    [
        (tb.ModelAverage([("a", Ridge)]), None, "pairs"),
        (tb.ModelAverage([("a", Ridge())], cv="five"), None, "cv"),
        (tb.ModelAverage([("a", Ridge())]), [1, 2], "groups"),
        (tb.ModelAverage([("a", Ridge(-1))]), None, "a failed.*alpha"),
        (tb.ParameterAverage(Ridge(), {"alp": [1]}), None, "did you mean 'alpha'"),
    ],
)
def test_mistakes_are_named(model, groups, message):
    with pytest.raises(tb.InputError, match=message):
        model.fit(*line(), groups)


def test_a_refit_with_regressors_forgets_the_classes(blobs):
    X, y = blobs
    model = tb.ModelAverage([("bayes", tb.NaiveBayes())]).fit(X, y)
    model.set_params(estimators=[("ridge", Ridge())]).fit(X, X[:, 0])
    assert_allclose(model.predict(X), Ridge().fit(X, X[:, 0]).predict(X))


@pytest.mark.parametrize("method", ["combination", "averaging", "stacking"])
@pytest.mark.parametrize("classifies", [False, True])
def test_integer_weights_are_repeated_rows(method, classifies, rng):
    X, counts = rng.normal(size=(60, 2)), rng.integers(0, 4, 60)
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=60)
    members = [("line", make_pipeline(StandardScaler(), Ridge(30))), ("flat", Ridge(300))]
    if classifies:
        y = np.where(counts > 0, y > 1, 2)  # with a class that has no weight
        members = [("labels", RidgeClassifier()), ("bayes", tb.NaiveBayes())]
    rows, folds = np.arange(60).repeat(counts), np.arange(60) % 3
    weighted, repeated = (
        tb.ModelAverage(members, method, cv=PredefinedSplit(own), random_state=0)
        for own in (folds, folds[rows])
    )
    weighted.fit(X, y, sample_weight=counts), repeated.fit(X[rows], y[rows])
    tolerance = 0.01 if method == "combination" else 1e-6
    assert weighted.log_scores_ == pytest.approx(repeated.log_scores_)
    assert weighted.weights_ == pytest.approx(repeated.weights_, abs=tolerance)
    answer = "predict_proba" if classifies else "predict"
    assert getattr(weighted, answer)(X) == pytest.approx(
        getattr(repeated, answer)(X), abs=tolerance
    )


@pytest.mark.parametrize("groups", [None, np.arange(40) // 4])
def test_rows_of_no_weight_are_as_if_absent(groups, rng):
    X, y, kept = rng.normal(size=(40, 2)), rng.normal(size=40), rng.random(40) < 0.7
    model = tb.ParameterAverage(Ridge(), {"alpha": [1, 100]}, random_state=0)
    weighted = model.fit(X, y, groups, kept).log_scores_
    without = model.fit(X[kept], y[kept], None if groups is None else groups[kept]).log_scores_
    assert weighted == pytest.approx(without)


def test_a_member_that_takes_no_weights_is_named():
    model = tb.ModelAverage([("process", make_pipeline(StandardScaler(), tb.GPRegressor()))])
    with pytest.raises(tb.InputError, match=r"process \(Pipeline\) takes no sample_weight"):
        model.fit(np.eye(9), np.arange(9), sample_weight=np.ones(9))
