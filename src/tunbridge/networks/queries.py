"""What can be asked of any network, directed or not."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.exceptions import NotFittedError

from tunbridge.data.pieces import by_partition
from tunbridge.data.source import read
from tunbridge.densities.base import mean_score
from tunbridge.networks.batches import Batches
from tunbridge.networks.engine import Engine
from tunbridge.networks.evidence import Evidence, impossible
from tunbridge.networks.factors import Factors, Variables
from tunbridge.networks.frames import frame_of, rows_of
from tunbridge.networks.nodes import require_distinct
from tunbridge.networks.results import Explanation, Marginals
from tunbridge.networks.sampling import sample
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator, non_negative, one_of, whole_number

MEMORY_LIMIT = 3 * 2**30
METHODS = ("exact", "likelihood_weighting", "gibbs", "loopy")


class Queries(ABC):
    """`evidence` maps variables to states, to values if continuous, or to a likelihood for each
    state. `do` sets variables from outside; evidence is seen after that."""

    memory_limit: float
    random_state: Seed
    _compiled: tuple[Any, Engine] | None = None

    @abstractmethod
    def _definition(self) -> tuple[tuple[Any, ...], Callable[[], Factors]]:
        """The objects that the network is made of, and how to make factors of them."""

    def _check_causes(
        self, do: Collection[int], asked: Collection[int], given: Collection[int]
    ) -> None:
        """Refuse an intervention whose effect the network cannot tell."""
        raise InputError("An undirected network has no causes, so it takes no do.")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """A notebook shows the graph with its marginals."""
        from tunbridge.reporting.network import network

        shown = {"text/plain": repr(self)}
        with contextlib.suppress(NotFittedError, InputError):
            shown["text/html"] = network(self)._repr_html_()
        return shown

    @property
    def _engine(self) -> Engine:
        parts, build = self._definition()
        known = self._compiled
        if (
            known is None
            or known[1].memory_limit != self.memory_limit
            or any(a is not b for a, b in zip(known[0], parts, strict=True))
        ):
            limit = non_negative("memory_limit", self.memory_limit)
            known = self._compiled = parts, Engine(build(), limit)
        return known[1]

    @property
    def _variables(self) -> Variables:
        return self._engine.network.variables

    @property
    def variables_(self) -> list[Hashable]:
        return list(self._variables.names)

    @property
    def states_(self) -> dict[Hashable, list[Any]]:
        """Of each discrete variable."""
        each = zip(self._variables.names, self._variables.states, strict=True)
        return {name: list(states) for name, states in each if states}

    def _evidence(self, evidence: Any, do: Any, asked: Collection[int] | None) -> Evidence:
        found = Evidence.read(self._variables, evidence, do)
        if found.cut:
            asked = range(len(self._variables.names)) if asked is None else asked
            self._check_causes(found.cut, asked, found.variables - found.cut)
        return found

    def _targets(self, variables: Any) -> tuple[int, ...]:
        targets = self._variables.listed(variables)
        require_distinct(
            "The variables asked about", tuple(self._variables.names[v] for v in targets)
        )
        if not targets:
            raise InputError("Name at least one variable.")
        return targets

    def marginals(
        self,
        evidence: Any = None,
        do: Any = None,
        variables: Any = None,
        *,
        method: str = "exact",
        n_draws: int = 20_000,
        random_state: Seed = None,
    ) -> Marginals:
        """The distribution of every variable, or of each of `variables`, in one pass.

        `method` may be `"likelihood_weighting"`, `"gibbs"` or `"loopy"`, which are approximate.
        """
        engine, targets = self._engine, None if variables is None else self._targets(variables)
        known, names, states = self._evidence(evidence, do, targets), *_named(engine, targets)
        diagnostics = None
        if method == "exact":
            found = engine.marginals(targets, known)
        else:
            from tunbridge.networks.approximate import approximate_marginals

            found, diagnostics = approximate_marginals(
                engine.network,
                tuple(range(len(names))) if targets is None else targets,
                known,
                one_of("method", method, METHODS),
                whole_number("n_draws", n_draws),
                self._generator(random_state),
            )
        by_state = [dict(zip(s, p)) if s else p for s, p in zip(states, found)]  # noqa: B905
        return Marginals(zip(names, by_state, strict=True), method, diagnostics)

    def query(self, variables: Any, evidence: Any = None, do: Any = None) -> Any:
        """The joint distribution of `variables`.

        That is a pandas series by their states or, if they are continuous, a distribution.
        """
        engine, targets = self._engine, self._targets(variables)
        known, (names, states) = self._evidence(evidence, do, targets), _named(engine, targets)
        if not any(states):
            if seen := [name for name, v in zip(names, targets, strict=True) if v in known.values]:
                raise InputError(f"{seen[0]!r} is known, so it has no distribution.")
            return engine.joint_normal(targets, known)
        if not all(states):
            raise InputError(
                "A query is over discrete variables or continuous ones. Ask for the discrete "
                "ones, and then for the continuous ones with those as evidence."
            )
        chances = engine.joint(targets, known).ravel()
        index = pd.Index(states[0], name=names[0], tupleize_cols=False)
        if len(targets) > 1:
            codes = np.unravel_index(np.arange(len(chances)), tuple(map(len, states)))
            index = pd.MultiIndex(states, codes, names=names)
        return pd.Series(chances, index, name="probability")

    def most_probable(
        self, evidence: Any = None, variables: Any = None, do: Any = None
    ) -> Explanation:
        """The states that are most probable together, of all variables that are not known.

        Given `variables`, of those alone, with the others summed out (marginal MAP).
        """
        engine, targets = self._engine, None if variables is None else self._targets(variables)
        known = self._evidence(evidence, do, targets)
        if targets is None:
            targets = tuple(v for v in range(len(self._variables.names)) if v not in known.values)
        best, log_probability = engine.best(targets, known)
        each = zip(targets, *_named(engine, targets), strict=True)
        found = Explanation(
            (name, states[best[v]] if states else best[v]) for v, name, states in each
        )
        found.log_probability = log_probability
        return found

    def log_evidence(self, evidence: Any, do: Any = None) -> float:
        """The log probability of the evidence, or its log density if some of it is continuous."""
        known = Evidence.read(self._variables, evidence, do)
        if known.cut:
            self._check_causes(known.cut, known.variables - known.cut, ())
        return self._engine.log_evidence(known)

    def sample(
        self, n: int = 1, evidence: Any = None, do: Any = None, random_state: Seed = None
    ) -> pd.DataFrame:
        """`n` rows, drawn exactly from the distribution given the evidence."""
        known, count = self._evidence(evidence, do, None), whole_number("n", n, least=0)
        drawn = sample(self._engine, known, count, self._generator(random_state))
        return frame_of(self._variables, drawn)

    def _batches(self, X: Any, targets: tuple[int, ...], goal: str = "joint") -> Batches:
        source = read(X)
        rows = rows_of(self._variables, source, np.ones(source.n_rows), withheld=targets)
        return Batches(self._engine, rows, goal, targets)

    @by_partition
    def predict_proba(self, X: Any, target: Hashable) -> pd.DataFrame:
        """Rows by the states of `target`, given each row's other cells. Any may be missing."""
        variable, source = self._variables.number(target), read(X)
        states = self._variables.states[variable]
        if not states:
            raise InputError(f"{target!r} is continuous. predict gives its expected value.")
        log_joints = self._batches(source, (variable,)).log_joints(len(states))
        _require_possible(source, log_joints.max(axis=1) > -np.inf)
        return pd.DataFrame(
            softmax(log_joints, axis=1), source.index, pd.Index(states, name=target)
        )

    @by_partition
    def predict(self, X: Any, target: Hashable) -> NDArray[Any]:
        """For each row, the likeliest state of `target`, or if continuous its expected value."""
        variable, source = self._variables.number(target), read(X)
        if self._variables.states[variable]:
            chances = self.predict_proba(source, target)
            return chances.columns.to_numpy()[chances.to_numpy().argmax(axis=1)]
        means = self._batches(source, (variable,), "marginals").means()
        _require_possible(source, ~np.isnan(means))
        return means

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """The log probability of each row, with missing cells and absent columns summed out."""
        return self._batches(X, ()).log_joints(1)[:, 0] - self._engine.log_total

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log probability of the rows."""
        return mean_score(self, X, sample_weight)

    def _generator(self, random_state: Seed) -> np.random.Generator:
        return generator(self.random_state if random_state is None else random_state)


def _named(engine: Engine, targets: tuple[int, ...] | None) -> tuple[Any, Any]:
    names, states = engine.network.variables.names, engine.network.variables.states
    if targets is None:
        return names, states
    return [names[v] for v in targets], [states[v] for v in targets]


def _require_possible(source: Any, possible: NDArray[np.bool_]) -> None:
    if not possible.all():
        raise impossible(f"Row {source.row_name(int(possible.argmin()))}")
