"""Running a universal program again, on actual numbers, for each posterior draw."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.posterior.origin import Draws
from tunbridge.programs.program import Program
from tunbridge.programs.shapes import corner
from tunbridge.programs.sites import missing_name
from tunbridge.programs.untraced import Address, Chooser, Trace, execute, from_prior, stacked
from tunbridge.runtime.kernel import Floats

HasNewRows: TypeAlias = Callable[[int, int, bool], bool]
"""Whether a variable stands for other rows, from its old and new lengths and if it is scanned."""


def begins_with(new: Floats, old: Floats) -> bool:
    return np.array_equal(old, new[: len(old)] if old.ndim and new.ndim else new, equal_nan=True)


def predicted_untraced(
    program: Program,
    fitted: Draws,
    count: int,
    observed: Mapping[str, Floats],
    has_new_rows: HasNewRows,
    fresh: Collection[str],
    rng: np.random.Generator,
) -> Draws:
    trial, stale = rerun(program, fitted, 0, rng), set(fresh)
    scanned = {name for name, step in trial.choices if step}
    for name, data in stacked([trial.observed]).items():
        if name not in observed or not begins_with(data[0], observed[name]):
            stale.add(missing_name(name))
    for name, rows in stacked([trial.values]).items():
        old, new = np.shape(fitted.get(name, ()))[1:], rows.shape[1:]
        if old and new and old[0] != new[0] and has_new_rows(old[0], new[0], name in scanned):
            stale.add(name)
    usable = {name: rows for name, rows in fitted.items() if name not in stale}
    traces = [rerun(program, usable, row, rng) for row in range(count)]
    fillings = {missing_name(name) for trace in traces for name, _ in trace.observed}
    drawn = {
        name: rows
        for name, rows in stacked(
            [{at: c.value for at, c in t.choices.items()} for t in traces]
        ).items()
        if name not in fillings and not np.array_equal(rows, fitted.get(name, ()), equal_nan=True)
    }
    return drawn | stacked([trace.derived | trace.replicates for trace in traces])


def rerun(program: Program, fitted: Draws, row: int, rng: np.random.Generator) -> Trace:
    fresh = from_prior(rng)
    return execute(program, _recalling(fitted, row, fresh), replicate=fresh)


def _recalling(fitted: Draws, row: int, fresh: Chooser) -> Chooser:
    def choose(address: Address, distribution: Distribution, batch: Shape) -> Array:
        (name, step), shape = address, batch + distribution.event_shape
        try:
            value = np.asarray(fitted[name][(row, *step)])
        except (KeyError, IndexError):
            return fresh(address, distribution, batch)
        if value.ndim != len(shape) or value.shape[len(batch) :] < shape[len(batch) :]:
            return fresh(address, distribution, batch)
        known, value = value[corner(shape)], np.full(shape, np.nan)
        value[corner(known.shape)] = known
        if np.isnan(value).any():
            value = np.where(np.isnan(value), fresh(address, distribution, batch), value)
        return value.astype(int if distribution.support.discrete else float)

    return choose
