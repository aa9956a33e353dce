"""The kernel of functions that repeat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.signal import lombscargle

from tunbridge.dist.arrays import Array, namespace
from tunbridge.gp.kernels.base import Basic, Jet, Start
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_MOST_ROWS_SEARCHED = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Periodic(Basic):
    """variance * exp(-2 sin²(pi distance / period) / length_scale²), multiplied over columns.

    A `period` that is not set starts at the peak of the periodogram.
    """

    period: Any = None
    length_scale: Any = None
    variance: Any = None

    learnable = ("period", "length_scale", "variance")

    def _angles(self, A: Array, B: Array) -> tuple[Array, Array]:
        centre, rate = B[:1].sum(axis=0), 2 * np.pi / self._value("period")
        return (A - centre) * rate, (B - centre) * rate

    def _exponent(self, a: Array, b: Array) -> Array:
        if np.ndim(self._value("length_scale")):
            raise InputError("A Periodic kernel has one length_scale for all its columns.")
        xp = namespace(a, b)
        cosines = xp.hstack([xp.cos(a), xp.sin(a)]) @ xp.hstack([xp.cos(b), xp.sin(b)]).T
        return (cosines - a.shape[1]) / self._value("length_scale") ** 2

    def between(self, A: Array, B: Array) -> Array:
        exponent = self._exponent(*self._angles(self._own(A), self._own(B)))
        return self._value("variance") * namespace(exponent).exp(exponent)

    def diagonal(self, A: Floats) -> Floats:
        return np.full(len(A), self._value("variance"))

    def _guesses(self, start: Start) -> dict[str, Any]:
        period = self.period or _strongest_period(start.X, start.y)
        return {"period": period, "length_scale": 1.0, "variance": start.variance}

    def _slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> dict[str, Floats]:
        a, b = self._angles(A, B)
        exponent = self._exponent(a, b)
        weighted = self._value("variance") * np.exp(exponent) * M
        # The sum of (a - b) sin(a - b), with both differences multiplied out.
        left = np.hstack([a * np.sin(a), -a * np.cos(a), -np.sin(a), np.cos(a)])
        right = np.hstack([np.cos(b), np.sin(b), b * np.cos(b), b * np.sin(b)])
        by_period = (left * (weighted @ (right * v[:, None]))).sum(axis=1)
        return {
            "period": by_period / self._value("length_scale") ** 2,
            "length_scale": -2 * (weighted * exponent) @ v,
            "variance": weighted @ v,
        }

    def _jet(self, A: Floats, B: Floats) -> Jet:
        (a, b), rate = self._angles(A, B), 2 * np.pi / self._value("period")
        value = (self._value("variance") * np.exp(self._exponent(a, b)))[..., None]
        apart, sharpness = a[:, None] - b, rate / self._value("length_scale") ** 2
        rise = -sharpness * np.sin(apart)

        def by_both() -> Floats:
            own = (rate * sharpness * np.cos(apart))[..., None] * np.eye(A.shape[1])
            return value[..., None] * (own - rise[..., :, None] * rise[..., None, :])

        return Jet(value[..., 0], value * rise, -value * rise, by_both)


def _strongest_period(X: Floats, y: Floats) -> float:
    if X.shape[1] != 1:
        raise InputError("A Periodic kernel needs a period, or else columns= with one column.")
    rows = np.argsort(X[:, 0], kind="stable")[:_MOST_ROWS_SEARCHED]
    x, y, steps = X[rows, 0] - X[rows[0], 0], y[rows], np.diff(np.unique(X[rows]))
    if len(steps) < 4 or not y.std():
        return float(x[-1]) or 1.0
    ripples = y - np.polynomial.Polynomial.fit(x, y, 1 if len(steps) < 30 else 2)(x)
    highest = min(0.5 / np.median(steps), len(x) / x[-1])
    frequencies = np.arange(1.5, max(highest * x[-1], 2), 0.125) / x[-1]
    return float(1 / frequencies[lombscargle(x, ripples, 2 * np.pi * frequencies).argmax()])
