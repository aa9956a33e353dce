"""A target's log density and gradient at many positions at once."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.programs.row_wise import RowWise
from tunbridge.programs.target import Target
from tunbridge.runtime.kernel import Floats

_PARTS = ("total", "prior", "jacobian")


class Evaluator:
    """Of the sum of the target's `total`, `prior` and `jacobian`, each with a weight."""

    def __init__(self, target: Target, most: int, weights: tuple[float, ...] = (1, 0, 0)) -> None:
        self.target, self.weights = target, np.array(weights, float)
        self._row_wise = RowWise(
            target.density, np.zeros(target.size), *self._shared(), most=most, build=_weighted
        )

    def _shared(self) -> tuple[Array, ...]:
        return self.target.centring, self.target.rows, self.weights

    def parts(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        """The values, the gradients, and the log likelihood. What is not finite is impossible."""
        (values, likelihood), gradients = self._row_wise(len(positions), positions, *self._shared())
        is_finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return (
            np.where(is_finite, values, -np.inf),
            np.where(is_finite[:, None], gradients, 0.0),
            np.where(np.isfinite(likelihood), likelihood, -np.inf),
        )

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        return self.parts(positions)[:2]


def _weighted(
    density: Callable[..., Any], position: Array, centring: Array, rows: Array, weights: Array
) -> Any:
    def value(position: Array) -> tuple[Array, Array]:
        parts = density(position, centring, rows)
        total = sum(weight * parts[name] for weight, name in zip(weights, _PARTS, strict=True))
        return total, parts["total"] - parts["prior"]

    return jax.value_and_grad(value, has_aux=True)(position)
