"""The one loop of expectation propagation.

Each factor bears on one linear combination s of jointly normal unknowns, and is replaced by a site
exp(shift * s - precision * s² / 2). A site's precision may be negative.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from tunbridge.runtime.kernel import Floats

_MOST_RETREATS, _LEAST_PACE = 30, 0.05


class Normals(NamedTuple):
    """A mean and a variance for each factor, and the log mass of what they were taken from."""

    log_mass: Floats
    means: Floats
    variances: Floats


Marginals = Callable[[Floats, Floats], Normals]
"""From the sites' precisions and shifts. Raises `LinAlgError` if they leave no proper normal."""
Tilt = Callable[[Floats, Floats], Normals]
"""From each cavity's mean and variance, to the moments of the cavity times its true factor."""


class Sites(NamedTuple):
    precisions: Floats
    shifts: Floats
    log_evidence: float = 0.0
    n_iter: int = 0
    converged: bool = True

    @classmethod
    def flat(cls, count: int) -> "Sites":
        return cls(np.zeros(count), np.zeros(count))


def propagate(
    marginals: Marginals,
    tilt: Tilt,
    start: Sites,
    damping: float,
    max_iter: int,
    tol: float,
    copies: Floats | float = 1.0,
) -> Sites:
    """Update all sites together, until every marginal is within `tol` of its tilted moments.

    Each site stands for `copies` equal ones, 1 or more, and its cavity lacks only one of them.
    """
    sites, n_iter = np.array(start[:2]), 0
    current, pace, before = marginals(*copies * sites), 1 - damping, np.zeros(sites.shape[1])
    while True:
        precisions = 1 / current.variances - sites[0]
        proper = precisions > 0  # a site whose cavity is improper waits for the others
        variances = 1 / np.where(proper, precisions, 1 / current.variances)
        means = np.where(
            proper, (current.means / current.variances - sites[1]) * variances, current.means
        )
        tilted = tilt(means, variances)
        pull = (tilted.means - current.means) / np.sqrt(current.variances)
        gaps = np.maximum(np.abs(pull), np.abs(tilted.variances / current.variances - 1))
        converged = bool(proper.all() and gaps.max(initial=0.0) < tol)
        if converged or n_iter == max_iter:
            of_sites = (current.means**2 / current.variances - means**2 / variances) / 2
            of_sites += np.log(current.variances / variances) / 2
            log_evidence = float(current.log_mass + (copies * (tilted.log_mass - of_sites)).sum())
            return Sites(sites[0], sites[1], log_evidence, n_iter, converged)

        if pull @ before < -0.5 * (before @ before):  # sites that move together overshoot together
            pace = max(0.7 * pace, _LEAST_PACE)
        before = pull
        wanted = np.array([1 / tilted.variances, tilted.means / tilted.variances])
        step = (wanted - [1 / variances, means / variances] - sites) * proper * pace
        for _ in range(_MOST_RETREATS):
            try:
                current, sites = marginals(*copies * (sites + step)), sites + step
                break
            except np.linalg.LinAlgError:
                step /= 2
        n_iter += 1


def of_functions(covariance: Floats) -> Marginals:
    """The factors' arguments have mean zero and this covariance. No precision may be negative."""

    def marginals(precisions: Floats, shifts: Floats) -> Normals:
        roots = np.sqrt(precisions.clip(0))
        scaled = roots[:, None] * covariance
        factor = cholesky(scaled * roots + np.eye(len(roots)), lower=True, check_finite=False)
        white = solve_triangular(factor, scaled, lower=True, overwrite_b=True, check_finite=False)
        means = covariance @ shifts - (white @ shifts) @ white
        log_mass = shifts @ means / 2 - np.log(np.diag(factor)).sum()
        variances = np.diag(covariance) - np.einsum("ij,ij->j", white, white)
        return Normals(log_mass, means, np.maximum(variances, 1e-15 * np.diag(covariance)))

    return marginals


class Weights(NamedTuple):
    """Independent standard normal unknowns. The factors' arguments are `rows` times them, plus
    `offsets`."""

    rows: Floats
    offsets: Floats

    def posterior(self, precisions: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
        """The log mass, the unknowns' mean, and an R for which their covariance is R.T @ R."""
        identity, pulls = np.eye(self.rows.shape[1]), shifts - precisions * self.offsets
        precision = (self.rows.T * precisions) @ self.rows + identity
        factor = cholesky(precision, lower=True, check_finite=False)
        mean = cho_solve((factor, True), pulls @ self.rows, check_finite=False)
        log_mass = (pulls @ self.rows @ mean + (shifts + pulls) @ self.offsets) / 2
        root = solve_triangular(factor, identity, lower=True, check_finite=False)
        return log_mass - np.log(np.diag(factor)).sum(), mean, root

    def marginals(self, precisions: Floats, shifts: Floats) -> Normals:
        log_mass, mean, root = self.posterior(precisions, shifts)
        white = self.rows @ root.T
        return Normals(
            log_mass, self.offsets + self.rows @ mean, np.einsum("ij,ij->i", white, white)
        )
