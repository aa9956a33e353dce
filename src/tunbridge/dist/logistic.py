"""The logistic distribution, and the ordered categories that cutting it gives."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape
from tunbridge.dist.finite import Finite, look_up
from tunbridge.dist.location_scale import LocationScale
from tunbridge.dist.logspace import Tails, log_chances, log_complement, softplus
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Logistic(LocationScale):
    """The distribution whose distribution function is the logistic curve."""

    loc: Array = 0.0
    scale: Array = 1.0

    @property
    def mean(self) -> Array:
        return self._broadcast(self.loc)

    @property
    def variance(self) -> Array:
        return self._broadcast((math.pi * self.scale) ** 2 / 3)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        below, above = self._tails(xp, value)
        return below + above - xp.log(self.scale)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return Tails(*log_chances(xp, None, self._standardised(value)))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return rng.logistic(self.loc, self.scale, size)


@dataclass(frozen=True, eq=False)
class OrderedLogistic(Finite):
    """How many of the rising `cutpoints` lie below `Logistic(predictor, 1)`."""

    predictor: Array
    cutpoints: Array

    domains: ClassVar = {"predictor": support.real, "cutpoints": support.ordered(support.real)}

    @property
    def support(self) -> Support:
        return support.below(self.cutpoints.shape[-1] + 1)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        # expit(b) - expit(a) = expit(b) expit(-a) (1 - exp(a - b)), in which nothing cancels.
        end = np.full((*self.cutpoints.shape[:-1], 1), np.inf)
        lower = xp.concatenate([-end, self.cutpoints], axis=-1)
        upper = xp.concatenate([self.cutpoints, end], axis=-1)
        return (
            look_up(xp, log_complement(xp, lower - upper), value)
            - softplus(xp, self.predictor - look_up(xp, upper, value))
            - softplus(xp, look_up(xp, lower, value) - self.predictor)
        )

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return Logistic(self.predictor)._tails(xp, look_up(xp, self.cutpoints, value))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return (self.cutpoints < rng.logistic(self.predictor, size=size)[..., None]).sum(axis=-1)
