"""The kernel of Bayesian linear regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.gp.kernels.base import Basic, Jet, Start
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Basic):
    """variance times the dot product of two rows, less `centre`, in units of `length_scale`.

    In a fit, `centre` is the rows' mean unless it is set; elsewhere it is 0.
    """

    length_scale: Any = None
    variance: Any = None
    centre: Any = None

    learnable = ("length_scale", "variance")

    def _scaled(self, rows: Array) -> Array:
        centre = 0.0 if self.centre is None else self._per_column("centre", rows)
        return (rows - centre) / self._per_column("length_scale", rows)

    def between(self, A: Array, B: Array) -> Array:
        return self._value("variance") * self._scaled(self._own(A)) @ self._scaled(self._own(B)).T

    def diagonal(self, A: Floats) -> Floats:
        return self._value("variance") * (self._scaled(self._own(A)) ** 2).sum(axis=1)

    def _guesses(self, start: Start) -> dict[str, Any]:
        return {
            "length_scale": start.usual_lengths(),
            "variance": start.variance,
            "centre": start.X.mean(axis=0),
        }

    def _slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> dict[str, Floats]:
        weighted = np.broadcast_to(M, (len(A), len(B))) @ (self._scaled(B) * v[:, None])
        by_column = self._value("variance") * self._scaled(A) * weighted
        return {"length_scale": -2 * by_column, "variance": by_column}

    def _jet(self, A: Floats, B: Floats) -> Jet:
        (a, b), shape = map(self._scaled, (A, B)), (len(A), len(B), A.shape[1])
        inverse = np.ones(shape[2]) / self._value("length_scale")
        gain = self._value("variance") * inverse
        return Jet(
            self._value("variance") * a @ b.T,
            np.broadcast_to(gain * b, shape),
            np.broadcast_to(gain * a[:, None], shape),
            lambda: np.broadcast_to(np.diag(gain * inverse), (*shape, shape[2])),
        )
