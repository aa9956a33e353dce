"""The estimator that users call, shared by every density."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.exceptions import NotFittedError

from tunbridge.data.decoding import decode
from tunbridge.data.encoding import aligned, encode, learn
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import by_partition, collected, is_spread
from tunbridge.data.schema import Schema
from tunbridge.data.source import read
from tunbridge.data.table import Table
from tunbridge.densities.adaptation import RELEVANCE, adapted
from tunbridge.densities.family import Family, Fit
from tunbridge.densities.mixing import MixtureFamily
from tunbridge.densities.product import Products
from tunbridge.densities.spread import SpreadTraining
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.densities.unlabelled import PartlyLabelled
from tunbridge.dist.base import Distribution
from tunbridge.runtime.errors import FitWarning, InputError, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator, whole_number

_UNIT_FREE_SHAPES = ("diag", "tied", "full")
_MISSING_DATA_STEPS, _MISSING_DATA_TOL = 1000, 1e-9


class TableModel(BaseEstimator):
    """An estimator whose learned state is a `Fit`. A fit that fails leaves the old one in place."""

    fit_: Fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    @property
    def _fitted(self) -> Fit:
        try:
            return self.fit_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted: call fit.") from None

    @property
    def columns_(self) -> dict[Hashable, str]:
        """The kind of each column."""
        return self._fitted.schema.describe()

    @property
    def levels_(self) -> dict[Hashable, tuple[Any, ...]]:
        """The labels of each categorical or Bernoulli column, and the words of each text column."""
        schema = self._fitted.schema
        return {schema.name(j): schema.levels[j] for j in sorted(schema.levels)}

    @property
    def distributions_(self) -> dict[Hashable, Distribution]:
        """Each column's distribution, batched over the classes or innermost components."""
        components = self._fitted.components.innermost
        if not isinstance(components, Products):
            raise AttributeError("Only Tunbridge's own densities have distributions_.")
        return components.marginals(self.fit_.schema)

    @property
    def n_features_in_(self) -> int:
        return self._fitted.schema.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self._fitted.schema.feature_names

    def _encode(self, X: Any) -> Table:
        return encode(read(X), self._fitted.schema, type(self).__name__)

    def _generator(self, random_state: Seed) -> np.random.Generator:
        own = getattr(self, "random_state", None)
        return generator(own if random_state is None else random_state)


def checked_log_densities(table: Table, log_densities: Floats) -> Floats:
    """Minus infinity is an answer, unless an infinite cell gave it."""
    if not np.isfinite(log_densities).all():
        table.require_finite()
        log_densities[np.isnan(log_densities)] = -np.inf  # a distance overflowed
    return log_densities


def mean_score(model: Any, X: Any, sample_weight: ArrayLike | None) -> float:
    if is_spread(X):
        return float(
            np.average(collected(model.score_samples(X)), weights=collected(sample_weight))
        )
    source, weights, _ = weighted_rows(read(X), sample_weight)
    if source.n_rows == 0:
        raise InputError("X has no rows.")
    return float(np.average(model.score_samples(source), weights=weights))


def warn_if_singular(fit: Fit) -> None:
    if fit.components.singular:
        warn(
            FitWarning(
                "A maximum-likelihood variance is zero, or columns are collinear, so densities "
                "are far too sharp. Use prior='auto'."
            )
        )


