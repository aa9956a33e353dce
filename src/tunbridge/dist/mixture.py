"""Finite mixtures, with the choice of component summed out."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import components, support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.logspace import Tails, log_sum, log_sum_along
from tunbridge.dist.support import Support

_FEW = 4  # components; up to here separate elementwise terms beat a reduction over a short axis


class _Mixture(Distribution):
    mixing_distribution: Categorical

    domains: ClassVar = {}

    def __post_init__(self) -> None:
        mixing: object = self.mixing_distribution
        if not isinstance(mixing, Distribution):
            object.__setattr__(self, "mixing_distribution", Categorical(mixing))
        self._require(
            isinstance(self.mixing_distribution, Categorical),
            "mixing_distribution must be a Categorical or probabilities",
        )
        super().__post_init__()

    @property
    @abstractmethod
    def components(self) -> Sequence[Distribution]: ...

    @property
    def mean(self) -> Array:
        return self._averaged([one.mean for one in self.components])

    @property
    def variance(self) -> Array:
        mean = self.mean
        return self._averaged([one.variance + (one.mean - mean) ** 2 for one in self.components])

    @property
    def _count(self) -> int:
        return self.mixing_distribution._n_outcomes

    def _require_count(self, count: int) -> None:
        self._require(
            count == self._count, f"there are {self._count} weights for {count} components"
        )

    def _averaged(self, moments: list[Array]) -> Array:
        weights, over_events = self.mixing_distribution._chances, (None,) * len(self.event_shape)
        return sum(weights[..., k, *over_events] * moment for k, moment in enumerate(moments))

    def _log_averaged(self, xp: Namespace, logs: Sequence[Array]) -> Array:
        log_weights = self.mixing_distribution.log_probs
        return log_sum(xp, [log_weights[..., k] + term for k, term in enumerate(logs)])

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        parts = self.components
        if all(one.support is parts[0].support for one in parts):
            return self._log_averaged(xp, [one._log_prob(xp, value) for one in parts])
        return self._log_averaged(xp, [one._log_prob_or(xp, value) for one in parts])

    def _tails_anywhere(self, xp: Namespace, value: Array, strict: bool) -> Tails:
        sides = zip(*(one.tails(value, strict=strict) for one in self.components), strict=True)
        return Tails.from_sums(xp, *(self._log_averaged(xp, side) for side in sides))

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return components.draw_chosen(
            rng, self.components, self.mixing_distribution._draw(rng, size)
        )


@dataclass(frozen=True, eq=False)
class MixtureSameFamily(_Mixture):
    """A mixture of the distributions along the last batch axis of `component_distribution`."""

    mixing_distribution: Categorical
    component_distribution: Distribution

    parts: ClassVar = {"mixing_distribution": 0, "component_distribution": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count(math.prod(self.component_distribution.batch_shape[-1:]))

    @property
    def components(self) -> Sequence[Distribution]:
        return components.split(self.component_distribution, self._count)

    @property
    def support(self) -> Support:
        return components.joint_support(self.component_distribution, self._count)

    @property
    def event_shape(self) -> Shape:
        return self.component_distribution.event_shape

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        if self._count <= _FEW:
            return super()._log_prob(xp, value)
        log_probs = components.log_probs(xp, self.component_distribution, value)
        return log_sum_along(xp, log_probs + self.mixing_distribution.log_probs, -1)


@dataclass(frozen=True, eq=False)
class MixtureGeneral(_Mixture):
    """A mixture of a list of distributions, which may be of different families."""

    mixing_distribution: Categorical
    component_distributions: Sequence[Distribution]

    parts: ClassVar = {"mixing_distribution": 0, "component_distributions": 0}

    def __post_init__(self) -> None:
        listed = self.component_distributions
        self._require(isinstance(listed, Sequence), "component_distributions must be a list")
        object.__setattr__(self, "component_distributions", tuple(listed))
        super().__post_init__()
        self._require_count(len(listed))
        self._require(
            len({(one.event_shape, one.support.discrete) for one in listed}) == 1,
            "the components must have one event shape, and be all discrete or all continuous",
        )

    @property
    def components(self) -> Sequence[Distribution]:
        return self.component_distributions

    @property
    def support(self) -> Support:
        return support.union([one.support for one in self.components])

    @property
    def event_shape(self) -> Shape:
        return self.components[0].event_shape


def Mixture(
    mixing_distribution: Categorical | Array,
    component_distributions: Distribution | Sequence[Distribution],
) -> MixtureSameFamily | MixtureGeneral:
    """A mixture of a list of distributions, or of those along the last batch axis of one."""
    if isinstance(component_distributions, Distribution):
        return MixtureSameFamily(mixing_distribution, component_distributions)
    return MixtureGeneral(mixing_distribution, component_distributions)
