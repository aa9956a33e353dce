"""Distributions over finitely many whole numbers: table look-ups, and sums over every outcome."""

import math

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, is_jax, namespace
from tunbridge.dist.base import Distribution
from tunbridge.dist.logspace import Tails, log_sum_along

_WIDEST_MASK = 32  # outcomes; past this, a mask for every row costs more than a gather


def look_up(xp: Namespace, table: Array, outcome: Array) -> Array:
    """The entries of the table's last axis that `outcome` names, broadcast over the other axes."""
    *batch, width = table.shape
    rows = math.prod(batch)
    is_big_and_shared = width > _WIDEST_MASK and outcome.size > rows
    if is_jax(outcome) or (is_jax(table) and not is_big_and_shared):
        # The gradient of a gather is a scatter, which XLA cannot fuse with its neighbours.
        return xp.where(outcome[..., None] == np.arange(width), table, 0.0).sum(axis=-1)
    starts = np.arange(rows).reshape(batch) * width
    return table.reshape(-1)[starts + outcome.astype(int)]


class Finite(Distribution):
    """A distribution whose moments and tails are sums over its support, when that is finite."""

    @property
    def mean(self) -> Array:
        outcomes, log_probs = self._enumerated(len(self.batch_shape), "closed form for its mean")
        return (namespace(log_probs).exp(log_probs) * outcomes).sum(axis=0)

    @property
    def variance(self) -> Array:
        wanted = "closed form for its variance"
        outcomes, log_probs = self._enumerated(len(self.batch_shape), wanted)
        return (namespace(log_probs).exp(log_probs) * (outcomes - self.mean) ** 2).sum(axis=0)

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        ndim = max(value.ndim, len(self.batch_shape))
        outcomes, log_probs = self._enumerated(ndim, "distribution function for traced bounds")
        sides = outcomes <= value, outcomes > value
        sums = (log_sum_along(xp, xp.where(side, log_probs, -np.inf), 0) for side in sides)
        return Tails.from_sums(xp, *sums)

    def _enumerated(self, ndim: int, wanted: str) -> tuple[Array, Array]:
        """Every outcome and its log probability, on a new axis ahead of `ndim` others."""
        low, high = self.support.limits
        is_known = self.support.discrete and not is_jax(low) and not is_jax(high)
        if not is_known or not np.isfinite(high - low).all():
            raise self._lacks(wanted)
        outcomes = np.arange(np.min(low), np.max(high) + 1.0).reshape(-1, *(1,) * ndim)
        return outcomes, self.log_prob(outcomes)
