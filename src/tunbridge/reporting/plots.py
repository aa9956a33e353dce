"""The report's figures. Each returns an SVG image as a data URL."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tunbridge.classify.evaluation import Evaluation
from tunbridge.reporting.marginals import Marginal
from tunbridge.runtime.kernel import Floats

MOST_SERIES = 10
_BLUE, _GREY = "#1f6fb2", "#9aa3ad"
_COLOURS = [
    _BLUE,
    "#e07b22",
    "#2a9d6f",
    "#c8453d",
    "#8665b8",
    "#8c5a44",
    "#d873b0",
    "#6b7480",
    "#b3a52a",
    "#28b1c4",
]
_STYLE: Any = {
    "text.parse_math": False,  # a label such as "$5 to $10" is not a formula
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "tunbridge",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _short(label: Any, most: int = 22) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def calibration(evaluation: Evaluation) -> str:
    stated, came_true, counts = evaluation.reliability()
    centre = (came_true + 2 / counts) / (1 + 4 / counts)  # Wilson's interval at two sigma
    reach = 2 * np.sqrt(came_true * (1 - came_true) / counts + 1 / counts**2) / (1 + 4 / counts)
    about = _short(evaluation.classes[1]) if len(evaluation.classes) == 2 else "the predicted class"
    figure = Figure((4.4, 4.0))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.vlines(stated, centre - reach, centre + reach, color=_BLUE, alpha=0.45)
    axes.scatter(stated, came_true, 14 + 110 * np.sqrt(counts / counts.sum()), _BLUE, zorder=3)
    axes.set(xlabel=f"Stated probability of {about}", ylabel="Share of rows where it was true")
    return _url(figure)


def confusion(evaluation: Evaluation) -> str:
    counts, labels = evaluation.confusion, [_short(label, 20) for label in evaluation.classes]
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
    return _url(figure)


def evidence(names: Sequence[Any], strengths: Floats) -> str:
    figure = Figure((9, 0.8 + 0.24 * len(names)))
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(names)), strengths, color=_BLUE), fmt="%.2f", padding=3)
    axes.set_yticks(range(len(names)), [_short(name, 32) for name in names])
    axes.set(xlabel="Mean size of the weight of evidence (nats)", ylim=(len(names) - 0.4, -0.6))
    return _url(figure)


def densities(panels: Sequence[Marginal], labels: Sequence[Any], series: Sequence[int]) -> str:
    """One panel a column, and one colour for each class or component in `series`."""
    n_columns = min(3, len(panels))
    n_rows = -(-len(panels) // n_columns)
    figure = Figure((max(3.2 * n_columns, 6), 0.5 + 2.4 * n_rows))
    for place, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(n_rows, n_columns, place, title=_short(panel.title, 32))
        (_curves if panel.curve else _bars)(axes, panel.points, panel.heights[list(series)])
    keys = [Patch(color=colour) for colour in _COLOURS[: len(series)]]
    names = [f" {_short(labels[k])}" for k in series]  # a legend drops names that begin with "_"
    figure.legend(keys, names, loc="outside upper center", ncols=5, frameon=False)
    return _url(figure)


def _curves(axes: Any, points: Any, heights: Floats) -> None:
    for height, colour in zip(heights, _COLOURS, strict=False):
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
    for k, (height, colour) in enumerate(zip(heights, _COLOURS, strict=False)):
        axes.barh(places - 0.4 + (k + 0.5) * thickness, height, thickness, color=colour)
    axes.set_yticks(places, [_short(label, 18) for label in labels], size=8)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
