"""Tables of a posterior: moments, intervals and the probabilities of discrete values."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.posterior.convergence import element_blocks, mcse_mean, mixing
from tunbridge.posterior.elements import Elements, Names, labels_of, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel

_CHAIN_COLUMNS = ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")
_ROUNDING = 1e-12  # of a cumulative sum of chances
_MOST_FRACTIONAL_VALUES = 50


class Description(NamedTuple):
    """By element, over the draws or outcomes in which the element is present."""

    mean: Floats
    sd: Floats
    quantiles: Floats
    share_present: Floats


def summary(posterior: Posterior, names: Names, level: float) -> pd.DataFrame:
    low, high = interval_ends(level)
    selection = select(posterior, names)
    found = describe(posterior, selection, [low, 0.5, high])
    columns = {"mean": found.mean, "sd": found.sd}
    columns |= zip(
        [f"{100 * low:g}%", "median", f"{100 * high:g}%"], found.quantiles.T, strict=True
    )
    if posterior.is_markov:
        parts = [_chain_columns(each.of(posterior[each.name])) for each in selection]
        columns |= zip(_CHAIN_COLUMNS, np.hstack([np.empty((4, 0)), *parts]), strict=True)
    if (found.share_present < 1).any():
        columns["present"] = found.share_present
    return pd.DataFrame(columns, labels_of(selection))


def interval_ends(level: float) -> tuple[float, float]:
    """The probabilities that bound a central interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
    return (1 - level) / 2, (1 + level) / 2


def central_intervals(draws: Floats, level: float) -> Floats:
    """From rows by draws, to rows by two of those draws. Sorting beats `np.quantile` fourfold."""
    places = np.ceil(np.multiply(interval_ends(level), draws.shape[1])).astype(int) - 1
    return np.sort(np.ascontiguousarray(draws))[:, places]


def describe(
    posterior: Posterior, selection: list[Elements], quantiles: list[float]
) -> Description:
    rows = [np.empty((0, len(quantiles) + 3))]
    for elements in selection:
        values, chances = _weighted(posterior, elements)
        rows += _describe_variable(values, chances, np.array(quantiles))
    table = np.vstack(rows)
    return Description(table[:, 0], table[:, 1], table[:, 2:-1], table[:, -1])


def probabilities(posterior: Posterior, name: str) -> pd.Series | pd.DataFrame:
    [elements] = select(posterior, [name])
    values, chances = _weighted(posterior, elements)
    codes, distinct = pd.factorize(values.ravel(), sort=True, use_na_sentinel=False)
    if distinct.dtype.kind == "f":
        is_whole = distinct == distinct.round()
        n_fractional = np.count_nonzero(~is_whole & ~np.isnan(distinct))
        if chances is None and n_fractional > _MOST_FRACTIONAL_VALUES:
            raise InputError(f"{name!r} is continuous, so no one value has a probability.")
        if is_whole.all() and np.isfinite(distinct).all():
            distinct = distinct.astype(int)

    def shares(column: NDArray[np.intp]) -> Floats:
        totals = np.bincount(column, chances, len(distinct))
        return totals / totals.sum()

    table = [shares(column) for column in codes.reshape(values.shape).T]
    if elements.shape and name == elements.name:
        return pd.DataFrame(table, elements.labels(), distinct)
    return pd.Series(table[0], pd.Index(distinct, name=name), name="probability")


def _weighted(posterior: Posterior, elements: Elements) -> tuple[NDArray[Any], Floats | None]:
    """Outcomes by elements, with their chances; or else draws by elements, equally weighted."""
    if posterior.chances is not None and elements.name in posterior.outcomes:
        return elements.of(posterior.outcomes[elements.name]), posterior.chances
    values = elements.of(posterior[elements.name])
    return values.reshape(posterior.n_chains * posterior.n_draws, len(elements.places)), None


def _describe_variable(values: NDArray[Any], chances: Floats | None, at: Floats) -> list[Floats]:
    if not len(values):  # no draws are like one draw that lacks the variable
        values = np.full((1, values.shape[1]), np.nan)

    def describe_block(block: NDArray[Any]) -> Floats:
        rows = np.ascontiguousarray(block[0].T, dtype=float)
        with np.errstate(all="ignore"):
            found = _of_draws(rows, at) if chances is None else _of_outcomes(rows, chances, at)
            return np.column_stack(list(found))

    return in_parallel(describe_block, element_blocks(values[None]))


def _of_draws(rows: Floats, at: Floats) -> Iterator[Floats]:
    present = ~np.isnan(rows)
    count = present.sum(axis=1, keepdims=True)
    mean = rows.sum(axis=1, keepdims=True, where=present) / count
    yield mean
    yield np.sqrt(((rows - mean) ** 2).sum(1, keepdims=True, where=present) / (count - 1).clip(0))
    ordered, place = np.sort(rows), at * (count - 1)  # NaN sorts last
    below, above = (
        np.take_along_axis(ordered, to(place).astype(int), 1) for to in (np.floor, np.ceil)
    )
    quantiles = np.where(below == above, below, below + place % 1 * (above - below))
    yield np.where((count > 1) | (at == 0.5), quantiles, np.nan)  # one point has no interval
    yield count / rows.shape[1]


def _of_outcomes(rows: Floats, chances: Floats, at: Floats) -> Iterator[Floats]:
    present = ~np.isnan(rows)
    total = (present * chances).sum(axis=1, keepdims=True)
    weights = present * chances / total
    mean = (weights * rows).sum(axis=1, keepdims=True, where=weights != 0)
    yield mean
    yield np.sqrt((weights * (rows - mean) ** 2).sum(axis=1, where=weights != 0))
    order = np.argsort(rows)
    cumulative = np.take_along_axis(weights, order, 1).cumsum(axis=1)
    places = (cumulative[:, None, :] >= at[:, None] - _ROUNDING).argmax(axis=2)
    yield np.take_along_axis(rows, np.take_along_axis(order, places, 1), 1)
    yield np.where(present.all(axis=1, keepdims=True), 1, total / chances.sum())


def _chain_columns(draws: NDArray[Any]) -> Floats:
    found = mixing(draws)
    return np.array([mcse_mean(_influences(draws)), found.ess_bulk, found.ess_tail, found.r_hat])


def _influences(draws: NDArray[Any]) -> NDArray[Any]:
    """Values whose plain mean has the error of the mean over those draws that are present."""
    if not (absent := np.isnan(draws)).any():
        return draws
    with np.errstate(all="ignore"):
        share = 1 - absent.mean(axis=(0, 1))
        mean = np.where(absent, 0, draws).mean(axis=(0, 1)) / share
        return np.where(absent, 0, draws - mean) / share
