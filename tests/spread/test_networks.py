"""However its rows are cut, a network learns what it does in memory."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import tunbridge as tb

pytestmark = pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
EDGES = [("rain", "wet"), ("wet", "slip"), ("wet", "depth"), ("depth", "flow")]


@pytest.fixture(autouse=True)
def in_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lawn(n, rng):
    rain = rng.random(n) < 0.4
    wet = rain | (rng.random(n) < 0.2)
    depth, slip = rng.normal(3 * wet), rng.random(n) < 0.1 + 0.6 * wet
    columns = {"rain": rain, "wet": wet, "slip": slip, "depth": depth, "flow": rng.normal(depth)}
    return pd.DataFrame(columns, dtype=float)


def cut(frame, ends):
    pieces = [dask.delayed(frame.iloc[a:b]) for a, b in pairwise([0, *ends, len(frame)])]
    return dd.from_delayed(pieces, frame.iloc[:0])


def assert_fits_alike(network, frame, ends, **given):
    expected, found = (clone(network).fit(own, **given) for own in (frame, cut(frame, ends)))
    assert (found.columns_, found.states_) == (expected.columns_, expected.states_)
    assert found.n_iter_ == expected.n_iter_
    for name in expected.variables_:
        assert_allclose(found.table(name), expected.table(name), rtol=0, atol=1e-11)


@pytest.mark.parametrize("ends", [[750], [3, 3, 1493], range(150, 1500, 150)], ids=str)
@pytest.mark.parametrize("late", ["slip", "flow"])
def test_em_takes_the_same_steps_where_a_partition_lacks_a_column(late, ends, rng):
    frame = lawn(1500, rng).mask(rng.random((1500, 5)) < 0.2)
    frame.loc[:750, late] = np.nan
    were_set = ["flow" if is_set else None for is_set in frame.flow > 4]
    assert_fits_alike(tb.BayesianNetwork(EDGES), frame, ends, interventions=were_set)


def test_hidden_nodes_have_the_same_starts(rng):
    frame = lawn(16_000, rng)[["depth", "flow"]]
    network = tb.BayesianNetwork([("h", "depth")], states={"h": 2}, n_init=2, max_iter=3, tol=0)
    assert_fits_alike(network, frame, [5, 15_000])


def test_columns_are_judged_by_all_their_rows(rng):
    frame, row = lawn(30_000, rng), np.arange(30_000)
    frame = frame.assign(
        number=row,
        flow=frame.flow.mask(row % 2 == 0),
        dose=np.where(row == 1, 2.5, rng.integers(3, size=30_000)),
    )
    assert_fits_alike(tb.BayesianNetwork(EDGES), frame, [15_000])


def test_rows_of_no_weight_bring_no_states(rng):
    frame, network = lawn(200, rng), tb.BayesianNetwork(EDGES)
    frame.loc[0, "rain"] = 7
    assert_fits_alike(network, frame, [1, 100], sample_weight=np.arange(200) % 3)
    with pytest.raises(tb.InputError, match="every sample_weight is zero"):
        network.fit(cut(frame, [100]), sample_weight=np.zeros(200))


def test_other_methods_gather_the_rows(rng):
    frame = lawn(500, rng)[["rain", "wet"]]
    estimand = tb.BayesianNetwork(EDGES).identify("wet", "rain")
    assert estimand.evaluate(cut(frame, [99])).equals(estimand.evaluate(frame))
    confidence = tb.BayesianNetwork().edge_confidence
    assert confidence(cut(frame, [99]), 3).equals(confidence(frame, 3))


@pytest.mark.parametrize("n_partitions", [1, 3])
def test_the_limit_on_categories(n_partitions, monkeypatch):
    monkeypatch.setattr("tunbridge.data.levels.MOST_LEVELS", 250)
    monkeypatch.setattr("tunbridge.networks.spread.ROWS_TO_INFER", 10)
    frame = pd.DataFrame({"town": [f"t{i}" for i in range(251)]})
    network = tb.BayesianNetwork([], columns={"town": "categorical"})
    network.fit(dd.from_pandas(frame[1:], npartitions=n_partitions))
    assert len(network.states_["town"]) == 250
    with pytest.raises(tb.InputError, match="'town' has over 250 categories"):
        network.fit(dd.from_pandas(frame, npartitions=n_partitions))
