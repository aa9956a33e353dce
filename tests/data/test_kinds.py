import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import tunbridge as tb

N = 40
STEPS = np.arange(N) * 7 % 23


def fitted(values, name="x", **settings):
    return tb.Independent(**settings).fit(
        pd.DataFrame({name: values, "other": np.sin(np.arange(len(values)))})
    )


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (STEPS / 3, "gaussian"),
        (STEPS, "gaussian"),  # whole numbers are not therefore Poisson
        (STEPS % 2, "bernoulli"),
        (STEPS % 2 + 1, "bernoulli"),
        (STEPS > 9, "bernoulli"),
        ([True, False, None, True], "bernoulli"),
        ([3.0] * N, "constant"),
        (["a", "none", "b", "NA"] * 10, "categorical"),
        (["2", "3", "4", "5more"] * 10, "categorical"),
        (["1st", "2nd", "3rd"] * 10, "categorical"),
        (["Bank transfer (automatic)", "Mailed check"] * 20, "categorical"),
        (pd.Categorical(STEPS), "categorical"),
        ([*map(str, STEPS), " ", "n/a"], "gaussian"),
        ([f"this is message number {i}" for i in STEPS], "text"),
        (pd.date_range("2020-01-01", periods=N, tz="Europe/Paris"), "date"),
        ([datetime.date(2020, 1, 1 + i) for i in STEPS], "date"),
        ([f"2020-01-{1 + i:02}" for i in STEPS], "date"),
        (pd.to_timedelta(STEPS, "h"), "gaussian"),
    ],
)
def test_kinds_are_inferred(values, kind):
    assert fitted(values).columns_["x"] == kind


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("code", [f"C-{i * 37}" for i in range(N)]),
        ("no", np.arange(N) + 1),
        ("customerID", np.arange(N) * 13 + 1000),
    ],
)
def test_identifiers_are_set_aside_unless_given_a_kind(name, values):
    with pytest.warns(tb.DataNotice, match=name):
        model = fitted(values, name)
    assert model.columns_[name] == "identifier"
    assert np.isfinite(model.score_samples({"other": 0.3})).all()
    assert fitted(values, name, columns={name: "categorical"}).columns_[name] == "categorical"


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.5", " 2e1", "N/A", "+.5"], [1.5, 20, 0.5]),
        (["1,5", "2.000,25", "-3"], [1.5, 2000.25, -3]),
        (["1,500.5", "2,000", "$3"], [1500.5, 2000, 3]),
        (["25.5%", "50 %"], [0.255, 0.5]),
        (["19:37", "12:00:30 AM", "1 day, 0:00:00"], [70_620, 30, 86_400]),
        (["1 500", "\N{MINUS SIGN}2", "7 €"], [1500, -2, 7]),
    ],
)
def test_numbers_as_people_write_them(texts, numbers):
    assert_allclose(fitted(texts).distributions_["x"].loc, np.mean(numbers))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d%b%y",
        "%d.%m.%y",
        "%A, %B %d, %Y",
        "%m/%d/%Y %I:%M %p",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_dates_as_people_write_them(spelling):
    dates = pd.date_range("2021-02-03", periods=N, freq="5D")
    model = fitted(dates.strftime(spelling))
    first = {"x": dates[0].strftime(spelling), "other": 0}  # 03/02/2021 reads as training did
    assert_allclose(
        model.score_samples(first), fitted(dates).score_samples({"x": dates[0], "other": 0})
    )


@pytest.mark.parametrize(
    ("values", "columns", "message"),
    [
        ([*map(str, STEPS), "oops"], None, "Column 'x', row 40: 'oops' is not a number"),
        (["1.5", "2.5", "?", "4"], None, "row 2: '\\?' is not a number"),
        ([f"{i} kg" for i in STEPS], None, "'0 kg' is not a number"),
        (["1,234", "5,678", "12"], None, "decimal comma or a thousands separator"),
        (["01/02/2024", "03/04/2024"], None, "day or the month first"),
        (["13/02/2024", "02/13/2024"], None, "has the month first, but"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], None, "row 2: '2024-02-30' is not a date"),
        ([[1], [2]], None, "holds lists or records"),
        ([1, 0.9], {"x": "poisson"}, "row 1: 0.9 must be a whole number"),
        ([1, 0], {"x": "lognormal"}, "row 1: 0 must be positive"),
        ([1, -1], {"x": "multinomial"}, "row 1: -1 must be a count"),
        ([0, 1, 2], {"x": "bernoulli"}, "is Bernoulli but holds 0, 1, 2"),
        ([1, 2], {"x": "poison"}, "did you mean 'poisson'"),
        ([1, 2], {"othr": "poisson"}, "did you mean 'other'"),
        (np.arange(100_001), {"x": "categorical"}, "over 100,000 categories"),
    ],
)
def test_doubtful_cells_are_named(values, columns, message):
    with pytest.raises(tb.InputError, match=message):
        fitted(values, columns=columns)


@pytest.mark.parametrize(
    "levels", [[0, 1, 2], [-7, 0.5, 30], [2**60, 2**60 + 1, 5], list(range(0, 900, 3))]
)
def test_every_numeric_level_is_found_however_rare(levels):
    values = np.array([levels[0]] * 30_000)
    values = np.insert(values.astype(np.array(levels).dtype), 7, levels[1:])
    model = tb.Independent("categorical", prior=None).fit(values[:, None])
    assert model.levels_[0] == tuple(sorted(levels))
    assert_allclose(np.exp(model.score_samples(np.array(levels)[1:, None])), 1 / len(values))


