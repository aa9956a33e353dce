"""Bayesian networks as components, one for each class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.encoding import encode
from tunbridge.data.schema import Schema
from tunbridge.data.source import read
from tunbridge.data.table import Table
from tunbridge.densities.family import ALL, Components, Fit
from tunbridge.networks.batches import Batches
from tunbridge.networks.engine import Engine
from tunbridge.networks.evidence import Evidence
from tunbridge.networks.factors import Factors
from tunbridge.networks.frames import frame_of, rows_of, source_of
from tunbridge.networks.nodes import Node, n_parameters
from tunbridge.networks.sampling import sample
from tunbridge.runtime.kernel import Floats, Ints


@dataclass(frozen=True, eq=False)
class Networks(Components):
    """All have the same variables."""

    networks: tuple[tuple[Node, ...], ...]
    memory_limit: float

    @cached_property
    def engines(self) -> list[Engine]:
        return [Engine(Factors.of_nodes(nodes), self.memory_limit) for nodes in self.networks]

    @property
    def size(self) -> int:
        return len(self.networks)

    @property
    def n_parameters(self) -> int:
        return sum(n_parameters(node) for nodes in self.networks for node in nodes)

    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        if block.schema.parts[0].columns.size and np.isinf(block.parts[0]).any():
            # The caller names the cell.
            return np.full((len(self.networks[chosen]), block.n_rows), np.nan)
        rows = rows_of(self.engines[0].network.variables, source_of(block), np.ones(block.n_rows))
        each = (Batches(engine, rows, "joint", ()).log_joints(1) for engine in self.engines[chosen])
        return np.hstack(list(each)).T.copy()

    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        variables = self.engines[0].network.variables
        counts = np.bincount(which, minlength=self.size)
        order = which.argsort(kind="stable").argsort()
        drawn = [sample(e, Evidence(), n, rng) for e, n in zip(self.engines, counts, strict=True)]
        columns = {
            v: np.concatenate([d[v] for d in drawn])[order] for v in range(len(variables.names))
        }
        frame = frame_of(variables, columns).reindex(columns=map(schema.name, range(schema.width)))
        return encode(read(frame), schema, "BayesianNetwork").take(slice(None))


@dataclass(frozen=True, eq=False)
class NetworkFit(Fit):
    """It has no family or statistics."""

    family: Any
    components: Networks

    def validate(self) -> None:
        each = (engine.network.variables for engine in self.components.engines)
        if len({(variables.names, variables.states) for variables in each}) != 1:
            raise ValueError("its networks differ in their variables")

    def spliced(self, added: Self | None, order: Ints) -> "NetworkFit":
        networks = self.components.networks + (added.components.networks if added else ())
        chosen = replace(self.components, networks=tuple(networks[k] for k in order))
        return replace(self, components=chosen)
