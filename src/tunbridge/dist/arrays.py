"""The array namespace that densities are written against: NumPy, or JAX for JAX values."""

import sys
from typing import Any, TypeAlias

import numpy as np
import scipy.special

Array: TypeAlias = Any
"""A NumPy array, a JAX array, or a value that JAX is tracing."""


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")  # nothing can be a JAX value before JAX is imported
    return jax is not None and isinstance(value, jax.Array)


def as_floats(value: object) -> Array:
    return value if is_jax(value) else np.asarray(value, dtype=np.float64)


class Namespace:
    """The array functions and special functions of one library, under one name."""

    def __init__(self, arrays: Any, special: Any) -> None:
        self._arrays = arrays
        self.special = special

    def __getattr__(self, name: str) -> Any:
        return getattr(self._arrays, name)


NUMPY = Namespace(np, scipy.special)


def namespace(*values: object) -> Namespace:
    if not any(map(is_jax, values)):
        return NUMPY
    import jax.numpy
    import jax.scipy.special

    return Namespace(jax.numpy, jax.scipy.special)
