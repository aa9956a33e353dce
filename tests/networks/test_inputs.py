"""Tables and settings as users bring them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError

import tunbridge as tb


def test_an_array_needs_every_column_and_takes_no_labels(rng):
    X = rng.normal(size=(300, 3)).cumsum(axis=1)
    net = tb.BayesianNetwork().fit(X)
    with pytest.raises(tb.InputError, match="2 columns, but there are 3 variables"):
        net.predict(X[:, 1:], 0)
    with pytest.raises(tb.InputError, match="BayesClassifier"):
        net.fit(X, rng.integers(2, size=300))


def test_one_number_names_one_variable():
    net = tb.BayesianNetwork().add(0, ["no", "yes"], None, [0.5, 0.5])
    assert net.add(1, [0, 1], 0, np.eye(2)).edges_ == tb.BayesianNetwork({0: 1}).edges_ == [(0, 1)]
    assert tb.MarkovNetwork({0: 2}).add(0, [1, 3]).marginals()[0] == {0: 0.25, 1: 0.75}


def test_potentials_may_be_given_as_pairs(tmp_path):
    field = tb.MarkovNetwork({"a": 2, "b": 2}, [("a", [1, 3]), (["a", "b"], np.eye(2))])
    tb.save(field, tmp_path / "field.tb")
    for own in (field, tb.load(tmp_path / "field.tb")):
        assert own.marginals()["b"] == pytest.approx({0: 0.25, 1: 0.75})
    with pytest.raises(tb.InputError, match="pair of variables and a table"):
        tb.MarkovNetwork({"a": 2}, [[1, 2, 3]]).marginals()


def test_a_list_is_no_name():
    with pytest.raises(tb.InputError, match="names of nodes"):
        tb.BayesianNetwork().add(["a"], [0, 1], None, [0.5, 0.5])


@pytest.mark.parametrize(
    "states", [["a"], {"a": None}, {"a": []}, {"a": [0, 0]}, {"a": 0}], ids=str
)
def test_declared_states_are_checked(states):
    with pytest.raises(tb.InputError, match="states"):
        tb.MarkovNetwork(states).marginals()
    with pytest.raises(tb.InputError, match="states"):
        tb.BayesianNetwork(states=states).fit(pd.DataFrame({"a": [0, 1]}))


@pytest.mark.parametrize("name", ["n_iter_", "converged_", "n_parameters_"])
def test_an_unfitted_network_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(tb.BayesianNetwork(), name)


def test_the_labels_of_a_table_count(plant):
    net = tb.BayesianNetwork().add("a", ["no", "yes"], table=pd.Series({"yes": 0.9, "no": 0.1}))
    net.add("b", [0, 1], table={1: 0.3, 0: 0.7})
    net.add("c", ["x", "y"], ["a", "b"], np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]]))
    net.add("d", ["x", "y"], ["a", "b"], net.table("c").iloc[::-1, ::-1].swaplevel())
    assert (net.marginals()["a"]["yes"], net.marginals()["b"][1]) == pytest.approx((0.9, 0.3))
    assert_allclose(net.table("d"), net.table("c"))
    with pytest.raises(tb.InputError, match="labelled 'maybe', 'no'"):
        net.add("e", ["no", "yes"], table={"maybe": 0.5, "no": 0.5})


def test_a_later_batch_does_not_turn_measurements_into_states(rng):
    first, later = pd.DataFrame({"x": [0.0, 1, 2] * 9}), pd.DataFrame({"x": rng.normal(size=50)})
    with pytest.raises(tb.InputError, match="Set its kind"):
        tb.BayesianNetwork().fit(first).partial_fit(later)
    net = tb.BayesianNetwork(columns={"x": "gaussian"}).fit(first).partial_fit(later)
    assert net.marginals()["x"].mean == pytest.approx(pd.concat([first, later]).x.mean())


def test_dates_are_seconds_and_categories_keep_their_order():
    days = pd.date_range("2020", periods=200)
    ages = pd.Categorical(np.repeat(["young", "old"], 100), ["young", "old"])
    frame = pd.DataFrame({"age": ages, "day": days})
    net = tb.BayesianNetwork().fit(frame)
    assert net.states_ == {"age": ["young", "old"]}
    late = net.predict_proba(frame, "age").iloc[120]
    assert net.marginals({"day": days[120]})["age"] == pytest.approx(dict(late))
    assert late["old"] > 0.9


def test_a_column_that_one_class_never_shows_favours_no_class(rng):
    v = np.append(rng.normal(1e4, 5, 100), np.full(100, np.nan))
    X = pd.DataFrame({"u": list("ab") * 100, "v": v})
    model = tb.BayesClassifier(tb.BayesianNetwork()).fit(X, np.repeat([0, 1], 100))
    assert_allclose(np.diff(model.class_log_likelihood(X)), 0, atol=1e-9)


def test_many_patterns_of_gaps_equal_the_normals_marginals(rng):
    values = rng.normal(size=(300, 7)).cumsum(axis=1)
    net = tb.BayesianNetwork([(k, k + 1) for k in range(6)]).fit(values)
    joint, gapped = net.query(range(7)), np.where(rng.random((300, 7)) < 0.3, np.nan, values)
    gapped[:, 0] = values[:, 0]
    mean, covariance, scores, means = joint.mean, joint.covariance_matrix, [], []
    for row, seen in zip(gapped, ~np.isnan(gapped), strict=True):
        scores.append(
            stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(row[seen])
        )
        seen[3] = False
        slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen, 3])
        means.append(mean[3] + slopes @ (row - mean)[seen])
    assert_allclose(net.score_samples(gapped), scores)
    assert_allclose(net.predict(gapped, 3), means)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": [("season", "pump")], "max_parents": 1}, "for edges=None"),
        ({"states": {"seson": 3}}, "'seson', with no column"),
        ({"edges": [("h", "pump")], "states": {"h": 0}}, "whole number"),
        ({"edges": [("season", "pump")], "undirected": [("rain", "pump")]}, "among the edges"),
    ],
)
def test_settings_that_would_do_nothing(plant, settings, message):
    with pytest.raises(tb.InputError, match=message):
        tb.BayesianNetwork(**settings).fit(plant.sample(50, random_state=0))


def test_constraints_may_be_a_frame_and_odd_weights_get_a_notice(plant):
    net = tb.BayesianNetwork(required=pd.DataFrame({"from": ["pump"], "to": ["season"]}))
    with pytest.warns(tb.DataNotice, match="counts as 50"):
        net.fit(plant.sample(50, random_state=0), sample_weight=np.full(50, 50))
    assert ("pump", "season") in net.edges_


@pytest.mark.parametrize("said", [{"table": [0.5, 0.5]}, {"function": lambda: [0]}])
def test_lists_are_not_states(said):
    with pytest.raises(tb.InputError, match="text, numbers or tuples"):
        tb.BayesianNetwork().add("a", [[0], [1]], **said)
