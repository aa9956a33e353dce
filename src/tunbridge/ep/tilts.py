"""The moments of a normal times one factor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logsumexp

from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.ep.propagation import Normals
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_POINTS, _REACH, _MOST_MOVES = 4001, 12.0, 40
_NEGLIGIBLE = 40.0  # nats below the peak
_RULE, _SIGMAS, _ROWS_A_BLOCK = np.polynomial.legendre.leggauss(32), 7.5, 1024


def within(means: Floats, variances: Floats, low: Any, high: Any, noise: Any = 0.0) -> Normals:
    """The argument, plus normal noise of this variance, lies between `low` and `high`."""
    spreads = np.sqrt(variances + noise)
    a, b = (low - means) / spreads, (high - means) / spreads
    flipped = a > -b  # the lower tail keeps its digits
    a, b = np.where(flipped, -b, a), np.where(flipped, -a, b)
    log_mass = log_ndtr(b) + np.log1p(-np.exp(log_ndtr(a) - log_ndtr(b)))
    at_a, at_b = (np.exp(-(edge**2) / 2 - LOG_ROOT_TWO_PI - log_mass) for edge in (a, b))
    move = at_a - at_b
    narrowing = move**2 + np.where(at_b > 0, b, 0) * at_b - np.where(at_a > 0, a, 0) * at_a
    return Normals(
        log_mass,
        means + np.where(flipped, -move, move) * variances / spreads,
        variances * (1 - narrowing.clip(0, 1 - 1e-12) * variances / spreads**2),
    )


def probit(means: Floats, variances: Floats, positive: Any) -> Normals:
    return within(
        means, variances, np.where(positive, 0, -np.inf), np.where(positive, np.inf, 0), 1.0
    )


def tempered_probit(means: Floats, variances: Floats, positive: Any, powers: Floats) -> Normals:
    """The probit to a power of at most 1. Below 1 it has no closed form."""
    found = probit(means, variances, positive)
    partial = np.flatnonzero(powers < 1)
    for start in range(0, len(partial), _ROWS_A_BLOCK):
        rows = partial[start : start + _ROWS_A_BLOCK]
        signs, spreads = np.where(positive[rows], 1, -1), np.sqrt(variances[rows])
        log_mass, move, narrowed = _tempered(signs * means[rows], spreads, powers[rows])
        found.log_mass[rows], found.means[rows] = log_mass, means[rows] + signs * spreads * move
        found.variances[rows] = variances[rows] * narrowed
    return found


def _tempered(means: Floats, spreads: Floats, powers: Floats) -> tuple[Floats, Floats, Floats]:
    """In standard units. A wide normal sees the probit as a step, so the rule is split about it."""
    sharpness = 1 + powers * spreads**2  # on the wrong side, the product is nearly normal
    peak = -powers * spreads * np.minimum(means, 0) / sharpness
    low = np.maximum(
        peak - _SIGMAS,
        (np.minimum(means, 0) / sharpness - means) / spreads - _SIGMAS / np.sqrt(sharpness),
    )
    cuts = (np.array([[0.0], [_SIGMAS]]) - means) / spreads
    edges = np.vstack([low, cuts.clip(low, peak + _SIGMAS), peak + _SIGMAS]).T[:, :, None]
    halves, (nodes, shares) = np.diff(edges, axis=1) / 2, _RULE
    z = (edges[:, :-1] + halves * (nodes + 1)).reshape(len(means), -1)
    logs = powers[:, None] * log_ndtr(means[:, None] + spreads[:, None] * z) - z**2 / 2
    top = logs.max(axis=1)
    masses = (halves * shares).reshape(z.shape) * np.exp(logs - top[:, None])
    total = masses.sum(axis=1)
    move = (masses * z).sum(axis=1) / total
    narrowed = (masses * (z - move[:, None]) ** 2).sum(axis=1) / total
    return top + np.log(total) - LOG_ROOT_TWO_PI, move, narrowed


def by_quadrature(log_factor: Callable[[Floats], Any], mean: float, variance: float) -> Floats:
    """The log mass, mean and variance, on a grid that moves and shrinks to where the mass is."""
    low, high = -_REACH, _REACH
    for _ in range(_MOST_MOVES):
        z, step = np.linspace(low, high, _POINTS, retstep=True)
        with np.errstate(divide="ignore"):
            logs = np.asarray(log_factor(mean + np.sqrt(variance) * z), float) - z**2 / 2
        if logs.shape != z.shape or not np.isfinite(logs.max()):
            raise InputError(
                "A factor must map an array of values to log weights, none NaN and some finite."
            )
        first, last = np.flatnonzero(logs > logs.max() - _NEGLIGIBLE)[[0, -1]]
        if first == 0 or last == _POINTS - 1:
            low, high = low - (high - low) * (first == 0), high + (high - low) * (first != 0)
        elif last - first < _POINTS // 4:
            low, high = z[max(first - 2, 0)], z[min(last + 2, _POINTS - 1)]
        else:
            break
    log_mass = logsumexp(logs)
    shares = np.exp(logs - log_mass)
    centre, log_mass = shares @ z, log_mass + np.log(step) - LOG_ROOT_TWO_PI
    return np.array(
        [log_mass, mean + np.sqrt(variance) * centre, variance * shares @ (z - centre) ** 2]
    )
