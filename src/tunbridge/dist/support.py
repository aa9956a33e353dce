"""The sets that values and parameters live in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Literal, TypeAlias

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, is_jax, namespace
from tunbridge.dist.control import constant
from tunbridge.dist.matrices import cholesky, diagonal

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

    @property
    def limits(self) -> tuple[Array, Array]:
        """The bounds, with infinities where there are none."""
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    @property
    def inner_point(self) -> Array:
        """A finite number within the bounds."""
        low, high = map(constant, self.limits)
        xp = namespace(low, high)
        low = xp.where(low > -np.inf, low, xp.where(high < np.inf, high - 2.0, 0.0))
        return low if self.discrete else xp.where(high < np.inf, (low + high) / 2, low + 1)


def _is_whole(xp: Namespace, x: Array) -> Array:
    return xp.isfinite(x) & (x == xp.floor(x))


def _is_count(xp: Namespace, x: Array) -> Array:
    return (x >= 0) & _is_whole(xp, x)


def _is_near_one(xp: Namespace, x: Array) -> Array:
    return xp.abs(x - 1) <= _ROUNDING


def _is_on_simplex(xp: Namespace, x: Array) -> Array:
    return xp.all(x >= 0, axis=-1) & _is_near_one(xp, xp.sum(x, axis=-1))


def _is_symmetric(xp: Namespace, x: Array) -> Array:
    if x.shape[-1] != x.shape[-2]:
        return np.False_
    spread = xp.sqrt(xp.abs(diagonal(x)))
    slack = _ROUNDING * spread[..., :, None] * spread[..., None, :]
    return xp.all(xp.abs(x - xp.swapaxes(x, -1, -2)) <= slack, axis=(-2, -1))


def _is_factor(xp: Namespace, x: Array) -> Array:
    if x.shape[-1] != x.shape[-2]:
        return np.False_
    entries = xp.where(np.tri(x.shape[-1], dtype=bool), xp.isfinite(x), x == 0)
    return xp.all(entries, axis=(-2, -1)) & xp.all(diagonal(x) > 0, axis=-1)


def _is_positive_definite(xp: Namespace, x: Array) -> Array:
    return _is_symmetric(xp, x) & _is_factor(xp, cholesky(constant(x)))


def _is_correlation(xp: Namespace, x: Array) -> Array:
    return _is_positive_definite(xp, x) & xp.all(_is_near_one(xp, diagonal(x)), axis=-1)


def _is_correlation_factor(xp: Namespace, x: Array) -> Array:
    return _is_factor(xp, x) & xp.all(_is_near_one(xp, xp.sum(x**2, axis=-1)), axis=-1)


real = Support("finite", lambda xp, x: xp.isfinite(x))
extended_real = Support("a number", lambda xp, x: ~xp.isnan(x))
finite_or_minus_infinity = Support("a number below infinity", lambda xp, x: x < xp.inf)
positive = Support("positive", lambda xp, x: (x > 0) & (x < xp.inf), low=0.0)
non_negative = Support("0 or more", lambda xp, x: (x >= 0) & (x < xp.inf), low=0.0)
unit_interval = Support("between 0 and 1", lambda xp, x: (x >= 0) & (x <= 1), low=0.0, high=1.0)
above_zero_to_one = replace(
    unit_interval, name="above 0 and at most 1", _test=lambda xp, x: (x > 0) & (x <= 1)
)
zero_to_below_one = replace(
    unit_interval, name="at least 0 and below 1", _test=lambda xp, x: (x >= 0) & (x < 1)
)
open_unit_interval = replace(
    unit_interval, name="above 0 and below 1", _test=lambda xp, x: (x > 0) & (x < 1)
)
boolean = Support("0 or 1", lambda xp, x: (x == 0) | (x == 1), discrete=True, low=0, high=1)
integer = Support("a whole number", _is_whole, discrete=True)
count = Support("a whole number, 0 or more", _is_count, discrete=True, low=0)
simplex = Support("probabilities that sum to 1", _is_on_simplex, event_ndim=1, form="simplex")
symmetric = Support("a symmetric matrix", _is_symmetric, event_ndim=2, form="other")
factor = Support("lower triangular with a positive diagonal", _is_factor, 2, form="other")
positive_definite = Support(
    "a positive definite matrix", _is_positive_definite, event_ndim=2, form="positive definite"
)
correlation = Support("a correlation matrix", _is_correlation, event_ndim=2, form="correlation")
correlation_factor = Support(
    "the Cholesky factor of a correlation matrix",
    _is_correlation_factor,
    event_ndim=2,
    form="correlation factor",
)


def vector_of(entries: Support) -> Support:
    return replace(
        entries,
        name=f"{entries.name} in every entry",
        _test=lambda xp, x: entries.contains(x).all(axis=-1),
        event_ndim=entries.event_ndim + 1,
        form="box" if entries.form == "box" else "other",
    )


stochastic_matrix = replace(vector_of(simplex), name="a matrix whose rows sum to 1")


def ordered(entries: Support) -> Support:
    vectors = vector_of(entries)
    return replace(
        vectors,
        name=f"rising, and {vectors.name}",
        _test=lambda xp, x: vectors.contains(x) & (x[..., 1:] > x[..., :-1]).all(axis=-1),
        form="ordered" if entries.form == "box" else "other",
    )


def with_gaps(steps: Support) -> Support:
    """Sequences of members, in which a step may be wholly NaN."""
    axes = tuple(range(-steps.event_ndim, 0))
    return vector_of(
        replace(steps, _test=lambda xp, x: steps.contains(x) | xp.isnan(x).all(axis=axes))
    )


def _tighter(old: Array, new: Array, rising: bool, discrete: bool) -> Array:
    if new is None:
        return old
    xp = namespace(old, new)
    if discrete:
        new = xp.ceil(new) if rising else xp.floor(new)
    if old is not None:
        # Unlike `maximum`, this gives a traced bound its whole slope at a tie.
        new = xp.where(new >= old if rising else new <= old, new, old)
    is_whole = discrete and not is_jax(new) and np.all(np.abs(new) < 2.0**62)
    return np.asarray(new).astype(np.int64)[()] if is_whole else new


def _spelled(bound: Array, otherwise: str) -> str:
    return otherwise if is_jax(bound) or np.size(bound) != 1 else f"{np.ravel(bound)[0]:.12g}"


def between(whole: Support, low: Array, high: Array) -> Support:
    """The members of a set of scalars from `low` to `high`. Either may be None."""
    low = _tighter(whole.low, low, True, whole.discrete)
    high = _tighter(whole.high, high, False, whole.discrete)

    def test(xp: Namespace, x: Array) -> Array:
        inside = whole.contains(x)
        inside = inside if low is None else inside & (x >= low)
        return inside if high is None else inside & (x <= high)

    name = "a whole number" if whole.discrete else "a number"
    name += "" if low is None else f" from {_spelled(low, 'its lower bound')}"
    name += (
        "" if high is None else f" {'up ' * (low is None)}to {_spelled(high, 'its upper bound')}"
    )
    return replace(whole, name=name, _test=test, low=low, high=high)


def below(size: int) -> Support:
    return Support(
        f"a whole number from 0 to {size - 1}",
        lambda xp, x: _is_count(xp, x) & (x < size),
        discrete=True,
        low=0,
        high=size - 1,
    )


def _loosest(bounds: list[Array], choice: str) -> Array:
    if any(bound is None for bound in bounds):
        return None
    return reduce(getattr(namespace(*bounds), choice), bounds)


def union(sets: Sequence[Support]) -> Support:
    """The members of any of the sets. Its bounds cover them all, and any gaps between them."""
    first = sets[0]
    if all(one is first for one in sets):
        return first
    return replace(
        first,
        name=" or ".join(dict.fromkeys(one.name for one in sets)),
        _test=lambda xp, x: reduce(or_, (one.contains(x) for one in sets)),
        form=first.form if all(one.form == first.form for one in sets) else "other",
        low=_loosest([one.low for one in sets], "minimum"),
        high=_loosest([one.high for one in sets], "maximum"),
    )


def with_atoms(whole: Support) -> Support:
    """The set, when some points carry mass: no transform then serves a continuous one."""
    return whole if whole.discrete else replace(whole, form="other")


def intervals(one_sided: Array, discrete: bool) -> Support:
    """Pairs (lower, upper), which must be in order unless only one of the two counts."""

    def test(xp: Namespace, x: Array) -> Array:
        return (x[..., 0] <= x[..., 1]) | (one_sided & ~xp.isnan(x).any(axis=-1))

    return Support("a lower and an upper end, in order", test, 1, discrete, form="other")


def counts_summing_to(total: Array) -> Support:
    return Support(
        "counts that sum to total_count",
        lambda xp, x: xp.all(_is_count(xp, x), axis=-1) & (xp.sum(x, axis=-1) == total),
        event_ndim=1,
        discrete=True,
        form="other",
        low=0,
        high=total[..., None],
    )
