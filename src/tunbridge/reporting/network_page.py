"""What the page about a Bayesian or Markov network holds."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from tunbridge.networks.bayesian import BayesianNetwork
from tunbridge.networks.results import Marginals
from tunbridge.reporting import beliefs
from tunbridge.reporting.edges import CONFIDENCE, edge_rows
from tunbridge.reporting.grid import Grid
from tunbridge.reporting.network import MOST_WITH_BARS, drawing, nodes_to_draw
from tunbridge.reporting.situation import Network, Situation
from tunbridge.reporting.style import data_url
from tunbridge.runtime.errors import InputError

_MOST_NODES, _MOST_EDGES, _MOST_STATES = 800, 1200, 12
_MOST_TABLES, _MOST_ROWS, _MOST_COLUMNS = 150, 32, 10
_WIDEST_SHRUNK = 15  # inches; a wider drawing scrolls, or it could not be read


class Findings(NamedTuple):
    """What is already known, beyond the network itself."""

    asked: Sequence[Hashable] = ()
    marginals: Marginals | None = None
    answer: Grid | None = None
    confidence: Any = None
    remarks: Sequence[str] = ()


def of(
    network: Network, X: Any = None, evidence: Any = None, do: Any = None, confidence: Any = None
) -> dict[str, Any]:
    remarks = [] if X is None else [f"Mean log probability of the rows: {network.score(X):.4f}."]
    findings = Findings(confidence=confidence, remarks=remarks)
    return contents(Situation.of(network, evidence, do), findings)


def contents(situation: Situation, findings: Findings) -> dict[str, Any]:
    asked, marginals, why = list(findings.asked), findings.marginals, ""
    names = list(situation.variables.names)
    shown = nodes_to_draw(situation, asked if len(names) > MOST_WITH_BARS else ())
    if marginals is None or (asked and not marginals.approximate):
        try:
            found, why = situation.marginals(shown if asked else names)
        except InputError as error:  # the effect on some other node may be undetermined
            if not (asked or findings.answer):
                raise
            found, why = Marginals(), str(error)
        marginals, why = (found, why) if marginals is None or found else (marginals, "")
    figure = drawing(
        situation, shown, marginals if len(shown) <= MOST_WITH_BARS else None, "", asked
    )
    edges, lacking = edge_rows(situation, findings.confidence)
    listed = [name for name in asked or names if name in marginals]
    tables, n_tables = _tables(situation, shown if asked else names)
    return {
        "situation": situation,
        "findings": findings,
        "evidence": beliefs.assignments(situation.evidence),
        "do": beliefs.assignments(situation.do),
        "approximation": marginals.approximate and beliefs.approximation(marginals.method),
        "why": why,
        "drawing": data_url(figure),
        "wide": figure.get_figwidth() > _WIDEST_SHRUNK,
        "marginals": [(name, _rows_of(marginals[name])) for name in listed[:_MOST_NODES]],
        "n_marginals": len(listed),
        "edges": edges[:_MOST_EDGES],
        "n_edges": len(edges),
        "lacking": lacking[:_MOST_EDGES],
        "confidence": findings.confidence is not None and CONFIDENCE,
        "tables": tables,
        "n_tables": n_tables,
    }


def _rows_of(marginal: Any) -> list[tuple[Any, str, float]]:
    if isinstance(marginal, dict):
        return [(s, f"{p:.4g}", p) for s, p in beliefs.likeliest(marginal, _MOST_STATES)]
    mean, sd = beliefs.in_digits(**beliefs.moments(marginal))
    return [("mean", mean, 0.0), ("sd", sd, 0.0)]


def _tables(situation: Situation, names: list[Hashable]) -> tuple[list[Grid], int]:
    """Those of modest size, and how many there are in all."""
    network, wanted = situation.network, set(names)
    if not situation.has_tables:
        return [], 0
    if isinstance(network, BayesianNetwork):
        modest = [name for name in names if _is_modest(network.node(name))]
        return [_grid(str(n), network.table(n)) for n in modest[:_MOST_TABLES]], len(names)
    own = [p for p in network.potentials if p.variables and wanted.issuperset(p.variables)]
    grids = []
    for potential in [p for p in own if p.table.size <= _MOST_ROWS][:_MOST_TABLES]:
        states = [network.states_[name] for name in potential.variables]
        index = pd.MultiIndex.from_product(states, names=potential.variables)
        frame = pd.DataFrame({"potential": potential.table.ravel()}, index)
        grids.append(_grid(", ".join(map(str, potential.variables)), frame))
    return grids, len(own)


def _is_modest(node: Any) -> bool:
    n_columns = len(node.states) or len(node.inputs)
    return math.prod(filter(None, node.parent_sizes)) <= _MOST_ROWS and n_columns <= _MOST_COLUMNS


def _grid(title: str, frame: pd.DataFrame) -> Grid:
    parents = [name for name in frame.index.names if name is not None]
    labels = frame.index.to_frame().astype(object).to_numpy()[:, : len(parents)].tolist()
    cells = [[f"{number:.4g}" for number in row] for row in frame.to_numpy()]
    rows = [left + right for left, right in zip(labels, cells, strict=True)]
    return Grid(title, [*parents, *frame.columns], len(parents), rows)
