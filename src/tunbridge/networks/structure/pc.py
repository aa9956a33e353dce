"""PC-stable (Colombo and Maathuis): remove the edges that tests of independence explain away."""

import functools
import math
from collections.abc import Callable
from itertools import combinations, islice

import numpy as np

from tunbridge.networks.graph import Edge
from tunbridge.networks.structure.orientation import PartialDag
from tunbridge.networks.structure.scores import Score
from tunbridge.networks.structure.sets import Families, Flags, NodeSet, dag_of, members, node_set
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel

_MOST_SETS = 5_000  # of one size, about one node
_SETS_AT_ONCE = 32


def _p_values(score: Score, families: Families, asked: Flags) -> Floats:
    found, discrete = score.p_values(families, asked), score.rules.discrete
    if not score.intervened:
        return found
    # Setting a node hides only the edge into it, so the other direction is tested too.
    rows, slots = asked.nonzero()
    children, nodes, held = families.take(rows)
    is_other = np.arange(nodes.shape[1]) == slots[:, None]
    turned = Families(nodes[is_other], np.where(is_other, children[:, None], nodes), held)
    can_turn = ~discrete[turned.children] | discrete[turned.nodes].all(1, where=held | is_other)
    is_set = np.isin([children, turned.children], members(score.intervened)).any(axis=0)
    tested = score.p_values(turned, is_other & (can_turn & is_set)[:, None])
    found[asked] = np.fmin(found[asked], tested[is_other])
    return found


def _testable(score: Score, node: int, around: NodeSet) -> list[int]:
    """A discrete node has only discrete parents, so only those can screen it off."""
    discrete = score.rules.discrete
    return [other for other in members(around) if discrete[other] or not discrete[node]]


def _separated(
    score: Score, adjacent: list[NodeSet], size: int, alpha: float, node: int
) -> dict[int, NodeSet]:
    """The neighbours that some `size` others screen off from the node, and those others."""
    rules, around = score.rules, _testable(score, node, adjacent[node])
    kept = rules.required[node] | node_set(rules.required_dag.children[node])
    waiting = np.array([not kept >> other & 1 for other in around], bool)
    found: dict[int, NodeSet] = {}
    sets = combinations(range(len(around)), size)
    is_feasible = math.comb(len(around), size) <= _MOST_SETS
    while is_feasible and waiting.any() and (batch := list(islice(sets, _SETS_AT_ONCE))):
        nodes = np.tile(np.array(around, np.int32), (len(batch), 1))
        held = np.zeros(nodes.shape, bool)
        np.put_along_axis(held, np.array(batch, int), True, axis=1)
        asked = waiting & ~held
        families = Families(np.full(len(batch), node, np.int32), nodes, held)
        p_values = _p_values(score, families, asked)
        # A pair that cannot be tested at all has no edge; a set too large to test is passed by.
        apart = p_values > alpha if size else asked & ~(p_values <= alpha)
        for slot in np.flatnonzero(apart.any(axis=0)):
            found[around[slot]] = node_set(nodes[0, held[apart[:, slot].argmax()]])
            waiting[slot] = False
    return found


def _skeleton(
    score: Score, alpha: float, step_done: Callable[[], None]
) -> tuple[list[NodeSet], dict[Edge, NodeSet]]:
    rules = score.rules
    possible = rules.allowed | rules.allowed.T
    for edge in rules.required_dag.edges:
        possible[edge] = possible[edge[::-1]] = True
    adjacent = [node_set(np.flatnonzero(row)) for row in possible]
    separators: dict[Edge, NodeSet] = {}
    for size in range(rules.most_parents + 1):
        if all(own.bit_count() <= size for own in adjacent):
            break
        test = functools.partial(_separated, score, adjacent, size, alpha)
        for node, found in enumerate(in_parallel(test, range(len(rules)))):
            for other, given in found.items():
                adjacent[node] &= ~(1 << other)
                adjacent[other] &= ~(1 << node)
                separators.setdefault((min(node, other), max(node, other)), given)
        step_done()
    return adjacent, separators


def _collider_strength(score: Score, a: int, middle: int, b: int, given: NodeSet) -> float:
    """How much more the ends depend on each other once the middle is known."""
    child, other = (b, a) if score.rules.discrete[a] else (a, b)
    families = Families.of([child] * 2, [given | 1 << middle, given], len(score.rules))
    known, unknown = score.gains(families, families.nodes == other)[:, other].tolist()
    return known - unknown


def _directed(score: Score, adjacent: list[NodeSet], separators: dict[Edge, NodeSet]) -> PartialDag:
    """Constraints first, then colliders from the clearest down, passing over any that conflict."""
    rules = score.rules
    graph = PartialDag(len(rules), ((a, b) for a, own in enumerate(adjacent) for b in members(own)))
    for edge in rules.required_dag.edges:
        graph.direct(*edge)
    for a, b in graph.open_edges():
        if not rules.allowed[a, b] and graph.can_direct(a, b):
            graph.direct(a, b)

    colliders = []
    for middle, around in enumerate(graph.adjacent):
        for a, b in graph.unshielded(around):
            given = separators.get((a, b))
            if given is None or given >> middle & 1 or not graph.open[middle] & {a, b}:
                continue
            if rules.allowed[middle, [a, b]].all():
                given = node_set(_testable(score, middle, given))
                strength = np.nan_to_num(_collider_strength(score, a, middle, b, given), posinf=0)
                colliders.append((-round(max(strength, -1e9), 3), middle, a, b))
    for _, middle, a, b in sorted(colliders):
        ends = [end for end in (a, b) if end not in graph.parents[middle]]
        if all(graph.can_direct(end, middle) for end in ends):
            for end in ends:
                graph.direct(end, middle)
    graph.propagate()
    graph.extend()
    return graph


def _lawful_parents(score: Score, proposed: list[list[int]]) -> list[NodeSet]:
    """As many as the rules allow, the strongest first."""
    families = score.families(score.rules.required)
    offered = score.families([*map(node_set, proposed)])
    while (fitting := score.rules.candidates(families) & offered.held).any():
        gains = np.nan_to_num(score.rounded(score.gains(families, fitting)))
        best = np.where(fitting, gains, -np.inf).argmax(axis=1, keepdims=True)
        families.held[fitting & (families.nodes == best)] = True
    return [node_set(own.nonzero()[0]) for own in families.held]


def _turn_by_interventions(score: Score, parents: list[NodeSet]) -> None:
    """Move among graphs with the same independences, to the one that best fits interventions."""
    best, best_total = list(parents), score.total(parents)
    waiting, seen = [best], {tuple(best)}
    while waiting and len(seen) < _MOST_SETS:
        current = waiting.pop(0)
        for parent, child in dag_of(score.rules.names, current).edges:
            is_covered = current[child] == current[parent] | 1 << parent
            if not (is_covered and score.rules.allowed[parent, child]):
                continue
            turned = list(current)
            turned[child], turned[parent] = current[parent], current[parent] | 1 << child
            if tuple(turned) not in seen:
                seen.add(tuple(turned))
                waiting.append(turned)
                if (total := score.total(turned)) > best_total + score.tolerance:
                    best, best_total, waiting, seen = turned, total, [turned], {tuple(turned)}
                    break
    parents[:] = best


def pc_search(score: Score, alpha: float, step_done: Callable[[], None]) -> list[NodeSet]:
    graph = _directed(score, *_skeleton(score, alpha, step_done))
    parents = _lawful_parents(score, graph.parents)
    if score.intervened:
        _turn_by_interventions(score, parents)
    return parents
