"""Rows of a network that stay in their partitions."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tunbridge.data import pieces as in_pieces
from tunbridge.data.levels import levels_of
from tunbridge.data.source import Coded, Source, read
from tunbridge.data.spread import ROWS_TO_INFER, naming
from tunbridge.densities.spread import Piece
from tunbridge.densities.training import weighted_rows
from tunbridge.networks.factors import Variables
from tunbridge.networks.frames import MOST_WHOLE_STATES, rows_of, with_interventions, with_states_in
from tunbridge.networks.rows import Rows
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.partitions import Partitions

_Result = TypeVar("_Result")


def telling_sample(pieces: Partitions) -> Source:
    """Evenly spaced rows, and those with each column's first few distinct values. So no column
    looks empty, or like a few states, that is not."""
    share = max(ROWS_TO_INFER // len(pieces), 1)

    def of_piece(piece: Piece, place: int) -> list[Any] | None:
        with naming(place):
            if not (source := piece.source()):
                return None
        rows = [np.arange(0, source.n_rows, -(-source.n_rows // share))]
        for cells in map(source.cells, range(source.width)):
            repeats = pd.Series(cells.codes if isinstance(cells, Coded) else cells).duplicated()
            rows.append(np.flatnonzero(~repeats)[: MOST_WHOLE_STATES + 2])  # one may be a gap
        kept = np.flatnonzero(piece.weights())
        return [in_pieces.rows_of(piece.X, kept[np.unique(np.concatenate(rows))])]

    if not (samples := pieces.fold(of_piece, list.__add__, range(len(pieces)))):
        raise InputError("X has no rows, or every sample_weight is zero.")
    return read(in_pieces.joined(*samples))


def with_all_states(
    variables: Variables, pieces: Partitions, closed: Collection[Hashable], labelled: Any
) -> Variables:
    def states_in(piece: Piece, place: int) -> Any:
        with naming(place):
            source = piece.source()
            return source and with_states_in(source, variables, closed, labelled).states

    def united(first: Any, second: Any) -> Any:
        each = zip(variables.names, first, second, strict=True)
        return tuple(a if set(b) <= set(a) else levels_of(name, {*a, *b}) for name, a, b in each)

    return Variables(variables.names, pieces.fold(states_in, united, range(len(pieces))))


@dataclass(frozen=True, eq=False, kw_only=True)
class SpreadRows(Rows):
    """Its own columns are empty. In each piece, `y` holds the interventions."""

    variables: Variables
    pieces: Partitions

    @classmethod
    def of(cls, variables: Variables, pieces: Partitions) -> "SpreadRows":
        sizes = tuple(map(len, variables.states))
        return cls(variables.names, sizes, (), np.zeros(0), variables=variables, pieces=pieces)

    def fold(
        self, work: Callable[[Rows], _Result], merge: Callable[[_Result, _Result], _Result]
    ) -> _Result:
        variables = replace(self.variables)

        def of_piece(piece: Piece, place: int) -> _Result | None:
            if not np.any(piece.weights()):
                return None
            with naming(place):
                source, weights, kept = weighted_rows(whole := read(piece.X), piece.sample_weight)
                rows = rows_of(variables, source, weights, strict=True)
                return work(with_interventions(rows, variables, piece.y, whole.n_rows, kept))

        return self.pieces.fold(of_piece, merge, range(len(self.pieces)))
