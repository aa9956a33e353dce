"""Log densities within a program, where parameters may be invalid and data missing."""

import numpy as np

from tunbridge.dist.arrays import Array, is_jax, namespace
from tunbridge.dist.base import Distribution
from tunbridge.programs.shapes import absent_rows

_MATRICES = ("positive definite", "correlation", "correlation factor")


def is_valid(distribution: Distribution) -> Array:
    """Whether each member of the batch has its traced parameters within their domains."""
    domains = {id(leaf): domain for _, leaf, domain in distribution.leaves()}
    valid: Array = True

    def visit(leaf: Array, n_own_axes: int) -> Array:
        nonlocal valid
        domain = domains[id(leaf)]
        # A parameter with no bounds can only be NaN, which reaches the density unaided.
        if is_jax(leaf) and (
            domain.low is not None or domain.form in ("simplex", "ordered", "other")
        ):
            inside = domain.contains(leaf)
            valid &= inside.all(tuple(range(domain.event_ndim - n_own_axes, 0)))
        return leaf

    distribution.map(visit)
    return valid


def log_density(distribution: Distribution, value: Array, is_inside: bool = False) -> Array:
    """`log_prob`, and minus infinity where a random parameter has left its domain."""
    terms = (distribution.log_prob_inside if is_inside else distribution.log_prob)(value)
    valid, xp = is_valid(distribution), namespace(terms)
    terms = xp.broadcast_to(terms, value.shape[: value.ndim - len(distribution.event_shape)])
    return terms if valid is True else xp.where(valid, terms, -np.inf)


def seen_log_density(distribution: Distribution, data: Array, is_inside: bool = False) -> Array:
    """The log density of data with gaps: 0 for an event that is wholly missing."""
    if distribution.sums_out_gaps:
        return log_density(distribution, data)
    absent = absent_rows(distribution, data)
    spread = absent.reshape(absent.shape + (1,) * len(distribution.event_shape))
    support = distribution.support
    inner = np.eye(data.shape[-1]) if support.form in _MATRICES else support.inner_point
    harmless = namespace(data, inner).where(spread, inner, data)
    terms = log_density(distribution, harmless, is_inside)
    return namespace(terms, absent).where(absent, 0.0, terms)
