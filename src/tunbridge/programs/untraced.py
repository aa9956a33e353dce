"""Running a program on actual numbers, so that its control flow may be random."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.programs.program import Program
from tunbridge.programs.scoring import seen_log_density
from tunbridge.programs.shapes import absent_rows, broken_events, corner, require_inside, typed
from tunbridge.programs.sites import missing_name
from tunbridge.programs.statements import Run, Step
from tunbridge.programs.traced import checked_step, duplicate
from tunbridge.runtime.errors import InputError

MOST_CHOICES = 1_000_000

Address: TypeAlias = tuple[str, Shape]
"""A name, and the step of each scan around it."""

Chooser: TypeAlias = Callable[[Address, Distribution, Shape], Array]


class Impossible(Exception):
    """Ends a run whose probability is already 0."""


class Choice(NamedTuple):
    value: Array
    log_prob: float
    is_discrete: bool


@dataclass
class Trace:
    choices: dict[Address, Choice] = field(default_factory=dict)
    derived: dict[Address, Array] = field(default_factory=dict)
    observed: dict[Address, Array] = field(default_factory=dict)
    pointwise: dict[Address, Array] = field(default_factory=dict)
    replicates: dict[Address, Array] = field(default_factory=dict)
    log_prior: float = 0.0
    log_likelihood: float = 0.0

    @property
    def values(self) -> dict[Address, Array]:
        return {address: choice.value for address, choice in self.choices.items()} | self.derived


def from_prior(rng: np.random.Generator) -> Chooser:
    def choose(address: Address, distribution: Distribution, batch: Shape) -> Array:
        try:
            return distribution.sample_batch(batch, rng)
        except InputError as error:
            raise InputError(f"{address[0]!r} must be drawn from its prior. {error}") from None

    return choose


def execute(program: Program, choose: Chooser, replicate: Chooser | None = None) -> Trace:
    """One run. Without `replicate`, it stops as soon as it is impossible."""
    run = _Untraced(choose, replicate, program.unused_gaps)
    try:
        with np.errstate(all="ignore"):
            program.run(run)
    except Impossible:
        run.trace.log_likelihood = -math.inf
    return run.trace


class _Untraced(Run):
    def __init__(
        self, choose: Chooser, replicate: Chooser | None, unused_gaps: frozenset[str]
    ) -> None:
        self.trace = Trace()
        self._choose, self._replicate, self._unused_gaps = choose, replicate, unused_gaps
        self._step: Shape = ()
        self._seen: set[Address] = set()

    def _address(self, name: str) -> Address:
        address = name, self._step
        if address in self._seen:
            raise duplicate(name)
        if len(self._seen) >= MOST_CHOICES:
            raise InputError(f"The program made over {MOST_CHOICES:,} statements. Does it stop?")
        self._seen.add(address)
        return address

    def _chosen(
        self, address: Address, distribution: Distribution, batch: Shape, where: Array = True
    ) -> Array:
        value = np.asarray(self._choose(address, distribution, batch))
        log_prob = float(np.sum(distribution.log_prob(value), where=where))
        if not log_prob > -math.inf:
            raise Impossible
        self.trace.choices[address] = Choice(value, log_prob, distribution.support.discrete)
        self.trace.log_prior += log_prob
        return value

    def sample(self, name: str, distribution: Distribution, batch: Shape) -> Any:
        return self._chosen(self._address(name), distribution, batch).copy()[()]

    def observe(self, name: str, distribution: Distribution, value: Array) -> Any:
        address, data = self._address(name), np.asarray(value)
        absent, gaps = absent_rows(distribution, data), np.isnan(data)
        has_gaps = gaps.any()
        terms = seen_log_density(distribution, data) if has_gaps else distribution.log_prob(data)
        self.trace.observed[address] = data
        self.trace.pointwise[address] = np.where(absent, np.nan, terms)
        if not np.isfinite(total := float(np.sum(terms))):
            _require_plausible(name, distribution, data)
        self._weigh(name, total)
        whole = data
        if has_gaps and not (distribution.sums_out_gaps or name in self._unused_gaps):
            whole = self._filling(name, distribution, data, absent)
        if self._replicate:
            drawn = self._replicate(address, distribution, absent.shape)
            is_filled = gaps & ~np.isnan(whole)
            self.trace.replicates[address] = typed(distribution, np.where(is_filled, whole, drawn))
        return (whole if np.isnan(whole).any() else typed(distribution, whole))[()]

    def _filling(self, name: str, distribution: Distribution, data: Array, absent: Array) -> Array:
        """Values for the missing events, chosen together like any other unknown."""
        batch = absent.shape
        own = distribution.map(
            lambda a, n: np.broadcast_to(a, batch + a.shape[a.ndim - n :])[absent]
        )
        filling = data.copy()
        filling[absent] = self._chosen(self._address(missing_name(name)), own, (int(absent.sum()),))
        return filling

    def deterministic(self, name: str, value: Array) -> None:
        self.trace.derived[self._address(name)] = np.array(value)

    def factor(self, name: str, log_weight: Array) -> None:
        self._address(name)
        self._weigh(name, float(np.sum(np.asarray(log_weight))))

    def _weigh(self, name: str, log_weight: float) -> None:
        if not log_weight < math.inf:
            raise InputError(f"The log density of {name!r} is {log_weight}.")
        self.trace.log_likelihood += log_weight
        if log_weight == -math.inf and not self._replicate:
            raise Impossible

    def scan(self, step: Step, init: Any, xs: Any, length: int) -> tuple[Any, Any]:
        outer, carry, results = self._step, init, []
        columns, tree = jax.tree.flatten(xs)
        for index in range(length):
            self._step = (*outer, index)
            carry, result = checked_step(step(carry, tree.unflatten(c[index] for c in columns)))
            results.append(result)
        self._step = outer
        return carry, jax.tree.map(lambda *steps: np.stack(steps), *results) if results else None


def _require_plausible(name: str, distribution: Distribution, data: Array) -> None:
    """Refuse data that no parameters could explain. Bounds may differ in another run."""
    if distribution.support.discrete and not distribution.event_shape:
        require_inside(name, support.integer, data)
    if distribution.support in (
        support.positive,
        support.non_negative,
        support.count,
        support.real,
    ):
        require_inside(name, distribution.support, data)
    if np.isnan(distribution.log_prob(data)[~absent_rows(distribution, data)]).any():
        raise broken_events(name)


def stacked(runs: Sequence[Mapping[Address, Array]]) -> dict[str, Array]:
    """An array for each name, by run and then step, with NaN wherever a run has no such cell."""
    found: dict[str, list[tuple[Shape, Array]]] = defaultdict(list)
    for number, values in enumerate(runs):
        for (name, step), value in values.items():
            found[name].append(((number, *step), np.asarray(value)))
    return {name: _padded(name, cells, len(runs)) for name, cells in found.items()}


def _padded(name: str, cells: list[tuple[Shape, Array]], n_runs: int) -> Array:
    extents = {(*(index + 1 for index in place[1:]), *value.shape) for place, value in cells}
    if len(set(map(len, extents))) > 1:
        raise InputError(f"{name!r} must have the same number of axes in every run.")
    shape = (n_runs, *map(max, zip(*extents, strict=True)))
    if sum(value.size for _, value in cells) == math.prod(shape):
        whole = np.empty(shape, np.result_type(*{value.dtype for _, value in cells}))
    else:
        whole = np.full(shape, np.nan)
    for place, value in cells:
        whole[place + corner(value.shape)] = value
    return whole
