"""Every family pairs its rows, and refuses numbers too small to square, alike."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import tunbridge as tb
from tunbridge.data.target import require_one_order

X = pd.DataFrame({"x": np.sin(np.arange(30.0))})
Y = pd.Series(np.arange(30) % 2)
AVERAGE = tb.ModelAverage([("ridge", Ridge())])


@pytest.mark.parametrize(
    ("fit", "names"),
    [
        (tb.NaiveBayes().fit, "y groups sample_weight"),
        (tb.NaiveBayes().partial_fit, "y sample_weight"),
        (tb.NaiveBayes().score, "y sample_weight"),
        (tb.ProbitRegression().fit, "y sample_weight"),
        (tb.GPClassifier().fit, "y"),
        (tb.GPRegressor().fit, "y noise"),
        (tb.CommitteeMachine().fit, "y noise"),
        (tb.AveragedRegression().fit, "y sample_weight"),
        (AVERAGE.fit, "y groups sample_weight"),
        (tb.GaussianMixture(2).fit, "sample_weight"),
        (tb.HMM().fit, "y"),
    ],
)
def test_rows_sorted_apart_from_x_are_refused(fit, names):
    for name in names.split():
        with pytest.raises(tb.InputError, match=rf"X and {name} .*\.loc.*to_numpy"):
            fit(X, **{"y": Y, name: Y.sort_values()})


DAYS = pd.date_range("2020", periods=3, tz="UTC")
PAIRS = pd.MultiIndex.from_tuples([(0, 1), (1, 0), (2, 0)])


@pytest.mark.parametrize(
    ("ours", "theirs", "refused"),
    [
        ([2, 0, 1], range(3), True),
        (range(2, -1, -1), range(3), True),
        (["a", "a", "b"], ["a", "b", "a"], True),
        (PAIRS, PAIRS[::-1], True),
        (DAYS, DAYS[::-1], True),
        ([7, 0, 1], range(3), False),
        ([0, 1, 0], range(3), False),
        (PAIRS, range(3), False),
        (DAYS, range(3), False),
        (DAYS, DAYS.tz_convert("Asia/Tokyo"), False),
        (pd.Index([2, 0, 1], "Int64"), [2, 0, 1], False),
    ],
)
def test_only_the_same_labels_in_another_order_are_refused(ours, theirs, refused):
    for a, b in (ours, theirs), (theirs, ours):
        try:
            require_one_order(pd.DataFrame(index=a), y=pd.Series(0, b))
        except tb.InputError:
            assert refused
        else:
            assert not refused


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_numbers_that_cannot_be_squared_are_refused(scale):
    for model in tb.GPRegressor(), tb.AveragedRegression(), tb.ProbitRegression():
        with pytest.raises(tb.InputError, match=r"Column 'x'.*Rescale"):
            model.fit(X * scale, Y)
    for model in tb.GPRegressor(), tb.CommitteeMachine(), tb.AveragedRegression(), AVERAGE:
        with pytest.raises(tb.InputError, match=r"y .*[Rr]escale"):
            model.fit(X, (1 + Y) * scale)


@pytest.mark.parametrize("batches", [["ba", "a"], ["aab", "c"], ["c", "b", "a", "cba", "d"]])
def test_small_batches_keep_their_classes(batches):
    model = tb.BayesClassifier()
    for batch in batches:
        model.partial_fit([[10.0 * ord(label)] for label in batch], list(batch))
    classes, counts = np.unique(list("".join(batches)), return_counts=True)
    assert model.predict([[10.0 * ord(label)] for label in classes]).tolist() == classes.tolist()
    assert model.class_count_.tolist() == counts.tolist()
