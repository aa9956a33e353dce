"""What may be tried, and its map to the unit cube on which the models live."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from numbers import Real as Number
from typing import Any

import numpy as np

from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite

MOST_COLUMNS = 200


@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`. With `log`, ratios matter instead of differences."""

    low: float
    high: float
    log: bool = False

    width = 1

    def __post_init__(self) -> None:
        if not finite("low", self.low) < finite("high", self.high):
            raise InputError(f"low must be below high; got {self.low!r} and {self.high!r}.")
        if self.log and self.low <= 0:
            raise InputError(f"A log scale needs low above 0; got {self.low!r}.")

    @property
    def size(self) -> float:
        return math.inf

    @property
    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _scaled(self, values: Any) -> Any:
        return np.log(values) if self.log else np.asarray(values, float)

    def to_unit(self, values: Any) -> Floats:
        low, high = self._scaled(self._ends)
        return ((self._scaled(values) - low) / (high - low))[:, None]

    def from_unit(self, units: Floats) -> Any:
        low, high = self._scaled(self._ends)
        values = low + units[:, 0] * (high - low)
        values = np.where(units[:, 0] >= 1, self.high, np.exp(values) if self.log else values)
        return np.where(units[:, 0] <= 0, self.low, values).clip(self.low, self.high)

    def slopes(self, values: Floats) -> Floats:
        """Of each value in its unit coordinate."""
        return np.ptp(self._scaled(self._ends)) * (values if self.log else np.ones(len(values)))

    def snapped(self, units: Floats) -> Floats:
        return units

    def checked(self, name: str, value: Any) -> Any:
        """A past trial may lie outside the bounds: it still teaches the model."""
        if (
            not isinstance(value, Number)
            or not math.isfinite(value)
            or (self.log and float(value) <= 0)
        ):
            raise InputError(
                f"{name!r} must be a finite number{' above 0' * self.log}; got {value!r}."
            )
        return float(value)

    def holds(self, value: Any) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Integer(Real):
    """The whole numbers from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise InputError(
                f"An Integer's bounds must be whole; got {self.low!r} and {self.high!r}."
            )

    @property
    def size(self) -> float:
        return self.high - self.low + 1

    @property
    def values(self) -> range:
        return range(int(self.low), int(self.high) + 1)

    @property
    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def from_unit(self, units: Floats) -> Any:
        return super().from_unit(units).round().astype(np.int64)

    def snapped(self, units: Floats) -> Floats:
        return self.to_unit(self.from_unit(units))

    def checked(self, name: str, value: Any) -> int:
        if super().checked(name, value) % 1:
            raise InputError(f"{name!r} must be a whole number; got {value!r}.")
        return int(value)


@dataclass(frozen=True)
class Choice:
    """One of some values, which have no order."""

    values: Any

    def __post_init__(self) -> None:
        is_list = isinstance(self.values, Iterable) and not isinstance(self.values, str | set)
        listed = tuple(self.values) if is_list else ()
        if not listed or any(listed.index(value) < k for k, value in enumerate(listed)):
            raise InputError(f"A Choice needs a list of different values; got {self.values!r}.")
        object.__setattr__(self, "values", listed)

    @property
    def size(self) -> int:
        return len(self.values)

    width = size

    def to_unit(self, values: Any) -> Floats:
        return np.eye(self.size)[[self.values.index(value) for value in values]]

    def from_unit(self, units: Floats) -> Any:
        return np.fromiter(self.values, object, self.size)[units.argmax(axis=1)]

    def snapped(self, units: Floats) -> Floats:
        return np.eye(self.size)[units.argmax(axis=1)]

    def checked(self, name: str, value: Any) -> Any:
        if value not in self.values:
            raise InputError(f"{name!r} must be one of {quoted(self.values, 10)}; got {value!r}.")
        return self.values[self.values.index(value)]

    def holds(self, value: Any) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Space:
    dimensions: dict[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.dimensions, Mapping) or not self.dimensions:
            raise InputError("space must be a dictionary of tb.Real, tb.Integer and tb.Choice.")
        for name, own in self.dimensions.items():
            if not isinstance(own, Real | Choice):
                raise InputError(
                    f"{name!r} must be a tb.Real, tb.Integer or tb.Choice; got {own!r}."
                )
        if self.width > MOST_COLUMNS:
            raise InputError(f"A space is limited to {MOST_COLUMNS} numbers and choices' values.")

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(own.width for own in self.dimensions.values())]).tolist()
        return dict(zip(self.dimensions, (slice(*pair) for pair in pairwise(ends)), strict=True))

    @property
    def width(self) -> int:
        return sum(own.width for own in self.dimensions.values())

    @property
    def size(self) -> float:
        return math.prod(float(own.size) for own in self.dimensions.values())

    @cached_property
    def ordered(self) -> Any:
        """Which columns are numbers."""
        each = self.dimensions.values()
        return np.repeat([isinstance(own, Real) for own in each], [own.width for own in each])

    def checked(self, params: Any) -> dict[str, Any]:
        if not isinstance(params, Mapping) or set(params) != set(self.dimensions):
            raise InputError(
                f"params must be a dictionary of {quoted(self.dimensions, 12)}; got {params!r}."
            )
        return {name: own.checked(name, params[name]) for name, own in self.dimensions.items()}

    def holds(self, params: Mapping[str, Any]) -> bool:
        return all(own.holds(params[name]) for name, own in self.dimensions.items())

    def to_unit(self, trials: list[dict[str, Any]]) -> Floats:
        return np.hstack(
            [own.to_unit([t[name] for t in trials]) for name, own in self.dimensions.items()]
        )

    def from_unit(self, point: Floats) -> dict[str, Any]:
        each = self.dimensions.items()
        return {
            name: own.from_unit(point[None, self.spans[name]]).tolist()[0] for name, own in each
        }

    def snapped(self, units: Floats) -> Floats:
        """The nearest points that can be tried."""
        units = units.clip(0, 1)
        for name, own in self.dimensions.items():
            if type(own) is not Real:
                units[:, self.spans[name]] = own.snapped(units[:, self.spans[name]])
        return units

    def everything(self) -> Floats:
        each = product(*(own.values for own in self.dimensions.values()))
        return self.to_unit([dict(zip(self.dimensions, values, strict=True)) for values in each])
