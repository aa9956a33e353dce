"""What a classifier made of rows that it had not seen: the basis of its alarms and its sets."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from tunbridge.classify.conformal import Ranks
from tunbridge.classify.holdout import Fold, Holdout
from tunbridge.classify.surprise import Surprise, lengths
from tunbridge.data.schema import Form
from tunbridge.data.sequences import Sequences
from tunbridge.data.table import Table
from tunbridge.densities.family import Components, Fit
from tunbridge.densities.reserve import Batch
from tunbridge.densities.training import Training
from tunbridge.dist.statistics import ratio
from tunbridge.runtime.errors import FitWarning, InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.threads import single_threaded_blas

_ROWS_FOR_A_CENTRE = 5


class Scored(NamedTuple):
    """Held-out rows. `scores` and `surprises` are classes by rows."""

    scores: Floats
    surprises: Floats
    lengths: Floats
    labels: Ints
    weights: Floats
    n_observations: float

    @classmethod
    def of(cls, rows: Training, novel: Floats, surprise: Surprise, model: Components) -> Self:
        def both(span: slice) -> Floats:
            block, own = rows.table.take(span), novel[span]
            scores = np.fmax(model.score(block), -1e100)
            return np.vstack([scores, surprise(block, own, model), lengths(block) + own[:, 1]])

        found = np.hstack([both(span) for span in rows.table.spans(model.n_scores)])
        n_observations = min(rows.weights.sum() ** 2 / (rows.weights**2).sum(), len(rows.weights))
        scores, surprises = np.split(found[:-1], 2)
        return cls(scores, surprises, found[-1], rows.labels, rows.weights, float(n_observations))


def cross_scored(
    rows: Batch, surprise: Surprise, learn: Callable[[Training], Fit]
) -> Scored | None:
    """Score training rows as if the whole model had not seen them.

    A fit without a fold has had only a share f of the rows, and is worse on new rows than the whole
    model; on its own rows, that is better. Both errors go as one over the number of rows, so they
    cancel when the whole model's score gets the weight (1 - f) / (1 + f).
    """
    present, labels = np.unique(rows.labels, return_inverse=True)
    training = Training(rows.table, labels.astype(np.int32), rows.weights, len(present))
    seen = rows.weights * rows.copies
    credited = np.bincount(labels, seen * rows.credits)
    learned = surprise.class_counts[present] * np.bincount(labels, seen) / credited
    groups = None
    if len(np.unique(rows.groups)) > 1:
        groups = np.where(rows.groups < 0, -1 - np.arange(len(labels)), rows.groups)
    holdout, found = Holdout.of(training, groups, np.random.default_rng(0)), []
    for fold in holdout.folds:
        held, novel = _as_if_new(fold)
        whole = Scored.of(held, novel, surprise, surprise.fit.components)
        try:
            with warnings.catch_warnings(), single_threaded_blas():
                warnings.simplefilter("ignore", FitWarning)
                part = Scored.of(held, novel, surprise, learn(fold.kept).components)
        except InputError:  # too few rows for the density's settings
            continue
        share = ratio(fold.kept.group_weights, learned).clip(0, 1)[:, None]
        for own, without in ((whole.scores, part.scores), (whole.surprises, part.surprises)):
            own[present] += 2 * share / (1 + share) * (without - own[present])
        found.append(whole)
    if not found:
        return None
    scores, surprises, sizes, labels, weights, _ = map(np.hstack, zip(*found, strict=True))
    restored = weights * ratio(credited, np.bincount(labels, weights, len(present)))[labels]
    return Scored(
        scores, surprises, sizes, present[labels].astype(np.int32), restored, float(weights.sum())
    )


def _as_if_new(fold: Fold) -> tuple[Training, Floats]:
    """The held-out rows, without the labels and words that only they hold."""
    held = fold.held_out.table
    parts, novel = list(held.parts), np.zeros((held.n_rows, 2))
    if isinstance(held, Sequences):
        return fold.held_out, novel
    for place, (form, _) in enumerate(held.schema.parts):
        known, values = fold.kept.table.parts[place], parts[place]
        if form is Form.CODES:
            seen = [np.isin(ours, theirs) for ours, theirs in zip(values.T, known.T, strict=True)]
            parts[place] = values * np.column_stack(seen)
            novel[:, 0] = (parts[place] != values).sum(axis=1)
        elif form is Form.WORDS:
            parts[place] = scipy.sparse.csr_array(values * (known.sum(axis=0) > 0))
            novel[:, 1] += values.sum(axis=1) - parts[place].sum(axis=1)
    return replace(fold.held_out, table=held.with_parts(parts).take(slice(None))), novel


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row's strangeness is its surprise to the class that finds it most ordinary, less what is
    usual for that class and for a row of its length."""

    centres: Floats
    slope: float
    strangeness: Ranks
    labels: Ints
    nearest: Ints
    to_own_class: Floats
    """What a row's strangeness falls back to if its nearest class is removed."""
    doubts: Ranks | None
    """Minus the log probability of each row's class; None once new classes compete for it."""

    def __post_init__(self) -> None:
        arrays = self.labels, self.nearest, self.to_own_class, self.strangeness.scores
        if len({array.shape for array in arrays}) > 1:
            raise ValueError("The held-out rows do not match their scores.")

    @classmethod
    def of(cls, rows: Scored, doubts: Floats, surprise: Surprise, earlier: Self | None) -> Self:
        """The classes of `earlier` keep its scale, and its rows are added."""
        own = rows.surprises[rows.labels, np.arange(len(rows.labels))]
        slope = earlier.slope if earlier else _slope(rows.lengths, own)
        excess = rows.surprises - slope * rows.lengths
        centres = earlier.centres.copy() if earlier else np.full(len(excess), np.nan)
        for k in np.flatnonzero(np.isnan(centres)).tolist():
            seen = excess[k, rows.labels == k]
            enough = len(seen) >= _ROWS_FOR_A_CENTRE
            centres[k] = np.median(seen) if enough else surprise.typical(slope, k)
        excess -= centres[:, None]
        ranks = Ranks(excess.min(axis=0), rows.weights, rows.n_observations)
        own = excess[rows.labels, np.arange(len(own))]
        nearest = excess.argmin(axis=0).astype(np.int32)
        found = cls(centres, slope, ranks, rows.labels, nearest, own, replace(ranks, scores=doubts))
        return found if earlier is None else found._joined(earlier)

    def _joined(self, earlier: Self) -> Self:
        return replace(
            self,
            strangeness=self.strangeness.joined(earlier.strangeness),
            doubts=earlier.doubts and self.doubts and self.doubts.joined(earlier.doubts),
            labels=np.append(self.labels, earlier.labels),
            nearest=np.append(self.nearest, earlier.nearest),
            to_own_class=np.append(self.to_own_class, earlier.to_own_class),
        )

    def relabelled(self, places: Ints, size: int) -> Self:
        """Class `k` becomes `places[k]` among `size`, and is dropped if that is -1."""
        centres, kept = np.full(size, np.nan), places[self.labels] >= 0
        centres[places[places >= 0]] = self.centres[places >= 0]
        lost = places[self.nearest] < 0
        scores = np.where(lost, self.to_own_class, self.strangeness.scores)
        same_rivals = self.doubts is not None and size == np.count_nonzero(places >= 0)
        return type(self)(
            centres,
            self.slope,
            replace(self.strangeness, scores=scores).taken(kept),
            places[self.labels[kept]],
            places[np.where(lost, self.labels, self.nearest)[kept]],
            self.to_own_class[kept],
            self.doubts if same_rivals else None,
        )

    def emptied(self) -> Self:
        """Only the scale of strangeness, without the rows."""
        none = self.strangeness.taken(slice(0))
        return type(self)(
            self.centres, self.slope, none, self.labels[:0], self.nearest[:0], none.scores, none
        )

    def completed(self, surprise: Surprise) -> Self:
        """With a centre for each class that has had no row held out."""
        centres = [
            surprise.typical(self.slope, k) if c != c else c for k, c in enumerate(self.centres)
        ]
        return replace(self, centres=np.array(centres))

    def strangeness_of(self, block: Table, novel: Floats, surprises: Floats) -> Floats:
        usual = self.centres[:, None] + self.slope * (lengths(block) + novel[:, 1])
        return (surprises - usual).min(axis=0)


def _slope(sizes: Floats, surprises: Floats) -> float:
    usable = surprises < 1e50
    centred = sizes[usable] - sizes[usable].sum() / max(usable.sum(), 1)
    return float(ratio(centred @ surprises[usable], centred @ centred))
