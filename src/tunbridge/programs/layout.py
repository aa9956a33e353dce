"""Where each unknown of a program lies in a flat vector."""

import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Shape
from tunbridge.programs.sites import Site


class Layout:
    """The coordinates of continuous unknowns, or the cells of discrete ones, end to end."""

    def __init__(self, sites: Iterable[Site]) -> None:
        self.sites = list(sites)
        self.sizes = [
            math.prod(shape_of(site)) if site.gaps is None else int(site.gaps.sum())
            for site in self.sites
        ]
        self.size = sum(self.sizes)

    def owner(self, place: int) -> Site:
        return self.sites[int(np.searchsorted(np.cumsum(self.sizes), place, side="right"))]

    def span(self, name: str) -> slice:
        place = [site.name for site in self.sites].index(name)
        return slice(sum(self.sizes[:place]), sum(self.sizes[: place + 1]))

    @property
    def n_values(self) -> Array:
        """How many values each discrete cell can take."""
        return np.repeat([site.n_values or 0 for site in self.sites], self.sizes).astype(int)

    def split(self, flat: Array) -> dict[str, Array]:
        """An array for each site. The cells of data that are not missing hold any number."""
        pieces = jax.lax.split(flat, self.sizes) if self.sites else []
        return {
            site.name: _shaped(site, piece) for site, piece in zip(self.sites, pieces, strict=True)
        }

    def join(self, arrays: dict[str, Array]) -> Array:
        pieces = [site.unknown_cells(arrays[site.name]).ravel() for site in self.sites]
        return jnp.concatenate([np.zeros(0), *pieces])


def shape_of(site: Site) -> Shape:
    return site.steps + (site.shape if site.free_shape is None else site.free_shape)


def _shaped(site: Site, piece: Array) -> Array:
    if site.gaps is None:
        return piece.reshape(shape_of(site))
    places = (np.cumsum(site.gaps) - 1).clip(0).reshape(site.gaps.shape)
    return jnp.where(site.gaps, piece.at[places].get(mode="clip"), 0)
