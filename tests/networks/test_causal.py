"""Independence, adjustment and identification, held to enumeration and to NetworkX."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge.networks.causal import undetermined_edge
from tunbridge.networks.graph import Dag

FRONT_DOOR = [("u", "x"), ("u", "y"), ("x", "m"), ("m", "y")]


def graph_of(model):
    graph = nx.DiGraph(model.net.edges_)
    graph.add_nodes_from(model.names)
    return graph


def subsets(items):
    return [set(s) for k in range(len(items) + 1) for s in itertools.combinations(items, k)]


def effect(model, outcomes, treatments, given=()):
    """By enumeration, with axes for the treatments, the given variables and the outcomes."""
    settings = itertools.product(*(model.states[model.names.index(name)] for name in treatments))
    joints = np.array(
        [
            model.marginal([*given, *outcomes], do=dict(zip(treatments, states, strict=True)))
            for states in settings
        ]
    )
    return joints / joints.sum(axis=tuple(range(-len(outcomes), 0)), keepdims=True)


def with_tables(edges, rng):
    graph, net = nx.DiGraph(edges), tb.BayesianNetwork()
    for name in nx.topological_sort(graph):
        parents = list(graph.predecessors(name))
        net.add(name, [0, 1], parents, rng.dirichlet([2, 2], (2,) * len(parents)))
    return net


@pytest.mark.parametrize("seed", range(10))
def test_separation_and_blankets_equal_networkx(enumerated, seed):
    model = enumerated(seed, n_nodes=8)
    graph = graph_of(model)
    for _ in range(60):
        names = model.rng.permutation(model.names).tolist()
        a, b, given = names[: model.rng.integers(1, 3)], names[2], names[3 : model.rng.integers(9)]
        assert model.net.d_separated(a, b, given) == nx.is_d_separator(graph, {*a}, b, {*given})
    for name in model.names:
        assert set(model.net.markov_blanket(name)) == set(nx.moral_graph(graph)[name])


@pytest.mark.parametrize("seed", range(30))
def test_adjustment_sets_are_the_least_that_give_the_effect(enumerated, seed):
    model = enumerated(seed, sizes=(2,))
    x, y = sorted(model.rng.choice(model.names[2:], 2, replace=False).tolist())
    latent = model.names[: seed % 2]

    def gives_the_effect(covariates):
        joint = model.marginal([x, y, *covariates]).reshape(2, 2, -1)
        adjusted = joint / joint.sum(axis=1, keepdims=True) @ joint.sum(axis=(0, 1))
        return np.allclose(adjusted, effect(model, [y], [x]), rtol=0, atol=1e-13)

    valid = list(filter(gives_the_effect, subsets(set(model.names) - {x, y, *latent})))
    least = [sorted(own) for own in valid if not any(other < own for other in valid)]
    found = model.net.adjustment_sets(y, x, latent, most=100)
    assert sorted(map(sorted, found)) == sorted(least)
    assert list(map(len, found)) == sorted(map(len, found))


def confounded(rng, n_seen=6, n_latent=4):
    """Edges among `n_seen` variables, and latent common causes of pairs of them."""
    seen = [f"v{i}" for i in range(n_seen)]
    edges = [(a, b) for a, b in itertools.combinations(seen, 2) if rng.random() < 0.3]
    edges += itertools.pairwise(seen)
    pairs = {f"u{i}": rng.choice(seen, 2, replace=False).tolist() for i in range(n_latent)}
    return seen, pairs, {*edges, *((u, v) for u, pair in pairs.items() for v in pair)}


def test_estimands_equal_the_effect_in_the_model_with_its_latents(rng):
    n_found = n_with_ratios = 0
    for _ in range(150):
        seen, pairs, edges = confounded(rng, n_latent=rng.integers(2, 5))
        net, names = with_tables(sorted(edges), rng), rng.permutation(seen).tolist()
        outcomes, do = names[: rng.integers(1, 3)], names[2 : rng.integers(3, 5)]
        given = names[4 : rng.integers(4, 6)]
        try:
            estimand = net.identify(outcomes, do, list(pairs), given)
        except tb.NotIdentifiable:
            continue
        n_found, n_with_ratios = n_found + 1, n_with_ratios + ("/" in str(estimand))
        assert set(estimand.variables) <= set(seen)
        found = estimand.evaluate().to_numpy().reshape(-1, 2 ** len(outcomes))
        for states, row in zip(np.ndindex((2,) * len(do + given)), found, strict=True):
            setting = dict(zip(do, states, strict=False))
            evidence = dict(zip(given, states[len(do) :], strict=True))
            assert_allclose(row, net.query(outcomes, evidence, setting), atol=1e-12)
    assert n_found > 40
    assert n_with_ratios > 3


def test_refusals_follow_tian_and_pearls_criterion(rng):
    """The effect of x on all else is identifiable unless latents link x to one of its children."""
    verdicts = set()
    for _ in range(100):
        seen, pairs, edges = confounded(rng, n_latent=3)
        x, linked = seen[rng.integers(5)], nx.Graph(list(pairs.values()))
        district = nx.node_connected_component(linked, x) if x in linked else ()
        expected = not any((x, other) in edges for other in district)
        try:
            tb.BayesianNetwork(sorted(edges)).identify(set(seen) - {x}, x, list(pairs))
        except tb.NotIdentifiable:
            assert not expected
        else:
            assert expected
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_the_bow_has_no_estimand():
    bow = tb.BayesianNetwork([("u", "x"), ("u", "y"), ("x", "y")])
    with pytest.raises(tb.NotIdentifiable, match=r"'x' on 'y' is not identifiable.*latent 'u'"):
        bow.identify("y", do=["x"], latent=["u"])
    assert bow.adjustment_sets("y", "x", latent="u") == []
    assert str(bow.identify("y", do="x")) == "Σ[u] P(u) P(y | x, u)"


def test_the_front_door_prints_and_is_evaluated_on_rows(rng):
    net = with_tables(FRONT_DOOR, rng)
    estimand = tb.BayesianNetwork(FRONT_DOOR).identify("y", do=["x"], latent=["u"])
    assert repr(estimand) == "P(y | do(x)) = Σ[m] P(m | x) Σ[x'] P(x') P(y | m, x')"
    assert r"\sum_{m} P(m \mid x)" in estimand._repr_latex_()

    rows = net.sample(200_000, random_state=0).drop(columns="u")
    fewest = rows.value_counts(["x", "m"]).min()
    for x in (0, 1):
        found = estimand.evaluate(rows)[x]
        assert_allclose(found, net.query("y", do={"x": x}), atol=4.5 * 0.5 / np.sqrt(fewest))
    with pytest.raises(tb.InputError, match="a frame of observed rows"):
        estimand.evaluate()


def test_an_estimand_names_the_stratum_that_the_rows_lack():
    estimand = tb.BayesianNetwork([("z", "x"), ("z", "y"), ("x", "y")]).identify("y", "x")
    rows = pd.DataFrame({"z": list("aabb"), "x": [0, 1, 0, 0], "y": [0, 1, 1, 0]})
    with pytest.raises(tb.InputError, match=r"'y' given z='b', x=1"):
        estimand.evaluate(rows)
    with pytest.raises(tb.InputError, match="'y' is continuous"):
        estimand.evaluate(rows.assign(y=[0.1, 0.2, 0.3, 0.4]))
    with pytest.raises(tb.InputError, match="no column 'z'"):
        estimand.evaluate(rows.drop(columns="z"))


def test_an_estimand_takes_blanks_for_gaps():
    estimand = tb.BayesianNetwork([("x", "y")]).identify("y", "x")
    rows = pd.DataFrame({"x": ["b", "b", "b", "a", " "], "y": ["no", "", "yes", "yes", "no"]})
    assert estimand.evaluate(rows).tolist() == [0, 1, 0.5, 0.5]


def test_a_name_stays_text_in_latex():
    latex = tb.BayesianNetwork([("a$<b>", r"\c_")]).identify(r"\c_", "a$<b>")._repr_latex_()
    assert "<" not in latex
    assert r"\backslash\text{c}\_" in latex
    assert latex.replace(r"\$", "").count("$") == 2


def test_a_variable_has_one_role():
    with pytest.raises(tb.InputError, match="'x' cannot be both a treatment and latent"):
        tb.BayesianNetwork(FRONT_DOOR).identify("y", "x", latent="x")


@pytest.mark.parametrize("seed", range(25))
def test_do_is_answered_only_where_all_equivalent_graphs_agree(enumerated, equivalents, seed):
    model = enumerated(seed, n_nodes=5, sizes=(2,))
    dag = Dag(tuple(model.names), tuple(tuple(scope[:-1]) for scope, _ in model.families))
    graphs, joint = equivalents(dag.edges), model.joint()
    undirected = [edge for edge in dag.edges if not all(edge in edges for edges in graphs)]

    def answer(edges, do, asked, given):
        product = np.ones_like(joint)
        for node in set(range(5)) - set(do):
            others = set(range(5)) - {node, *(a for a, b in edges if b == node)}
            family = joint.sum(axis=tuple(others), keepdims=True)
            product = product * family / family.sum(axis=node, keepdims=True)
        kept = product.sum(axis=tuple(set(range(5)) - {*do, asked, *given}), keepdims=True)
        return kept / kept.sum(axis=asked, keepdims=True)

    for asked, *rest in itertools.permutations(range(5), 3):
        for do, given in ((rest[:1], []), (rest, []), (rest[:1], rest[1:])):
            answers = [answer(edges, do, asked, given) for edges in graphs]
            agree = np.ptp(answers, axis=0).max() < 1e-12
            edge = undetermined_edge(dag, undirected, do, [asked], given)
            assert agree if edge is None else edge in undirected
            assert given or agree == (edge is None)
