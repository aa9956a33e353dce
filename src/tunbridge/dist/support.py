"""The sets that values and parameters live in."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tunbridge.dist.arrays import Array, Namespace, namespace

_ROUNDING = 1e-6  # loose enough for values that passed through float32


@dataclass(frozen=True)
class Support:
    """A named set. Its members take up the last `event_ndim` axes of an array."""

    name: str
    _test: Callable[[Namespace, Array], Array] = field(repr=False, compare=False)
    event_ndim: int = 0
    discrete: bool = False

    def contains(self, value: Array) -> Array:
        return self._test(namespace(value), value)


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
positive = Support("positive", lambda xp, x: (x > 0) & (x < xp.inf))
non_negative = Support("0 or more", lambda xp, x: (x >= 0) & (x < xp.inf))
unit_interval = Support("between 0 and 1", lambda xp, x: (x >= 0) & (x <= 1))
boolean = Support("0 or 1", lambda xp, x: (x == 0) | (x == 1), discrete=True)
count = Support("a whole number, 0 or more", _is_count, discrete=True)
simplex = Support("probabilities that sum to 1", _is_on_simplex, event_ndim=1)
symmetric = Support("a symmetric matrix", _is_symmetric, event_ndim=2)


def vector_of(entries: Support) -> Support:
    return Support(
        f"{entries.name} in every entry",
        lambda xp, x: xp.all(entries.contains(x), axis=-1),
        event_ndim=1,
        discrete=entries.discrete,
    )


def below(size: int) -> Support:
    return Support(
        f"a whole number from 0 to {size - 1}",
        lambda xp, x: _is_count(xp, x) & (x < size),
        discrete=True,
    )


def counts_summing_to(total: Array) -> Support:
    return Support(
        "counts that sum to total_count",
        lambda xp, x: xp.all(_is_count(xp, x), axis=-1) & (xp.sum(x, axis=-1) == total),
        event_ndim=1,
        discrete=True,
    )
