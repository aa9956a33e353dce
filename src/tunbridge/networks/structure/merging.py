"""Put rows in a form that does not depend on how they were ordered or repeated."""

from collections.abc import Sequence

import numpy as np

from tunbridge.networks.rows import Rows


def merged(rows: Rows, variables: Sequence[int]) -> Rows:
    """The distinct rows of positive weight, sorted, with their columns in the given order."""
    rows = rows.select(variables)
    if not rows.weights.all():
        rows = rows.take(rows.weights > 0)

    keys, n_keys = np.zeros(len(rows), np.int64), 1
    columns = (*rows.columns, *rows.intervened.values())
    sizes = rows.sizes + (2,) * len(rows.intervened)
    for column, size in zip(columns, sizes, strict=True):
        radix = size + 1 if size else len(rows)
        if n_keys * radix >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            n_keys = len(distinct)
            if n_keys == len(rows):
                break
        keys = keys * radix + (column + 1 if size else np.unique(column, return_inverse=True)[1])
        n_keys *= radix
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    kept = rows.take(firsts)
    weights = np.bincount(places, rows.weights).astype(np.float64)
    return Rows(kept.names, kept.sizes, kept.columns, weights, kept.intervened)
