"""Kernels of the squared distance s between rows, each column in units of its length scale."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, namespace
from tunbridge.gp.kernels.base import Basic, Jet, Start
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_TOUCHING = 1e-30  # keeps the slope of a square root finite


@dataclass(frozen=True, eq=False, repr=False)
class _Radial(Basic):
    length_scale: Any = None
    variance: Any = None

    learnable: ClassVar[tuple[str, ...]] = ("length_scale", "variance")

    @abstractmethod
    def _shape(self, xp: Namespace, s: Array) -> Array:
        """The correlation."""

    @abstractmethod
    def _decay(self, s: Floats) -> Floats:
        """The slope of the log correlation in s."""

    @abstractmethod
    def _bend(self, s: Floats) -> Floats:
        """The correlation's second derivative in s, over the correlation."""

    def _scaled(self, A: Array, B: Array) -> tuple[Array, Array, Array]:
        """Both sets of rows, centred so that nothing cancels, and their squared distances."""
        scale, centre = self._per_column("length_scale", A), B[:1].sum(axis=0)
        A, B = (A - centre) / scale, (B - centre) / scale
        xp = namespace(A, B)
        if A.shape[1] == 1:
            return A, B, (A - B.T) ** 2 + _TOUCHING
        left = xp.column_stack([-2 * A, (A**2).sum(axis=1), np.ones(len(A))])
        right = xp.column_stack([B, np.ones(len(B)), (B**2).sum(axis=1)])
        return A, B, xp.maximum(left @ right.T, _TOUCHING)

    def between(self, A: Array, B: Array) -> Array:
        s = self._scaled(self._own(A), self._own(B))[2]
        return self._value("variance") * self._shape(namespace(s, *vars(self).values()), s)

    def diagonal(self, A: Floats) -> Floats:
        return np.full(len(A), self._value("variance"))

    def _guesses(self, start: Start) -> dict[str, Any]:
        return {"length_scale": start.reach * start.usual_lengths(), "variance": start.variance}

    def _slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> dict[str, Floats]:
        A, B, s = self._scaled(A, B)
        weighted = self._shape(namespace(), s)
        weighted *= M
        found = self._other_slopes(s, weighted, v) | {"variance": weighted @ v}
        weighted *= self._decay(s)
        if A.shape[1] == 1:
            found["length_scale"] = -2 * (weighted * s) @ v
        else:
            sums = weighted @ (np.column_stack([B, B**2, np.ones(len(B))]) * v[:, None])
            firsts, seconds = np.split(sums[:, :-1], 2, axis=1)
            found["length_scale"] = -2 * (A**2 * sums[:, -1:] - 2 * A * firsts + seconds)
        return {name: self._value("variance") * slope for name, slope in found.items()}

    def _other_slopes(self, s: Floats, weighted: Floats, v: Floats) -> dict[str, Floats]:
        return {}

    def pulled_back(self, A: Floats, B: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """K on all columns, and a map from weights on its cells to their sum's slopes in `A`."""
        a, b, s = self._scaled(A, B)
        value = self.variance * self._shape(namespace(), s)

        def slopes(weights: Floats) -> Floats:
            rise = weights * value * self._decay(s)
            return 2 * (a * rise.sum(axis=1, keepdims=True) - rise @ b) / self.length_scale

        return value, slopes

    def _jet(self, A: Floats, B: Floats) -> Jet:
        precisions = np.ones(A.shape[1]) / self._per_column("length_scale", A) ** 2
        steps = A[:, None] - B
        s, rise = (steps**2) @ precisions + _TOUCHING, steps * (2 * precisions)
        value = self._value("variance") * self._shape(namespace(), s)
        first, second = (value * self._decay(s))[..., None], (value * self._bend(s))[..., None]

        def by_both() -> Floats:
            curved = (second * rise)[..., None] * rise[..., None, :]
            return -curved - 2 * first[..., None] * np.diag(precisions)

        return Jet(value, first * rise, -first * rise, by_both)


@dataclass(frozen=True, eq=False, repr=False)
class RBF(_Radial):
    """variance * exp(-s / 2): functions that are smooth without end.

    `length_scale` is one number for all columns or one for each. Left unset, each column learns
    its own.
    """

    def _shape(self, xp: Namespace, s: Array) -> Array:
        return xp.exp(-0.5 * s)

    def _decay(self, s: Floats) -> Floats:
        return np.array(-0.5)

    def _bend(self, s: Floats) -> Floats:
        return np.array(0.25)


@dataclass(frozen=True, eq=False, repr=False)
class Matern(_Radial):
    """As `RBF`, for functions with `nu` - 1/2 derivatives. `nu` is 0.5, 1.5 or 2.5."""

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}. For infinity, use RBF.")

    def _polynomial(self, r: Array) -> Array:
        return 1.0 if self.nu == 0.5 else 1 + r if self.nu == 1.5 else (r * (1 / 3) + 1) * r + 1

    def _shape(self, xp: Namespace, s: Array) -> Array:
        r = xp.sqrt(2 * self.nu * s)
        return self._polynomial(r) * xp.exp(-r)

    def _decay(self, s: Floats) -> Floats:
        r = np.sqrt(2 * self.nu * s)
        if self.nu == 0.5:
            return np.where(s > 1e-12, -0.5 / r, 0.0)  # rounding must not pass for a distance
        return (-1.5 if self.nu == 1.5 else -5 / 6 * (1 + r)) / self._polynomial(r)

    def _bend(self, s: Floats) -> Floats:
        if self.nu == 0.5:
            raise InputError("A Matern kernel with nu=0.5 has no derivatives to observe.")
        r = np.sqrt(2 * self.nu * s)
        return (2.25 / r if self.nu == 1.5 else 25 / 12) / self._polynomial(r)


@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(_Radial):
    """variance * (1 + s / (2 alpha)) ** -alpha: a mixture of `RBF` at many length scales."""

    alpha: Any = None

    learnable = ("length_scale", "variance", "alpha")

    def _guesses(self, start: Start) -> dict[str, Any]:
        return super()._guesses(start) | {"alpha": 1.0}

    def _shape(self, xp: Namespace, s: Array) -> Array:
        alpha = self._value("alpha")
        return xp.exp(-alpha * xp.log1p(s * (0.5 / alpha)))

    def _decay(self, s: Floats) -> Floats:
        return -1 / (2 + s / self._value("alpha"))

    def _bend(self, s: Floats) -> Floats:
        return (1 + 1 / self._value("alpha")) * self._decay(s) ** 2

    def _other_slopes(self, s: Floats, weighted: Floats, v: Floats) -> dict[str, Floats]:
        alpha = self._value("alpha")
        return {"alpha": (weighted * (-s * self._decay(s) - alpha * np.log1p(s / (2 * alpha)))) @ v}
