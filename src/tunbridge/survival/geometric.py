"""The shifted beta-geometric distribution: a period's chance of the event is Beta(alpha, beta).

To last `n` periods has the chance `rising(beta, n) / rising(alpha + beta, n)`. Those who have done
so are distributed as before, with `beta + n` for `beta`. `logs` is rows by log alpha and log beta.
"""

import math

import numpy as np

from tunbridge.runtime.kernel import Matrix, OutMatrix, OutVector, Vector, inlined, kernel

MOST_LOG = 30.0
"""Of alpha and beta, either way. Past it, no data could tell the difference."""
_DIRECT = 10  # factors that are multiplied out, before Stirling's series is good to 1e-11
_ROUNDING = 1e-14


@inlined
def _stirling(z: float) -> tuple[float, float, float]:
    """What log gamma, digamma and trigamma have beyond their leading terms."""
    r, s = 1 / z, 1 / (z * z)
    return (
        r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))),
        -r / 2 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240))),
        s * (1 / 2 + r * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30)))),
    )


@inlined
def _rising(x: float, n: float) -> tuple[float, float, float]:
    """The sums of log(x + u), 1 / (x + u) and its square, over the first `n` values of u.

    Differences of gamma functions would lose all their digits where x is large.
    """
    product, first, second = 1.0, 0.0, 0.0
    for u in range(int(min(n, _DIRECT))):
        inverse = 1 / (x + u)
        product, first, second = product * (x + u), first + inverse, second + inverse * inverse
    if n <= _DIRECT:
        return math.log(product), first, second
    low, high, rest = x + _DIRECT, x + n, n - _DIRECT
    growth, above, below = math.log1p(rest / low), _stirling(high), _stirling(low)
    tail = (low - 0.5) * growth + rest * (math.log(high) - 1) + above[0] - below[0]
    return (
        math.log(product) + tail,
        first + growth + above[1] - below[1],
        second + rest / (low * high) + below[2] - above[2],
    )


@kernel
def fill_likelihoods(logs: Matrix, durations: Vector, events: Vector, found: OutMatrix) -> None:
    """The rows of `found` are the log likelihood, its slopes by a and b, and its curvatures by
    (a, a), (a, b) and (b, b)."""
    for i in range(len(logs)):
        a, b = min(max(logs[i, 0], -MOST_LOG), MOST_LOG), min(max(logs[i, 1], -MOST_LOG), MOST_LOG)
        alpha, beta = math.exp(a), math.exp(b)
        lasted, both = _rising(beta, durations[i] - events[i]), _rising(alpha + beta, durations[i])
        found[0, i] = events[i] * a + lasted[0] - both[0]
        found[1, i], found[2, i] = events[i] - alpha * both[1], beta * (lasted[1] - both[1])
        found[3, i], found[4, i] = alpha * (alpha * both[2] - both[1]), alpha * beta * both[2]
        found[5, i] = found[2, i] + beta * beta * (both[2] - lasted[2])


@kernel
def fill_log_survival(alphas: Vector, betas: Vector, horizons: Vector, found: OutMatrix) -> None:
    for i in range(len(alphas)):
        for j in range(len(horizons)):
            lasted = _rising(betas[i], horizons[j])
            both = _rising(alphas[i] + betas[i], horizons[j])
            found[i, j] = min(lasted[0] - both[0], 0.0)


@kernel
def fill_lifetimes_within(
    alphas: Vector, betas: Vector, worth: float, horizon: int, found: OutVector
) -> None:
    """The expected number of periods begun, each `worth` this share of the one before."""
    for i in range(len(alphas)):
        total, term = 0.0, 1.0
        for u in range(horizon):
            total, term = total + term, term * (worth * (betas[i] + u) / (alphas[i] + betas[i] + u))
            if term * horizon < _ROUNDING:
                break
        found[i] = total


@kernel
def fill_discounted_lifetimes(
    alphas: Vector, betas: Vector, worth: float, found: OutVector
) -> None:
    """With no horizon, the sum is 2F1(1, beta; alpha + beta; worth). Gauss's continued fraction
    needs about the square root of its number of terms."""
    depth = int(12 / math.sqrt(1 - worth))
    for i in range(len(alphas)):
        alpha, beta, rest = alphas[i], betas[i], 1.0
        for j in range(depth, 0, -1):
            last = alpha + beta + 2 * j
            rest = 1 - worth * (beta + j) * (alpha + beta + j - 1) / ((last - 1) * last * rest)
            rest = 1 - worth * j * (alpha + j - 1) / ((last - 2) * (last - 1) * rest)
        found[i] = 1 / (1 - worth * beta / ((alpha + beta) * rest))


@kernel
def add_hazards(
    alphas: Vector, betas: Vector, durations: Vector, weights: Vector, expected: OutVector
) -> None:
    """Each row's chance of the event, to each period in which it was at risk."""
    for i in range(len(alphas)):
        weighted, both = weights[i] * alphas[i], alphas[i] + betas[i]
        for u in range(np.int32(durations[i])):
            expected[u] += weighted / (both + u)
