"""L-BFGS that keeps its path: each iterate carries the curvature that Pathfinder turns Gaussian."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tunbridge.inference.metric import Metric
from tunbridge.runtime.kernel import Floats

_FLAT = 1e-10  # the rise still on offer, in nats, at which to stop
_NEARLY_FLAT = 1e-3
_MOST_TRIALS = 80


class Iterate(NamedTuple):
    position: Floats
    value: float
    gradient: Floats
    diagonal: Floats
    """The inverse curvature, before the pairs correct it."""
    pairs: tuple[tuple[Floats, Floats], ...]
    """Recent steps, each with the fall in the gradient along it."""

    def newton_step(self) -> Floats:
        step, shares = self.gradient.copy(), []
        for move, fall in reversed(self.pairs):
            shares.append(move @ step / (move @ fall))
            step -= shares[-1] * fall
        step *= self.diagonal
        for (move, fall), share in zip(self.pairs, reversed(shares), strict=True):
            step += (share - fall @ step / (move @ fall)) * move
        return step

    @property
    def has_converged(self) -> bool:
        return bool(self.gradient @ self.newton_step() < _NEARLY_FLAT)

    def metric(self) -> Metric:
        """The root of the inverse curvature."""
        scale = np.sqrt(self.diagonal)
        pairs = [(move / scale, fall * scale) for move, fall in self.pairs]
        if not pairs:
            return Metric.diagonal(scale)
        span = np.linalg.qr(np.concatenate(pairs).T)[0]
        inverse = np.eye(span.shape[1])
        for move, fall in np.array(pairs) @ span:
            projector = np.eye(len(move)) - np.outer(move, fall) / (move @ fall)
            inverse = projector @ inverse @ projector.T + np.outer(move, move) / (move @ fall)
        variances, vectors = np.linalg.eigh(inverse)
        return Metric(scale, (span @ vectors).T, np.sqrt(variances.clip(1e-16)))


def ascend(
    evaluate: Callable[[Floats], tuple[float, Floats]], start: Floats, history: int, most: int
) -> Iterator[Iterate]:
    value, gradient = evaluate(start)
    at = Iterate(start, value, gradient, 1 / np.maximum(abs(gradient), 1.0), ())
    yield at
    for _ in range(most):
        with np.errstate(all="ignore"):
            direction = at.newton_step()
            found = _along(evaluate, at, direction)
            if found is None:
                return
            at = _updated(at, *found, history)
            is_flat = at.gradient @ at.newton_step() < _FLAT and len(at.pairs) > 1
        yield at
        if is_flat:
            return


def _along(
    evaluate: Callable[[Floats], tuple[float, Floats]], at: Iterate, direction: Floats
) -> tuple[Floats, float, Floats] | None:
    """A point that meets the weak Wolfe conditions, by doubling and bisection; or the best seen."""
    slope, low, high, length, best = at.gradient @ direction, 0.0, np.inf, 1.0, None
    for _ in range(_MOST_TRIALS if slope > 0 else 0):
        position = at.position + length * direction
        value, gradient = evaluate(position)
        if not value > at.value + 1e-4 * length * slope:
            high = length
        else:
            low, best = length, (position, value, gradient)
            if gradient @ direction < 0.9 * slope:
                break
        length = 4 * length if high == np.inf else (low + high) / 2
    return best


def _updated(
    at: Iterate, position: Floats, value: float, gradient: Floats, history: int
) -> Iterate:
    move, fall = position - at.position, at.gradient - gradient
    curvature, weighted = move @ fall, fall @ (at.diagonal * fall)
    # Gilbert and Lemaréchal's update of the diagonal, which frees the method of units.
    used = move**2 / at.diagonal
    diagonal = curvature / (weighted / at.diagonal * (1 - used / used.sum()) + fall**2)
    if not (curvature > 0 and np.all((diagonal > 0) & (diagonal < np.inf))):
        return at._replace(position=position, value=value, gradient=gradient)
    return Iterate(position, value, gradient, diagonal, (*at.pairs, (move, fall))[-history:])
