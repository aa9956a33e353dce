"""Hamiltonian dynamics in whitened coordinates, for the compiled samplers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from tunbridge.dist.arrays import Array

DIVERGENT = 1000.0  # the rise in energy that ends a trajectory
_JUMP = 6.0  # the change in energy at which a step is split


class Point(NamedTuple):
    position: Array
    force: Array
    """The gradient of the log density in whitened coordinates."""
    log_density: Array


class Outcome(NamedTuple):
    acceptance_rate: Array
    n_steps: Array
    tree_depth: Array
    diverging: Array


class Dynamics(NamedTuple):
    log_density: Callable[[Array], Array]
    velocity: Callable[[Array], Array]
    force: Callable[[Array], Array]
    most_halvings: Array

    def leapfrog(self, start: Point, momentum: Array, step: Array) -> tuple[Point, Array]:
        momentum += step / 2 * start.force
        position = start.position + step * self.velocity(momentum)
        log_density, gradient = jax.value_and_grad(self.log_density)(position)
        force = self.force(gradient)
        return Point(position, force, log_density), momentum + step / 2 * force

    def advance(self, start: Point, momentum: Array, step: Array) -> "Leap":
        """One step, split into 2, 4, ... leapfrogs where the energy would otherwise jump.

        This is the local rule of WALNUTS. A split step is usable only if the way back would be
        split no more coarsely, so that is tried as well. One loop makes every attempt, so that the
        gradient compiles once.
        """

        def attempt(state: _Attempt) -> _Attempt:
            is_back, halvings = state.is_back, state.halvings
            count = lax.shift_left(1, halvings)
            piece = lax.select(is_back, -step, step) / count
            origin = state.end
            end = lax.fori_loop(0, count, lambda _, at: self.leapfrog(at[0], at[1], piece), origin)
            is_smooth = (abs(energy(*end) - energy(*origin)) < _JUMP) | (step == 0)
            is_found = ~is_back & (is_smooth | (halvings >= self.most_halvings))
            goes_back = is_back | is_found
            return _Attempt(
                end=chosen(is_found, end, origin),
                halvings=halvings + lax.select(goes_back, -1, 1),
                is_back=goes_back,
                is_barred=(is_back & is_smooth) | (is_found & ~is_smooth & (halvings > 0)),
                is_smooth=is_smooth,
                n_steps=state.n_steps + count,
            )

        last = lax.while_loop(
            lambda state: (state.halvings >= 0) & ~state.is_barred,
            attempt,
            _Attempt((start, momentum), 0, False, False, False, 0),
        )
        return Leap(
            last.end[0], last.end[1], last.n_steps, last.is_barred, last.is_barred & ~last.is_smooth
        )


class _Attempt(NamedTuple):
    end: tuple[Point, Array]
    """The start, until a split is found."""
    halvings: Array
    is_back: Array
    is_barred: Array
    is_smooth: Array
    n_steps: Array


class Leap(NamedTuple):
    point: Point
    momentum: Array
    n_steps: Array
    is_barred: Array
    """Whether the step cannot be used: it has no way back, or no split tames it."""
    is_untamed: Array


def energy(point: Point, momentum: Array) -> Array:
    return 0.5 * (momentum * momentum).sum() - point.log_density


def weight_of(drop: Array, point: Point) -> Array:
    """The weight of a point from the drop in energy on reaching it; 0 if it is not finite."""
    is_usable = (drop > -DIVERGENT) & (point.log_density < np.inf)
    return lax.select(is_usable, lax.exp(lax.min(drop, 300.0)), 0.0)


def uniform(seed: Array) -> tuple[Array, Array]:
    """The next seed and a uniform number, from the high bits of Knuth's 64-bit congruence.

    NumPy supplies a new seed for every transition, so a stream lasts at most one trajectory.
    """
    seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return seed, (seed >> np.uint64(11)).astype(float) * 2.0**-53


def chosen(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: lax.select(condition, a, b), yes, no)


def row_of(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(array: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)
