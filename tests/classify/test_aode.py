from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import tunbridge as tb
from tunbridge.classify.aode.family import Dependences
from tunbridge.classify.aode.tuning import left_out_log_joint
from tunbridge.densities.training import Training

TENNIS = "shhwn shhsn ohhwy rmhwy rcnwy rcnsn ocnsy smhwn scnwy rmnwy smnsy omhsy ohnwy rmhsn"


def plain(order=1, **settings):
    defaults = {"m": 1, "weighting": "equal", "subsumption": None, "columns": "categorical"}
    return tb.AODE(order, **defaults | settings)


def by_counting(X, y, row, order, m, weighted=False):
    """The joint probability of a row and each class, straight from the definition."""
    sizes, n_classes = np.nanmax(X, axis=0) + 1, y.max() + 1
    seen, total, weights = np.flatnonzero(~np.isnan(row)), np.zeros(n_classes), 0.0
    for parent in map(list, combinations(seen, order)):
        match = (X[:, parent] == row[parent]).all(axis=1)
        observed = ~np.isnan(X[:, parent]).any(axis=1)
        if not match.any():
            continue
        values = X[observed][:, parent] @ 10.0 ** np.arange(order)
        weight = mutual_info_score(values, y[observed]) if weighted and order else 1.0
        weights += weight
        for k in range(n_classes):
            own = X[match & (y == k)]
            term = (len(own) + m / (n_classes * sizes[parent].prod())) / (observed.sum() + m)
            for j in set(seen) - set(parent):
                term *= ((own[:, j] == row[j]).sum() + m / sizes[j]) / ((own[:, j] >= 0).sum() + m)
            total[k] += weight * term
    return total / weights if weights else by_counting(X, y, row, order - 1, m, weighted)


@pytest.fixture
def labels(rng):
    y = rng.integers(3, size=200)
    X = (rng.integers(3, size=(200, 5)) + y[:, None] * rng.integers(2, size=(200, 1))) % [
        2,
        3,
        4,
        3,
        5,
    ]
    return X.astype(float), y


