"""A network, with what is seen and set in it, in the terms that drawings and pages need."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from tunbridge.networks.bayesian import BayesianNetwork
from tunbridge.networks.evidence import Evidence
from tunbridge.networks.factors import Variables
from tunbridge.networks.markov import MarkovNetwork
from tunbridge.networks.results import Marginals
from tunbridge.networks.solver import TooLarge
from tunbridge.reporting.beliefs import from_log
from tunbridge.reporting.kinds import require
from tunbridge.reporting.words import counted
from tunbridge.runtime.errors import InputError

Network = BayesianNetwork | MarkovNetwork


class Link(NamedTuple):
    parent: Hashable
    child: Hashable
    directed: bool
    cut: bool


@dataclass(frozen=True, eq=False)
class Situation:
    network: Network
    variables: Variables
    evidence: dict[Hashable, Any]
    do: dict[Hashable, Any]

    @classmethod
    def of(cls, network: Any, evidence: Any = None, do: Any = None) -> Self:
        """States take the network's spelling, and soft evidence becomes numbers by state."""
        require(network, "BayesianNetwork", "MarkovNetwork")
        directed = isinstance(network, BayesianNetwork)
        variables = network._graph()[0] if directed else network._variables
        if not variables.names:
            raise InputError("The network has no variables.")
        if not _has_tables(network) and (evidence or do):
            # Without tables there are no states to check, but the marks and cuts still tell.
            marks = dict(evidence or {}), dict(do or {})
            variables.listed([*marks[0], *marks[1]])
            return cls(network, variables, *marks)
        seen, fixed = Evidence.read(variables, evidence), Evidence.read(variables, None, do)
        if fixed.cut and not directed:
            network._check_causes(fixed.cut, (), ())
        return cls(network, variables, _by_name(variables, seen), _by_name(variables, fixed))

    @property
    def directed(self) -> bool:
        return isinstance(self.network, BayesianNetwork)

    @property
    def has_tables(self) -> bool:
        return _has_tables(self.network)

    @cached_property
    def links(self) -> list[Link]:
        network = self.network
        known = set(network.cpdag_.directed) if isinstance(network, BayesianNetwork) else ()
        return [Link(a, b, (a, b) in known, b in self.do) for a, b in network.edges_]

    @property
    def extent(self) -> str:
        nodes, edges = counted(len(self.variables.names), "node"), counted(len(self.links), "edge")
        return f"{'Bayesian' if self.directed else 'Markov'} network of {nodes} and {edges}"

    def mark(self, name: Hashable) -> str:
        return "set" if name in self.do else "observed" if name in self.evidence else ""

    def marginals(self, names: list[Hashable]) -> tuple[Marginals, str]:
        """Exact ones; or none, and the reason."""
        if not self.has_tables:
            return Marginals(), "The network has no tables yet."
        everything = len(names) == len(self.variables.names)
        try:
            return self.network.marginals(self.evidence, self.do, None if everything else names), ""
        except TooLarge:
            return Marginals(), "Exact marginals would pass the memory limit, so none are shown."

    @cached_property
    def log_evidence(self) -> float | None:
        """None if it cannot be had exactly, which need not stop other answers."""
        try:
            return self.network.log_evidence(self.evidence, self.do) if self.evidence else 0.0
        except InputError:
            return None

    @property
    def evidence_in_words(self) -> str:
        if self.log_evidence is None:
            return "The probability of the evidence cannot be computed exactly."
        states = self.network.states_
        noun = "Probability" if all(name in states for name in self.evidence) else "Density"
        log = self.log_evidence
        found = f"{noun} of the evidence: {from_log(log)} (exact; log {log + 0.0:.6g})"
        if self.log_partition is None:
            return found
        return f"{found}; before normalising, log {log + self.log_partition:.6g}"

    @property
    def log_partition(self) -> float | None:
        is_known = (
            isinstance(self.network, MarkovNetwork)
            and self.evidence
            and self.log_evidence is not None
        )
        return self.network._engine.log_total if is_known else None


def _has_tables(network: Network) -> bool:
    return isinstance(network, MarkovNetwork) or network.__sklearn_is_fitted__()


def _by_name(variables: Variables, known: Evidence) -> dict[Hashable, Any]:
    names, states = variables.names, variables.states
    found = {names[v]: states[v][x] if states[v] else x for v, x in known.values.items()}
    soft = known.likelihoods.items()
    return found | {names[v]: dict(zip(states[v], x.tolist(), strict=True)) for v, x in soft}
