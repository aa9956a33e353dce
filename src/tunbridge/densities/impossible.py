"""The error for a row that no component can produce."""

import numpy as np

from tunbridge.data.table import Table
from tunbridge.densities.family import Components
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats


def require_possible(
    table: Table, rows: slice, log_evidence: Floats, components: Components, noun: str
) -> None:
    """Name the first of `rows` without finite evidence, and the columns that rule it out."""
    failed = np.flatnonzero(~np.isfinite(log_evidence))
    if not failed.size:
        return
    table.require_finite()
    row, every = rows.start + int(failed[0]), np.arange(components.size, dtype=np.int32)
    terms = components.score_columns(table.take(np.full(len(every), row)), every)
    blamed = [] if terms is None else np.flatnonzero(np.isinf(terms).any(axis=0)).tolist()
    because = f" (see column {quoted(map(table.schema.name, blamed))})" if blamed else ""
    label = row if table.source is None else table.source.row_name(row)
    raise InputError(
        f"Row {label} is impossible: it has probability 0 under every {noun}{because}. "
        "With prior=None a count of 0 rules a value out; prior='auto' does not."
    )
