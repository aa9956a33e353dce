"""From rows to a graph, and to how sure each of its edges is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tunbridge.networks.graph import Dag, Edge
from tunbridge.networks.rows import Rows
from tunbridge.networks.structure import exact
from tunbridge.networks.structure.constraints import Constraints, Rules
from tunbridge.networks.structure.experiments import (
    is_settled_by_experiment,
    require_no_continuous_cause,
)
from tunbridge.networks.structure.merging import merged
from tunbridge.networks.structure.order import order_search
from tunbridge.networks.structure.orientation import essential_graph
from tunbridge.networks.structure.pc import pc_search
from tunbridge.networks.structure.scores import Score
from tunbridge.networks.structure.sets import NodeSet, dag_of
from tunbridge.networks.structure.tabu import tabu_search
from tunbridge.networks.structure.trees import tree_search, with_class_edges
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each

METHODS = ("auto", "order", "tabu", "pc", "chow-liu", "tan", "exact")


@dataclass(frozen=True)
class Structure:
    dag: Dag
    undirected: frozenset[Edge]
    """Those of `dag.edges` whose direction neither the data nor the constraints determine."""


class _Problem:
    """Nodes are numbered in the order of their names, so that ties go by name."""

    def __init__(self, rows: Rows, method: str, constraints: Constraints, alpha: float) -> None:
        self._method, self._alpha = method, alpha
        self._names = names = rows.names
        self._columns = sorted(range(len(names)), key=lambda i: (str(names[i]), repr(names[i])))
        self._places = np.argsort(self._columns).tolist()
        self.rows = merged(rows, self._columns)
        require_no_continuous_cause(self.rows)
        self._known = known = constraints.renumbered(self._places)
        self._constraints = with_class_edges(self.rows, known) if method == "tan" else known

    def _search(self, score: Score, seed: int, step_done: Callable[[], None]) -> list[NodeSet]:
        rules, method = score.rules, self._method
        if not rules.allowed.any():
            return rules.required
        if method == "exact" or (method == "auto" and exact.is_cheap(rules)):
            return exact.exact_search(score, step_done)
        if method == "pc":
            return pc_search(score, self._alpha, step_done)
        if method == "chow-liu":
            return tree_search(score, beside=0)
        if method == "tan" and rules.target is not None:
            return tree_search(score, beside=1 << rules.target)
        if method == "tabu":
            return tabu_search(score, step_done)
        return order_search(score, seed, step_done)

    def solve(self, rows: Rows, seed: int, step_done: Callable[[], None]) -> Structure:
        rules = Rules(rows, self._constraints)
        if self._method == "exact":
            exact.require_feasible(rules)
        found = dag_of(rows.names, self._search(Score(rows, rules), seed, step_done))

        @functools.cache
        def is_settled(parent: int, child: int) -> bool:
            is_known = (parent, child) in self._known.required
            is_known |= (child, parent) in self._known.forbidden
            return is_known or is_settled_by_experiment(rows, found, parent, child)

        # The kinds of the nodes and the shape of TAN force directions too, but are no evidence.
        doubtful = essential_graph(found, is_settled).open_edges()
        undirected = {(self._columns[a], self._columns[b]) for a, b in doubtful}
        graph = essential_graph(found, lambda a, b: not rules.allowed[a, b] or is_settled(a, b))
        graph.extend()
        parents = (sorted(graph.parents[place]) for place in self._places)
        dag = Dag(self._names, tuple(tuple(self._columns[p] for p in own) for own in parents))
        return Structure(dag, frozenset(undirected.intersection(dag.edges)))


def learn_structure(
    rows: Rows,
    method: str,
    constraints: Constraints,
    seed: int,
    step_done: Callable[[], None],
    alpha: float,
) -> Structure:
    problem = _Problem(rows, method, constraints, alpha)
    return problem.solve(problem.rows, seed, step_done)


def edge_confidence(
    rows: Rows,
    method: str,
    constraints: Constraints,
    seed: int,
    n_resamples: int,
    step_done: Callable[[], None],
    alpha: float,
) -> Floats:
    """The share of bootstrap graphs with i -> j, an undirected edge counting half each way.

    `step_done` is called once for each resample.
    """
    problem = _Problem(rows, method, constraints, alpha)
    weights, shares = problem.rows.weights, np.zeros((len(rows.names), len(rows.names)))

    def resampled(number: int) -> Structure:
        rng = np.random.default_rng([seed, number])
        drawn = rng.multinomial(round(weights.sum()), weights / weights.sum())
        sample = replace(problem.rows, weights=drawn.astype(np.float64)).take(drawn > 0)
        return problem.solve(sample, int(rng.integers(2**31)), lambda: None)

    def tally(structure: Structure) -> None:
        for edge in structure.dag.edges:
            turned = (edge in structure.undirected) / 2
            shares[edge] += 1 - turned
            shares[edge[::-1]] += turned
        step_done()

    for_each(resampled, range(n_resamples), tally)
    return shares / n_resamples
