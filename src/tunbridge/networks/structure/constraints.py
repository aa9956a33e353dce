"""What is known of a graph before its data are seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tunbridge.networks.graph import Edge
from tunbridge.networks.nodes import MOST_AXES, MOST_TABLE_CELLS, require_table_size
from tunbridge.networks.rows import Rows
from tunbridge.networks.structure.sets import Families, Flags, NodeSet, dag_of
from tunbridge.runtime.errors import InputError, quoted

_MOST_NODES = 5000


@dataclass(frozen=True)
class Constraints:
    required: frozenset[Edge] = frozenset()
    forbidden: frozenset[Edge] = frozenset()
    max_parents: int | None = None
    target: int | None = None
    """The class, for TAN."""

    def renumbered(self, places: Sequence[int]) -> "Constraints":
        required, forbidden = (
            frozenset((places[parent], places[child]) for parent, child in edges)
            for edges in (self.required, self.forbidden)
        )
        target = None if self.target is None else places[self.target]
        return Constraints(required, forbidden, self.max_parents, target)


class Rules:
    """The families that the constraints, the kinds of the nodes and the limits on tables allow."""

    def __init__(self, rows: Rows, constraints: Constraints) -> None:
        self.names, self.target = rows.names, constraints.target
        if len(self.names) > _MOST_NODES:
            raise InputError(
                f"Edges are learned among at most {_MOST_NODES:,} variables; there are "
                f"{len(self.names):,}."
            )
        self.discrete = np.array(rows.sizes) > 0
        self._widths = np.maximum(rows.sizes, 1.0)
        self.most_parents = MOST_AXES - 1
        if constraints.max_parents is not None:
            self.most_parents = min(constraints.max_parents, self.most_parents)

        self.allowed = self.discrete | ~self.discrete[:, None]
        """Children by parents."""
        self._refuse(
            (edge for edge in constraints.required if not self.allowed[edge[::-1]]),
            "Bin the parent, since a discrete variable cannot have a continuous parent",
        )
        self._refuse(constraints.required & constraints.forbidden, "Both required and forbidden")
        np.fill_diagonal(self.allowed, False)
        for parent, child in constraints.forbidden:
            self.allowed[child, parent] = False

        self.required: list[NodeSet] = [0] * len(self.names)
        self._is_required = np.zeros_like(self.allowed)
        for parent, child in constraints.required:
            self._is_required[child, parent] = True
            self.required[child] |= 1 << parent
            self.allowed[parent, child] = False
        self.required_dag = dag_of(self.names, self.required)
        for child, parents in enumerate(self.required_dag.parents):
            if len(parents) > self.most_parents:
                self._refuse(
                    ((parent, child) for parent in parents),
                    f"More parents are required than the {self.most_parents} allowed",
                )
            shape = tuple(int(self._widths[node]) for node in (*parents, child))
            require_table_size(repr(self.names[child]), shape)

        idle = [node for node in range(len(self.names)) if _is_constant(rows, node)]
        self.allowed[idle, :] = self.allowed[:, idle] = False

    def __len__(self) -> int:
        return len(self.names)

    def _refuse(self, edges: Iterable[Edge], reason: str) -> None:
        if named := [f"{self.names[a]} -> {self.names[b]}" for a, b in sorted(edges)]:
            raise InputError(f"{reason}: {quoted(named)}.")

    def candidates(self, families: Families) -> Flags:
        """The nodes that could each join their row's parents."""
        children, nodes, held = families
        widths = self._widths.take(nodes)
        cells = widths.prod(axis=1, where=held) * self._widths[children]
        room = np.where(held.sum(axis=1) < self.most_parents, MOST_TABLE_CELLS / cells, 0)
        return self.allowed[children[:, None], nodes] & ~held & (widths <= room[:, None])

    def optional(self, families: Families) -> Flags:
        """The parents that are not required."""
        return families.held & ~self._is_required[families.children[:, None], families.nodes]


def _is_constant(rows: Rows, node: int) -> bool:
    seen = rows.columns[node][~rows.gaps(node)]
    return not len(seen) or bool(seen.min() == seen.max())
