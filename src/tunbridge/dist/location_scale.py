"""What the families that shift and stretch one standard shape have in common."""

from typing import ClassVar

from tunbridge.dist import support
from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution


class LocationScale(Distribution):
    """The distribution of `loc + scale * x`."""

    loc: Array
    scale: Array

    domains: ClassVar = {"loc": support.real, "scale": support.positive}
    support: ClassVar = support.real
    location_scale: ClassVar = True

    def _standardised(self, value: Array) -> Array:
        return (value - self.loc) * (1 / self.scale)
