"""While a program is traced, JAX's tracers answer to NumPy and pandas.

A wrapper around each random value would be tidier, but JAX refuses one in `jax.nn.sigmoid`,
`lax.scan` and `array[z]`, and returns bare tracers from all else. So the methods below are lent to
the tracer class itself. They act only in a thread that is running a program, and never on JAX's own
calls; the class is restored when the last program ends.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from tunbridge.dist.arrays import Array, holds_jax, is_jax
from tunbridge.programs.indexing import looked_up
from tunbridge.programs.values import as_array, as_arrays
from tunbridge.runtime.errors import quoted

_MOST_UNPACKED = 256
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_COMPARISONS)

_names: ContextVar[dict[int, tuple[Array, tuple[str, ...]]] | None] = ContextVar(
    "tunbridge_names", default=None
)
"""By identity, each tracer of the run (held, so that its id stays its own) and its variables."""

_overwritten: ContextVar[tuple[weakref.ref[Any], ...]] = ContextVar("tunbridge_out", default=())


class Unsupported(TypeError):
    """A NumPy function that has no JAX counterpart."""


def named(value: Array, *variables: str) -> Array:
    """Note which variables a value came from, for error messages."""
    names = _names.get()
    if names is not None and variables and is_jax(value):
        names[id(value)] = value, tuple(dict.fromkeys(variables))
    return value


def has_lost_write() -> bool:
    """Whether an array that a random value was written into is still in use.

    It cannot hold one. `total += x` is harmless, since it rebinds the name and frees the array.
    """
    return any(array() is not None for array in _overwritten.get())


def _variables(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(name for item in value for name in _variables(item))
    return (_names.get() or {}).get(id(value), (None, ()))[1]


def _apply(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    variables = _variables(args)
    try:
        return named(function(*args, **kwargs), *variables)
    except (TypeError, ValueError) as error:
        vars(error).setdefault("variables", list(dict.fromkeys(variables)))
        raise


def _counterpart(name: str, *homes: Any) -> Callable[..., Any]:
    for home in homes:
        if hasattr(home, name):
            return getattr(home, name)
    raise Unsupported(f"JAX has no counterpart of {name}")


def _ufunc(_: Array, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    if _names.get() is None:
        return NotImplemented
    for array in kwargs.pop("out", ()):
        if isinstance(array, np.ndarray) and array.flags.writeable:
            _overwritten.set((*_overwritten.get(), weakref.ref(array)))
    function = _counterpart(ufunc.__name__, jnp, jax.scipy.special)
    function = function if method == "__call__" else _counterpart(method, function)
    return _apply(function, tuple(map(as_array, args)), kwargs)


def _function(_: Array, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if _is_from("jax"):
        return function._implementation(*args, **kwargs)
    if function is np.take and is_jax(args[0]) and not kwargs and len(args) == 2:
        return named(args[0].ravel(), *_variables(args[0]))[args[1]]
    module = getattr(jnp, function.__module__.rpartition(".")[2], jnp)  # such as linalg
    return _apply(_counterpart(function.__name__, module), as_arrays(args), as_arrays(kwargs))


def _operator(own: Callable[..., Any], tracer: Array, other: Any) -> Any:
    return _apply(own, (tracer, as_array(other)), {})


def _item(own: Callable[..., Any], tracer: Array, index: Any) -> Array:
    parts = tuple(map(as_array, index if isinstance(index, tuple) else (index,)))
    ends = [end for p in parts if isinstance(p, slice) for end in (p.start, p.stop, p.step)]
    variables = _variables(tracer)
    if holds_jax((parts, ends)):
        return named(own(tracer, parts), *variables)
    label = f"a value made from {quoted(variables)}" if variables[1:] else quoted(variables)
    return named(looked_up(tracer, parts, label or "a random value"), *variables)


def _objects(own: Callable[..., Any], tracer: Array, dtype: Any = None, **_: Any) -> Array:
    """An array of objects, so that `np.array([a, b])` works."""
    if tracer.dtype.kind != "f" or tracer.size > _MOST_UNPACKED or dtype not in (None, object):
        return own(tracer)
    cells = [tracer] if tracer.ndim == 0 else jnp.unstack(tracer.ravel())
    return np.fromiter(cells, object, tracer.size).reshape(tracer.shape)


def _attribute(own: Callable[..., Any], tracer: Array, name: str) -> Any:
    """NumPy applies a ufunc to an array of objects by calling a method of that name."""
    ufunc = vars(np).get(name)
    return functools.partial(ufunc, tracer) if isinstance(ufunc, np.ufunc) else own(tracer, name)


def _is_from(*libraries: str) -> bool:
    """Whether the caller's caller is code of one of these libraries, or outside any program."""
    module = sys._getframe(2).f_globals.get("__name__", "")
    return _names.get() is None or module.partition(".")[0] in libraries


def _around(name: str, lent: Callable[..., Any]) -> Callable[..., Any]:
    own = getattr(jax.core.Tracer, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return own(*args, **kwargs) if _is_from("jax", "scipy") else lent(own, *args, **kwargs)

    return method


_WRAPPED: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": _operator for name in _OPERATORS},
    "__getitem__": _item,
    "__array__": _objects,
    "__getattr__": _attribute,
}
_LENT = {name: _around(name, lent) for name, lent in _WRAPPED.items()} | {
    "__array_ufunc__": _ufunc,
    "__array_function__": _function,
    "__pandas_priority__": 5000,  # above a frame's, so that `column * value` comes here
}
_OWN = dict(vars(jax.core.Tracer))
_lock, _n_programs = threading.Lock(), 0


@contextlib.contextmanager
def answering_to_numpy() -> Iterator[None]:
    names, overwritten = _names.set({}), _overwritten.set(())
    _count(+1)
    try:
        yield
    finally:
        _count(-1)
        _names.reset(names)
        _overwritten.reset(overwritten)


def _count(change: int) -> None:
    global _n_programs
    with _lock:
        _n_programs += change
        for name, lent in _LENT.items():
            if _n_programs or name in _OWN:
                setattr(jax.core.Tracer, name, lent if _n_programs else _OWN[name])
            else:
                delattr(jax.core.Tracer, name)
