"""A sample of bounded size from all the rows that a model has learned from. It is never saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.data.sequences import Sequences
from tunbridge.data.stacking import stacked
from tunbridge.data.table import Table
from tunbridge.densities.training import Training
from tunbridge.runtime.kernel import Floats, Ints

LEAST_ROWS, MOST_ROWS = 2500, 40_000
_MOST_CELLS = 2**20
_MOST_BATCHES = 64


class Batch(NamedTuple):
    table: Table
    labels: Ints
    weights: Floats
    copies: Floats
    """How many of the rows seen each one stands for."""
    credits: Floats
    """How many times each counts in the size of its class: a split's rows stand for the class."""
    groups: Ints
    """-1 where a row belongs to no group."""

    @classmethod
    def of(cls, training: Training, groups: Ints | None) -> "Batch":
        count = training.table.n_rows
        groups = np.broadcast_to(np.int32(-1), count) if groups is None else groups
        ones = np.broadcast_to(1.0, count)
        return cls(training.table, training.labels, training.weights, ones, ones, groups)

    def take(self, rows: Any, factor: float = 1.0) -> "Batch":
        taken = Batch(self.table.take(rows), *(column[rows] for column in self[1:]))
        return taken._replace(copies=taken.copies * factor)


@dataclass(frozen=True, eq=False)
class Reserve:
    batches: tuple[Batch, ...] = ()
    rate: float = 1.0
    """The share of the rows seen that are kept."""
    n_seen: int = 0

    def including(
        self,
        training: Training,
        groups: Ints | None,
        wanted: float,
        whole: bool = False,
        credit: float = 1.0,
    ) -> Self:
        """Keep `wanted` rows or up to twice that. `whole` keeps a new class's few rows."""
        table, n_seen = training.table, self.n_seen + training.table.n_rows
        cells = sum(getattr(part, "nnz", 0) for part in table.parts)
        cells = table.bounds[-1] * table.schema.width if isinstance(table, Sequences) else cells
        width = max(cells / table.n_rows if cells else table.schema.n_modelled, 1)
        most = max(min(wanted, MOST_ROWS, _MOST_CELLS / width), LEAST_ROWS)
        has_room = self.batches and self.rate * n_seen <= 2 * most
        rate = self.rate if has_room else min(most / n_seen, self.rate)
        own_rate = min(max(rate, LEAST_ROWS / 10 / table.n_rows * whole), 1.0)
        batches, rows = self.batches, np.arange(table.n_rows if own_rate == 1 else 0)
        if own_rate < 1 or rate < self.rate:
            rng = np.random.default_rng(n_seen)
            if rate < self.rate:
                share = rate / self.rate
                batches = tuple(
                    b.take(_some(len(b.labels), share, rng), 1 / share) for b in batches
                )
            rows = _some(table.n_rows, own_rate, rng)
        if len(rows):
            batch = Batch.of(training.take(rows), None if groups is None else groups[rows])
            copies, credits = batch.copies / own_rate, batch.credits * credit
            batches += (batch._replace(copies=copies, credits=credits),)
        if len(batches) > _MOST_BATCHES:
            batches = (_joined(batches, table.schema),)
        return type(self)(batches, rate, n_seen)

    def faded(self, memory: float) -> Self:
        """With each row standing for fewer."""
        return replace(
            self, batches=tuple(b._replace(copies=b.copies * memory) for b in self.batches)
        )

    def relabelled(self, places: Ints) -> Self:
        """Class `k` becomes `places[k]`, and is dropped if that is -1."""
        moved = (batch._replace(labels=places[batch.labels]) for batch in self.batches)
        return replace(self, batches=tuple(b.take(np.flatnonzero(b.labels >= 0)) for b in moved))

    def rows(self, schema: Schema) -> Batch | None:
        batches = [batch for batch in self.batches if len(batch.labels)]
        return _joined(batches, schema) if batches else None


def _some(count: int, share: float, rng: np.random.Generator) -> Any:
    return np.sort(rng.choice(count, min(int(count * share + rng.random()), count), replace=False))


def _joined(batches: Sequence[Batch], schema: Schema) -> Batch:
    tables, *others = zip(*batches, strict=True)
    return Batch(stacked(tables, schema), *map(np.concatenate, others))
