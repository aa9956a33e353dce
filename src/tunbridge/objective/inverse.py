"""The inverse Bayes formula: marginals from two conditionals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from tunbridge.dist.base import Distribution
from tunbridge.objective.tabulated import as_grid, spacings
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import one_of, positive

_MOST_CELLS = 25_000_000
_LOST_MASS = 0.01


@dataclass(frozen=True, eq=False)
class Marginals:
    """Probabilities, or for a continuous variable densities, at `x_values` and `y_values`."""

    x: Floats
    y: Floats
    joint: Floats  # x by y
    x_values: NDArray[Any]
    y_values: NDArray[Any]


class _Axis(NamedTuple):
    values: NDArray[Any]
    widths: Floats


def inverse_bayes(
    x_given_y: Any,
    y_given_x: Any,
    x: Any = None,
    y: Any = None,
    *,
    form: str = "pointwise",
    tol: float = 1e-6,
) -> Marginals:
    """Recover the marginals, or refuse conditionals that no joint distribution has.

    Each conditional is a table with a row for each given value, or a function from that value to
    a distribution. Functions need the points `x` and `y`, unless their values are finitely many.
    Two pandas frames are matched by their labels.
    "pointwise" is `p(x) ~ p(x|y0) / p(y0|x)`, and "integral" is `1 / sum(p(y|x) / p(x|y) dy)`.
    `tol` is how far the probabilities that the result implies may differ from the given ones.
    """
    form, tol = one_of("form", form, ["pointwise", "integral"]), positive("tol", tol)
    if callable(x_given_y) and callable(y_given_x):
        xs, ys = _axes(x_given_y, y_given_x, x, y)
        of_x, of_y = _evaluated(x_given_y, ys, xs, "x").T, _evaluated(y_given_x, xs, ys, "y")
    else:
        xs, ys, of_x, of_y = _matched(
            _table(x_given_y, "x_given_y").T, _table(y_given_x, "y_given_x")
        )

    # Both are x by y. A value that is impossible under every condition has no say.
    live = np.outer(np.isfinite(of_x).any(axis=1), np.isfinite(of_y).any(axis=0))
    both = np.isfinite(of_x) & np.isfinite(of_y)
    ratios = np.subtract(of_x, of_y, out=np.full(of_x.shape, np.nan), where=both)  # log p(x) / p(y)
    if not both.any():
        raise InputError("The conditionals are incompatible: no pair is possible under both.")
    if form == "integral":
        if (both != live).any():
            raise InputError("The integral form needs every pair to be possible. Use 'pointwise'.")
        sums = logsumexp(np.where(both, np.log(ys.widths) - ratios, -np.inf), axis=1)
        log_x = np.where(both.any(axis=1), -sums, -np.inf)
    else:
        log_x = _pointwise(ratios, np.where(both, of_x + of_y, -np.inf))
    log_x = log_x - logsumexp(log_x + np.log(xs.widths))

    joint = np.exp(log_x[:, None] + of_y)
    found = Marginals(np.exp(log_x), xs.widths @ joint, joint, xs.values, ys.values)
    _require_compatible(found, of_x, xs, ys, live, tol)
    return found


def _pointwise(ratios: Floats, merits: Floats) -> Floats:
    """From the likeliest y, and on through others where some pairs are impossible."""
    possible = np.isfinite(ratios)
    log_x, unused = np.full(len(ratios), -np.inf), possible.sum(axis=0) > 0
    row, column = np.unravel_index(merits.argmax(), merits.shape)
    log_x[row] = 0.0
    while True:
        new = possible[:, column] & np.isinf(log_x)
        log_x[new], unused[column] = ratios[new, column] - ratios[row, column] + log_x[row], False
        if np.isfinite(log_x[possible.any(axis=1)]).all():
            return log_x
        links = np.where(np.isfinite(log_x)[:, None] & unused, merits, -np.inf)
        if np.isinf(links.max()):
            raise InputError(
                "The possible pairs form separate blocks, whose shares could be anything."
            )
        row, column = np.unravel_index(links.argmax(), links.shape)


def _require_compatible(
    found: Marginals, of_x: Floats, xs: _Axis, ys: _Axis, live: Any, tol: float
) -> None:
    given = np.exp(of_x) * xs.widths[:, None]
    covered, weights = given.sum(axis=0), found.y * ys.widths
    implied = found.joint * xs.widths[:, None] / np.where(found.y > 0, found.y, 1) * covered
    gaps = np.where(live & (found.y > 1e-250), np.abs(implied - given), 0)
    if gaps.max() > tol:
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        x, y = (
            f"{v:g}" if isinstance(v, float) else v for v in (xs.values[row], ys.values[column])
        )
        raise InputError(
            f"The conditionals are incompatible: no joint distribution has both. At x = "
            f"{x}, y = {y}, they disagree by {gaps.max():.2g}, which is over tol."
        )
    if abs(weights @ covered - 1) > _LOST_MASS or abs(weights.sum() - 1) > _LOST_MASS:
        raise InputError(
            "The points miss part of the conditionals' mass. Widen or refine them; if that does "
            "not help, no proper joint distribution exists."
        )


def _table(table: Any, name: str) -> pd.DataFrame:
    """Logs, with a row for each given value. A table whose columns alone sum to 1 is turned."""
    try:
        cells = np.asarray(table, np.float64)
    except (TypeError, ValueError):
        raise InputError("Give two tables of probabilities, or two functions.") from None
    if cells.ndim == 2 and (cells >= 0).all():
        frame = pd.DataFrame(cells, *getattr(table, "axes", ()))
        for own in (frame, frame.T):
            if np.allclose(totals := own.to_numpy().sum(axis=1, keepdims=True), 1, atol=1e-4):
                with np.errstate(divide="ignore"):
                    return np.log(own / totals)
    raise InputError(f"{name} must be a table of probabilities, whose rows each sum to 1.")


def _matched(of_x: pd.DataFrame, of_y: pd.DataFrame) -> tuple[_Axis, _Axis, Floats, Floats]:
    """Two tables of x by y, in the order of the first. An axis without labels goes by position."""
    if of_x.shape != of_y.shape:
        raise InputError(
            f"x and y have {of_x.shape} values in x_given_y, but {of_y.shape} in y_given_x."
        )
    axes, second = [], of_y.to_numpy()
    for axis, (ours, theirs) in enumerate(zip(of_x.axes, of_y.axes, strict=True)):
        if ours.is_unique and set(ours) == set(theirs):
            second = second.take(theirs.get_indexer(ours), axis)
        elif isinstance(ours, pd.RangeIndex):
            ours = theirs
        elif not (isinstance(theirs, pd.RangeIndex) or ours.equals(theirs)):
            raise InputError(
                f"{'xy'[axis]} is {quoted(ours)} in x_given_y, but {quoted(theirs)} in y_given_x. "
                "Give the frames the same labels, or take .to_numpy() to pair them as they lie."
            )
        axes.append(_Axis(ours.to_numpy(), np.ones(len(ours))))
    return axes[0], axes[1], of_x.to_numpy(), second


def _axes(x_given_y: Any, y_given_x: Any, x: Any, y: Any) -> tuple[_Axis, _Axis]:
    if x is None and y is not None:
        return _axes(y_given_x, x_given_y, y, x)[::-1]
    if x is None:
        raise InputError("Give the points at which to work: x=, and y= unless y is finite.")
    x = as_grid(x, "The points")
    middle = _checked(y_given_x(x[len(x) // 2])).support
    if y is None:
        low, high = middle.limits
        if not (middle.discrete and high - low < _MOST_CELLS):
            raise InputError("Give the points of both variables, as x= and y=.")
        y = np.arange(low, high + 1)
    y = as_grid(y, "The points")
    if len(x) * len(y) > _MOST_CELLS:
        raise InputError(f"The points are limited to {_MOST_CELLS:,} pairs.")
    kinds = _checked(x_given_y(y[len(y) // 2])).support.discrete, middle.discrete
    xs, ys = (
        _Axis(v, np.ones(len(v)) if whole else spacings(v))
        for v, whole in zip((x, y), kinds, strict=True)
    )
    return xs, ys


def _checked(found: Any) -> Distribution:
    if not isinstance(found, Distribution) or found.batch_shape + found.event_shape:
        raise InputError("Each function must return one distribution of one number, from tb.dist.")
    return found


def _evaluated(conditional: Callable[[Any], Any], given: _Axis, own: _Axis, name: str) -> Floats:
    logs = np.array([_checked(conditional(value)).log_prob(own.values) for value in given.values])
    if not (logs < np.inf).all():
        point = own.values[(~(logs < np.inf)).any(axis=0).argmax()]
        raise InputError(f"The density of {name} is infinite at {point:g}. Leave that point out.")
    return logs
