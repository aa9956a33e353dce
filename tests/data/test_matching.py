"""One column, in each form that a file or a frame may give it."""

import datetime
import itertools
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tunbridge as tb
from tunbridge.data.matching import UNSEEN, LevelIndex

DAYS = pd.to_datetime(["2024-02-01", "2024-02-13"])
LONG = [2**60 + 1, 2**60 + 2]
FORMS = {
    "dates": [
        DAYS.as_unit("s"),
        DAYS.as_unit("ns"),
        DAYS.date,
        pd.Categorical(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        pd.array(DAYS.as_unit("ns"), "timestamp[ns][pyarrow]"),
        ["2024-02-01", "2024-02-13"],
        ["01/02/2024", "13/02/2024"],
    ],
    "times": [
        ["8:00", "17:30"],
        [datetime.time(8), datetime.time(17, 30)],
        pd.to_timedelta([8, 17.5], "h"),
        pd.Categorical(pd.to_timedelta([8, 17.5], "h")),
        pd.array(pd.to_timedelta([8, 17.5], "h"), "duration[us][pyarrow]"),
    ],
    "fractions": [[0.1, 0.3], np.float32([0.1, 0.3]), ["0.10", "0.30"]],
    "written": [[0.1, 0.3], ["0,1", "0,3"], ["10%", "30%"], [Decimal("0.1"), Decimal("0.3")]],
    "long": [LONG, pd.array(LONG, "UInt64"), list(map(str, LONG))],
}
PICKS = np.arange(30) % 3 // 2


def column(form, picks=PICKS):
    return pd.DataFrame({"c": pd.Series(form).take(picks).reset_index(drop=True)})


@pytest.mark.parametrize("forms", FORMS.values(), ids=FORMS)
def test_a_category_is_found_in_any_form(forms):
    for trained, asked in itertools.product(forms, forms):
        model = tb.Independent(columns="categorical").fit(column(trained))
        assert_allclose(model.score_samples(column(asked)), model.score_samples(column(trained)))


@pytest.mark.parametrize("forms", FORMS.values(), ids=FORMS)
def test_a_state_is_found_in_any_form(forms):
    model = tb.BayesianNetwork([], columns="categorical").fit(column(forms[0]))
    for asked in forms:
        assert_allclose(model.score_samples(column(asked)), model.score_samples(column(forms[0])))


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
@pytest.mark.parametrize("kind", ["dates", "fractions"])
def test_a_group_is_found_in_any_form(kind, rng):
    trained, *others = map(column, FORMS[kind])
    model = tb.Regression("y ~ (1 | c)", chains=1, draws=100, progress=False)
    expected = model.fit(trained.assign(y=rng.normal(10 * PICKS))).predict(trained)
    assert np.ptp(expected) > 8
    for asked in others:
        assert_allclose(model.predict(asked), expected)


@pytest.mark.parametrize(
    ("levels", "label"),
    [
        ([1, 2], "1,000"),
        (["1,000", "2,000"], "1"),
        ([str(LONG[0])], LONG[1]),
        ([0.1], 0.100000001),
        (["$5"], "0:00:05"),
        (["1,1", "none"], "1,10"),
        (["01/02/2024"], "2024-01-02"),
    ],
)
def test_a_likeness_is_not_enough(levels, label):
    assert LevelIndex(levels).codes([label]) == [UNSEEN]


def test_a_date_that_could_be_either_is_named():
    with pytest.warns(tb.DataNotice, match="'01/02/2024', which could have the day or the month"):
        assert LevelIndex(["2024-01-02", "2024-02-01"]).codes(["01/02/2024"]) == [UNSEEN]


@pytest.mark.parametrize(
    "labels", [("1,1", "1,10"), ("$5", "5"), ("2024-01", "2024-01-01"), ("2024-01-05", "3/4/2024")]
)
def test_labels_stay_apart_in_whatever_batch_they_come(labels):
    first, second = (pd.DataFrame({"c": [label] * 2}) for label in labels)
    model = tb.NaiveBayes("categorical").partial_fit(first, [0, 1]).partial_fit(second, [0, 1])
    net = tb.BayesianNetwork([], columns="categorical").partial_fit(first).partial_fit(second)
    assert set(model.levels_["c"]) == set(net.states_["c"]) == set(labels)


def test_a_long_code_finds_the_level_that_was_rounded_from_it():
    assert LevelIndex([2.0**60, 2.0**61]).codes([2**61 + 1, 10**400]) == [2, UNSEEN]


def test_nanoseconds_that_repeat_are_still_numbers():
    times = 1_700_000_000_123_456_789 + np.arange(60) // 2 * 10**9
    assert tb.Independent().fit({"t": times}).columns_ == {"t": "gaussian"}


def test_a_score_tells_classes_that_differ_by_a_space(rng):
    X, classes = rng.normal(20 * PICKS)[:, None], np.array(["a", "a "])
    with warnings.catch_warnings(action="ignore", category=tb.DataNotice):
        assert tb.NaiveBayes().fit(X, classes[PICKS]).score(X, classes[1 - PICKS]) == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda c: pd.DataFrame({"c": pd.array(c, "Int64")}),
        lambda c: pl.DataFrame({"c": c}),
        lambda c: pl.DataFrame({"c": c}, {"c": pl.Int128}),
        lambda c: pa.table({"c": c}),
    ],
)
@pytest.mark.parametrize("gaps", [[], [None]])
def test_long_codes_stay_apart(make, gaps):
    assert tb.Independent().fit(make(LONG * 15 + gaps)).levels_ == {"c": tuple(LONG)}


