"""`MarkovNetwork`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any, Self

from sklearn.base import BaseEstimator

from tunbridge.networks.factors import Factors, several
from tunbridge.networks.graph import reached
from tunbridge.networks.nodes import Potential
from tunbridge.networks.queries import MEMORY_LIMIT, Queries
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import Seed


class MarkovNetwork(Queries, BaseEstimator):
    """A distribution in proportion to a product of potentials, which `add` gives one at a time.

    Parameters
    ----------
    states
        The states of each variable, or their number.
    potentials
        Pairs of variables and a table, as `add` takes them.
    memory_limit, random_state
        As for `BayesianNetwork`.
    """

    def __init__(
        self,
        states: Mapping[Hashable, Sequence[Any] | int],
        potentials: Sequence[Any] = (),
        *,
        memory_limit: float = MEMORY_LIMIT,
        random_state: Seed = None,
    ) -> None:
        self.states = states
        self.potentials = potentials
        self.memory_limit = memory_limit
        self.random_state = random_state

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"MarkovNetwork({len(self.states)} variables, {len(self.potentials)} potentials)"

    def add(self, variables: Sequence[Hashable], table: Any) -> Self:
        """Multiply by a table of numbers, none negative, with an axis for each of `variables`."""
        potential = _potential((variables, table))
        if unknown := [name for name in potential.variables if name not in self.states]:
            raise InputError(f"{unknown[0]!r} is not among the variables whose states were given.")
        Factors.of_potentials(
            {name: self.states[name] for name in potential.variables}, [potential]
        )
        self.potentials = (*self.potentials, potential)
        return self

    def _definition(self) -> tuple[tuple[Any, ...], Callable[[], Factors]]:
        parts = self.states, self.potentials
        return parts, lambda: Factors.of_potentials(self.states, self._potentials)

    @property
    def _potentials(self) -> tuple[Potential, ...]:
        return tuple(map(_potential, self.potentials))

    @property
    def log_partition_(self) -> float:
        """The log of the sum of the product over all combinations of states."""
        return self._engine.log_total

    @property
    def edges_(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of variables that share a potential."""
        names, factors = self._variables.names, self._engine.network.factors
        pairs = {pair for factor in factors for pair in combinations(sorted(factor.scope), 2)}
        return [(names[a], names[b]) for a, b in sorted(pairs)]

    def _neighbours(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self._variables.names]
        for a, b in map(self._variables.listed, map(list, self.edges_)):
            found[a].append(b)
            found[b].append(a)
        return found

    def markov_blanket(self, name: Hashable) -> list[Hashable]:
        return [
            self._variables.names[v]
            for v in sorted(self._neighbours()[self._variables.number(name)])
        ]

    def separated(self, a: Any, b: Any, given: Any = None) -> bool:
        """Whether every path from `a` to `b` passes through `given`."""
        ours, theirs, seen = (set(self._variables.listed(names)) for names in (a, b, given))
        return reached(self._neighbours(), ours, seen).isdisjoint(theirs - seen)

    def write(self, path: PathLike) -> None:
        """As a UAI file."""
        from tunbridge.networks.formats import Contents, write_network

        states = dict(zip(self._variables.names, self._variables.states, strict=True))
        write_network(Contents(states=states, potentials=self._potentials), path)


def _potential(given: Any) -> Potential:
    match given:
        case Potential():
            return given
        case (variables, table):
            return Potential(several(variables), table)
    raise InputError(f"A potential is a pair of variables and a table; got {given!r:.60}.")
