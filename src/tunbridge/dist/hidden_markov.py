"""Sequences emitted by a hidden Markov chain, with the states summed out."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tunbridge.dist import components, support
from tunbridge.dist.arrays import Array, Namespace, namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.control import branch, constant, never, patched, scan
from tunbridge.dist.logspace import finite_shift, log, log_sum_along
from tunbridge.dist.mixture import MixtureSameFamily
from tunbridge.dist.support import Support


@dataclass(frozen=True, eq=False)
class HiddenMarkov(Distribution):
    """A sequence of `steps` emissions. A step that is NaN is summed out.

    Row j of `transition` holds the chances of the state after state j. `emission` has the states
    on its last batch axis and, if it changes with time, the steps on the axis before.
    """

    start: Array
    transition: Array
    emission: Distribution
    steps: int

    domains: ClassVar = {"start": support.simplex, "transition": support.stochastic_matrix}
    parts: ClassVar = {"emission": 2}
    sums_out_gaps: ClassVar = True

    def __post_init__(self) -> None:
        self._require_size("steps")
        super().__post_init__()
        states, found = self._n_states, self.emission.batch_shape[-2:]
        self._require(
            self.transition.shape[-2:] == (states, states),
            f"start has {states} states, so transition must be {states} by {states}",
        )
        self._require(
            found in {(1, states), (self.steps, states)},
            f"the batch shape of emission must end in ({states},) or ({self.steps}, {states})",
        )

    @property
    def support(self) -> Support:
        return support.with_gaps(components.joint_support(self.emission, self._n_states))

    @property
    def event_shape(self) -> Shape:
        return (self.steps, *self.emission.event_shape)

    @property
    def mean(self) -> Array:
        return self._each_step.mean

    @property
    def variance(self) -> Array:
        return self._each_step.variance

    @property
    def _n_states(self) -> int:
        return self.start.shape[-1]

    @property
    def _each_step(self) -> MixtureSameFamily:
        """The marginal distributions, with the steps on the last batch axis."""
        xp = self._namespace()
        start = xp.broadcast_to(self.start, (*self.batch_shape, self._n_states))
        chances = scan(
            xp, lambda now, _: (_advanced(now, self.transition), now), start, np.arange(self.steps)
        )
        return MixtureSameFamily(xp.moveaxis(chances, 0, -2), self.emission)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        gaps = xp.isnan(value).all(axis=tuple(range(-len(self.emission.event_shape), 0)))
        if not never(gaps):
            filler = components.joint_support(self.emission, self._n_states).inner_point
            value = xp.where(xp.isnan(value), filler, value)
        scores = components.log_probs(xp, self.emission, value)
        scores = patched(xp, scores, gaps[..., None], 0.0)
        is_first = np.arange(self.steps)[:, None] == 0
        scores = scores + xp.where(is_first, log(self.start)[..., None, :], 0.0)
        batch = np.broadcast_shapes(scores.shape[:-2], self.batch_shape)
        scores = xp.moveaxis(xp.broadcast_to(scores, batch + scores.shape[-2:]), -2, 0)
        xp = namespace(scores, self.transition)
        return branch(
            constant(self.transition).min() > _leakiest(scores.dtype),
            lambda: _scaled_forward(xp, scores, self.transition),
            lambda: _logged_forward(xp, scores, self.transition),
        )

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        states = np.empty((*size, self.steps), int)
        states[..., 0] = Categorical(self.start)._draw(rng, size)
        cumulative = np.cumsum(self.transition, axis=-1)
        cumulative = np.broadcast_to(
            cumulative / cumulative[..., -1:], size + cumulative.shape[-2:]
        )
        members = np.indices(size, sparse=True)
        for step in range(1, self.steps):
            row = cumulative[*members, states[..., step - 1]]
            states[..., step] = (row <= rng.random((*size, 1))).sum(axis=-1)
        return components.draw_chosen(rng, components.split(self.emission, self._n_states), states)


def _leakiest(dtype: Any) -> float:
    """The least transition probability that outweighs whatever a scaled step rounds to zero."""
    return float(np.finfo(dtype).tiny) ** (1 / 3)


def _advanced(chances: Array, transition: Array) -> Array:
    return (chances[..., :, None] * transition).sum(axis=-2)


def _scaled_forward(xp: Namespace, scores: Array, transition: Array) -> Array:
    """The forward pass with every exponential and logarithm outside the loop."""
    shift = finite_shift(xp, constant(scores).max(axis=-1, keepdims=True))
    tiny = np.finfo(scores.dtype).tiny

    def step(predicted: Array, likelihoods: Array) -> tuple[Array, Array]:
        joint = predicted * likelihoods
        total = joint.sum(axis=-1, keepdims=True)
        return _advanced(joint / (total + tiny), transition), total

    totals = scan(xp, step, np.ones(scores.shape[1:], scores.dtype), xp.exp(scores - shift))
    return (log(totals) + shift).sum(axis=(0, -1))


def _logged_forward(xp: Namespace, scores: Array, transition: Array) -> Array:
    """The forward pass for chains in which a state, once unlikely, cannot be entered again."""
    log_transition = log(transition)

    def step(predicted: Array, score: Array) -> tuple[Array, Array]:
        joint = predicted + score
        return log_sum_along(xp, joint[..., :, None] + log_transition, -2), joint

    joints = scan(xp, step, np.zeros(scores.shape[1:], scores.dtype), scores)
    return log_sum_along(xp, joints[-1], -1)
