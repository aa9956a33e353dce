import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tunbridge as tb


def assert_same(one, other, atol=1e-9):
    for name in one.variables_:
        assert_allclose(one.table(name), other.table(name).loc[one.table(name).index], atol=atol)


def test_tables_are_counts_and_the_prior():
    frame, edges = pd.DataFrame({"a": list("xxxy"), "b": [0, 0, 1, 2]}), [("a", "b")]
    tables = [
        tb.BayesianNetwork(edges, prior).fit(frame).node("b").table for prior in (None, 1, "auto")
    ]
    assert_allclose(tables[0], [[2 / 3, 1 / 3, 0], [0, 0, 1]])
    assert_allclose(tables[1], [[3 / 6, 2 / 6, 1 / 6], [1 / 4, 1 / 4, 2 / 4]])
    assert_allclose(tables[2][0], np.array([7, 4, 1]) / 12)


def test_integer_states_are_not_positions():
    net = tb.BayesianNetwork([("X", "Y")], prior=None).fit(
        pd.DataFrame({"X": [1, 2, 3], "Y": [1, 2, 3]})
    )
    drawn = net.sample(200, random_state=0)
    assert (drawn.X == drawn.Y).all()
    assert sorted(drawn.X.unique()) == [1, 2, 3]


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_an_experts_table_is_a_prior_in_its_own_order_of_parents(binary, learn):
    net = binary(A=("", 0.5), B=("", 0.5), C=("BA", [[0.1, 0.2], [0.7, 0.9]])).set_params(prior=100)
    getattr(net, learn)(pd.DataFrame([[0, 0, 0], [1, 1, 1]], columns=list("ABC")))
    assert_allclose(net.query("C", {"A": 1, "B": 0})[1], 0.2)
    assert_allclose(net.query("C", {"A": 1, "B": 1})[1], 91 / 101)
    assert_allclose(clone(net).query("C", {"A": 1, "B": 1})[1], 0.9)


def test_gaussian_nodes_are_least_squares(plant):
    frame = plant.sample(500, random_state=0)
    net = tb.BayesianNetwork(plant.edges_, prior=None).fit(frame)
    design = np.column_stack([np.ones(500), frame.flow, frame.rain])
    slopes, squares = np.linalg.lstsq(design, frame.level)[:2]
    assert_allclose(net.table("level").iloc[0], [*slopes, np.sqrt(squares[0] / 500)])
    on = frame[frame.pump == "on"]
    assert_allclose(
        net.table("flow").loc["on"][["rain", "intercept"]], np.polyfit(on.rain, on.flow, 1)
    )


@pytest.mark.parametrize("expert", [False, True])
def test_batches_and_weights_equal_one_fit(plant, expert, rng):
    frame = plant.sample(300, random_state=0).sort_values("season")  # a state comes late
    make = lambda: clone(plant) if expert else tb.BayesianNetwork(plant.edges_)  # noqa: E731
    streamed, weights = make(), rng.integers(3, size=300)
    for rows in np.split(np.arange(300), [40, 41, 200]):
        streamed.partial_fit(frame.iloc[rows])
    assert_same(streamed, make().fit(frame))
    repeated = frame.iloc[np.arange(300).repeat(weights)]
    assert_same(make().fit(frame, sample_weight=weights), make().fit(repeated))


def test_units_offsets_and_constant_columns_change_nothing(plant, rng):
    frame = plant.sample(300, random_state=0).mask(rng.random((300, 5)) < 0.1)
    moved = frame.assign(rain=frame.rain * 1e-6, flow=frame.flow * 50 + 1.7e9, same=2.5)
    found = [
        tb.BayesianNetwork(plant.edges_, tol=1e-10).fit(own).predict_proba(own, "season")
        for own in (frame, moved)
    ]
    assert_allclose(*found, atol=1e-4)


def test_em_ends_at_a_maximum_of_the_likelihood(plant, rng):
    frame = plant.sample(400, random_state=0).mask(rng.random((400, 5)) < 0.3)
    net = tb.BayesianNetwork(plant.edges_, prior=None, tol=1e-13).fit(frame)
    assert net.converged_
    for number, node in enumerate(net.learned_.nodes):
        fields = {"table": node.table} if node.states else vars(node)
        for field in fields.keys() & {"table", "intercept", "weights", "sd"}:
            nudge = np.exp(1e-4 * rng.normal(size=fields[field].shape))
            for nudged in (fields[field] * nudge, fields[field] / nudge):
                nudged = nudged / nudged.sum(-1, keepdims=True) if node.states else nudged
                nodes = list(net.learned_.nodes)
                nodes[number] = type(node)(**vars(node) | {field: nudged})
                assert tb.BayesianNetwork(nodes=nodes).score(frame) <= net.score(frame) + 1e-12


def test_cells_that_are_missing_for_a_seen_reason_do_not_bias_the_tables(binary):
    truth = binary(A=("", 0.3), B=("A", [0.1, 0.8]))
    frame = truth.sample(20_000, random_state=0)
    frame["A"] = frame.A.mask((frame.B == 1) & (np.arange(20_000) % 4 > 0))
    assert_same(truth, tb.BayesianNetwork(truth.edges_).fit(frame), atol=0.025)


def test_a_hidden_node_makes_a_latent_class_model(binary):
    truth = binary(h=("", 0.4), **{name: ("h", [0.15, 0.85]) for name in "abcde"})
    frame = truth.sample(3000, random_state=0).drop(columns="h")
    net = tb.BayesianNetwork(truth.edges_, states={"h": 2}).fit(frame)
    assert_allclose(net.score(frame), tb.Mixture(2, tol=1e-9).fit(frame).score(frame), atol=1e-5)
    with pytest.raises(tb.InputError, match="Declare a hidden node"):
        tb.BayesianNetwork(truth.edges_).fit(frame)


