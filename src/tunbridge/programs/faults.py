"""Failures inside a program, told with the user's own line and a remedy."""

import contextlib
import linecache
import re
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

import jax

from tunbridge.programs.tracers import Unsupported
from tunbridge.runtime.errors import InputError, quoted

_LIBRARIES = ("tunbridge", "jax", "jaxlib", "numpy", "scipy", "pandas", "polars", "contextlib.py")
_OTHER_METHODS = 'method="smc", "importance", "mh" or "enumerate"'
_MISMATCH = re.compile(r"broadcast|incompatible shapes|contracting dimensions|not aligned", re.I)
_REFUSAL = re.compile(r"Tracer|ufunc.*not support|immutable|interpreting argument|reindex_like")


class Untraceable(InputError):
    """A program that runs only on actual numbers."""


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, IndexError, AttributeError, RecursionError) as error:
        clearer = _clearer(error)
        if clearer is None:
            raise
        raise clearer from error


def _clearer(error: Exception) -> InputError | None:
    frames = list(traceback.walk_tb(error.__traceback__))
    line = user_line(
        (frame.f_code.co_filename, number)
        for frame, number in frames
        if frame.f_code.co_name != "__init__"  # that of a dataclass has no file
    )
    if remedy := _remedy_for_tracing(error):
        return Untraceable(f"{remedy}{line}")
    if isinstance(error, RecursionError):
        return InputError(
            f"The program recursed too deeply. It must always stop and, to be enumerated, "
            f"have finitely many outcomes.{line}"
        )
    if re.match(r"sample\(\) (takes 2 positional|got an unexpected)", str(error)):
        return InputError(
            f"Write tb.sample(name, distribution, shape=...); data go to tb.observe.{line}"
        )
    if "read-only" in str(error):
        return InputError(f"A program may not change its arguments: write y = y - 1.{line}")
    if isinstance(error, InputError):
        return type(error)(f"{error}{line}")
    if isinstance(error, IndexError) or _MISMATCH.search(str(error)):
        names = getattr(error, "variables", None)
        subject = f"With {quoted(names)}: " if names else ""
        return InputError(f"{subject}{str(error).splitlines()[0].rstrip('. ')}.{line}")
    return None


def _remedy_for_tracing(error: BaseException) -> str | None:
    errors = jax.errors
    if isinstance(error, errors.TracerBoolConversionError):
        return (
            "The program branches on a random value, so it has no gradient. Write the choice with "
            f"np.where (and np.stack for np.array), or use {_OTHER_METHODS}."
        )
    if isinstance(error, errors.TracerIntegerConversionError | errors.NonConcreteBooleanIndexError):
        return (
            "A random value, or a step of tb.scan, sets a length or picks from a list. To pick, "
            f"write jax.numpy.asarray(table)[index]; for a random length, use {_OTHER_METHODS}."
        )
    if isinstance(error, errors.JAXTypeError | Unsupported) or _REFUSAL.search(str(error)):
        return (
            "A random value reached code that needs actual numbers. Use jax.numpy or "
            "jax.scipy.special there, jax.numpy.asarray(table)[index] to pick, and np.stack to "
            "fill an array. Columns must hold numbers, and cannot be given random ones. Or use "
            f"{_OTHER_METHODS}."
        )
    return _remedy_for_tracing(error.__cause__) if error.__cause__ else None


def user_line(frames: Iterable[tuple[str, int]]) -> str:
    """The innermost of the frames (outermost first) that is the user's, to end a message with."""
    for file, number in reversed(list(frames)):
        if not _is_library(Path(file)):
            code = linecache.getline(file, number).strip()
            return f" ({Path(file).name}, line {number}{code and ': '}{code:.120})"
    return ""


def _is_library(file: Path) -> bool:
    roots = (Path(__file__).parents[2], Path(jax.__file__).parents[1], Path(re.__file__).parents[1])
    return file.suffix in (".pyx", ".pxi") or any(
        file.is_relative_to(root / name) for root in roots for name in _LIBRARIES
    )
