"""What a factor is, and the settings that factors are estimated under."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.settings import non_negative, one_of

PseudoCount: TypeAlias = float | Literal["auto"] | None
Prior: TypeAlias = PseudoCount | Mapping[str, PseudoCount]
"""A pseudo-count, "auto", None for maximum likelihood, or one of those for each family."""

COVARIANCES = ("full", "tied", "diag", "spherical")
PRIOR_FAMILIES = ("gaussian", "categorical", "poisson", "multinomial")


@dataclass(frozen=True, eq=False)
class Rules:
    """How statistics become parameters."""

    covariance: str
    ddof: float
    pseudo_counts: dict[str, float]
    """By family. A family that is absent has the automatic prior."""
    variance_floor: Floats | float = 0.0
    edges: Any = None
    """Columns by bin edges, where numeric columns are histograms instead of Gaussians."""

    @classmethod
    def checked(cls, covariance: object, prior: object, ddof: object = 0) -> Self:
        given = prior if isinstance(prior, Mapping) else dict.fromkeys(PRIOR_FAMILIES, prior)
        counts = {}
        for family, count in given.items():
            one_of("Each key of prior", family, PRIOR_FAMILIES)
            if isinstance(count, str) and count != "auto":
                raise InputError(f"prior must be 'auto', a pseudo-count or None; got {count!r}.")
            if not isinstance(count, str):
                counts[family] = 0.0 if count is None else non_negative("prior", count)
        return cls(
            one_of("covariance", covariance, COVARIANCES), non_negative("ddof", ddof), counts
        )

    def shifted(self, shift: Floats) -> Self:
        return self if self.edges is None else replace(self, edges=self.edges + shift[:, None])


def mark_infinite(values: Floats, scores: Floats) -> None:
    """A row with an infinite cell scores NaN, by which the caller knows to name the cell."""
    if (infinite := np.isinf(values)).any():
        scores[:, infinite.any(axis=1)] = np.nan


class Factor(ABC):
    """For every component, a distribution over the columns of one part of a table."""

    singular = False
    shares_prior: ClassVar[str]
    """The field in which, through a prior that they share, components bear on each other."""

    @classmethod
    @abstractmethod
    def summarise(
        cls, values: Any, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Any: ...

    @classmethod
    @abstractmethod
    def estimate(cls, statistics: Any, weight: Floats, schema: Schema, rules: Rules) -> Self:
        """Parameters from statistics. `weight` is each component's total weight of rows."""

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        """With the components at `places` as they were in `old`, unless the outcomes changed."""
        ours, theirs = getattr(self, self.shares_prior), getattr(old, self.shares_prior)
        if isinstance(ours, Factor):
            kept = ours.keeping(theirs, places, old_places)
        elif ours.shape[1:] == theirs.shape[1:]:
            kept = ours.copy()
            kept[places] = theirs[old_places]
            if ((kept != 0).any(axis=0) & (kept == 0).any(axis=0) & (ours != kept).any(0)).any():
                return self  # some would rule out what the others allow
        else:
            return self
        return replace(self, **{self.shares_prior: kept})  # type: ignore[type-var]

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @abstractmethod
    def add_scores(self, values: Any, chosen: slice, scores: Floats) -> None:
        """Add the chosen components' log densities, less `log_base`, to `scores`."""

    def log_base(self, values: Any) -> Floats | float:
        return 0.0

    @abstractmethod
    def score_columns(self, values: Any, which: Ints) -> Any:
        """Rows by columns, the terms of component `which[row]`'s score; None if it is no sum."""

    @abstractmethod
    def draw(self, which: Ints, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def marginals(self) -> list[Distribution]:
        """Each column's distribution, batched over components. Counts have one for all."""

    def joint(self) -> Distribution | None:
        """One distribution of several columns, batched over components, if there is such."""
        return None
