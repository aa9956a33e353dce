"""Changing a fitted classifier: its set of classes, the site it is for, the way it decides."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunbridge.classify.decisions import checked_prior, class_place
from tunbridge.classify.discriminative import discriminant
from tunbridge.classify.holdout import Holdout
from tunbridge.classify.open_set import OpenSet
from tunbridge.data.target import read_classes, read_labels, require_one_order, united
from tunbridge.densities.adaptation import RELEVANCE, adapted
from tunbridge.densities.base import warn_if_singular
from tunbridge.densities.factors.bins import Bins
from tunbridge.densities.family import Fit
from tunbridge.densities.reserve import Batch, Reserve
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.densities.unlabelled import PartlyLabelled
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, fit_seed
from tunbridge.runtime.threads import single_threaded_blas

_MOST_DRAWS = 20_000  # of a class, in place of its rows


class Editable(OpenSet):
    class_prior: Any
    random_state: Seed
    shift_: Floats | None
    anchor_: float
    progress = True

    def _class_shares(self, fit: Fit, counts: Floats) -> Floats:
        """The class prior, unless one is given."""
        return counts / counts.sum()

    def _completed(self, fit: Fit, classes: NDArray[Any], afresh: bool) -> Fit:
        """With whatever depends on the classes' names, which a density does not know."""
        return fit

    def _keep(
        self, fit: Fit, classes: NDArray[Any], counts: Floats, given: Any, afresh: bool = False
    ) -> None:
        """Replace the fitted state, once nothing more can fail."""
        fit = self._completed(fit, classes, afresh)
        prior = self._class_shares(fit, counts) if given is None else checked_prior(given, classes)
        warn_if_singular(fit)
        self.fit_, self.classes_, self.class_count_, self.class_prior_ = fit, classes, counts, prior
        self._derived = {}

    def _relabel(self, places: Ints) -> None:
        """Follow class `k` to `places[k]` among the present classes; -1 if it has gone."""
        size, kept = len(self.classes_), np.flatnonzero(places >= 0).astype(np.int32)
        if size == len(places) == len(kept):
            return
        self._reserve = self._reserve.relabelled(places)
        self.held_out_ = self.held_out_ and self.held_out_.relabelled(places, size)
        if self.calibration_ is not None:
            self.calibration_ = self.calibration_.relabelled(places, size)

    def _reserve_rows(
        self, training: Training, groups: Ints | None, whole: bool = False, credit: float = 1.0
    ) -> None:
        components = self.fit_.components
        size = 2 * components.n_parameters if components.sums_out_missing else np.inf
        self._reserve = self._reserve.including(training, groups, size, whole, credit)

    def _require_generative(self, action: str) -> None:
        if self._fitted and self.discriminant_ is not None:
            raise InputError(
                "Discriminative training ties the classes together, so this model cannot "
                f"{action}. Change the classifier that it came from, and call discriminate again."
            )

    def add_class(self, label: Any, X: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn one more class from its rows, leaving the others as they are."""
        source = self._opened(X)
        return self._splice(None, source, [label] * source.n_rows, sample_weight)

    def remove_class(self, label: Any) -> Self:
        """Forget a class, leaving the others as they are."""
        self._require_generative("change its classes")
        gone = class_place(label, self.classes_)
        if len(self.classes_) == 1:
            raise InputError(f"{label!r} is the only class.")
        return self._splice(gone, None, None, None)

    def split_class(
        self, label: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Replace a class by those in `y`, learned from `X`. They share its prior."""
        source = self._opened(X)
        return self._splice(class_place(label, self.classes_), source, y, sample_weight)

    def _splice(self, gone: int | None, source: Any, y: Any, sample_weight: Any) -> Self:
        self._require_generative("change its classes")
        n_old = len(self.classes_)
        staying = np.flatnonzero(np.arange(n_old) != gone)
        new, training = self.classes_[:0], None
        if source is not None:
            new, training = self._weighted_classes(source, y, sample_weight)
            training.table.require_finite()
        classes, old_places, new_places = united(self.classes_[staying], new)
        if twice := classes[np.intersect1d(old_places, new_places)].tolist():
            raise InputError(
                f"{quoted(twice)} is a class already. For more of its rows, use partial_fit."
            )
        counts, prior, credit = self.class_count_, self.class_prior_, 1.0
        if training is not None:
            credit = 1.0 if gone is None else counts[gone] / training.group_weights.sum()
            weights = training.group_weights * credit
            share = 1 / counts.sum() if gone is None else prior[gone] / weights.sum()
            counts, prior = np.append(counts, weights), np.append(prior, weights * share)

        order = np.append(staying, n_old + np.arange(len(new))).astype(np.int32)
        order = order[np.argsort(np.append(old_places, new_places))]
        given = self.class_prior
        if given is not None and not isinstance(given, str):
            given = dict(
                zip(classes.tolist(), (prior[order] / prior[order].sum()).tolist(), strict=True)
            )
        self._keep(self._spliced(training, order), classes, counts[order], given)
        self.class_prior = given
        places = np.full(n_old, -1, np.int32)
        places[staying] = old_places
        self._relabel(places)
        if training is not None:
            moved = replace(training, labels=new_places[training.labels])
            self._reserve_rows(moved, None, whole=True, credit=credit)
        self.__dict__.pop("_early_rows", None)
        return self

    def _spliced(self, training: Training | None, order: Ints) -> Fit:
        """The classes `order`, among the present ones and then those of `training`."""
        if training is not None and self._needs_new_bins(training):
            advice = "To cut them again, give its rows to partial_fit instead."
            warn(DataNotice(f"A new class lies beyond the histogram's bins. {advice}"))
        added = None if training is None else self.density_.learn_beside(self.fit_, training)
        return self.fit_.spliced(added, order)

    def _needs_new_bins(self, new: Training) -> bool:
        """Whether a histogram would have to put most of a new class in a tail."""
        if self.fit_.family is None or (edges := self.fit_.family.edges) is None:
            return False
        far = Bins(edges).are_far_out(new.table.take(slice(None)).parts[0])
        return any((far[new.labels == k].mean(axis=0) > 0.5).any() for k in np.unique(new.labels))

    def _learned_again(self, training: Training, old_places: Ints) -> Fit:
        """From `training` and the rows so far, or else the model's own draws."""
        counts, schema = self.class_count_, training.table.schema
        old = self._reserve.rows(schema) if self._reserve.rate == 1 and not self.held_out_ else None
        if old is None or not np.allclose(
            np.bincount(old.labels, old.weights, len(counts)), counts
        ):
            old = Batch.of(self._drawn_classes(_MOST_DRAWS), None)
        new = Batch.of(training, None).take(slice(None))
        batches = *Reserve((old,)).relabelled(old_places).batches, new
        rows: Any = Reserve(batches).rows(schema)
        return self.density_.learn(
            Training(rows.table, rows.labels, rows.weights, training.n_groups)
        )

    def _drawn_classes(self, most: int) -> Training:
        """Up to `most` draws from each class, which weigh as much as its rows did."""
        counts, fit = self.class_count_, self.fit_
        sizes = np.minimum(np.ceil(counts), most).astype(int)
        which = np.arange(len(counts), dtype=np.int32).repeat(sizes)
        drawn = fit.components.sample(fit.schema, which, np.random.default_rng(0))
        return Training(drawn, which, counts[which] / sizes[which], len(counts))

    def _weighted_classes(
        self, source: Any, y: Any, sample_weight: Any
    ) -> tuple[NDArray[Any], Training]:
        classes, labels = read_classes(y, source.n_rows)
        source, weights, kept = weighted_rows(source, sample_weight)
        if not source.n_rows:
            raise InputError("X has no rows.")
        if not isinstance(kept, slice):
            present, labels = read_labels(labels[kept], source.n_rows, "y")
            classes = classes[present]
        table = self.density_.further_table(
            source, float(weights.sum()), self.fit_.schema, type(self).__name__
        )
        return classes, Training(table, labels, weights, len(classes))

    def adapt(
        self,
        X: Any,
        y: Any = None,
        method: str = "shift",
        *,
        relevance: float = RELEVANCE,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A copy, moved towards a few rows from a new speaker or site. Any classes may be missing.

        `"shift"` adds one offset, `shift_`, to the numeric columns of all classes. `"map"` moves
        each class's means apart from the others', as if they rested on `relevance` rows.
        """
        self._require_generative("be adapted")
        rows = self._labelled(X, y, sample_weight)

        def moved(by: Training) -> tuple[Fit, Floats | None]:
            return adapted(self.fit_, PartlyLabelled.of(by), self.class_prior_, method, relevance)

        fit, shift = moved(rows)
        model = self._copy()
        model.fit_, model.shift_ = self._completed(fit, self.classes_, False), shift
        if shift is None:  # each class has moved by its own few rows, and by their noise
            model.held_out_ = model._cross_checked(rows, lambda kept: moved(kept)[0])
        return model

    def discriminate(
        self, X: Any, y: Any, groups: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """A copy whose densities are trained to tell the classes of these rows apart.

        It predicts and explains with those, and calibrates them. For all else it keeps the present
        densities. Held-out rows choose `anchor_`: the larger, the less the densities have moved.
        """
        source = self._opened(X)
        require_one_order(source, groups=groups)
        training = self._labelled(source, y, sample_weight)
        present = np.isin(np.arange(len(self.classes_)), training.labels)
        if absent := self.classes_[~present].tolist():
            raise InputError(
                f"discriminate needs rows of every class, and has none of {quoted(absent)}."
            )
        known = np.flatnonzero(training.labels >= 0)
        if groups is not None:
            counted = weighted_rows(source, sample_weight)[2]
            groups = read_labels(groups, source.n_rows, "groups")[1][counted][known]
        rng = np.random.default_rng(fit_seed(self.random_state))
        with (
            single_threaded_blas(),
            progress_bar("Discriminating", None, self.progress) as step_done,
        ):
            holdout = Holdout.of(training.take(known), groups, rng)
            found = discriminant(self.fit_, self.density_.learn, holdout, step_done)
        model = self._copy()
        model.discriminant_, model.calibration_, scores, model.anchor_ = found
        model.held_out_ = model._with_doubts(
            scores, holdout.held_out_labels, holdout.held_out_weights
        )
        return model

    def _copy(self) -> Self:
        """With held-out scores in place of rows, as if saved and loaded."""
        model = copy(self)
        model.__dict__.pop("_early_rows", None)
        return model
