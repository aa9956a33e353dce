"""The scalar elements of variables, and their labels: `mu`, `theta[3]`, `A[0, 1]`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tunbridge.runtime.errors import InputError

Names: TypeAlias = str | Iterable[str] | None
"""Variables or single elements. None is every numeric variable."""

_ELEMENT = re.compile(r"(.+)\[(\d+(?:, *\d+)*)\]")


class Elements(NamedTuple):
    """Some of one variable's elements, by their places in the flattened variable."""

    name: str
    shape: tuple[int, ...]
    places: range

    @classmethod
    def whole(cls, name: str, shape: tuple[int, ...]) -> "Elements":
        return cls(name, shape, range(math.prod(shape)))

    def label(self, which: int) -> str:
        if not self.shape:
            return self.name
        index = np.unravel_index(self.places[which], self.shape)
        return f"{self.name}[{', '.join(map(str, index))}]"

    def labels(self) -> list[str]:
        return [self.label(which) for which in range(len(self.places))]

    def of(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, with the variable's own axes replaced by one axis of these elements."""
        leading = values.shape[: values.ndim - len(self.shape)]
        flat = values.reshape(*leading, math.prod(self.shape))
        return flat[..., self.places.start : self.places.stop]


def select(draws: Mapping[str, NDArray[Any]], names: Names = None) -> list[Elements]:
    if names is None:
        names = [name for name, values in draws.items() if values.dtype.kind in "biuf"]
    return [_named(draws, name) for name in dict.fromkeys(listed(names))]


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def labels_of(selection: Sequence[Elements]) -> list[str]:
    return [label for elements in selection for label in elements.labels()]


def _named(draws: Mapping[str, NDArray[Any]], name: str) -> Elements:
    element = None if name in draws else _ELEMENT.fullmatch(str(name))
    if element is None or element[1] not in draws:
        return Elements.whole(name, draws[name].shape[2:])
    shape = draws[element[1]].shape[2:]
    try:
        place = int(np.ravel_multi_index([int(i) for i in element[2].split(",")], shape))
    except ValueError:
        raise InputError(f"There is no {name}: {element[1]!r} has shape {shape}.") from None
    return Elements(element[1], shape, range(place, place + 1))
