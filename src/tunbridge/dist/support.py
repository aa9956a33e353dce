"""The sets that values and parameters live in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tunbridge.dist.arrays import Array, Namespace, namespace

_ROUNDING = 1e-6  # loose enough for values that passed through float32


Form: TypeAlias = Literal[
    "box", "ordered", "simplex", "positive definite", "correlation", "correlation factor", "other"
]


@dataclass(frozen=True)
class Support:
    """A named set. Its members take up the last `event_ndim` axes of an array.

    The form and the bounds choose the transform that a program samples through. A box holds every
    array whose entries lie within the bounds, and an ordered set every such vector that rises. A
    bound of None is no bound. Those of a discrete box are its least and greatest members.
    """

    name: str
    _test: Callable[[Namespace, Array], Array] = field(repr=False, compare=False)
    event_ndim: int = 0
    discrete: bool = False
    form: Form = "box"
    low: Array = field(default=None, compare=False)
    high: Array = field(default=None, compare=False)

    def contains(self, value: Array) -> Array:
        return self._test(namespace(value, self.low, self.high), value)


def _is_count(xp: Namespace, x: Array) -> Array:
    return (x >= 0) & (x < xp.inf) & (x == xp.floor(x))


def _is_on_simplex(xp: Namespace, x: Array) -> Array:
    return xp.all(x >= 0, axis=-1) & (xp.abs(xp.sum(x, axis=-1) - 1) <= _ROUNDING)


def _is_symmetric(xp: Namespace, x: Array) -> Array:
    spread = xp.sqrt(xp.abs(xp.diagonal(x, axis1=-2, axis2=-1)))
    slack = _ROUNDING * spread[..., :, None] * spread[..., None, :]
    return xp.all(xp.abs(x - xp.swapaxes(x, -1, -2)) <= slack, axis=(-2, -1))


real = Support("finite", lambda xp, x: xp.isfinite(x))
log_weight = Support("a number", lambda xp, x: ~xp.isnan(x))
positive = Support("positive", lambda xp, x: (x > 0) & (x < xp.inf), low=0.0)
non_negative = Support("0 or more", lambda xp, x: (x >= 0) & (x < xp.inf), low=0.0)
unit_interval = Support("between 0 and 1", lambda xp, x: (x >= 0) & (x <= 1), low=0.0, high=1.0)
boolean = Support("0 or 1", lambda xp, x: (x == 0) | (x == 1), discrete=True, low=0, high=1)
count = Support("a whole number, 0 or more", _is_count, discrete=True, low=0)
simplex = Support("probabilities that sum to 1", _is_on_simplex, event_ndim=1, form="simplex")
symmetric = Support("a symmetric matrix", _is_symmetric, event_ndim=2, form="other")


def vector_of(entries: Support) -> Support:
    return Support(
        f"{entries.name} in every entry",
        lambda xp, x: xp.all(entries.contains(x), axis=-1),
        event_ndim=1,
        discrete=entries.discrete,
        low=entries.low,
        high=entries.high,
    )


def below(size: int) -> Support:
    return Support(
        f"a whole number from 0 to {size - 1}",
        lambda xp, x: _is_count(xp, x) & (x < size),
        discrete=True,
        low=0,
        high=size - 1,
    )


def counts_summing_to(total: Array) -> Support:
    return Support(
        "counts that sum to total_count",
        lambda xp, x: xp.all(_is_count(xp, x), axis=-1) & (xp.sum(x, axis=-1) == total),
        event_ndim=1,
        discrete=True,
        form="other",
        low=0,
        high=total,
    )
