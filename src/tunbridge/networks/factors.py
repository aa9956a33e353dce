"""A network as numbered variables and the factors over them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from tunbridge.data.matching import LevelIndex
from tunbridge.networks.graph import Dag
from tunbridge.networks.nodes import (
    MOST_NODES,
    GaussianNode,
    Node,
    NoisyMaxNode,
    Potential,
    require_distinct,
)
from tunbridge.runtime.errors import InputError, quoted, suggestion
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

NO_NODE = -1


class Factor(NamedTuple):
    """In a directed network, the last of `scope` given the others, as part of the node `owner`."""

    scope: tuple[int, ...]
    table: Floats
    owner: int


class Normal(NamedTuple):
    """A continuous node, with its parents as numbers."""

    switches: tuple[int, ...]
    inputs: tuple[int, ...]
    node: GaussianNode


@dataclass(frozen=True, eq=False)
class Variables:
    names: tuple[Hashable, ...]
    states: tuple[tuple[Any, ...], ...]
    """A continuous variable has none."""

    def __post_init__(self) -> None:
        require_distinct("The names of the variables", self.names)
        if len(self.names) > MOST_NODES:
            raise InputError(
                f"There are {len(self.names):,} variables; the limit is {MOST_NODES:,}."
            )

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.names)}

    def number(self, name: Any) -> int:
        try:
            return self.numbers[name]
        except (KeyError, TypeError):
            raise InputError(
                f"There is no variable {name!r}; {suggestion(name, self.names)}"
            ) from None

    def listed(self, names: Any) -> tuple[int, ...]:
        """The numbers of one name, of several, or of None."""
        is_one = isinstance(names, tuple) and names in self.numbers
        return tuple(map(self.number, [names] if is_one else several(names)))

    @cached_property
    def _places(self) -> dict[int, tuple[dict[Any, int], LevelIndex]]:
        return {}

    def find(
        self, variable: int, values: Sequence[Any], learning: bool = False
    ) -> list[int | None]:
        """Their places among its states, but for case and type if need be. A blank is -1."""
        if variable not in self._places:
            states = self.states[variable]
            self._places[variable] = {own: i for i, own in enumerate(states)}, LevelIndex(states)
        exact, loose = self._places[variable]
        places = [exact.get(value) if isinstance(value, Hashable) else None for value in values]
        if None not in places:
            return places
        each = zip(places, loose.codes(values, learning), strict=True)
        return [code - 1 if place is None and code >= 0 else place for place, code in each]

    def place(self, variable: int, state: Any) -> int:
        [found] = self.find(variable, [state])
        if found is None or found < 0:
            raise InputError(
                f"{self.names[variable]!r} has no state {state!r}; "
                f"its states are {quoted(self.states[variable], 12)}."
            )
        return found


@dataclass(frozen=True, eq=False)
class Factors:
    """Variables past the named ones are the links in the chain that makes up a noisy-MAX."""

    variables: Variables
    sizes: tuple[int, ...]
    factors: tuple[Factor, ...]
    normals: dict[int, Normal]
    dag: Dag | None

    @classmethod
    def of_nodes(cls, nodes: Sequence[Node]) -> Self:
        variables = Variables(tuple(n.name for n in nodes), tuple(n.states for n in nodes))
        dag = Dag(variables.names, tuple(tuple(map(variables.number, n.parents)) for n in nodes))
        sizes, normals = [len(node.states) for node in nodes], {}
        factors: list[Factor] = []
        for own in dag.order:
            node, parents = nodes[own], dag.parents[own]
            require_sizes(repr(node.name), node.parent_sizes, [sizes[p] for p in parents])
            if isinstance(node, GaussianNode):
                n_switches = len(node.switches)
                normals[own] = Normal(parents[:n_switches], parents[n_switches:], node)
            elif isinstance(node, NoisyMaxNode) and len(parents) > 2:
                links = [*range(len(sizes), len(sizes) + len(parents)), own]
                sizes += [sizes[own]] * len(parents)
                scopes = zip(links, parents, links[1:], strict=False)
                factors.append(Factor((links[0],), node.leak, own))
                factors += [Factor(s, t, own) for s, t in zip(scopes, node.steps, strict=True)]
            else:
                factors.append(Factor((*parents, own), node.table, own))
        return cls(variables, tuple(sizes), tuple(factors), normals, dag)

    @classmethod
    def of_potentials(cls, states: Any, potentials: Sequence[Potential]) -> Self:
        declared = declared_states(states)
        variables = Variables(tuple(declared), tuple(declared.values()))
        sizes = tuple(map(len, variables.states))
        factors = [
            Factor(variables.listed(list(p.variables)), p.table, NO_NODE) for p in potentials
        ]
        for factor, potential in zip(factors, potentials, strict=True):
            wanted = [sizes[variable] for variable in factor.scope]
            require_sizes(
                f"the potential over {quoted(potential.variables)}", factor.table.shape, wanted
            )
        alone = set(range(len(sizes))).difference(*(factor.scope for factor in factors))
        factors += [Factor((v,), np.ones(sizes[v]), NO_NODE) for v in sorted(alone)]
        return cls(variables, sizes, tuple(factors), {}, None)

    def relevant(self, nodes: Iterable[int], cut: Iterable[int] = ()) -> set[int]:
        """The nodes whose factors bear on `nodes`. The others' sum to 1."""
        if self.dag is None:
            return {NO_NODE}
        return self.dag.ancestors(nodes, set(cut)).difference(cut)


def several(names: Any) -> tuple[Any, ...]:
    """From one name, several, or None."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return tuple(names)
    return () if names is None else (names,)


def declared_states(states: Any) -> dict[Hashable, tuple[Any, ...]]:
    """From a setting that gives each variable's states, or their number."""
    if not isinstance(states, Mapping):
        raise InputError("states must be a dictionary from variable to its list of states.")
    found = {}
    for name, own in states.items():
        own = range(whole_number(f"states[{name!r}]", own)) if isinstance(own, Integral) else own
        found[name] = tuple(own) if isinstance(own, Iterable) else ()
        if not found[name]:
            raise InputError(f"{name!r} needs a list of states.")
        require_distinct(f"The states of {name!r}", found[name])
    return found


def require_sizes(owner: str, found: Sequence[int], wanted: Sequence[int]) -> None:
    if list(found) != list(wanted):
        raise InputError(
            f"The table of {owner} has axes of sizes {tuple(found)}, but their variables have "
            f"{tuple(wanted)} states, counting 0 for a continuous one."
        )
