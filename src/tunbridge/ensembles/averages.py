"""Weighted averages of estimators. Each is a classifier or a regressor, as its members are."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import ClassifierTags, RegressorTags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tunbridge.data.pieces import collected
from tunbridge.data.scoring import accuracy, r_squared
from tunbridge.data.source import frame_of_mapping
from tunbridge.data.target import read_classes, read_values, require_one_order, require_spread
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import checked_weights
from tunbridge.ensembles import folds
from tunbridge.ensembles.weights import METHODS, model_weights
from tunbridge.runtime.errors import InputError, quoted, suggestion
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, fit_seed, mapping_on, one_of, positive, whole_number

_NEGLIGIBLE = 1e-6


class _Average(MetaEstimatorMixin, BaseEstimator, ABC):
    cv: Any
    executor: Executor | None
    random_state: Seed
    progress: bool

    @property
    @abstractmethod
    def _kinds(self) -> list[Any]:
        """The estimators, as far as they are known before fitting."""

    def __sklearn_tags__(self) -> Any:
        tags, each = super().__sklearn_tags__(), [get_tags(own) for own in self._kinds]
        tags.target_tags.required = True
        if each and each[0].estimator_type == "classifier":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif each:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        for name in ("sparse", "allow_nan", "string"):
            setattr(tags.input_tags, name, all(getattr(own.input_tags, name) for own in each))
        return tags

    def _fit(
        self,
        members: Mapping[str, Any],
        data: tuple[Any, Any, Any, Any],
        method: str,
        prior: Floats,
        rng: np.random.Generator,
    ) -> None:
        if not all(map(is_classifier if is_classifier(self) else is_regressor, members.values())):
            raise InputError("The estimators must all be classifiers, or all be regressors.")
        X, y, groups, sample_weight = map(collected, data)
        require_one_order(X, y=y, groups=groups, sample_weight=sample_weight)
        for name, own in members.items() if sample_weight is not None else ():
            if not folds.weight_keywords(own):
                raise InputError(
                    f"The fit of {name} ({type(own).__name__}) takes no sample_weight. Leave it "
                    "out, or repeat the rows and keep each one's copies together with groups."
                )
        task = self._task(X, y, sample_weight)
        splits = folds.folds_of(task, self.cv, groups, rng)
        rows, judgements = np.concatenate([test for _, test in splits]), []
        with progress_bar("Cross-validating", len(members) * len(splits), self.progress) as advance:
            jobs = [(own, task, split) for own in members.values() for split in splits]
            results = self._map(folds.held_out, jobs)
            for name, own in members.items():
                try:
                    found = np.concatenate([next(results) for _ in splits])
                except ValueError as error:
                    raise InputError(f"{name} failed in cross-validation: {error}") from error
                if not np.isfinite(found).all():
                    raise InputError(f"{name} predicted NaN or infinity for a held-out row.")
                judgements.append(folds.judged(own, found, task, rows))
                advance(len(splits))
        log_densities, noises = map(np.array, zip(*judgements, strict=True))
        counts = task.counts[np.unique(rows)]
        weights, draws = model_weights(log_densities, counts, method, prior, rng)

        needed = {k: own for k, own in enumerate(members.values()) if weights[k] > _NEGLIGIBLE}
        task = task if task.counts.all() else task.take(np.flatnonzero(task.counts))
        models = self._map(folds.fitted, [(own, task) for own in needed.values()])
        refitted = dict(zip(needed, models, strict=True))
        self.estimators_ = [refitted.get(k) for k in range(len(members))]
        self.names_, self.weights_, self.weight_draws_ = list(members), weights, draws
        self.log_scores_, self.noises_ = np.average(log_densities, 1, counts), noises
        if task.classes is None:
            self.__dict__.pop("classes_", None)  # of an earlier fit
        else:
            self.classes_ = task.classes

    def _task(self, X: Any, y: Any, sample_weight: Any) -> folds.Task:
        if X is None or np.isscalar(X):
            raise InputError(f"X must have a row for each value of y; got {X!r:.60}.")
        (X,) = indexable(_as_table(X))
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        weights = None if sample_weight is None else checked_weights(sample_weight, n_rows)
        if not is_classifier(self):
            values = read_values(y, n_rows)
            require_spread("y", np.ptp(values) if n_rows else 0)
            return folds.Task(X, values, None, weights)
        classes, codes = read_classes(y, n_rows)
        present = classes[np.flatnonzero(np.bincount(codes, weights))]
        return folds.Task(X, classes[codes], present, weights)

    def _map(self, work: Callable[[Any], Any], jobs: Sequence[Any]) -> Any:
        return iter(mapping_on(self.executor)(work, jobs))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"executor": None}

    def __sklearn_clone__(self) -> Self:
        settings = self.get_params(deep=False)
        executor = settings.pop("executor")
        copies = {name: clone(own, safe=False) for name, own in settings.items()}
        return type(self)(**copies, executor=executor)

    @property
    def _first(self) -> Any:
        check_is_fitted(self)
        return next(own for own in self.estimators_ if own is not None)

    @property
    def n_features_in_(self) -> int:
        return self._first.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._first.feature_names_in_

    def _answers(self, X: Any) -> tuple[Floats, list[Floats], Floats]:
        check_is_fitted(self)
        X = _as_table(collected(X))
        used = [k for k, own in enumerate(self.estimators_) if own is not None]
        found = [folds.answers(self.estimators_[k], X, vars(self).get("classes_")) for k in used]
        return self.weights_[used] / self.weights_[used].sum(), found, self.noises_[used]

    @available_if(is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        each = zip(*self._answers(X), strict=True)
        return np.sum([weight * folds.smoothed(own, doubt) for weight, own, doubt in each], axis=0)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `return_std`, a regressor also gives the spread of a new observation."""
        if is_classifier(self):
            if return_std:
                raise InputError("return_std is for regressors.")
            chosen = self.predict_proba(X).argmax(axis=1)
            return self.classes_[chosen]
        weights, found, noises = self._answers(X)
        mean = weights @ found
        if not return_std:
            return mean
        return mean, np.sqrt(weights @ ((found - mean) ** 2 + noises[:, None] ** 2))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or for a regressor R squared."""
        return (accuracy if is_classifier(self) else r_squared)(self, X, y, sample_weight)

    def summary(self) -> pd.DataFrame:
        """Each member's weight, and its mean log density of the held-out rows."""
        check_is_fitted(self)
        table = pd.DataFrame({"weight": self.weights_, "log_score": self.log_scores_}, self.names_)
        if self.weight_draws_ is not None:
            table["5%"], table["95%"] = np.quantile(self.weight_draws_, [0.05, 0.95], axis=0)
        return table.sort_values("weight", ascending=False, kind="stable")


