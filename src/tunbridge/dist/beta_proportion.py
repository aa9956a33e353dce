"""The beta distribution by its mean."""

from dataclasses import dataclass, field
from typing import ClassVar

from tunbridge.dist import support
from tunbridge.dist.arrays import Array
from tunbridge.dist.bernoulli import Beta
from tunbridge.dist.reparametrised import GivenMean


@dataclass(frozen=True, eq=False)
class BetaProportion(GivenMean):
    """The beta distribution with this `mean`, whose two concentrations sum to `concentration`."""

    mean: Array = field()
    concentration: Array

    domains: ClassVar = {"mean": support.open_unit_interval, "concentration": support.positive}

    @property
    def _equivalent(self) -> Beta:
        return Beta(self.mean * self.concentration, (1 - self.mean) * self.concentration)