def test_columns_and_labels_are_matched_however_they_are_spelled():
    X = pd.DataFrame(
        {
            "Door Count": ["2", "4", "5more"] * 4,
            "colour": ["Red", "Blue"] * 6,
            "new": [True, False, False] * 4,
        }
    )
    model = tb.Independent().fit(X)
    retyped = pd.DataFrame(
        {
            "extra": [1, 2],
            "NEW": ["true", "FALSE"],
            "colour": [" red", "BLUE"],
            "door_count": [2.0, 4.0],
        }
    )
    assert_allclose(model.score_samples(retyped), model.score_samples(X[:2]))
    with pytest.raises(tb.InputError, match="not here: 'colour'"):
        model.score_samples(X.drop(columns="colour"))
    with pytest.raises(tb.InputError, match="More than one column is named 'new'"):
        model.score_samples(pd.concat([X, X.new], axis=1))


def test_labels_that_differ_in_case_are_pointed_out():
    with pytest.warns(tb.DataNotice, match="'AA', 'Aa', 'aa'"):
        assert fitted(["AA", "Aa", "aa"] * 5).levels_["x"] == ("AA", "Aa", "aa")


def test_sparse_input_is_counts_unless_it_holds_measurements(rng):
    counts = rng.poisson(0.5, (N, 3))
    assert set(tb.Independent().fit(scipy.sparse.csr_array(counts)).columns_.values()) == {
        "multinomial"
    }
    stacked = scipy.sparse.csr_array(np.column_stack([rng.normal(size=N), counts > 0]))
    assert list(tb.Independent().fit(stacked).columns_.values()) == [
        "gaussian",
        *["multinomial"] * 3,
    ]


def test_masked_cells_are_missing():
    model = tb.Gaussian().fit(np.ma.masked_equal([[1.0], [3], [-999]], -999))
    assert_allclose(model.mean_, 2)


def test_whole_numbers_beside_one_hot_codes_are_measurements(rng):
    stacked = np.column_stack([np.eye(4)[rng.integers(4, size=N)], rng.integers(18, 90, N)])
    kinds = tb.Independent().fit(scipy.sparse.csr_array(stacked)).columns_
    assert list(kinds.values()) == [*["multinomial"] * 4, "gaussian"]


def test_codes_with_leading_zeros_are_labels():
    with pytest.warns(tb.DataNotice, match="'01234'"):
        assert fitted(["01234", "94110", "10001"] * 10).columns_["x"] == "categorical"


def test_dates_in_another_order_than_trainings_are_refused():
    model = fitted(["13/02/2020", "01/03/2020"])
    with pytest.raises(tb.InputError, match="training had the day first"):
        model.score_samples({"x": ["01/02/2020", "02/13/2020"], "other": [0, 0]})


def test_a_column_that_was_empty_is_not_needed():
    model = fitted([None] * 4)
    assert model.score_samples({"other": 0}) == model.score_samples({"other": 0, "x": "text"})


@pytest.mark.parametrize("usual", [1.0, np.nan])
def test_a_rare_value_in_a_long_bernoulli_column(usual):
    values = np.full(5000, usual)
    values[[1, 2]] = 1, 2
    assert list(fitted(values, columns={"x": "bernoulli"}).levels_["x"]) == [1, 2]
    values[4] = 0
    with pytest.raises(tb.InputError, match="Bernoulli but holds 0"):
        fitted(values, columns={"x": "bernoulli"})


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["09:00", "17:30"], [32_400, 63_000]),
        ([datetime.time(9), datetime.time(17, 30)], [32_400, 63_000]),
        (["0%", "100%"], [0, 1]),
        (["7%", "$5"], [0.07, 5]),
        (["0,500", "1,250"], [0.5, 1.25]),
        (["1,000", "2,000,000"], [1000, 2e6]),
    ],
)
def test_two_written_numbers_are_those_numbers(written, numbers):
    texts, plain = (np.array(own)[STEPS % 3 // 2] for own in (written, numbers))
    expected = fitted(plain).score_samples({"x": plain, "other": STEPS})
    for trained in (texts, plain):
        assert fitted(trained).columns_["x"] == "bernoulli"
        for cells in (texts, plain):
            assert_allclose(fitted(trained).score_samples({"x": cells, "other": STEPS}), expected)


def test_a_written_label_keeps_its_unit():
    model = fitted(["$5", "free"] * N)
    with pytest.warns(tb.DataNotice, match="Not seen in training"):
        model.score_samples({"x": ["€5"], "other": [0.0]})


def test_words_for_booleans_are_numbers_only_in_a_column_of_their_own():
    model = fitted(STEPS > 9, columns="gaussian")
    words, truths = ({"x": x, "other": [0, 1, 2]} for x in (["TRUE", "false", ""], [1, 0, None]))
    assert_allclose(model.score_samples(words), model.score_samples(truths))
    with pytest.raises(tb.InputError, match="'true' is not a number"):
        model.score_samples({"x": ["true", "0.3"], "other": [0, 1]})
