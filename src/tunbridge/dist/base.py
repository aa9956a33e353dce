"""What every distribution offers, and what is derived once for all of them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, as_floats, is_jax, namespace
from tunbridge.dist.support import Support
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import Seed, generator

Shape: TypeAlias = tuple[int, ...]


class Parametrised:
    """A frozen dataclass whose fields are arrays, each held to a domain and broadcast together."""

    domains: ClassVar[dict[str, Support]]

    def __post_init__(self) -> None:
        name = type(self).__name__
        for key, value in self.parameters.items():
            value, domain = as_floats(value), self.domains[key]
            object.__setattr__(self, key, value)
            if is_jax(value):
                continue  # a traced value has no number to check yet
            if value.ndim < domain.event_ndim or not domain.contains(value).all():
                raise InputError(f"{name}: {key} must be {domain.name}.")
        try:
            self.batch_shape  # noqa: B018
        except ValueError:
            shapes = ", ".join(f"{key} {value.shape}" for key, value in self.parameters.items())
            raise InputError(f"{name}: the shapes do not broadcast: {shapes}.") from None

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters that were given, by name."""
        return {key: getattr(self, key) for key in self.domains if getattr(self, key) is not None}

    @property
    def batch_shape(self) -> Shape:
        shapes = {
            value.shape[: value.ndim - self.domains[key].event_ndim]
            for key, value in self.parameters.items()
        } - {()}
        return np.broadcast_shapes(*shapes) if len(shapes) > 1 else max(shapes, default=())

    def _require_one_of(self, *keys: str) -> None:
        if sum(key in self.parameters for key in keys) != 1:
            raise InputError(f"{type(self).__name__} takes exactly one of {' and '.join(keys)}.")

    def _namespace(self, *values: Array) -> Namespace:
        return namespace(*values, *self.parameters.values())


class Distribution(Parametrised, ABC):
    """An immutable batch of distributions of one family."""

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def variance(self) -> Array: ...

    @property
    def event_shape(self) -> Shape:
        return ()

    def log_prob(self, value: Array) -> Array:
        """The log density at `value`: minus infinity outside the support, NaN at NaN."""
        value = as_floats(value)
        xp, axes = self._namespace(value), tuple(range(-len(self.event_shape), 0))
        if axes and value.shape[axes[0] :] != self.event_shape:
            raise InputError(
                f"{type(self).__name__} takes values of shape {self.event_shape}; "
                f"got {value.shape}."
            )
        with np.errstate(all="ignore"):  # whatever is computed outside the support is discarded
            outside = xp.where(xp.any(xp.isnan(value), axis=axes), xp.nan, -xp.inf)
            return xp.where(self.support.contains(value), self._log_prob(xp, value), outside)[()]

    def sample(self, shape: int | Shape = (), random_state: Seed = None) -> Any:
        """Draws, of shape `shape + batch_shape + event_shape`."""
        leading = shape if isinstance(shape, tuple) else (shape,)
        return self._draw(generator(random_state), leading + self.batch_shape)

    def _broadcast(self, moment: Array) -> Array:
        return self._namespace().broadcast_to(moment, self.batch_shape + self.event_shape)

    @abstractmethod
    def _log_prob(self, xp: Namespace, value: Array) -> Array: ...

    @abstractmethod
    def _draw(self, rng: np.random.Generator, size: Shape) -> Any: ...
