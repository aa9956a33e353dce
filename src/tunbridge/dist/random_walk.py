"""A random walk with normal steps."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.normal import Normal
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class GaussianRandomWalk(Distribution):
    """The running sum of `num_steps` draws from `Normal(0, scale)`."""

    scale: Array = 1.0
    num_steps: int = 1

    domains: ClassVar = {"scale": support.positive}
    support: ClassVar = support.vector_of(support.real)

    def __post_init__(self) -> None:
        self._require_size("num_steps")
        super().__post_init__()

    @property
    def event_shape(self) -> Shape:
        return (self.num_steps,)

    @property
    def mean(self) -> Array:
        return self._broadcast(0.0)

    @property
    def variance(self) -> Array:
        return self.scale[..., None] ** 2 * np.arange(1, self.num_steps + 1)

    @property
    def _step(self) -> Normal:
        return Normal(0.0, self.scale[..., None])

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        return self._step._log_prob(xp, xp.diff(value, axis=-1, prepend=0.0)).sum(axis=-1)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        return self._step._draw(rng, size + self.event_shape).cumsum(axis=-1)
