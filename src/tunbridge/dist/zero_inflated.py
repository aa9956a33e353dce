"""Distributions with extra zeros."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.bernoulli import Bernoulli
from tunbridge.dist.logspace import Tails, log_sum
from tunbridge.dist.negative_binomial import NegativeBinomial2
from tunbridge.dist.poisson import Poisson
from tunbridge.dist.support import Support

_ZERO = support.Support("0", lambda xp, x: x == 0, low=0, high=0)


@dataclass(frozen=True, eq=False)
class ZeroInflated(Distribution):
    """Zero with probability `gate`, or with log odds `gate_logits`; otherwise a draw of `base`."""

    base: Distribution
    gate: Array = None
    gate_logits: Array = None

    domains: ClassVar = {"gate": support.unit_interval, "gate_logits": support.extended_real}
    parts: ClassVar = {"base": 0}

    def __post_init__(self) -> None:
        self._require_one_of("gate", "gate_logits")
        super().__post_init__()
        self._require(
            not self.base.event_shape and self.base.support.form == "box",
            "base must be a discrete or a continuous distribution over scalars",
        )

    @property
    def support(self) -> Support:
        whole = self.base.support
        return (
            whole if whole is support.count else support.with_atoms(support.union([whole, _ZERO]))
        )

    @property
    def mean(self) -> Array:
        return self._gate._failure * self.base.mean

    @property
    def variance(self) -> Array:
        return self._gate._failure * (self.base.variance + self._gate._success * self.base.mean**2)

    @property
    def _gate(self) -> Bernoulli:
        return Bernoulli(self.gate, self.gate_logits)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        base, is_zero, (shut, opened) = self.base, value == 0, self._gate._log_chances
        if not base.support.discrete:  # a density gives the point no mass of its own
            return xp.where(
                is_zero, shut, opened + base._log_prob(xp, base._tamed(xp, value, is_zero))
            )
        passed = opened + base._log_prob_or(xp, value)
        return xp.where(is_zero, log_sum(xp, [shut, passed]), passed)

    def _tails_anywhere(self, xp: Namespace, value: Array, strict: bool) -> Tails:
        shut, opened = self._gate._log_chances
        has_zero = value > 0 if strict else value >= 0
        sides = zip((has_zero, ~has_zero), self.base.tails(value, strict=strict), strict=True)
        sums = (log_sum(xp, [xp.where(side, shut, -np.inf), opened + tail]) for side, tail in sides)
        return Tails.from_sums(xp, *sums)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return np.where(self._gate._draw(rng, size), 0, self.base._draw(rng, size))[()]


def ZeroInflatedDistribution(
    base_dist: Distribution, gate: Array = None, gate_logits: Array = None
) -> ZeroInflated:
    """`ZeroInflated`, under NumPyro's names."""
    return ZeroInflated(base_dist, gate, gate_logits)


def ZeroInflatedPoisson(gate: Array, rate: Array = 1.0) -> ZeroInflated:
    """Zero with probability `gate`; otherwise `Poisson(rate)`."""
    return ZeroInflated(Poisson(rate), gate)


def ZeroInflatedNegativeBinomial2(
    mean: Array, concentration: Array, gate: Array = None, gate_logits: Array = None
) -> ZeroInflated:
    """Zero with probability `gate`; otherwise `NegativeBinomial2(mean, concentration)`."""
    return ZeroInflated(NegativeBinomial2(mean, concentration), gate, gate_logits)
