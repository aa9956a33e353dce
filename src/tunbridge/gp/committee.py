"""`CommitteeMachine`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.source import read
from tunbridge.data.target import require_one_order
from tunbridge.gp.base import ProcessRegressor
from tunbridge.gp.conditional import Conditional
from tunbridge.gp.inputs import Inputs
from tunbridge.gp.kernels import Kernel
from tunbridge.gp.observations import Observations
from tunbridge.gp.panel import Panel
from tunbridge.gp.regressor import GPRegressor
from tunbridge.gp.rules import RULES, Belief, Block, jointly, pointwise
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, fit_seed, one_of, whole_number
from tunbridge.storage.tree import Packer

_ROWS_TO_LEARN = 6000
_MOST_KEPT_CELLS = 2**27  # of the experts' factors; the rest are worked out at each call


def neighbourhoods(X: Floats, size: int) -> list[NDArray[np.intp]]:
    """Rows in groups of at most `size`, by cutting across the longest axis again and again."""
    found, waiting = [], [np.arange(len(X))]
    while waiting:
        rows = waiting.pop()
        n_groups = -(-len(rows) // size)
        if n_groups <= 1:
            found += [rows] * n_groups
            continue
        own = X[rows] - X[rows].mean(axis=0)
        axis = np.linalg.eigh(own.T @ own)[1][:, -1]
        cut = len(rows) * (n_groups // 2) // n_groups
        waiting += np.split(rows[np.argpartition(own @ axis, cut)], [cut])
    return found


@dataclass(frozen=True, eq=False)
class Experts:
    """Processes with one kernel on disjoint rows. The generalised rule lends all the first's."""

    members: tuple[Conditional, ...]

    @cached_property
    def _augmented(self) -> list[Conditional]:
        shared, *others = self.members
        return [replace(own, seen=Observations.joined([shared.seen, own.seen])) for own in others]

    @cached_property
    def _blocks(self) -> dict[bytes, Block]:
        """The experts as joined at the last anchors that were used."""
        return {}

    def each(self, augmented: bool = False) -> Iterator[Conditional]:
        room = _MOST_KEPT_CELLS
        for expert in self._augmented if augmented else self.members:
            room -= expert.seen.size**2
            yield expert if room > 0 else replace(expert)

    def moments(self, rows: Floats, rule: str) -> Belief:
        first = self.members[0]
        if len(self.members) == 1:
            return first.moments(rows)
        noise = first.noise * (rule == "generalised")

        def belief(expert: Conditional) -> Belief:
            means, variances = expert.moments(rows)
            return means - first.mean, variances + noise + 1e-300

        base = np.zeros(len(rows)), first.kernel.diagonal(rows) + 1e-300
        base = belief(first) if rule == "generalised" else base
        means, variances = pointwise(map(belief, self.each(rule == "generalised")), base, rule)
        return first.mean + means, np.maximum(variances - noise, 0.0)

    def moments_from(self, anchors: Floats, rows: Floats) -> Belief:
        first, key = self.members[0], anchors.tobytes()
        if (block := self._blocks.get(key)) is None:
            self._blocks.clear()
            block = self._blocks[key] = jointly(self.each(), anchors, first.kernel(anchors))
        white = first.kernel(rows, anchors) @ block.whitener
        explained = (white * (white - white @ block.covariance)).sum(axis=1)
        return first.mean + white @ block.mean, (first.kernel.diagonal(rows) - explained).clip(0)


