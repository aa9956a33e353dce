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


class _Parameter(NamedTuple):
    name: str
    prior: Distribution
    transform: Transform
    shape: Shape  # of its unconstrained coordinates


class Space:
    def __init__(self, priors: Mapping[str, Distribution]) -> None:
        if not isinstance(priors, Mapping):
            raise InputError("priors maps names to distributions: {'rate': tb.dist.Gamma(2, 1)}.")
        self._parameters = [_parameter(name, priors[name]) for name in sorted(priors, key=str)]
        self.names = list(priors)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.free({p.name: p.prior.sample(n, rng) for p in self._parameters}, n, rng)

    def free(self, values: Values, n: int, rng: np.random.Generator | None = None) -> Floats:
        """Whole numbers go to the middle of their stretches, or with `rng` anywhere in them."""
        parts = [np.empty((n, 0))]
        for name, prior, transform, shape in self._parameters:
            own = values[name]
            if rng is not None and prior.support.discrete:
                own = own + rng.uniform(-0.5, 0.5, own.shape)
            parts.append(transform.inverse(own).reshape(n, math.prod(shape)))
        return np.hstack(parts)

    def values(self, free: Floats) -> Values:
        found = {parameter.name: value for parameter, value, _ in self._each(free)}
        return {name: found[name] for name in self.names}

    def log_prior(self, free: Floats) -> Floats:
        total = np.zeros(len(free))
        for parameter, value, log_jacobian in self._each(free):
            for terms in (parameter.prior.log_prob(value), log_jacobian):
                total += terms.sum(axis=tuple(range(1, terms.ndim)))
        return np.where(np.isnan(total), -np.inf, total)

    @property
    def is_ordered(self) -> Any:
        """Of each coordinate: whether it is a quantity, as opposed to a label."""
        kinds = [not isinstance(p.prior, Bernoulli | Categorical) for p in self._parameters]
        return np.repeat(np.array(kinds, bool), [math.prod(p.shape) for p in self._parameters])

    def _each(self, free: Floats) -> Iterator[tuple[_Parameter, Any, Any]]:
        start = 0
        for parameter in self._parameters:
            stop, support = start + math.prod(parameter.shape), parameter.prior.support
            own, start = free[:, start:stop].reshape(len(free), *parameter.shape), stop
            with np.errstate(over="ignore", invalid="ignore"):
                value, log_jacobian = parameter.transform.forward(own)
            if support.form == "box":
                value = np.clip(np.round(value) if support.discrete else value, *support.limits)
            value = value.clip(-(2**62), 2**62).astype(np.int64) if support.discrete else value
            yield parameter, value, np.asarray(log_jacobian)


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
    return _Parameter(
        name, prior, transform, transform.free_shape(prior.batch_shape + prior.event_shape)
    )
