"""The Laplace distribution."""

from dataclasses import dataclass

import numpy as np

from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape
from tunbridge.dist.location_scale import LocationScale
from tunbridge.dist.logspace import LOG_TWO, Tails, magnitude
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Laplace(LocationScale):
    """Two exponential tails, back to back at `loc`."""

    loc: Array = 0.0
    scale: Array = 1.0

    @property
    def mean(self) -> Array:
        return self._broadcast(self.loc)

    @property
    def variance(self) -> Array:
        return self._broadcast(2 * self.scale**2)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return -(xp.log(self.scale) + LOG_TWO) - xp.abs(self._standardised(value))

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        z = self._standardised(value)
        return Tails.from_one(xp, -LOG_TWO - magnitude(xp, z), z < 0)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.laplace(self.loc, self.scale, size)
