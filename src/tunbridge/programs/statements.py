"""The statements of a program. What they do depends on the run that is under way."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import jax
import numpy as np

from tunbridge.dist.arrays import Array, as_floats, is_jax, namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.programs.shapes import batch_of, observations_of
from tunbridge.programs.values import as_array, as_arrays
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import whole_number

Step: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]


class Run(ABC):
    """One pass through a program."""

    @abstractmethod
    def sample(self, name: str, distribution: Distribution, batch: Shape) -> Any: ...

    @abstractmethod
    def observe(self, name: str, distribution: Distribution, value: Array) -> Any: ...

    @abstractmethod
    def deterministic(self, name: str, value: Array) -> None: ...

    @abstractmethod
    def factor(self, name: str, log_weight: Array) -> None: ...

    @abstractmethod
    def scan(self, step: Step, init: Any, xs: Any, length: int) -> tuple[Any, Any]: ...

    def before(self, statement: str) -> None:  # noqa: B027
        """Refuse a statement that could not take effect."""

    @contextlib.contextmanager
    def minibatch(self, columns: Sequence[Array]) -> Iterator[Sequence[Any]]:
        yield columns


current: ContextVar[Run | None] = ContextVar("tunbridge_run", default=None)


def _run(statement: str, name: object = "") -> Run:
    run = current.get()
    if run is None:
        raise InputError(
            f"tb.{statement} works only inside a program. Pass the function itself, uncalled: "
            "tb.infer(program, args=...) or tb.simulate(program, args=...)."
        )
    if not isinstance(name, str):
        raise InputError(f"tb.{statement} takes a name first; got a {type(name).__name__}.")
    run.before(statement)
    return run


def sample(
    name: str, distribution: Distribution, *, shape: int | Sequence[int] | None = None
) -> Any:
    """An unknown. `shape` is that of its batch: a distribution's own event axes follow it."""
    return _run("sample", name).sample(name, distribution, batch_of(name, distribution, shape))


def observe(
    name: str,
    distribution: Distribution,
    value: Any = None,
    *,
    shape: int | Sequence[int] | None = None,
) -> Any:
    """Data that came from `distribution`. Returns them, with any missing cells filled in.

    NaN and null cells are missing. With no `value`, all are, and `shape` can say how many.
    """
    run = _run("observe", name)
    return run.observe(name, distribution, observations_of(name, distribution, value, shape))


def deterministic(name: str, value: Any) -> Any:
    """Keep a derived quantity among the draws, and return it."""
    array = as_array(list(value) if isinstance(value, tuple) else value)
    if not is_jax(array) and np.asarray(array).dtype.kind not in "biuf":
        raise InputError(f"{name!r} must be a number or an array of numbers.")
    _run("deterministic", name).deterministic(name, namespace(array).asarray(array))
    return value


def factor(name: str, log_weight: Any) -> None:
    """Add a term, or the sum of an array of terms, to the log density."""
    run, terms = _run("factor", name), as_array(log_weight)
    if namespace(terms).asarray(terms).dtype.kind == "b":
        raise InputError(
            f"{name!r} takes a log weight. For a condition, give np.where(ok, 0, -np.inf)."
        )
    run.factor(name, as_floats(terms))


def scan(step: Step, init: Any, xs: Any = None, length: int | None = None) -> tuple[Any, Any]:
    """Loop `carry, y = step(carry, x)` over the first axis of `xs`; return the carry and the ys.

    `step` may sample and observe, and its variables gain a first axis. A `length` beyond the end of
    an array of `xs` pads that with missing values, which is how a program forecasts.
    """
    run, xs = _run("scan"), as_arrays(xs)
    if any(np.ndim(column) == 0 for column in jax.tree.leaves(xs)):
        raise InputError("tb.scan loops over arrays, and xs holds a single number.")
    lengths = {len(column) for column in jax.tree.leaves(xs)}
    if length is None and len(lengths) != 1:
        raise InputError(f"tb.scan needs a length, or xs of one length; got {sorted(lengths)}.")
    steps = max(lengths) if length is None else whole_number("length", length, least=0)
    if steps < max(lengths, default=0):
        raise InputError(f"tb.scan: length is {steps}, but xs has {max(lengths)} steps.")
    return run.scan(step, init, jax.tree.map(lambda column: _padded(column, steps), xs), steps)


def _padded(column: Array, length: int) -> Array:
    if len(column) == length:
        return column
    gaps = np.full((length - len(column), *column.shape[1:]), np.nan)
    return namespace(column).concatenate([column, gaps])


@contextlib.contextmanager
def minibatch(*columns: Any) -> Iterator[Any]:
    """Yield some rows of the columns under VI with a `batch_size`, and otherwise all of them.

    What is observed within the block is weighted to stand for all the rows.
    """
    arrays = [as_array(column) for column in columns]
    if len({np.shape(array)[:1] or None for array in arrays} | {None}) != 2:
        raise InputError("tb.minibatch takes one or more arrays with the same number of rows.")
    with _run("minibatch").minibatch(arrays) as rows:
        yield rows[0] if len(rows) == 1 else tuple(rows)
