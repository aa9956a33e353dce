"""Rows to learn from that stay in their partitions. Only statistics and samples come back."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.pieces import beside, length_of
from tunbridge.data.source import Source, read
from tunbridge.data.spread import Census, SpreadTable, covering, naming, without_numberings
from tunbridge.data.stacking import stacked
from tunbridge.data.table import Table
from tunbridge.data.target import read_classes, require_one_order, united
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.dist.membership import checked_weights
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Rows
from tunbridge.runtime.partitions import Partitions

_NO_ROWS = np.zeros(0, np.int32), np.zeros(0)


class Piece(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any

    def weights(self) -> Floats:
        given = self.sample_weight
        return checked_weights(1.0 if given is None else given, length_of(self.X))

    def source(self) -> Source | None:
        """Without the rows of weight 0."""
        return weighted_rows(read(self.X), self.sample_weight)[0] if self.weights().any() else None

    def training(self, table: Table, classes: NDArray[Any] | None) -> Training:
        weights = self.weights()
        kept = slice(None) if weights.all() else weights > 0
        if classes is None:
            return Training.ungrouped(table, weights[kept])
        own, labels = read_classes(self.y, len(weights))
        places = pd.Index(classes).get_indexer(own).astype(np.int32)
        return Training(table, places[labels[kept]], weights[kept], len(classes))


class Counted(NamedTuple):
    classes: NDArray[Any] | None
    sizes: NDArray[np.intp]
    weights: Any
    n_rows: list[int]  # of each partition

    @classmethod
    def of(cls, piece: Piece, place: int, labelled: bool) -> Self:
        with naming(place):
            weights = piece.weights()
            classes, labels = None, np.zeros(len(weights), np.int32)
            if labelled and len(weights):
                classes, labels = read_classes(piece.y, len(weights))
        sizes, totals = np.bincount(labels, weights > 0), np.bincount(labels, weights)
        classes = None if classes is None or not sizes.any() else classes[sizes > 0]
        return cls(classes, sizes[sizes > 0].astype(np.intp), totals[sizes > 0], [int(sizes.sum())])

    def merge(self, other: Self) -> Self:
        n_rows = self.n_rows + other.n_rows
        if not (len(self.sizes) and len(other.sizes)):
            return (self if len(self.sizes) else other)._replace(n_rows=n_rows)
        classes, places = None, np.zeros(2, np.int32)
        if self.classes is not None and other.classes is not None:
            classes, *each = united(self.classes, other.classes)
            places = np.concatenate(each)
        sizes = np.bincount(places, np.append(self.sizes, other.sizes)).astype(np.intp)
        weights = np.bincount(places, np.append(self.weights, other.weights)).astype(np.float64)
        return type(self)(classes, sizes, weights, n_rows)


def weighted_pieces(census: Census, y: Any, sample_weight: Any) -> tuple[Partitions, Counted]:
    """`y` is None for rows without classes."""
    require_one_order(census.pieces, y=y, sample_weight=sample_weight)
    columns = (
        beside(census.pieces, census.bounds, own, name)
        for name, own in (("y", y), ("sample_weight", sample_weight))
    )
    pieces, labelled = census.pieces.map(Piece, *columns), y is not None
    counted: Counted = pieces.fold(
        lambda piece, place: Counted.of(piece, place, labelled), Counted.merge, range(len(pieces))
    )
    if not counted.sizes.any():
        raise InputError("X has no rows, or every sample_weight is zero.")
    return pieces, counted


@dataclass(frozen=True, eq=False)
class SpreadTraining(Training):
    """Its own `labels` and `weights` are empty: those of the rows are in the partitions."""

    table: SpreadTable
    counted: Counted

    @classmethod
    def of(cls, density: Any, X: Any, y: Any, sample_weight: Any) -> Self:
        census = Census.of(X)
        pieces, counted = weighted_pieces(census, y, sample_weight)
        sample = read(census.sample)
        schema = density.training_table(sample, float(counted.weights.sum())).schema
        schema = without_numberings(schema, census.numberings, density.column_kinds())
        schema = covering(schema, sample, pieces, Piece.source)
        table = SpreadTable(schema, pieces, np.cumsum([0, *counted.n_rows]), Piece.source)
        return cls(table, *_NO_ROWS, len(counted.sizes), counted)

    @cached_property
    def group_weights(self) -> Floats:
        return np.asarray(self.counted.weights, np.float64)

    @cached_property
    def group_sizes(self) -> NDArray[np.intp]:
        return self.counted.sizes

    def pooled(self) -> Self:
        sizes, weights = self.group_sizes.sum(keepdims=True), self.group_weights.sum(keepdims=True)
        return replace(self, n_groups=1, counted=Counted(None, sizes, weights, self.counted.n_rows))

    def _fold(self, work: Callable[[Training, int], Any], merge: Any) -> Any:
        classes = self.counted.classes
        return self.table.fold(
            lambda table, piece, first: work(piece.training(table, classes), first), merge
        )

    def each_part(self, work: Callable[[Training, int], Any]) -> list[Any]:
        return self._fold(lambda own, first: [work(own, first)], operator.add)

    def take(self, rows: Rows) -> Training:
        classes = self.counted.classes
        parts, order = self.table.gather(
            lambda table, piece, own: piece.training(table, classes).take(own), rows
        )
        table = stacked([own.table for own in parts], self.table.schema)
        labels = np.hstack([own.labels for own in parts])
        weights = np.hstack([own.weights for own in parts])
        return Training(table, labels, weights, self.n_groups).take(order)

    def summarise(self, work: Any, least_rows: int = 0) -> Any:
        return self._fold(lambda own, _: own.summarise(work, least_rows), _merge)

    def summarise_by_group(self, work: Any, n_components: int) -> Any:
        return self._fold(lambda own, _: own.summarise_by_group(work, n_components), _merge)


def _merge(first: Any, second: Any) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):  # an infinite cell is named later
        return first.merge(second)
