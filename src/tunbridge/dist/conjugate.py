"""Conjugate updating. Evidence and the predictive follow, for every family, from one normaliser."""

from abc import ABC, abstractmethod
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Parametrised
from tunbridge.dist.membership import Labels, row_weights
from tunbridge.dist.statistics import Statistics
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_Statistics = TypeVar("_Statistics", bound=Statistics)


class ExponentialFamily(Distribution, Generic[_Statistics]):
    """A family whose likelihood depends on the data through statistics that merge."""

    def statistics(self, values: ArrayLike, weights: ArrayLike | None = None) -> _Statistics:
        """Summarise observations, one a row. Missing ones (NaN) count for nothing."""
        rows, observed = self._observed(values)
        members = Labels.together(row_weights(weights, observed))
        return self._summarise(rows, members).map(lambda array: array[0])

    def log_base(self, values: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The weighted sum of the terms of `log_prob` that hold no parameter."""
        rows, observed = self._observed(values)
        return float(row_weights(weights, observed) @ self._log_base(rows))

    def _observed(self, values: ArrayLike) -> tuple[Floats, Array]:
        rows = np.asarray(values, dtype=np.float64)
        if rows.ndim == 0 or rows.shape[1:] != self.event_shape:
            raise InputError(f"Expected rows of shape {self.event_shape}; got {rows.shape}.")
        missing = np.isnan(rows).reshape(len(rows), int(np.prod(self.event_shape)))
        observed = ~missing.all(axis=1)
        outside = np.flatnonzero(observed & ~self.support.contains(rows))
        if outside.size:
            raise InputError(f"Row {outside[0]} must be {self.support.name}: {rows[outside[0]]}.")
        return rows[observed], observed

    @abstractmethod
    def _summarise(self, rows: Floats, members: Labels) -> _Statistics: ...

    def _log_base(self, rows: Floats) -> Floats:
        return np.zeros(len(rows))


class ConjugatePrior(Parametrised, ABC, Generic[_Statistics]):
    """A prior that statistics update. Pseudo-counts of zero give maximum likelihood."""

    @abstractmethod
    def update(self, statistics: _Statistics) -> Self:
        """The posterior."""

    @abstractmethod
    def estimate(self) -> ExponentialFamily[_Statistics]:
        """The distribution whose natural parameters are most probable (MAP)."""

    @abstractmethod
    def log_normaliser(self) -> Array:
        """The log integral of the unnormalised density."""

    def log_evidence(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        family: ExponentialFamily[_Statistics] | None = None,
    ) -> Array:
        """The log probability of the observations, parameters integrated out.

        `family` is any member of the observations' family, where the prior serves several
        (`LogNormal`, `Multinomial`).
        """
        if not np.isfinite(self.log_normaliser()).all():
            raise InputError("An improper prior gives no evidence: make its counts positive.")
        family = family or self.estimate()
        posterior = self.update(family.statistics(values, weights))
        base = family.log_base(values, weights)
        return posterior.log_normaliser() - self.log_normaliser() + base

    def log_predictive(
        self, value: ArrayLike, family: ExponentialFamily[_Statistics] | None = None
    ) -> Array:
        """The log density of one new observation, parameters integrated out."""
        return self.log_evidence(np.asarray(value)[None], family=family)
