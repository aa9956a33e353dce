"""Jeffreys' prior: the root of the determinant of the expected Fisher information."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.interpolate import CubicSpline

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace, as_floats, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.support import Support
from tunbridge.objective.likelihoods import (
    Likelihood,
    bound,
    distribution_at,
    inner_point,
    of_one_argument,
)
from tunbridge.objective.tabulated import Tabulated
from tunbridge.programs.transforms import Box, transform_for
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

_POINTS, _VANISHED = 1201, 1e-4
_REFINEMENTS, _SPLIT, _COARSE = 6, 16, 0.03  # a cell with that share of the mass is split
_LOG_REACH, _PLAIN_REACH = 30.0, 1e8  # how far unconstrained values go, with bounds and without


def jeffreys_prior(
    likelihood: Callable[..., Distribution],
    low: Any = None,
    high: Any = None,
    *,
    size: int | None = None,
) -> "Jeffreys":
    """The prior that is the same under any change of parameters.

    `likelihood(theta)` returns the distribution of the data; a batch stands for independent rows.
    `theta` is a number or a vector, whose `size` and bounds are found by trial unless given.
    """
    import jax

    function, count = of_one_argument(likelihood)
    size = count if size is None else whole_number("size", size)
    with jax.enable_x64(), jax.core.eval_context():
        point = inner_point(function, size, low, high)
        prior = Jeffreys(
            function, point, bound(function, point, -1, low), bound(function, point, 1, high)
        )
        try:
            prior.require_regular()
        except jax.errors.JAXTypeError as error:
            raise InputError(
                "The likelihood cannot be differentiated. Use NumPy's functions, such as np.exp "
                "and np.where, in place of math, float() and if."
            ) from error
        return prior if point.ndim else replace(prior, table=prior.tabulated())


@dataclass(frozen=True, eq=False)
class Jeffreys(Distribution):
    """It is normalised, and can be drawn from, if it is of one number and has a finite integral."""

    likelihood: Likelihood
    example: Floats
    low: Floats
    high: Floats
    table: Tabulated | None = None  # of the unconstrained value

    domains: ClassVar = {}

    @property
    def support(self) -> Support:
        entries = support.between(support.real, self.low, self.high)
        return support.vector_of(entries) if self.event_shape else entries

    @property
    def event_shape(self) -> Shape:
        return self.example.shape

    @property
    def is_normalised(self) -> bool:
        return self.table is not None

    def information(self, theta: Array) -> Array:
        """The expected Fisher information, as a matrix on the last two axes."""
        import jax

        leading = np.shape(theta)[: np.ndim(theta) - self.example.ndim]
        rows = as_floats(theta).reshape(-1, *self.event_shape)
        with jax.enable_x64():
            if is_jax(rows):
                found = self._of_rows(rows)
            else:
                with jax.core.eval_context():
                    found = np.asarray(jax.jit(self._of_rows)(rows))
        return found.reshape(*leading, *found.shape[1:])

    @cached_property
    def _of_rows(self) -> Callable[[Array], Array]:
        """One function for the prior's lifetime, so that JAX compiles it once for each shape."""
        import jax

        from tunbridge.objective.information import information

        return jax.vmap(lambda theta: information(self.likelihood, theta, self.example[()]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "_of_rows"}

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        matrix = self.information(value)
        log = xp.linalg.slogdet(matrix)[1] if self.event_shape else xp.log(matrix[..., 0, 0])
        return log / 2 - (self.table.log_total if self.table else 0.0)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        if self.table is None:
            raise self._lacks("draws here, because it is improper or of several numbers")
        return self._box.forward(self.table.sample(size, rng))[0]

    @property
    def _box(self) -> Any:
        return transform_for(self.support)

    def require_regular(self) -> None:
        shifts = np.linspace(0.001, 0.002, self.example.size).reshape(self.event_shape)
        free = self._box.inverse(self.example) + shifts
        nearby = self._box.forward(free)[0]
        first, second = (self.likelihood(own[()]).support.limits for own in (self.example, nearby))
        if not all(map(np.array_equal, first, second)):
            raise InputError(
                "The support depends on the parameter, so there is no Fisher information. "
                "Use reference_prior."
            )
        # With predictors in large units, only small coefficients leave any outcome in doubt.
        points = (self._box.forward(free * scale)[0] for scale in (1, 1e-3, 1e-6))
        valid = (own for own in points if distribution_at(self.likelihood, own) is not None)
        if all(_is_singular(self.information(own)) for own in valid):
            raise InputError(
                "The Fisher information is singular, so the data cannot tell the parameters apart. "
                "If theta is a vector, give its size=."
            )

    def tabulated(self) -> Tabulated | None:
        """The density of the unconstrained value, if it dies away at both ends."""
        reach = np.arcsinh(_PLAIN_REACH if self._box == Box() else _LOG_REACH)
        free = np.sinh(np.linspace(-reach, reach, _POINTS))
        for _ in range(_REFINEMENTS):
            values, log_slopes = self._box.forward(grid := free)
            logs = self.log_prob(values) + log_slopes
            if not (known := np.isfinite(logs)).any():
                return None
            masses = (logs + np.log(np.hypot(1, free)))[known]
            endless = masses[[0, -1]].max() > masses.max() + np.log(_VANISHED)
            if endless and known.sum() >= 10:
                return None
            # A peak that is narrow, or far from zero, falls between the first points.
            heights = np.exp(np.where(known, logs - logs[known].max(), -np.inf))
            cells = np.maximum(heights[:-1], heights[1:]) * np.diff(free)
            if not len(coarse := np.flatnonzero(cells > _COARSE * cells.sum())):
                break
            first, last = max(coarse[0] - 1, 0), min(coarse[-1] + 2, len(free) - 1)
            places = np.arange(first * _SPLIT, last * _SPLIT) / _SPLIT
            free = np.union1d(free, np.interp(places, np.arange(len(free)), free))
        if endless:
            return None
        fine = np.interp(np.arange(8 * known.sum() - 7) / 8, np.arange(known.sum()), grid[known])
        return Tabulated(fine, CubicSpline(grid[known], logs[known])(fine))


def _is_singular(matrix: Floats) -> bool:
    spread = np.sqrt(matrix.diagonal())
    return bool(
        not (spread > 0).all() or np.linalg.eigvalsh(matrix / spread / spread[:, None])[0] < 1e-13
    )
