"""Plots of an optimiser's study."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    BLUE,
    GREY,
    RED,
    Place,
    footnote,
    laid_out,
    legend,
    short,
    styled,
    whole,
)
from tunbridge.runtime.errors import InputError

_GRID_POINTS, _BACKGROUNDS, _MOST_PANELS = 40, 64, 12


def optimizer_of(study: Any) -> Any:
    study = require(getattr(study, "study", None) or study, "Optimizer")
    if not study.trials_:
        raise InputError("This Optimizer has no trials: call tell.")
    return study


def convergence(study: Any, *, ax: Place | None = None) -> Figure:
    """Each trial's value, and the best so far, of an `Optimizer` or the result of `minimize`."""
    history = optimizer_of(study)._history
    numbers, values = np.arange(1, len(history.losses) + 1), history.sign * history.losses
    record = history.sign * np.fmin.accumulate(np.where(history.feasible, history.losses, np.nan))
    with styled():
        figure, [axes] = laid_out(ax, (8, 3.4))
        broke = ~history.feasible & ~history.failed
        axes.plot(
            numbers[history.feasible],
            values[history.feasible],
            "o",
            color=GREY,
            markersize=4,
            label="Trial",
        )
        axes.step(numbers, record, where="post", color=BLUE, label="Best so far")
        if broke.any():
            axes.plot(
                numbers[broke],
                values[broke],
                "o",
                color=GREY,
                fillstyle="none",
                label="Outside the limits",
            )
        if history.failed.any():
            at_top = np.full(history.failed.sum(), 0.98)
            axes.plot(
                numbers[history.failed],
                at_top,
                "x",
                color=RED,
                label="Failed",
                transform=axes.get_xaxis_transform(),
            )
        seen = values[~history.failed]
        if len(seen) and seen.min() > 0 and seen.max() > 100 * seen.min():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="Trial", ylabel="Value")
        axes.locator_params(axis="x", integer=True)
        keys, labels = axes.get_legend_handles_labels()
        legend(figure, keys, labels)
    return whole(figure)


def partial_dependence(study: Any, *, ax: Place | None = None) -> Figure:
    """The model's value along each parameter, with the others averaged over their ranges, and with
    the others at the best trial. Up to 12 parameters are drawn, those that matter most first."""
    study = optimizer_of(study)
    space, model, sign = study._space, study._objective(), study._history.sign
    others = space.snapped(np.random.default_rng(0).random((_BACKGROUNDS, space.width)))
    others, panels = np.vstack([space.to_unit([study.best.params]), others]), []
    for name, own in space.dimensions.items():
        numeric = space.ordered[space.spans[name].start]
        units = (
            own.snapped(np.linspace(0, 1, _GRID_POINTS)[:, None]) if numeric else np.eye(own.width)
        )
        points = np.repeat(others[None], len(units), axis=0)
        points[:, :, space.spans[name]] = units[:, None]
        means = model.at(points.reshape(-1, space.width))[0].reshape(len(units), -1)
        curves = sign * model.warp.back(np.array([means[:, 1:].mean(axis=1), means[:, 0]]))
        panels.append((name, own, own.from_unit(units), curves, numeric))
    panels = sorted(panels, key=lambda panel: -np.ptp(panel[3][0]))[:_MOST_PANELS]

    with styled():
        n_columns = min(len(panels), 3)
        n_rows = -(-len(panels) // n_columns)
        size = max(3.1 * n_columns, 5.5), 0.7 + 2.3 * n_rows
        figure, grid = laid_out(ax, size, len(panels), n_columns)
        for axes in grid[1:]:
            axes.sharey(grid[0])
        for axes, (name, own, values, curves, numeric) in zip(grid, panels, strict=True):
            axes.set_title(short(name, 32))
            along = values if numeric else np.arange(len(values))
            keys = [
                axes.plot(along, curve, "-" if numeric else "o", color=colour)[0]
                for curve, colour in zip(curves, (GREY, BLUE), strict=True)
            ]
            if not numeric:
                axes.set_xticks(
                    along, [short(value, 12) for value in values], rotation=30 * (len(values) > 4)
                )
                axes.margins(x=0.2)
                continue
            tried = [trial.params[name] for trial in study.trials_]
            axes.plot(
                tried,
                np.full(len(tried), 0.02),
                "|",
                color=GREY,
                transform=axes.get_xaxis_transform(),
            )
            if own.log:
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
        legend(figure, keys, ["The others averaged", "The others at the best trial"])
        footnote(figure, "Ticks mark the trials.")
    return whole(figure)
