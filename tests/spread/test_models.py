"""On a real cluster, or on Dask's threads, each fit equals the one in memory."""

import gc
import os
import signal
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tunbridge as tb
from tunbridge.runtime.partitions import DaskPartitions

pytestmark = pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")


@pytest.fixture
def rows(rng):
    """Sorted by class, so that no partition is like the whole."""
    y = np.sort(rng.integers(3, size=9000))
    X = 2 * rng.normal(size=(3, 4))[y] + rng.normal(size=(9000, 4))
    X[rng.random(X.shape) < 0.01] = np.nan
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        tb.NaiveBayes(),
        tb.BayesClassifier(),
        tb.BayesClassifier(tb.Gaussian()),
        tb.BayesClassifier(tb.GaussianMixture(2, "diag", max_iter=5, tol=0)),
        tb.AODE(),
        tb.GaussianMixture(3),
        tb.GaussianMixture(covariance="diag", method="variational"),
    ],
    ids=repr,
)
def test_arrays(model, rows, client):
    X, y = rows
    expected, spread = clone(model).fit(X, y), da.from_array(X, ((2000, 0, 4500, 2500), (1, 3)))
    found = clone(model).fit(spread, da.from_array(y, 1700))
    lazy = found.predict_proba(spread)
    assert lazy.shape == expected.predict_proba(X).shape
    assert_allclose(lazy.compute(), expected.predict_proba(X), atol=1e-7)
    assert_allclose(found.score(spread, y), expected.score(X, y))


@pytest.mark.parametrize(
    "model", [tb.NaiveBayes(), tb.AODE(), tb.Mixture(2), tb.Histogram()], ids=repr
)
def test_what_the_sample_lacks_is_found_in_the_partitions(model, mixed, rng, monkeypatch):
    monkeypatch.setattr("tunbridge.data.spread.ROWS_TO_INFER", 60)
    X, y = (
        mixed[0].assign(number=range(240), flag=0.0, level=5, late=np.nan, half=0),
        pd.Series(mixed[1]),
    )
    X.loc[101, ["colour", "note", "flag", "level", "late"]] = (
        "mauve",
        "a rare word or two",
        1,
        6,
        2.5,
    )
    X.loc[[1, 201], "level"], X.loc[120:, "half"], y[203] = 7, 1, "maybe"
    weights = rng.integers(3, size=240) * (np.arange(240) >= 40)
    weights[[101, 201, 203]] = 1
    for own in (None, weights):
        X = X if own is None else X.drop(columns="number")
        expected, spread = (
            clone(model).fit(X, y, sample_weight=own),
            dd.from_pandas(X, npartitions=6),
        )
        found = clone(model).fit(spread, dd.from_pandas(y, npartitions=4), sample_weight=own)
        assert (found.columns_, found.levels_) == (expected.columns_, expected.levels_)
        assert_allclose(found.score_samples(spread).compute(), expected.score_samples(X))


def test_alarms_groups_and_a_model_that_changes_later(rows):
    X, y = rows
    spread, groups = da.from_array(X, (2000, 4)), np.arange(9000) % 7
    model = tb.BayesClassifier().fit(spread, y, groups)
    expected = tb.BayesClassifier().fit(X, y, groups)
    lazy = model.is_outlier(spread)
    model.fit(X[::-1], y)
    assert_array_equal(lazy.compute(), expected.is_outlier(X))


def test_very_many_rows_are_sampled_from_thinned_keys(rows, monkeypatch):
    monkeypatch.setattr("tunbridge.densities.seeding._MOST_SENT", 6000)
    X = rows[0] + 4 * rows[1][:, None]
    found = tb.GaussianMixture(3).fit(da.from_array(X, (2000, 4)))
    assert_allclose(found.score(X), tb.GaussianMixture(3).fit(X).score(X), atol=1e-5)


def test_a_bad_cell_is_named(rows, client):
    X, y = rows
    X[4321, 2] = np.inf
    with pytest.raises(tb.InputError, match="In partition 2: Column 2, row 321: inf"):
        tb.NaiveBayes().fit(da.from_array(X, (2000, 4)), y)
    with pytest.raises(tb.InputError, match="X has 9000 rows, but y has 8999"):
        tb.NaiveBayes().fit(da.from_array(X, (2000, 4)), y[1:])


