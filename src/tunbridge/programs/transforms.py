"""Maps from unconstrained numbers onto each form of support."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Shape
from tunbridge.dist.support import Support


class Transform(ABC):
    def free_shape(self, shape: Shape) -> Shape:
        return shape

    @abstractmethod
    def forward(self, free: Array) -> tuple[Array, Array]:
        """The value, and the log Jacobian of each event (for a box, of each cell)."""

    @abstractmethod
    def inverse(self, value: Array) -> Array: ...


def transform_for(support: Support) -> Transform | None:
    low, high = _bound(support.low), _bound(support.high)
    match support.form:
        case "box":
            return Box(low, high)
        case "ordered":
            return Rising(Box(_outermost(xp.min, low), _outermost(xp.max, high)))
        case "simplex":
            return Simplex()
        case "correlation factor":
            return CorrelationFactor()
        case "correlation":
            return Correlation()
        case "positive definite":
            return PositiveDefinite()
    return None


def _bound(bound: Array) -> Array:
    return None if bound is None or (not is_jax(bound) and np.isinf(bound).all()) else bound


def _outermost(extreme: Array, bound: Array) -> Array:
    return bound if np.ndim(bound) == 0 else _bound(extreme(bound, axis=-1, keepdims=True))


def _log_sigmoid(x: Array) -> Array:
    return -xp.logaddexp(0.0, -x)


@dataclass(frozen=True)
class Box(Transform):
    low: Array = None
    high: Array = None

    def forward(self, free: Array) -> tuple[Array, Array]:
        if cases := self._cases():
            values, terms = zip(*(box.forward(free) for _, box in cases), strict=True)
            where = [applies for applies, _ in cases]
            return xp.select(where, values), xp.select(where, terms)
        if self.low is None and self.high is None:
            return free, np.zeros(())
        if self.high is None:
            return self.low + xp.exp(free), free
        if self.low is None:
            return self.high - xp.exp(-free), -free
        width, log_share = self.high - self.low, _log_sigmoid(free)
        return self.low + width * xp.exp(log_share), xp.log(width) + 2 * log_share - free

    def inverse(self, value: Array) -> Array:
        if cases := self._cases():
            with np.errstate(invalid="ignore"):
                return xp.select([at for at, _ in cases], [box.inverse(value) for _, box in cases])
        if self.low is None and self.high is None:
            return value
        tiny = 1e-300  # a draw can round onto its bound
        above = 0.0 if self.low is None else xp.log(value - self.low + tiny)
        below = 0.0 if self.high is None else xp.log(self.high - value + tiny)
        return above - below

    def _cases(self) -> list[tuple[Array, "Box"]]:
        """Where only some cells are unbounded: each kind of cell, with a box that is finite."""
        known = [b for b in (self.low, self.high) if b is not None and not is_jax(b)]
        if all(np.isfinite(bound).all() for bound in known):
            return []
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        has_low, has_high = xp.isfinite(low), xp.isfinite(high)
        low = xp.where(has_low, low, xp.where(has_high, high, 1.0) - 1)
        high = xp.where(has_high, high, low + 1)
        return [
            (has_low & has_high, Box(low, high)),
            (has_low, Box(low)),
            (has_high, Box(None, high)),
            (~has_low, Box()),
        ]


@dataclass(frozen=True)
class Rising(Transform):
    """A first entry and the logs of the gaps, squeezed into a box."""

    box: Box

    def forward(self, free: Array) -> tuple[Array, Array]:
        steps = xp.concatenate([free[..., :1], xp.exp(free[..., 1:])], axis=-1)
        value, terms = self.box.forward(xp.cumsum(steps, axis=-1))
        return value, free[..., 1:].sum(-1) + xp.broadcast_to(terms, free.shape).sum(-1)

    def inverse(self, value: Array) -> Array:
        rising = self.box.inverse(value)
        return xp.concatenate([rising[..., :1], xp.log(xp.diff(rising, axis=-1))], axis=-1)


class Simplex(Transform):
    """Stick breaking, under which the coordinates of a Dirichlet are independent."""

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)

    def forward(self, free: Array) -> tuple[Array, Array]:
        odds = free - np.log(np.arange(free.shape[-1], 0, -1))
        taken, zero = _log_sigmoid(odds), np.zeros((*free.shape[:-1], 1))
        left = xp.concatenate([zero, xp.cumsum(taken - odds, axis=-1)], axis=-1)
        logs = left + xp.concatenate([taken, zero], axis=-1)
        return xp.exp(logs), logs.sum(-1)

    def inverse(self, value: Array) -> Array:
        later = xp.cumsum(value[..., :0:-1], axis=-1)[..., ::-1]
        return xp.log(value[..., :-1] / later * np.arange(later.shape[-1], 0, -1))


def _triangle(entries: Array, offset: int) -> Array:
    """A matrix with these entries, row by row, on and below the diagonal at `offset`."""
    size = (math.isqrt(8 * entries.shape[-1] + 1) - 1) // 2 - offset
    rows, start = [], 0
    for count in range(1 + offset, size + 1 + offset):
        zeros = np.zeros((*entries.shape[:-1], size - count))
        rows.append(xp.concatenate([entries[..., start : start + count], zeros], axis=-1))
        start += count
    return xp.stack(rows, axis=-2)


def _entries(matrix: Array, offset: int) -> Array:
    return matrix[(..., *np.tril_indices(matrix.shape[-1], offset))]


def _squared(factor: Array) -> Array:
    return factor @ xp.swapaxes(factor, -1, -2)


class CorrelationFactor(Transform):
    """The Cholesky factor of a correlation matrix, from its partial correlations."""

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], math.comb(shape[-1], 2))

    def forward(self, free: Array) -> tuple[Array, Array]:
        angles = _triangle(free, -1)
        size = angles.shape[-1]
        log_cosines = math.log(2) - xp.logaddexp(angles, -angles)
        log_left = xp.cumsum(log_cosines, axis=-1) - log_cosines
        factor = (xp.tanh(angles) + np.eye(size)) * xp.exp(log_left)
        return factor, (2 * log_cosines + log_left * np.tri(size, k=-1)).sum((-2, -1))

    def inverse(self, value: Array) -> Array:
        left = xp.cumsum(value[..., ::-1] ** 2, axis=-1)[..., ::-1]
        return xp.arctanh(_entries(value, -1) / xp.sqrt(_entries(left, -1)))


class Correlation(CorrelationFactor):
    def forward(self, free: Array) -> tuple[Array, Array]:
        factor, terms = super().forward(free)
        size = factor.shape[-1]
        log_diagonal = xp.log((factor * np.eye(size)).sum(-1))
        return _squared(factor), terms + (log_diagonal * np.arange(size)[::-1]).sum(-1)

    def inverse(self, value: Array) -> Array:
        return super().inverse(xp.linalg.cholesky(value))


class PositiveDefinite(Transform):
    """A Cholesky factor, as the log of its diagonal and each row's ratios to that.

    Ratios, so that the coordinates do not depend on the units of the matrix.
    """

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], math.comb(shape[-1] + 1, 2))

    def forward(self, free: Array) -> tuple[Array, Array]:
        lower = _triangle(free, 0)
        size = lower.shape[-1]
        log_diagonal = (lower * np.eye(size)).sum(-1)
        factor = (lower * np.tri(size, k=-1) + np.eye(size)) * xp.exp(log_diagonal)[..., None]
        return _squared(factor), size * math.log(2) + (size + 1) * log_diagonal.sum(-1)

    def inverse(self, value: Array) -> Array:
        factor, eye = xp.linalg.cholesky(value), np.eye(value.shape[-1])
        diagonal = (factor * eye).sum(-1, keepdims=True)
        return _entries(xp.where(eye == 1, xp.log(diagonal), factor / diagonal), 0)
