"""A block of Hamiltonian transitions, compiled as one loop.

The metric, the step size and the number of transitions are arguments, so that starting, warming up
and sampling share one executable.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tunbridge.dist.arrays import Array
from tunbridge.inference.dynamics import Dynamics, Outcome, Point, chosen, energy, row_of, with_row
from tunbridge.inference.metric import DENSE_SIZE, Metric, most_directions
from tunbridge.runtime.kernel import Floats

STATISTICS = ("lp", "energy", *Outcome._fields, "log_step")
"""The columns of a block's table after the position and the force. The step is the next one's."""

N_EXTRA_NOISE = 2
_JITTER = 0.07  # the spread of the log step size, against resonance


class Controls(NamedTuple):
    n_rows: Any = 0
    period: Any = 1
    """The rows of each chain. The first holds its position and log step size in place of noise."""
    limit: Any = 1
    target_accept: Any = 0.0
    gain: Any = 0.0
    """The step size follows the acceptance rate by `gain / sqrt(age + n)` at step n."""
    age: Any = 0
    rank: Any = 0
    most_halvings: Any = 0


def packed(metric: Metric) -> Floats:
    """A matrix of fixed shape: the dense map, or the scale and then each scaled direction."""
    size = len(metric.scale)
    if size <= DENSE_SIZE:
        return metric.offsets(np.eye(size))
    rows = np.zeros((1 + most_directions(size), size + 1))
    rows[0, :-1] = metric.scale
    rows[1 : 1 + len(metric.basis)] = np.column_stack([metric.basis, metric.stretch - 1])
    return rows


def _maps(metric: Array, rank: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """From a momentum to a velocity, and from a gradient to a force."""
    if metric.shape[1] <= DENSE_SIZE:
        transposed = metric.T
        return lambda p: p @ metric, lambda g: g @ transposed
    scale = metric[0, :-1]

    def stretched(vector: Array) -> Array:
        def add(index: Array, total: Array) -> Array:
            row = row_of(metric, index)
            return total + row[-1] * (row[:-1] * vector).sum() * row[:-1]

        return lax.fori_loop(1, rank + 1, add, vector)

    return lambda p: scale * stretched(p), lambda g: stretched(scale * g)


def run_block(
    density: Callable[..., Array],
    transition: Callable[..., tuple[Point, Outcome]],
    setting: int,
    noise: Array,
    controls: Array,
    metric: Array,
    centring: Array,
) -> Array:
    """A row of position, force and `STATISTICS` for each row of standard normal `noise` in use."""
    size, given = noise.shape[1] - N_EXTRA_NOISE, Controls(*jnp.unstack(controls))
    no_rows = np.zeros(0, int)
    velocity, force = _maps(metric, given.rank.astype(int))
    most_halvings = given.most_halvings.astype(int)
    dynamics = Dynamics(lambda x: density(x, centring, no_rows), velocity, force, most_halvings)

    def advance(row: Array, state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        point, log_step, table = state
        own = row_of(noise, row)
        # A start is a step of length 0 from a point of density 0, so the gradient compiles once.
        number = lax.rem(row, given.period.astype(int))
        is_start, zeros = number == 0, np.zeros(size)
        step = lax.exp(log_step + _JITTER * own[size])
        point, momentum, step, limit = chosen(
            is_start,
            (Point(own[:size], zeros, -np.inf), zeros, 0.0, 1.0),
            (point, own[:size], step, given.limit),
        )
        seed = lax.bitcast_convert_type(own[size + 1], np.uint64)
        first_energy = energy(point, momentum)
        point, outcome = transition(
            dynamics, point, momentum, step, seed, limit.astype(int), setting
        )
        change = (
            given.gain
            * lax.rsqrt(given.age + number)
            * (outcome.acceptance_rate - given.target_accept)
        )
        log_step = lax.select(is_start, own[size], log_step + change)
        figures = jnp.array([point.log_density, first_energy, *outcome, log_step], float)
        line = lax.concatenate([point.position, point.force, figures], 0)
        return point, log_step, with_row(table, row, line)

    table = jnp.zeros((len(noise), 2 * size + len(STATISTICS)))
    state = Point(np.zeros(size), np.zeros(size), 0.0), 0.0, table
    return lax.fori_loop(0, given.n_rows.astype(int), advance, state)[2]


def run_blocks(
    density: Any, transition: Any, setting: int, noise: Array, controls: Array, *shared: Array
) -> Array:
    """`run_block` for all the chains at once."""
    return jax.vmap(lambda *own: run_block(density, transition, setting, *own, *shared))(
        noise, controls
    )
