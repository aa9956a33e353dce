"""Rows as models read them: one array for each part of a schema."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.source import Source
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Rows
from tunbridge.runtime.threads import for_each, in_parallel, spans

_BLOCK_CELLS = 2**19
_BLOCK_SCORES = 2**16
_MOST_SPARSE_CELLS = 2**31 - 1  # kernels index sparse rows with 32 bits


def block_spans(n_rows: int, width: int, n_components: int = 1) -> list[slice]:
    """Blocks large enough to hide Python's overhead, and small enough to stay in cache."""
    rows = min(_BLOCK_CELLS // max(width, 32), max(_BLOCK_SCORES // n_components, 512))
    return spans(n_rows, max(rows, 64))


@dataclass(frozen=True, slots=True)
class Gathered:
    """Columns that become float64 a block at a time, so the input is never copied whole."""

    read: Callable[[Rows], Any]
    width: int

    def __getitem__(self, rows: Rows) -> Floats:
        return np.ascontiguousarray(self.read(rows), dtype=np.float64)

    @classmethod
    def from_matrix(cls, matrix: Any, columns: NDArray[np.intp]) -> "Gathered":
        def read(rows: Rows) -> Any:
            block = matrix[rows]
            block = block if len(columns) == matrix.shape[1] else block[:, columns]
            return block if isinstance(block, np.ndarray) else block.toarray()

        return cls(read, len(columns))

    @classmethod
    def from_columns(cls, columns: Sequence[NDArray[Any]]) -> "Gathered":
        def read(rows: Rows) -> Floats:
            return np.array([column[rows] for column in columns], dtype=np.float64).T

        return cls(read, len(columns))


@dataclass(slots=True)
class Table:
    """Encoded rows. `take` gives a block, whose parts are arrays that kernels can read."""

    schema: Schema
    n_rows: int
    parts: Sequence[Any]
    source: Source | None = None  # for naming a bad cell

    @classmethod
    def blank(cls, schema: Schema, n_rows: int) -> "Table":
        """A block in which nothing is observed."""
        parts: list[Any] = []
        for form, columns in schema.parts:
            if form in (Form.COUNTS, Form.WORDS):
                width = len(columns if form is Form.COUNTS else schema.levels[columns[0]])
                parts.append(_ready(scipy.sparse.csr_array((n_rows, width))))
            else:
                parts.append(
                    _ready(np.full((n_rows, len(columns)), 0 if form is Form.CODES else np.nan))
                )
        return cls(schema, n_rows, parts)

    def take(self, rows: Rows) -> "Table":
        parts = [_rows_of(part, rows) for part in self.parts]
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Table(self.schema, n_rows, parts)

    def with_parts(self, parts: Sequence[Any]) -> "Table":
        """The same rows with other cells."""
        return Table(self.schema, self.n_rows, parts)

    def spans(
        self, n_scores: int = 1, n_rows: int | None = None, n_summaries: int = 0
    ) -> list[slice]:
        """Blocks for a pass with `n_scores` scores a row and `n_summaries` summaries a block."""
        n_rows = self.n_rows if n_rows is None else n_rows
        if n_rows <= 64:
            return [slice(0, n_rows)]
        sparse = [part for part in self.parts if hasattr(part, "indptr")]
        if not sparse:
            return block_spans(n_rows, self.schema.width, n_scores)
        # Summaries are as wide as the vocabulary, so a block needs many rows to pay for them.
        cells_a_row = 1 + sum(part.nnz for part in sparse) // self.n_rows
        summary_cells = n_summaries * sum(part.shape[1] for part in sparse)
        return spans(n_rows, max(4096, min(4 * summary_cells // cells_a_row, 2**23 // n_scores)))

    def part(self, form: Form) -> Any:
        """The array of one form, or None."""
        forms = [part.form for part in self.schema.parts]
        return self.parts[forms.index(form)] if form in forms else None

    def has_gaps(self) -> bool:
        """Whether any number is missing."""
        reals = self.part(Form.REALS)
        return any(in_parallel(lambda rows: np.isnan(reals[rows]).any(), self.spans()))

    def log_jacobian(self) -> Floats | float:
        """What turns a block's density of logged columns into a density of the user's columns."""
        logged = self.schema.kinds[self.schema.columns_of(*Form.REALS.value)] == Kind.LOGNORMAL
        return -np.nansum(self.part(Form.REALS)[:, logged], axis=1) if logged.any() else 0.0

    def require_finite(self) -> None:
        """Name the first infinite cell. Callers wait for a non-finite result, to save a pass."""
        reals = self.part(Form.REALS)
        if reals is not None and self.source is not None:
            columns = self.schema.parts[0].columns
            rule = "must be finite, and within 1e150 of 0"
            require(self.source, reals, columns, lambda x: ~(np.abs(x) > 1e150), rule)


def _rows_of(part: Any, rows: Rows) -> Any:
    if not (hasattr(part, "indptr") and isinstance(rows, slice)):
        return _ready(part[rows])
    # SciPy would copy the cells of a run of rows, which takes longer than scoring them.
    start, stop, _ = rows.indices(part.shape[0])
    pointers = part.indptr[start : stop + 1]
    block, cells = scipy.sparse.csr_array((stop - start, part.shape[1])), slice(*pointers[[0, -1]])
    block.indptr, block.indices, block.data = (
        pointers - pointers[0],
        part.indices[cells],
        part.data[cells],
    )
    return _ready(block)


def _ready(block: Any) -> Any:
    if isinstance(block, np.ndarray):
        return np.ascontiguousarray(block, np.int32 if block.dtype.kind in "iu" else np.float64)
    if block.nnz > _MOST_SPARSE_CELLS:
        raise InputError(f"A block of rows has more than {_MOST_SPARSE_CELLS:,} stored cells.")
    block.indptr = np.ascontiguousarray(block.indptr, np.int32)
    block.indices = np.ascontiguousarray(block.indices, np.int32)
    block.data = np.ascontiguousarray(block.data, np.float64)
    return block


def require(
    source: Source,
    values: Gathered,
    columns: NDArray[np.intp],
    allowed: Callable[[Floats], NDArray[np.bool_]],
    rule: str,
) -> None:
    """Raise an error that names the first cell to break a rule."""

    def check(rows: slice) -> None:
        block = values[rows]
        fine = allowed(block)
        if not fine.all():
            row, column = np.argwhere(~fine)[0]
            place = source.place(columns[column], rows.start + row)
            raise InputError(f"{place}: {block[row, column]:g} {rule}.")

    for_each(check, block_spans(source.n_rows, len(columns)))
