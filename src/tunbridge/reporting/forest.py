"""Intervals of many elements, from one posterior or several."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tunbridge.posterior.elements import Elements, Names, listed, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.posterior.summary import describe, interval_ends
from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    COLOURS,
    GREY,
    Place,
    footnote,
    laid_out,
    legend,
    short,
    styled,
    whole,
)
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_MOST_LABELLED, _MOST_IN_PANEL, _MOST_PANELS = 30, 1000, 12
_NARROWEST = 1 / 20  # of an axis that variables share, for a typical interval of each


class _Panel(NamedTuple):
    labels: list[str]
    quantiles: Floats
    """By model and element: the interval's ends, and between them the quartiles and median."""
    width: float
    """Of the narrowest variable's typical interval."""


def forest(
    posteriors: Posterior | Mapping[Any, Posterior],
    names: Names = None,
    level: float = 0.9,
    *,
    ax: Place | None = None,
) -> Figure:
    """Each element's median, middle half and central interval; a colour for each posterior.

    Neighbouring variables share an axis when their scales allow it.
    """
    if isinstance(posteriors, Posterior) or not isinstance(posteriors, Mapping):
        posteriors = {None: posteriors}
    models = [require(posterior, "Posterior") for posterior in posteriors.values()]
    low, high = interval_ends(level)
    inner = min(level, 0.5) / 2
    variables = _variables(models, names, [low, 0.5 - inner, 0.5, 0.5 + inner, high])
    panels = _sharing_axes(variables)[:_MOST_PANELS]
    if not panels:
        raise InputError("There are no draws to plot.")

    row_height = 0.13 + 0.08 * len(models)
    heights = [row_height * (min(len(panel.labels), _MOST_LABELLED) + 0.4) for panel in panels]
    with styled():
        size = 9, 0.6 + sum(heights) + 0.33 * len(panels)
        figure, column = laid_out(ax, size, len(panels), height_ratios=heights)
        for axes, panel in zip(column, panels, strict=True):
            _draw(axes, panel)
        if None not in posteriors:
            keys = [
                Line2D([], [], color=c, linewidth=3)
                for c, _ in zip(itertools.cycle(COLOURS), models)
            ]
            legend(figure, keys, list(posteriors))
        note = f"Median, middle {2 * inner:.0%} and {100 * level:g}% interval."
        n_shown = sum(min(len(panel.labels), _MOST_IN_PANEL) for panel in panels)
        if n_shown < (n_elements := sum(len(panel.labels) for panel in variables)):
            note += f" {n_shown:,} of {n_elements:,} elements; choose others with names=."
        footnote(figure, note)
    return whole(figure)


def _variables(models: list[Posterior], names: Names, at: list[float]) -> list[_Panel]:
    """A panel for each variable that any model has."""
    found: dict[str, dict[str, Floats]] = {}
    for k, selection in enumerate(_selections(models, names)):
        for elements in selection:
            quantiles = describe(models[k], [elements], at).quantiles
            for label, row in zip(elements.labels(), quantiles, strict=True):
                rows = found.setdefault(elements.name, {})
                rows.setdefault(label, np.full((len(models), len(at)), np.nan))[k] = row

    panels = []
    for rows in found.values():
        quantiles = np.stack(list(rows.values()), axis=1)
        quantiles[np.isinf(quantiles)] = np.nan
        widths = quantiles[..., -1] - quantiles[..., 0]
        typical = np.median(widths[widths > 0]) if (widths > 0).any() else np.inf
        panels.append(_Panel(list(rows), quantiles, float(typical)))
    return panels


def _selections(models: list[Posterior], names: Names) -> list[list[Elements]]:
    """What each model has of `names`. A name that none has is an error."""
    if names is None:
        return [select(model) for model in models]
    selections: list[list[Elements]] = [[] for _ in models]
    for name in listed(names):
        errors = []
        for selection, model in zip(selections, models, strict=True):
            try:
                selection += select(model, name)
            except InputError as error:
                errors.append(error)
        if errors and len(errors) == len(models):
            raise errors[0]
    return selections


def _sharing_axes(variables: list[_Panel]) -> list[_Panel]:
    panels = variables[:1]
    for panel in variables[1:]:
        last = panels[-1]
        quantiles = np.hstack([last.quantiles, panel.quantiles])
        joined = _Panel(last.labels + panel.labels, quantiles, min(last.width, panel.width))
        span = np.fmax.reduce(quantiles, axis=None) - np.fmin.reduce(quantiles, axis=None)
        if len(joined.labels) <= _MOST_LABELLED and joined.width >= _NARROWEST * span:
            panels[-1] = joined
        else:
            panels.append(panel)
    return panels


def _draw(axes: Any, panel: _Panel) -> None:
    labels, n_models = panel.labels[:_MOST_IN_PANEL], len(panel.quantiles)
    rows, is_dense = np.arange(len(labels)), len(labels) > _MOST_LABELLED
    weight = max(min(_MOST_LABELLED / len(labels), 1) ** 0.5, 0.25)
    for k, (quantiles, colour) in enumerate(zip(panel.quantiles, itertools.cycle(COLOURS))):
        low, lower, median, upper, high = quantiles[: len(labels)].T
        y = rows + 0.7 * (k - (n_models - 1) / 2) / n_models
        axes.hlines(y, low, high, colour, linewidth=1.1 * weight, alpha=0.45 if is_dense else 1)
        axes.hlines(y, lower, upper, colour, linewidth=3.2 * weight, alpha=0.6 if is_dense else 1)
        centre = colour if is_dense else "white"
        axes.plot(median, y, "o", color=colour, markerfacecolor=centre, markersize=5 * weight)

    if is_dense:
        ticks = np.array(MaxNLocator(12, integer=True).tick_values(0, len(labels) - 1), dtype=int)
        rows = ticks[(ticks >= 0) & (ticks < len(labels))]
    axes.set_yticks(rows, [short(labels[row], 32) for row in rows])
    margin = 0.7 * max(len(labels) / _MOST_LABELLED, 1)
    axes.set_ylim(len(labels) - 1 + margin, -margin)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.grid(axis="x", color="#e3e7ec", linewidth=0.6)
    axes.set_axisbelow(True)
    left, right = axes.get_xlim()
    if left < 0 < right:
        axes.axvline(0, color=GREY, linewidth=0.9, zorder=1)
