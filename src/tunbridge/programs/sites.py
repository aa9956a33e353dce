"""What is known about each named statement of a program."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.support import Support
from tunbridge.programs.traced import Place
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


@dataclass
class Site:
    name: str
    role: Literal["latent", "observed", "derived", "factor"]
    place: Place
    steps: Shape
    """The lengths of the scans around it."""
    shape: Shape
    """Its shape within one step."""

    support: Support | None = None
    """None if its bounds depend on a random value or on the step."""
    free_shape: Shape | None = None
    """For a continuous variable, the shape of its unconstrained coordinates within one step."""
    n_values: int | None = None
    """For a finite discrete variable, how many values an element can take."""
    is_discrete: bool = False
    is_normalised: bool = True
    sums_out_gaps: bool = False
    event_ndim: int = 0
    can_recentre: bool = False
    prior: Distribution | None = None
    """Its distribution, if that depends on nothing random."""

    data: Floats | None = None
    """The observations, unless they depend on a random value."""
    is_used: bool = False
    """Whether the program goes on to use what `observe` returned."""

    @property
    def full_shape(self) -> Shape:
        return self.steps + self.shape

    @property
    def gaps(self) -> NDArray[np.bool_] | None:
        if self.data is None or not np.isnan(self.data).any():
            return None
        return np.isnan(self.data)

    @property
    def has_broken_events(self) -> bool:
        """Whether some observed vector has only a few of its cells."""
        gaps, axes = self.gaps, tuple(range(-self.event_ndim, 0))
        if gaps is None or self.sums_out_gaps:
            return False
        return bool((gaps.any(axis=axes) != gaps.all(axis=axes)).any())

    @property
    def is_imputed(self) -> bool:
        """Whether its missing cells are unknowns. Otherwise they are summed out."""
        if self.gaps is None or self.sums_out_gaps:
            return False
        return self.is_used or self.has_broken_events

    @property
    def is_unknown(self) -> bool:
        return self.role == "latent" or self.is_imputed

    @property
    def is_improper(self) -> bool:
        """Whether its prior has no draws. Some that do, such as `Ordered`, are not normalised."""
        if self.prior is None or self.is_normalised:
            return False
        try:
            self.prior.sample(random_state=0)
        except InputError:
            return True
        return False

    @property
    def draw_name(self) -> str:
        return missing_name(self.name) if self.role == "observed" else self.name

    def unknown_cells(self, whole: Any) -> Any:
        """The part of the variable, stacked over its steps, that is kept among the draws."""
        return whole[self.gaps] if self.role == "observed" else whole


def missing_name(name: str) -> str:
    return f"{name}_missing"
