"""Sequences that stay in their partitions. No sequence is split between two."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tunbridge.data.pieces import collected, length_of, rows_of, size_of, whole_sequences
from tunbridge.data.ragged import Ragged, read_sequences
from tunbridge.data.sequences import Sequences, bounds_of
from tunbridge.data.source import Source, read
from tunbridge.data.spread import ROWS_TO_INFER, SpreadTable, covering, naming
from tunbridge.densities.family import Family
from tunbridge.densities.training import Training
from tunbridge.dist.membership import checked_weights
from tunbridge.hmm.baum_welch import Expected, Observed
from tunbridge.hmm.bookkeeping import clocks_of, require_order_of_clocks
from tunbridge.hmm.components import HiddenChains
from tunbridge.hmm.design import Design
from tunbridge.runtime.errors import InputError

_STEPS_TO_STAND_FOR_ALL = 16_384


@dataclass(frozen=True, eq=False)
class SpreadObserved(Observed):
    """The sequences' lengths, weights and known states are here, and their steps are not."""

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

    @property
    def outline(self) -> Ragged:
        """The sequences with no columns."""
        return Ragged(read(np.empty((self.sequences.steps.n_rows, 0))), self.sequences.bounds)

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
        table: Any = self.sequences.steps
        bounds, own = self.sequences.bounds, []
        for start, stop in pairwise(table.bounds):
            first, last = bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop)
            known = None if self.known is None else self.known[start:stop]
            ends, weights = bounds[first : last + 1] - start, self.weights[first:last]
            own.append((ends, range(first, last), weights, known))

        def of_partition(steps: Any, _: Any, part: tuple[Any, range, Any, Any]) -> Expected:
            return Observed(Sequences(steps, *part[:2]), *part[2:]).expected(model, chain, family)

        return table.fold(of_partition, Expected.merge, own)


def _opened(piece: tuple[Any, Any]) -> Ragged:
    return read_sequences(*piece)


def _steps(piece: tuple[Any, Any]) -> Source:
    return _opened(piece).steps


def _head(piece: tuple[Any, Any]) -> tuple[Any, Any]:
    """The first steps, from which the columns' kinds are inferred."""
    X, lengths = piece
    if X.ndim == 3:
        return X[: max(ROWS_TO_INFER // X.shape[1], 1), :ROWS_TO_INFER], None
    ends = None if lengths is None else np.unique(np.cumsum(lengths).clip(max=ROWS_TO_INFER))
    return rows_of(X, slice(ROWS_TO_INFER)), None if ends is None else np.diff(ends, prepend=0)
