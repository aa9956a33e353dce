"""From a user's table to the variables of a network, and to its rows."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.encoding import find_columns, learn
from tunbridge.data.kinds import ColumnKinds, holds_dates, infer_schema
from tunbridge.data.levels import as_coded, levels_of
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.source import Coded, Source
from tunbridge.data.table import Table, require
from tunbridge.networks.factors import Variables
from tunbridge.networks.rows import MISSING, Rows
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.threads import for_each

MOST_WHOLE_STATES = 20
_HEAD, _ROWS_FOR_THREADS = 256, 5000


def learned_table(source: Source, declared: ColumnKinds, weight: float) -> Table:
    """Every column is categorical, Gaussian or set aside. A few whole numbers are states."""
    if not (source.n_rows and source.width):
        raise InputError("X has no rows." if source.width else "X has no columns.")
    if not declared and source.matrix is None and source.n_rows > _ROWS_FOR_THREADS:
        for_each(source.cells, range(source.width))  # Arrow codes text without the GIL
    schema = infer_schema(source, declared, weight)
    kinds, chosen = {}, declared if isinstance(declared, Mapping) else {}
    for j, kind in enumerate(map(Kind, schema.kinds)):
        name = source.name(j)
        if not (isinstance(declared, str) or name in chosen or j in chosen):
            few = j in schema.few_values and j not in schema.empty
            if kind == Kind.TEXT or few or (kind == Kind.GAUSSIAN and _are_states(source, j)):
                kind = Kind.CATEGORICAL
        if kind in (Kind.LOGNORMAL, Kind.POISSON, Kind.MULTINOMIAL, Kind.TEXT):
            raise InputError(
                f"Column {name!r} is {kind.name.lower()}, but a node is categorical or gaussian."
            )
        aside = kind == Kind.IDENTIFIER or j in schema.empty
        kinds[name] = "ignore" if aside else "categorical" if kind == Kind.BERNOULLI else kind.name
    return learn(source, kinds, weight)


def _are_states(source: Source, column: int) -> bool:
    values = gather(source, np.array([column]))

    def are_few(rows: slice) -> bool:
        distinct = pd.unique(values[rows][:, 0])
        distinct = distinct[~np.isnan(distinct)]
        return len(distinct) <= MOST_WHOLE_STATES and bool((distinct == distinct.round()).all())

    return are_few(slice(_HEAD)) and are_few(slice(None))


def variables_of(schema: Schema, declared: Mapping[Hashable, Any]) -> Variables:
    """The modelled columns, and then any hidden variables among those with `declared` states."""
    found = {
        schema.name(j): schema.levels.get(j, ())
        for j in sorted(schema.modelled_columns)
        if schema.levels.get(j) != () or schema.name(j) in declared  # no states would mean Gaussian
    }
    found |= {name: tuple(pd.Index(list(states)).tolist()) for name, states in declared.items()}
    return Variables(tuple(found), tuple(found.values()))


def in_given_order(variables: Variables, source: Source, fixed: Collection[Hashable]) -> Variables:
    """With the states of a frame's categorical columns in the order of its categories."""
    states = list(variables.states)
    for variable, place in enumerate(places_of(variables, source)):
        cells = None if place is None or source.matrix is not None else source.cells(place)
        if isinstance(cells, Coded) and cells.declared and variables.names[variable] not in fixed:
            found = dict.fromkeys(variables.find(variable, cells.values))
            if set(found) == set(range(len(states[variable]))):
                states[variable] = tuple(states[variable][k] for k in found if k is not None)
    return Variables(variables.names, tuple(states))


def with_states_in(
    source: Source,
    variables: Variables,
    closed: Collection[Hashable],
    labelled: Collection[Hashable],
) -> Variables:
    """With any new states that the rows bring, except for the variables that are `closed`.

    Numbers are not taken for ever more states, unless the variable was `labelled` categorical.
    """
    states = list(variables.states)
    for variable, place in enumerate(places_of(variables, source)):
        if place is not None and states[variable] and variables.names[variable] not in closed:
            new = _codes(variables, variable, source.cells(place), learning=True)[1]
            if new:
                states[variable] = levels_of(variables.names[variable], {*states[variable], *new})
            is_numeric = all(isinstance(state, Real) for state in states[variable])
            if (
                new
                and is_numeric
                and variables.names[variable] not in labelled
                and (len(states[variable]) > MOST_WHOLE_STATES or any(state % 1 for state in new))
            ):
                raise InputError(
                    f"The first batch made {variables.names[variable]!r} look like a few states, "
                    "but this one does not. Set its kind with columns=, and fit again."
                )
    return Variables(variables.names, tuple(states))


def source_of(table: Table) -> Source:
    """The modelled columns of a table as a source again."""
    block, schema = table.take(slice(None)), table.schema
    cells: dict[int, Any] = {}
    for part, values in zip(schema.parts, block.parts, strict=True):
        for j, column in zip(part.columns.tolist(), values.T, strict=True):
            coded = part.form is Form.CODES
            cells[j] = Coded(column - 1, list(schema.levels[j])) if coded else column
    names = tuple(map(schema.name, cells))
    return Source(table.n_rows, len(cells), list(cells.values()).__getitem__, names=names)


