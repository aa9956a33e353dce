"""The von Mises distribution over angles."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class VonMises(Distribution):
    """An angle from -pi to pi that gathers about `loc`. Its moments are the circular ones."""

    loc: Array
    concentration: Array

    domains: ClassVar = {"loc": support.real, "concentration": support.non_negative}
    support: ClassVar = support.between(support.real, -math.pi, math.pi)

    @property
    def mean(self) -> Array:
        return self._broadcast((self.loc + math.pi) % (2 * math.pi) - math.pi)

    @property
    def variance(self) -> Array:
        special = self._namespace().special
        return self._broadcast(
            1 - special.i1e(self.concentration) / special.i0e(self.concentration)
        )

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_normaliser = xp.log(2 * math.pi * xp.special.i0e(self.concentration))
        return -2 * self.concentration * xp.sin(0.5 * (value - self.loc)) ** 2 - log_normaliser

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.vonmises(self.loc, self.concentration, size)
