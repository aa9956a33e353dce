"""Loops, branches and derivative rules that read the same on NumPy and under JAX."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from tunbridge.dist.arrays import NUMPY, Array, Namespace, holds_jax, is_jax

_State = TypeVar("_State")


def never(condition: Array) -> bool:
    """Whether the condition is known to be false everywhere. A traced one is not known."""
    return not is_jax(condition) and not np.any(condition)


def patched(xp: Namespace, values: Array, condition: Array, patch: Array) -> Array:
    """`values`, with `patch` where the condition holds."""
    return values if never(condition) else xp.where(condition, patch, values)


def either(
    xp: Namespace, condition: Array, then: Callable[[], Array], otherwise: Callable[[], Array]
) -> Array:
    """Choose entry by entry, and skip a formula that no entry is known to need."""
    if never(condition):
        return otherwise()
    return then() if never(~condition) else xp.where(condition, then(), otherwise())


def branch(condition: Array, then: Callable[[], Array], otherwise: Callable[[], Array]) -> Array:
    """Run only one of two computations."""
    if is_jax(condition):
        return import_module("jax.lax").cond(condition, then, otherwise)
    return then() if condition else otherwise()


def scan(
    xp: Namespace, step: Callable[[Array, Array], tuple[Array, Array]], state: Array, inputs: Array
) -> Array:
    """The stacked outputs of `state, output = step(state, input)` along the first axis."""
    if xp is not NUMPY:
        return import_module("jax.lax").scan(step, state, inputs)[1]
    outputs = []
    for item in inputs:
        state, output = step(state, item)
        outputs.append(output)
    return np.stack(outputs)


def repeat_while(
    xp: Namespace,
    unfinished: Callable[[_State], Array],
    step: Callable[[_State], _State],
    state: _State,
) -> _State:
    """A loop of unknown length. Differentiate it through `forward_differentiated`."""
    if xp is not NUMPY:
        return import_module("jax.lax").while_loop(unfinished, step, state)
    while unfinished(state):
        state = step(state)
    return state


def constant(value: Array) -> Array:
    """The value, hidden from differentiation."""
    return import_module("jax.lax").stop_gradient(value) if is_jax(value) else value


def forward_differentiated(function: Callable[..., Array], *arguments: Array) -> Array:
    """Call an elementwise function so that `jax.grad` needs only its forward derivatives."""
    if not holds_jax(arguments):
        return function(*arguments)
    jax = import_module("jax")

    def rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
        def shifted(shifts: Array) -> tuple[Array, Array]:
            value = function(*(x + shift for x, shift in zip(primals, shifts, strict=True)))
            return value, value

        slopes, value = jax.jacfwd(shifted, has_aux=True)(np.zeros(len(primals)))
        return value, sum(slopes[..., i] * tangent for i, tangent in enumerate(tangents))

    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(rule)
    return wrapped(*map(jax.numpy.asarray, arguments))
