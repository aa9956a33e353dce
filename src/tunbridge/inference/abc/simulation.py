"""Running the user's simulator, in tasks whose random numbers do not depend on who runs them."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from tunbridge.inference.abc.space import Values
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_MOST_TASKS, _VECTOR = 256, 1000
_NUMERICAL = ArithmeticError, ValueError, RuntimeError  # any other error is taken for a bug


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
        for part in (executor.map if executor else map)(self._task, tasks):
            parts.append(part)
            advance(len(part.summaries))
        error = next((part.error for part in parts if part.error), None)
        return Results(np.vstack([part.summaries for part in parts]), parts[0].target, error)

    def _task(self, task: tuple[Values, int, int]) -> Results:
        values, n, rng = task[0], task[1], np.random.default_rng(task[2])
        if self.vectorized:
            return self._together({name: own.copy() for name, own in values.items()}, n, rng)
        summary = self.summary or _unchanged
        target, first_error = numbers(summary(self.observed)), None
        summaries = np.full((n, target.size), np.nan)
        columns = {
            name: own.tolist() if own.ndim == 1 else own.copy() for name, own in values.items()
        }
        for row in range(n):
            try:
                data = self.simulator({name: own[row] for name, own in columns.items()}, rng)
                found = None if data is None else summary(data)
            except _NUMERICAL as error:
                found, first_error = None, first_error or error
            if found is not None:
                own = numbers(found)
                if own.size != target.size and not np.isnan(own).any():
                    raise _mismatch(own.shape, target.shape)
                summaries[row] = own.ravel() if own.size == target.size else np.nan
        return Results(summaries, target, first_error)

    def _together(self, values: Values, n: int, rng: np.random.Generator) -> Results:
        data = self.simulator(values, rng)
        if isinstance(data, Mapping):
            raise InputError("A vectorized simulator returns one array, with a row a simulation.")
        data, observed = np.asarray(data), np.asarray(self.observed)
        if data.shape[:1] != (n,):
            raise InputError(
                f"A vectorized simulator returns a row for each set of parameters. It was given "
                f"{n:,}, and returned the shape {data.shape}."
            )
        if data[0].size != observed.size:
            raise _mismatch(data.shape[1:], observed.shape)
        rows = np.concatenate([observed.reshape(1, *data.shape[1:]), data])
        found = numbers(rows) if self.summary is None else by_row(self.summary, rows, True)
        return Results(found[1:].reshape(n, -1), found[0], None)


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
