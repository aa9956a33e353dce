"""The posterior weight of a subset, as a table by its size and by what it leaves unexplained."""

from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from tunbridge.objective.g_priors import LEAST_UNEXPLAINED, GPrior
from tunbridge.runtime.exponential import log_positive
from tunbridge.runtime.kernel import Floats, Matrix, inlined

_EXACT_POINTS, POINTS = 160, 8192


class Scores(NamedTuple):
    """With `u = -log(unexplained)`, columns are equal steps in `log(1 + n u)`.

    `rests` holds the log weight less its leading term, `(n - 1 - size) u / 2`, and is smooth.
    """

    rests: Floats
    shrinkages: Floats  # the posterior mean of g / (1 + g)
    n: float
    density: float  # of columns

    @classmethod
    def of(cls, prior: GPrior, n: float, log_priors: Floats, least_unexplained: float) -> Self:
        """`log_priors` is that of one subset of each size. A last row is for impossible subsets."""
        reach = np.log1p(-n * np.log(max(least_unexplained, LEAST_UNEXPLAINED))) + 0.01
        coarse, fine = np.linspace(0, reach, _EXACT_POINTS), np.linspace(0, reach, POINTS)
        u, rests, shrinkages = np.expm1(coarse) / n, [], []
        for size, log_prior in enumerate(log_priors):
            terms = prior.terms(n - 1, size, np.exp(-u))
            total = logsumexp(terms, axis=1)
            rests.append(log_prior + (total - (n - 1 - size) * u / 2 if size else 0 * u))
            shrinkages.append(np.exp(terms - total[:, None]) @ (prior.g / (1 + prior.g)))
        tables = (CubicSpline(coarse, own, axis=1)(fine) for own in (rests, shrinkages))
        ends = np.full(POINTS, -1e300), np.zeros(POINTS)
        rest, shrinkage = (
            np.ascontiguousarray(np.vstack(pair)) for pair in zip(tables, ends, strict=True)
        )
        return cls(rest, shrinkage, float(n), float((POINTS - 2) / fine[-2]))


@inlined
def place_of(unexplained: float, n: float, density: float) -> tuple[float, float]:
    """`u`, and the column at which it falls."""
    u = -log_positive(min(max(unexplained, LEAST_UNEXPLAINED), 1.0))
    return u, min(log_positive(1 + n * u) * density, POINTS - 1.001)


@inlined
def between(table: Matrix, row: int, place: float) -> float:
    column = int(place)
    return table[row, column] + (place - column) * (table[row, column + 1] - table[row, column])
