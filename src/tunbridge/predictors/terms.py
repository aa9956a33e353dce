"""A table's columns as the centred, scaled terms of a linear predictor.

Every label has a term, so that none is special to the prior. Coefficients are shown in fewer terms,
with any that earlier ones make up folded into those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from tunbridge.data.encoding import aligned, encode, learn
from tunbridge.data.kinds import ColumnKinds, infer_schema
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.source import Coded, Source
from tunbridge.data.table import Table, require
from tunbridge.data.target import require_spread
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Moments
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Rows

MOST_TERMS = 1000
_LARGEST = np.float64(1e150)
_ALIASED = 1e-9  # of a term's sum of squares, left over by those before it
_NO_COLUMNS = Schema(None, np.zeros(0, np.int8))


def learned_table(
    source: Source, declared: ColumnKinds, weight: float, needs_columns: bool = False
) -> Table:
    """Numbers stay numbers, even if they have only two values."""
    if needs_columns and not (source.width and source.n_rows):
        return learn(source, None, weight)  # which names what is lacking
    if not source.width:
        return Table(_NO_COLUMNS, source.n_rows, [])
    schema = infer_schema(source, "gaussian" if source.sparse else declared, weight)
    chosen, kinds = declared if isinstance(declared, Mapping) else {}, {}
    for j, kind in enumerate(map(Kind, schema.kinds)):
        name, is_guess = schema.name(j), not (schema.name(j) in chosen or j in chosen)
        if kind == Kind.TEXT and is_guess:
            kind = Kind.CATEGORICAL
        if kind in (Kind.POISSON, Kind.MULTINOMIAL, Kind.TEXT):
            raise InputError(f"Column {name!r} is {kind.name.lower()}, which no predictor can be.")
        aside = "ignore" if kind == Kind.IDENTIFIER else kind.name
        kinds[name] = "gaussian" if j in schema.few_values else aside
    return _complete(learn(source, kinds, weight), source)


def _complete(table: Table, source: Source) -> Table:
    rule = "cannot be a predictor. Fill in NaN, inf and blanks, or leave out their rows or columns"
    for (form, columns), values in zip(table.schema.parts, table.parts, strict=True):
        if form is Form.REALS:
            advice = f"{rule}. Rescale numbers beyond 1e150"
            require(source, values, columns, lambda x: np.abs(x) < _LARGEST, advice)
            continue
        for place in np.flatnonzero((values == 0).any(axis=0)):
            cells = source.cells(columns[place])
            if isinstance(cells, Coded):
                blank = cells.spread([not str(value).strip() for value in cells.values], True)
            else:
                blank = np.isnan(cells)
            if blank.any():
                raise InputError(
                    f"{source.place(columns[place], int(blank.argmax()))}: a blank {rule}."
                )
    return table


class Term(NamedTuple):
    column: int
    place: int
    name: str


class Shown(NamedTuple):
    names: list[str]
    folding: Floats
    """From the coefficients of all terms to those of `names`, in the columns' own units."""
    aliased: list[str]


