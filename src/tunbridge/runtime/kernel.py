"""The one way a loop is compiled.

A kernel's annotations are its signature, so it compiles once, whatever the writability of the
arrays that reach it. Numba is imported at the first call, not before.
"""

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Singles: TypeAlias = NDArray[np.float32]
Shorts: TypeAlias = NDArray[np.uint16]
Rows: TypeAlias = slice | NDArray[np.integer[Any]]


class _Layout(NamedTuple):
    dtype: str
    ndim: int
    written: bool = False


Vector: TypeAlias = Annotated[Floats, _Layout("float64", 1)]
Matrix: TypeAlias = Annotated[Floats, _Layout("float64", 2)]
Stack: TypeAlias = Annotated[Floats, _Layout("float64", 3)]
IntVector: TypeAlias = Annotated[Ints, _Layout("int32", 1)]
IntMatrix: TypeAlias = Annotated[Ints, _Layout("int32", 2)]
OutVector: TypeAlias = Annotated[Floats, _Layout("float64", 1, written=True)]
OutMatrix: TypeAlias = Annotated[Floats, _Layout("float64", 2, written=True)]
OutStack: TypeAlias = Annotated[Floats, _Layout("float64", 3, written=True)]
OutIntVector: TypeAlias = Annotated[Ints, _Layout("int32", 1, written=True)]
OutIntMatrix: TypeAlias = Annotated[Ints, _Layout("int32", 2, written=True)]
LongVector: TypeAlias = Annotated[Longs, _Layout("int64", 1)]
LongMatrix: TypeAlias = Annotated[Longs, _Layout("int64", 2)]
OutLongVector: TypeAlias = Annotated[Longs, _Layout("int64", 1, written=True)]
ShortVector: TypeAlias = Annotated[Shorts, _Layout("uint16", 1)]
OutShortVector: TypeAlias = Annotated[Shorts, _Layout("uint16", 1, written=True)]
SingleMatrix: TypeAlias = Annotated[Singles, _Layout("float32", 2)]
OutSingleMatrix: TypeAlias = Annotated[Singles, _Layout("float32", 2, written=True)]
OutLongMatrix: TypeAlias = Annotated[Longs, _Layout("int64", 2, written=True)]
WordMatrix: TypeAlias = Annotated[NDArray[np.uint64], _Layout("uint64", 2)]
OutWordMatrix: TypeAlias = Annotated[NDArray[np.uint64], _Layout("uint64", 2, written=True)]
FlagMatrix: TypeAlias = Annotated[NDArray[np.bool_], _Layout("boolean", 2)]
OutFlagMatrix: TypeAlias = Annotated[NDArray[np.bool_], _Layout("boolean", 2, written=True)]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# These two fast-math flags let sums vectorise, and leave NaN and infinity meaning what they say.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_compiling = threading.Lock()
_unregistered: list[Callable[..., Any]] = []


def inlined(function: _Function) -> _Function:
    """Let kernels call `function`. Numba's cache sees a change only in the kernel's own file."""
    _unregistered.append(function)
    return function


def kernel(function: _Function) -> _Function:
    """Compile `function` at its first call. Its arrays must be C-contiguous."""
    compiled: Callable[..., Any] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _compiling, _without_collection():
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    return cast(_Function, call)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes many small objects, and collecting them as it goes takes a fifth longer."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    import numba
    from numba.extending import register_jitable

    import tunbridge.runtime.lanes_llvm  # noqa: F401

    def numba_type(hint: Any) -> Any:
        if hint in (int, float, bool):
            return numba.typeof(hint())
        dtype, ndim, written = get_args(hint)[1]
        return numba.types.Array(getattr(numba, dtype), ndim, "C", readonly=not written)

    while _unregistered:
        register_jitable(forceinline=True, **_ARITHMETIC)(_unregistered.pop())
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(numba_type(hint) for name, hint in hints.items() if name != "return")
    build = functools.partial(
        numba.njit, signature, nogil=True, no_cfunc_wrapper=True, **_ARITHMETIC
    )
    try:
        return build(cache=True)(function)
    except (RuntimeError, OSError):  # no folder is writable
        return build()(function)
