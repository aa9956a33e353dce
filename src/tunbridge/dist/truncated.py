"""Distributions cut down to an interval."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import NUMPY, Array, Namespace, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.drawing import by_rejection, least_float, subset
from tunbridge.dist.finite import Finite
from tunbridge.dist.logspace import Tails, log, log1p
from tunbridge.dist.normal import Normal
from tunbridge.dist.student_t import Cauchy
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats

_PATIENCE = 64  # proposals; inverting the distribution function takes as many steps
_GREATEST_COUNT = 2.0**53
_NEGLIGIBLE = 40.0  # in log density below the peak


class Bounded(Finite):
    """A scalar distribution that is changed beyond `low` and `high`. Either may be None."""

    base: Distribution
    low: Array
    high: Array

    domains: ClassVar = {"low": support.extended_real, "high": support.extended_real}
    parts: ClassVar = {"base": 0}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(not self.base.event_shape, "base must be a distribution over scalars")
        if not any(map(is_jax, (self.low, self.high))):
            low, high = self.support.limits
            self._require(
                low <= high if self.support.discrete else low < high,
                "low and high must enclose some of the base's support",
            )


@dataclass(frozen=True, eq=False)
class Truncated(Bounded):
    """`base`, given that it lies from `low` to `high`, both included."""

    base: Distribution
    low: Array = None
    high: Array = None

    @property
    def support(self) -> Support:
        return support.between(self.base.support, self.low, self.high)

    @property
    def mean(self) -> Array:
        if isinstance(self.base, Normal):
            return _normal_moments(self.base, *self.support.limits)[0]
        return super().mean

    @property
    def variance(self) -> Array:
        if isinstance(self.base, Normal):
            return _normal_moments(self.base, *self.support.limits)[1]
        return super().variance

    @property
    def _ends(self) -> tuple[Tails, Tails]:
        low, high = self.support.limits
        return self.base.tails(low, strict=True), self.base.tails(high)

    def _log_mass(self, xp: Namespace) -> Array:
        """The base's log probability from `low` to `high`, from no more tails than it needs."""
        low, high = self.low, self.high
        if low is None:
            return 0.0 if high is None else self.base.log_cdf(high)
        start = self.base.tails(low, strict=True)
        return start.above if high is None else start.up_to(xp, self.base.tails(high))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        log_prob = self.base._log_prob(xp, value)
        if not self.base.is_normalised:
            return log_prob + np.zeros(self.batch_shape)
        return log_prob - self._log_mass(xp)

    def _tails_anywhere(self, xp: Namespace, value: Array, strict: bool) -> Tails:
        start, end = self._ends
        here, mass = self.base.tails(value, strict=strict), start.up_to(xp, end)
        return Tails.from_sums(xp, start.up_to(xp, here) - mass, here.up_to(xp, end) - mass)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        values, pending = by_rejection(self, lambda d, n: d.base._draw(rng, n), size, _PATIENCE)
        if pending.any():
            values[pending] = subset(self, pending)._quantiles(rng.random(pending.sum()))
        return values[()]

    def _quantiles(self, shares: Floats) -> Floats:
        """Invert the base's distribution function, in logs and from its nearer end."""
        start, end = self._ends
        mass = start.up_to(NUMPY, end)
        self._require(mass > -np.inf, "the base has no probability from low to high")
        below = np.logaddexp(start.below, log1p(-shares) + mass)
        above = np.logaddexp(end.above, log(shares) + mass)

        def reached(value: Floats) -> Array:
            tails = self.base.tails(value)
            return np.where(below < above, tails.below >= below, tails.above <= above)

        limit = _GREATEST_COUNT if self.support.discrete else np.finfo(float).max
        low, high = (np.clip(1.0 * bound, -limit, limit) for bound in self.support.limits)
        return least_float(reached, *np.broadcast_arrays(low, high, shares)[:2])


def _normal_moments(normal: Normal, low: Array, high: Array) -> tuple[Array, Array]:
    """The mean and variance by quadrature about the peak: the closed forms cancel in the tails."""
    xp = normal._namespace(low, high)
    peak = xp.clip(normal.loc, low, high)
    slope = normal._standardised(peak)
    reach = 2 * _NEGLIGIBLE / (xp.sqrt(slope**2 + 2 * _NEGLIGIBLE) + xp.abs(slope)) * normal.scale
    first, last = xp.maximum(low - peak, -reach), xp.minimum(high - peak, reach)
    nodes, weights = np.polynomial.legendre.leggauss(64)
    offsets = first[..., None] + (last - first)[..., None] * (nodes + 1) / 2
    steps = offsets / normal.scale[..., None]
    weights = weights * xp.exp(-steps * (slope[..., None] + steps / 2))
    weights = weights / weights.sum(axis=-1, keepdims=True)
    shift = (weights * offsets).sum(axis=-1)
    return peak + shift, (weights * (offsets - shift[..., None]) ** 2).sum(axis=-1)


def TruncatedDistribution(
    base_dist: Distribution, low: Array = None, high: Array = None
) -> Truncated:
    """`Truncated`, under NumPyro's names."""
    return Truncated(base_dist, low, high)


def TruncatedNormal(
    loc: Array = 0.0, scale: Array = 1.0, low: Array = None, high: Array = None
) -> Truncated:
    """`Normal(loc, scale)`, given that it lies from `low` to `high`."""
    return Truncated(Normal(loc, scale), low, high)


def TruncatedCauchy(
    loc: Array = 0.0, scale: Array = 1.0, low: Array = None, high: Array = None
) -> Truncated:
    """`Cauchy(loc, scale)`, given that it lies from `low` to `high`."""
    return Truncated(Cauchy(loc, scale), low, high)
