"""`minimize`: the loop of asking, trying and telling."""

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from tunbridge.optimize.optimizer import Exhausted, Optimizer
from tunbridge.optimize.trials import Best
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import mapping_on, whole_number


def minimize(
    function: Callable[[dict[str, Any]], Any],
    space: Mapping[str, Any],
    n_calls: int = 50,
    *,
    catch: Any = (),
    batch_size: int = 1,
    executor: Executor | None = None,
    progress: bool = True,
    **settings: Any,
) -> Best:
    """Minimise `function(params)` in `n_calls` trials, counting those of a study that is resumed.

    It returns a number, or a dictionary of `Optimizer.tell`'s `value`, `gradient` and
    `constraints`. The exceptions in `catch` count as failed trials. `settings` go to `Optimizer`.
    An `executor` runs `batch_size` trials at a time, and changes nothing in the result.
    """
    study, size = Optimizer(space, **settings), whole_number("batch_size", batch_size)
    tried = partial(_tried, function, tuple(catch) if isinstance(catch, list) else catch)
    n_left = whole_number("n_calls", n_calls) - len(study.trials_)
    with progress_bar("Trials", n_left, progress) as step_done:
        while batch := _asked(study, min(size, n_calls - len(study.trials_))):
            for params, told in zip(batch, mapping_on(executor)(tried, batch), strict=True):
                study.tell(params, **told)
                step_done()
    return replace(study.best, study=study)


def _asked(study: Optimizer, count: int) -> list[dict[str, Any]]:
    """Fewer, if the space runs out."""
    batch: list[dict[str, Any]] = []
    with contextlib.suppress(Exhausted):
        while len(batch) < count:
            batch.append(study.ask())
    return batch


def _tried(function: Callable[[dict[str, Any]], Any], caught: Any, params: dict[str, Any]) -> Any:
    try:
        outcome = function(dict(params))
    except caught:
        outcome = None
    told = outcome if isinstance(outcome, Mapping) else {"value": outcome}
    if not {"value"} <= told.keys() <= {"value", "gradient", "constraints"}:
        raise InputError(
            f"A returned dictionary takes value, gradient and constraints; got {told!r}."
        )
    return told
