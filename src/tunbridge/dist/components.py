"""A distribution whose last batch axis lists alternatives: components, or hidden states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Distribution
from tunbridge.dist.drawing import subset
from tunbridge.dist.support import Support


def split(stacked: Distribution, count: int) -> list[Distribution]:
    """The alternatives, each on its own."""

    def one(k: int) -> Distribution:
        def pick(leaf: Array, ndim: int) -> Array:
            return leaf[..., min(k, leaf.shape[-ndim] - 1), *(slice(None),) * (ndim - 1)]

        return stacked.map(pick, used=1)

    return [one(k) for k in range(count)]


def share_support(stacked: Distribution) -> bool:
    """Whether all have one support. Bounds that come from parameters have at least one axis."""
    return all(np.ndim(bound) == 0 for bound in stacked.support.limits)


def joint_support(stacked: Distribution, count: int) -> Support:
    if share_support(stacked):
        return stacked.support
    return support.union([one.support for one in split(stacked, count)])


def log_probs(xp: Namespace, stacked: Distribution, value: Array) -> Array:
    """The log density of each alternative, on a last axis, at a value in their joint support."""
    value = xp.expand_dims(value, -1 - len(stacked.event_shape))
    return (stacked._log_prob if share_support(stacked) else stacked._log_prob_or)(xp, value)


def draw_chosen(
    rng: np.random.Generator, alternatives: Sequence[Distribution], choices: Array
) -> Any:
    """For each choice, a draw from the alternative that it names."""
    first, choices = alternatives[0], np.asarray(choices)
    values = np.empty(choices.shape + first.event_shape, int if first.support.discrete else float)
    for k in np.unique(choices):
        chosen = choices == k
        values[chosen] = subset(alternatives[k], chosen)._draw(rng, (int(chosen.sum()),))
    return values[()]