class ModelAverage(_Average):
    """Weighs `(name, estimator)` pairs by their out-of-fold predictions.

    "averaging" believes that one of them is true, and `prior` gives their odds. "combination"
    believes that a mixture is, with Dirichlet(`prior`) weights. "stacking" takes the best mixture.
    `cv` is a number of shuffled folds, or one of scikit-learn's splitters.
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        method: str = "combination",
        *,
        prior: float | Sequence[float] = 1.0,
        cv: Any = 5,
        executor: Executor | None = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.estimators, self.method, self.prior, self.cv = estimators, method, prior, cv
        self.executor, self.random_state, self.progress = executor, random_state, progress

    @property
    def _members(self) -> dict[str, Any]:
        """Empty unless the setting is well formed."""
        try:
            members = dict(self.estimators)
        except (TypeError, ValueError):
            return {}
        usable = all(isinstance(name, str) and _is_estimator(own) for name, own in members.items())
        return members if usable and len(members) == len(self.estimators) else {}

    @property
    def _kinds(self) -> list[Any]:
        return list(self._members.values())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        found = super().get_params(deep)
        for name, own in self._members.items() if deep else ():
            found |= {name: own} | {f"{name}__{k}": v for k, v in own.get_params().items()}
        return found

    def set_params(self, **settings: Any) -> Self:
        self.estimators = settings.pop("estimators", self.estimators)
        if settings.keys() & (members := self._members):
            self.estimators = [(name, settings.pop(name, own)) for name, own in members.items()]
        return super().set_params(**settings)

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rows with one value of `groups` stay in one fold. A weight of 2 is the row twice."""
        if not (members := self._members):
            raise InputError(
                "estimators is a list of (name, estimator) pairs, with distinct names: "
                "[('ridge', Ridge())]."
            )
        if clashes := members.keys() & self.get_params(deep=False):
            raise InputError(f"An estimator cannot be named {quoted(clashes)}, as a setting is.")
        counts = np.atleast_1d(self.prior).tolist()
        if len(counts) not in (1, len(members)):
            raise InputError(f"prior must be one number or {len(members)}; got {len(counts)}.")
        prior = np.resize([positive("prior", count) for count in counts], len(members))
        rng = np.random.default_rng(fit_seed(self.random_state))
        method = one_of("method", self.method, METHODS)
        self._fit(members, (X, y, groups, sample_weight), method, prior, rng)
        return self


