"""A density known at the points of a grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import exprel

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.support import Support
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


def as_grid(values: Any, name: str) -> Floats:
    try:
        grid = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or len(grid) < 2 or not (np.isfinite(grid).all() and np.diff(grid).min() > 0):
        raise InputError(f"{name} must be two or more finite numbers, in rising order.")
    return grid


def spacings(grid: Floats) -> Floats:
    """The weights of the trapezoid rule."""
    return np.convolve(np.diff(grid), [0.5, 0.5])


@dataclass(frozen=True, eq=False)
class Tabulated(Distribution):
    """On the range of `grid`, with a log density that is straight between its points.

    `log_density` need not be normalised.
    """

    grid: Floats
    log_density: Floats

    domains: ClassVar = {}

    def __post_init__(self) -> None:
        grid, logs = as_grid(self.grid, "grid"), np.asarray(self.log_density, np.float64)
        self._require(
            logs.shape == grid.shape and np.isfinite(logs).all(),
            "log_density must be a finite number at each point of the grid",
        )
        vars(self).update(grid=grid, log_density=logs)

    @property
    def support(self) -> Support:
        return support.between(support.real, self.grid[0], self.grid[-1])

    @property
    def density(self) -> Floats:
        """At the points of the grid."""
        return np.exp(self.log_density - self.log_total)

    @cached_property
    def log_total(self) -> float:
        return float(self.log_density.max() + np.log(self._masses.sum()))

    @cached_property
    def _masses(self) -> Floats:
        logs = self.log_density - self.log_density.max()
        higher = np.exp(np.maximum(logs[:-1], logs[1:]))
        return np.diff(self.grid) * higher * exprel(-np.abs(np.diff(logs)))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return xp.interp(value, self.grid, self.log_density - self.log_total)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        cells = rng.choice(len(self._masses), size, p=self._masses / self._masses.sum())
        rises = np.diff(self.log_density)[cells]
        falls = -np.abs(rises).clip(1e-100)
        from_top = np.log1p(rng.random(size) * np.expm1(falls)) / falls
        return self.grid[cells] + np.diff(self.grid)[cells] * np.where(
            rises > 0, 1 - from_top, from_top
        )
