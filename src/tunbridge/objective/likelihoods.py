"""What can be found out about a user's likelihood by calling it."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.drawing import least_float
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

Likelihood = Callable[[Any], Distribution]
_FAR, _MOST_PARAMETERS = 1e9, 200
_GUESSES = 0.3, 2.5, -0.3, 0.01, 100.0


def distribution_at(likelihood: Likelihood, theta: Any) -> Distribution | None:
    """None if `theta` is outside the parameter space."""
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            found = likelihood(np.asarray(theta, np.float64)[()])
    except InputError:
        return None
    if not isinstance(found, Distribution):
        raise InputError(
            f"The likelihood must return one of tb.dist; got a {type(found).__name__}."
        )
    return found


def of_one_argument(function: Callable[..., Distribution]) -> tuple[Likelihood, int | None]:
    """A function of several parameters as one of a vector, and their number."""
    if not callable(function):
        raise InputError("The likelihood must be a function, such as lambda t: tb.dist.Poisson(t).")
    parameters = inspect.signature(function).parameters.values()
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if count < 2:
        return function, None
    return lambda theta: function(*(theta[i] for i in range(count))), count


def inner_point(likelihood: Likelihood, size: int | None, low: Any, high: Any) -> Floats:
    """A valid parameter: a number if that will do, or else the shortest vector that does."""
    given = np.broadcast_shapes(np.shape(low), np.shape(high)) if size is None else (size,)
    shapes: list[Shape] = [given] if given else [(), *((n,) for n in range(1, _MOST_PARAMETERS))]
    try:
        low, high = (
            np.asarray(b if b is not None else s * np.inf, float) for b, s in ((low, -1), (high, 1))
        )
        ordered = (low < high).all()
    except (TypeError, ValueError):
        ordered = np.False_
    if not ordered:
        raise InputError("low and high must be numbers, and low must be below high.")
    first_error = None
    for shape in shapes:
        for guess in _GUESSES:
            inside = np.where(np.isfinite(low), low, high - 1) + 0.3 * np.minimum(high - low, 1)
            point = np.broadcast_to(np.where((low < guess) & (guess < high), guess, inside), shape)
            try:
                if distribution_at(likelihood, point) is not None:
                    return point.copy()
            except (IndexError, TypeError, ValueError) as error:
                if isinstance(error, InputError):
                    raise
                first_error = first_error or error
    raise InputError(
        "No value was found at which the likelihood is defined. Give low=, high= or size=."
        + (f" The first error was {first_error!r}." if first_error else "")
    ) from first_error


def bound(likelihood: Likelihood, point: Floats, direction: int, given: Any) -> Floats:
    """The `given` bound on one side, or else the one found by trial."""
    if given is not None and point.ndim:
        return np.broadcast_to(given, point.shape) * 1.0
    found = _edges(likelihood, point, direction)
    if given is not None:
        return np.asarray((np.minimum if direction > 0 else np.maximum)(found, given))
    # A bound that moves with the other entries holds only at the point where it was found.
    other = 0.9 * point
    comparable = (
        point.size > 1
        and np.isfinite(found).any()
        and distribution_at(likelihood, other) is not None
    )
    if comparable and not np.allclose(found, _edges(likelihood, other, direction)):
        raise InputError(
            "The range of one entry of theta depends on the others. Use parameters that are "
            "free of each other, such as logits, or give low= and high=."
        )
    return found


def _edges(likelihood: Likelihood, point: Floats, direction: int) -> Floats:
    """How far each coordinate can go from `point`, while the likelihood stays defined."""
    found = np.full(point.shape, direction * np.inf)
    for place in np.ndindex(point.shape):

        def fails(value: Any, place: Shape = place) -> Any:
            moved = point.copy()
            moved[place] = direction * value
            try:
                with np.errstate(over="raise", under="raise"):
                    return np.bool_(distribution_at(likelihood, moved) is None)
            except (FloatingPointError, OverflowError):  # a limit of floats, not of the model
                return np.False_

        start = direction * point[place]
        steps = (start + step for step in np.geomspace(0.4, _FAR, 12))
        if (beyond := next(filter(fails, steps), None)) is not None:
            edge = float(least_float(fails, start, beyond))
            found[place] = direction * float(f"{edge:.12g}") if abs(edge) > 1e-15 else 0.0
    return found
