"""A check that no index is out of range. JAX clamps such an index without a word."""

from collections.abc import Callable
from typing import Any

from jax.experimental import checkify

from tunbridge.programs.compiling import compiled
from tunbridge.programs.faults import user_line
from tunbridge.programs.indexing import CHECKED
from tunbridge.programs.staging import Staged, walk
from tunbridge.programs.survey import Survey
from tunbridge.runtime.errors import InputError, quoted

_INDEXING = ("gather", "scatter", "dynamic_slice", "dynamic_update_slice")


def check_indices(survey: Survey, staged: Staged, *args: Any) -> None:
    """Run the function once with checks, if it has indices that could not be checked on sight."""
    if not any(
        equation.primitive.name.startswith(_INDEXING) and equation.params.get("mode") != CHECKED
        for equation, _ in walk(staged.equations)
    ):
        return
    failure = compiled(_checked, staged, *args)(*args).get_exception()
    if failure is None:
        return
    shape = failure.operand_shape
    names = [name for name, site in survey.sites.items() if shape in (site.shape, site.full_shape)]
    suspects = [name for name in names if survey.sites[name].role != "observed"] or names
    frames = [(frame.file_name, frame.line_num) for frame in failure.traceback_info.frames]
    raise InputError(
        f"Cannot index an array of shape {shape}{f', as of {quoted(suspects)}' * bool(suspects)}: "
        f"{str(failure).partition(': ')[2].strip()} Codes start at 0.{user_line(frames[::-1])}"
    )


def _checked(function: Callable[..., Any], *args: Any) -> Any:
    return checkify.checkify(function, errors=checkify.index_checks)(*args)[0]
