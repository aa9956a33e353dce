"""Sharing a row's log likelihood ratio between two classes among its columns."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.data.schema import Form
from tunbridge.data.table import Table
from tunbridge.densities.family import Components
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

MOST_DEPENDENT_COLUMNS = 200


class TooManyColumns(InputError):
    """Sharing out evidence among this many dependent columns would take too long."""


def column_evidence(
    components: Components, block: Table, scores: Floats, ours: Ints, theirs: Ints
) -> Floats:
    """Rows by columns, summing along each row to log p(row | ours) - log p(row | theirs).

    Where columns depend on each other, each is credited with what it adds to the columns before
    it, averaged over one order and its reverse. That is the Shapley value when columns interact
    in pairs. `scores` are those of the whole rows, with which both orders end.
    """
    our_terms = components.score_columns(block, ours)
    their_terms = components.score_columns(block, theirs)
    if our_terms is not None and their_terms is not None:
        return our_terms - their_terms

    schema = block.schema
    used = schema.modelled_columns
    if len(used) > MOST_DEPENDENT_COLUMNS:
        raise TooManyColumns(
            f"Evidence among dependent columns is limited to {MOST_DEPENDENT_COLUMNS} columns, and "
            f"there are {len(used)}. NaiveBayes explains any number."
        )
    order = used if schema.names is None else sorted(used, key=lambda j: str(schema.name(j)))
    evidence, whole = np.zeros((block.n_rows, schema.width)), _lead(scores, ours, theirs)
    for sequence in (order, order[::-1]):
        shown, so_far = np.zeros(schema.width, bool), np.zeros(block.n_rows)
        for column in sequence:
            shown[column] = True
            log_ratio = whole
            if column != sequence[-1]:
                log_ratio = _log_ratio(components, _only(block, shown), ours, theirs)
            evidence[:, column] += np.where(log_ratio == so_far, 0.0, log_ratio - so_far) / 2
            so_far = log_ratio
    return evidence


def _lead(scores: Floats, ours: Ints, theirs: Ints) -> Floats:
    rows = np.arange(len(ours))
    return scores[ours, rows] - scores[theirs, rows]


def _log_ratio(components: Components, block: Table, ours: Ints, theirs: Ints) -> Floats:
    if components.size == 2 or components.scored_together:
        return _lead(components.score(block), ours, theirs)
    log_ratio = np.zeros(block.n_rows)
    for k in np.union1d(ours, theirs).tolist():
        signs = (ours == k).astype(int) - (theirs == k)
        rows = np.flatnonzero(signs)
        log_ratio[rows] += signs[rows] * components.score(block.take(rows), slice(k, k + 1))[0]
    return log_ratio


def _only(block: Table, shown: NDArray[np.bool_]) -> Table:
    """The block with all other columns missing."""
    parts: list[Any] = []
    for part, values in zip(block.schema.parts, block.parts, strict=True):
        kept = np.broadcast_to(shown[part.columns], values.shape[1])
        if scipy.sparse.issparse(values):
            values = values.copy()
            values.data *= kept[values.indices]
            parts.append(values)
        else:
            blank = np.nan if part.form in (Form.REALS, Form.TALLIES) else 0
            parts.append(np.where(kept, values, blank))
    return block.with_parts(parts)
