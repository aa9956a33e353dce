"""A program's density with its Gaussian effects integrated out.

The log density is quadratic in the standardised effects, and its Hessian has a block for each
group. So a gradient at zero, and one derivative of that for each column of effects, give it whole.
"""

import math
from collections.abc import Sequence
from operator import itemgetter

import jax
import jax.numpy as jnp

from tunbridge.dist.arrays import Array
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.programs.blocks import Blocks
from tunbridge.programs.effects import Effects
from tunbridge.programs.staging import Staged
from tunbridge.programs.survey import Survey


class Columns:
    """The effects as vectors over the groups."""

    def __init__(self, survey: Survey, effects: Effects) -> None:
        self._effects, self._shapes = effects, {name: survey.sites[name].shape for name in effects}
        self.n_groups = max((self._shapes[name][axis] for name, axis in effects.items()), default=1)
        self.size = sum(map(math.prod, self._shapes.values()))
        self.count = self.size // self.n_groups

    @property
    def zeros(self) -> list[Array]:
        return [jnp.zeros(self.n_groups)] * self.count

    def arrays(self, columns: Sequence[Array]) -> dict[str, Array]:
        found, left = {}, iter(columns)
        for name, axis in self._effects.items():
            rest = self._shapes[name][:axis] + self._shapes[name][axis + 1 :]
            own = jnp.stack([next(left) for _ in range(math.prod(rest))]) if rest else next(left)
            found[name] = jnp.moveaxis(own.reshape(*rest, self.n_groups), -1, axis)
        return found


class Integral:
    """`joint` is a target's density, which also takes the columns after a point."""

    def __init__(self, joint: Staged, columns: Columns) -> None:
        self._total, self._columns = joint.pick(itemgetter("total")), columns
        self._rest = joint.pick(itemgetter("prior", "jacobian"))

    def _conditional(self, *point: Array) -> Blocks:
        zeros = self._columns.zeros
        gradient = jax.grad(lambda columns: self._total.bound(*point, columns))
        slopes, bend = jax.linearize(gradient, zeros)
        falls = ([*zeros[:i], zero - 1, *zeros[i + 1 :]] for i, zero in enumerate(zeros))
        return Blocks.of([bend(fall) for fall in falls], slopes)

    def density(self, *point: Array) -> dict[str, Array]:
        """The height is taken at the mode: one worked out from zero could cancel to nothing."""
        blocks = self._conditional(*point)
        mode = jax.lax.stop_gradient(blocks.drawn())  # it is level there
        prior, jacobian = self._rest.bound(*point, self._columns.zeros)
        volume = self._columns.size * LOG_ROOT_TWO_PI
        total = self._total.bound(*point, mode) + volume - blocks.half_log_determinants.sum()
        return {"total": total, "prior": prior + volume, "jacobian": jacobian}

    def draw(self, noise: Array, *point: Array) -> list[Array]:
        return self._conditional(*point).drawn(jnp.split(noise, self._columns.count))
