"""Ordinary differential equations, solved within programs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tunbridge.dist.arrays import Array, as_floats, holds_jax, is_jax
from tunbridge.programs.staging import Staged
from tunbridge.programs.statements import current
from tunbridge.programs.traced import Traced
from tunbridge.programs.values import as_array, as_arrays
from tunbridge.runtime.errors import InputError

# Dormand and Prince's pair of orders 5 and 4. The last stage is the next step's first.
_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


def odeint(
    slope: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    rtol: float = 1e-6,
    atol: float = 1e-6,
    max_steps: int = 1000,
) -> Any:
    """Solve `dy/dt = slope(y, t, *args)` from `y0` at `t[0]`, and give `y` at each of the times.

    The result is NaN from the first interval that takes more than `max_steps`.
    """
    start, times, args = as_floats(as_array(y0)), as_floats(as_array(t)), as_arrays(args)
    if times.ndim != 1 or not len(times) or (not is_jax(times) and not (np.diff(times) >= 0).all()):
        raise InputError("tb.odeint takes a rising vector of times, the first being that of y0.")

    def rates(y: Array, time: Array, args: Any) -> Array:
        found = as_floats(slope(y, time, *args))
        if found.shape != y.shape:
            raise InputError(f"tb.odeint: y has shape {y.shape}, but its slope {found.shape}.")
        return found

    if isinstance(current.get(), Traced) or holds_jax([start, times, jax.tree.leaves(args)]):
        # Staging brings out whatever `slope` closes over, so that it too has a gradient.
        staged = Staged.of(lambda y, time: rates(y, time, args), start, 0.0 * times[0])
        solve = functools.partial(_solve, staged, (rtol, atol, max_steps))
        return _with_sensitivities(solve, start, times, *staged.numbers)
    return _by_scipy(lambda y, time: rates(y, time, args), start, times, rtol, atol)


def _by_scipy(rates: Any, start: Array, times: Array, rtol: float, atol: float) -> Array:
    from scipy.integrate import odeint

    def flat(y: Array, time: float) -> Array:
        return np.ravel(rates(y.reshape(start.shape), time))

    path, report = odeint(flat, start.ravel(), times, rtol=rtol, atol=atol, full_output=True)
    failed = len(times) > 1 and "successful" not in report["message"]
    return np.where(failed, np.nan, path).reshape(len(times), *start.shape)


def _with_sensitivities(solve: Callable[..., Array], *inputs: Array) -> Array:
    """Differentiate by carrying a tangent forwards for each random number among the inputs."""
    random = [place for place, array in enumerate(inputs) if is_jax(array) and array.dtype == float]
    wrapped = jax.custom_jvp(lambda *given: solve(*given))

    def rule(given: Any, tangents: Any) -> tuple[Array, Array]:
        def varied(*arrays: Array) -> tuple[Array, Array]:
            changed = dict(zip(random, arrays, strict=True))
            path = solve(*(changed.get(place, array) for place, array in enumerate(given)))
            return path, path

        slopes, path = jax.jacfwd(varied, range(len(random)), has_aux=True)(
            *(given[i] for i in random)
        )
        moves = (
            jnp.tensordot(s, tangents[i], tangents[i].ndim)
            for s, i in zip(slopes, random, strict=True)
        )
        return path, sum(moves)

    wrapped.defjvp(rule)
    return wrapped(*inputs) if random else solve(*inputs)


def _solve(
    staged: Staged, limits: tuple[float, float, int], start: Array, times: Array, *numbers: Array
) -> Array:
    rtol, atol, max_steps = limits

    def attempt(end: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        time, y, first, size, count = state
        is_last = size >= end - time
        step, slopes = jnp.where(is_last, end - time, size), [first]
        for node, weights in zip(_NODES, _STAGES, strict=True):
            ahead = y + step * _combined(weights, slopes)
            slopes.append(staged(numbers, ahead, time + node * step))
        allowed = atol + rtol * jnp.maximum(abs(y), abs(ahead))
        error = lax.stop_gradient(jnp.mean((step * _combined(_ERROR, slopes) / allowed) ** 2))
        # An eighth root, by square roots, is cheaper than the textbook's tenth and steers as well.
        growth = jnp.fmin(jnp.fmax(0.9 * lax.rsqrt(jnp.sqrt(jnp.sqrt(error))), 0.2), 5.0)
        is_good = error <= 1
        moved = jnp.where(is_last, end, time + step), ahead, slopes[-1]
        kept = (jnp.where(is_good, new, old) for new, old in zip(moved, state[:3], strict=True))
        resized = lax.stop_gradient(step) * growth
        return *kept, jnp.where(is_good & is_last, jnp.maximum(size, resized), resized), count + 1

    def interval(state: tuple[Array, ...], end: Array) -> tuple[tuple[Array, ...], Array]:
        *state, count = lax.while_loop(
            lambda state: (state[0] < end) & (state[-1] < max_steps),
            functools.partial(attempt, end),
            state,
        )
        has_arrived = state[0] >= end
        return (*state, jnp.where(has_arrived, 0, count)), jnp.where(has_arrived, state[1], jnp.nan)

    span = lax.stop_gradient(times[-1] - times[0])
    initial = times[0], start, staged(numbers, start, times[0]), span / len(times), 0
    return lax.scan(interval, initial, times)[1]


def _combined(weights: tuple[float, ...], slopes: list[Array]) -> Array:
    terms = [weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight]
    return sum(terms[1:], terms[0])
