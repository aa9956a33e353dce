"""A user's function with its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tunbridge.dist.arrays import is_jax
from tunbridge.programs.faults import explained
from tunbridge.programs.statements import Run, current
from tunbridge.programs.values import as_array
from tunbridge.runtime.errors import DataNotice, InputError, warn


class Program:
    """Holds its own copy of the arguments, so that later changes to them change no result."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"A program is a function; got a {type(function).__name__}.")
        if not isinstance(args, tuple | list | None):
            raise InputError(
                "args must be a tuple, such as args=(y,). Give arguments by name with kwargs=."
            )
        self.function = function
        self._args, self._kwargs = _own(tuple(args or ())), _own(dict(kwargs or {}))
        try:
            bound = inspect.signature(function).bind(*self._args, **self._kwargs)
        except TypeError as error:
            raise InputError(f"The arguments do not suit the program: {error}.") from None
        bound.apply_defaults()
        self.arguments = bound.arguments
        self.unused_gaps: frozenset[str] = frozenset()
        """Observed variables whose missing cells are known to need no filling."""

    def run(self, run: Run) -> None:
        token = current.set(run)
        try:
            with jax.enable_x64(), explained():
                self.function(*_lent(self._args), **_lent(self._kwargs))
        finally:
            current.reset(token)


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _inside(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _inside(change, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([_inside(change, item) for item in value])
    return change(value)


def _own(arguments: Any) -> Any:
    return _inside(_copied, arguments)


def _copied(value: Any) -> Any:
    if is_jax(value) and value.dtype == np.float32:
        warn(
            DataNotice(
                "An argument is a float32 JAX array, which has already lost digits. Pass NumPy "
                "arrays to keep them."
            )
        )
    if _library(value) in ("polars", "pyarrow") and hasattr(value, "to_pandas"):
        return value.to_pandas()  # only pandas lets a random value take over its operators
    if _library(value) == "pandas":
        return value.copy()
    if not (is_jax(value) or isinstance(value, np.ndarray)):
        return value
    array = np.array(as_array(value), np.float64 if value.dtype.kind == "f" else None)
    array.flags.writeable = False
    return array


def _lent(arguments: Any) -> Any:
    """A program runs many times, so no run may change what the next one sees."""
    return _inside(lambda value: value.copy() if _library(value) == "pandas" else value, arguments)
