"""Families that are another family under other parameters."""

from abc import abstractmethod
from typing import Any

import numpy as np

from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.logspace import Tails
from tunbridge.dist.support import Support


class Reparametrised(Distribution):
    """A distribution that leaves all its work to an equivalent one."""

    @property
    @abstractmethod
    def _equivalent(self) -> Distribution: ...

    @property
    def support(self) -> Support:
        return self._equivalent.support

    @property
    def mean(self) -> Array:
        return self._equivalent.mean

    @property
    def variance(self) -> Array:
        return self._equivalent.variance

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return self._equivalent._log_prob(xp, value)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        return self._equivalent._tails(xp, value)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return self._equivalent._draw(rng, size)


class GivenMean(Reparametrised):
    """A family with a parameter called `mean`, which then has the shape of the batch."""

    mean: Array = None  # hides the property, so that a field can take the name

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean.shape != self.batch_shape:
            object.__setattr__(self, "mean", self._broadcast(self.mean))
