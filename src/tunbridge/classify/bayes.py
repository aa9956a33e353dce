"""`BayesClassifier` and `NaiveBayes`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from tunbridge.classify.editing import Editable
from tunbridge.classify.search import choose_density
from tunbridge.data.decoding import decode
from tunbridge.data.encoding import aligned
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import collected, is_spread
from tunbridge.data.source import Source, read
from tunbridge.data.target import (
    read_classes,
    read_labels,
    read_some_classes,
    require_one_order,
    united,
)
from tunbridge.densities.base import Density
from tunbridge.densities.early_rows import ENOUGH_OF_A_CLASS, EarlyRows, are_enough
from tunbridge.densities.factors.base import Prior
from tunbridge.densities.family import placed
from tunbridge.densities.foreign import as_density
from tunbridge.densities.reserve import Reserve
from tunbridge.densities.spread import SpreadTraining
from tunbridge.densities.tabular import Independent
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.densities.unlabelled import PartlyLabelled
from tunbridge.runtime.errors import DataNotice, InputError, warn
from tunbridge.runtime.kernel import Ints
from tunbridge.runtime.settings import Seed, fit_seed, non_negative, one_of, proportion

_ROWS_TO_BIN = 20  # of a new class in one batch
_OF_AN_EARLIER_FIT = ("_early_rows", "held_out_", "discriminant_", "anchor_", "shift_")


class BayesClassifier(Editable):
    """One density a class, joined by Bayes' rule.

    Parameters
    ----------
    density
        Any density, such as `tb.Gaussian()` or `tb.GaussianMixture(4)`. `"auto"` chooses one on
        held-out rows, and calibrates its probabilities on them; `density_` shows the choice.
    class_prior
        `None` for the classes' shares of the training rows, `"uniform"`, a sequence in the order
        of `classes_`, or a dictionary by label.
    outsider
        The prior probability that a row is of none of the classes. If it is given, each row of
        `predict_proba` sums to 1 less `outsider_proba`. Otherwise rows sum to 1, and
        `outsider_proba` takes 0.01.
    columns
        Column kinds for `density="auto"`, as for `Independent`.
    random_state
        Seeds the search and `sample`. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long search.
    """

    _early_rows: EarlyRows | None = None

    def __init__(
        self,
        density: Any = "auto",
        class_prior: Any = None,
        outsider: float | None = None,
        *,
        columns: ColumnKinds = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.density = density
        self.class_prior = class_prior
        self.outsider = outsider
        self.columns = columns
        self.random_state = random_state
        self.progress = progress

    def _given_density(self) -> Density | None:
        if isinstance(self.density, str):
            one_of("density, unless an estimator,", self.density, ["auto"])
            return None
        if self.columns is not None:
            raise InputError("columns is for density='auto'. Give it to the density instead.")
        return clone(as_density(self.density))

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: ArrayLike | None = None,
        unlabelled_weight: float | str = "auto",
    ) -> Self:
        """Learn from rows and their classes. A weight of 2 counts as the row twice.

        Rows whose class is missing (`None` or NaN) are learned from too, by EM, each counting for
        `unlabelled_weight`. `"auto"` chooses that on held-out rows, and may choose 0.
        Rows that share a value of `groups` (a speaker, a patient) are held out together when
        `density="auto"` compares models.
        """
        density = self._given_density()
        if is_spread(X) and (density is None or density.learns_from_batches):
            return self._fit(X, y, groups, sample_weight)
        source = read(X) if density is None else density.open_rows(X)
        return self._fit(source, y, groups, sample_weight, None, unlabelled_weight)

    def _fit(
        self,
        source: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        declared: Any = None,
        unlabelled_weight: float | str = "auto",
    ) -> Self:
        given, calibration = self._given_density(), None
        if self.outsider is not None:
            proportion("outsider", self.outsider)
        reader = given or Independent(self.columns)
        if is_spread(source):
            classes, training, groups = _spread_rows(reader, source, y, groups, sample_weight)
        else:
            classes, training, groups = _read_rows(
                reader, source, y, groups, sample_weight, declared
            )
        partly, unlabelled = None, None
        if training.labels.min(initial=0) < 0:
            if not reader.learns_from_batches:
                raise InputError(
                    f"y is missing (NaN) in some rows. A {type(reader).__name__} needs every class."
                )
            groups = None if groups is None else groups[training.labels >= 0]
            partly = PartlyLabelled.of(training)
            training = partly.labelled
            unlabelled = partly.unlabelled if unlabelled_weight == "auto" else None

        if given is None or unlabelled is not None:
            seed = fit_seed(self.random_state)
            density, fit, calibration, worth = choose_density(
                training, unlabelled, given, self.columns, groups, seed, self.progress
            )
        else:
            density, fit = given, given.learn(training)
        counts = training.group_weights
        if partly is not None:
            if unlabelled is None:
                worth = non_negative("unlabelled_weight, unless 'auto',", unlabelled_weight)
            else:
                warn(_unlabelled_notice(unlabelled.table.n_rows, worth))
            if worth:
                fit, counts = partly.discounted(worth).refined(fit)

        self._keep(fit, classes, counts, self.class_prior, afresh=True)
        self.density_, self.calibration_, self._reserve = density, calibration, Reserve()
        for name in _OF_AN_EARLIER_FIT:
            self.__dict__.pop(name, None)
        self._reserve_rows(training, groups)
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch, which may bring new classes, labels and words.

        For `Independent` and `Gaussian`, batches give the same model as one `fit`. A mixture or
        `"auto"` is fitted afresh while the rows are few, and then takes one EM step a batch.
        `classes` is needed only to give a `class_prior` to classes that have not appeared yet.
        """
        if (density := self._given_density()) and not density.learns_from_batches:
            raise InputError(f"{type(density).__name__} learns from all its data at once: use fit.")
        source = read(X)
        require_one_order(source, y=y, sample_weight=sample_weight)
        declared = None if classes is None else read_classes(classes, len(classes))[0]
        if not self.__sklearn_is_fitted__():
            sizes = np.bincount(read_classes(y, source.n_rows)[1])
            self._fit(source, y, None, sample_weight, declared)
            if self._is_provisional and not are_enough(sizes):
                self._early_rows = EarlyRows.of(source, y, sample_weight).after_fit()
            return self

        self._require_generative("learn from batches")
        source = aligned(source, self.fit_.schema, type(self).__name__)
        known = self.classes_ if declared is None else united(self.classes_, declared)[0]
        early = self._early_rows or self._stand_ins()
        early = early and early.including(source, y, sample_weight)
        if early and early.due:
            self._fit(read(early.X), early.y, None, early.weights, known)
            early = early.after_fit()
        else:
            self._update(source, y, sample_weight, known)
        self._early_rows = early
        return self

    @property
    def _is_provisional(self) -> bool:
        """Whether the model depends on which rows came first."""
        return self._given_density() is None or not self.density_.batches_merge

    def _stand_ins(self) -> EarlyRows | None:
        """Draws in place of the few rows behind a model that was loaded, or made by `fit`."""
        counts, fit = self.class_count_, self.fit_
        if (
            not self._is_provisional
            or counts.sum() >= ENOUGH_OF_A_CLASS
            or not fit.components.sums_out_missing
        ):
            return None
        drawn = self._drawn_classes(ENOUGH_OF_A_CLASS)
        rows = aligned(read(decode(drawn.table)), fit.schema, type(self).__name__)
        return EarlyRows.of(rows, self.classes_[drawn.labels], drawn.weights, growth=3)

    def _update(self, source: Source, y: Any, sample_weight: Any, known: NDArray[Any]) -> None:
        new, training = self._weighted_classes(source, y, sample_weight)
        classes, _, new_places = united(known, new)
        old_places = united(classes, self.classes_)[2]
        training = replace(training, labels=new_places[training.labels], n_groups=len(classes))
        before = placed(self.class_count_, old_places, len(classes))
        if not before.all() and self._arrivals_need_new_bins(training, before == 0):
            training.table.require_finite()
            fit = self._learned_again(training, old_places)
        else:
            fit = self.fit_.updated(training, old_places)
        self._keep(fit, classes, before + training.group_weights, self.class_prior)
        self._relabel(old_places)
        self._reserve_rows(training, None)

    def _arrivals_need_new_bins(self, training: Training, is_new: NDArray[np.bool_]) -> bool:
        arrived = is_new & (np.bincount(training.labels, None, len(is_new)) >= _ROWS_TO_BIN)
        rows = np.flatnonzero(arrived[training.labels])
        return bool(len(rows)) and self._needs_new_bins(training.take(rows))


