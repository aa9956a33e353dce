"""The shapes that a statement allows, and the values that a distribution allows."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunbridge.dist.arrays import Array, as_floats, holds_jax, is_jax, namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.support import Support
from tunbridge.programs.values import as_array
from tunbridge.runtime.errors import InputError


def batch_of(name: str, distribution: Any, shape: int | Sequence[int] | None) -> Shape:
    if not isinstance(distribution, Distribution):
        raise InputError(
            f"{name!r} needs a distribution of tb.dist, such as tb.dist.Normal(0, 1); "
            f"got {distribution!r:.60}."
        )
    if shape is None:
        return distribution.batch_shape
    sizes: Any = shape if isinstance(shape, Sequence) else [shape]
    sizes = [int(size) if isinstance(size, float) and size.is_integer() else size for size in sizes]
    if not all(hasattr(size, "__index__") and operator.index(size) >= 0 for size in sizes):
        raise InputError(f"The shape of {name!r} must be whole numbers; got {shape!r:.60}.")
    batch = tuple(map(operator.index, sizes))
    if not _broadcasts(distribution.batch_shape, batch):
        raise InputError(
            f"{name!r} has shape={batch}, but the parameters of its distribution have shape "
            f"{distribution.batch_shape}."
        )
    return batch


def _broadcasts(shape: Shape, onto: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(size in (1, goal) for size, goal in pairs)


def observations_of(
    name: str, distribution: Distribution, value: Any, shape: int | Sequence[int] | None
) -> Array:
    """The data as floats, with NaN where missing. No datum may be counted twice."""
    batch, event = batch_of(name, distribution, shape), distribution.event_shape
    if value is None:
        return np.full(batch + event, np.nan)
    data = _numbers(name, value)
    if data.shape == event and np.prod(batch) == 1:
        return data.reshape(batch + event)
    rows = data.shape[: data.ndim - len(event)]
    if data.shape[len(rows) :] != event or not _broadcasts(batch, rows):
        crossed = np.prod(batch) in (np.prod(rows), np.prod(rows) ** 2)
        raise InputError(
            f"{name!r} has data of shape {data.shape}, but its distribution has shape "
            f"{batch + event}." + " Has a column met a row? Try .ravel()." * bool(crossed)
        )
    return data


def _numbers(name: str, value: Any) -> Array:
    if holds_jax(value):
        return as_floats(as_array(list(value) if isinstance(value, tuple) else value))
    cells = np.asarray(as_array(value))
    if cells.dtype.kind in "mM":
        raise InputError(
            f"The data of {name!r} are dates or durations. Give numbers, such as days."
        )
    if cells.dtype == object and "pandas" in sys.modules:
        cells = np.where(sys.modules["pandas"].isna(cells), np.nan, cells)
    try:
        return cells.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data of {name!r} must be numbers: {error}.") from None


def event_axes(distribution: Distribution) -> tuple[int, ...]:
    return tuple(range(-len(distribution.event_shape), 0))


def is_fixed(support: Support) -> bool:
    return not (is_jax(support.low) or is_jax(support.high))


def absent_rows(distribution: Distribution, value: Array) -> Array:
    """Which events have no cell at all."""
    xp = namespace(value)
    return xp.all(xp.isnan(value), axis=event_axes(distribution))


def require_inside(name: str, support: Support, data: Array) -> None:
    axes = tuple(range(-support.event_ndim, 0))
    with np.errstate(invalid="ignore"):
        outside = ~support.contains(data) & ~np.isnan(data).any(axis=axes)
    if outside.any():
        place = tuple(np.argwhere(outside)[0].tolist())
        raise InputError(
            f"The data of {name!r} must be {support.name}, but "
            f"{element(name, place)} is {data[place]}."
        )


def element(name: str, place: Sequence[int]) -> str:
    return f"{name}[{', '.join(map(str, place))}]" if len(place) else name


def typed(distribution: Distribution, value: Array) -> Array:
    """Integers for a discrete variable, so that it can index."""
    with np.errstate(invalid="ignore"):
        return value.astype(int) if distribution.support.discrete else value


def filled(distribution: Distribution, data: Array, filling: Array) -> Array:
    xp = namespace(data, filling)
    return typed(distribution, xp.where(xp.isnan(data), filling, data))


def corner(shape: Shape) -> Any:
    """The index of the first cells of an array's last axes, up to this shape."""
    return ..., *map(slice, shape)


def broken_events(name: str) -> InputError:
    """For the methods that draw from priors, which cannot fill part of a vector."""
    return InputError(f'Some rows of {name!r} lack only a few cells. Use method="nuts".')