@pytest.mark.parametrize(("settings", "expected"), [({}, 0.618291), ({"prior": 1}, 0.627275)])
def test_play_tennis(settings, expected):
    rows = np.array([list(day) for day in TENNIS.split()])
    model = tb.AODE(**settings).fit(rows[:, :4], rows[:, 4])
    assert_allclose(model.predict_proba([list("schs")])[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("weighting", ["equal", "information"])
def test_equals_the_definition_with_missing_cells(order, weighting, labels, rng):
    X, y = labels
    X[rng.random(X.shape) < 0.15] = np.nan
    rows = np.where(rng.random((30, 5)) < 0.4, np.nan, X[:30])
    rows[0] = np.nan
    model = plain(order, m=2.5, weighting=weighting).fit(X, y)
    expected = [by_counting(X, y, row, order, 2.5, weighting == "information") for row in rows]
    assert_allclose(np.exp(model.class_log_likelihood(rows)) * model.class_prior_, expected)


def test_many_columns_and_classes_do_not_underflow(rng):
    y = np.arange(120) % 20
    X = rng.integers(4, size=(120, 70)).astype(float)
    X[:4] = np.arange(4)[:, None]
    found = plain(m=1e-3).fit(X, y).predict_log_proba(X[5:6])[0]
    expected = np.log(by_counting(X, y, X[5], 1, 1e-3))
    assert_allclose(found - found.max(), expected - expected.max(), atol=1e-8)
    wide = rng.integers(4, size=(120, 700))
    assert np.isfinite(plain().fit(wide, y % 2).class_log_likelihood(wide[:, ::-1])).all()


@pytest.mark.parametrize("order", [1, 2])
def test_leaving_a_row_out_equals_fitting_without_it(order, labels):
    X, y = labels
    model = plain(order).fit(X, y)
    rows = Training(model._encode(X[:8]).take(slice(None)), y[:8].astype("i4"), np.ones(8), 3)
    [found] = left_out_log_joint(model.fit_.components, rows, ["equal"])
    expected = [by_counting(np.delete(X, i, 0), np.delete(y, i), X[i], order, 1) for i in range(8)]
    assert_allclose(np.exp(found.T), expected)


@pytest.mark.parametrize("order", [1, 2])
def test_it_sums_to_one_and_draws_follow_it(order, labels):
    model = plain(order, weighting="information").fit(labels[0][:, :3], labels[1])
    every = np.array(list(product(range(2), range(3), range(4))), float)
    joint = np.exp(model.class_log_likelihood(every)) * model.class_prior_
    assert_allclose(joint.sum(), 1)
    drawn, classes = model.sample(20_000, random_state=0)
    counts = np.bincount((drawn @ [36, 12, 3] + classes).astype(int), minlength=72)
    assert stats.chisquare(counts, 20_000 * joint.ravel()).pvalue > 1e-4


def test_an_implied_value_is_dropped_and_one_of_two_equivalents_stays(rng):
    y, town = rng.integers(2, size=900), rng.integers(4, size=900)
    town[rng.random(900) < 0.4 * y] = 0
    X = pd.DataFrame(
        {"town": town, "code": 7 - town, "region": town // 2, "other": y ^ (rng.random(900) < 0.3)}
    )
    dropped = X.assign(town=np.nan, region=np.nan)
    found = plain(subsumption=50).fit(X, y).predict_proba(X)
    assert_allclose(found, plain().fit(X, y).predict_proba(dropped))
    assert_allclose(
        plain(subsumption=900).fit(X, y).predict_proba(X), plain().fit(X, y).predict_proba(X)
    )


def test_iris_has_the_cuts_that_are_published_for_this_rule():
    cuts = tb.AODE().fit(*load_iris(return_X_y=True)).cuts_
    assert_allclose(
        list(cuts.values()), [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]], atol=1e-4
    )


def test_digits_and_whole_numbers_as_labels():
    X, y = load_digits(return_X_y=True)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    errors = [
        1 - cross_val_score(m, X // 6, y, cv=folds).mean()
        for m in (tb.NaiveBayes("categorical", 1), tb.AODE())
    ]
    assert_allclose(errors, [0.090, 0.034], atol=0.005)


def test_parity_needs_the_second_order_and_auto_finds_that(rng):
    X = rng.integers(2, size=(2000, 5))
    y = X[:, :3].sum(axis=1) % 2
    model = tb.AODE("auto").fit(X, y)
    assert (model.order_, model.score(X, y)) == (2, 1.0)
    assert tb.AODE().fit(X, y).score(X, y) < 0.7
    assert_allclose(sum(model.parent_weights_.values()), 1)


@pytest.mark.parametrize("order", [1, 2])
def test_batches_with_new_labels_and_classes_equal_one_fit(order, labels, tmp_path):
    X, y = labels
    X, y = (a[np.lexsort((-X[:, 4], y))] for a in (X, y))
    tb.save(plain(order).fit(X[:10], y[:10]), tmp_path / "m.tb")
    model = tb.load(tmp_path / "m.tb")
    for start in range(10, 200, 19):
        model.partial_fit(X[start : start + 19], y[start : start + 19])
    assert_allclose(model.predict_proba(X), plain(order).fit(X, y).predict_proba(X))


def test_text_stays_independent_and_evidence_adds_up(mixed):
    X, y = mixed
    model, logs = tb.AODE().fit(X, y), lambda m, X: m.class_log_likelihood(X) @ [-1, 1]
    words = logs(tb.NaiveBayes().fit(X[["note"]], y), X[["note"]])
    assert_allclose(logs(model, X) - logs(model, X.assign(note=None)), words, atol=1e-9)
    assert_allclose(model.explain(X, "yes").sum(axis=1), logs(model, X), atol=1e-9)


def test_evidence_scores_each_set_of_columns_once(blobs, monkeypatch):
    X, y = blobs
    model, score, scored = tb.AODE().fit(X, y), Dependences.score, []
    monkeypatch.setattr(
        Dependences, "score", lambda self, block: scored.append(block.n_rows) or score(self, block)
    )
    model.explain(X)
    assert sum(scored) == len(X) * (2 * X.shape[1] - 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 3}, "order must be"),
        ({"m": 1, "prior": 1}, "give one of them"),
        ({"weighting": "mi"}, "'information'"),
        ({"order": 2, "columns": "categorical"}, "limit is .* 300 values"),
    ],
)
def test_bad_settings_are_named(settings, message, blobs):
    with pytest.raises(tb.InputError, match=message):
        tb.AODE(**settings).fit(*blobs)


def test_rows_of_no_weight_leave_no_trace(labels):
    X, y = labels
    found = plain().fit(X, y, sample_weight=X[:, 4] < 4).predict_proba(X[X[:, 4] < 4])
    assert_array_equal(
        found, plain().fit(X[X[:, 4] < 4], y[X[:, 4] < 4]).predict_proba(X[X[:, 4] < 4])
    )
