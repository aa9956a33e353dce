"""From the settings of a `BayesianNetwork` and some rows to what was learned."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from tunbridge.data.pieces import beside, is_spread
from tunbridge.data.schema import Schema
from tunbridge.data.source import Source, read
from tunbridge.data.spread import Census, without_numberings
from tunbridge.data.table import Table
from tunbridge.data.target import require_one_order
from tunbridge.densities.em import doubt_unless
from tunbridge.densities.spread import Piece
from tunbridge.densities.training import weighted_rows
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Moments, ratio
from tunbridge.networks.counting import NodeStatistics
from tunbridge.networks.factors import Factors, Variables, declared_states, several
from tunbridge.networks.frames import (
    in_given_order,
    learned_table,
    places_of,
    rows_of,
    source_of,
    variables_of,
    with_interventions,
    with_states_in,
)
from tunbridge.networks.graph import Dag, Edge
from tunbridge.networks.learning import Learner, Nodes, flat_nodes, never_seen
from tunbridge.networks.parameters import Priors
from tunbridge.networks.rows import Rows
from tunbridge.networks.spread import SpreadRows, telling_sample, with_all_states
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import fit_seed, non_negative, one_of, proportion, whole_number


@dataclass(frozen=True, eq=False)
class Learned:
    nodes: Nodes
    statistics: NodeStatistics
    variances: Floats
    undirected: tuple[Edge, ...]
    """The edges whose direction the data did not determine."""
    n_iter: int
    converged: bool

    def validate(self) -> None:
        Factors.of_nodes(self.nodes)


def pairs_of(what: str, edges: Any) -> list[tuple[Hashable, Hashable]]:
    """From (parent, child) pairs, or from a dictionary of each node's children."""
    if edges is None:
        return []
    if isinstance(edges, Mapping):
        return [(a, b) for a, own in edges.items() for b in several(own)]
    edges = edges.to_numpy().tolist() if hasattr(edges, "columns") else edges
    try:
        if not any(isinstance(edge, str) for edge in edges):
            return list(dict.fromkeys((a, b) for a, b in edges))
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be a list of (parent, child) pairs; got {edges!r:.60}.")


def dag_of(variables: Variables, edges: Any) -> Dag:
    parents: list[list[int]] = [[] for _ in variables.names]
    for parent, child in pairs_of("edges", edges):
        parents[variables.number(child)].append(variables.number(parent))
    return Dag(variables.names, tuple(map(tuple, parents)))


def among_edges(dag: Dag, variables: Variables, pairs: Any) -> tuple[Edge, ...]:
    """The edges that join these pairs of names, either way."""
    wanted = {frozenset(map(variables.number, pair)) for pair in pairs_of("undirected", pairs)}
    found = tuple(edge for edge in dag.edges if frozenset(edge) in wanted)
    if len(found) < len(wanted):
        raise InputError("Each pair in undirected must be among the edges.")
    return found


def variances_of(rows: Rows) -> Floats:
    """Of the continuous variables; 1 where there is no spread to go by."""
    found, continuous = np.ones(len(rows.sizes)), np.flatnonzero(np.equal(rows.sizes, 0))

    def moments(own: Rows) -> Moments:
        values = np.column_stack([own.columns[variable] for variable in continuous])
        return Moments.of(values, Labels.together(own.weights))

    if len(continuous):
        seen = rows.fold(moments, Moments.merge)
        found[continuous] = np.where(seen.varying, ratio(seen.scatter, seen.weight), 1.0)[0]
    return found


