"""Regression adjustment: moving each particle to where it would be, had it matched the data."""

import numpy as np
from scipy.spatial import KDTree

from tunbridge.runtime.kernel import Floats

_PENALTIES = np.array([1e-9, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 1e9])
_BANDWIDTH = 1.2  # tolerances, so that simulations on the edge still count
_FEWEST, _COMPARED = 20, 1500
_BLUR = 0.05  # nats
_OVERSHOOT = 3  # times the range of the particles


def adjusted(free: Floats, gaps: Floats, distances: Floats, weights: Floats) -> Floats:
    """`gaps` are the summaries less the observed ones.

    The regression has Epanechnikov weights, and each coordinate has the ridge penalty that best
    predicts it from the other particles.
    """
    if len(free) < _FEWEST or not distances.any():
        return free
    weights = weights * (1 - (distances / (_BANDWIDTH * distances.max())) ** 2)
    weights = weights / weights.sum()
    rows, origin = _standardised(gaps, weights)
    roots, offsets = np.sqrt(weights)[:, None], free - weights @ free
    left, sizes, right = np.linalg.svd(roots * rows, full_matrices=False)
    along = left.T @ (roots * offsets)

    best, least = free, np.full(free.shape[1], np.inf)
    for penalty in _PENALTIES:
        slopes = right.T @ (along * (sizes / (sizes**2 + penalty))[:, None])
        freedom = (1 - weights - left**2 @ (sizes**2 / (sizes**2 + penalty))).clip(1e-12)[:, None]
        residuals = offsets - rows @ slopes
        errors = weights @ (residuals / freedom) ** 2
        moved = weights @ free + origin @ slopes + residuals / np.sqrt(freedom)
        best, least = np.where(errors < least, moved, best), np.minimum(errors, least)
    return free if _blurs(free, best) else best


def _blurs(before: Floats, after: Floats) -> bool:
    """A sound adjustment lowers the entropy. A straight one smears modes and curved ridges."""
    rows = slice(None, None, 1 + len(before) // _COMPARED)
    smooth = [len(np.unique(column)) == len(column) for column in before[rows].T]
    before, after = before[rows][:, smooth], after[rows][:, smooth]
    if not before.size:
        return False
    root = np.linalg.cholesky(np.corrcoef(before.T) + 1e-9 * np.eye(before.shape[1]))

    def log_spacing(points: Floats) -> float:
        white = np.linalg.solve(root, ((points - before[0]) / before.std(axis=0)).T).T
        return float(np.log(KDTree(white).query(white, [5])[0] + 1e-300).mean())

    return before.shape[1] * (log_spacing(after) - log_spacing(before)) > _BLUR


def overshoots(before: Floats, after: Floats) -> bool:
    """In a parameter's own units. A modest move of its log can take it far beyond any simulated."""
    reach = _OVERSHOOT * np.ptp(before, axis=0) + 1e-9 * np.abs(before).max(axis=0)
    return not ((after >= before.min(axis=0) - reach) & (after <= before.max(axis=0) + reach)).all()


def lies_outside(gaps: Floats) -> bool:
    """Whether the observed summaries are far further from the accepted ones than those are."""
    if len(gaps) < _FEWEST:
        return False
    if (
        np.maximum(gaps.min(axis=0), -gaps.max(axis=0)) > 0.5 * np.ptp(gaps, axis=0) + 1e-300
    ).any():
        return True
    rows, origin = _standardised(gaps, np.full(len(gaps), 1 / len(gaps)))
    if len(rows) < 5 * rows.shape[1]:
        return False
    precision = np.linalg.inv(rows.T @ rows / len(rows) + 1e-6 * np.eye(rows.shape[1]))
    return bool(origin @ precision @ origin > 2 * ((rows @ precision) * rows).sum(axis=1).max())


def _standardised(gaps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The summaries that vary, and the observed ones, about their mean and in their own units."""
    gaps = gaps[:, np.ptp(gaps, axis=0) > 0]
    mean = weights @ gaps
    spread = np.sqrt(weights @ (gaps - mean) ** 2)
    return (gaps - mean) / spread, -mean / spread