@dataclass(frozen=True, eq=False)
class Terms:
    """The intercept, the numeric columns, and then each label of the others."""

    schema: Schema
    centres: Floats
    scales: Floats

    def validate(self) -> None:
        width = 1 + self.n_numbers + self.schema.level_starts[-1]
        if not self.centres.shape == self.scales.shape == (width,):
            raise ValueError("its terms do not fit its columns")

    @property
    def n_numbers(self) -> int:
        return len(self.schema.columns_of(*Form.REALS.value))

    @classmethod
    def of(cls, table: Table, weights: Floats) -> Self:
        """Two labels differ by one unit, as do two values or else two standard deviations."""
        schema, centres, scales = table.schema, [np.zeros(1)], [np.ones(1)]
        sizes = {j: len(own) for j, own in schema.levels.items()}
        if (width := 1 + schema.n_modelled - len(sizes) + sum(sizes.values())) > MOST_TERMS:
            widest = max(sizes, key=sizes.__getitem__, default=None)
            cause = (
                "" if widest is None else f" {schema.name(widest)!r} has {sizes[widest]:,} labels."
            )
            raise InputError(
                f"The columns make {width:,} terms; the limit is {MOST_TERMS:,}.{cause}"
            )
        if (numbers := table.part(Form.REALS)) is not None:
            centre, scale = _spread(numbers, table, weights)
            centres.append(centre)
            scales.append(scale)
        if (codes := table.part(Form.CODES)) is not None:
            for column, size in zip(codes.T, np.diff(schema.level_starts), strict=True):
                centres.append(np.bincount(column, weights, size + 1)[1:] / weights.sum())
                scales.append(np.full(size, np.sqrt(2)))
        return cls(schema, np.concatenate(centres), np.concatenate(scales))

    def encode(self, source: Source, owner: str) -> Table:
        if not self.schema.parts:
            return Table(self.schema, source.n_rows, [])
        source = aligned(source, self.schema, owner)
        return _complete(encode(source, self.schema, owner), source)

    def matrix(self, table: Table, rows: Rows) -> Floats:
        """A label that training never saw stands at its column's average."""
        block, first = table.take(rows), 1 + self.n_numbers
        found = np.empty((block.n_rows, len(self.centres)))
        found[:] = -self.centres / self.scales
        found[:, 0] = 1
        if (numbers := block.part(Form.REALS)) is not None:
            found[:, 1:first] = (numbers - self.centres[1:first]) / self.scales[1:first]
        if (codes := block.part(Form.CODES)) is not None:
            starts = first + self.schema.level_starts
            cells = codes + (starts[:-1] - 1) + len(self.centres) * np.arange(len(codes))[:, None]
            found.ravel()[cells[codes > 0]] += 1 / np.sqrt(2)
            for place in np.flatnonzero((codes == 0).any(axis=0)):
                found[codes[:, place] == 0, starts[place] : starts[place + 1]] = 0
        return found

    def by_column(self, matrix: Floats, coefficients: Floats) -> Floats:
        """The numeric terms, and each other column's part in the predictor."""
        first = 1 + self.n_numbers
        starts = first + self.schema.level_starts
        parts = [matrix[:, a:b] @ coefficients[a:b] for a, b in pairwise(starts)]
        return np.column_stack([matrix[:, 1:first], *parts])

    def named(self) -> list[Term]:
        """In the order of the columns. Each column's commonest label is its baseline."""
        schema, first = self.schema, 1 + self.n_numbers
        numeric = enumerate(schema.columns_of(*Form.REALS.value))
        found = [Term(j, 1 + k, str(schema.name(j))) for k, j in numeric]
        coded = schema.columns_of(*Form.CODES.value)
        for j, start in zip(coded, first + schema.level_starts, strict=False):
            labels = enumerate(schema.levels[j])
            own = [Term(j, start + k, f"{schema.name(j)}[{label}]") for k, label in labels]
            own.remove(max(own, key=lambda term: self.centres[term.place]))
            found += own
        return sorted(found)

    def shown(self, gram: Floats) -> Shown:
        """`gram` is that of the training rows."""
        kept: list[int] = []
        names, aliased, root = [], [], np.zeros_like(gram)
        for _, term, name in [Term(-1, 0, "Intercept"), *self.named()]:
            size = len(kept)
            row = (
                solve_triangular(root[:size, :size], gram[term].take(kept), lower=True)
                if size
                else []
            )
            if (rest := gram[term, term] - np.dot(row, row)) > _ALIASED * gram[term, term]:
                root[size, : size + 1] = *row, np.sqrt(rest)
                kept.append(term)
                names.append(name)
            else:
                aliased.append(name)
        folding = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept]) / self.scales[kept, None]
        folding[0] -= self.centres[kept] @ folding
        return Shown(names, folding, aliased)


def _spread(numbers: Floats, table: Table, weights: Floats) -> tuple[Floats, Floats]:
    parts, ends = [], []
    for span in table.spans():
        block = numbers[span]
        parts.append(Moments.of(block, Labels.together(weights[span])))
        ends += [block.min(axis=0), block.max(axis=0)]
    moments, low, high = reduce(Moments.merge, parts), np.min(ends, axis=0), np.max(ends, axis=0)
    for column, spread in zip(table.schema.columns_of(*Form.REALS.value), high - low, strict=True):
        require_spread(f"Column {table.schema.name(column)!r}", spread)
    mean, variance = moments.mean[0], moments.scatter[0] / moments.weight[0]
    has_two_values = variance > (1 - 1e-6) * (mean - low) * (high - mean)  # Bhatia and Davis
    return mean, np.select([low == high, has_two_values], [np.inf, high - low], 2 * variance**0.5)
