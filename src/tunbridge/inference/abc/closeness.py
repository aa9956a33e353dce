"""The nested regions within which a simulation counts as close to the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tunbridge.inference.abc.simulation import by_row
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_RESOLUTION = 1e-6


class Ruler(NamedTuple):
    """The user's distance if there is one, or else the Euclidean one with a weight a summary."""

    distance: Callable[[Any, Any], Any] | None
    vectorized: bool
    adapts: bool


@dataclass(frozen=True, eq=False)
class Regions:
    """A simulation must lie in each. They have a row of `weights` and a tolerance each."""

    target: Floats
    weights: Floats
    tolerances: Floats
    first_spreads: Floats
    spreads: Floats

    @classmethod
    def everywhere(cls, target: Floats, summaries: Floats, ruler: Ruler) -> Self:
        if not target.size:
            raise InputError("The observed summaries are empty.")
        if not np.isfinite(target).all():
            place = np.flatnonzero(~np.isfinite(target))[0]
            raise InputError(f"Summary {place} of the observed data is NaN or infinite.")
        spreads = _spreads(summaries, np.full(target.size, np.inf))
        spreads[np.isinf(spreads)] = min(spreads.min(), 1.0)
        weights = spreads.min() / spreads if ruler.adapts else np.ones(target.size)
        return cls(target, weights[None], np.array([np.inf]), spreads, spreads)

    def distances(self, summaries: Floats, ruler: Ruler, region: int = -1) -> Floats:
        if ruler.distance is None or not len(summaries):
            gaps = summaries.reshape(-1, self.target.size) - self.target.ravel()
            gaps *= self.weights[region]
            return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        rows, distance = summaries.reshape(-1, *self.target.shape), ruler.distance
        found = by_row(lambda own: distance(own, self.target), rows, ruler.vectorized)
        if found.size != len(rows) or (found < 0).any():
            raise InputError("distance(simulated, observed) must return one number, 0 or more.")
        return found.ravel()

    def inside(self, summaries: Floats, ruler: Ruler) -> Any:
        """The rows that lie in every region."""
        rows = np.flatnonzero(np.isfinite(summaries).all(axis=1))
        for region in range(len(self.weights))[::-1][: None if ruler.adapts else 1]:
            found = self.distances(summaries[rows], ruler, region)
            rows = rows[np.isfinite(found) & (found <= self.tolerances[region])]
        return rows

    def rescaled(self, summaries: Floats) -> Self:
        """With a new region, whose summaries count by their spread in these simulations.

        No weight rises, so no distance does, and nor does the tolerance.
        """
        spreads = _spreads(summaries, self.spreads)
        weights = np.minimum((self.weights[-1] * spreads).min() / spreads, self.weights[-1])
        tolerances = np.append(self.tolerances, self.tolerances[-1])
        weights = np.vstack([self.weights, weights])
        return replace(self, weights=weights, tolerances=tolerances, spreads=spreads)

    def narrowed(self, tolerance: float) -> Self:
        return replace(self, tolerances=np.append(self.tolerances[:-1], tolerance))

    @property
    def is_a_point(self) -> bool:
        """As it becomes for a simulator without noise."""
        reach = self.tolerances[-1] / self.weights[-1]
        return bool((reach <= _RESOLUTION * self.first_spreads).all())


def _spreads(summaries: Floats, otherwise: Floats) -> Floats:
    """The median absolute deviation; or the mean one, where most values are the same."""
    summaries = summaries[np.isfinite(summaries).all(axis=1)]
    if len(summaries) < 10:
        return otherwise
    deviations = np.abs(summaries - np.median(summaries, axis=0))
    median, mean = np.median(deviations, axis=0), deviations.mean(axis=0)
    rounding = 1e-12 * np.abs(summaries[0])
    return np.where(median > rounding, median, np.where(mean > rounding, mean, otherwise))
