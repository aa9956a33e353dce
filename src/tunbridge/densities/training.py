"""Rows to learn from, and the passes over them that collect statistics."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.ragged import Ragged
from tunbridge.data.source import Source
from tunbridge.data.table import Table
from tunbridge.data.target import require_one_order
from tunbridge.dist.membership import Labels, Shares, checked_weights
from tunbridge.dist.statistics import Statistics
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints, Rows
from tunbridge.runtime.threads import for_each, spans

_Statistics = TypeVar("_Statistics", bound=Statistics)
_Source = TypeVar("_Source", Source, Ragged)

_CELLS_FOR_THREADS = 150_000


@dataclass(frozen=True, eq=False)
class Training:
    """Weighted rows, each in one of `n_groups` groups. Every group gets a density of its own."""

    table: Table
    labels: Ints
    weights: Floats
    n_groups: int

    @classmethod
    def ungrouped(cls, table: Table, weights: Floats) -> "Training":
        return cls(table, np.broadcast_to(np.int32(0), table.n_rows), weights, 1)

    def take(self, rows: Rows) -> "Training":
        return Training(self.table.take(rows), self.labels[rows], self.weights[rows], self.n_groups)

    def pooled(self) -> "Training":
        return Training.ungrouped(self.table, self.weights)

    def each_part(self, work: Callable[["Training", int], Any]) -> list[Any]:
        """`work` takes rows that are in one place, and the number of the first of them."""
        return [work(self, 0)]

    @cached_property
    def group_weights(self) -> Floats:
        if self.n_groups == 1:
            return np.array([self.weights.sum()])
        if self.weights.strides == (0,):  # one weight for all rows, which need not be spelled out
            return self.group_sizes * self.weights[:1].sum()
        return np.bincount(self.labels, self.weights, self.n_groups).astype(np.float64)

    @cached_property
    def group_sizes(self) -> NDArray[np.intp]:
        if self.n_groups == 1:
            return np.array([self.table.n_rows])
        blocks = spans(self.table.n_rows, 2**16)  # NumPy would widen all the labels at once
        return np.sum(
            [np.bincount(self.labels[b], minlength=self.n_groups) for b in blocks], axis=0
        )

    @cached_property
    def unit(self) -> float:
        """The weight of one observation. Weights that average below 1 are only relative."""
        return min(float(self.group_weights.sum()) / max(self.table.n_rows, 1), 1.0)

    @cached_property
    def lookups(self) -> dict[str, Any]:
        """What one start derives from the rows, kept for the next."""
        return {}

    def group_rows(self, group: int, span: slice | None = None) -> Rows:
        """The rows of one group, or a span of them."""
        span = span or slice(0, self.group_sizes[group])
        rows = slice(self._group_starts[group] + span.start, self._group_starts[group] + span.stop)
        return rows if self._order is None else self._order[rows]

    def summarise(
        self, work: Callable[[Table, Labels], _Statistics], least_rows: int = 0
    ) -> _Statistics:
        """One pass in row order, each block holding any groups."""

        def block(rows: slice) -> tuple[int, _Statistics]:
            labels, weights = map(np.ascontiguousarray, (self.labels[rows], self.weights[rows]))
            return 0, work(self.table.take(rows), Labels(labels, weights, self.n_groups))

        blocks = self.table.spans(n_summaries=self.n_groups)
        if blocks[0].stop < least_rows:
            blocks = spans(self.table.n_rows, least_rows)
        return _merged(block, blocks, threaded=True)

    def summarise_by_group(
        self, work: Callable[[Table, Shares], _Statistics], n_components: int
    ) -> _Statistics:
        """One pass in which each block holds one group, so that only its components are scored."""

        def block(task: tuple[int, slice]) -> tuple[int, _Statistics]:
            rows = self.group_rows(*task)
            shares = Shares(np.ascontiguousarray(self.weights[rows])[None], first=task[0])
            return task[0], work(self.table.take(rows), shares)

        return _merged(
            block, list(self._group_spans(n_components)), self.pays_for_threads(n_components)
        )

    def pays_for_threads(self, n_components: int) -> bool:
        """On small groups, threads spend longer passing Python's lock than they save."""
        cells = self.table.n_rows * self.table.schema.width / self.n_groups
        return cells * n_components >= _CELLS_FOR_THREADS

    def _group_spans(self, n_components: int) -> Iterator[tuple[int, slice]]:
        for group, size in enumerate(self.group_sizes.tolist()):
            yield from (
                (group, span) for span in self.table.spans(n_components, size, n_components)
            )

    @cached_property
    def _group_starts(self) -> list[int]:
        return [0, *np.cumsum(self.group_sizes).tolist()]

    @cached_property
    def _order(self) -> NDArray[np.intp] | None:
        if self.n_groups == 1 or (self.labels[:-1] <= self.labels[1:]).all():
            return None
        return np.argsort(self.labels, kind="stable")


def _merged(
    work: Callable[[Any], tuple[int, _Statistics]], tasks: Sequence[Any], threaded: bool
) -> _Statistics:
    """Merge the results that share a key, and lay different keys end to end."""
    totals: dict[int, _Statistics] = {}

    def collect(result: tuple[int, _Statistics]) -> None:
        key, statistics = result
        with np.errstate(invalid="ignore", over="ignore"):  # an infinite cell is named later
            totals[key] = totals[key].merge(statistics) if key in totals else statistics

    for_each(work, tasks, collect, threaded)
    return totals[0].concatenate(list(totals.values()))


def weighted_rows(source: _Source, sample_weight: Any) -> tuple[_Source, Floats, Rows]:
    """The rows that count, their weights and their places. Weight 0 is as if never there."""
    if sample_weight is None:
        return source, np.broadcast_to(1.0, source.n_rows), slice(None)
    require_one_order(source, sample_weight=sample_weight)
    weights = checked_weights(sample_weight, source.n_rows)
    if weights.all():
        return source, weights, slice(None)
    kept = np.flatnonzero(weights)
    if not kept.size:
        raise InputError("Every sample_weight is zero; at least one weight must be positive.")
    return source.take(kept), weights[kept], kept