class Density(DensityMixin, TableModel, ABC):
    """A density over the rows of a table. It can stand inside a mixture or a classifier."""

    learns_from_batches = True

    @abstractmethod
    def column_kinds(self) -> ColumnKinds:
        """The kinds that the density's settings declare."""

    @abstractmethod
    def family(self, training: Training) -> Family:
        """The family that the density's settings describe, for these rows."""

    @property
    def batches_merge(self) -> bool:
        """Whether nothing is chosen from the first rows, so that batches equal one fit."""
        return True

    @property
    def kinds_may_change(self) -> bool:
        """Whether the statistics allow later batches to revise a column's kind."""
        return False

    def shapes(self) -> "dict[str, Density]":
        """The densities that a mixture of this one chooses among, by their covariance."""
        if getattr(self, "covariance", None) != "auto":
            return {getattr(self, "covariance", ""): self}
        return {shape: clone(self).set_params(covariance=shape) for shape in _UNIT_FREE_SHAPES}

    def open_rows(self, X: Any) -> Any:
        """`X` as the rows that this density is over."""
        return read(X)

    def training_table(self, source: Any, weight: float) -> Table:
        """Encode rows to learn from, of this total weight."""
        return learn(source, self.column_kinds(), weight)

    def encode(self, X: Any, schema: Schema, owner: str) -> Table:
        """Encode rows for the fitted model that `owner` names."""
        return encode(read(X), schema, owner)

    def further_table(self, source: Any, weight: float, schema: Schema, owner: str) -> Table:
        """Encode more rows to learn from, extending the schema by what is new in them."""
        if not self.learns_from_batches:
            return self.encode(source, schema, owner)
        source = aligned(source, schema, owner)
        schema = schema if self.kinds_may_change else replace(schema, few_values={})
        return learn(source, None, weight, schema)

    def learn(self, training: Training) -> Fit:
        """Fit a copy of this density to each group of rows."""
        return self._learn_in(self.family(training), training)

    def learn_beside(self, fit: Fit, training: Training) -> Fit:
        """As `learn`, so that the groups can be spliced with those of `fit`."""
        if not self.learns_from_batches:
            return self.learn(training)
        family = fit.family.carried(fit.statistics, fit.schema, training.table.schema)[0]
        return self._learn_in(family, training)

    def _learn_in(self, family: Family, training: Training) -> Fit:
        schema, rng = training.table.schema, np.random.default_rng(0)
        if not family.needs_em(training):
            return Fit.of(schema, family, family.start(training, rng))
        alone = MixtureFamily(family, size=1)
        training.table.require_finite()
        model, statistics, n_iter, converged = alone.run_em(
            training, alone.start(training, rng), _MISSING_DATA_STEPS, _MISSING_DATA_TOL
        )
        return Fit(schema, family, statistics.inner, model.inner, n_iter, converged)

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of `X`. A weight of 2 counts as the row twice. `y` is not used."""
        training: Training
        if is_spread(X):
            training = SpreadTraining.of(self, X, None, sample_weight)
        else:
            source, weights, _ = weighted_rows(read(X), sample_weight)
            training = Training.ungrouped(
                self.training_table(source, float(weights.sum())), weights
            )
        fit = self.learn(training)
        warn_if_singular(fit)
        self.fit_ = fit
        return self

    def adapt(
        self,
        X: Any,
        method: str = "map",
        *,
        relevance: float = RELEVANCE,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A copy, moved towards a few rows from a new speaker or site.

        `"map"` moves each component's means as if they rested on `relevance` rows. `"shift"` adds
        one offset to all components' numeric columns.
        """
        if not self.learns_from_batches:
            raise InputError("An HMM or a network cannot be adapted.")
        source, weights, _ = weighted_rows(self.open_rows(X), sample_weight)
        unknown = np.full(source.n_rows, -1, np.int32)
        rows = PartlyLabelled.of(Training(self._encode(source), unknown, weights, 1))
        adapted_density = copy(self)
        adapted_density.fit_ = adapted(self.fit_, rows, np.ones(1), method, relevance)[0]
        return adapted_density

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """The log density of each row, missing cells summed out."""
        table = self._encode(X)
        found = self.fit_.components.map_scores(table, lambda scores, _: scores[0], base=True)
        return checked_log_densities(table, found)

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log density of the rows."""
        return mean_score(self, X, sample_weight)

    def sample(self, n: int = 1, random_state: Seed = None) -> Any:
        """`n` new rows: a pandas frame if the columns have names, otherwise an array."""
        fit, which = self._fitted, np.zeros(whole_number("n", n, least=0), np.int32)
        return decode(fit.components.sample(fit.schema, which, self._generator(random_state)))
