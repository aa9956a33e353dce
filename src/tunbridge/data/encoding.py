"""From a source to a table, learning the schema or following one."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tunbridge.data.kinds import ColumnKinds, infer_schema
from tunbridge.data.levels import LevelEncoder, extended, likely_labels
from tunbridge.data.numbers import gather
from tunbridge.data.ragged import Ragged
from tunbridge.data.schema import Form, Kind, Part, Schema
from tunbridge.data.sequences import Sequences
from tunbridge.data.source import Source
from tunbridge.data.spelling import folded
from tunbridge.data.table import Gathered, Table, require
from tunbridge.data.words import Texts
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats, Rows


def learn(
    source: Source, declared: ColumnKinds, weight: float, earlier: Schema | None = None
) -> Table:
    """Encode training rows, with a schema that covers them and all that `earlier` covered."""
    if source.n_rows == 0:
        raise InputError("X has no rows.")
    if source.width == 0:
        raise InputError(
            f"X has 0 feature(s) (shape=({source.n_rows}, 0)) while a minimum of 1 is required."
        )
    schema = infer_schema(source, declared, weight, earlier)
    known = {} if earlier is None else earlier.few_values | earlier.levels
    texts = {j: Texts(source, j) for j in schema.columns_of(Kind.TEXT).tolist()}
    levels = {j: tuple(sorted({*known.get(j, ()), *text.words})) for j, text in texts.items()}
    found: dict[int, list[Any]] = {}
    for j in schema.columns_of(*Form.CODES.value).tolist():
        found[j] = _two_values(source, schema, j) or likely_labels(source.cells(j))
        levels[j] = extended(schema, j, known.get(j, ()), found[j])

    while True:  # levels taken from a sample need one more pass when the sample missed some
        schema = replace(schema, levels=levels)
        table, unseen = _encoded(source, schema, texts)
        # From the labels, since a Bernoulli column's levels may be a 0 and 1 that it never held.
        found |= {j: [*found[j], *new] for j, new in unseen.items()}
        levels = levels | {j: extended(schema, j, known.get(j, ()), found[j]) for j in unseen}
        if levels == schema.levels:
            return table
        del table  # before the next pass makes another


def encode(source: Source, schema: Schema, owner: str, lazily: bool = False) -> Table:
    """Encode rows for a fitted model, which `owner` names. Unseen labels count as missing.

    `lazily` spends time to save memory: many numeric labels are coded again for each block.
    """
    source = aligned(source, schema, owner)
    if schema.plain and type(source.matrix) is np.ndarray and source.matrix.dtype.kind == "f":
        return Table(schema, source.n_rows, (source.matrix,), source)
    if schema.empty and source.matrix is None:  # whatever such a column holds now says nothing
        source = source.select(
            [None if j in schema.empty else j for j in range(source.width)], source.names
        )
    table, unseen = _encoded(source, schema, {}, lazily)
    if unseen:
        found = [
            f"{quoted(dict.fromkeys(new), 3)} in column {schema.name(j)!r}"
            for j, new in unseen.items()
        ]
        more = f"; and more in {len(found) - 3} other columns" if len(found) > 3 else ""
        warn(
            DataNotice(f"Not seen in training, so taken as missing: {'; '.join(found[:3])}{more}.")
        )
    return table


def encode_sequences(X: Ragged, schema: Schema, owner: str) -> Sequences:
    """As `encode`. Steps without names may leave out the columns that were set aside."""
    steps = X.steps
    if steps.names is None and steps.width == schema.n_modelled != schema.width:
        places = {column: place for place, column in enumerate(sorted(schema.modelled_columns))}
        steps = steps.select([places.get(j) for j in range(schema.width)], None)
    return Sequences(encode(steps, schema, owner, lazily=True), X.bounds)


def aligned(source: Source, schema: Schema, owner: str) -> Source:
    """The schema's columns in its order: by name where both sides have names."""
    if source.names is None or schema.names is None:
        if source.width != schema.width:
            raise InputError(
                f"X has {source.width} features, but {owner} is expecting {schema.width} "
                "features as input."
            )
        return source
    if source.names == schema.names:
        return source
    places = find_columns(schema.names, source.names)
    absent = [
        name
        for j, (name, place) in enumerate(zip(schema.names, places, strict=True))
        if place is None and not schema.is_unused(j)
    ]
    if absent:
        raise InputError(
            f"The model needs columns that are not here: {quoted(absent)}. "
            "Add them, empty if their values are unknown."
        )
    return source.select(places, schema.names)


