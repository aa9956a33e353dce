"""The joint frequencies that an estimand is evaluated on, from rows or from a model."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.data.source import Cells, Coded, Source, read
from tunbridge.data.spelling import tidy
from tunbridge.networks.queries import Queries
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True)
class Observations:
    names: Mapping[int, Hashable]
    states: Mapping[int, pd.Index]
    joint: Callable[[Sequence[int]], Floats]
    """Counts or probabilities, with an axis for each node."""
    absence: str
    """How a message says that some states never occur together."""


def observations_of(source: Any, names: Mapping[int, Hashable]) -> Observations:
    if isinstance(source, Queries):
        return _from_model(source, names)
    return _from_rows(read(source), names)


def _from_model(model: Queries, names: Mapping[int, Hashable]) -> Observations:
    states = {}
    for node, name in names.items():
        marginal = model.query([name])
        if not isinstance(marginal, pd.Series):
            raise _continuous(f"The variable {name!r}")
        states[node] = marginal.index

    def joint(nodes: Sequence[int]) -> Floats:
        chances = model.query([names[node] for node in nodes]).to_numpy(np.float64)
        return chances.reshape([len(states[node]) for node in nodes])

    return Observations(names, states, joint, "the network gives probability 0 to")


def _from_rows(source: Source, names: Mapping[int, Hashable]) -> Observations:
    places = {source.name(column): column for column in range(source.width)}
    columns = {}
    for node, name in names.items():
        if name not in places:
            raise InputError(f"There is no column {name!r}; {suggestion(name, list(places))}")
        columns[node] = _discrete(source.cells(places[name]), name)

    def joint(nodes: Sequence[int]) -> Floats:
        shape = [len(columns[node].values) for node in nodes]
        complete = np.all([columns[node].codes >= 0 for node in nodes], axis=0)
        cells = np.ravel_multi_index([columns[node].codes[complete] for node in nodes], shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(np.float64)

    states = {node: pd.Index(own.values, tupleize_cols=False) for node, own in columns.items()}
    return Observations(names, states, joint, "no complete row has")


def _discrete(cells: Cells, name: Hashable) -> Coded:
    if not isinstance(cells, Coded):
        codes, values = pd.factorize(cells)
        whole = (
            values.dtype.kind != "M" and (np.isfinite(values) & (values == values.round())).all()
        )
        if values.dtype.kind == "M" or (not whole and len(values) > 2):
            raise _continuous(f"Column {name!r}")
        as_integers = whole and values.dtype.kind == "f"  # a gap turns whole numbers into floats
        cells = Coded(codes, [int(value) if as_integers else value for value in values.tolist()])
    order = [k for k, value in enumerate(cells.values) if tidy(str(value))]  # blanks are missing
    if not order:
        raise InputError(f"Column {name!r} is empty.")
    if not cells.declared:
        with suppress(TypeError):
            order = sorted(order, key=cells.values.__getitem__)
    places = pd.Index(order).get_indexer(np.arange(len(cells.values)))
    return Coded(cells.spread(places, -1), [cells.values[place] for place in order])


def _continuous(what: str) -> InputError:
    return InputError(
        f"{what} is continuous, and an estimand is evaluated over states. "
        "Cut it into bins, or make it categorical."
    )
