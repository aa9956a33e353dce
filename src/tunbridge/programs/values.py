"""Turning what users write in place of an array into one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import holds_jax, is_jax


def as_array(value: Any) -> Any:
    """A JAX or NumPy array for a list, a column or an array of objects. Other values pass."""
    if is_jax(value) or isinstance(value, type | np.generic):
        return value
    if not isinstance(value, list) and not hasattr(value, "__array__"):
        return value
    if np.ma.isMaskedArray(value):
        return (
            np.ma.filled(value.astype(float), np.nan)
            if np.ma.is_masked(value)
            else np.asarray(value)
        )
    cells = value if isinstance(value, list) else np.asarray(value)
    if not holds_jax(cells):
        # JAX holds data by reference until it compiles, and a program may refill a scratch array.
        array = np.asarray(cells)
        return array.copy() if array.flags.writeable else array
    if isinstance(cells, np.ndarray):
        return as_array(cells.tolist())
    return jnp.stack([as_array(cell) for cell in cells])


def as_arrays(tree: Any) -> Any:
    """`as_array` inside tuples, dictionaries and lists of more than plain numbers."""

    def is_numbers(node: Any) -> bool:
        return (
            isinstance(node, list) and bool(node) and all(isinstance(x, float | int) for x in node)
        )

    return jax.tree.map(as_array, tree, is_leaf=is_numbers)
