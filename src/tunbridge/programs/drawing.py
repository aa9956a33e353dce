"""Random draws inside traced code, made by the distributions' own NumPy samplers.

Under `vmap`, one call to the host draws for every row at once.
"""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.runtime.kernel import Floats


def draw(distribution: Distribution, batch: Shape, seed: Array) -> Array:
    """Floats, with NaN where the parameters allow no draw."""
    leaves = []

    def collect(leaf: Array, n_own_axes: int) -> Array:
        aligned = leaf.reshape((1,) * (len(batch) + n_own_axes - leaf.ndim) + leaf.shape)
        # The host's thread knows nothing of 64-bit mode, so numbers travel as pairs of words.
        leaves.append(jax.lax.bitcast_convert_type(jnp.asarray(aligned, float), np.uint32))
        return leaf

    distribution.map(collect)
    shape = batch + distribution.event_shape
    sampler = _Sampler(_family(distribution), batch, distribution)
    result = jax.ShapeDtypeStruct((*shape, 2), np.uint32)
    words = jax.pure_callback(sampler, result, seed, *leaves, vmap_method="broadcast_all")
    return jax.lax.bitcast_convert_type(words, np.float64)


def _family(value: Any) -> Any:
    """All of a distribution but the numbers in its parameters."""
    if isinstance(value, tuple):
        return tuple(map(_family, value))
    if not dataclasses.is_dataclass(value):
        return getattr(value, "shape", value)
    return type(value), *(_family(getattr(value, f.name)) for f in dataclasses.fields(value))


@dataclasses.dataclass(frozen=True)
class _Sampler:
    family: Hashable
    batch: Shape
    template: Distribution = dataclasses.field(compare=False)

    def __call__(self, seeds: Array, *words: Array) -> Array:
        seeds = np.asarray(seeds)
        leading, count = seeds.shape, seeds.size
        numbers = [np.ascontiguousarray(leaf).view(np.float64)[..., 0] for leaf in words]
        leaves = [leaf.reshape(count, *leaf.shape[len(leading) :]) for leaf in numbers]
        draws = np.full((count, *self.batch, *self.template.event_shape), np.nan)
        usable = np.ones(count, bool)
        for leaf in leaves:
            usable &= ~np.isnan(leaf).reshape(count, -1).any(axis=1)
        self._fill(draws, np.flatnonzero(usable), leaves, np.random.default_rng(seeds.ravel()[:4]))
        return draws.reshape(*leading, *draws.shape[1:], 1).view(np.uint32)

    def _fill(self, draws: Floats, rows: Array, leaves: list[Floats], rng: Any) -> None:
        """Draw for these rows, and if some cannot be drawn for, for each half of them."""
        if not len(rows):
            return
        taken = iter([leaf[rows] for leaf in leaves])
        try:
            with np.errstate(all="ignore"):
                distribution = self.template.map(lambda *_: next(taken))
                draws[rows] = distribution.sample_batch((len(rows), *self.batch), rng)
        except ValueError:
            for half in np.array_split(rows, 2) if len(rows) > 1 else ():
                self._fill(draws, half, leaves, rng)
