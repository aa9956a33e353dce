"""Holding rows out, so that a model is judged on rows that it has not seen.

Copies of a row are merged into one weighted row and held out together; otherwise a model that
memorises would win. The exception is a table with few possible rows, where copies are separate
observations and each is held out by itself. Either way, weights and repeated rows are the same.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.training import Training
from tunbridge.dist.statistics import ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

MOST_ROWS = 40_000
N_FOLDS = 5
_ENOUGH_HELD_OUT = 2500  # further folds would cost more than they tell


class Fold(NamedTuple):
    kept: Training
    held_out: Training


@dataclass(frozen=True, eq=False)
class Holdout:
    """Folds of a sample of the training rows. Held-out rows weigh 1 on average."""

    folds: list[Fold]
    everything: Training
    """The training rows, with copies merged if they all fit in the sample."""
    unit: float
    """The weight of one observation."""
    n_observations: float

    @classmethod
    def of(cls, training: Training, groups: Ints | None, rng: np.random.Generator) -> Self:
        rows = standard_sample(training, MOST_ROWS)
        sample = training.take(rows)
        if groups is None:
            sample = _copies_merged(sample)
        counted = groups is None and _copies_are_observations(sample)
        unit = 1.0 if counted else float(sample.weights.mean())

        n_rows = len(sample.labels)
        fold_of = deal_folds(sample.labels, None if groups is None else groups[rows], rng)
        shares = (fold_of == np.arange(N_FOLDS)[:, None]) * sample.weights
        if counted:  # each copy draws its own fold
            repeated = sample.weights > 1
            even = np.full(N_FOLDS, 1 / N_FOLDS)
            shares[:, repeated] = rng.multinomial(sample.weights[repeated].astype(int), even).T

        # Small classes were sampled more fully than large ones.
        restored = (
            ratio(training.group_weights, sample.group_weights) / training.group_weights.sum()
        )
        importance = restored[sample.labels] * sample.weights.sum() / unit
        folds, n_held_out = [], 0.0
        for held in shares[shares.any(axis=1)]:
            kept = _weighted(sample, sample.weights - held)
            learnable = kept.group_weights[sample.labels] > 0
            if n_held_out < _ENOUGH_HELD_OUT and (held * learnable).any():
                folds.append(Fold(kept, _weighted(sample, held * importance * learnable)))
                n_held_out += min(held.sum() / unit, n_rows / 2)
        everything = sample if len(rows) == training.table.n_rows else training
        return cls(folds, everything, unit, float(sample.weights.sum() / unit))


def _weighted(sample: Training, weights: Floats) -> Training:
    return replace(sample, weights=weights).take(np.flatnonzero(weights > 0))


def deal_folds(labels: Ints, groups: Ints | None, rng: np.random.Generator) -> NDArray[np.intp]:
    """Each row's fold: whole groups at random, or else each class's rows dealt out in turn."""
    if groups is None:
        return np.argsort(np.lexsort((rng.random(len(labels)), labels))) % N_FOLDS
    distinct, places = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise InputError("There is only one group, so no group can be held out.")
    return (rng.permutation(len(distinct)) % N_FOLDS)[places]


def _copies_merged(sample: Training) -> Training:
    """In the standard order, copies of a row are neighbours."""
    differs = sample.labels[1:] != sample.labels[:-1]
    for values in sample.table.parts:
        below, above = values[1:], values[:-1]
        if scipy.sparse.issparse(values):
            differs |= (below != above).sum(axis=1) > 0
        else:
            differs |= ((below != above) & ((below == below) | (above == above))).any(axis=1)
    firsts = np.flatnonzero(np.append(True, differs))
    return replace(sample.take(firsts), weights=np.add.reduceat(sample.weights, firsts))


def _copies_are_observations(sample: Training) -> bool:
    """Whether the weights count rows that recur by nature: the grid of possible rows is well
    filled, or the same rows turn up in more than one class."""
    weights, parts = sample.weights, sample.table.parts
    whole = (weights == np.round(weights)).all() and 1 < weights.max() <= 2**53
    if not whole or not parts or any(map(scipy.sparse.issparse, parts)):
        return False
    cells, n_possible = np.zeros(len(weights), np.intp), 1.0
    for column in (column for values in parts for column in values.T):
        distinct, places = np.unique(column, return_inverse=True)
        cells = np.unique(cells * len(distinct) + places, return_inverse=True)[1]
        n_possible = min(n_possible * len(distinct), 1e18)
    contested = np.bincount(cells)[cells] > 1
    return n_possible <= 10 * len(weights) or weights[contested].sum() > weights.sum() / 4
