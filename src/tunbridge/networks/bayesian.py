"""`BayesianNetwork`: how one is made. `queries` and `causes` have what can be asked of it."""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import collected
from tunbridge.data.table import Table
from tunbridge.densities.base import Density
from tunbridge.densities.training import Training
from tunbridge.networks.authoring import authored
from tunbridge.networks.causes import Causes
from tunbridge.networks.components import NetworkFit, Networks
from tunbridge.networks.factors import Factors, Variables, require_sizes, several
from tunbridge.networks.fitting import Fitting, Learned, among_edges, dag_of, pairs_of, variances_of
from tunbridge.networks.frames import rows_of, source_of
from tunbridge.networks.graph import Dag, Edge
from tunbridge.networks.learning import flat_nodes, widened
from tunbridge.networks.markov import MarkovNetwork
from tunbridge.networks.nodes import GaussianNode, Node, n_parameters, require_hashable
from tunbridge.networks.queries import MEMORY_LIMIT, Queries
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import DataNotice, InputError, suggestion, warn
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, whole_number


class BayesianNetwork(Causes, Queries, Density):  # type: ignore[misc]
    """A directed graph with a distribution for each node given its parents.

    Make one with `add` or `read`, or learn one with `fit`.

    Parameters
    ----------
    edges
        (parent, child) pairs. With `None`, `fit` learns them.
    prior
        `"auto"` is one pseudo-row for each row of a table, a number is a pseudo-count for each
        cell, and `None` is maximum likelihood. Tables that were added or read are the prior: each
        of their rows is then worth that number of rows of data, or 10.
    undirected
        Those of `edges` whose direction is not known, as in `cpdag_.undirected`.
    nodes
        Those that were added or read.
    columns
        Kinds for some columns: `"categorical"`, `"gaussian"` or `"ignore"`.
    states
        The states, or their number, for some variables. One that has no column is hidden.
    search, required, forbidden, max_parents, target, alpha
        How edges are learned: see docs/network_structure.md.
    max_iter, tol, n_init
        For EM, which missing cells need. It stops when the mean log likelihood changes by less
        than `tol`. Hidden nodes get `n_init` random starts.
    memory_limit
        In bytes. An exact query that would need more is refused before it begins.
    random_state
        Seeds the search, the starts and the draws. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long fit.
    """

    learns_from_batches = False
    learned_: Learned
    _by_name: tuple[Sequence[Node], dict[Hashable, Node]] | None = None

    def __init__(
        self,
        edges: Any = None,
        prior: float | str | None = "auto",
        *,
        undirected: Any = None,
        nodes: Sequence[Node] = (),
        columns: ColumnKinds = None,
        states: Mapping[Hashable, Any] | None = None,
        search: str = "auto",
        required: Any = None,
        forbidden: Any = None,
        max_parents: int | None = None,
        target: Hashable | None = None,
        alpha: float = 0.01,
        max_iter: int = 1000,
        tol: float = 1e-7,
        n_init: int = 4,
        memory_limit: float = MEMORY_LIMIT,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.edges = edges
        self.prior = prior
        self.undirected = undirected
        self.nodes = nodes
        self.columns = columns
        self.states = states
        self.search = search
        self.required = required
        self.forbidden = forbidden
        self.max_parents = max_parents
        self.target = target
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.progress = progress

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not self.__sklearn_is_fitted__():
            return super().__repr__(N_CHAR_MAX)
        n_edges = sum(len(node.parents) for node in self._nodes)
        return f"BayesianNetwork({len(self._nodes)} nodes, {n_edges} edges)"

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._nodes)

    @property
    def _nodes(self) -> Sequence[Node]:
        return self.learned_.nodes if "learned_" in vars(self) else self.nodes

    @property
    def _tabled(self) -> Sequence[Node]:
        if not self._nodes:
            raise NotFittedError("This BayesianNetwork has no tables: call fit, add or read.")
        return self._nodes

    @property
    def _learned(self) -> Learned:
        if "learned_" not in vars(self):
            raise NotFittedError("This BayesianNetwork is not fitted: call fit.")
        return self.learned_

    def _definition(self) -> tuple[tuple[Any, ...], Callable[[], Factors]]:
        nodes = self._tabled
        return (nodes,), lambda: Factors.of_nodes(nodes)

    def _graph(self) -> tuple[Variables, Dag, Collection[Edge]]:
        if self.edges is not None and not self._nodes:
            names = tuple(dict.fromkeys(n for edge in pairs_of("edges", self.edges) for n in edge))
            variables = Variables(names, ((),) * len(names))
            dag = dag_of(variables, self.edges)
            return variables, dag, among_edges(dag, variables, self.undirected)
        network = self._engine.network
        assert network.dag is not None
        undirected = self.learned_.undirected if "learned_" in vars(self) else ()
        return network.variables, network.dag, undirected

    def _as_it_is(self) -> Any:
        return (
            type(self)(nodes=self._nodes, memory_limit=self.memory_limit) if self._nodes else None
        )

    @classmethod
    def read(cls, path: PathLike, **settings: Any) -> Any:
        """A BIF, XMLBIF, Hugin NET, GeNIe XDSL or UAI file, gzipped or not.

        A UAI file of potentials gives a `MarkovNetwork`.
        """
        from tunbridge.networks.formats import read_network

        contents = read_network(path)
        if contents.nodes:
            return cls(nodes=contents.nodes, **settings)
        return MarkovNetwork(contents.states, contents.potentials, **settings)

    def write(self, path: PathLike) -> None:
        """In the format that the ending names."""
        from tunbridge.networks.formats import Contents, write_network

        write_network(Contents(nodes=tuple(self._tabled)), path)
        if undirected := self.cpdag_.undirected:
            warn(
                DataNotice(
                    f"The file gives a direction to {len(undirected)} edges whose direction the "
                    "data did not determine. tb.save keeps that apart."
                )
            )

    def add(
        self,
        name: Hashable,
        states: Sequence[Any] | None = None,
        parents: Sequence[Hashable] = (),
        table: ArrayLike | None = None,
        **said: Any,
    ) -> Self:
        """Add a node, after its parents. Give it one of:

        - `table`, whose axes are the parents in order and then the node;
        - `function` of the parents' states, which gives the node's;
        - `noisy_or`, each cause's chance of bringing about the second state, and a `leak`;
        - `noisy_max`, each cause's states by the node's, and a `leak` over the node's;
        - `sd`, `mean` and a `weights` for each continuous parent, for a normal node.
        """
        if "learned_" in vars(self) or self.edges is not None:
            raise InputError("A network with edges, or one that was fitted, takes no more nodes.")
        listed, known = self._by_name or ((), {})
        if listed is not self.nodes:
            known = {node.name: node for node in self.nodes}
        parents = several(parents)
        require_hashable("The names of nodes", (name, *parents))
        if name in known:
            raise InputError(f"There is already a node {name!r}.")
        for parent in (parent for parent in parents if parent not in known):
            raise InputError(f"Add {parent!r} before its child; {suggestion(parent, list(known))}")
        own = [known[parent] for parent in parents]
        node = authored(name, states, own, said if table is None else {"table": table, **said})
        require_sizes(repr(name), node.parent_sizes, [len(known[p].states) for p in node.parents])
        self.nodes = (*self.nodes, node)
        self._by_name = self.nodes, known | {name: node}
        return self

    def node(self, name: Hashable) -> Node:
        """It has `states`, `parents` and `table`, or else `intercept`, `weights` and `sd`."""
        return self._nodes[self._variables.number(name)]

    def table(self, name: Hashable) -> pd.DataFrame:
        """A node's parameters, with a row for each combination of its discrete parents."""
        node = self.node(name)
        if isinstance(node, GaussianNode):
            cells = np.concatenate(
                [node.intercept[..., None], node.weights, node.sd[..., None]], -1
            )
            parents, columns = node.switches, ["intercept", *node.inputs, "sd"]
        else:
            cells, parents, columns = node.table, node.parents, list(node.states)
        states = [self.node(parent).states for parent in parents]
        index = pd.MultiIndex.from_product(states, names=parents) if parents else None
        index = index.get_level_values(0) if index is not None and len(parents) == 1 else index
        return pd.DataFrame(cells.reshape(-1, len(columns)), index, pd.Index(columns, name=name))

    @property
    def columns_(self) -> dict[Hashable, str]:
        each = zip(self._variables.names, self._variables.states, strict=True)
        return {name: "categorical" if states else "gaussian" for name, states in each}

    @property
    def n_parameters_(self) -> int:
        return sum(map(n_parameters, self._tabled))

    @property
    def n_iter_(self) -> int:
        return self._learned.n_iter

    @property
    def converged_(self) -> bool:
        return self._learned.converged

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[Fitting]:
        with progress_bar("Learning", None, self.progress) as step_done:
            yield Fitting(self, step_done)

    def fit(
        self, X: Any, interventions: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the tables, and the edges unless they were given.

        `interventions` has for each row None, or the variable or variables that were set in it.
        """
        with self._fitting() as fitting:
            variables, rows = fitting.rows(X, interventions, sample_weight)
            self.learned_ = fitting.learned(variables, rows, variances_of(rows))
        return self

    def partial_fit(
        self, X: Any, interventions: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the tables with one more batch, which may bring new states. The edges stay."""
        if "learned_" not in vars(self):
            return self.fit(X, interventions, sample_weight)
        old, network = self.learned_, self._engine.network
        assert network.dag is not None
        with self._fitting() as fitting:
            variables, rows = fitting.rows(X, interventions, sample_weight, network.variables)
            first = fitting.experts or flat_nodes(variables, network.dag)
            earlier = (
                old.statistics if fitting.experts else widened(old.statistics, network, variables)
            )
            self.learned_ = fitting.updated(first, rows, old.variances, old.undirected, earlier)
        return self

    def edge_confidence(
        self, X: Any, n_resamples: int = 100, interventions: Any = None
    ) -> pd.DataFrame:
        """How often each edge is learned from bootstrap resamples of the rows.

        `strength` is the share that link two variables, and `direction` the share of those in
        which the edge runs from `parent` to `child`.
        """
        from tunbridge.networks.structure import edge_confidence

        count = whole_number("n_resamples", n_resamples)
        with self._fitting() as fitting:
            variables, rows = fitting.rows(collected(X), collected(interventions), None)
            shares = edge_confidence(
                rows, *fitting.search(variables), n_resamples=count, **fitting.search_options
            )
        parents, children = np.nonzero(
            (shares > shares.T) | np.triu((shares == shares.T) & (shares > 0))
        )
        names, strength = pd.Index(variables.names), (shares + shares.T)[parents, children]
        found = {"parent": names[parents], "child": names[children], "strength": strength}
        frame = pd.DataFrame(found).assign(direction=shares[parents, children] / strength)
        return frame.sort_values("strength", ascending=False, kind="stable", ignore_index=True)

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> NoReturn:
        raise InputError(
            "A network can stand in a classifier, but not in a mixture or an HMM. For a mixture, "
            "give it a hidden node."
        )

    def training_table(self, source: Any, weight: float) -> Table:
        with self._fitting() as fitting:
            return fitting.table(source, weight)

    def learn(self, training: Training) -> NetworkFit:
        training.table.require_finite()
        with self._fitting() as fitting:
            variables = fitting.variables(training.table.schema)
            rows = rows_of(variables, source_of(training.table), training.weights, strict=True)
            groups = map(training.group_rows, range(training.n_groups))
            networks = Networks(
                tuple(fitting.for_groups(variables, rows, groups)), self.memory_limit
            )
        return NetworkFit(training.table.schema, None, None, networks)
