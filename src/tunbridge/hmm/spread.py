"""Sequences that stay in their partitions. No sequence is split between two."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from tunbridge.data.pieces import (
    beside,
    collected,
    is_spread,
    length_of,
    partitions_of,
    rows_of,
    size_of,
    whole_sequences,
)
from tunbridge.data.ragged import Ragged, read_sequences
from tunbridge.data.sequences import Sequences, bounds_of
from tunbridge.data.source import Source, read
from tunbridge.data.spread import ROWS_TO_INFER, SpreadTable, covering, naming
from tunbridge.data.table import Table
from tunbridge.data.target import require_one_order
from tunbridge.densities.family import Family
from tunbridge.densities.training import Training
from tunbridge.dist.membership import checked_weights
from tunbridge.hmm.baum_welch import Expected, Observed
from tunbridge.hmm.bookkeeping import clocks_of, require_order_of_clocks
from tunbridge.hmm.components import HiddenChains
from tunbridge.hmm.design import Design
from tunbridge.hmm.trellis import UNKNOWN
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Ints, Longs

_STEPS_TO_STAND_FOR_ALL = 16_384


@dataclass(frozen=True, eq=False)
class SpreadObserved(Observed):
    """The sequences' lengths and weights are here. Their steps and known states are not.

    A piece holds the steps, their lengths and then, if any is known, their states.
    """

    has_states: bool = False

    @classmethod
    def of(cls, design: Design, columns: Any, X: Any, lengths: Any, sample_weight: Any) -> Self:
        pieces, each = whole_sequences(X, lengths)
        pieces = pieces.map(lambda *given: given, each)

        def look(piece: Any) -> tuple[Any, int]:
            return np.diff(_opened(piece).bounds), size_of(piece[0])

        each, sizes = zip(*pieces.each(look), strict=True)
        bounds, pieces = bounds_of([own.sum() for own in each]), pieces.kept(sum(sizes))
        if not bounds[-1]:
            raise InputError("X has no steps.")
        head = _opened(pieces.only([int(np.diff(bounds).argmax())]).each(_head)[0])
        schema = design.encoded(head).schema
        clocks = clocks_of(schema, columns)

        def check(piece: Any, place: int) -> None:
            with naming(place):
                if design.given is not None and length_of(piece[0]):
                    design.encoded(_opened(piece))
                require_order_of_clocks(_opened(piece), clocks)

        pieces.each(check, range(len(pieces)))
        if design.given is None:
            schema = covering(schema, head.steps, pieces, _steps)
        sequences = Sequences(
            SpreadTable(schema, pieces, bounds, _steps), bounds_of(np.hstack(each))
        )
        weights = 1.0 if sample_weight is None else collected(sample_weight)
        if not (weights := checked_weights(weights, sequences.n_rows)).any():
            raise InputError("Every sample_weight is zero; at least one weight must be positive.")
        return cls(sequences, weights)

    def with_states(self, design: Design, y: Any) -> tuple[Self, Any]:
        """With the known states in the pieces; and the states' names."""
        table, bounds = self._table, self.sequences.bounds
        if is_spread(y):
            flat = partitions_of(y).map(np.ravel) if getattr(y, "ndim", 1) == 2 else y
            cells = beside(table.pieces, table.bounds, flat, "y")
            distinct = cells.fold(_distinct, lambda *both: _distinct(pd.concat(both)))
            states, known = design.states_in(distinct, _outline(bounds_of([len(distinct)])))
            numbered = cells.map(partial(_numbered, distinct, known))
        else:
            require_one_order(table.pieces.map(lambda own: own[0]), y=y)
            states, known = design.states_in(y, _outline(bounds))
            numbered = beside(table.pieces, table.bounds, known, "y")
        if known is None:
            return self, states
        pieces = table.pieces.map(lambda own, y: (*own, y), numbered.kept(4 * table.n_rows))
        steps = SpreadTable(table.schema, pieces, table.bounds, _steps)
        return replace(self, sequences=Sequences(steps, bounds), has_states=True), states

    @property
    def _table(self) -> SpreadTable:
        return cast(SpreadTable, self.sequences.steps)

    @property
    def knows_states(self) -> bool:
        return self.has_states

    def known_at(self, steps: Longs) -> Ints | None:
        if not self.has_states:
            return None
        found, order = self._table.gather(lambda _, piece, own: piece[2][own], steps)
        return np.concatenate(found)[order]

    def known_within(self, firsts: Longs, lengths: Longs) -> Longs:
        table, parts = self._table, []
        for start, stop in pairwise(table.bounds):
            runs = np.flatnonzero((start <= firsts) & (firsts < stop))
            parts.append((runs, firsts[runs] - start, lengths[runs]))

        def of_partition(steps: Table, piece: Any, part: tuple[Longs, Longs, Longs]) -> Longs:
            whole = Observed(Sequences(steps, bounds_of([steps.n_rows])), np.ones(1), piece[2])
            runs, states = whole.known_within(*part[1:])
            return np.array([part[0][runs], states])

        return table.fold(of_partition, lambda *both: np.hstack(both), parts)

    @property
    def steps(self) -> Training:
        """Evenly spaced ones, from which an emission takes its bins and its floors."""
        table, bounds = self.sequences.steps, self.sequences.bounds
        table.require_finite()
        rows = np.arange(0, table.n_rows, -(-table.n_rows // _STEPS_TO_STAND_FOR_ALL))
        return Training.ungrouped(
            table.take(rows), self.weights[bounds.searchsorted(rows, "right") - 1]
        )

    def expected(self, model: HiddenChains, chain: int, family: Family | None) -> Expected:
        table, bounds, own = self._table, self.sequences.bounds, []
        for start, stop in pairwise(table.bounds):
            first, last = bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop)
            ends, weights = bounds[first : last + 1] - start, self.weights[first:last]
            own.append((ends, range(first, last), weights))

        def of_partition(steps: Table, piece: Any, part: tuple[Any, range, Any]) -> Expected:
            observed = Observed(Sequences(steps, *part[:2]), part[2], *piece[2:])
            return observed.expected(model, chain, family)

        return table.fold(of_partition, Expected.merge, own)


def _outline(bounds: Longs) -> Ragged:
    """Sequences with no columns."""
    return Ragged(read(np.empty((bounds[-1], 0))), bounds)


def _distinct(cells: Any) -> pd.Series | None:
    return pd.Series(cells).drop_duplicates() if len(cells) else None


def _numbered(distinct: pd.Series, known: Any, cells: Any) -> Ints:
    """`known` has the state of each `distinct` cell. One that is not found is a kind of gap."""
    places = pd.Index(distinct).get_indexer(pd.Series(cells))
    return np.append(known, UNKNOWN).astype(np.int32)[places]


def _opened(piece: tuple[Any, ...]) -> Ragged:
    return read_sequences(*piece[:2])


def _steps(piece: tuple[Any, ...]) -> Source:
    return _opened(piece).steps


def _head(piece: tuple[Any, Any]) -> tuple[Any, Any]:
    """The first steps, from which the columns' kinds are inferred."""
    X, lengths = piece
    if X.ndim == 3:
        return X[: max(ROWS_TO_INFER // X.shape[1], 1), :ROWS_TO_INFER], None
    ends = None if lengths is None else np.unique(np.cumsum(lengths).clip(max=ROWS_TO_INFER))
    return rows_of(X, slice(ROWS_TO_INFER)), None if ends is None else np.diff(ends, prepend=0)