class ParameterAverage(_Average):
    """Draws settings of an estimator from priors, and weighs them by Bayes' rule.

    `distributions` maps a setting to one of `tb.dist`, a SciPy distribution or a list of choices.
    A setting's likelihood is that of the out-of-fold predictions made with it.
    """

    def __init__(
        self,
        estimator: Any,
        distributions: Mapping[str, Any],
        n_samples: int = 30,
        *,
        cv: Any = 5,
        executor: Executor | None = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.estimator, self.distributions, self.n_samples = estimator, distributions, n_samples
        self.cv, self.executor = cv, executor
        self.random_state, self.progress = random_state, progress

    @property
    def _kinds(self) -> list[Any]:
        return [self.estimator] if _is_estimator(self.estimator) else []

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rows with one value of `groups` stay in one fold. A weight of 2 is the row twice."""
        if not self._kinds or not isinstance(self.distributions, Mapping) or not self.distributions:
            raise InputError("Give an estimator, and a prior for each of some of its settings.")
        rng = np.random.default_rng(fit_seed(self.random_state))
        n = whole_number("n_samples", self.n_samples)
        known = self.estimator.get_params()
        for name in self.distributions:
            if str(name).partition("__")[0] not in known:
                raise InputError(
                    f"distributions names the setting {name!r}; {suggestion(name, list(known))}"
                )
        priors = dict(sorted(self.distributions.items()))
        if all(map(_is_choice, priors.values())) and math.prod(map(len, priors.values())) <= n:
            rows = list(itertools.product(*map(enumerate, priors.values())))
        else:
            rows = list(
                zip(*(_drawn(name, own, n, rng) for name, own in priors.items()), strict=True)
            )
        _, firsts, repeats = np.unique(
            [repr([key for key, _ in row]) for row in rows], return_index=True, return_counts=True
        )
        settings = [
            {name: own for name, (_, own) in zip(priors, rows[row], strict=True)} for row in firsts
        ]
        members = {
            f"{k}: {own}": clone(self.estimator).set_params(**clone(own, safe=False))
            for k, own in enumerate(settings)
        }
        self._fit(members, (X, y, groups, sample_weight), "averaging", repeats.astype(float), rng)
        self.params_ = settings
        return self

    def summary(self) -> pd.DataFrame:
        """Each distinct setting, its weight, and its mean log density of the held-out rows."""
        table = super().summary()
        numbers = [self.names_.index(name) for name in table.index]
        return pd.DataFrame(self.params_).join(table.set_axis(numbers), how="right")


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type)


def _is_choice(prior: Any) -> bool:
    return isinstance(prior, list | tuple | range | np.ndarray) and len(prior) > 0


def _drawn(name: str, prior: Any, n: int, rng: np.random.Generator) -> list[tuple[Any, Any]]:
    """Values, each with a key by which repeats are known. Choices come up equally often."""
    if isinstance(prior, Distribution):
        values = prior.sample(n, rng).tolist()
    elif hasattr(prior, "rvs"):
        values = np.asarray(prior.rvs(size=n, random_state=rng)).tolist()
    elif _is_choice(prior):
        places = rng.permutation(np.resize(rng.permutation(len(prior)), n)).tolist()
        return [(place, prior[place]) for place in places]
    else:
        raise InputError(f"The prior of {name!r} must be a distribution or a list of choices.")
    return [(value, value) for value in values]


def _as_table(X: Any) -> Any:
    return frame_of_mapping(X) if isinstance(X, dict) and not issparse(X) else X
