"""A linear map from whitened coordinates to positions, and its estimate from draws and gradients.

The estimate minimises the Fisher divergence from a standard normal (Seyboldt, Carlson and
Carpenter, arXiv 2603.18845). For a Gaussian posterior it is exact from a handful of draws.
"""

from typing import NamedTuple

import numpy as np

from tunbridge.runtime.kernel import Floats, Rows

DENSE_SIZE = 48
_WORTH_STRETCHING, _WORTH_WHITENING = np.log(2.0), np.log(1.2)
_FEWEST_TO_SPLIT = 32
_RIDGE = 1e-10
_SCALES = 1e-150, 1e150


class Metric(NamedTuple):
    """Stretch along the orthonormal rows of `basis`, then scale each coordinate."""

    scale: Floats
    basis: Floats
    stretch: Floats

    @classmethod
    def diagonal(cls, scale: Floats) -> "Metric":
        return cls(scale, np.zeros((0, len(scale))), np.zeros(0))

    @classmethod
    def of_covariance(cls, covariance: Floats) -> "Metric":
        scale = np.sqrt(np.diagonal(covariance))
        variances, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
        return cls(scale, vectors.T, np.sqrt(variances.clip(1e-16)))

    def _stretched(self, rows: Floats, power: int) -> Floats:
        return rows + (rows @ self.basis.T * (self.stretch**power - 1)) @ self.basis

    def offsets(self, white: Floats) -> Floats:
        return self._stretched(white, 1) * self.scale

    def whitened(self, offsets: Floats) -> Floats:
        return self._stretched(offsets / self.scale, -1)

    def forces(self, gradients: Floats) -> Floats:
        """Gradients with respect to the whitened coordinates."""
        return self._stretched(gradients * self.scale, 1)

    def gradients(self, forces: Floats) -> Floats:
        return self._stretched(forces, -1) / self.scale

    @property
    def log_volume(self) -> float:
        return np.log(self.scale).sum() + np.log(self.stretch).sum()


def most_directions(size: int) -> int:
    return size if size <= DENSE_SIZE else max(min(size, 64, 2**20 // size), 1)


@np.errstate(all="ignore")
def fisher_scale(offsets: Floats, slopes: Floats, otherwise: Floats) -> Floats:
    """From centred draws and gradients, one a row."""
    scale = ((offsets**2).sum(axis=-2) / (slopes**2).sum(axis=-2)) ** 0.25
    return np.where((scale > _SCALES[0]) & (scale < _SCALES[1]), scale, otherwise)


def estimated(offsets: Floats, slopes: Floats, previous: Metric, work: int | None) -> Metric:
    """From centred draws and gradients. `work` is a gradient's cost, or None for a diagonal."""
    scale = fisher_scale(offsets, slopes, previous.scale)
    (count, size), draws, scores = offsets.shape, offsets / scale, slopes * scale
    if work is None or size == 1 or not np.isfinite((draws**2).sum() + (scores**2).sum()):
        return Metric.diagonal(scale)
    if size <= DENSE_SIZE and count >= 2 * size + 4:
        basis, judged, least = _directions(draws, scores), slice(None), _WORTH_WHITENING
    elif count >= _FEWEST_TO_SPLIT:
        # Few draws for the size: find directions with some, and believe only what others confirm.
        found = min(count * 2 // 3, 4 * size if size <= 160 else 48)
        basis, judged = _directions(draws[:found], scores[:found]), slice(found, None)
        least = _WORTH_STRETCHING
    else:
        return Metric.diagonal(scale)
    stretch = fisher_scale(draws[judged] @ basis.T, scores[judged] @ basis.T, np.ones(len(basis)))
    kept = _worthwhile(2 * np.log(stretch), least, size, work)
    return Metric(scale, basis[kept], stretch[kept])


def _power(matrix: Floats, exponent: float) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    root = values.clip(_RIDGE**2 * values[-1] + 1e-300) ** exponent
    return vectors * root @ vectors.T, vectors / root @ vectors.T


def _directions(draws: Floats, scores: Floats) -> Floats:
    """The axes of the geometric mean of the draws' covariance and the scores' precision."""
    count, size = draws.shape
    span = None
    if size > 2 * count:
        span = np.linalg.qr(np.vstack([draws, scores]).T)[0]
        draws, scores = draws @ span, scores @ span
    ridge = np.eye(draws.shape[1]) * (_RIDGE if count > size else 1e-5) * count
    root, inverse_root = _power(scores.T @ scores + ridge, 0.5)
    middle, _ = _power(root @ (draws.T @ draws + ridge) @ root, 0.5)
    axes = np.linalg.eigh(inverse_root @ middle @ inverse_root)[1].T
    return axes if span is None else axes @ span.T


def _worthwhile(log_variances: Floats, least: float, size: int, work: int) -> Rows:
    """The directions whose saving in steps outweighs their cost in each step."""
    order = np.argsort(-abs(log_variances))[: most_directions(size)]
    order = order[abs(log_variances[order]) > least]
    if size <= DENSE_SIZE:
        return order  # a dense matrix costs the same at any rank
    left = np.append(log_variances[order], 0.0)[::-1]
    widest = np.maximum.accumulate(left)[::-1].clip(least)
    narrowest = np.minimum.accumulate(left)[::-1].clip(max=-least)
    costs = np.exp((widest - narrowest) / 2) * (work + size * (20 + np.arange(len(left))))
    return order[: np.argmin(costs)]
