import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import tunbridge as tb
from tunbridge.classify.calibration import Calibration


def held_out_loss(X, y, X_test, y_test, **fit):
    return log_loss(y_test, tb.BayesClassifier().fit(X, y, **fit).predict_proba(X_test))


def test_calibration_recovers_a_known_temperature(rng):
    logits, log_prior = rng.normal(0, 2, (3, 20_000)), np.log([0.6, 0.3, 0.1])
    truth = softmax(logits + log_prior[:, None], axis=0)
    labels = tb.dist.Categorical(truth.T).sample((), rng)
    calibration = Calibration.fit(5 * logits, log_prior, labels, np.ones(20_000))
    assert (
        np.abs(softmax(calibration(5 * logits) + log_prior[:, None], axis=0) - truth).mean() < 0.005
    )


def test_copies_of_a_column_are_not_counted_again(rng):
    y = rng.integers(2, size=4000)
    sign = rng.random(4000) < np.where(y, 0.8, 0.2)
    model = tb.BayesClassifier().fit(np.tile(sign[:, None], 10), y)
    assert_allclose(
        model.predict_proba([[0] * 10, [1] * 10])[:, 1], [0.2, 0.8], atol=4.5 * np.sqrt(0.16 / 2000)
    )


def test_noise_gives_the_base_rate_even_when_rows_are_repeated(rng):
    X, y = rng.normal(size=(2400, 4)), rng.random(2400) < 0.3
    base = log_loss(y[400:], np.full(2000, y[:400].mean()))
    for repeats in (1, 10):
        loss = held_out_loss(
            X[:400].repeat(repeats, axis=0), y[:400].repeat(repeats), X[400:], y[400:]
        )
        assert loss < base + 0.02


def test_groups_are_held_out_together(rng):
    speakers = np.repeat(np.arange(240), 20)
    X = rng.normal(size=(240, 3))[speakers] + 0.05 * rng.normal(size=(4800, 3))
    y = speakers % 2  # nothing but the speaker tells the class
    split = X[:1200], y[:1200], X[1200:], y[1200:]
    assert held_out_loss(*split, groups=speakers[:1200]) < np.log(2) + 0.1 < held_out_loss(*split)


def test_a_table_of_counts_is_learned_cell_by_cell():
    cells = pd.DataFrame(
        [(a, b, y) for a in "pq" for b in "rs" for y in (0, 1)], columns=list("aby")
    )
    agree = (cells.a == "p") == (cells.b == "r")
    counts = np.where(agree == (cells.y == 1), 900, 100) + np.arange(8)
    model = tb.BayesClassifier().fit(cells[["a", "b"]], cells.y, sample_weight=counts)
    assert_allclose(model.predict_proba(cells)[:, 1], np.where(agree, 0.9, 0.1), atol=0.03)


def test_tiny_or_huge_weights_do_as_well_as_ordinary_ones(blobs, rng):
    (X, y), weights = blobs, rng.random(150)
    split = X[:150], y[:150], X[150:], y[150:]
    losses = [held_out_loss(*split, sample_weight=weights * scale) for scale in (1e-4, 1, 1e3)]
    assert np.ptp(losses) < 0.02


def test_a_linear_boundary_in_many_columns_is_nearly_optimal(rng):
    y, mixing = rng.integers(2, size=6000), rng.normal(size=(30, 30))
    white = rng.normal(size=(6000, 30))
    white[:, 0] += 2 * y - 1
    best = log_loss(y[1000:], expit(2 * white[1000:, 0]))
    X = white @ mixing
    assert held_out_loss(X[:1000], y[:1000], X[1000:], y[1000:]) < best + 0.05


def test_the_chosen_density_refits_to_the_same_model(blobs):
    model = tb.BayesClassifier().fit(*blobs)
    again = tb.BayesClassifier(model.density_).fit(*blobs)
    assert_allclose(again.class_log_likelihood(blobs[0]), model.class_log_likelihood(blobs[0]))


def test_letter(data):
    frame = tb.read_table(data / "classification/letter.csv.gz")
    y = frame.pop("class")
    assert (
        tb.BayesClassifier().fit(frame[:16_000], y[:16_000]).score(frame[16_000:], y[16_000:])
        >= 0.975
    )


def test_telco_churn_is_calibrated_where_naive_bayes_is_not(data):
    frame = tb.read_table(data / "survival/telco_churn.csv")
    X, X_test, y, y_test = train_test_split(
        frame.drop(columns="Churn"), frame.Churn == "Yes", random_state=0
    )
    with pytest.warns(tb.DataNotice, match="customerID"):
        stated = tb.BayesClassifier().fit(X, y).predict_proba(X_test)[:, 1]
    assert log_loss(y_test, stated) < 0.47
    for _, rows in pd.DataFrame({"stated": stated, "true": y_test}).groupby(
        pd.qcut(stated, 4).codes
    ):
        assert abs(rows.stated.mean() - rows.true.mean()) < 4 * np.sqrt(0.25 / len(rows))


@pytest.mark.parametrize("width", [3, 7])
def test_oversampling_a_table_of_labels_changes_little(width, rng):
    X = rng.integers(3, size=(5500, width))
    y = rng.random(5500) < expit(X[:, 0] - 1)
    split = X[:500], y[:500], X[500:], y[500:]
    for weights in (np.full(500, 5), np.where(y[:500], 4, 4 + (width > 3))):
        assert held_out_loss(*split, sample_weight=weights) < held_out_loss(*split) + 0.02


def test_a_complete_table_without_noise_is_learned():
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)), np.tile([0, 1, 1, 0], 50)
    assert tb.BayesClassifier().fit(X, y).score(X, y) == 1


def test_labels_with_many_levels_and_no_signal_do_little_harm(rng):
    y = rng.integers(2, size=6000)
    X = (
        pd.DataFrame(rng.integers(500, size=(6000, 10)))
        .astype("category")
        .assign(x=rng.normal(2 * y))
    )
    best = log_loss(y[2000:], expit(2 * X.x[2000:] - 2))
    with warnings.catch_warnings(action="ignore", category=tb.DataNotice):
        assert held_out_loss(X[:2000], y[:2000], X[2000:], y[2000:]) < best + 0.02


def test_small_samples_are_never_wildly_overconfident():
    y = np.arange(5080) % 2
    for seed in range(30):
        X = np.random.default_rng(seed).normal(2 * y).round(2)[:, None]
        best = log_loss(y[80:], expit(2 * X[80:, 0] - 2))
        assert held_out_loss(X[:80], y[:80], X[80:], y[80:]) < best + 0.12


def test_the_names_of_the_classes_do_not_matter(blobs):
    X, y = blobs
    renamed = tb.BayesClassifier().fit(X, 2 - y).predict_proba(X)[:, ::-1]
    assert_allclose(renamed, tb.BayesClassifier().fit(X, y).predict_proba(X), atol=1e-8)


def test_groups_that_are_the_classes_give_a_warning(blobs):
    with pytest.warns(tb.FitWarning, match="not calibrated"):
        tb.BayesClassifier().fit(*blobs, groups=blobs[1])