def test_a_killed_worker_changes_nothing(rows, client, tmp_path, monkeypatch):
    X, marker = rows[0], tmp_path / "killed"
    model, steps = tb.GaussianMixture(3, max_iter=12, tol=0), []
    spread = da.from_array(X, (1000, 4)) * 1.0
    expected = clone(model).fit(spread)
    expect = tb.densities.mixing.MixtureFamily.expected

    def with_a_death(family, training, current):
        steps.append(training.table.n_rows)
        if steps.count(9000) == 5 and not marker.exists():
            marker.write_text(str(pid := min(client.run(os.getpid).values())))
            os.kill(pid, signal.SIGKILL)
        return expect(family, training, current)

    monkeypatch.setattr(tb.densities.mixing.MixtureFamily, "expected", with_a_death)
    found = model.fit(spread)
    assert marker.exists()
    assert_array_equal(found.means_, expected.means_)


@pytest.fixture
def chain():
    truth = tb.HMM.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], tb.dist.Normal([0, 3], 1))
    return truth.sample(6000, random_state=0)[0]


def test_sequences_are_never_split(chain, client):
    lengths, spread = np.uint32([1000, 10, 2490, 500, 2000]), da.from_array(chain, 1400)
    expected, found = (tb.HMM(2).fit(own, lengths=lengths) for own in (chain, spread))
    assert_allclose(found.transition_, expected.transition_, atol=1e-9)
    assert_array_equal(found.predict(spread, lengths).compute(), expected.predict(chain, lengths))
    assert_allclose(found.score(spread), expected.score(chain))


