"""Parameters for a known graph: by counting, or by EM where cells are missing or nodes hidden."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.densities.em import Climb, climb
from tunbridge.densities.family import placed
from tunbridge.dist.statistics import CoMoments, Counts
from tunbridge.networks.batches import Asked, Batches
from tunbridge.networks.counting import NodeStatistics, counted, expected
from tunbridge.networks.engine import Engine
from tunbridge.networks.evidence import impossible
from tunbridge.networks.factors import Factors, Variables
from tunbridge.networks.graph import Dag
from tunbridge.networks.nodes import GaussianNode, Node, TableNode, require_table_size
from tunbridge.networks.parameters import Priors
from tunbridge.networks.rows import Rows
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

Nodes = tuple[Node, ...]
_STEPS_TO_COMPARE_STARTS = 25
_VALUES_FOR_STARTS = 4096


def flat_nodes(variables: Variables, dag: Dag) -> Nodes:
    """Nodes for a graph, with parameters that say nothing."""
    found: list[Node] = []
    for name, states, numbers in zip(variables.names, variables.states, dag.parents, strict=True):
        switches = tuple(variables.names[p] for p in numbers if variables.states[p])
        inputs = tuple(variables.names[p] for p in numbers if not variables.states[p])
        shape = tuple(len(variables.states[p]) for p in numbers if variables.states[p])
        require_table_size(repr(name), (*shape, len(states) or (len(inputs) + 1) ** 2))
        if states and inputs:
            raise InputError(
                f"{name!r} is discrete, so its parent {inputs[0]!r} must be too. Bin that column, "
                f"pass columns={{{inputs[0]!r}: 'categorical'}}, or reverse the edge."
            )
        if states:
            found.append(
                TableNode(name, states, switches, np.full((*shape, len(states)), 1 / len(states)))
            )
        else:
            weights = np.zeros((*shape, len(inputs)))
            found.append(
                GaussianNode(name, switches, inputs, np.zeros(shape), weights, np.ones(shape))
            )
    return tuple(found)


def widened(statistics: NodeStatistics, old: Factors, new: Variables) -> NodeStatistics:
    """The statistics, once some variables have gained states."""
    assert old.dag is not None
    places = [
        np.array([new.place(v, s) for s in states], int)
        for v, states in enumerate(old.variables.states)
    ]

    def spread(array: Floats, variables: Sequence[int]) -> Floats:
        for axis, v in enumerate(variables):
            array = placed(array.swapaxes(0, axis), places[v], len(new.states[v])).swapaxes(0, axis)
        return np.ascontiguousarray(array)

    def of_node(node: int, own: Counts | CoMoments, parents: tuple[int, ...]) -> Any:
        if isinstance(own, Counts):
            return Counts(spread(own.counts, (*parents, node)))
        switches, shape = old.normals[node].switches, old.normals[node].node.sd.shape
        return own.map(
            lambda a: spread(a.reshape(shape + a.shape[1:]), switches).reshape(-1, *a.shape[1:])
        )

    each = enumerate(zip(statistics.nodes, old.dag.parents, strict=True))
    return replace(statistics, nodes=tuple(of_node(node, *rest) for node, rest in each))


@dataclass(frozen=True)
class Learner:
    first: Nodes
    """The experts' nodes, or flat ones."""
    priors: Priors
    rows: Rows
    variances: Floats
    """Of each continuous variable, to give the least sd its units."""
    memory_limit: float
    step_done: Callable[[], None]

    @cached_property
    def _network(self) -> Factors:
        return Factors.of_nodes(self.first)

    def estimate(self, statistics: NodeStatistics, priors: Priors | None = None) -> Nodes:
        each = zip(self.first, statistics.nodes, self.variances.tolist(), strict=True)
        return tuple((priors or self.priors).estimate(*own) for own in each)

    def learn(
        self,
        earlier: NodeStatistics | None,
        max_iter: int,
        tol: float,
        n_init: int,
        rng: np.random.Generator,
    ) -> Climb[Nodes]:
        """`earlier` are the statistics of rows that came before."""
        rows, network = self.rows, self._network
        seen, has_gaps = rows.fold(
            lambda own: (counted(network, own), bool(_gapped(own).any())),
            lambda a, b: (a[0].merge(b[0]), a[1] or b[1]),
        )
        seen = seen if earlier is None else seen.merge(earlier)
        if not has_gaps:
            return Climb(self.estimate(seen), seen, 1, True)

        em = _EM(self, earlier)
        start = self.estimate(seen, replace(self.priors, strength=None))
        hidden = set(compress(rows.names, never_seen(rows)))
        hidden &= {parent for node in self.first for parent in node.parents}
        if hidden and not self.priors.from_experts and earlier is None:
            starts = self._shaken(start, hidden, rng)
            n_steps = min(max_iter, _STEPS_TO_COMPARE_STARTS)
            runs = [em.run(own, n_steps, tol / 100) for own in islice(starts, n_init)]
            start = max(runs, key=lambda run: run.statistics.log_likelihood).model
        return em.run(start, max_iter, tol)

    def _shaken(self, nodes: Nodes, hidden: set[Any], rng: np.random.Generator) -> Iterator[Nodes]:
        """Random parameters about hidden nodes, whose states would otherwise stay alike."""
        near = [v for v, node in enumerate(nodes) if hidden & {node.name, *node.parents}]
        values = {v: _some_values(self.rows, v) for v in near if not nodes[v].states}
        while True:
            shaken = list(nodes)
            for v in sorted(near, key=lambda v: str(nodes[v].name)):
                if isinstance(node := nodes[v], TableNode):
                    table = rng.dirichlet(np.full(len(node.states), 2.0), node.parent_sizes)
                    shaken[v] = replace(node, table=table)
                elif isinstance(node, GaussianNode):
                    intercept = np.quantile(values[v], rng.uniform(0.05, 0.95, node.sd.shape))
                    sd = np.full(node.sd.shape, np.sqrt(self.variances[v]))
                    shaken[v] = replace(node, intercept=intercept, sd=sd)
            yield tuple(shaken)