def test_a_hidden_node_over_a_continuous_one_makes_a_mixture(rng):
    frame = pd.DataFrame({"x": rng.normal(rng.choice([-2, 3], 500), 1)})
    net = tb.BayesianNetwork([("h", "x")], None, states={"h": 2}).fit(frame)
    peer = tb.GaussianMixture(2, prior=None, tol=1e-10).fit(frame)
    assert_allclose(net.score(frame), peer.score(frame), atol=1e-6)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_row_says_nothing_of_the_node_that_was_set_in_it(binary, gaps):
    truth = binary(A=("", 0.3), B=("A", [0.1, 0.8]), C=("B", [0.2, 0.6]))
    frame = pd.concat([truth.sample(8000, random_state=0), truth.sample(8000, None, {"B": 1}, 1)])
    frame["A"] = frame.A.mask(gaps & (np.arange(16_000) % 3 == 0))
    for interventions in ([None] * 8000 + ["B"] * 8000, {"B": np.arange(16_000) >= 8000}):
        assert_same(truth, tb.BayesianNetwork(truth.edges_).fit(frame, interventions), atol=0.04)


def test_do_refuses_a_direction_that_the_data_did_not_determine(binary):
    truth = binary(
        a=("", 0.5), b=("a", [0.1, 0.8]), c=("", 0.5), d=("bc", [[0.1, 0.5], [0.5, 0.95]])
    )
    frame = truth.sample(5000, random_state=0)
    net = tb.BayesianNetwork().fit(frame)
    assert [set(edge) for edge in net.cpdag_.undirected] == [{"a", "b"}]
    assert_allclose(net.query("d", do={"b": 1})[1], 0.725, atol=0.03)
    with pytest.raises(tb.InputError, match=r"edge between '[ab]' and '[ab]'"):
        net.query("b", do={"a": 1})
    told = tb.BayesianNetwork(required=[("a", "b")]).fit(frame)
    assert_allclose(told.query("b", do={"a": 1})[1], 0.8, atol=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": [("rain", "flow"), ("flow", "rain")]}, "cycle: "),
        ({"edges": [("rain", "pump")]}, "parent 'rain' must be too"),
        ({"edges": ["rain", "flow"]}, "pairs"),
        ({"edges": [], "states": {"pump": ["on"]}}, "'off' in 'pump'"),
        ({"edges": [], "prior": "flat"}, "prior, unless"),
        ({"columns": {"rain": "poisson"}}, "categorical or gaussian"),
    ],
)
def test_a_failed_fit_is_named_and_leaves_the_old_network(plant, settings, message):
    frame = plant.sample(50, random_state=0)
    net = tb.BayesianNetwork(plant.edges_).fit(frame)
    before = net.score(frame)
    with pytest.raises(tb.InputError, match=message):
        net.set_params(**settings).fit(frame)
    assert net.score(frame) == before


def test_a_network_is_a_class_density(plant, rng):
    frame = plant.sample(900, random_state=0)
    X, y = frame.drop(columns="season"), frame.season
    edges = [edge for edge in plant.edges_ if "season" not in edge]
    classifier = tb.BayesClassifier(tb.BayesianNetwork(edges)).fit(X, y)
    own = tb.BayesianNetwork(edges).fit(X[y == "dry"])
    X = X.mask(rng.random(X.shape) < 0.2)
    assert_allclose(classifier.class_log_likelihood(X)[:, 1], own.score_samples(X), atol=1e-9)
    assert (classifier.predict(X) == plant.predict(X, "season")).mean() > 0.93
    drawn, labels = classifier.sample(300, 0)
    assert (plant.predict(drawn, "season") == labels).mean() > 0.7
    assert classifier.explain(X[:3]).shape == (3, 4)


def test_networks_come_back_with_the_same_bits(plant, tmp_path):
    frame = plant.sample(100, random_state=0)
    plant.add("alarm", [False, True], ["season", "pump"], noisy_or=[0.123456789012, 0.5])
    markov = tb.MarkovNetwork({"pump": ["off", "on"]}).add(["pump"], [1, 0.123456789012])
    learned = tb.BayesianNetwork().fit(frame)
    classifier = tb.BayesClassifier(tb.BayesianNetwork()).fit(frame, np.arange(100) % 2)
    for model in (plant, markov, classifier, learned):
        scores = model.score_samples(frame)
        tb.save(model, tmp_path / "model.tb")
        for copy in (pickle.loads(pickle.dumps(model)), tb.load(tmp_path / "model.tb")):
            assert_array_equal(copy.score_samples(frame), scores)
    assert copy.cpdag_ == learned.cpdag_
    assert_same(copy.partial_fit(frame), learned.partial_fit(frame), atol=0)


def test_em_ends_alike_with_a_plan_for_each_pattern_of_gaps(plant, rng, monkeypatch):
    frame = plant.sample(200, random_state=0).mask(rng.random((200, 5)) < 0.2)
    expected = tb.BayesianNetwork(plant.edges_, tol=1e-12).fit(frame)
    monkeypatch.setattr("tunbridge.networks.batches._WORK_OF_A_PLAN", 0)
    assert_same(expected, clone(expected).fit(frame), atol=1e-7)


def test_an_empty_categorical_column_needs_its_states():
    rows, settings = {"a": list("pqp"), "b": [None] * 3}, {"columns": "categorical"}
    with pytest.raises(tb.InputError, match=r"The edges name 'b'.*states="):
        tb.BayesianNetwork([("a", "b")], **settings).fit(rows)
    assert tb.BayesianNetwork(**settings).fit(rows).columns_ == {"a": "categorical"}
