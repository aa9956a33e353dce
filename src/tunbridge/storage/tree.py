"""A model as a JSON tree and a set of arrays.

JSON's own scalars and lists stand for themselves. Anything else is an object of the form
`{"kind": ..., "value": ...}`.
"""

import dataclasses
import datetime
import decimal
import math
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.runtime.errors import InputError
from tunbridge.storage.tags import class_of, tag_of

_WIDEST_LABEL = 100_000
_SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),  # only when not finite
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
_IN_PARTS: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "interval": (pd.Interval, attrgetter("left", "right", "closed"), pd.Interval),
    "period": (
        pd.Period,
        attrgetter("ordinal", "freqstr"),
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
    "duration": (pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    "timedelta": (
        datetime.timedelta,
        attrgetter("days", "seconds", "microseconds"),
        datetime.timedelta,
    ),
}


def _node(kind: str, value: Any) -> dict[str, Any]:
    return {"kind": kind, "value": value}


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _zone_name(value: Any) -> str | None:
    """As zoneinfo or pytz has it. ISO text would keep only the day's offset."""
    zone = value.tzinfo if isinstance(value, datetime.datetime) else None
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


class Packer:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._places: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState | Executor):
            return None  # these served the fit
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if isinstance(value, set | frozenset):  # a setting, such as stop words
            return self.pack(sorted(value, key=str))
        if isinstance(value, range | pd.Index):
            return self.pack(list(value))
        if isinstance(value, tuple):
            return _node("tuple", self.pack(list(value)))
        if isinstance(value, Mapping | pd.Series) and tag_of(type(value)) is None:
            return _node("dict", [self.pack([key, item]) for key, item in value.items()])
        if isinstance(value, pd.DataFrame):  # a setting, such as anchors, that takes columns too
            return self.pack({name: column.to_numpy() for name, column in value.items()})
        if isinstance(value, np.generic):
            return _node("scalar", self._array(np.array([value])))
        if isinstance(value, np.ndarray):
            return self._array(value)
        if zone := _zone_name(value):
            return _node("zoned", [self.pack(value.astimezone(datetime.UTC)), zone])
        for kind, (cls, parts, _) in _IN_PARTS.items():
            if type(value) is cls:
                return _node(kind, self.pack(list(parts(value))))
        for kind, (cls, spell, _) in _SPELLED.items():
            if type(value) is cls:
                return _node(kind, spell(value))
        return self._object(value)

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in "fiub":
            self.arrays[str(len(self.arrays))] = np.array(array, order="C")
            return _node("array", str(len(self.arrays) - 1))
        cells = array.astype(np.int64) if array.dtype.kind in "mM" else array
        return _node("labels", [array.dtype.str, self.pack(cells.tolist())])

    def _object(self, value: Any) -> Any:
        tag = tag_of(type(value))
        if tag is None:
            raise InputError(
                f"A saved file cannot hold a {type(value).__name__}: it holds only Tunbridge's own "
                "models, numbers, text and dates. Pickle this model instead."
            )
        if id(value) in self._places:
            return _node("same", self._places[id(value)])
        if dataclasses.is_dataclass(value):
            settings = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value)
            }
            learned = {}
        else:
            settings = value.get_params(deep=False)
            state = value.__getstate__()  # which may settle what the model had put off
            learned = {name: item for name, item in state.items() if _is_learned(name)}
        packed = [{name: self.pack(item) for name, item in d.items()} for d in (settings, learned)]
        self._places[id(value)] = len(self._places)
        return _node("object", [tag, *packed])


class Unpacker:
    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        self._arrays = arrays
        self._objects: list[Any] = []

    def unpack(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.unpack(item) for item in node]
        if not isinstance(node, dict):
            return node
        value = node["value"]
        match node["kind"]:
            case "tuple":
                return tuple(self.unpack(value))
            case "dict":
                return dict(self.unpack(value))
            case "scalar":
                return self.unpack(value)[0]
            case "array":
                return self._arrays[value]
            case "labels":
                return _labels(np.dtype(value[0]), self.unpack(value[1]))
            case "zoned":
                return self.unpack(value[0]).astimezone(zoneinfo.ZoneInfo(value[1]))
            case kind if kind in _IN_PARTS:
                return _IN_PARTS[kind][2](*self.unpack(value))
            case "same":
                return self._objects[value]
            case "object":
                return self._object(*value)
        return _SPELLED[node["kind"]][2](value)

    def _object(self, tag: str, settings: dict[str, Any], learned: dict[str, Any]) -> Any:
        built = class_of(tag)(**{name: self.unpack(item) for name, item in settings.items()})
        for name, item in learned.items():
            if not _is_learned(name):
                raise ValueError(f"it sets {name!r:.40}, which is not a learned attribute")
            setattr(built, name, self.unpack(item))
        if hasattr(built, "validate"):
            built.validate()
        self._objects.append(built)
        return built


def _labels(dtype: np.dtype[Any], cells: list[Any]) -> NDArray[Any]:
    if dtype.kind not in "OUSmM" or dtype.itemsize > _WIDEST_LABEL:
        raise ValueError(f"it has labels of type {dtype.str:.40}")
    if dtype.kind == "O":  # whose cells may be tuples, which are not rows
        return np.fromiter(cells, dtype, len(cells))
    return np.array(cells, dtype)