def _some_values(rows: Rows, variable: int) -> Floats:
    """Distinct ones, chosen by their hashes, so that neither order nor partitions have a say."""

    def thinned(*parts: Floats) -> Floats:
        distinct = pd.unique(np.concatenate(parts))
        return distinct[pd.util.hash_array(distinct).argsort()[:_VALUES_FOR_STARTS]]

    return rows.fold(lambda own: thinned(own.columns[variable][~own.gaps(variable)]), thinned)


def never_seen(rows: Rows) -> Any:
    """For each variable, whether it is missing in every row."""
    variables = range(len(rows.sizes))
    return rows.fold(lambda own: np.array([own.gaps(v).all() for v in variables]), operator.and_)


def _gapped(rows: Rows) -> Any:
    return np.any([rows.gaps(variable) for variable in range(len(rows.sizes))], axis=0)


def _telling_rows(network: Factors, rows: Rows) -> dict[int, Any]:
    """For each continuous node, the rows that show it, or a descendant that listens to it."""
    assert network.dag is not None
    found: dict[int, Any] = {}
    for node in reversed(network.normals):  # children first
        below = (found[v] & ~rows.intervened.get(v, np.False_) for v in network.dag.children[node])
        found[node] = reduce(operator.or_, below, ~rows.gaps(node))
    return found


class _EM:
    def __init__(self, learner: Learner, earlier: NodeStatistics | None) -> None:
        self._learner, self._earlier = learner, earlier and replace(earlier, log_likelihood=0.0)
        self._weight = learner.rows.fold(lambda own: own.weights.sum(), operator.add)
        unseen = learner.rows.fold(lambda own: never_seen(own.take(_gapped(own))), operator.and_)
        seen = tuple(np.flatnonzero(~unseen).tolist())
        self._prepared = partial(_Expectation, learner.first, learner.memory_limit, seen)
        if type(learner.rows) is Rows:  # rows that stay here keep their plans from step to step
            self._prepared = cache(self._prepared)  # type: ignore[assignment]

    def run(self, start: Nodes, max_iter: int, tol: float) -> Climb[Nodes]:
        learner = self._learner
        steps = self._expect, learner.estimate
        return climb(start, *steps, max_iter, tol, learner.step_done, NodeStatistics.pushed)

    def _expect(self, nodes: Nodes) -> tuple[float, NodeStatistics]:
        prepared = self._prepared
        total = self._learner.rows.fold(
            lambda own: prepared(own).under(nodes), NodeStatistics.merge
        )
        total = total if self._earlier is None else total.merge(self._earlier)
        return total.log_likelihood / self._weight, total


class _Expectation:
    """Only the rows with gaps need inference. The others' statistics never change.

    What a row adds must not depend on the rows beside it, or partitions would change EM's path.
    It counts for each discrete node at or above those `seen` in any row with gaps, and for each
    continuous node at or above one of its own values.
    """

    def __init__(
        self, first: Nodes, memory_limit: float, seen: tuple[int, ...], rows: Rows
    ) -> None:
        network, has_gaps = Factors.of_nodes(first), _gapped(rows)
        self._gapped, self._whole = rows.take(has_gaps), rows.take(~has_gaps)
        self._telling = _telling_rows(network, self._gapped)
        engine = Engine(network, memory_limit)
        discrete = tuple(sorted(network.relevant(seen).difference(network.normals)))
        self._batches = Batches(engine, self._gapped, "counts", discrete)
        self._scoring = Batches(engine, self._whole, "joint", ())
        self._settled = counted(network, self._whole)
        self._nothing = counted(network, rows.take(slice(0)))

    def under(self, nodes: Nodes) -> NodeStatistics:
        network, totals = Factors.of_nodes(nodes), [self._settled]

        def of_batch(asked: Asked) -> NodeStatistics:
            weights = self._gapped.weights[asked.places]
            weights[asked.n_rows :] = 0.0
            if not (asked.answer.log_joint() > -np.inf).all():
                raise impossible("Under the given tables, a row with missing cells")
            return expected(network, asked, weights, self._telling, self._nothing)

        def score(asked: Asked) -> float:
            weights = self._whole.weights[asked.places[: asked.n_rows]]
            return float(asked.answer.log_joint()[: asked.n_rows] @ weights)

        self._batches.each(
            of_batch, lambda found: totals.append(totals.pop().merge(found)), network
        )
        scores: list[float] = []
        self._scoring.each(score, scores.append, network)
        return replace(totals[0], log_likelihood=totals[0].log_likelihood + sum(scores))
