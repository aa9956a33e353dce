"""Ways of joining experts' beliefs about a function. Means are measured from the prior's."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tunbridge.gp.conditional import Conditional
from tunbridge.runtime.kernel import Floats

RULES = ("generalised", "robust", "tresp")
Belief = tuple[Floats, Floats]
"""Means and variances."""


def pointwise(beliefs: Iterable[Belief], base: Belief, rule: str) -> Belief:
    """Multiply the beliefs, and divide out the `base` that they all started from.

    Under Tresp's rule each counts once. Otherwise each counts by the entropy it removed, but for
    the first of the generalised rule.
    """
    base_mean, base_variance = base
    precision, pull = 1 / base_variance, base_mean / base_variance
    for place, (mean, variance) in enumerate(beliefs):
        whole = rule == "tresp" or (rule == "generalised" and place == 0)
        say = 1.0 if whole else np.log(base_variance / variance).clip(0) / 2
        precision = precision + say * (1 / variance - 1 / base_variance).clip(0)
        pull = pull + say * (mean / variance - base_mean / base_variance)
    return pull / precision, 1 / precision


class Block(NamedTuple):
    """A matrix that whitens the function at some rows, and the belief about the whitened values."""

    whitener: Floats
    mean: Floats
    covariance: Floats


def jointly(experts: Iterable[Conditional], rows: Floats, prior: Floats) -> Block:
    """Tresp's rule on a block of rows whose prior covariance is `prior`.

    Whitening drops what the rows repeat, so equal rows do no harm.
    """
    variances, axes = np.linalg.eigh(prior)
    kept = variances > 1e-11 * variances.max(initial=0.0)
    whitener, identity = axes[:, kept] / np.sqrt(variances[kept]), np.eye(kept.sum())
    precision, pull = identity.copy(), np.zeros(len(identity))
    for expert in experts:
        seen = expert.covariances(rows).T @ whitener
        white = expert.whitened(seen)
        left, directions = np.linalg.eigh(identity - white.T @ white)
        own = directions / left.clip(1e-12) @ directions.T
        precision, pull = precision + own - identity, pull + own @ (expert.weights @ seen)
    covariance = cho_solve(cho_factor(precision), identity) if len(identity) else identity
    return Block(whitener, covariance @ pull, covariance)
