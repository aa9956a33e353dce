"""Fitted components as the origin of a flat vector, for training them by gradients.

Each coordinate is in standard errors of the fit, so half the vector's squared length is, to second
order, the log likelihood lost by moving there. Slopes come from the same statistics as EM's steps:
by Fisher's identity, that holds with missing cells and hidden components too.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from tunbridge.densities.factors.correlated import CorrelatedGaussians
from tunbridge.densities.factors.diagonal import DiagonalGaussians
from tunbridge.densities.factors.discrete import Categoricals, Multinomials, Poissons, set_totals
from tunbridge.densities.factors.histogram import Histograms
from tunbridge.densities.factors.student import Students
from tunbridge.densities.mixing import Mixtures
from tunbridge.densities.product import Products
from tunbridge.dist.statistics import ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

_FARTHEST = 30.0  # in logs, so that a wild trial step stays finite


class Coordinates(ABC):
    size: int

    @abstractmethod
    def moved(self, point: Floats) -> Any:
        """The components or factor at this point."""

    @abstractmethod
    def slope(self, moved: Any, statistics: Any) -> Floats:
        """The gradient there of the log likelihood of the rows that `statistics` summarise."""


def coordinates(origin: Any, statistics: Any) -> Coordinates:
    if type(origin) not in _BY_TYPE:
        raise InputError(
            "Discriminative training needs Tunbridge's densities of tables, or EM mixtures of them."
        )
    return _BY_TYPE[type(origin)](origin, statistics)


def _exp(logs: Floats) -> Floats:
    return np.exp(logs.clip(-_FARTHEST, _FARTHEST))


class _Shares:
    """Probabilities that lie end to end along the last axis, each set from one of `starts` on."""

    def __init__(self, origin: Floats, counts: Floats, starts: Ints) -> None:
        self._origin, self._units, self.size = origin, 1 / np.sqrt(counts + 1), origin.size
        self._starts = starts

    def moved(self, point: Floats) -> Floats:
        tilted = self._origin * _exp(point.reshape(self._origin.shape) * self._units)
        return ratio(tilted, set_totals(tilted, self._starts))

    def slope(self, moved: Floats, counts: Floats) -> Floats:
        counts = counts * (moved > 0)
        return ((counts - set_totals(counts, self._starts) * moved) * self._units).ravel()


class _Counted(Coordinates):
    def __init__(self, origin: Any, statistics: Any) -> None:
        self._origin = origin
        self._shares = _Shares(origin.probabilities, statistics.counts, origin.starts)
        self.size = self._shares.size

    def moved(self, point: Floats) -> Any:
        return replace(self._origin, probabilities=self._shares.moved(point))

    def slope(self, moved: Any, statistics: Any) -> Floats:
        return self._shares.slope(moved.probabilities, statistics.counts)


class _Binned(_Counted):
    def __init__(self, origin: Histograms, statistics: Any) -> None:
        super().__init__(origin.bins, statistics)
        self._edges = origin.edges

    def moved(self, point: Floats) -> Histograms:
        return Histograms(self._edges, super().moved(point))

    def slope(self, moved: Histograms, statistics: Any) -> Floats:
        return super().slope(moved.bins, statistics)


class _Rates(Coordinates):
    def __init__(self, origin: Poissons, statistics: Any) -> None:
        self._rates, self.size = origin.rates, origin.rates.size
        self._units = 1 / np.sqrt(statistics.weight * origin.rates + 1)

    def moved(self, point: Floats) -> Poissons:
        return Poissons(self._rates * _exp(point.reshape(self._rates.shape) * self._units))

    def slope(self, moved: Poissons, statistics: Any) -> Floats:
        misses = statistics.weight * (statistics.mean - moved.rates) * (moved.rates > 0)
        return (misses * self._units).ravel()


class _Diagonal(Coordinates):
    """Means and log variances. A spherical covariance keeps its shape."""

    def __init__(self, origin: DiagonalGaussians, statistics: Any) -> None:
        self._origin, self.size = origin, 2 * origin.means.size
        self._mean_units = np.sqrt(origin.variances / (statistics.weight + 1))
        self._log_units = np.sqrt(2 / (statistics.weight + 1)) * (origin.variances > 0)

    def _tied(self, values: Floats) -> Floats:
        return values.mean(axis=1, keepdims=True) + 0 * values if self._origin.spherical else values

    def moved(self, point: Floats) -> DiagonalGaussians:
        origin, (shifts, logs) = self._origin, point.reshape(2, *self._origin.means.shape)
        variances = origin.variances * _exp(self._tied(logs * self._log_units))
        return replace(origin, means=origin.means + shifts * self._mean_units, variances=variances)

    def slope(self, moved: DiagonalGaussians, statistics: Any) -> Floats:
        weight, misses = statistics.weight, statistics.mean - moved.means
        by_mean = ratio(weight * misses, moved.variances) * self._mean_units
        squares = ratio(statistics.scatter + weight * misses**2, moved.variances, otherwise=weight)
        return np.append(by_mean, self._tied(squares - weight) / 2 * self._log_units)


class _Correlated(Coordinates):
    """Whitened means, and a triangle, logged on its diagonal, that multiplies the factor."""

    def __init__(self, origin: CorrelatedGaussians, statistics: Any) -> None:
        self._origin, (n_covariances, width, _) = origin, origin.scale_tril.shape
        self._tied, weight = n_covariances == 1, statistics.weight
        self._mean_units = 1 / np.sqrt(weight + 1)[:, None]
        self._lower = np.tril_indices(width)
        self._on_diagonal = self._lower[0] == self._lower[1]
        rows = weight.sum(keepdims=True) if self._tied else weight
        self._units = 1 / np.sqrt((rows[:, None] + width) * (1 + self._on_diagonal))
        self._n_means = len(weight) * width
        self.size = self._n_means + self._units.size

    def moved(self, point: Floats) -> Any:
        origin, (shifts, cells) = self._origin, np.split(point, [self._n_means])
        shifts = shifts.reshape(len(origin.means), origin.scale_tril.shape[1]) * self._mean_units
        means, cells = origin.means.copy(), cells.reshape(self._units.shape) * self._units
        means[:, origin.varying] += (origin.scale_tril @ shifts[:, :, None])[:, :, 0]
        triangle = np.zeros(origin.scale_tril.shape)
        triangle[:, *self._lower] = np.where(self._on_diagonal, _exp(cells), cells)
        return replace(origin, means=means, scale_tril=origin.scale_tril @ triangle)

    def slope(self, moved: Any, statistics: Any) -> Floats:
        return self._slope(moved, statistics, statistics.weight)

    def _slope(self, moved: CorrelatedGaussians, moments: Any, rows: Floats) -> Floats:
        varying, whiteners, weight = moved.varying, moved.inverse_tril, moments.weight
        misses = whiteners @ (moments.mean - moved.means)[:, varying, None]
        excess = whiteners @ moments.scatter[:, varying][:, :, varying] @ whiteners.mT
        excess += weight[:, None, None] * misses * misses.mT
        excess -= rows[:, None, None] * np.eye(varying.sum())
        back = (whiteners @ self._origin.scale_tril).mT  # the triangle's inverse, transposed
        by_mean = (back @ misses)[:, :, 0] * weight[:, None] * self._mean_units
        by_cell = (back @ (excess.sum(axis=0) if self._tied else excess))[:, *self._lower]
        by_cell[:, self._on_diagonal] /= np.einsum("kjj->kj", back)
        return np.append(by_mean, by_cell * self._units)


class _Tailed(_Correlated):
    """The degrees of freedom stay."""

    def __init__(self, origin: Students, statistics: Any) -> None:
        super().__init__(origin.normals, statistics.moments)
        self._students = origin

    def moved(self, point: Floats) -> Students:
        return replace(self._students, normals=super().moved(point))

    def slope(self, moved: Students, statistics: Any) -> Floats:
        return self._slope(moved.normals, statistics.moments, statistics.tails[:, 0])


class _Product(Coordinates):
    def __init__(self, origin: Products, statistics: Any) -> None:
        self._count = origin.count
        self._parts = list(map(coordinates, origin.factors, statistics.parts))
        self._ends = np.cumsum([0, *(part.size for part in self._parts)])
        self.size = int(self._ends[-1])

    def moved(self, point: Floats) -> Products:
        pieces = zip(self._parts, np.split(point, self._ends[1:]), strict=False)
        return Products(self._count, tuple(part.moved(piece) for part, piece in pieces))

    def slope(self, moved: Products, statistics: Any) -> Floats:
        each = zip(self._parts, moved.factors, statistics.parts, strict=True)
        return np.concatenate([np.zeros(0), *(part.slope(*own) for part, *own in each)])


class _Mixed(Coordinates):
    def __init__(self, origin: Mixtures, statistics: Any) -> None:
        self._sizes, self._inner = origin.sizes, coordinates(origin.inner, statistics.inner)
        self._shares = _Shares(origin.weights, statistics.weight, np.cumsum([0, *origin.sizes]))
        self.size = self._shares.size + self._inner.size

    def moved(self, point: Floats) -> Mixtures:
        logits, inner = np.split(point, [self._shares.size])
        return Mixtures(self._sizes, self._shares.moved(logits), self._inner.moved(inner))

    def slope(self, moved: Mixtures, statistics: Any) -> Floats:
        by_weight = self._shares.slope(moved.weights, statistics.weight)
        return np.append(by_weight, self._inner.slope(moved.inner, statistics.inner))


_BY_TYPE: dict[type, Any] = {
    Categoricals: _Counted,
    Multinomials: _Counted,
    Histograms: _Binned,
    Poissons: _Rates,
    DiagonalGaussians: _Diagonal,
    CorrelatedGaussians: _Correlated,
    Students: _Tailed,
    Products: _Product,
    Mixtures: _Mixed,
}
