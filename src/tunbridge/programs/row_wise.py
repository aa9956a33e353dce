"""A staged function applied to many rows, some at a time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from tunbridge.programs.compiling import compiled
from tunbridge.programs.staging import Staged, walk
from tunbridge.runtime.threads import for_each

_MOST_CELLS, _WORTH_THREADS = 2**19, 100_000


class RowWise:
    """Calls `staged(row, *shared)`, or `build(staged, row, *shared)`, for each row."""

    def __init__(
        self,
        staged: Staged,
        row: Any,
        *shared: Any,
        most: int,
        least: int = 1,
        build: Callable[..., Any] | None = None,
    ) -> None:
        self.size = max(min(most, _MOST_CELLS // staged.cells), least)
        rows = jax.tree.map(lambda a: np.broadcast_to(a, (self.size, *np.shape(a))), row)
        operations = {equation.primitive.name for equation, _ in walk(staged.equations)}
        # Side by side, every row would take each branch and wait for the longest loop.
        in_turn = bool(operations & {"while", "cond"}) and "pure_callback" not in operations
        settings = build, self.size, in_turn
        self._call = compiled(_mapped, staged, rows, *shared, settings=settings, is_loop=in_turn)
        is_heavy = self.size * staged.work > _WORTH_THREADS
        self._is_threaded = is_heavy and "pure_callback" not in operations

    def _run(self, start: int, n_rows: int, rows: Any, shared: tuple[Any, ...]) -> Any:
        taken = np.minimum(np.arange(start, start + self.size), n_rows - 1)
        results = self._call(jax.tree.map(lambda array: array[taken], rows), *shared)
        return jax.tree.map(lambda array: array[: n_rows - start], results)

    def runs(self, n_rows: int, rows: Any, *shared: Any) -> Iterator[Any]:
        """The results for successive runs of rows."""
        return (self._run(start, n_rows, rows, shared) for start in range(0, n_rows, self.size))

    def __call__(self, n_rows: int, rows: Any, *shared: Any, pick: int | None = None) -> Any:
        """The results for all the rows, or only the one at `pick` in their tuple."""
        whole: Any = None

        def keep(run: tuple[int, Any]) -> None:
            nonlocal whole
            start, results = run[0], run[1] if pick is None else run[1][pick]
            if whole is None:
                whole = jax.tree.map(lambda a: np.empty((n_rows, *a.shape[1:]), a.dtype), results)
            for array, part in zip(*map(jax.tree.leaves, (whole, results)), strict=True):
                array[start : start + self.size] = part

        starts = range(0, n_rows, self.size)
        for_each(
            lambda at: (at, self._run(at, n_rows, rows, shared)), starts, keep, self._is_threaded
        )
        return whole


def _mapped(function: Any, build: Any, size: int, in_turn: bool, rows: Any, *shared: Any) -> Any:
    whole = function if build is None else functools.partial(build, function)

    def one(row: Any) -> Any:
        return whole(row, *shared)

    return jax.lax.map(one, rows) if in_turn else jax.vmap(one, axis_size=size)(rows)