def find_columns(wanted: tuple[Hashable, ...], present: tuple[Hashable, ...]) -> list[int | None]:
    """Where each wanted name stands: exactly, or else but for case and spacing, if just once."""

    def key(name: Hashable) -> str:
        return re.sub(r"[\s_-]", "", folded(str(name)))

    exact = {name: place for place, name in enumerate(present)}
    loose: dict[str, int | None] = {}
    if not exact.keys() >= set(wanted):
        for name in exact.keys() - set(wanted):
            loose[key(name)] = None if key(name) in loose else exact[name]
    return [exact[name] if name in exact else loose.get(key(name)) for name in wanted]


def find_name(name: Hashable, names: Iterable[Hashable]) -> Hashable | None:
    """As `names` spell it."""
    present = tuple(names)
    [place] = find_columns((name,), present)
    return None if place is None else present[place]


def listed(options: Iterable[str], names: Iterable[Hashable]) -> list[str]:
    """Each option may be a list with commas, unless something really has that name."""
    known = tuple(names)
    return [
        p for own in options for p in (own.split(",") if find_name(own, known) is None else [own])
    ]


def _two_values(source: Source, schema: Schema, column: int) -> list[Any]:
    """An inferred Bernoulli column's values, in the column's own type."""
    values = schema.few_values.get(column, ())
    dtype = getattr(
        source.cells(column) if source.matrix is None else source.matrix, "dtype", float
    )
    typed = np.array(values).astype(dtype).tolist()
    return typed if tuple(typed) == values else list(values)


def _encoded(
    source: Source, schema: Schema, texts: dict[int, Texts], lazily: bool = False
) -> tuple[Table, dict[int, list[Any]]]:
    parts: list[Any] = []
    unseen: dict[int, list[Any]] = {}
    for part in schema.parts:
        if part.form is Form.CODES:
            if Form.CODES not in schema.lookups:
                schema.lookups[Form.CODES] = LevelEncoder(schema, part.columns)
            codes, unseen = schema.lookups[Form.CODES].encode(source, lazily)
            parts.append(codes)
        elif part.form is Form.WORDS:
            column = int(part.columns[0])
            if column not in schema.lookups:
                schema.lookups[column] = {word: i for i, word in enumerate(schema.levels[column])}
            parts.append((texts.get(column) or Texts(source, column)).count(schema.lookups[column]))
        else:
            parts.append(_NUMERIC_FORMS[part.form](source, schema, part))
    return Table(schema, source.n_rows, parts, source), unseen


def _reals(source: Source, schema: Schema, part: Part) -> Gathered:
    values = gather(source, part.columns, schema)
    logged = schema.kinds[part.columns] == Kind.LOGNORMAL
    if not logged.any():
        return values
    rule = "must be positive in a log-normal column"
    require(source, values, part.columns, lambda x: ~((x <= 0) & logged), rule)

    def read(rows: Rows) -> Floats:
        block = values[rows]
        return np.log(block, out=block.copy(), where=logged)

    return Gathered(read, values.width)


def _tallies(source: Source, schema: Schema, part: Part) -> Gathered:
    values = gather(source, part.columns)
    rule = "must be a whole number, 0 or more, in a Poisson column"
    require(
        source, values, part.columns, lambda x: ~((x < 0) | (x > np.floor(x)) | np.isinf(x)), rule
    )
    return values


def _counts(source: Source, schema: Schema, part: Part) -> Any:
    rule = "must be a count, 0 or more: a multinomial needs every cell of its row"
    if not source.sparse:
        values = gather(source, part.columns)
        require(source, values, part.columns, lambda x: (x >= 0) & (x < np.inf), rule)
        return values
    matrix = source.matrix if len(part.columns) == source.width else source.matrix[:, part.columns]
    if not (matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) < np.inf):
        cell = np.argmin((matrix.data >= 0) & (matrix.data < np.inf))
        row = int(np.searchsorted(matrix.indptr, cell, side="right")) - 1
        place = source.place(part.columns[matrix.indices[cell]], row)
        raise InputError(f"{place}: {matrix.data[cell]:g} {rule}.")
    return matrix


_NUMERIC_FORMS = {Form.REALS: _reals, Form.TALLIES: _tallies, Form.COUNTS: _counts}
