"""What each class or component of a model expects of one column."""

from typing import Any, NamedTuple

import numpy as np

from tunbridge.data.decoding import decode_column
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.table import Table
from tunbridge.densities.family import Components
from tunbridge.runtime.kernel import Floats

_GRID_POINTS = 300
_MOST_LEVELS = 10
_DRAWS = 2000
_PLOTTABLE_SECONDS = -3e10, 1.9e11  # about the years 1000 to 8000, well inside Matplotlib's


class Marginal(NamedTuple):
    """Heights, components by points: a curve over numbers, or bars over labels."""

    title: str
    points: Any
    heights: Floats
    curve: bool


def marginals(
    components: Components, schema: Schema, weights: Floats, columns: list[int], rows: Table | None
) -> list[Marginal]:
    """The given columns' marginals. Curves span the observed `rows`, or else the model's draws."""
    rng = np.random.default_rng(0)
    which = rng.choice(components.size, _DRAWS, p=weights).astype(np.int32)
    drawn = components.sample(schema, which, rng)
    found = {}
    for place, (form, part_columns) in enumerate(schema.parts):
        for within in np.flatnonzero(np.isin(part_columns, columns)).tolist():
            column = int(part_columns[within])
            if form in (Form.COUNTS, Form.WORDS):
                names = schema.levels.get(column) or [schema.name(j) for j in part_columns]
                title = str(schema.name(column)) if form is Form.WORDS else "counts"
                found[column] = _telling_words(title, names, components, schema, place, weights)
                break
            values = (rows or drawn).parts[place][:, within]
            if len(np.unique(values[~np.isnan(values)])) > 1:
                found[column] = _of_column(components, schema, place, within, values, weights)
    return [found[column] for column in columns if column in found]


def _of_column(
    components: Components, schema: Schema, place: int, within: int, values: Floats, weights: Floats
) -> Marginal:
    form, columns = schema.parts[place]
    column = int(columns[within])
    if form is Form.CODES:
        grid = np.arange(1.0, len(schema.levels[column]) + 1)
    else:
        low, high = np.nanquantile(values, [0.002, 0.998])
        low, high = (low, high) if high > low else (np.nanmin(values), np.nanmax(values))
        grid = np.linspace(low - (high - low) / 30, high + (high - low) / 30, _GRID_POINTS)
        grid = np.union1d(grid, np.nanquantile(values, np.linspace(0.01, 0.99, 50)))  # finds spikes
        grid = np.unique(grid.clip(0).round()) if form is Form.TALLIES else grid
        grid = grid.clip(*_PLOTTABLE_SECONDS) if schema.kinds[column] == Kind.DATE else grid
    block = Table.blank(schema, len(grid))
    block.parts[place][:, within] = grid
    heights = np.exp(components.score(block) + components.log_base(block))
    points = decode_column(schema, column, grid)
    if form is not Form.CODES:
        return Marginal(str(schema.name(column)), points, heights, curve=True)
    shown = np.sort(np.argsort(-(weights @ heights), kind="stable")[:_MOST_LEVELS])
    return Marginal(str(schema.name(column)), points[shown], heights[:, shown], curve=False)


def _telling_words(
    title: str, names: Any, components: Components, schema: Schema, place: int, weights: Floats
) -> Marginal:
    """The words, or count columns, that most mark out each component in turn."""
    block = Table.blank(schema, len(names))
    block.parts[place].setdiag(1.0)  # one row for each word
    rates = np.exp(components.score(block.take(slice(None))))
    rates[:, (rates == 1).all(axis=0)] = 0.0  # never seen
    rates = np.maximum(rates, 1e-300)
    others = (rates.sum(axis=0) - rates).clip(1e-300) / max(len(rates) - 1, 1)
    telling = rates * np.log(rates / others)
    ranked = np.argsort(-telling[np.argsort(-weights, kind="stable")], axis=1, kind="stable")
    shown = list(dict.fromkeys(ranked[:, :_MOST_LEVELS].T.ravel().tolist()))[:_MOST_LEVELS]
    return Marginal(title, [names[i] for i in shown], rates[:, shown], curve=False)
