"""Bags of words: sparse rows of whole counts, with each row's columns in order."""

from typing import Any

import numpy as np
import scipy.sparse

from tunbridge.runtime.chance import uniform
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import (
    Ints,
    IntVector,
    Longs,
    LongVector,
    OutIntVector,
    OutLongVector,
    kernel,
)

MOST_TOKENS = 2**31 - 1


def as_bags(matrix: Any) -> Any:
    """The form that kernels take, sharing the arrays of `matrix` where they already suit."""
    matrix = scipy.sparse.csr_array(matrix)
    try:
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"The sparse matrix is malformed: {error}.") from None
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    with np.errstate(invalid="ignore"):
        counts = matrix.data.astype(np.int32, copy=False)
    if (wrong := (counts != matrix.data) | (counts < 0)).any():
        cell = wrong.argmax()
        value, row = matrix.data[cell], matrix.indptr.searchsorted(cell, "right") - 1
        raise InputError(
            f"{'Negative values in data. ' * bool(value < 0)}A topic model needs whole counts of "
            f"words, not weights such as tf-idf, but row {row}, column {matrix.indices[cell]} "
            f"holds {'NaN' if np.isnan(value) else value}."
        )
    if counts.sum(dtype=np.int64) > MOST_TOKENS:
        raise InputError(
            f"One call is limited to {MOST_TOKENS:,} tokens. Give partial_fit a batch at a time."
        )
    parts = (np.ascontiguousarray(p, np.int32) for p in (counts, matrix.indices, matrix.indptr))
    return scipy.sparse.csr_array(tuple(parts), shape=matrix.shape)


def parts_of(bags: Any) -> tuple[Longs, Ints, Ints]:
    """The bounds of rows, and each cell's column and count."""
    return bags.indptr.astype(np.int64), bags.indices.astype(np.int32, copy=False), bags.data


def n_filled(bags: Any) -> int:
    return int(np.count_nonzero(np.diff(bags.indptr)))


def fingerprints(bags: Any) -> Longs:
    """A number for each row that depends on its content alone."""
    marks = np.zeros(bags.shape[0], np.int64)
    _mark(*parts_of(bags), marks)
    return marks


def halves(bags: Any) -> tuple[Any, Any]:
    """Each row's tokens split at random, but always the same way. An odd one goes to the second."""
    first = bags.copy()
    _halve(*parts_of(bags), fingerprints(bags), first.data)
    return as_bags(first), as_bags(bags - first)


@kernel
def _mark(bounds: LongVector, columns: IntVector, counts: IntVector, marks: OutLongVector) -> None:
    for row in range(len(marks)):
        for cell in range(bounds[row], bounds[row + 1]):
            marks[row] ^= int(uniform(counts[cell], columns[cell]) * 2.0**53)


@kernel
def _halve(
    bounds: LongVector,
    columns: IntVector,
    counts: IntVector,
    seeds: LongVector,
    chosen: OutIntVector,
) -> None:
    for row in range(len(seeds)):
        remaining = 0
        for cell in range(bounds[row], bounds[row + 1]):
            remaining += counts[cell]
        wanted = remaining // 2
        for cell in range(bounds[row], bounds[row + 1]):
            chosen[cell] = 0
            for _ in range(counts[cell]):
                taken = uniform(seeds[row], remaining) * remaining < wanted
                chosen[cell] += taken
                wanted, remaining = wanted - taken, remaining - 1
