"""Each node's statistics: counted where its family is seen, and expected where it is not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import CoMoments, Counts, Statistics
from tunbridge.networks.batches import Asked
from tunbridge.networks.factors import Factors, Normal
from tunbridge.networks.islands import Island, Solved
from tunbridge.networks.rows import Rows
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class NodeStatistics(Statistics):
    """For a discrete node, counts shaped like its table. For a continuous one, the moments of its
    inputs and itself, for each combination of its switches. A noisy-MAX has no counts."""

    log_likelihood: float
    nodes: tuple[Any, ...]

    def merge(self, other: Self) -> Self:
        nodes = tuple(a.merge(b) for a, b in zip(self.nodes, other.nodes, strict=True))
        return type(self)(self.log_likelihood + other.log_likelihood, nodes)


def _tables(network: Factors) -> dict[int, int]:
    """The one factor of each node that has just one."""
    whole = {f.owner: n for n, f in enumerate(network.factors) if f.scope[-1] == f.owner}
    chained = {f.owner for f in network.factors if f.scope[-1] != f.owner}
    return {node: number for node, number in whole.items() if node not in chained}


def counted(network: Factors, rows: Rows) -> NodeStatistics:
    """From the rows in which each node's whole family is seen, and the node was not set."""
    assert network.dag is not None
    gaps = {v: own for v in range(len(rows.sizes)) if (own := rows.gaps(v)).any()}
    tables = _tables(network)
    found: list[Statistics] = []
    for node, parents in enumerate(network.dag.parents):
        masks = [gaps[v] for v in (*parents, node) if v in gaps]
        masks += [rows.intervened[node]] if node in rows.intervened else []
        kept = ~np.any(masks, axis=0) if masks else slice(None)
        values, weights = {v: rows.columns[v][kept] for v in (*parents, node)}, rows.weights[kept]
        if node in network.normals:
            found.append(_moments(node, network.normals[node], values, weights))
        elif node in tables:
            scope, table, _ = network.factors[tables[node]]
            found.append(Counts(_totals([values[v] for v in scope], weights, table.shape)))
        else:
            found.append(Counts(np.zeros(0)))
    return NodeStatistics(0.0, tuple(found))


def expected(
    network: Factors,
    asked: Asked,
    weights: Floats,
    telling: Mapping[int, Any],
    nothing: NodeStatistics,
) -> NodeStatistics:
    """Of one batch, with a weight for each row. `telling` has the rows that count for each
    continuous node, of all batches. `nothing` is the statistics of no rows."""
    solver, answer, values = asked.ready.solver, asked.answer, asked.evidence.values
    answer.run.backward(weights)
    found = list(nothing.nodes)
    for leaf, number in enumerate([*solver.whole, *solver.sliced, *solver.settled]):
        scope, table, node = network.factors[number]
        if found[node].counts.size:
            free = tuple(v for v in scope if v not in values)
            shares = answer.run.belief(leaf, free) if free else weights
            states = values | dict(zip(free, np.indices(shares.shape, sparse=True), strict=False))
            found[node] = Counts(_totals([states[v] for v in scope], shares, table.shape))
    for number, (island, solved) in enumerate(zip(solver.islands, answer.solved, strict=True)):
        shares = solver.island_chances(answer, number)
        for node in island.nodes:
            normal, own = network.normals[node], shares * telling[node][asked.places]
            found[node] = _expected_moments(node, normal, island, solved, values, own)
    log_likelihood = np.where(weights > 0, answer.log_joint(), 0.0) @ weights
    return NodeStatistics(float(log_likelihood), tuple(found))


def _places(states: Sequence[Any], shape: tuple[int, ...], like: Floats) -> Any:
    places = 0
    for own, size in zip(states, shape, strict=True):
        places = places * size + own
    return np.broadcast_to(places, like.shape).ravel()


def _totals(states: Sequence[Any], weights: Floats, shape: tuple[int, ...]) -> Floats:
    totals = np.bincount(_places(states, shape, weights), weights.ravel(), math.prod(shape))
    return totals.reshape(shape).astype(np.float64)


def _moments(node: int, normal: Normal, values: Mapping[int, Any], weights: Floats) -> CoMoments:
    shape = normal.node.sd.shape
    places = _places([values[switch] for switch in normal.switches], shape, weights)
    columns = [np.broadcast_to(values[v], weights.shape).ravel() for v in (*normal.inputs, node)]
    members = Labels(places.astype(np.int32), np.array(weights).ravel(), math.prod(shape))
    return CoMoments.of(np.column_stack(columns), members.entries_by_component(), members.size)


def _expected_moments(
    node: int,
    normal: Normal,
    island: Island,
    solved: Solved,
    values: Mapping[int, Any],
    shares: Floats,
) -> CoMoments:
    """Those of the expected values, and the doubt about them."""
    known = island.states(values) | dict(
        zip(island.unseen, np.moveaxis(solved.means, -1, 0), strict=True)
    )
    found, family = _moments(node, normal, known, shares), (*normal.inputs, node)
    roots = np.zeros((*solved.roots.shape[:2], len(family), len(island.unseen)))
    for row, variable in enumerate(family):
        if variable in island.unseen:
            roots[:, :, row] = solved.roots[:, :, island.unseen.index(variable)]
    doubts = shares[..., None, None] * (roots @ roots.swapaxes(-1, -2))
    places = _places([known[switch] for switch in normal.switches], normal.node.sd.shape, shares)
    np.add.at(found.scatter, places, doubts.reshape(-1, len(family), len(family)))
    return found
