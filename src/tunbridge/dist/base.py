"""What every distribution offers, and what is derived once for all of them."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from tunbridge.dist.arrays import Array, Namespace, as_floats, is_jax, namespace
from tunbridge.dist.control import never, patched
from tunbridge.dist.logspace import Tails
from tunbridge.dist.support import Support
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import Seed, generator

Shape: TypeAlias = tuple[int, ...]


def _listed(held: Any) -> "tuple[Parametrised, ...]":
    return held if isinstance(held, tuple) else (held,)


def _padded(leaf: Array, ndim: int) -> Array:
    return leaf if leaf.ndim >= ndim else leaf.reshape((1,) * (ndim - leaf.ndim) + leaf.shape)


def ratio_or_infinity(top: Array, bottom: Array) -> Array:
    """A moment that diverges once its denominator is no longer positive."""
    xp = namespace(top, bottom)
    return xp.where(bottom > 0, top / xp.where(bottom > 0, bottom, 1.0), np.inf)


class Parametrised:
    """A frozen dataclass whose fields are arrays, each held to a domain and broadcast together."""

    domains: ClassVar[dict[str, Support]]
    parts: ClassVar[dict[str, int]] = {}
    """Fields that hold distributions, with how many of their last batch axes this uses up.

    Every leaf of such a part is given those axes, so that a new leading axis is a batch axis.
    """

    def __post_init__(self) -> None:
        name = type(self).__name__
        for key, domain in self.domains.items():
            if (value := getattr(self, key)) is None and getattr(type(self), key, 0) is None:
                continue  # None is its default
            value = as_floats(value)
            object.__setattr__(self, key, value)
            if is_jax(value):
                continue  # a traced value has no number to check yet
            if value.ndim < domain.event_ndim or not domain.contains(value).all():
                raise InputError(f"{name}: {key} must be {domain.name}.")
        for key, used in self.parts.items():
            held = getattr(self, key)
            if not all(isinstance(part, Distribution) for part in _listed(held)):
                raise InputError(f"{name}: {key} must be a distribution.")
            if used:
                object.__setattr__(self, key, held.map(_padded, used))
        try:
            self.batch_shape  # noqa: B018
        except ValueError:
            shapes = ", ".join(f"{key} {value.shape}" for key, value, _ in self.leaves())
            raise InputError(f"{name}: the shapes do not broadcast: {shapes}.") from None

    @classmethod
    def trusted(cls, *parameters: Array) -> Self:
        """From all the fields, as float arrays known to be valid. Checks would slow an EM step."""
        built = object.__new__(cls)
        vars(built).update(zip(cls.domains, map(np.asarray, parameters), strict=True))
        return built

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters that were given, by name."""
        return {key: getattr(self, key) for key in self.domains if getattr(self, key) is not None}

    @property
    def batch_shape(self) -> Shape:
        shapes = {
            value.shape[: value.ndim - self.domains[key].event_ndim]
            for key, value in self.parameters.items()
        }
        for key, used in self.parts.items():
            shapes |= {part.batch_shape[: -used or None] for part in _listed(getattr(self, key))}
        shapes -= {()}
        return np.broadcast_shapes(*shapes) if len(shapes) > 1 else max(shapes, default=())

    def leaves(self) -> Iterator[tuple[str, Array, Support]]:
        """The name, value and domain of every parameter, those of its parts included."""
        for key, value in self.parameters.items():
            yield key, value, self.domains[key]
        for key in self.parts:
            for part in _listed(getattr(self, key)):
                yield from part.leaves()

    def map(self, change: Callable[[Array, int], Array], used: int = 0) -> Self:
        """A copy with each leaf replaced by `change(leaf, number of its non-batch axes)`."""
        fields: dict[str, Any] = {
            key: change(value, self.domains[key].event_ndim + used)
            for key, value in self.parameters.items()
        }
        for key, own in self.parts.items():
            held = getattr(self, key)
            changed = tuple(part.map(change, used + own) for part in _listed(held))
            fields[key] = changed if isinstance(held, tuple) else changed[0]
        return dataclasses.replace(self, **fields)  # type: ignore[type-var]

    def _require_one_of(self, *keys: str) -> None:
        if sum(key in self.parameters for key in keys) != 1:
            raise InputError(f"{type(self).__name__} takes exactly one of {' and '.join(keys)}.")

    def _require(self, condition: Array, complaint: str) -> None:
        """Refuse parameters that are known to break a condition."""
        if not is_jax(condition) and not np.all(condition):
            raise InputError(f"{type(self).__name__}: {complaint}.")

    def _require_size(self, key: str) -> None:
        """Hold a static field to a positive `int`."""
        size = getattr(self, key)
        self._require(
            isinstance(size, int | np.integer) and size > 0, f"{key} must be a positive integer"
        )
        object.__setattr__(self, key, int(size))

    def _namespace(self, *values: Array) -> Namespace:
        return namespace(*values, *(leaf for _, leaf, _ in self.leaves()))


