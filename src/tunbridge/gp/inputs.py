"""A table as the rows that a kernel sees: numbers as they are, dates in days, a column a label."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Form, Kind
from tunbridge.data.source import Source
from tunbridge.data.table import Table
from tunbridge.predictors.terms import Terms, learned_table
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.kernel import Floats

_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Inputs:
    terms: Terms

    @classmethod
    def learn(cls, source: Source, columns: ColumnKinds) -> tuple[Self, Floats]:
        table = learned_table(source, columns, source.n_rows, needs_columns=True)
        terms = Terms.of(table, np.ones(source.n_rows))
        if len(terms.centres) == 1:
            raise InputError("No column is left to predict from: each is ignored or an identifier.")
        return cls(terms), cls(terms)._matrix(table)

    def read(self, source: Source, owner: str, to_learn_from: bool = False) -> Floats:
        table = self.terms.encode(source, owner)
        if to_learn_from and (codes := table.part(Form.CODES)) is not None and not codes.all():
            column = table.schema.columns_of(*Form.CODES.value)[codes.all(axis=0).argmin()]
            raise InputError(
                f"Column {table.schema.name(column)!r} has a label that the first batch lacked, "
                "and the kernel has no place for it. Fit again, with every label."
            )
        return self._matrix(table)

    def _matrix(self, table: Table) -> Floats:
        schema, X = self.terms.schema, np.zeros((table.n_rows, len(self.terms.centres) - 1))
        if (numbers := table.part(Form.REALS)) is not None:
            dated = schema.kinds[schema.parts[0].columns] == Kind.DATE
            X[:, : len(dated)] = numbers[:] / np.where(dated, _SECONDS_A_DAY, 1)
        if (codes := table.part(Form.CODES)) is not None:
            # A label that was never seen has no column, and so is unlike all the others.
            labels, (rows, places) = X[:, self.terms.n_numbers :], np.nonzero(codes)
            labels[rows, schema.level_starts[places] + codes[rows, places] - 1] = 0.5**0.5
        return X

    @property
    def owners(self) -> list[int]:
        """The table's column behind each of the kernel's."""
        schema = self.terms.schema
        return [j for j in schema.modelled_columns for _ in schema.levels.get(j, [j])]

    def places(self, column: Hashable) -> list[int]:
        """By name, or else by position."""
        names = list(self.terms.schema.names or ())
        wanted = names.index(column) if column in names else column
        found = [place for place, owner in enumerate(self.owners) if owner == wanted]
        if not found:
            used = [self.terms.schema.name(j) for j in dict.fromkeys(self.owners)]
            raise InputError(f"The kernel names the column {column!r}; {suggestion(column, used)}")
        return found
