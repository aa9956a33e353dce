"""A model's parameters as one unconstrained vector.

A whole number owns the stretch that rounds to it, so all proposals can be continuous.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.bernoulli import Bernoulli
from tunbridge.dist.categorical import Categorical
from tunbridge.programs.transforms import Box, Transform, transform_for
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

Values = dict[str, Any]
_NEGLIGIBLE, _LEAST = 1e-6, 1e-290
_TRIALS, _MOST_LOST = 1000, 0.02


class _Tail(NamedTuple):
    """A prior's mass that floats cannot tell from a bound: half of `Gamma(0.001, 0.001)` is.

    The density is a power there, so on the unconstrained scale its log falls along a line.
    """

    side: int
    start: Floats
    log_height: Floats
    rate: Floats

    def depth(self, free: Floats) -> Floats:
        return self.side * (free - self.start)


class _Parameter(NamedTuple):
    name: str
    prior: Distribution
    transform: Transform
    shape: Shape  # of its unconstrained coordinates
    tails: list[_Tail]


class Space:
    def __init__(self, priors: Mapping[str, Distribution]) -> None:
        if not isinstance(priors, Mapping):
            raise InputError("priors maps names to distributions: {'rate': tb.dist.Gamma(2, 1)}.")
        self._parameters = [_parameter(name, priors[name]) for name in sorted(priors, key=str)]
        self.names = list(priors)
        self.layout = [[p.name, *p.shape] for p in self._parameters]

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.free({p.name: p.prior.sample(n, rng) for p in self._parameters}, n, rng)

    def free(self, values: Values, n: int, rng: np.random.Generator | None = None) -> Floats:
        """Whole numbers go to the middle of their stretches, or with `rng` anywhere in them.

        With `rng`, values that have rounded onto a bound spread over its tail too.
        """
        parts = [np.empty((n, 0))]
        for name, prior, transform, shape, tails in self._parameters:
            own = values[name]
            if rng is not None and prior.support.discrete:
                own = own + rng.uniform(-0.5, 0.5, own.shape)
            own = transform.inverse(own)
            if rng is not None:
                for tail in tails:
                    spread = tail.start + tail.side * rng.exponential(size=own.shape) / tail.rate
                    own = np.where(tail.depth(own) > 0, spread, own)
            parts.append(own.reshape(n, math.prod(shape)))
        return np.hstack(parts)

    def values(self, free: Floats) -> Values:
        found = {parameter.name: value for parameter, _, value, _ in self._each(free)}
        return {name: found[name] for name in self.names}

    def log_prior(self, free: Floats) -> Floats:
        total = np.zeros(len(free))
        for parameter, own, value, log_jacobian in self._each(free):
            logs = parameter.prior.log_prob(value)
            for tail in parameter.tails:
                depth = tail.depth(own)
                logs = np.where(depth > 0, tail.log_height - tail.rate * depth - log_jacobian, logs)
            for terms in (logs, log_jacobian):
                total += terms.sum(axis=tuple(range(1, terms.ndim)))
        return np.where(total < np.inf, total, -np.inf)  # infinite where an entry has underflowed

    @property
    def is_ordered(self) -> Any:
        """Of each coordinate: whether it is a quantity, as opposed to a label."""
        kinds = [not isinstance(p.prior, Bernoulli | Categorical) for p in self._parameters]
        return np.repeat(np.array(kinds, bool), [math.prod(p.shape) for p in self._parameters])

    def _each(self, free: Floats) -> Iterator[tuple[_Parameter, Floats, Any, Any]]:
        start = 0
        for parameter in self._parameters:
            stop, support = start + math.prod(parameter.shape), parameter.prior.support
            own, start = free[:, start:stop].reshape(len(free), *parameter.shape), stop
            with np.errstate(over="ignore", invalid="ignore"):
                value, log_jacobian = parameter.transform.forward(own)
            if support.form == "box":
                value = np.clip(np.round(value) if support.discrete else value, *support.limits)
            value = value.clip(-(2**62), 2**62).astype(np.int64) if support.discrete else value
            yield parameter, own, value, np.asarray(log_jacobian)


def _parameter(name: str, prior: Any) -> _Parameter:
    if not isinstance(name, str) or not isinstance(prior, Distribution):
        raise InputError(f"The prior of {name!r} must be one of tb.dist; got {prior!r:.60}.")
    support = prior.support
    transform = transform_for(support)
    if isinstance(transform, Box) and support.discrete:
        low, high = transform.low, transform.high
        transform = Box(None if low is None else low - 0.5, None if high is None else high + 0.5)
    if transform is None:
        raise InputError(f"The prior of {name!r}, a {type(prior).__name__}, cannot be used in ABC.")
    shape = transform.free_shape(prior.batch_shape + prior.event_shape)
    if support.form == "simplex":
        lost = (prior.sample(_TRIALS, 0).min(axis=-1) < _LEAST).mean()
        if lost > _MOST_LOST:
            raise InputError(
                f"The prior of {name!r} puts {lost:.0%} of its draws within rounding of an edge. "
                "Raise its concentration."
            )
    has_tails = isinstance(transform, Box) and not support.discrete and not prior.event_shape
    return _Parameter(
        name, prior, transform, shape, list(_tails(prior, transform)) if has_tails else []
    )


def _tails(prior: Distribution, transform: Transform) -> Iterator[_Tail]:
    for side, bound in zip((-1, 1), prior.support.limits, strict=True):
        if not np.isfinite(bound := np.broadcast_to(bound, prior.batch_shape) * 1.0).all():
            continue
        gap = np.maximum(1000 * np.spacing(np.abs(bound)), _LEAST)
        values = np.array([bound - side * gap, bound - side * 8 * gap])
        with np.errstate(all="ignore"):
            free = transform.inverse(values)
            logs = prior.log_prob(values) + transform.forward(free)[1]
            rate = (logs[1] - logs[0]) / np.abs(free[1] - free[0])
            heavy = logs[0] - np.log(rate) > np.log(_NEGLIGIBLE)
        if heavy.any():
            start = np.where(heavy, free[0], side * 1e100)
            yield _Tail(side, start, logs[0], np.where(heavy, rate, 1.0))