class Distribution(Parametrised, ABC):
    """An immutable batch of distributions of one family."""

    location_scale: ClassVar[bool] = False
    """Whether the unconstrained value is `loc + scale * x`, with x free of both."""

    sums_out_gaps: ClassVar[bool] = False
    """Whether `log_prob` sums out the NaN cells of an event."""

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @property
    def mean(self) -> Array:
        raise self._lacks("closed form for its mean")

    @property
    def variance(self) -> Array:
        raise self._lacks("closed form for its variance")

    @property
    def event_shape(self) -> Shape:
        return ()

    @property
    def is_normalised(self) -> bool:
        """Whether `log_prob` integrates to 1, as evidence needs."""
        parts = (part for key in self.parts for part in _listed(getattr(self, key)))
        return all(part.is_normalised for part in parts if isinstance(part, Distribution))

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
            return self._log_prob_or(xp, value, outside)[()]

    def log_prob_inside(self, value: Array) -> Array:
        """`log_prob`, for floats known to lie in the support."""
        with np.errstate(all="ignore"):
            return self._log_prob(self._namespace(value), value)

    def log_cdf(self, value: Array) -> Array:
        """log P(X <= value)."""
        return self.tails(value).below

    def log_sf(self, value: Array) -> Array:
        """log P(X > value)."""
        return self.tails(value).above

    def cdf(self, value: Array) -> Array:
        """P(X <= value)."""
        log_cdf = self.log_cdf(value)
        return namespace(log_cdf).exp(log_cdf)

    def tails(self, value: Array, *, strict: bool = False) -> Tails:
        """log P(X <= value) and log P(X > value); if `strict`, of X < value and X >= value."""
        if self.event_shape:
            raise self._lacks("distribution function: its values are not scalars")
        value = as_floats(value)
        xp = self._namespace(value)
        with np.errstate(all="ignore"):
            tails = self._tails_anywhere(xp, value, strict)
        return Tails(*(patched(xp, tail, xp.isnan(value), np.nan)[()] for tail in tails))

    def sample(self, shape: int | Shape = (), random_state: Seed = None) -> Any:
        """Draws, of shape `shape + batch_shape + event_shape`."""
        leading = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        return self._draw(generator(random_state), leading + self.batch_shape)

    def sample_batch(self, batch: Shape, rng: np.random.Generator) -> Any:
        """One draw for each cell of `batch`, a shape that the parameters broadcast to."""
        if batch[len(batch) - len(self.batch_shape) :] == self.batch_shape:
            return self._draw(rng, batch)
        spread = self.map(lambda a, n: np.broadcast_to(a, batch + a.shape[a.ndim - n :]))
        return spread._draw(rng, batch)

    def _broadcast(self, moment: Array) -> Array:
        return self._namespace().broadcast_to(moment, self.batch_shape + self.event_shape)

    def _lacks(self, what: str) -> InputError:
        return InputError(f"{type(self).__name__} has no {what}.")

    @property
    def _stand_in(self) -> Array:
        """A value at which the formulas and their gradients are finite."""
        return self.support.inner_point

    def _tamed(self, xp: Namespace, value: Array, discarded: Array) -> Array:
        """The value, made harmless where its result will be discarded.

        A NaN in a discarded result would still reach the gradient.
        """
        if never(discarded):
            return value
        over_events = discarded.reshape(discarded.shape + (1,) * len(self.event_shape))
        return xp.where(over_events, self._stand_in, value)

    def _log_prob_or(self, xp: Namespace, value: Array, outside: Array = -np.inf) -> Array:
        """The log density inside the support, and `outside` elsewhere."""
        strays = ~self.support.contains(value)
        return patched(xp, self._log_prob(xp, self._tamed(xp, value, strays)), strays, outside)

    def _tails_anywhere(self, xp: Namespace, value: Array, strict: bool) -> Tails:
        support = self.support
        low, high = support.limits
        if support.discrete:
            value = xp.ceil(value) - 1 if strict else xp.floor(value)
            low = low - 1
        before, after = value <= low, value >= high
        below, above = self._tails(xp, self._tamed(xp, value, before | after | xp.isnan(value)))
        return Tails(
            patched(xp, patched(xp, below, before, -np.inf), after, 0.0),
            patched(xp, patched(xp, above, before, 0.0), after, -np.inf),
        )

    def _tails(self, xp: Namespace, value: Array) -> Tails:
        """The tails at a value that has some of the support on each side."""
        raise self._lacks("distribution function, which truncation and censoring need")

    @abstractmethod
    def _log_prob(self, xp: Namespace, value: Array) -> Array: ...

    @abstractmethod
    def _draw(self, rng: np.random.Generator, size: Shape) -> Any: ...
