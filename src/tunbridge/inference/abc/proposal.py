"""Where to simulate next: a Gaussian about each of some particles, shaped like its neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from tunbridge.inference.weights import effective_count, resampled
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import spans

_CENTRES, _WIDE = 100, 10  # the wide ones span the whole population, and guard the tails
_NEIGHBOURS = 0.2
_ROWS_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Proposal:
    centres: Floats
    roots: Floats  # of each covariance

    @classmethod
    def around(cls, free: Floats, log_weights: Floats, rng: np.random.Generator) -> Self | None:
        """None if there are too few particles to show a shape."""
        n, width = free.shape
        if not width or n <= 2 * width + 5 or effective_count(log_weights) <= width + 2:
            return None
        weights = softmax(log_weights)
        offsets = free - weights @ free
        spread = np.sqrt(weights @ offsets**2) + 1e-14 * np.abs(free).max(axis=0) + 1e-300
        scaled = offsets / spread
        root = np.linalg.cholesky((weights * scaled.T) @ scaled + 1e-12 * np.eye(width))
        white = np.linalg.solve(root, scaled.T).T

        chosen = resampled(log_weights, _CENTRES, rng)
        gaps = (white**2).sum(axis=1) - 2 * white[chosen] @ white.T
        count = min(max(int(_NEIGHBOURS * n), 10 * width), n)
        near = white[np.argpartition(gaps, count - 1)[:, :count]] - white[chosen, None]
        covariances = near.transpose(0, 2, 1) @ near / count + 1e-6 * np.eye(width)
        covariances[:_WIDE] = 2 * np.eye(width)
        return cls(free[chosen], spread[:, None] * root @ np.linalg.cholesky(covariances))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        chosen = rng.integers(_CENTRES, size=n)
        white = rng.standard_normal((n, self.roots.shape[1]))
        return self.centres[chosen] + np.einsum("nij,nj->ni", self.roots[chosen], white)

    def log_density(self, free: Floats) -> Floats:
        n_centres, width = self.centres.shape
        origin, inverses = self.centres[0], np.linalg.inv(self.roots)
        shifts = np.einsum("kij,kj->ki", inverses, self.centres - origin).ravel()
        heights = -np.log(self.roots.diagonal(axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(axis=1)
        found = np.empty(len(free))
        for rows in spans(len(free), _ROWS_AT_ONCE):
            white = inverses.reshape(-1, width) @ (free[rows] - origin).T - shifts[:, None]
            white = white.reshape(n_centres, width, -1)
            logs = heights[:, None] - 0.5 * np.einsum("kin,kin->kn", white, white)
            top = logs.max(axis=0)
            found[rows] = top + np.log(np.exp((logs - top).clip(-700)).mean(axis=0))
        return found
