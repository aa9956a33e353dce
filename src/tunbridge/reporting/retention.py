"""Survival and hazard: the data's, and a beta-logistic model's."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    BLUE,
    GREY,
    INK,
    Place,
    colours,
    laid_out,
    legend,
    styled,
    whole,
)

if TYPE_CHECKING:
    from tunbridge.survival.hazards import Hazards

_MOST_STEPS = 600


def survival(model: Any, *, ax: Place | None = None) -> Figure:
    """The training rows' Kaplan-Meier curve and hazards, with the model's. Bands are two standard
    errors wide each way. A model with no predictors is projected as far again."""
    require(model, "BetaLogistic")
    last, hazards = len(model.curves_), model.fit_.hazards
    with styled():
        figure, (curves, rates) = laid_out(ax, (9, 3.6), 2, 2)
        _overlay(curves, hazards, INK, BLUE)
        if hasattr(model, "alpha_"):
            ahead = np.linspace(last, 2 * last, 200).round()
            curves.plot(ahead, model.survival(None, ahead)[0], color=BLUE, linestyle=":")
        _as_shares(curves, "Still there")
        bands = hazards.bands()
        middles = (bands["first"] + bands["last"]) / 2
        rates.hlines(bands.observed, bands["first"] - 0.5, bands["last"] + 0.5, color=INK, lw=1)
        rates.errorbar(middles, bands.observed, 2 * bands.error, fmt="none", color=GREY)
        rates.plot(middles, bands.model, color=BLUE, marker="o", markersize=3)
        _as_shares(rates, "Hazard in a period")
        keys = [Line2D([], [], color=INK, linewidth=1), Line2D([], [], color=BLUE)]
        legend(figure, keys, ["data (Kaplan-Meier)", "model"])
    return whole(figure)


def by_risk(groups: "list[tuple[float, Hazards]]") -> Figure:
    figure, palette = Figure((9, 4)), colours(len(groups))
    axes = figure.subplots()
    for (_, hazards), colour in zip(groups, palette, strict=True):
        _overlay(axes, hazards, colour, colour, linestyle="--")
    _as_shares(axes, "Still there")
    keys = [Line2D([], [], color=colour) for colour in palette]
    legend(figure, keys, [f"risk {risk:.1%}" for risk, _ in groups])
    return figure


def _overlay(axes: Any, hazards: "Hazards", seen: str, modelled: str, **style: Any) -> None:
    curves = hazards.curves()[:: 1 + len(hazards.events) // _MOST_STEPS]
    periods, observed = np.append(0, curves.index), np.append(1, curves.kaplan_meier)
    reach = np.append(0, 2 * curves.error)
    band = (observed - reach).clip(0), (observed + reach).clip(0, 1)
    axes.fill_between(periods, *band, step="post", color=seen, alpha=0.12, linewidth=0)
    axes.step(periods, observed, where="post", color=seen, linewidth=1)
    axes.plot(periods, np.append(1, curves.model), color=modelled, **style)


def _as_shares(axes: Any, title: str) -> None:
    axes.set(title=title, xlabel="Period", xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