class CommitteeMachine(ProcessRegressor):
    """Gaussian process regression on any number of rows, by experts that each see a few.

    Parameters
    ----------
    kernel, noise, mean
        As for `GPRegressor`. All experts share them.
    rule
        How experts are joined. `"generalised"` gives each one a shared random sample beside its
        own rows. `"robust"` weighs each by what it knows of the row. `"tresp"` multiplies them.
    expert_size
        The most rows an expert has to itself.
    anchors
        Rows at which Tresp's rule joins the experts once, and from which all else is predicted.
    optimize, prior, columns, random_state, progress
        As for `GPRegressor`.
    """

    experts_: Experts
    n_learned_: int

    def __init__(
        self,
        kernel: Kernel | None = None,
        noise: float | str = "auto",
        mean: float | str = "auto",
        *,
        rule: str = "generalised",
        expert_size: int = 600,
        anchors: Any = None,
        optimize: bool = True,
        prior: str | None = "auto",
        columns: ColumnKinds = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.rule = rule
        self.expert_size = expert_size
        self.anchors = anchors
        self.optimize = optimize
        self.prior = prior
        self.columns = columns
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, noise: Any = None) -> Self:
        """`noise` is each row's known variance, beyond the shared one."""
        require_one_order(X, y=y, noise=noise)
        inputs, rows = Inputs.learn(read(X), self.columns)
        return self._fit(inputs, self._observed(rows, y, noise))

    def _fit(self, inputs: Inputs, seen: Observations) -> Self:
        size = whole_number("expert_size", self.expert_size)
        rng = np.random.default_rng(fit_seed(self.random_state))
        shares = one_of("rule", self.rule, RULES) == "generalised"
        if self.anchors is not None and self.rule != "tresp":
            raise InputError("anchors are for rule='tresp'.")
        self._anchor_rows(inputs)
        seen = seen.take(np.argsort(seen.y, kind="stable")[rng.permutation(len(seen.y))])

        def some(kernel: Kernel) -> list[Observations]:
            """A random sample, which shows what is broad, and a few neighbourhoods."""
            groups = _grouped(seen.take(slice(size, None)), kernel, size)
            chosen = rng.permutation(len(groups))[: _ROWS_TO_LEARN // size]
            return [seen.take(slice(size)), *(groups[k] for k in chosen)]

        scales = self._scales(seen)
        kernel, noise = self._learned(inputs, seen, scales, some)
        shared = [seen.take(slice(size))] if shares else []
        groups = shared + _grouped(seen.take(slice(size * shares, None)), kernel, size)
        return self._seat(inputs, [Conditional(kernel, scales[0], noise, own) for own in groups])

    def _seat(self, inputs: Inputs, members: Sequence[Conditional]) -> Self:
        self.inputs_, self.experts_ = inputs, Experts(tuple(members))
        self.kernel_, self.noise_ = members[0].kernel, members[0].noise
        self.n_learned_ = sum(own.seen.size for own in members)
        return self

    def partial_fit(self, X: Any, y: Any, noise: Any = None) -> Self:
        """Give new rows to new experts. Each time the rows have doubled, all is learned afresh."""
        if "inputs_" not in vars(self):
            return self.fit(X, y, noise)
        require_one_order(X, y=y, noise=noise)
        rows = self.inputs_.read(read(X), type(self).__name__, to_learn_from=True)
        batch = self._observed(rows, y, noise)
        *kept, last = self.experts_.members
        if sum(own.seen.size for own in self.experts_.members) + batch.size >= 2 * self.n_learned_:
            return self._fit(
                self.inputs_, Observations.joined([*(own.seen for own in [*kept, last]), batch])
            )
        if len(last.seen.y) < self.expert_size:
            batch = Observations.joined([last.seen, batch])
        else:
            kept.append(last)
        added = (replace(last, seen=own) for own in _grouped(batch, self.kernel_, self.expert_size))
        self.experts_ = Experts((*kept, *added))
        return self

    @property
    def n_experts_(self) -> int:
        return len(self.experts_.members)

    def _anchor_rows(self, inputs: Inputs) -> Any:
        try:
            return None if self.anchors is None else inputs.read(read(self.anchors), "the model")
        except InputError as error:
            raise InputError(f"anchors must be rows like those of X. {error}") from None

    def _moments(self, rows: Floats) -> Belief:
        if self.anchors is None:
            return self.experts_.moments(rows, one_of("rule", self.rule, RULES))
        return self.experts_.moments_from(self._anchor_rows(self.inputs_), rows)

    def _joint(self, rows: Floats) -> tuple[Floats, Floats]:
        prior = self.kernel_(rows)
        whitener, mean, covariance = jointly(self.experts_.each(), rows, prior)
        white = prior @ whitener
        return self.experts_.members[0].mean + white @ mean, white @ covariance @ white.T

    @classmethod
    def merge(
        cls,
        estimators: Iterable[Any],
        rule: str = "tresp",
        *,
        anchors: Any = None,
        prior_variance: float | None = None,
        prior_mean: float = 0.0,
    ) -> Any:
        """One regressor from several that were fitted apart, on different rows.

        `GPRegressor`s that agree in their kernel, noise and mean become a `CommitteeMachine`. Any
        others need only `predict(X, return_std=True)`, and are joined row by row; see `Panel`.
        """
        one_of("The rule of a merge", rule, RULES[1:])
        if not (estimators := list(estimators)):
            raise InputError("There are no estimators to merge.")
        if not _are_alike(estimators):
            if anchors is not None:
                raise InputError("anchors need GPRegressors with the same kernel, noise and mean.")
            return Panel(estimators, rule, prior_variance, prior_mean)
        first = estimators[0].process_
        merged = cls(
            first.kernel, first.noise, first.mean, rule=rule, anchors=anchors, optimize=False
        )
        return merged._seat(estimators[0].inputs_, [own.process_ for own in estimators])


def _grouped(seen: Observations, kernel: Kernel, size: int) -> list[Observations]:
    """Neighbours as the kernel sees them: each column is scaled by how fast it decorrelates."""
    if not len(seen.y):
        return []
    centre, spreads = seen.X.mean(axis=0), (seen.X - seen.X[0]).std(axis=0)
    steps = centre + np.diag(spreads / 10)
    apart = (
        kernel.diagonal(steps)
        + kernel.diagonal(centre[None])
        - 2 * kernel(steps, centre[None])[:, 0]
    )
    scaled = (seen.X - centre) * np.sqrt(apart.clip(0)) / np.where(spreads > 0, spreads, 1.0)
    return [seen.take(rows) for rows in neighbourhoods(scaled, size)]


def _are_alike(estimators: Sequence[Any]) -> bool:
    def essence(own: GPRegressor) -> Any:
        schema, process = own._inputs.terms.schema, own.process_
        packer = Packer()  # which keeps every digit of every parameter, learned or fixed
        kernel = packer.pack(process.kernel), [part.tolist() for part in packer.arrays.values()]
        columns = schema.names, schema.kinds.tolist(), schema.levels
        return kernel, process.mean, process.noise, columns, process.seen.gradients is None

    if not all(isinstance(own, GPRegressor) for own in estimators):
        return False
    first = essence(estimators[0])
    return first[-1] and all(essence(own) == first for own in estimators)
