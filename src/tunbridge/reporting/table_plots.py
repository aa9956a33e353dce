"""The figures of a classifier's or density's page. Each returns an SVG image as a data URL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tunbridge.classify.evaluation import Evaluation
from tunbridge.reporting.marginals import Marginal
from tunbridge.reporting.style import BLUE, COLOURS, GREY, data_url, legend, short
from tunbridge.runtime.kernel import Floats

MOST_SERIES = 10


def calibration(evaluation: Evaluation) -> str:
    stated, came_true, counts = evaluation.reliability()
    centre = (came_true + 2 / counts) / (1 + 4 / counts)  # Wilson's interval at two sigma
    reach = 2 * np.sqrt(came_true * (1 - came_true) / counts + 1 / counts**2) / (1 + 4 / counts)
    about = short(evaluation.classes[1]) if len(evaluation.classes) == 2 else "the predicted class"
    figure = Figure((4.4, 4.0))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.vlines(stated, centre - reach, centre + reach, color=BLUE, alpha=0.45)
    axes.scatter(stated, came_true, 14 + 110 * np.sqrt(counts / counts.sum()), BLUE, zorder=3)
    axes.set(xlabel=f"Stated probability of {about}", ylabel="Share of rows where it was true")
    return data_url(figure)


def confusion(evaluation: Evaluation) -> str:
    counts, labels = evaluation.confusion, [short(label, 20) for label in evaluation.classes]
    shares, size = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), len(labels)
    figure = Figure((max(4.4, 1.4 + 0.28 * size), max(4.0, 1.2 + 0.26 * size)))
    axes = figure.subplots()
    axes.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.15)
    for i, j in np.argwhere((counts > 0) | (size <= 6)):
        colour = "white" if shares[i, j] > 0.45 else "black"
        axes.text(
            j + 0.5,
            i + 0.5,
            f"{counts[i, j]:,}",
            ha="center",
            va="center",
            color=colour,
            size=10 if size <= 6 else 7,
        )
    slanted = max(map(len, labels)) * size > 44 and max(map(len, labels)) > 2
    axes.set_xticks(
        np.arange(size) + 0.5, labels, rotation=45 * slanted, ha="right" if slanted else "center"
    )
    axes.set_yticks(np.arange(size) + 0.5, labels)
    axes.set(xlabel="Predicted", ylabel="True", ylim=(size, 0))
    return data_url(figure)


def evidence(names: Sequence[Any], strengths: Floats) -> str:
    figure = Figure((9, 0.8 + 0.24 * len(names)))
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(names)), strengths, color=BLUE), fmt="%.2f", padding=3)
    axes.set_yticks(range(len(names)), [short(name, 32) for name in names])
    axes.set(xlabel="Mean size of the weight of evidence (nats)", ylim=(len(names) - 0.4, -0.6))
    return data_url(figure)


def densities(panels: Sequence[Marginal], labels: Sequence[Any], series: Sequence[int]) -> str:
    """One panel a column, and one colour for each class or component in `series`."""
    n_columns = min(3, len(panels))
    n_rows = -(-len(panels) // n_columns)
    figure = Figure((max(3.2 * n_columns, 6), 0.5 + 2.4 * n_rows))
    for place, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(n_rows, n_columns, place, title=short(panel.title, 32))
        (_curves if panel.curve else _bars)(axes, panel.points, panel.heights[list(series)])
    keys = [Patch(color=colour) for colour in COLOURS[: len(series)]]
    legend(figure, keys, [short(labels[k]) for k in series])
    return data_url(figure)


def _curves(axes: Any, points: Any, heights: Floats) -> None:
    for height, colour in zip(heights, COLOURS, strict=False):
        axes.plot(points, height, color=colour, linewidth=1.3)
        axes.fill_between(points, height, color=colour, alpha=0.25 / len(heights), linewidth=0)
    axes.set(yticks=[], ylim=(0, None))
    axes.spines.left.set_visible(False)
    if points.dtype.kind == "M":
        axes.margins(x=0)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", nbins=4)


def _bars(axes: Any, labels: Any, heights: Floats) -> None:
    places, thickness = np.arange(len(labels)), 0.8 / len(heights)
    for k, (height, colour) in enumerate(zip(heights, COLOURS, strict=False)):
        axes.barh(places - 0.4 + (k + 0.5) * thickness, height, thickness, color=colour)
    axes.set_yticks(places, [short(label, 18) for label in labels], size=8)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
