"""The array namespace that densities are written against: NumPy, or JAX for JAX values."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import scipy.special

Array: TypeAlias = Any
"""A NumPy array, a JAX array, or a value that JAX is tracing."""


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")  # nothing can be a JAX value before JAX is imported
    return jax is not None and isinstance(value, jax.Array)


def holds_jax(value: object) -> bool:
    """Whether this is a JAX value, or a nested list or array of objects that has one."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and holds_jax(value.ravel().tolist())
    if isinstance(value, list | tuple):
        return "jax" in sys.modules and any(map(holds_jax, value))
    return is_jax(value)


def as_floats(value: Any) -> Array:
    if not holds_jax(value):
        return np.asarray(value, dtype=np.float64)
    if isinstance(value, np.ndarray):
        return as_floats(value.tolist())
    if isinstance(value, list | tuple):
        return import_module("jax.numpy").stack([as_floats(item) for item in value])
    return value if value.dtype.kind == "f" else value.astype(float)


class Namespace:
    """The array functions and special functions of one library, under one name."""

    def __init__(self, arrays: Any, special: Any) -> None:
        self._arrays = arrays
        self.special = special

    def __getattr__(self, name: str) -> Any:
        return getattr(self._arrays, name)


class _ByArguments:
    """A module whose functions stay on NumPy until an argument is a JAX value.

    Terms that hold only data are then worked out once, not at every gradient.
    """

    def __init__(self, plain: Any, jax_module: str) -> None:
        self._plain, self._jax_module = plain, jax_module

    def __getattr__(self, name: str) -> Any:
        plain = getattr(self._plain, name)
        if name == "linalg":
            return _ByArguments(plain, "jax.numpy.linalg")
        return self._choosing(name, plain) if callable(plain) else plain

    def _choosing(self, name: str, plain: Callable[..., Array]) -> Callable[..., Array]:
        def function(*args: Any, **kwargs: Any) -> Array:
            if holds_jax((args, list(kwargs.values()))):
                return getattr(import_module(self._jax_module), name)(*args, **kwargs)
            return plain(*args, **kwargs)

        return function


NUMPY = Namespace(np, scipy.special)
MIXED = Namespace(_ByArguments(np, "jax.numpy"), _ByArguments(scipy.special, "jax.scipy.special"))


def namespace(*values: object) -> Namespace:
    return MIXED if any(map(is_jax, values)) else NUMPY
