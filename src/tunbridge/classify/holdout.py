"""Holding rows out, so that a model is judged on rows that it has not seen.

Copies of a row are merged into one weighted row and held out together; otherwise a model that
memorises would win. The exception is a table that has shown all the rows it can, where copies are
separate observations and each is held out by itself. Either way, weights and repeats are the same.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import xlogy

from tunbridge.classify.calibration import Calibration
from tunbridge.data.sequences import Sequences
from tunbridge.data.table import Table
from tunbridge.densities.family import Components
from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.training import Training
from tunbridge.dist.statistics import ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

MOST_ROWS = 40_000
N_FOLDS = 5
_FEW_VALUES = 10
_ENOUGH_HELD_OUT = 2500  # further folds would cost more than they tell


class Fold(NamedTuple):
    kept: Training
    held_out: Training


class Verdict(NamedTuple):
    """The held-out rows' mean log loss after calibration, and each one's own."""

    loss: float
    losses: Floats
    calibration: Calibration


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
        ragged = isinstance(training.table, Sequences)
        rows = np.arange(training.table.n_rows) if ragged else standard_sample(training, MOST_ROWS)
        sample = training.take(rows)
        if groups is None and not ragged:
            cells, complete = _cells(sample.table)
            sample, cells = _copies_merged(sample, cells)
            shares, unit = _shares_of_folds(sample, cells, complete, rng)
        else:
            shares = _dealt(
                sample, deal_folds(sample.labels, None if groups is None else groups[rows], rng)
            )
            unit = float(sample.weights.mean())

        # Small classes were sampled more fully than large ones.
        restored = (
            ratio(training.group_weights, sample.group_weights) / training.group_weights.sum()
        )
        importance = restored[sample.labels] * sample.weights.sum() / unit
        folds, n_held_out = [], 0.0
        for held in shares[shares.any(axis=1)]:
            if n_held_out >= _ENOUGH_HELD_OUT:
                break
            kept = _weighted(sample, sample.weights - held)
            learnable = kept.group_weights[sample.labels] > 0
            if (held * learnable).any():
                folds.append(Fold(kept, _weighted(sample, held * importance * learnable)))
                n_held_out += min(held.sum() / unit, len(held) / 2)
        everything = sample if len(rows) == training.table.n_rows else training
        return cls(folds, everything, unit, float(sample.weights.sum() / unit))

    @cached_property
    def held_out_labels(self) -> Ints:
        return np.concatenate([fold.held_out.labels for fold in self.folds])

    @cached_property
    def held_out_weights(self) -> Floats:
        return np.concatenate([fold.held_out.weights for fold in self.folds])

    @cached_property
    def log_prior(self) -> Floats:
        counts = self.everything.group_weights
        return xlogy(1, counts / counts.sum())

    def scores(self, models: Iterable[Components]) -> Floats:
        """Classes by held-out rows, from a model for each fold."""
        by_fold = [
            model.map_scores(fold.held_out.table, lambda scores, _: scores.T)
            for model, fold in zip(models, self.folds, strict=True)
        ]
        return np.ascontiguousarray(np.concatenate(by_fold).T)

    def verdict(self, scores: Floats) -> Verdict:
        labels, weights = self.held_out_labels, self.held_out_weights
        calibration = Calibration.fit(scores, self.log_prior, labels, weights)
        losses = calibration.losses(scores, self.log_prior, labels)
        return Verdict(float(np.average(losses, weights=weights)), losses, calibration)


def _weighted(sample: Training, weights: Floats) -> Training:
    return replace(sample, weights=weights).take(np.flatnonzero(weights > 0))


def deal_folds(labels: Ints, groups: Ints | None, rng: np.random.Generator) -> NDArray[np.intp]:
    """Each row's fold: whole groups at random, or else each class's rows dealt out in turn."""
    if groups is None:
        fold_of, seed = np.empty(len(labels), np.intp), int(rng.integers(2**31))
        for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))):
            own_rng = np.random.default_rng([seed, len(rows)])  # whatever the class is called
            fold_of[rows] = (own_rng.permutation(len(rows)) + own_rng.integers(N_FOLDS)) % N_FOLDS
        return fold_of
    distinct, places = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise InputError("There is only one group, so no group can be held out.")
    return (rng.permutation(len(distinct)) % N_FOLDS)[places]


def _copies_merged(sample: Training, cells: NDArray[np.intp]) -> tuple[Training, NDArray[np.intp]]:
    """One row for each cell of each class, and those rows' cells."""
    keys = sample.labels.astype(np.int64) * len(cells) + cells
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) == len(cells):
        return sample, cells
    order = np.argsort(firsts)
    weights = np.bincount(places, sample.weights).astype(np.float64)[order]
    return replace(sample.take(firsts[order]), weights=weights), cells[firsts[order]]


def _dealt(sample: Training, fold_of: NDArray[np.intp]) -> Floats:
    return (fold_of == np.arange(N_FOLDS)[:, None]) * sample.weights


def _shares_of_folds(
    sample: Training, cells: NDArray[np.intp], complete: bool, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Folds by rows, the weight that each holds out; and the weight of one observation."""
    weights, cells = sample.weights, np.unique(cells, return_inverse=True)[1]
    contested = np.bincount(cells)[cells] > 1  # the same cell stands in another class
    whole = (weights == np.round(weights)).all() and weights.max() <= 2**53
    if whole and weights.mean() >= 2 and (complete or contested.mean() >= 0.8):
        unit = np.gcd.reduce(weights.astype(np.int64)) if contested.any() else 1
        drawn = rng.multinomial((weights // unit).astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS))
        return unit * drawn.T.astype(np.float64), float(unit)

    # Left behind, a cell's rows of another class would teach the opposite of what is held out.
    fold_of = deal_folds(sample.labels, None, rng)
    fold_of[contested] = rng.integers(N_FOLDS, size=len(cells))[cells[contested]]
    return _dealt(sample, fold_of), float(weights.mean())


def _cells(block: Table) -> tuple[NDArray[np.intp], bool]:
    """For each row, the first row equal to it; and whether every combination of values occurs."""
    parts, n_rows = block.parts, block.n_rows
    if any(map(scipy.sparse.issparse, parts)):
        return _runs_of_equal_rows(block), False
    cells, n_possible, widest = np.zeros(n_rows, np.intp), 1, 1
    for column in (column for values in parts for column in values.T):
        distinct, places = np.unique(column, return_inverse=True)
        cells = np.unique(cells * len(distinct) + places, return_inverse=True)[1]
        n_possible, widest = n_possible * len(distinct), max(widest, len(distinct))
        if cells.max() + 1 == n_rows < n_possible:
            break  # the rows are all distinct already
    firsts = np.unique(cells, return_index=True)[1]
    complete = len(firsts) == n_possible and (widest < n_possible or widest <= _FEW_VALUES)
    return firsts[cells], complete


def _runs_of_equal_rows(block: Table) -> NDArray[np.intp]:
    """Sparse rows are too wide to sort, but in the standard order copies are neighbours."""
    differs = np.zeros(block.n_rows - 1, bool)
    for values in block.parts:
        below, above = values[1:], values[:-1]
        if scipy.sparse.issparse(values):
            differs |= (below != above).sum(axis=1) > 0
        else:
            differs |= ((below != above) & ((below == below) | (above == above))).any(axis=1)
    return np.maximum.accumulate(np.append(0, differs) * np.arange(block.n_rows))
