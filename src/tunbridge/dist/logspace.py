"""Arithmetic on logarithms that keeps its digits, and gradients free of NaN at zero."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from importlib import import_module
from operator import add
from typing import NamedTuple, Self

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, is_jax
from tunbridge.dist.control import constant, never

LOG_TWO = math.log(2)
LOG_PI = math.log(math.pi)


@cache
def _with_finite_slope(name: str, pole: float) -> Callable[[Array], Array]:
    """A JAX logarithm whose slope is finite at its pole, so that discarding it there is safe."""
    jax = import_module("jax")
    function = jax.custom_jvp(lambda x: getattr(jax.lax, name)(x))
    function.defjvps(lambda tangent, _, x: tangent / jax.numpy.where(x == pole, 1.0, x - pole))
    return function


def log(x: Array) -> Array:
    if is_jax(x):
        return _with_finite_slope("log", 0.0)(x)
    with np.errstate(divide="ignore"):
        return np.log(x)


def log1p(x: Array) -> Array:
    if is_jax(x):
        return _with_finite_slope("log1p", -1.0)(x)
    with np.errstate(divide="ignore"):
        return np.log1p(x)


def log_power(xp: Namespace, log_base: Array, exponent: Array) -> Array:
    """log(base ** exponent), where 0 ** 0 is 1."""
    idle = exponent == 0
    if is_jax(exponent):  # its slope is the logarithm, even at 0
        vanishing = log_base == -np.inf
        idle = vanishing if never(vanishing) else idle & vanishing
    return exponent * xp.where(idle, 0.0, log_base)


def magnitude(xp: Namespace, x: Array) -> Array:
    """|x|, with the slope at 0 taken from the right."""
    return xp.where(x < 0, -x, x)


def softplus(xp: Namespace, x: Array) -> Array:
    """log(1 + exp(x)). The value and the gradient share one exponential."""
    negative = x < 0
    return xp.where(negative, 0.0, x) + xp.log1p(xp.exp(xp.where(negative, x, -x)))


def log_chances(xp: Namespace, probs: Array, logits: Array) -> tuple[Array, Array]:
    """The log chances of success and of failure, from whichever of the two is not None."""
    if logits is None:
        return log(probs), log1p(-probs)
    unlikely = logits < 0
    success, failure = xp.where(unlikely, logits, 0.0), xp.where(unlikely, 0.0, -logits)
    log_total = xp.log1p(xp.exp(success + failure))
    return success - log_total, failure - log_total


def log_complement(xp: Namespace, x: Array) -> Array:
    """log(1 - exp(x))."""
    return xp.where(x > -LOG_TWO, log(-xp.expm1(x)), log1p(-xp.exp(x)))


def finite_shift(xp: Namespace, greatest: Array) -> Array:
    """What to subtract from logarithms before taking their exponentials."""
    greatest = constant(greatest)
    return xp.where(greatest == -np.inf, 0.0, greatest)


def log_sum(xp: Namespace, terms: Sequence[Array]) -> Array:
    """The log of the sum of the exponentials of a few arrays, by elementwise steps alone."""
    shift = finite_shift(xp, reduce(xp.maximum, map(constant, terms)))
    return shift + log(reduce(add, (xp.exp(term - shift) for term in terms)))


def log_sum_along(xp: Namespace, terms: Array, axis: int) -> Array:
    """The log of the sum of the exponentials along an axis."""
    shift = finite_shift(xp, constant(terms).max(axis=axis, keepdims=True))
    return shift.squeeze(axis) + log(xp.exp(terms - shift).sum(axis=axis))


class Tails(NamedTuple):
    """The log probabilities on the two sides of a point."""

    below: Array
    above: Array

    @classmethod
    def from_one(cls, xp: Namespace, tail: Array, is_below: Array) -> Self:
        """Both tails from one, which should be the smaller: its digits fix the other's."""
        other = log_complement(xp, tail)
        return cls(xp.where(is_below, tail, other), xp.where(is_below, other, tail))

    @classmethod
    def from_sums(cls, xp: Namespace, below: Array, above: Array) -> Self:
        """Both tails from estimates in which the one near certainty has been rounded."""
        is_below = below < above
        return cls.from_one(xp, xp.where(is_below, below, above), is_below)

    @classmethod
    def from_hazard(cls, xp: Namespace, hazard: Array, log_hazard: Array) -> Self:
        """Both tails from the cumulative hazard, and its log for where it underflows."""
        return cls(xp.where(hazard < 1e-30, log_hazard, log_complement(xp, -hazard)), -hazard)

    def swapped(self) -> Self:
        return type(self)(self.above, self.below)

    def up_to(self, xp: Namespace, later: Self) -> Array:
        """The log probability between this point and a later one."""
        from_above = self.above < later.below
        outer = xp.where(from_above, self.above, later.below)
        inner = xp.where(from_above, later.above, self.below)
        with np.errstate(invalid="ignore"):
            return outer + log_complement(xp, xp.where(inner < outer, inner - outer, 0.0))
