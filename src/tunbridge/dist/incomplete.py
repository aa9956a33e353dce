"""The incomplete gamma and beta functions, in logarithms and differentiable in every argument.

Each is a leading term over a continued fraction, taken on the side of the point where the
fraction converges quickly, which is also the smaller tail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, namespace
from tunbridge.dist.control import forward_differentiated, repeat_while
from tunbridge.dist.factorials import log_beta, log_poisson_term
from tunbridge.dist.logspace import Tails, log

_TOLERANCE = 1e-16
_MOST_TERMS = 200_000  # enough at the centre of a distribution whose shape is 1e12
_FASTEST_DECAY = 0.01


class _Convergent(NamedTuple):
    terms: Array
    value: Array
    change: Array
    denominator_ratio: Array
    error: Array

    def is_rough(self) -> Array:
        return self.error > _TOLERANCE * abs(self.value)


def _continued_fraction(
    xp: Namespace, first: Array, term: Callable[[Array], tuple[Array, Array]]
) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Steed's method; NaN if it does not converge."""

    def extend(last: _Convergent) -> _Convergent:
        numerator, denominator = term(last.terms + 1)
        scaled = numerator * last.denominator_ratio
        ratio = 1 / (denominator + scaled)
        decay = -scaled * ratio
        change = last.change * decay
        # A whole-number shape ends the fraction with a zero numerator, but not its derivative.
        error = last.error * xp.maximum(abs(decay), _FASTEST_DECAY)
        return _Convergent(last.terms + 1, last.value + change, change, ratio, error)

    def unfinished(last: _Convergent) -> Array:
        return last.is_rough().any() & (last.terms < _MOST_TERMS)

    numerator, denominator = term(1.0)
    change = numerator / denominator
    start = _Convergent(1.0, first + change, change, 1 / denominator, abs(first) + abs(change))
    end = repeat_while(xp, unfinished, extend, start)
    return xp.where(end.is_rough(), np.nan, end.value)


def _gamma_fraction(a: Array, x: Array) -> Array:
    xp, is_below = namespace(a, x), x < a + 1
    first = xp.where(is_below, a + 1 - x, x + 1 - a)

    def term(n: Array) -> tuple[Array, Array]:
        return n * xp.where(is_below, x, a - n), first + xp.where(is_below, n, 2 * n)

    return _continued_fraction(xp, first, term)


def gamma_tails(xp: Namespace, a: Array, x: Array) -> Tails:
    """The tails of Gamma(a, 1) at x."""
    is_below, fraction = x < a + 1, forward_differentiated(_gamma_fraction, a, x)
    series = xp.where(is_below, xp.log1p(x / fraction), xp.log(a) - xp.log(fraction))
    return Tails.from_one(xp, log_poisson_term(xp, a, x) + series, is_below)


def _beta_fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """DiDonato and Morris's contraction, which takes y = 1 - x and so holds for x near 1."""
    gap = a * y - b * x + 1

    def term(n: Array) -> tuple[Array, Array]:
        width = a + (2 * n - 1)
        shared = n * ((b - n) * x / width)
        numerator = (a + (n - 1)) / width * ((a + b + (n - 1)) * x) * shared
        return numerator, n + shared + (a + n) / (width + 2) * (gap + n * (1 + y))

    return _continued_fraction(namespace(a, b, x, y), a / (a + 1) * gap, term)


def beta_tails(xp: Namespace, a: Array, b: Array, log_x: Array, log_y: Array) -> Tails:
    """The tails of Beta(a, b) at x, given the logs of x and of y = 1 - x."""
    x, y = xp.exp(log_x), xp.exp(log_y)
    is_below = x * (b + 1) < y * (a + 1)
    mirrored = (xp.where(is_below, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
    fraction = forward_differentiated(_beta_fraction, *mirrored)
    leading = a * log_x + b * log_y - log_beta(xp, a, b)
    return Tails.from_one(xp, leading - log(fraction), is_below)
