"""Rows of a network that stay in their partitions."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tunbridge.data.levels import in_order
from tunbridge.data.source import read
from tunbridge.data.spread import naming
from tunbridge.densities.spread import Piece
from tunbridge.densities.training import weighted_rows
from tunbridge.networks.factors import Variables
from tunbridge.networks.frames import rows_of, with_interventions, with_states_in
from tunbridge.networks.rows import Rows
from tunbridge.runtime.partitions import Partitions

_Result = TypeVar("_Result")


def with_all_states(
    variables: Variables, pieces: Partitions, closed: Collection[Hashable], labelled: Any
) -> Variables:
    def states_in(piece: Piece, place: int) -> Any:
        with naming(place):
            source = piece.source()
            return source and with_states_in(source, variables, closed, labelled).states

    def united(first: Any, second: Any) -> Any:
        pairs = zip(first, second, strict=True)
        return tuple(a if set(b) <= set(a) else in_order({*a, *b}) for a, b in pairs)

    return Variables(variables.names, pieces.fold(states_in, united, range(len(pieces))))


@dataclass(frozen=True, eq=False, kw_only=True)
class SpreadRows(Rows):
    """Its own columns are a sample. In each piece, `y` holds the interventions."""

    variables: Variables
    pieces: Partitions

    @classmethod
    def of(cls, sample: Rows, variables: Variables, pieces: Partitions) -> "SpreadRows":
        return cls(**vars(sample), variables=variables, pieces=pieces)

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
