"""The Bernoulli log likelihood of a linear form, with rows of equal predictors taken together."""

from typing import Any

import numpy as np

from tunbridge.dist.arrays import MIXED, Array
from tunbridge.dist.logspace import softplus
from tunbridge.programs.indexing import CHECKED
from tunbridge.programs.linear import Linear, NotLinear, Reduced
from tunbridge.runtime.kernel import Floats

_SHRINKAGE = 4


def reduced_bernoulli(logits: Linear, data: Floats) -> Reduced:
    def by_row(array: Any) -> Any:
        return np.broadcast_to(array, (len(data), *array.shape[1:]))

    offset = by_row(logits.offset)
    terms = [(by_row(term.columns), term.codes) for term in logits.terms]
    design = np.column_stack([offset, *(a for term in terms for a in term if a is not None)])
    keys = design @ np.random.default_rng(0).random(design.shape[1])
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    # The rows kept are a quarter, a sixteenth, and so on, so that like data share compiled code.
    size = len(data)
    while size // _SHRINKAGE >= max(len(firsts), _SHRINKAGE):
        size //= _SHRINKAGE
    if size == len(data) or not np.array_equal(design[firsts][kinds], design):
        raise NotLinear
    rows = np.resize(firsts, size)
    statistics = (
        np.bincount(kinds, minlength=size).astype(float),
        np.bincount(kinds, data, size),
        offset[rows],
        [(columns[rows], None if codes is None else codes[rows]) for columns, codes in terms],
    )
    return Reduced(_log_likelihood, statistics)


def _log_likelihood(statistics: Any, unknowns: list[Array]) -> Array:
    trials, successes, logits, terms = statistics
    for (columns, codes), unknown in zip(terms, unknowns, strict=True):
        if codes is None:
            logits += columns @ unknown.ravel()
        else:
            logits += columns[:, 0] * unknown.at[codes].get(
                mode=CHECKED, wrap_negative_indices=False
            )
    return (successes * logits - trials * softplus(MIXED, logits)).sum()
