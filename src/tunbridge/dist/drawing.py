"""Draws that different members of a batch need different amounts of work for."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.runtime.kernel import Floats

_Family = TypeVar("_Family", bound=Distribution)
_ROUND = 1 << 18  # candidates drawn at once
_SIGN_BIT = np.int64(-(2**63))


def subset(batch: _Family, chosen: Array) -> _Family:
    """The members where a mask is true, along one axis. The batch must broadcast to the mask."""

    def pick(leaf: Array, ndim: int) -> Array:
        if leaf.ndim == ndim:
            return leaf
        return np.broadcast_to(leaf, chosen.shape + leaf.shape[leaf.ndim - ndim :])[chosen]

    return batch.map(pick)


def by_rejection(
    target: _Family, propose: Callable[[_Family, Shape], Array], size: Shape, patience: int
) -> tuple[Array, Array]:
    """For each draw, the first proposal inside the support; and a mask of the draws with none."""
    values = np.array(propose(target, size))
    pending = np.array(~target.support.contains(values))
    spent = 1
    while (count := int(pending.sum())) and spent < patience:
        rest, tries = subset(target, pending), min(max(_ROUND // count, 1), spent)
        candidates = propose(rest, (tries, count))
        accepted = rest.support.contains(candidates)
        values[pending] = candidates[accepted.argmax(axis=0), np.arange(count)]
        pending[pending.copy()] = ~accepted.any(axis=0)
        spent += tries
        if 2 * accepted.size > _ROUND and not accepted.any():
            break
    return values, pending


def _mirror_negatives(bits: Array) -> Array:
    """Between the bits of floats and integers in the same order; it is its own inverse."""
    return np.where(bits < 0, _SIGN_BIT - np.minimum(bits, -1), bits)


def least_float(holds: Callable[[Floats], Array], low: Floats, high: Floats) -> Floats:
    """The least float from `low` to `high` at which a condition has turned true.

    Halving the count of floats, not the distance, ends in 64 steps on any scale.
    """
    before, at = (_mirror_negatives(np.array(end, float).view(np.int64)) for end in (low, high))
    before = before - 1
    while (before + 1 < at).any():
        middle = (before >> 1) + (at >> 1) + ((before | at) & 1)
        reached = holds(_mirror_negatives(middle).view(float))
        before, at = (
            np.where(reached, before, np.minimum(middle, at - 1)),
            np.where(reached, middle, at),
        )
    return _mirror_negatives(at).view(float)
