"""Vectors whose entries rise."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.control import never
from tunbridge.dist.drawing import by_rejection
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats

_PATIENCE = 100_000  # proposals for one draw


@dataclass(frozen=True, eq=False)
class Ordered(Distribution):
    """The entries along the last batch axis of `base`, given that they rise.

    `size` is their number, for a base without that axis. The density is normalised only if the
    entries are identically distributed; otherwise it is the plain product of theirs.
    """

    base: Distribution
    size: int | None = None

    domains: ClassVar = {}
    parts: ClassVar = {"base": 1}

    def __post_init__(self) -> None:
        has_axis = not isinstance(self.base, Distribution) or bool(self.base.batch_shape)
        self._require(has_axis or self.size is not None, "give size, or a base with a batch axis")
        super().__post_init__()
        self._require(
            not self.base.event_shape and not self.base.support.discrete,
            "base must be a continuous distribution over scalars",
        )
        if self.size is not None:
            self._require_size("size")
            entries = math.prod(self.base.batch_shape[-1:])
            self._require(
                entries in (1, self.size), f"size is {self.size}, but base has {entries} entries"
            )

    @property
    def support(self) -> Support:
        return support.ordered(self.base.support)

    @property
    def event_shape(self) -> Shape:
        return (self.size or self.base.batch_shape[-1],)

    @property
    def is_normalised(self) -> bool:
        return super().is_normalised and self._is_exchangeable

    @property
    def _is_exchangeable(self) -> bool:
        """Whether the entries are known to be identically distributed."""
        alike = []

        def compare(leaf: Array, ndim: int) -> Array:
            is_single = leaf.shape[-ndim] == 1
            alike.append(is_single or (not is_jax(leaf) and never(leaf != np.roll(leaf, 1, -ndim))))
            return leaf

        self.base.map(compare, used=1)
        return all(alike)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        total = self.base._log_prob(xp, value).sum(axis=-1)
        return total + math.lgamma(self.event_shape[0] + 1) if self.is_normalised else total

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        def propose(target: Ordered, shape: Shape) -> Floats:
            return target.base._draw(rng, shape + self.event_shape)

        if self._is_exchangeable:
            return np.sort(propose(self, size), axis=-1)
        values, pending = by_rejection(self, propose, size, _PATIENCE)
        self._require(~pending, "draws of base almost never rise; put its entries in rising order")
        return values