@pytest.mark.parametrize(("n_steps", "share"), [(6000, 1), (40_000, 1), (40_000, 0.1)])
def test_known_states(n_steps, share, rng):
    states = (rng.random(n_steps) < 0.1).cumsum() % 2
    X, lengths = rng.normal(3 * states)[:, None], [n_steps // 8] * 8
    y = np.where(rng.random(n_steps) < share, np.array(["low", "high"], object)[states], None)
    expected = tb.HMM().fit(X, y, lengths)
    found = tb.HMM().fit(da.from_array(X, 2500), da.from_array(y, 3500), lengths)
    assert_array_equal(found.states_, ["high", "low"])
    assert_allclose(found.transition_, expected.transition_, atol=1e-9)
    assert_allclose(found.emission_.mean, expected.emission_.mean, atol=1e-6)
    assert_allclose(found.emission_.variance, expected.emission_.variance, rtol=1e-4)


@pytest.mark.parametrize("form", ["stack", "series", "in memory", "all gaps"])
def test_known_states_stay_in_their_partitions(form, chain):
    stack, y = chain.reshape(30, 200, 1), np.where(np.arange(6000) % 7, np.nan, chain > 1.5)
    y[: 6000 if form == "all gaps" else 2000] = np.nan
    given = {
        "series": dd.from_pandas(pd.Series(y).astype("Int64"), npartitions=7),
        "in memory": list(y.reshape(30, 200)),
    }.get(form, da.from_array(y.reshape(30, 200), (4, 50)))
    found = tb.HMM(2).fit(da.from_array(stack, (7, 200, 1)), given)
    assert_allclose(found.transition_, tb.HMM(2).fit(stack, y).transition_, atol=1e-8)
    with pytest.raises(tb.InputError, match="6000 rows, but y has 5999"):
        tb.HMM(2).fit(da.from_array(stack, 7), da.from_array(y[1:], 1000))


def test_sequences_as_a_stack_and_as_a_frame(chain):
    stack, weights = chain.reshape(30, 200, 1), np.arange(30) % 3 + 1
    expected = tb.HMM(2).fit(stack, sample_weight=weights)
    found = tb.HMM(2).fit(da.from_array(stack, (7, 200, 1)), sample_weight=weights)
    assert_allclose(
        found.smooth(da.from_array(stack, 11)).compute(), expected.smooth(stack), atol=1e-8
    )
    frame = pd.DataFrame({"t": np.arange(6000) % 200, "sign": np.where(chain > 1.5, "up", "down")})
    frame.loc[5999, "sign"] = "flat"
    expected, found = (
        tb.HMM(2, max_iter=9, tol=0).fit(own, lengths=[200] * 30)
        for own in (frame, dd.from_pandas(frame, npartitions=4))
    )
    assert_allclose(found.emission_.probs, expected.emission_.probs, atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_network_parameters(gaps, rng, client):
    rain = rng.choice(["no", "yes"], 3000)
    frame = pd.DataFrame({"rain": rain, "wet": (rain == "yes") | (rng.random(3000) < 0.2)})
    frame = frame.assign(
        wet=frame.wet.map({True: "wet", False: "dry"}), depth=rng.normal(3 * frame.wet)
    )
    frame = frame.mask(rng.random(frame.shape) < gaps)
    frame.loc[2998, "rain"] = "hail"
    network, spread = (
        tb.BayesianNetwork([("rain", "wet"), ("wet", "depth")]),
        dd.from_pandas(frame, npartitions=3),
    )
    expected, found = (clone(network).fit(own) for own in (frame, spread))
    for name in frame:
        pd.testing.assert_frame_equal(found.table(name), expected.table(name))
    pd.testing.assert_frame_equal(
        found.predict_proba(spread, "rain").compute(),
        expected.predict_proba(frame, "rain"),
        check_column_type=False,
    )


def test_online_topics_of_a_sorted_corpus(rng, client, monkeypatch):
    monkeypatch.setattr("tunbridge.topics.online.YOUNG_TOKENS", 4000)
    themes = np.arange(60).reshape(3, 20).astype(str)
    texts = pd.Series(["w" + " w".join(rng.choice(themes[row // 200], 10)) for row in range(600)])
    expected, spread = tb.LDA(3, method="online").fit(texts), dd.from_pandas(texts, npartitions=4)
    found = tb.LDA(3, method="online").fit(spread)
    assert_allclose(found.transform(spread).compute(), expected.transform(texts), atol=1e-5)
    assert_allclose(found.weights_, 1 / 3, atol=0.02)
    assert found.fit_.n_documents == 600


def test_a_committee(rng, client):
    X = rng.normal(size=(500, 2))
    y, model = np.sin(X[:, 0]) + 0.1 * rng.normal(size=500), tb.CommitteeMachine(expert_size=100)
    expected = clone(model).fit(X, y).predict(X, return_std=True)
    spread = da.from_array(X, (200, 2))
    found = model.fit(spread, da.from_array(y, 200)).predict(spread, return_std=True)
    assert_allclose(da.compute(*found), expected, atol=1e-9)


def test_chains_simulations_and_trials_run_on_the_executor(client):
    def model(y):
        tb.observe("y", tb.dist.Normal(tb.sample("mean", tb.dist.Normal(0, 3)), 1), y)

    jobs = [
        lambda **where: tb.infer(model, (np.arange(3.0),), **where).extend(10)["mean"],
        lambda **where: tb.abc(
            lambda p, rng: rng.normal(p["a"]),
            {"a": tb.dist.Normal()},
            1,
            budget=600,
            random_state=0,
            **where,
        )["a"],
        lambda **where: (
            tb.minimize(
                lambda p: p["x"] ** 2,
                {"x": tb.Real(-1, 2)},
                11,
                batch_size=3,
                random_state=0,
                **where,
            ).value
        ),
    ]
    for job in jobs:
        assert_array_equal(job(executor=client.get_executor()), job())


def test_a_partition_is_freed_as_soon_as_its_task_ends():
    seen = []

    def count_alive(piece):
        seen.append(weakref.ref(piece))
        return sum(own() is not None for own in seen)

    pieces = DaskPartitions([dask.delayed(np.zeros)(k) for k in range(20)])
    gc.disable()
    try:
        with dask.config.set(scheduler="sync"):
            assert max(pieces.each(count_alive)) <= 2
    finally:
        gc.enable()


@pytest.fixture
def tied(rng):
    """Sorting by `k` leaves the order of most rows open."""
    y = rng.integers(2, size=2000)
    return pd.DataFrame({"x": rng.normal(6 * y), "k": rng.integers(40, size=2000), "y": y})


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(
    "moved",
    [
        lambda frame: frame.sort_values("k"),
        lambda frame: frame.set_index("k"),
        lambda frame: frame.shuffle("k"),
        lambda frame: frame.merge(frame[["x"]], on="x"),
        lambda frame: frame.drop_duplicates().persist(),
    ],
)
def test_shuffled_rows_keep_their_classes(moved, on_cluster, tied, request):
    if on_cluster:
        request.getfixturevalue("client")
    frame, expected = moved(dd.from_pandas(tied, 6)), tb.NaiveBayes().fit(tied[["x"]], tied.y)
    found = tb.NaiveBayes().fit(frame[["x"]], frame.y)
    assert_allclose(found.predict_proba(tied[["x"]]), expected.predict_proba(tied[["x"]]))
    assert found.score(frame[["x"]], frame.y) == expected.score(tied[["x"]], tied.y)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_a_shuffle_of_no_fixed_order_is_refused(method, tied, client):
    frame = dd.from_pandas(tied, 6).shuffle("k", shuffle_method=method)
    for X in (frame[["x"]], frame[["x"]].to_dask_array()):
        with pytest.raises(tb.InputError, match="persist"):
            tb.NaiveBayes().fit(X, frame.y)


def test_scores_and_reports_take_frames(tied, tmp_path):
    frame, model = dd.from_pandas(tied, 3), tb.GPRegressor().fit(tied[["y"]][:50], tied.x[:50])
    assert_allclose(model.score(frame[["y"]], frame.x), model.score(tied[["y"]], tied.x))
    classifier = tb.NaiveBayes().fit(tied[["x"]], tied.y)
    for name, rows in (("spread", frame), ("whole", tied)):
        tb.report(classifier, tmp_path / name, rows[["x"]], rows.y)
    assert (tmp_path / "spread").read_text() == (tmp_path / "whole").read_text()


@pytest.mark.parametrize(
    "model",
    [
        tb.ProbitRegression(),
        tb.GPClassifier(optimize=False),
        tb.AveragedRegression(),
        tb.ModelAverage([("a", tb.NaiveBayes()), ("b", tb.ProbitRegression())], "stacking"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_that_gather_keep_shuffled_rows_beside_their_targets(model, tied):
    tied = tied[:400]
    frame = dd.from_pandas(tied, 6).sort_values("k")
    model = clone(model).fit(frame[["x"]], frame.y)
    expected = model.score(tied[["x"]], tied.y)
    assert expected > 0.8
    assert_allclose([model.score(frame[["x"]], frame.y) for _ in range(3)], expected)


@pytest.mark.parametrize("known_sizes", [True, False])
def test_a_stack_with_empty_partitions(known_sizes, chain):
    stack, keep = chain.reshape(30, 200, 1), np.arange(30) // 5 % 2 == 1
    spread = da.from_array(stack, (5, 200, 1))[da.from_array(keep, 5)]
    spread = spread.compute_chunk_sizes() if known_sizes else spread
    expected, found = (tb.HMM(2).fit(own) for own in (stack[keep], spread))
    assert_array_equal(found.predict(spread).compute(), expected.predict(stack[keep]))
    assert_allclose(found.smooth(spread).compute(), expected.smooth(stack[keep]), atol=1e-8)


def test_a_frame_that_dask_sorted_beside_classes_that_it_did_not(rows, rng):
    X = pd.DataFrame(rows[0], rng.permutation(9000), list("abcd"))
    y = pd.Series(rows[1], X.index)
    model = tb.NaiveBayes().fit(dd.from_pandas(X, npartitions=3, sort=False), y)
    assert_allclose(model.predict_proba(X), tb.NaiveBayes().fit(X, y).predict_proba(X), atol=1e-9)
    network, resorted = tb.BayesianNetwork([("a", "b")]), dd.from_pandas(X, npartitions=3)
    for call in (
        model.fit,
        model.score,
        tb.HMM().fit,
        lambda X, y: network.fit(X, sample_weight=y),
    ):
        with pytest.raises(tb.InputError, match=r"different orders.*sort=False"):
            call(resorted, y)
