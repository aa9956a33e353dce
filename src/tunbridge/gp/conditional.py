"""A Gaussian process given its observations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf, dpotri

from tunbridge.gp.kernels import Kernel
from tunbridge.gp.observations import Observations, row_blocks
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel, spans

_JITTERS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4)  # shares of each variance
_CELLS_A_SOLVE = 2**23


@dataclass(frozen=True, eq=False)
class Conditional:
    kernel: Kernel
    mean: float
    noise: float
    seen: Observations

    def __getstate__(self) -> dict[str, Any]:
        """Without the factor, which is the square of the rest in size."""
        return {"kernel": self.kernel, "mean": self.mean, "noise": self.noise, "seen": self.seen}

    @cached_property
    def factor(self) -> Floats:
        """U with U.T @ U the covariance of the observations. It is given what jitter it needs."""
        noises = self.noise * self.seen.noise_shares() + self.seen.noise_shares(known=True)
        for jitter in _JITTERS:
            gram = self.seen.gram(self.kernel)
            diagonal = np.einsum("ii->i", gram)
            least = 1e-13 * diagonal + jitter * (diagonal + diagonal.mean() * (diagonal == 0))
            diagonal += np.maximum(noises, least)
            factor, failed = dpotrf(gram.T, overwrite_a=True, clean=False)
            if not failed and np.isfinite(np.diag(factor)).all():
                return factor
        raise InputError(
            "The kernel gives no valid covariance on these rows. Check its parameters."
        )

    def whitened(self, vectors: Floats) -> Floats:
        return solve_triangular(self.factor, vectors, trans="T", check_finite=False)

    @cached_property
    def weights(self) -> Floats:
        return cho_solve((self.factor, False), self.seen.misses(self.mean), check_finite=False)

    @cached_property
    def log_evidence(self) -> float:
        misfit = self.seen.misses(self.mean) @ self.weights
        volume = np.log(np.diag(self.factor)).sum() + self.seen.size * np.log(2 * np.pi) / 2
        return float(-misfit / 2 - volume)

    def slope_and_information(self) -> tuple[Floats, Floats]:
        """Of the log evidence, in the kernel's logs and the log noise. It spends the factor.

        The information is the mean of the observed and the expected, which needs no product of two
        large matrices.
        """
        seen, weights, noises = self.seen, self.weights, self.noise * self.seen.noise_shares()

        def information_from(pulls: Floats) -> Floats:
            white = self.whitened(np.column_stack([pulls, noises * weights]))
            return white.T @ white / 2

        if seen.gradients is None:
            information = information_from(seen.pulls(self.kernel, weights))
            inverse = dpotri(self.factor, overwrite_c=True)[0].T
            traces = seen.traces(self.kernel, inverse, weights)
        else:
            inverse = dpotri(self.factor)[0].T
            pulls, traces = seen.by_differences(self.kernel, inverse, weights)
            information = information_from(pulls)
        del vars(self)["factor"]
        return np.append(traces, noises @ (weights**2 - np.diag(inverse))) / 2, information

    def _blocks(self, rows: Floats) -> list[slice]:
        depth = 1 if self.seen.gradients is None else rows.shape[1]
        return row_blocks(len(rows), len(self.seen.y) * depth)

    def covariances(self, rows: Floats) -> Floats:
        each = in_parallel(
            lambda r: self.seen.covariances(self.kernel, rows[r]), self._blocks(rows)
        )
        return np.vstack(each)

    def means(self, rows: Floats) -> Floats:
        weights = self.weights

        def of_block(own: slice) -> Floats:
            return self.seen.covariances(self.kernel, rows[own]) @ weights

        return self.mean + np.concatenate(in_parallel(of_block, self._blocks(rows)))

    def moments(self, rows: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the function at each row."""
        means, variances = np.empty(len(rows)), self.kernel.diagonal(rows)
        for own in spans(len(rows), max(_CELLS_A_SOLVE // self.seen.size, 64)):
            covariances = self.covariances(rows[own])
            means[own], white = self.mean + covariances @ self.weights, self.whitened(covariances.T)
            explained = np.einsum("ij,ij->j", white, white)
            variances[own] = np.maximum(variances[own] - explained, 1e-14 * variances[own])
        return means, variances

    def joint(self, rows: Floats) -> tuple[Floats, Floats]:
        covariances = self.covariances(rows)
        white = self.whitened(covariances.T)
        prior = self.kernel.between(rows, rows)
        return self.mean + covariances @ self.weights, prior - white.T @ white

    def gradients(self, rows: Floats) -> Floats:
        """Of the mean, rows by columns."""
        weights, blocks = self.weights, row_blocks(len(rows), self.seen.size * rows.shape[1])

        def of_block(own: slice) -> Floats:
            return self.seen.gradient_covariances(self.kernel, rows[own]) @ weights

        return np.vstack(in_parallel(of_block, blocks))
