"""Adjustment sets, as the separators of an undirected graph.

A set is valid if it holds nothing that descends from a causal path, and d-separates treatments from
outcomes once the first edge of each causal path is gone. The minimal ones lie among the ancestors
of both, where d-separation is plain separation in the moral graph.
"""

from collections.abc import Collection

from tunbridge.networks.causal.roles import require_one_role_each
from tunbridge.networks.causal.separators import Separators
from tunbridge.networks.graph import Dag, reached


def adjustment_sets(
    dag: Dag,
    treatments: Collection[int],
    outcomes: Collection[int],
    latent: Collection[int],
    most: int,
) -> list[tuple[int, ...]]:
    """Minimal valid sets, smallest first: `[()]` if none is needed, and `[]` if none is valid."""
    require_one_role_each(dag, outcomes, treatments, latent)
    causes, effects = frozenset(treatments), frozenset(outcomes)
    on_causal_paths = (dag.descendants(causes) & dag.ancestors(effects, cut=causes)) - causes
    parents = [
        [parent for parent in own if parent not in causes or node not in on_causal_paths]
        for node, own in enumerate(dag.parents)
    ]
    relevant = reached(parents, causes | effects)
    allowed = relevant - causes - effects - dag.descendants(on_causal_paths) - set(latent)

    # A hub for each family marries its parents with a linear number of links.
    links: list[list[int]] = [[] for _ in parents]
    for node in sorted(relevant):
        family = [node, *parents[node]]
        for member in family:
            links[member].append(len(links))
        links.append(family)
    return Separators(links, causes, effects, frozenset(allowed)).smallest(most)