def rows_of(
    variables: Variables,
    source: Source,
    weights: Floats,
    strict: bool = False,
    withheld: Collection[int] = (),
) -> Rows:
    """A variable with no column is missing. So is an unknown state, unless `strict`."""
    places, columns, strangers = places_of(variables, source), [], []
    for variable, (place, states) in enumerate(zip(places, variables.states, strict=True)):
        if place is None or variable in withheld:
            gap = np.int32(MISSING) if states else np.nan
            columns.append(np.broadcast_to(gap, source.n_rows))
        elif states:
            codes, unknown = _codes(variables, variable, source.cells(place))
            columns.append(codes)
            strangers += [f"{quoted(unknown, 3)} in {variables.names[variable]!r}"] * bool(unknown)
        else:
            own, dated = np.array([place]), holds_dates(source.cells(place))
            as_dates = Schema(None, np.full(source.width, Kind.DATE, np.int8)) if dated else None
            values = gather(source, own, as_dates)
            require(source, values, own, lambda x: ~(np.abs(x) > 1e150), "must be finite")
            columns.append(values[:][:, 0])
    if strangers and strict:
        raise InputError(f"Not among the network's states: {'; '.join(strangers[:3])}.")
    if strangers:
        warn(DataNotice(f"Not among the states, so taken as missing: {'; '.join(strangers[:3])}."))
    return Rows(variables.names, tuple(map(len, variables.states)), tuple(columns), weights)


def places_of(variables: Variables, source: Source) -> list[int | None]:
    """Each variable's column: by name, or in order if the columns have no names."""
    names = source.names or tuple(range(source.width))
    places = find_columns(variables.names, names)
    if source.names is None:
        numbered = [name for name in variables.names if isinstance(name, int)]
        if source.width == len(places) and not set(variables.names) >= set(names):
            return list(range(source.width))
        if source.width <= max(numbered, default=source.width):
            raise InputError(
                f"X has {source.width} columns, but there are {len(places)} variables. An array "
                "needs them all, with NaN for any that are not known."
            )
    if places.count(None) == len(places):
        raise InputError(f"No column of X is a variable; those are {quoted(variables.names)}.")
    return places


def _codes(
    variables: Variables, variable: int, cells: Any, learning: bool = False
) -> tuple[Ints, list[Any]]:
    cells = as_coded(cells)
    found = variables.find(variable, cells.values, learning)
    unknown = [value for value, place in zip(cells.values, found, strict=True) if place is None]
    places = np.array([MISSING if place is None else place for place in found], np.int32)
    return cells.spread(places, MISSING), unknown


def with_interventions(
    rows: Rows, variables: Variables, interventions: Any, n_rows: int, kept: Any
) -> Rows:
    """`rows` are those `kept` of the `n_rows` that `interventions` describes."""
    masks = {v: own[kept] for v, own in _intervened_in(variables, n_rows, interventions).items()}
    for variable, mask in masks.items():
        if (mask & rows.gaps(variable)).any():
            raise InputError(f"A row sets {rows.names[variable]!r}, but its value is missing.")
    return replace(rows, intervened=masks)


def _intervened_in(
    variables: Variables, n_rows: int, interventions: Any
) -> dict[int, NDArray[np.bool_]]:
    """From a name, a list of names or None for each row; or from a mask for each variable."""
    if interventions is None:
        return {}
    found: dict[int, Any] = {}
    if isinstance(interventions, Mapping | pd.DataFrame):
        found = {variables.number(name): np.asarray(mask) for name, mask in interventions.items()}
    elif not isinstance(interventions, str) and hasattr(interventions, "__len__"):
        if all(isinstance(i, Real | np.bool_) and i == i for i in interventions):
            raise InputError(
                "The second argument is interventions, the names of what was set in each row. To "
                "predict classes, put them in the table, or use tb.BayesClassifier."
            )
        each = [tuple(i) if isinstance(i, list | set) else i for i in interventions]
        codes, distinct = pd.factorize(pd.Series(each, dtype=object))
        for code, names in enumerate(distinct):
            for variable in variables.listed(None if names == "" else names):
                found[variable] = found.get(variable, False) | (codes == code)
    else:
        raise InputError("interventions must have an entry for each row: None, or what was set.")
    for variable, mask in found.items():
        name = variables.names[variable]
        if mask.shape != (n_rows,) or mask.dtype != bool:
            raise InputError(f"interventions must say for all {n_rows} rows if {name!r} was set.")
    return {variable: mask for variable, mask in found.items() if mask.any()}


def frame_of(variables: Variables, columns: Mapping[int, NDArray[Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Index(states).take(columns[variable]) if states else columns[variable]
            for variable, (name, states) in enumerate(
                zip(variables.names, variables.states, strict=True)
            )
        }
    )
