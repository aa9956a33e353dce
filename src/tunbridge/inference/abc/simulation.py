"""Running the user's simulator, in tasks whose random numbers do not depend on who runs them."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from tunbridge.inference.abc.space import Values
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import mapping_on

_MOST_TASKS, _VECTOR = 256, 1000
NUMERICAL = ArithmeticError, ValueError, RuntimeError  # any other error is taken for a bug


class Results(NamedTuple):
    summaries: Floats  # a row a simulation; NaN where it failed
    target: Floats  # the summary of the observed data, in its own shape
    error: Exception | None  # the first that was raised


class Simulation(NamedTuple):
    simulator: Callable[[Values, np.random.Generator], Any]
    summary: Callable[[Any], Any] | None
    observed: Any
    vectorized: bool

    def run(
        self,
        values: Values,
        n: int,
        rng: np.random.Generator,
        executor: Executor | None,
        advance: Callable[[int], None],
    ) -> Results:
        size = _VECTOR if self.vectorized else -(-n // _MOST_TASKS)
        starts = range(0, n, size)
        tasks = [
            ({name: own[i : i + size] for name, own in values.items()}, min(size, n - i), seed)
            for i, seed in zip(starts, rng.integers(2**63, size=len(starts)), strict=True)
        ]
        parts = []
        for part in mapping_on(executor)(self._task, tasks):
            parts.append(part)
            advance(len(part.summaries))
        error = next((part.error for part in parts if part.error), None)
        return Results(np.vstack([part.summaries for part in parts]), parts[0].target, error)

    def _task(self, task: tuple[Values, int, int]) -> Results:
        values, n, rng = task[0], task[1], np.random.default_rng(task[2])
        if self.vectorized:
            return self._together({name: own.copy() for name, own in values.items()}, n, rng)
        summary = self.summary or _unchanged
        observed = summary(self.observed)
        target, names, first_error = numbers(observed), _names(observed), None
        summaries = np.full((n, target.size), np.nan)
        columns = {
            name: own.tolist() if own.ndim == 1 else own.copy() for name, own in values.items()
        }
        for row in range(n):
            try:
                data = self.simulator({name: own[row] for name, own in columns.items()}, rng)
                found = None if has_failed(data) else summary(data)
            except NUMERICAL as error:
                found, first_error = None, first_error or error
            if found is not None:
                own = numbers(_in_order(found, names, hasattr(observed, "columns")))
                if _agree(own.shape, target.shape):
                    summaries[row] = own.ravel()
                elif np.isfinite(own).all():
                    raise _mismatch(own.shape, target.shape)
        return Results(summaries, target, first_error)

    def _together(self, values: Values, n: int, rng: np.random.Generator) -> Results:
        data = self.simulator(values, rng)
        if isinstance(data, Mapping):
            raise InputError("A vectorized simulator returns one array, with a row a simulation.")
        names = _names(self.observed)
        observed = np.asarray(_in_order(self.observed, names, hasattr(self.observed, "columns")))
        try:
            data = np.asarray(_in_order(data, names, as_columns=True))
        except InputError:
            raise
        except ValueError:
            raise InputError(
                "A vectorized simulator returns rows of one shape. Fill a failed one with NaN."
            ) from None
        if data.shape[:1] != (n,):
            raise InputError(
                f"A vectorized simulator returns a row for each set of parameters. It was given "
                f"{n:,}, and returned the shape {data.shape}."
            )
        if not _agree(data.shape[1:], observed.shape):
            raise _mismatch(data.shape[1:], observed.shape)
        rows = np.concatenate([observed.reshape(1, *data.shape[1:]), data])
        found = numbers(rows) if self.summary is None else by_row(self.summary, rows, True)
        summaries = found[1:].reshape(n, -1)
        if self.summary and data.dtype.kind == "f" and data.size:
            failed = ~np.isfinite(data).reshape(n, -1).any(axis=1)
            summaries = np.where(failed[:, None], np.nan, summaries)
        return Results(summaries, found[0], None)


def has_failed(data: Any) -> bool:
    """Asked before the summary, which might hide a NaN. Some NaNs alone may be missing cells."""
    if isinstance(data, np.ndarray) and data.dtype.kind == "f" and data.size:
        return not (math.isfinite(data.item(0)) or np.isfinite(data).any())
    return data is None or (isinstance(data, float) and not math.isfinite(data))


def _names(value: Any) -> list[Any]:
    """A mapping's keys as `numbers` orders them, or the text that labels a frame or a series."""
    if isinstance(value, Mapping):
        return sorted(value)
    labels = getattr(value, "columns", getattr(value, "index", ()))
    named = not callable(labels) and all(isinstance(label, str) for label in labels)
    return list(labels) if named and len(set(labels)) == len(labels) else []


def _in_order(value: Any, names: list[Any], as_columns: bool) -> Any:
    """Where both sides have names, those pair the numbers, and not their places."""
    if not names or not (own := _names(value)):
        return value
    if set(own) != set(names):
        raise InputError(
            f"A simulation has {quoted(own)}, but the observed data have {quoted(names)}."
        )
    parts = [value[name] for name in names]
    return np.column_stack(parts) if as_columns else parts


def _agree(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """A table may be flattened, but not turned."""
    if first == second:
        return True
    one, other = ([size for size in shape if size != 1] for shape in (first, second))
    return one == other or (min(len(one), len(other)) == 1 and math.prod(one) == math.prod(other))


def by_row(function: Callable[[Any], Any], rows: Any, at_once: bool) -> Floats:
    """With `at_once`, a single call is enough if it proves to treat each row on its own."""
    if at_once:
        try:
            whole = numbers(function(rows))
            ends = np.concatenate([numbers(function(rows[[row]])) for row in (0, -1)])
            if whole.shape == (len(rows), *ends.shape[1:]) and len(ends) == 2:
                np.testing.assert_allclose(whole[[0, -1]], ends, rtol=1e-9, atol=1e-12)
                return whole
        except (AssertionError, LookupError, TypeError, ValueError):
            pass
    return np.array([numbers(function(row)) for row in rows])


def numbers(value: Any) -> Floats:
    """An array. A mapping, or a list of arrays of different sizes, is joined end to end."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "c":
        return np.stack([value.real, value.imag], axis=-1).astype(np.float64)
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError):
        if isinstance(value, Mapping | list | tuple) and len(value):
            parts = map(value.get, sorted(value)) if isinstance(value, Mapping) else value
            return np.concatenate([numbers(part).ravel() for part in parts])
        raise InputError(f"ABC compares numbers, so give a summary= of {value!r:.60}.") from None


def _unchanged(data: Any) -> Any:
    return data


def _mismatch(simulated: tuple[int, ...], observed: tuple[int, ...]) -> InputError:
    return InputError(
        f"A simulation has the shape {simulated}, but the observed data have {observed}. Give "
        "observed in the form that the simulator returns; summary= is applied to both."
    )
