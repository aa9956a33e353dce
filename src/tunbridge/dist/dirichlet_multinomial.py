"""Counts of outcomes whose chances are themselves uncertain."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.categorical import Dirichlet, log_arrangements
from tunbridge.dist.factorials import log_rising
from tunbridge.dist.support import Support


@dataclass(frozen=True, eq=False)
class DirichletMultinomial(Distribution):
    """Multinomial counts whose chances are drawn from `Dirichlet(concentration)`."""

    concentration: Array
    total_count: Array = 1

    domains: ClassVar = {
        "concentration": support.vector_of(support.positive),
        "total_count": support.count,
    }

    @property
    def support(self) -> Support:
        return support.counts_summing_to(self.total_count)

    @property
    def event_shape(self) -> Shape:
        return self.concentration.shape[-1:]

    @property
    def _chances(self) -> Dirichlet:
        return Dirichlet(self.concentration)

    @property
    def mean(self) -> Array:
        return self.total_count[..., None] * self._chances.mean

    @property
    def variance(self) -> Array:
        weight = self.total_count * (self.total_count + self.concentration.sum(axis=-1))
        return weight[..., None] * self._chances.variance

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_normaliser = log_rising(xp, self.concentration.sum(axis=-1), self.total_count)
        one_way = log_rising(xp, self.concentration, value).sum(axis=-1) - log_normaliser
        return one_way + log_arrangements(xp, value)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.multinomial(self.total_count.astype(int), self._chances._draw(rng, size), size)
