"""Blocks of rows, end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from tunbridge.data.decoding import decode
from tunbridge.data.encoding import encode
from tunbridge.data.schema import Schema
from tunbridge.data.sequences import Sequences, bounds_of
from tunbridge.data.source import read
from tunbridge.data.table import Table


def stacked(tables: Sequence[Any], schema: Schema) -> Table:
    if isinstance(tables[0], Sequences):
        bounds = bounds_of(np.concatenate([table.lengths for table in tables]))
        return Sequences(stacked([table.steps for table in tables], schema), bounds)
    parts = [
        scipy.sparse.vstack(own, "csr") if any(map(scipy.sparse.issparse, own)) else np.vstack(own)
        for own in zip(*(_recoded(table, schema).parts for table in tables), strict=True)
    ]
    return Table(schema, sum(table.n_rows for table in tables), parts).take(slice(None))


def _recoded(block: Table, schema: Schema) -> Table:
    """Later batches may have brought new labels and words."""
    if np.array_equal(block.schema.kinds, schema.kinds) and block.schema.levels == schema.levels:
        return block
    rows = decode(block)
    rows = rows if schema.names is None else rows.reindex(columns=schema.names)
    return encode(read(rows), schema, "the model").take(slice(None))
