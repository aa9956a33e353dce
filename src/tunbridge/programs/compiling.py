"""Compiling staged functions, once for each structure."""

import contextlib
import functools
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from tunbridge.programs.staging import Staged, walk, work_of

_MOST_KEPT = 64
_LIGHT_WORK, _LIGHT_PRODUCT = 2_000_000, 30_000
_TINY_INPUT, _TINY_CELLS = 48, 700
_NEEDS_RUNTIME = re.compile(r"hlo\.(custom_call|scatter|sort|top_k|fft|convolution|rng)")
# Each of these passes splits small loops up for threads or libraries, at a loss.
_SPLITTING = "tree_reduction_rewriter,cpu-parallel-task-assigner"
_FOR_LIGHT_WORK = {
    "xla_disable_hlo_passes": _SPLITTING,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,
}
# Inner loops as functions of their own vectorise better, but take half as long again to compile.
_FOR_TINY_KERNEL = _FOR_LIGHT_WORK | {
    "xla_disable_hlo_passes": f"{_SPLITTING},small-while-loop-hoisting"
}

_kept: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.Lock()
_seconds: ContextVar[float] = ContextVar("tunbridge_compiling", default=0.0)


def seconds_compiling() -> float:
    """A clock that runs only while this thread traces or compiles."""
    return _seconds.get()


@contextlib.contextmanager
def compile_time() -> Iterator[None]:
    before, start = _seconds.get(), time.perf_counter()
    try:
        yield
    finally:
        _seconds.set(before + time.perf_counter() - start)


def compiled(
    build: Callable[..., Any],
    staged: Staged,
    *examples: Any,
    settings: tuple[Hashable, ...] = (),
    is_loop: bool = False,
) -> Callable[..., Any]:
    """Compile `build(function, *settings, *args)`, for arguments shaped like `examples`.

    The result takes the arguments and returns NumPy arrays, and may be called from any thread.
    """
    with compile_time(), jax.enable_x64():
        numbers = jax.device_put(staged.numbers)
        (device,) = numbers[0].devices()
        leaves, tree = jax.tree.flatten(examples)
        shapes = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
        key = (build, settings, staged.structure, tree, shapes, device)
        with _lock:
            executable = _kept.pop(key, None)
        if executable is None:

            def whole(numbers: Any, *args: Any) -> Any:
                return build(functools.partial(staged, numbers), *settings, *args)

            if device.platform == "cpu" and _is_light(staged):
                executable = _compile_light(jax.jit(whole), (numbers, *examples), staged, is_loop)
            else:
                executable = jax.jit(whole).lower(numbers, *examples).compile()
        with _lock:
            _kept[key] = executable
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)

    def call(*args: Any) -> Any:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, executable(numbers, *args))

    return call


def _is_light(staged: Staged) -> bool:
    """Whether plain loops suit the function better than threads and matrix libraries."""
    products = (e for e, _ in walk(staged.equations) if e.primitive.name == "dot_general")
    return staged.work <= _LIGHT_WORK and all(
        work_of(e) <= max(_LIGHT_PRODUCT, *(atom.aval.size for atom in e.invars)) for e in products
    )


def _compile_light(function: Any, examples: tuple[Any, ...], staged: Staged, is_loop: bool) -> Any:
    lowered = jax.jit(_one_kernel(function)).lower(*examples) if is_loop else None
    is_tiny = staged.inputs[0].aval.size <= _TINY_INPUT and staged.cells <= _TINY_CELLS
    options = _FOR_TINY_KERNEL if is_tiny else _FOR_LIGHT_WORK
    if lowered is None or _NEEDS_RUNTIME.search(lowered.as_text()):
        lowered, options = function.lower(*examples), _FOR_LIGHT_WORK
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError:  # XLA's hints are not a stable interface
        return function.lower(*examples).compile()


def _one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Ask XLA for one native function. It would otherwise dispatch each small operation."""

    def marked(*args: Any) -> Any:
        (first, *rest), tree = jax.tree.flatten(function(*args))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, [first, *rest])

    return marked
