"""The missing cells of a correlated normal, given the observed ones.

With precision P and missing set m, the missing cells have covariance inv(P[m, m]). The observed
cells' density is the joint density at the missing cells' mean, over the conditional's own peak.
Only that small matrix is factorised, and only when the pattern of missing cells changes.
"""

import numpy as np

from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.runtime.kernel import (
    IntVector,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inlined,
    kernel,
)


@inlined
def _invert(matrix: OutMatrix, size: int) -> float:
    """Invert a positive-definite corner in place, by sweeping. Returns its log determinant."""
    log_determinant = 0.0
    for p in range(size):
        pivot = max(matrix[p, p], 1e-300)
        log_determinant += np.log(pivot)
        matrix[p, p] = 1.0
        for b in range(size):
            matrix[p, b] /= pivot
        for a in range(size):
            if a != p:
                multiple, matrix[a, p] = matrix[a, p], 0.0
                for b in range(size):
                    matrix[a, b] -= multiple * matrix[p, b]
    return log_determinant


@kernel
def condition(
    x: Matrix,
    rows: IntVector,
    components: IntVector,
    weights: Vector,
    means: Matrix,
    precisions: Stack,
    completed: OutMatrix,
    log_heights: OutVector,
    uncertainty: OutStack,
) -> None:
    """For each entry: the completed row, and its observed cells' log density less the joint
    peak's. Adds weighted conditional covariances to `uncertainty`. Empty outputs are skipped."""
    width = x.shape[1]
    covariance, work = np.empty((width, width)), np.empty((2, width))
    shift, pull = work[0], work[1]
    missing = np.empty((1, width), np.uint32)[0]
    n_missing, log_determinant = -1, 0.0
    for e in range(len(rows)):
        row, k = x[rows[e]], components[e]
        precision, mean = precisions[k], means[k]
        changed, found = e == 0 or k != components[e - 1], 0
        for j in range(width):
            shift[j] = row[j] - mean[j]
            if row[j] != row[j]:
                changed |= found >= n_missing or missing[found] != j
                shift[j], missing[found] = 0.0, j
                found += 1
        if changed or found != n_missing:
            n_missing = found
            for a in range(n_missing):
                for b in range(n_missing):
                    covariance[a, b] = precision[missing[a], missing[b]]
            log_determinant = _invert(covariance, n_missing)

        for a in range(n_missing):
            total = 0.0
            for j in range(width):
                total += precision[missing[a], j] * shift[j]
            pull[a] = total
        for a in range(n_missing):
            total = 0.0
            for b in range(n_missing):
                total += covariance[a, b] * pull[b]
            shift[missing[a]] = -total

        for j in range(width if len(completed) else 0):
            completed[e, j] = row[j] if row[j] == row[j] else mean[j] + shift[j]
        for a in range(n_missing if len(uncertainty) else 0):
            for b in range(n_missing):
                uncertainty[k, missing[a], missing[b]] += weights[e] * covariance[a, b]
        if len(log_heights):
            distance = 0.0
            for a in range(width):
                if row[a] == row[a]:  # the others' terms are zero, at their conditional mean
                    total = 0.0
                    for j in range(width):
                        total += precision[a, j] * shift[j]
                    distance += shift[a] * total
            log_heights[e] = n_missing * LOG_ROOT_TWO_PI - 0.5 * (distance + log_determinant)
