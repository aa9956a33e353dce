"""Ratios of gamma functions, arranged so that large arguments do not cancel."""

import math

import numpy as np

from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.control import either, patched
from tunbridge.dist.logspace import LOG_PI, log, log1p, log_power

# Here one term of Stirling's series and a difference of log gammas both err by about 1e-12.
_LARGE = 2000.0


def log_rising(xp: Namespace, start: Array, steps: Array) -> Array:
    """log(Gamma(start + steps) / Gamma(start))."""
    large = start > _LARGE

    def by_stirling() -> Array:
        first = patched(xp, start, ~large, _LARGE)
        last, reciprocal = first + steps, 1 / first
        leading = (last - 0.5) * xp.log1p(steps * reciprocal) + steps * (xp.log(first) - 1)
        return leading + (1 / last - reciprocal) / 12

    gammaln = xp.special.gammaln
    return either(xp, large, by_stirling, lambda: gammaln(start + steps) - gammaln(start))


def log_beta(xp: Namespace, a: Array, b: Array) -> Array:
    rises = a < b
    smaller, larger = xp.where(rises, a, b), xp.where(rises, b, a)
    return xp.special.gammaln(smaller) - log_rising(xp, larger, smaller)


def log_choose(xp: Namespace, total: Array, chosen: Array) -> Array:
    return -xp.log1p(total) - log_beta(xp, chosen + 1, total - chosen + 1)


def log_multivariate_gamma(xp: Namespace, a: Array, width: int) -> Array:
    """Infinite where the integral that defines it diverges."""
    shapes = xp.maximum(a[..., None] - np.arange(width) / 2, 0.0)
    return xp.special.gammaln(shapes).sum(axis=-1) + width * (width - 1) / 4 * LOG_PI


def log_poisson_term(xp: Namespace, count: Array, rate: Array) -> Array:
    """log(rate ** count * exp(-rate) / count!)."""
    large = count > _LARGE

    def about_the_peak() -> Array:
        peak = patched(xp, count, ~large, _LARGE)
        excess = rate - peak
        log_ratio = xp.where(2 * rate > peak, log1p(excess / peak), log(rate) - xp.log(peak))
        height = -0.5 * (xp.log(peak) + math.log(2 * math.pi)) - 1 / (12 * peak)
        return peak * log_ratio - excess + height

    def directly() -> Array:
        return log_power(xp, log(rate), count) - rate - xp.special.gammaln(count + 1)

    return either(xp, large, about_the_peak, directly)
