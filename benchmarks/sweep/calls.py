"""Finding a model's public methods, calling each, and timing the calls."""

import copy
import inspect
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import tunbridge as tb

Call = tuple[str, str, Callable[[], Any]]
"""A method, the form of its input, and the call."""

_HOOKS = "column_kinds encode family further_table learn learn_beside open_rows shapes"
_NOT_FOR_USERS = {*dir(BaseEstimator), *_HOOKS.split(), "training_table", "validate"}
_CHANGING = ("add", "ask", "calibrate", "fit_", "partial_fit", "remove", "split", "tell", "update")


def methods(model: Any, form: str, given: dict[str, Any], **own: Any) -> Iterator[Call]:
    """Each takes the arguments that `given` has names for, and its `own`. None leaves one out.

    A new method is thus timed, or fails for want of an argument.
    """
    for name in sorted(dir(type(model)), key=lambda name: name != "fit"):
        if name.startswith(("_", "set_")) or name in _NOT_FOR_USERS or own.get(name, {}) is None:
            continue
        if callable(getattr(type(model), name)) and hasattr(model, name):
            wanted = inspect.signature(getattr(model, name)).parameters
            arguments = {key: given[key] for key in wanted if key in given} | own.get(name, {})
            yield name, form, partial(_called, model, name, arguments)


def _called(model: Any, name: str, arguments: dict[str, Any]) -> Any:
    return getattr(copy.copy(model) if name.startswith(_CHANGING) else model, name)(**arguments)


def files(model: Any, form: str, *data: Any, report: bool = True) -> Iterator[Call]:
    with tempfile.TemporaryDirectory() as folder:
        yield "tb.save", form, partial(tb.save, model, Path(folder, "m.tb"))
        yield "tb.load", form, partial(tb.load, Path(folder, "m.tb"))
        if report:
            yield "tb.report", form, partial(tb.report, model, Path(folder, "m.html"), *data)


def plots(names: str, form: str, *arguments: Any) -> Iterator[Call]:
    def drawn(name: str) -> None:
        with tempfile.TemporaryFile() as file:
            getattr(tb.plot, name)(*arguments).savefig(file)

    for name in names.split():
        yield f"plot.{name}", form, partial(drawn, name)


def _milliseconds(call: Callable[[], Any]) -> float:
    """The best of three, unless it is slow enough to be timed once."""
    best = np.inf
    for _ in range(3):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
        if best > 0.3:
            break
    return 1e3 * best


def table(name: str, usual: int, calls: Callable[[int], Iterable[Call]]) -> Iterator[list[str]]:
    """`calls` gives, for a size, what to time, in an order that puts each fit first."""
    times: dict[str, dict[str, list[float]]] = {}
    for n in (usual, 10 * usual):
        for method, form, call in calls(n):
            times.setdefault(method, {}).setdefault(form, []).append(_milliseconds(call))
    forms = list(dict.fromkeys(form for found in times.values() for form in found))
    yield [f"{name}: ms at sizes {usual:,} and {10 * usual:,}", *forms]
    for method, found in times.items():
        yield [method, *(", ".join(f"{ms:.1f}" for ms in found.get(form, ())) for form in forms)]
