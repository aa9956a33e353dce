"""The observations against data that the fitted model makes."""

import dataclasses
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tunbridge.posterior.elements import Elements
from tunbridge.posterior.origin import Draws
from tunbridge.posterior.posterior import Posterior
from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    BLUE,
    INK,
    Place,
    footnote,
    laid_out,
    legend,
    short,
    styled,
    whole,
)
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.kernel import Floats

_FEWEST_REPLICATES, _MOST_REPLICATES, _MOST_VALUES = 50, 1000, 2**22
_MOST_PANELS, _MOST_SINGLY, _MOST_BINS = 6, 30, 40
_BANDS = {"90%": (0.05, 0.95, 0.2), "50%": (0.25, 0.75, 0.45)}  # two quantiles and an opacity


def predictive(posterior: Posterior, name: str | None = None, *, ax: Place | None = None) -> Figure:
    """An observed variable, or each of them, against replicates from `posterior.predict()`.

    A few observations are shown one by one. Many are counted, by value or in bins.
    """
    observed = require(posterior, "Posterior").observed
    if name is not None and name not in observed:
        raise InputError(f"Nothing named {name!r} is observed: {suggestion(name, list(observed))}")
    names = [
        each for each in (observed if name is None else [name]) if np.isfinite(observed[each]).any()
    ]
    if not names:
        raise InputError("A predictive check needs observations, and there are none.")
    shown, replicates = names[:_MOST_PANELS], _replicates(posterior)

    with styled():
        n_columns = min(len(shown), 2)
        n_rows = -(-len(shown) // n_columns)
        figure, panels = laid_out(ax, (9, 0.8 + 2.8 * n_rows), len(shown), n_columns)
        for axes, each in zip(panels, shown, strict=True):
            if each not in replicates or replicates[each].shape[2:] != np.shape(observed[each]):
                raise InputError(f"The program does not predict {each!r} as it was observed.")
            _compare(axes, each, np.asarray(observed[each], dtype=float), replicates[each][0])
        keys = [Patch(color=BLUE, alpha=alpha, linewidth=0) for *_, alpha in _BANDS.values()]
        labels = [f"middle {share} of replicates" for share in _BANDS]
        legend(
            figure,
            [Line2D([], [], color=INK, marker="o", markersize=4, linestyle=""), *keys],
            ["observed", *labels],
        )
        if len(shown) < len(names):
            footnote(
                figure, f"{len(shown)} of {len(names):,} variables; choose another with name=."
            )
    return whole(figure)


def _replicates(posterior: Posterior) -> Draws:
    """Predictions from evenly spaced draws, as one chain. A lone draw is used many times."""
    if not posterior.n_draws:
        raise InputError("There are no draws to predict from.")
    n_values = sum(np.size(values) for values in posterior.observed.values())
    count = np.clip(_MOST_VALUES // n_values, _FEWEST_REPLICATES, _MOST_REPLICATES)
    total = posterior.n_chains * posterior.n_draws
    chosen = np.divmod(np.arange(count) * total // count, posterior.n_draws)
    draws = {name: values[chosen][None] for name, values in posterior.items()}
    return dataclasses.replace(posterior, draws=draws, sample_stats={}).predict(random_state=0)


def _compare(axes: Any, name: str, observed: Floats, replicates: Floats) -> None:
    elements = Elements.whole(name, observed.shape)
    seen = np.flatnonzero(np.isfinite(observed))
    values, replicates = observed.ravel()[seen], elements.of(replicates)[:, seen].astype(float)
    is_whole = all(
        np.array_equal(each, each.round(), equal_nan=True) for each in (values, replicates)
    )
    is_binary = is_whole and np.isin(values, (0, 1)).all() and not (replicates > 1).any()

    if not np.isfinite(replicates).any():
        raise InputError(f"No replicate of {name!r} is finite.")
    if len(seen) <= _MOST_SINGLY and not is_binary:
        _bands(axes, np.arange(len(seen)), 0.5, values, replicates)
        labels = [elements.label(place).removeprefix(name) for place in seen.tolist()]
        axes.set_xticks(range(len(seen)), labels, rotation=90 * (len("".join(labels)) > 45))
        axes.set(xlabel="Observation", ylabel=short(name, 32), xlim=(-1, len(seen)))
        return
    edges = _bin_edges(values, replicates, is_whole)
    counts = np.array(
        [np.histogram(each.clip(edges[0], edges[-1]), edges)[0] for each in (values, *replicates)]
    )
    width = edges[1] - edges[0]
    is_by_value = is_whole and width == 1
    _bands(axes, edges[:-1] + width / 2, width * (0.6 if is_by_value else 1), counts[0], counts[1:])
    has_outliers = values.min() < edges[0] or values.max() > edges[-1]
    label = short(name, 32) + (" (outliers are in the end bins)" if has_outliers else "")
    axes.set(xlabel=label, ylabel="Number of observations", ylim=(0, None))
    axes.locator_params(axis="y", integer=True)
    axes.locator_params(axis="x", integer=is_whole)


def _bin_edges(values: Floats, replicates: Floats, is_whole: bool) -> Floats:
    """Even bins over the observations and most replicates, short of any far outliers."""
    samples = values, replicates[np.isfinite(replicates)]
    bulk = np.hstack([np.quantile(each, [0.05, 0.95]) for each in samples])
    reach = 2 * np.ptp(bulk) + (_MOST_BINS / 2 if is_whole else 0) or np.inf
    ends = np.hstack([values.min(), values.max(), np.quantile(samples[1], [0.002, 0.998])])
    low, high = max(ends.min(), bulk.min() - reach), min(ends.max(), bulk.max() + reach)
    n_bins = int(np.clip(2 * np.sqrt(len(values)), 10, _MOST_BINS))
    if not is_whole:
        return np.histogram_bin_edges([low, high], n_bins)
    low, high = np.floor(low), np.ceil(high) + 1
    step = 1 if high - low <= _MOST_BINS else np.ceil((high - low) / n_bins)
    return np.arange(low, high + step, step) - 0.5


def _bands(axes: Any, places: Any, width: float, observed: Floats, replicates: Floats) -> None:
    for *ends, alpha in _BANDS.values():
        low, high = np.quantile(replicates, ends, axis=0, method="nearest")
        axes.bar(places, high - low, width, low, color=BLUE, alpha=alpha, linewidth=0)
    axes.use_sticky_edges = False
    axes.plot(places, observed, "o", color=INK, markersize=4, clip_on=False)
