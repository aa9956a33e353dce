"""Indexing a random value by data. JAX would clamp a bad index, and fit the wrong model."""

from typing import Any

import jax
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.runtime.errors import InputError

CHECKED = jax.lax.GatherScatterMode.CLIP
"""The mode that marks a look-up whose index needs no further check."""


def looked_up(array: Array, index: tuple[Any, ...], label: str) -> Array:
    _check(array.shape, index, f"{label}, of shape {array.shape}")
    codes, rest = next(iter(index), np.zeros(0)), index[1:]
    are_codes = isinstance(codes, np.ndarray) and codes.dtype.kind in "iu" and codes.size
    if not (are_codes and all(type(part) in (int, slice) for part in rest)):
        return array.at[index].get(mode=CHECKED)
    array = array.at[:, *rest].get(mode=CHECKED) if rest else array
    # Codes reach the look-up as they are, so they cost no arithmetic and can be read back.
    trailing = tuple(range(codes.ndim, codes.ndim + array.ndim - 1))
    axes = jax.lax.GatherDimensionNumbers(trailing, (0,), (0,))
    column = codes.astype(np.int32)[..., None]
    return jax.lax.gather(array, column, axes, (1, *array.shape[1:]), mode=CHECKED)


def _check(shape: tuple[int, ...], index: tuple[Any, ...], subject: str) -> None:
    try:
        np.empty(shape, dtype=[])[index]
    except IndexError as error:
        is_beyond = "out of bounds" in str(error)
        advice = (
            " Codes start at 0."
            if is_beyond
            else " pd.factorize turns labels into codes." * ("integer" in str(error))
        )
        raise InputError(f"Cannot index {subject}: {str(error).strip()}.{advice}") from None
    if any(isinstance(part, np.ndarray) and (part < 0).any() for part in index):
        raise InputError(
            f"An index into {subject}, holds a negative code. Codes start at 0, and pandas gives "
            "-1 to a missing label. To count from the end, write `index % length`."
        )
