"""The drawing of a network, and which of its nodes and marginals there is room for."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from tunbridge.reporting.beliefs import approximation, assignments
from tunbridge.reporting.style import Place, short, styled

if TYPE_CHECKING:
    from tunbridge.networks.results import Marginals
    from tunbridge.reporting.situation import Situation

MOST_WITH_BARS = 120
_MOST_NODES, _MOST_EDGES = 800, 2500


def network(
    net: Any,
    evidence: Any = None,
    do: Any = None,
    variables: Any = None,
    *,
    ax: Place | None = None,
) -> Any:
    """The graph, with each node's marginal distribution. Past 120 nodes, the names alone.

    Given `variables`, only they and their Markov blankets are drawn.
    """
    from tunbridge.reporting.situation import Situation  # loads scikit-learn and Numba

    situation = Situation.of(net, evidence, do)
    known = situation.variables
    asked = [known.names[v] for v in known.listed(variables)]
    shown = nodes_to_draw(situation, asked)
    if len(shown) > MOST_WITH_BARS:
        return drawing(situation, shown, None, "Name some variables to see their marginals.", ax=ax)
    return drawing(situation, shown, *situation.marginals(shown), asked, ax=ax)


def nodes_to_draw(situation: "Situation", asked: Sequence[Hashable]) -> list[Hashable]:
    """If there are too many: those nearest to `asked`, or else to the best connected."""
    names, links = situation.variables.names, situation.links
    neighbours: dict[Hashable, list[Hashable]] = {name: [] for name in names}
    for parent, child, *_ in links:
        neighbours[parent].append(child)
        neighbours[child].append(parent)
    if asked:
        near = [other for name in asked for other in neighbours[name]]
        if len(asked) < MOST_WITH_BARS:
            near += [other for name in asked for other in situation.network.markov_blanket(name)]
        ranked = list(dict.fromkeys([*asked, *near]))[: max(len(asked), MOST_WITH_BARS)]
    else:
        ranked = _breadth_first(neighbours)
    turn = {name: k for k, name in enumerate(ranked[:_MOST_NODES])}
    gained = Counter(max(turn[a], turn[b]) for a, b, *_ in links if a in turn and b in turn)
    n_edges, kept = 0, set()
    for name, k in turn.items():
        if (n_edges := n_edges + gained[k]) <= _MOST_EDGES:
            kept.add(name)
    return [name for name in names if name in kept]


def _breadth_first(neighbours: dict[Hashable, list[Hashable]]) -> list[Hashable]:
    found: dict[Hashable, None] = {}
    for start in sorted(neighbours, key=lambda name: -len(neighbours[name])):
        queue = [start]
        for name in queue:
            if name not in found:
                found[name] = None
                queue += neighbours[name]
    return list(found)


def drawing(
    situation: "Situation",
    shown: list[Hashable],
    marginals: "Marginals | None",
    remark: str = "",
    asked: Sequence[Hashable] = (),
    ax: Place | None = None,
) -> Figure:
    """A node that is not among `marginals` has its name alone."""
    from tunbridge.reporting.graph_painting import box_of, painted
    from tunbridge.reporting.layers import downhill

    places, n_nodes = {name: k for k, name in enumerate(shown)}, len(situation.variables.names)
    links = [link for link in situation.links if link.parent in places and link.child in places]
    edges = [(places[link.parent], places[link.child]) for link in links]
    notes = [f"{len(shown):,} of {n_nodes:,} nodes are drawn."] * (len(shown) < n_nodes)
    if marginals and marginals.approximate:
        notes.append(f"The marginals are {approximation(marginals.method)}.")
    for word, given in (("observed", situation.evidence), ("set", situation.do)):
        if elsewhere := {name: value for name, value in given.items() if name not in places}:
            notes.append(f"Also {word}: {short(assignments(elsewhere), 160)}.")
    if any(link.cut for link in links):
        notes.append("Dashed edges are cut by the intervention.")
    if situation.directed and not all(link.directed or link.cut for link in links):
        notes.append("The data did not determine the direction of an edge with no arrowhead.")
    given, known = situation.evidence | situation.do, dict(marginals or {})
    with styled():
        boxes = [
            box_of(n, known.get(n), situation.mark(n), given.get(n), n in asked) for n in shown
        ]
        edges = edges if situation.directed else downhill(len(shown), edges)
        return painted(boxes, edges, links, " ".join([*notes, remark]).strip(), ax)
