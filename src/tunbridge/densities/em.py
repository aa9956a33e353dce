"""The EM loop."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tunbridge.runtime.errors import FitWarning, warn

_Model = TypeVar("_Model")
_PLAIN_STEPS = 3  # early changes are large, and say little of the way on


class Climb(NamedTuple, Generic[_Model]):
    """Where EM stopped: the model, and the statistics that it was estimated from."""

    model: _Model
    statistics: Any
    n_iter: int
    converged: bool


def climb(
    model: _Model,
    expect: Callable[[_Model], tuple[float, Any]],
    maximise: Callable[[Any], _Model],
    max_iter: int,
    tol: float,
    step_done: Callable[[], None] = lambda: None,
    push: Callable[[Any, Any, float], Any] | None = None,
) -> Climb[_Model]:
    """Alternate `expect`, which gives the mean log likelihood and statistics, with `maximise`.

    Stops once a step gains less than `tol`. Under a prior the likelihood can also dip, and that
    too is a stop. With `tol` of 0, all `max_iter` steps are taken, and they are plain.

    `push(statistics, earlier, share)` carries statistics on by a share of their last change. With
    it, a long rise gathers Nesterov's momentum, and only a plain step that leaves the likelihood
    within `tol`, up or down, is a stop.
    """
    previous, earlier, n_iter, converged = -np.inf, None, 0, False
    n_rises, share = 0, 0.0
    while n_iter < max_iter and not converged:
        log_likelihood, statistics = expect(model)
        gain, n_iter = log_likelihood - previous, n_iter + 1
        converged = tol > 0 and not share and (abs(gain) if push else gain) < tol
        n_rises = n_rises + 1 if gain >= tol > 0 and n_iter < max_iter else 0
        share = max(n_rises - _PLAIN_STEPS, 0) / max(n_rises - _PLAIN_STEPS + 3, 1) if push else 0.0
        model = maximise(push(statistics, earlier, share) if push and share else statistics)
        previous, earlier = log_likelihood, statistics
        step_done()
    return Climb(model, statistics, n_iter, converged)


def doubt_unless(converged: bool, n_iter: int, tol: float) -> None:
    """For the climb that a fit ends with."""
    if tol > 0 and not converged:
        warn(FitWarning(f"EM had not converged after {n_iter} steps. Raise max_iter."))