def _read_rows(
    reader: Density, source: Source, y: Any, groups: Any, sample_weight: Any, declared: Any
) -> tuple[NDArray[Any], Training, Ints | None]:
    """The classes, and the rows and groups that have any weight."""
    require_one_order(source, y=y, groups=groups)
    groups = None if groups is None else read_labels(groups, source.n_rows, "groups")[1]
    classes, labels = read_some_classes(y, source.n_rows)
    source, weights, kept = weighted_rows(source, sample_weight)
    if not isinstance(kept, slice):
        labels, groups = labels[kept], None if groups is None else groups[kept]
        present = np.unique(labels[labels >= 0])
        if not present.size:
            raise InputError("Every row that has a class has a sample_weight of zero.")
        labels = _renumbered(labels, np.searchsorted(present, np.arange(len(classes))))
        classes = classes[present]
    if declared is not None:
        classes, _, places = united(declared, classes)
        labels = _renumbered(labels, places)
    table = reader.training_table(source, float(weights.sum()))
    return classes, Training(table, labels, weights, len(classes)), groups


def _spread_rows(
    reader: Density, X: Any, y: Any, groups: Any, sample_weight: Any
) -> tuple[NDArray[Any], Training, Ints | None]:
    training = SpreadTraining.of(reader, X, y, sample_weight)
    classes = read_classes(training.counted.classes, training.n_groups)[0]
    if groups is not None:
        groups, sample_weight = np.asarray(collected(groups)), collected(sample_weight)
        groups = groups if np.ndim(sample_weight) == 0 else groups[np.asarray(sample_weight) > 0]
        groups = read_labels(groups, training.table.n_rows, "groups")[1]
    return classes, training, groups


def _renumbered(labels: Ints, places: NDArray[Any]) -> Ints:
    """A missing class stays -1."""
    return np.append(places, -1).astype(np.int32)[labels]


def _unlabelled_notice(n_rows: int, worth: float) -> DataNotice:
    used = "they were learned from as unlabelled rows"
    if worth != 1:
        used = f"{used}, with weight {worth:g}" if worth else "they did not help, and were left out"
    return DataNotice(f"The class is missing in {n_rows:,} of the rows: {used}.")


class NaiveBayes(BayesClassifier):
    """The Bayes classifier over `Independent` columns, uncalibrated.

    Where columns overlap in what they say, its probabilities are too sure. `BayesClassifier()`
    corrects that.

    Parameters
    ----------
    columns, prior
        As for `Independent`.
    class_prior, outsider
        As for `BayesClassifier`.
    random_state
        Seeds `sample`.
    """

    def __init__(
        self,
        columns: ColumnKinds = None,
        prior: Prior = "auto",
        class_prior: Any = None,
        *,
        outsider: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.columns = columns
        self.prior = prior
        self.class_prior = class_prior
        self.outsider = outsider
        self.random_state = random_state

    def _given_density(self) -> Density:
        return Independent(self.columns, self.prior)
