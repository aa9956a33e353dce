"""What a network is made of. Each piece is immutable, and checks itself when it is made."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats

MOST_NODES = 20_000
MOST_TABLE_CELLS = 2**26
MOST_AXES = 32
_ROUNDING = 0.011  # a row of two-digit probabilities may miss 1 by this much


def require_table_size(owner: str, shape: tuple[int, ...]) -> None:
    if len(shape) > MOST_AXES or math.prod(shape) > MOST_TABLE_CELLS:
        raise InputError(
            f"The table of {owner} would have {len(shape)} axes and {math.prod(shape):,} cells; "
            f"the limits are {MOST_AXES} and {MOST_TABLE_CELLS:,}."
        )


def require_hashable(what: str, names: tuple[Any, ...]) -> None:
    try:
        hash(tuple(names))
    except TypeError:
        raise InputError(f"{what} must be text, numbers or tuples; got {names!r:.80}.") from None


def require_distinct(what: str, names: tuple[Hashable, ...]) -> None:
    require_hashable(what, names)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{what} repeat: {quoted(repeated)}.")


def _numbers(what: str, values: Any, least: float = -np.inf) -> Floats:
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{what} must be an array of numbers, with rows of one length.") from None
    if not (np.isfinite(array) & (array >= least)).all():
        raise InputError(f"{what} must be finite{', and 0 or more' * (least == 0)}.")
    array.flags.writeable = False
    return array


def _chances(what: str, values: Any, ndim: int, n_states: int) -> Floats:
    """Rows that sum to 1 keep their bits, and those that miss it by rounding are scaled."""
    table = _numbers(what, values, least=0)
    if table.ndim != ndim or table.shape[-1] != n_states or not table.size:
        raise InputError(
            f"{what} must have {ndim} axes, the last for the {n_states} states; "
            f"its shape is {table.shape}."
        )
    totals = table.sum(axis=-1, keepdims=True)
    misses = np.abs(totals - 1)
    if misses.max() > _ROUNDING:
        row = np.unravel_index(misses.argmax(), misses.shape)
        place = f"row {[int(i) for i in row[:-1]]}" if ndim > 1 else "it"
        raise InputError(f"{what} must sum to 1 along its last axis; {place} has {totals[row]:g}.")
    return (
        table
        if misses.max() < 1e-14
        else _numbers(what, table / np.where(misses < 1e-14, 1, totals))
    )


def _settle(node: Any, **fields: Any) -> None:
    require_distinct(f"The parents of {node.name!r}", node.parents)
    require_distinct(f"The states of {node.name!r}", node.states)
    vars(node).update(fields)


@dataclass(frozen=True, eq=False)
class TableNode:
    """The axes of `table` are the parents in order, and then the node."""

    name: Hashable
    states: tuple[Any, ...]
    parents: tuple[Hashable, ...]
    table: Floats

    def __post_init__(self) -> None:
        what = f"The table of {self.name!r}"
        _settle(self, table=_chances(what, self.table, len(self.parents) + 1, len(self.states)))

    @property
    def parent_sizes(self) -> tuple[int, ...]:
        return self.table.shape[:-1]


@dataclass(frozen=True, eq=False)
class NoisyMaxNode:
    """The last of the states that its causes bring about, each on its own. Two make a noisy-OR."""

    name: Hashable
    states: tuple[Any, ...]
    parents: tuple[Hashable, ...]
    effects: tuple[Floats, ...]
    """For each parent, its states by the node's: what that cause alone would bring about."""
    leak: Floats
    """What comes about with no cause."""

    def __post_init__(self) -> None:
        if len(self.effects) != len(self.parents):
            raise InputError(f"{self.name!r} needs one effect for each of its parents.")
        effects = tuple(
            _chances(f"The effect of {parent!r} on {self.name!r}", effect, 2, len(self.states))
            for parent, effect in zip(self.parents, self.effects, strict=True)
        )
        leak = _chances(f"The leak of {self.name!r}", self.leak, 1, len(self.states))
        _settle(self, effects=effects, leak=leak)

    @property
    def parent_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.effects))

    @property
    def steps(self) -> list[Floats]:
        """For each cause: the state so far, by the cause's state, by the state after it."""
        levels = np.arange(len(self.states))
        greater = np.maximum.outer(levels, levels)[:, :, None] == levels
        return [np.einsum("ce,bea->bca", effect, greater) for effect in self.effects]

    @cached_property
    def table(self) -> Floats:
        require_table_size(repr(self.name), (*self.parent_sizes, len(self.states)))
        table = self.leak
        for step in self.steps:
            table = np.tensordot(table, step, 1)
        return table


@dataclass(frozen=True, eq=False)
class GaussianNode:
    """Normal about `intercept + weights @ inputs`, with its own parameters for each combination of
    the states of `switches`. Those are the leading axes of all three arrays."""

    name: Hashable
    switches: tuple[Hashable, ...]
    """The discrete parents."""
    inputs: tuple[Hashable, ...]
    """The continuous parents."""
    intercept: Floats
    weights: Floats
    sd: Floats

    def __post_init__(self) -> None:
        intercept, weights, sd = (
            _numbers(f"The {name} of {self.name!r}", getattr(self, name))
            for name in ("intercept", "weights", "sd")
        )
        shapes = intercept.ndim, sd.shape, weights.shape
        if shapes != (len(self.switches), intercept.shape, (*intercept.shape, len(self.inputs))):
            raise InputError(f"The parameters of {self.name!r} do not fit its parents.")
        if not (sd > 0).all():
            raise InputError(f"The sd of {self.name!r} must be positive.")
        _settle(self, intercept=intercept, weights=weights, sd=sd)

    @property
    def states(self) -> tuple[Any, ...]:
        return ()

    @property
    def parents(self) -> tuple[Hashable, ...]:
        return self.switches + self.inputs

    @property
    def parent_sizes(self) -> tuple[int, ...]:
        return self.intercept.shape + (0,) * len(self.inputs)


Node: TypeAlias = TableNode | NoisyMaxNode | GaussianNode


def n_parameters(node: Node) -> int:
    if isinstance(node, GaussianNode):
        return node.weights.size + 2 * node.sd.size
    rows = (
        math.prod(node.parent_sizes) if isinstance(node, TableNode) else sum(node.parent_sizes) + 1
    )
    return rows * (len(node.states) - 1)


@dataclass(frozen=True, eq=False)
class Potential:
    """A factor of a Markov network, with an axis for each of `variables`."""

    variables: tuple[Hashable, ...]
    table: Floats

    def __post_init__(self) -> None:
        what = f"The potential over {quoted(self.variables)}"
        require_distinct(f"{what}: its variables", self.variables)
        vars(self)["table"] = _numbers(what, self.table, least=0)
        if self.table.ndim != len(self.variables) or not self.table.size:
            raise InputError(f"{what} must have an axis for each; its shape is {self.table.shape}.")