def test_an_arrow_dictionary_is_categorical():
    table = pa.Table.from_pandas(pd.DataFrame({"c": pd.Categorical([3, 7, 9] * 10)}))
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert tb.Independent().fit(X).columns_ == {"c": "categorical"}


@pytest.mark.parametrize(
    "classes",
    [
        DAYS.date,
        DAYS.as_unit("ns"),
        pd.interval_range(0, 2),
        pd.array(LONG),
        [Decimal(1), Decimal(2)],
    ],
)
def test_a_score_takes_the_classes_that_a_fit_does(classes, rng):
    X, wrong = rng.normal(20 * PICKS)[:, None], np.arange(30) < 6
    model, y = tb.NaiveBayes().fit(X, column(classes).c), column(classes, PICKS ^ wrong).c
    assert model.score(X, y) == 24 / 30
    assert model.score(X, y.astype(object).mask(np.arange(30) < 2), 1 + wrong) == 24 / 32


def test_classes_that_are_dates_come_again_in_another_form(rng):
    X, zoned = rng.normal(size=(30, 1)), column(DAYS.tz_localize("Europe/Paris")).c
    model = tb.NaiveBayes().fit(X, zoned).partial_fit(X, pl.Series(zoned))
    assert_array_equal(model.class_count_, [40, 20])
    with pytest.raises(tb.InputError, match="another type"):
        model.partial_fit(X, column(DAYS).c)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(pd.to_timedelta(range(30), "h")),
        pd.Series(pd.date_range("2024", periods=30, tz="Europe/Paris")),
    ],
)
def test_imputing_keeps_times_as_they_were(cells):
    frame = pd.DataFrame({"t": cells.mask(cells.index == 1), "x": np.sin(cells.index)})
    model, arrow = tb.GaussianMixture(1).fit(frame), frame.convert_dtypes(dtype_backend="pyarrow")
    for X in frame, frame.astype({"t": object}), arrow, pl.from_pandas(frame):
        assert model.impute(X)["t"].to_list()[2:] == cells.tolist()[2:]


@pytest.mark.parametrize(
    "value", [Decimal(60), datetime.timedelta(minutes=1), np.timedelta64(60 * 10**9, "ns")]
)
def test_evidence_may_be_a_decimal_or_a_duration(value, rng):
    net = tb.BayesianNetwork([("t", "x")]).fit(pd.DataFrame(rng.random((30, 2)), columns=[*"tx"]))
    assert net.log_evidence({"t": value}) == net.log_evidence({"t": 60})
