"""A node from what an expert says about it."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.networks.nodes import (
    GaussianNode,
    Node,
    NoisyMaxNode,
    TableNode,
    require_distinct,
    require_table_size,
)
from tunbridge.runtime.errors import InputError, quoted

_NEEDS = {
    "table": set(),
    "function": set(),
    "noisy_or": {"leak"},
    "noisy_max": {"leak"},
    "sd": {"mean", "weights"},
}


def authored(name: Hashable, states: Any, parents: Sequence[Node], said: dict[str, Any]) -> Node:
    """`said` holds the keywords of `BayesianNetwork.add` that were given."""
    ways = [way for way in _NEEDS if way in said]
    if len(ways) != 1 or not said.keys() <= {ways[0], *_NEEDS[ways[0]]}:
        raise InputError(
            f"{name!r} needs one of table, function, noisy_or or noisy_max (with a leak), or sd "
            f"(with a mean and weights); got {quoted(said) or 'none'}."
        )
    if "sd" in said:
        if states is not None:
            raise InputError(f"{name!r} has an sd, so it is continuous and takes no states.")
        return _gaussian(name, parents, **said)
    if isinstance(states, str) or not hasattr(states, "__len__") or not len(states):
        raise InputError(f"{name!r} needs a list of states.")
    if continuous := [parent.name for parent in parents if not parent.states]:
        raise InputError(f"{name!r} is discrete, so its parent {continuous[0]!r} must be too.")
    states = tuple(state.item() if isinstance(state, np.generic) else state for state in states)
    require_distinct(f"The states of {name!r}", states)
    names = tuple(parent.name for parent in parents)
    if "table" in said:
        return TableNode(
            name,
            states,
            names,
            _unfolded(_by_label(name, said["table"], states, parents), parents, len(states)),
        )
    if "function" in said:
        return TableNode(name, states, names, _tabulated(name, states, parents, said["function"]))
    if "noisy_max" in said:
        effects = _by_parent(name, said["noisy_max"], names)
        return NoisyMaxNode(name, states, names, effects, said.get("leak", np.eye(len(states))[0]))
    return _noisy_or(name, states, parents, **said)


def _by_label(name: Hashable, table: Any, states: tuple[Any, ...], parents: Sequence[Node]) -> Any:
    """The labels of a pandas table count, unless they only number its rows or columns."""

    def places(index: pd.Index, wanted: pd.Index) -> Any:
        if isinstance(index, pd.RangeIndex) and set(index) != set(wanted):
            return slice(None)
        if index.nlevels > 1 and set(index.names) == set(wanted.names):
            index = index.reorder_levels(wanted.names)
        if len(index) != len(wanted) or set(index) != set(wanted):
            raise InputError(
                f"The table of {name!r} is labelled {quoted(index)}, not {quoted(wanted)}."
            )
        return index.get_indexer(wanted)

    table = pd.Series(table) if isinstance(table, Mapping) else table
    if isinstance(table, pd.Series):
        return table.to_numpy()[places(table.index, pd.Index(states))]
    if not isinstance(table, pd.DataFrame):
        return table
    cells = table.to_numpy()[:, places(table.columns, pd.Index(states))]
    if not parents:
        return cells
    rows = pd.MultiIndex.from_product([p.states for p in parents], names=[p.name for p in parents])
    return cells[places(table.index, rows if len(parents) > 1 else rows.get_level_values(0))]


def _unfolded(table: Any, parents: Sequence[Node], n_states: int) -> Any:
    """A table may have just one row for each combination of parents, the last turning fastest."""
    shape = tuple(len(parent.states) for parent in parents)
    try:
        flat = np.shape(table) == (math.prod(shape), n_states)
    except ValueError:
        return table
    return np.reshape(table, (*shape, n_states)) if flat else table


def _tabulated(
    name: Hashable, states: tuple[Any, ...], parents: Sequence[Node], function: Callable[..., Any]
) -> Any:
    shape = (*(len(parent.states) for parent in parents), len(states))
    require_table_size(repr(name), shape)
    places, table = {state: place for place, state in enumerate(states)}, np.zeros(shape)
    for row, causes in zip(
        table.reshape(-1, len(states)), product(*(p.states for p in parents)), strict=True
    ):
        if not isinstance(state := function(*causes), Hashable) or state not in places:
            raise InputError(f"The function gives {state!r} for {causes}: not a state of {name!r}.")
        row[places[state]] = 1.0
    return table


def _by_parent(name: Hashable, values: Any, parents: tuple[Hashable, ...]) -> tuple[Any, ...]:
    if isinstance(values, Mapping | pd.Series):
        values = [values[p] for p in parents] if set(values.keys()) == set(parents) else None
    if not hasattr(values, "__len__") or len(values) != len(parents):
        raise InputError(f"{name!r} needs one entry for each of {quoted(parents) or 'no parents'}.")
    return tuple(values)


def _noisy_or(
    name: Hashable, states: tuple[Any, ...], parents: Sequence[Node], noisy_or: Any, leak: Any = 0.0
) -> Node:
    names = tuple(parent.name for parent in parents)
    chances = *_by_parent(name, noisy_or, names), leak
    if len(states) != 2 or not all(isinstance(p, Real) and 0 <= float(p) <= 1 for p in chances):
        raise InputError("A noisy-OR has two states, and probabilities for its causes and leak.")
    effects = tuple(
        np.array([[1, 0]] + [[1 - chance, chance]] * (len(parent.states) - 1))
        for parent, chance in zip(parents, chances, strict=False)
    )
    return NoisyMaxNode(name, states, names, effects, np.array([1 - leak, leak]))


def _gaussian(
    name: Hashable, parents: Sequence[Node], sd: Any, mean: Any = 0.0, weights: Any = ()
) -> Node:
    switches = tuple(parent.name for parent in parents if parent.states)
    inputs = tuple(parent.name for parent in parents if not parent.states)
    shape = tuple(len(parent.states) for parent in parents if parent.states)
    arrays = [mean, sd, *_by_parent(name, weights, inputs)]
    try:
        if any(np.shape(array) not in ((), shape) for array in arrays):
            raise ValueError
        mean, sd, *slopes = (np.broadcast_to(np.array(array, float), shape) for array in arrays)
    except (TypeError, ValueError):
        raise InputError(
            f"The mean, sd and each weight of {name!r} must be a number, or of shape {shape}."
        ) from None
    stacked = np.stack(slopes, axis=-1) if slopes else np.zeros((*shape, 0))
    return GaussianNode(name, switches, inputs, mean, stacked, sd)
