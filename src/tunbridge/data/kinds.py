"""Deciding what kind each column is."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.levels import as_coded
from tunbridge.data.numbers import gather
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.source import Cells, Coded, Source
from tunbridge.data.spelling import (
    EXACT_IN_FLOAT,
    NO_VALUE,
    folded,
    is_code,
    looks_like_date,
    read_dates,
    read_numbers,
)
from tunbridge.data.table import block_spans
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel

ColumnKinds: TypeAlias = str | Mapping[Any, str] | None
"""One kind for every column, kinds for some columns by name or position, or None to infer all."""

_BY_NAME = {kind.name.lower(): kind for kind in Kind} | {
    "normal": Kind.GAUSSIAN,
    "constant": Kind.IGNORE,
}
_UNDECIDED = -1
_ENOUGH_ROWS = 20  # fewer cannot show that values never repeat, or that only two ever occur
_EXAMINED = 2000  # distinct values read to tell numbers, dates and prose apart
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row(names?)?|unnamed: \d+|)|.*[a-z](Id|ID)"
)
_WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d ?(\D{1,8})")


def infer_schema(
    source: Source, declared: ColumnKinds, weight: float, earlier: Schema | None = None
) -> Schema:
    """Choose kinds. Those of `earlier` stand, unless they rested on having seen few values."""
    if earlier is None:
        kinds, few = _declared_kinds(source, declared), {}
    else:
        kinds, few = earlier.kinds.copy(), dict(earlier.few_values)
        kinds[[j for j, values in few.items() if not values]] = _UNDECIDED
        weight += earlier.weight

    undecided = np.flatnonzero(kinds == _UNDECIDED)
    if source.sparse:
        if undecided.size:
            measured = _measured_columns(source.matrix, weight)[undecided]
            kinds[undecided] = np.where(measured, Kind.GAUSSIAN, Kind.MULTINOMIAL)
    elif source.matrix is not None and source.names is None:
        kinds[undecided] = Kind.GAUSSIAN
    else:
        kinds[undecided] = [_kind_of(source, j) for j in undecided.tolist()]
    if source.matrix is None:
        numeric = np.flatnonzero(kinds == Kind.GAUSSIAN) if earlier is None else undecided
        kinds[[j for j in numeric.tolist() if holds_dates(source.cells(j))]] = Kind.DATE

    still_open = {j: values for j, values in few.items() if values}
    still_open |= dict.fromkeys(undecided[kinds[undecided] == Kind.GAUSSIAN].tolist(), ())
    few = _few_values(source, still_open)
    kinds[list(still_open)] = Kind.GAUSSIAN
    for j, values in few.items():
        if values == (0, 1) or (len(values) == 2 and weight >= _ENOUGH_ROWS):
            kinds[j] = Kind.BERNOULLI

    identifiers = [source.name(j) for j in undecided[kinds[undecided] == Kind.IDENTIFIER]]
    if identifiers:
        warn(DataNotice(f"Set aside as identifiers: {quoted(identifiers)}. Set a kind to use one."))
    orders = _date_orders(source, kinds) | ({} if earlier is None else earlier.date_orders)
    names, sparse = (earlier.names, earlier.sparse) if earlier else (source.names, source.sparse)
    schema = Schema(names, kinds, sparse, date_orders=orders, few_values=few, weight=weight)
    reals = schema.columns_of(*Form.REALS.value)
    unseen = reals if earlier is None else reals[np.isin(reals, earlier.empty)]
    varying = still_open.keys() - few.keys()  # known already, and usually all of them
    empty = _empty_columns(
        source, np.array([j for j in unseen.tolist() if j not in varying], int), schema
    )
    return replace(schema, empty=empty) if empty else schema


def _declared_kinds(source: Source, declared: ColumnKinds) -> NDArray[np.int8]:
    if isinstance(declared, str):
        return np.full(source.width, _kind_named(declared), np.int8)
    if not isinstance(declared, Mapping | None):
        raise InputError("columns must be a kind, or a dictionary from column to kind.")
    kinds = np.full(source.width, _UNDECIDED, np.int8)
    positions: dict[Hashable, int] = {j: j for j in range(source.width if declared else 0)}
    positions |= {name: j for j, name in enumerate(source.names or ())}
    for name, kind in (declared or {}).items():
        if name not in positions:
            known = source.names or range(source.width)
            raise InputError(f"There is no column {name!r}; {suggestion(name, known)}")
        kinds[positions[name]] = _kind_named(kind)
    return kinds


def _kind_named(name: object) -> Kind:
    key = re.sub(r"[-_ ]", "", str(name).lower())
    if key not in _BY_NAME:
        raise InputError(f"{name!r} is not a column kind; {suggestion(key, list(_BY_NAME)[:9])}")
    return _BY_NAME[key]


def _measured_columns(matrix: Any, weight: float) -> NDArray[np.bool_]:
    """The columns of a sparse matrix that are not counts, such as those beside one-hot codes."""
    sample = matrix[:: 1 + matrix.shape[0] // _EXAMINED]

    def share_of_rows(cells: NDArray[np.bool_]) -> Floats:
        return np.bincount(sample.indices[cells], minlength=matrix.shape[1]) / sample.shape[0]

    filled = share_of_rows(sample.data != 0)
    graded = share_of_rows((sample.data != 0) & (sample.data != 1)) > 0
    few = graded.sum() <= min(200, 0.75 * np.count_nonzero(filled))
    stacked = few and 2 * (filled[graded] > 0.9).sum() >= graded.sum()
    measured = graded if stacked else share_of_rows(sample.data % 1 != 0) > 0.9
    measured &= weight >= _ENOUGH_ROWS
    if matrix.data.min(initial=0) < 0:
        measured[matrix.indices[matrix.data < 0]] = True
    return measured


def _kind_of(source: Source, column: int) -> Kind:
    cells = source.cells(column)
    named_as_identifier = source.names and _IDENTIFIER_NAME.fullmatch(str(source.name(column)))
    if source.names and _are_long_codes(cells):
        return Kind.CATEGORICAL
    if not isinstance(cells, Coded):
        numbering = source.names and _is_numbering(cells, bool(named_as_identifier), source.width)
        return Kind.IDENTIFIER if numbering else Kind.GAUSSIAN
    if cells.declared:
        return Kind.CATEGORICAL

    occurrences = cells.occurrences()
    filled = [i for i, value in enumerate(cells.values) if _is_filled(value)]
    if not filled:
        return Kind.GAUSSIAN
    n_filled = occurrences[filled].sum()
    distinct_share = len(filled) / n_filled
    never_repeats = n_filled >= _ENOUGH_ROWS and distinct_share > 0.9
    if never_repeats and named_as_identifier:
        return Kind.IDENTIFIER

    examined = filled[:: 1 + len(filled) // _EXAMINED]
    values = [cells.values[i] for i in examined]
    if all(str(value).isdecimal() for value in values) and any(map(is_code, values)):
        if never_repeats:
            return Kind.IDENTIFIER
        code = next(filter(is_code, values))
        warn(
            DataNotice(
                f"Column {source.name(column)!r} holds codes such as {code!r}, "
                "so it is categorical. Set its kind to use it as numbers."
            )
        )
        return Kind.CATEGORICAL
    if holds_dates(cells) or _nearly_all_numbers(values, occurrences[examined]):
        return Kind.GAUSSIAN  # a stray cell is named when the column is read
    words = np.mean([len(str(value).split()) for value in values])
    if never_repeats and words < 2.5 and not source.bare_text:
        return Kind.IDENTIFIER
    if words >= 4 or (words >= 2 and distinct_share > 0.5) or (source.bare_text and words > 1):
        return Kind.TEXT
    return Kind.CATEGORICAL


def _are_long_codes(cells: Cells) -> bool:
    """Whole numbers too long for a float, which repeat and are two, or would mostly merge."""
    if isinstance(cells, Coded):
        head = cells.values[:_ENOUGH_ROWS]
    else:
        head = cells[:_ENOUGH_ROWS].tolist() if cells.dtype.kind in "iu" else []
    if not any(isinstance(value, int) and abs(value) > EXACT_IN_FLOAT for value in head):
        return False
    coded = as_coded(cells)
    rounded = read_numbers(coded.values[:_EXAMINED]).numbers
    repeats = len(coded.values) <= 0.9 * coded.occurrences().sum()
    return bool(repeats and (len(rounded) == 2 or 2 * len(set(rounded)) <= len(rounded)))


def _is_filled(value: Any) -> bool:
    return str(value).strip().lower() not in NO_VALUE


def _is_numbering(cells: NDArray[Any], named_as_identifier: bool, width: int) -> bool:
    """Whether numbers only name their rows: 1 to n in some order, or called an ID and distinct."""
    n_rows, head = len(cells), cells[:_EXAMINED]
    if n_rows < _ENOUGH_ROWS or width == 1 or cells.dtype.kind not in "fiu":
        return False
    if (head != np.floor(head)).any() or len(np.unique(head)) < 0.9 * len(head):
        return False
    if named_as_identifier:
        return True
    low = cells.min()
    return low in (0, 1) and np.array_equal(np.sort(cells), np.arange(n_rows) + low)


def holds_dates(cells: Cells) -> bool:
    if not isinstance(cells, Coded):
        return cells.dtype.kind == "M"
    values = [v for v in cells.values[:200] if _is_filled(v)]
    return not cells.declared and 2 * sum(map(looks_like_date, values)) > len(values)


def holds_written_numbers(cells: Cells) -> bool:
    return isinstance(cells, Coded) and _nearly_all_numbers(list(cells.values), cells.occurrences())


def _nearly_all_numbers(values: list[Any], occurrences: NDArray[np.intp]) -> bool:
    """Tell numbers with slips or units from labels such as 2, 3, 4 and '5more'."""
    numeric = ~read_numbers(values).stray
    share = occurrences[numeric].sum() / occurrences.sum()
    one_slip = occurrences[~numeric].sum() == 1 and numeric.sum() > 1
    if share >= 0.9 or one_slip or numeric.sum() > max(10, (~numeric).sum() / 2):
        return True
    units = {m[1] if (m := _WITH_UNIT.fullmatch(folded(str(v)))) else None for v in values}
    return len(values) > 10 and len(units) == 1 and None not in units


def _date_orders(source: Source, kinds: NDArray[np.int8]) -> dict[int, str]:
    dated = {j: source.cells(j) for j in np.flatnonzero(kinds == Kind.DATE).tolist()}
    found = {j: read_dates(c.values).convention for j, c in dated.items() if isinstance(c, Coded)}
    return {j: order for j, order in found.items() if order}


def _empty_columns(source: Source, columns: NDArray[np.intp], schema: Schema) -> tuple[int, ...]:
    for n_rows in (1, source.n_rows):  # the first row rules out nearly every column
        if columns.size:
            values, blocks = gather(source, columns, schema), block_spans(n_rows, len(columns))
            columns = columns[np.all([np.isnan(values[b]).all(axis=0) for b in blocks], axis=0)]
    return tuple(columns.tolist())


def _few_values(source: Source, seen: dict[int, tuple[float, ...]]) -> dict[int, tuple[float, ...]]:
    """Of the columns in `seen`, those that still have at most two values, with the values."""
    columns = np.array(sorted(seen), dtype=np.intp)
    if columns.size:  # the first rows rule out nearly every column
        columns = columns[_extremes(gather(source, columns)[:32])[2] == 0]
    if not columns.size:
        return {}
    values = gather(source, columns)
    blocks = block_spans(source.n_rows, 8 * len(columns))
    found = np.array(in_parallel(lambda rows: _extremes(values[rows]), blocks))
    few = {}
    for place in np.flatnonzero(~found[:, 2].any(axis=0)):
        column, ends = int(columns[place]), found[:, :2, place]
        distinct = sorted({*seen[column], *ends[~np.isnan(ends)].tolist()})
        if len(distinct) <= 2 and np.isfinite(distinct).all():
            few[column] = tuple(distinct)
    return few


def _extremes(block: Floats) -> Floats:
    """Each column's least and greatest value, and whether anything lies between them."""
    low, high = np.fmin.reduce(block, axis=0), np.fmax.reduce(block, axis=0)
    return np.array([low, high, ((block > low) & (block < high)).any(axis=0)])
