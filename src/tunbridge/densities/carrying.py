"""Statistics carried from one schema to the schema that further rows have made of it.

New levels and words start with a count of zero. A column of at most two values may change
between Gaussian and Bernoulli; its statistics convert without loss.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from tunbridge.data.schema import Form, Schema
from tunbridge.densities.family import placed
from tunbridge.dist.statistics import Counts, Moments, ratio
from tunbridge.runtime.kernel import Floats


def carried_parts(parts: tuple[Any, ...], old: Schema, new: Schema) -> tuple[Any, ...]:
    """The statistics of each of the new schema's parts."""
    if np.array_equal(old.kinds, new.kinds) and old.levels == new.levels:
        return parts
    by_columns = {tuple(p.columns): summary for p, summary in zip(old.parts, parts, strict=True)}
    columns = _Columns(parts, old)
    carried: list[Any] = []
    for part in new.parts:
        listed = part.columns.tolist()
        if part.form in (Form.CODES, Form.WORDS):
            carried.append(Counts(np.hstack([columns.counts(j, new.levels[j]) for j in listed])))
        elif tuple(listed) in by_columns and not old.levels.keys() & set(listed):
            carried.append(by_columns[tuple(listed)])
        else:
            carried.append(Moments(*np.stack([columns.moments(j) for j in listed], axis=-1)))
    return tuple(carried)


class _Columns:
    """Statistics taken apart by column."""

    def __init__(self, parts: tuple[Any, ...], schema: Schema) -> None:
        self._schema = schema
        self._counts: dict[int, Floats] = {}
        self._moments: dict[int, Floats] = {}
        for part, summary in zip(schema.parts, parts, strict=True):
            listed = part.columns.tolist()
            if part.form is Form.CODES:
                ends = pairwise(schema.level_starts)
                self._counts |= zip(listed, (summary.counts[:, a:b] for a, b in ends), strict=True)
            elif part.form is Form.WORDS:
                self._counts[listed[0]] = summary.counts
            elif isinstance(summary, Moments):
                stacked = np.array([summary.weight, summary.mean, summary.scatter])
                self._moments |= zip(listed, np.moveaxis(stacked, -1, 0), strict=True)

    def counts(self, column: int, levels: tuple[Any, ...]) -> Floats:
        if column in self._counts:
            known, counts = self._schema.levels[column], self._counts[column]
        else:
            known, (weight, mean, _) = self._schema.few_values[column], self._moments[column]
            high = np.clip(ratio(mean - known[0], known[-1] - known[0]), 0, 1) if known else 0.0
            counts = np.column_stack([weight * (1 - high), weight * high])[:, : len(known)]
        place = {level: i for i, level in enumerate(levels)}
        return placed(counts.T, np.array([place[level] for level in known], int), len(levels)).T

    def moments(self, column: int) -> Floats:
        """Weight, mean and scatter, by component."""
        if column in self._moments:
            return self._moments[column]
        counts, levels = self._counts[column].T, np.array(self._schema.levels[column], float)
        each = Moments(
            counts, np.broadcast_to(levels[:, None], counts.shape), np.zeros(counts.shape)
        )
        pooled = each.pooled()
        return np.array([pooled.weight, pooled.mean, pooled.scatter])