class Fitting:
    """`settings` has the attributes that `BayesianNetwork` takes as parameters."""

    def __init__(self, settings: Any, step_done: Callable[[], None]) -> None:
        self._settings, self._step_done = settings, step_done
        self.experts: Nodes = tuple(settings.nodes)
        if self.experts and settings.edges is not None:
            raise InputError("Give either edges, or nodes with their tables, but not both.")
        is_searched = not self.experts and settings.edges is None
        guides = settings.required, settings.forbidden, settings.max_parents
        if not is_searched and (settings.search != "auto" or any(g is not None for g in guides)):
            raise InputError("search, required, forbidden and max_parents are for edges=None.")
        self._declared = declared_states({} if settings.states is None else settings.states)
        self._priors = Priors.checked(settings.prior, bool(self.experts))
        self._seed = fit_seed(settings.random_state)

    def table(self, source: Source, weight: float) -> Table:
        kinds, present = self._settings.columns, set(map(source.name, range(source.width)))
        if self.experts:
            kinds = dict.fromkeys(present, "ignore")
            each = zip(self.experts, places_of(self.expert_variables, source), strict=True)
            kinds |= {
                source.name(j): "categorical" if n.states else "gaussian"
                for n, j in each
                if j is not None
            }
        elif isinstance(kinds, Mapping | None):
            discrete = dict.fromkeys(present & self._declared.keys(), "categorical")
            kinds = {**discrete, **(kinds or {})}
        table = learned_table(source, kinds, weight)
        if not table.schema.parts:
            raise InputError("No column is left to model. Set a column's kind with columns=.")
        return table

    @functools.cached_property
    def expert_variables(self) -> Variables:
        return Factors.of_nodes(self.experts).variables

    def variables(self, schema: Schema) -> Variables:
        if self.experts:
            return self.expert_variables
        variables = variables_of(schema, self._declared)
        named = [name for edge in pairs_of("edges", self._settings.edges) for name in edge]
        if absent := [name for name in dict.fromkeys(named) if name not in variables.numbers]:
            raise InputError(
                f"The edges name {quoted(absent)}, but the modelled columns are "
                f"{quoted(variables.names, 12)}. Declare a hidden node with states={{name: [...]}}."
            )
        present = set(map(schema.name, range(schema.width)))
        if idle := [name for name in self._declared if name not in present and name not in named]:
            raise InputError(f"states names {quoted(idle)}, with no column and no given edge.")
        return variables

    def rows(
        self, X: Any, interventions: Any, sample_weight: Any, known: Variables | None = None
    ) -> tuple[Variables, Rows]:
        """With the variables that they show, or that are `known` from earlier batches."""
        if is_spread(X):
            return self._spread_rows(X, interventions, sample_weight, known)
        whole = read(X)
        require_one_order(whole, interventions=interventions)
        source, weights, kept = weighted_rows(whole, sample_weight)
        if not source.n_rows:
            raise InputError("X has no rows.")
        if self.experts:
            variables = self.expert_variables
        elif known is not None:
            variables = with_states_in(source, known, self._declared, self._labelled(known))
        else:
            table = self.table(source, float(weights.sum()))
            table.require_finite()
            variables = in_given_order(self.variables(table.schema), source, self._declared)
            source = source_of(table)
        rows = rows_of(variables, source, weights, strict=True)
        return variables, with_interventions(rows, variables, interventions, whole.n_rows, kept)

    def _spread_rows(
        self, X: Any, interventions: Any, sample_weight: Any, known: Variables | None
    ) -> tuple[Variables, Rows]:
        if not self.experts and self._settings.edges is None and known is None:
            raise InputError(
                "Edges are learned only from rows in memory. Learn them on a sample, and then fit "
                "BayesianNetwork(sampled.edges_) to all the rows."
            )
        census = Census.of(X)
        require_one_order(census.pieces, interventions=interventions, sample_weight=sample_weight)
        columns = (
            beside(census.pieces, census.bounds, own, name)
            for name, own in (("interventions", interventions), ("sample_weight", sample_weight))
        )
        pieces = census.pieces.map(Piece, *columns)
        sample = telling_sample(pieces)
        if self.experts:
            return self.expert_variables, SpreadRows.of(self.expert_variables, pieces)
        if known is None:
            schema = self.table(sample, float(sample.n_rows)).schema
            schema = without_numberings(schema, census.numberings, self._settings.columns)
            known = in_given_order(self.variables(schema), sample, self._declared)
        variables = with_all_states(known, pieces, self._declared, self._labelled(known))
        return variables, SpreadRows.of(variables, pieces)

    def _labelled(self, variables: Variables) -> Any:
        kinds = self._settings.columns or ()
        return variables.names if isinstance(kinds, str) else kinds

    def learned(self, variables: Variables, rows: Rows, variances: Floats) -> Learned:
        hidden = list(compress(rows.names, never_seen(rows)))
        if self.experts:
            if hidden:
                warn(DataNotice(f"There are no values of {quoted(hidden)}, so they are hidden."))
            return self.updated(self.experts, rows, variances, (), None)
        undirected: tuple[Edge, ...] = ()
        if self._settings.edges is not None:
            dag = dag_of(variables, self._settings.edges)
            undirected = among_edges(dag, variables, self._settings.undirected)
        else:
            from tunbridge.networks.structure import learn_structure

            if not 0.5 < (weight := rows.weights.mean()) < 2:
                advice = "If they are not counts, scale them to a mean of 1."
                warn(DataNotice(f"In learning edges, each row counts as {weight:.3g}. {advice}"))
            structure = learn_structure(rows, *self.search(variables), **self.search_options)
            dag, undirected = structure.dag, tuple(sorted(structure.undirected))
        return self.updated(flat_nodes(variables, dag), rows, variances, undirected, None)

    def for_groups(
        self, variables: Variables, rows: Rows, groups: Iterable[Any]
    ) -> Iterator[Nodes]:
        """A variable that one group never shows has its distribution over all the rows there."""
        variances, apart = variances_of(rows), flat_nodes(variables, dag_of(variables, None))
        pooled = functools.cache(lambda: self.updated(apart, rows, variances, (), None).nodes)
        for own in map(rows.take, groups):
            unseen = {v for v in range(len(apart)) if own.gaps(v).all() and not rows.gaps(v).all()}
            lost = [v for v in unseen if not rows.sizes[v]]
            if lost and self._settings.edges is not None:
                raise InputError(f"One class has no value of {rows.names[lost[0]]!r}.")
            nodes = self.learned(variables, own, variances).nodes
            if self._settings.edges is None and not self.experts:
                nodes = tuple(pooled()[v] if v in unseen else node for v, node in enumerate(nodes))
            yield nodes

    def updated(
        self,
        first: Nodes,
        rows: Rows,
        variances: Floats,
        undirected: tuple[Edge, ...],
        earlier: NodeStatistics | None,
    ) -> Learned:
        settings = self._settings
        max_iter = whole_number("max_iter", settings.max_iter)
        tol = non_negative("tol", settings.tol)
        limit = non_negative("memory_limit", settings.memory_limit)
        n_init = whole_number("n_init", settings.n_init)
        learner = Learner(first, self._priors, rows, variances, limit, self._step_done)
        nodes, statistics, n_iter, converged = learner.learn(
            earlier, max_iter, tol, n_init, np.random.default_rng(self._seed)
        )
        doubt_unless(converged, n_iter, tol)
        return Learned(nodes, statistics, variances, undirected, n_iter, converged)

    def search(self, variables: Variables) -> tuple[str, Any]:
        """The method of structure learning, and its constraints."""
        from tunbridge.networks.structure import METHODS, Constraints

        settings = self._settings

        def edges(what: str) -> frozenset[Edge]:
            pairs = pairs_of(what, getattr(settings, what))
            return frozenset((variables.number(a), variables.number(b)) for a, b in pairs)

        most, target = settings.max_parents, settings.target
        return one_of("search", settings.search, METHODS), Constraints(
            edges("required"),
            edges("forbidden"),
            None if most is None else whole_number("max_parents", most, least=0),
            None if target is None else variables.number(target),
        )

    @property
    def search_options(self) -> dict[str, Any]:
        alpha = proportion("alpha", self._settings.alpha)
        return {"seed": self._seed, "step_done": self._step_done, "alpha": alpha}
