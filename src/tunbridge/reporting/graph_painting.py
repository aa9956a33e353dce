"""Boxes and the edges between them, painted on a figure. Lengths are in points, and y runs down."""

import textwrap
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from tunbridge.networks.graph import Edge
from tunbridge.reporting.beliefs import in_digits, likeliest, moments, percent
from tunbridge.reporting.layers import Layout, layered
from tunbridge.reporting.situation import Link
from tunbridge.reporting.style import (
    BLUE,
    INK,
    RED,
    Picture,
    Place,
    data_url,
    laid_out,
    short,
    whole,
)
from tunbridge.runtime.kernel import Floats

_FONT = 8.0
_HEAD, _ROW, _PAD, _MARGIN, _ARROW = 14.0, 11.0, 4.0, 8.0, 6.0
_MOST_ROWS, _LEAST_WIDTH, _MOST_INCHES = 6, 340.0, 60.0
_EDGE, _NOTE = "#6b7480", "#515b69"
_LOOKS = {  # the outline, the heading and the bars
    "": ("#8f9aa8", "#e9edf2", "#b3d3f0"),
    "asked": (BLUE, "#d3e5f6", "#b3d3f0"),
    "observed": ("#b8741a", "#fbd9a5", "#fdebcf"),
    "set": (RED, "#f7c3c3", "#fce1e1"),
}


class Box(NamedTuple):
    title: str
    look: str
    rows: list[tuple[str, str, float]]
    """A label, a figure and the length of a bar."""

    @property
    def width(self) -> float:
        rows = (_length(label) + _length(figure) + 2 * _PAD for label, figure, _ in self.rows)
        least = 56.0 if self.rows else 14.0
        return max(least, _length(self.title, "bold"), *rows) + 2 * _PAD

    @property
    def height(self) -> float:
        return _HEAD + (_ROW * len(self.rows) + 2) * bool(self.rows)


class Drawing(Picture):
    """A notebook shows it as vectors, so that small print stays sharp."""

    def _repr_html_(self) -> str:
        return f'<img src="{data_url(self)}" alt="The network" style="max-width: 100%">'


class _Print(Text):
    """Text that keeps its proportion to the boxes, in axes of any size."""

    def draw(self, renderer: Any) -> None:
        pixels = np.abs(self.get_transform().get_matrix().diagonal()[:2]).min()
        self.set_fontsize(round(_FONT * pixels / renderer.points_to_pixels(1), 2))
        super().draw(renderer)


def box_of(name: Hashable, marginal: Any, mark: str, value: Any, asked: bool) -> Box:
    rows = []
    if isinstance(marginal, dict):
        rows = [(short(s, 18), percent(p), p) for s, p in likeliest(marginal, _MOST_ROWS)]
    elif mark and not isinstance(value, dict):
        rows = [("=", f"{value:.6g}" if isinstance(value, float) else short(value, 18), 1.0)]
    elif marginal is not None:
        mean, sd = in_digits(**moments(marginal))
        rows = [("mean", mean, 0.0), ("sd", sd, 0.0)]
    title = f"do({short(name, 24)})" if mark == "set" else short(name, 24)
    return Box(title, mark or "asked" * asked, rows)


def painted(
    boxes: list[Box], edges: list[Edge], links: list[Link], note: str, ax: Place | None = None
) -> Figure:
    widths = np.array([box.width for box in boxes])
    heights = np.array([box.height for box in boxes])
    layout = layered(widths.tolist(), edges, [(link.directed, link.cut) for link in links])
    tops, bottoms = _bands(layout, heights)
    marks = [mark for mark in ("observed", "set") if any(box.look == mark for box in boxes)]
    width = max(layout.width, _LEAST_WIDTH * bool(note), 70.0 * len(marks))
    lines = textwrap.wrap(note, int(width / (0.56 * _FONT)))
    height = bottoms[-1] + (_ROW + 2) * (len(lines) + bool(marks)) + _MARGIN * bool(lines or marks)

    inches = (np.array([width, height]) + 2 * _MARGIN) / 72
    if ax is None:
        figure = Drawing(tuple(inches), dpi=100 * min(1, _MOST_INCHES / inches.max()))
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
    else:
        _, [axes] = laid_out(ax, inches)
        axes.set_aspect("equal")
    axes.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(height + _MARGIN, -_MARGIN))
    axes.set_axis_off()
    layout = layout._replace(x=layout.x + (width - layout.width) / 2)
    layers = layout.layer[: len(boxes)]
    box_tops = (tops[layers] + bottoms[layers] - heights) / 2
    frames = np.column_stack([layout.x[: len(boxes)] - widths / 2, box_tops, widths, heights])
    _paint_edges(axes, _courses(layout, frames, tops, bottoms, links), links)
    _paint_boxes(axes, boxes, frames)
    _paint_key(axes, bottoms[-1] + _MARGIN + _ROW / 2, marks, lines)
    return whole(axes)


def _length(text: str, weight: Any = "normal") -> float:
    font = FontProperties(size=_FONT, weight=weight)
    drawn = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    return float(drawn)


def _bands(layout: Layout, heights: Floats) -> tuple[Floats, Floats]:
    """The top and bottom of each layer. Edges that go far sideways get more room to do so."""
    tallest, reach = np.zeros((2, max(layout.layer) + 1))
    np.maximum.at(tallest, layout.layer[: len(heights)], heights)
    for upper, lower in {step for route in layout.routes for step in pairwise(route)}:
        reach[layout.layer[lower]] += abs(layout.x[upper] - layout.x[lower])
    gaps = np.minimum(20 + 0.8 * np.sqrt(reach), 160)
    gaps[0] = 0
    bottoms = (gaps + tallest).cumsum()
    return bottoms - tallest, bottoms


def _courses(
    layout: Layout, frames: Floats, tops: Floats, bottoms: Floats, links: list[Link]
) -> list[Path]:
    """Each edge runs straight down through layers, and curves between them."""
    arrivals = defaultdict(list)
    for number, route in sorted(enumerate(layout.routes), key=lambda pair: layout.x[pair[1][-2]]):
        arrivals[route[-1]].append(number)
    courses = []
    for number, (route, link) in enumerate(zip(layout.routes, links, strict=True)):
        (_, top, width, height), (_, end, end_width, _) = frames[route[0]], frames[route[-1]]
        xs, fellows = layout.x[route], arrivals[route[-1]]
        xs[0] += width * 0.35 * np.tanh((xs[1] - xs[0]) / (3 * width))
        xs[-1] += (fellows.index(number) - (len(fellows) - 1) / 2) * min(
            14, 0.9 * end_width / len(fellows)
        )
        points, codes = [(xs[0], top + height)], [Path.MOVETO]
        for level, (x, next_x) in enumerate(pairwise(xs), start=layout.layer[route[0]]):
            start, stop = bottoms[level], tops[level + 1] - _ARROW
            middle = (start + stop) / 2
            points += [(x, start), (x, middle), (next_x, middle), (next_x, stop)]
            codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
        courses.append(Path([*points, (xs[-1], end - link.directed * 2)], [*codes, Path.LINETO]))
    return courses


def _paint_edges(axes: Any, courses: list[Path], links: list[Link]) -> None:
    for cut, colour in ((False, _EDGE), (True, RED)):
        own = [(c, link) for c, link in zip(courses, links, strict=True) if link.cut == cut]
        style: Any = {"linewidths": 0.8, "linestyles": [(0, (3, 3)) if cut else "-"], "zorder": 1}
        lines = PathCollection([c for c, _ in own], facecolors="none", edgecolors=colour, **style)
        axes.add_collection(lines, autolim=False)
        ends = [(np.asarray(course.vertices)[-1], link) for course, link in own]
        if cut:
            for (x, y), _ in ends:
                axes.plot(x, y - 4, marker="x", color=RED, markersize=6, markeredgewidth=1.5)
        else:
            head = np.array([(0, 2), (-2.6, 2 - _ARROW), (2.6, 2 - _ARROW)])
            heads = [end + head for end, link in ends if link.directed]
            axes.add_collection(PolyCollection(heads, facecolors=colour), autolim=False)


def _paint_boxes(axes: Any, boxes: list[Box], frames: Floats) -> None:
    fills, outlines = [], []
    for box, (left, top, width, height) in zip(boxes, frames, strict=True):
        outline, heading, bar = _LOOKS[box.look]
        outlines.append((_corners(left, top, width, height), outline))
        fills += [(outlines[-1][0], "white"), (_corners(left, top, width, _HEAD), heading)]
        _write(axes, left + width / 2, top + _HEAD / 2, box.title, ha="center", weight="bold")
        for k, (label, figure, length) in enumerate(box.rows):
            y = top + _HEAD + 1 + k * _ROW
            fills.append((_corners(left, y + 0.6, length * width, _ROW - 1.2), bar))
            _write(axes, left + _PAD, y + _ROW / 2, label)
            _write(axes, left + width - _PAD, y + _ROW / 2, figure, ha="right")
    _paint_shapes(axes, fills, outlines)


def _paint_key(axes: Any, y: float, marks: list[str], lines: list[str]) -> None:
    swatches = [(_corners(5 + 70 * k, y - 4, 12, 8), _LOOKS[mark]) for k, mark in enumerate(marks)]
    _paint_shapes(
        axes, [(s, look[1]) for s, look in swatches], [(s, look[0]) for s, look in swatches]
    )
    for k, mark in enumerate(marks):
        _write(axes, 21 + 70 * k, y, mark, color=_NOTE)
    for k, line in enumerate(lines, start=bool(marks)):
        _write(axes, 5, y + k * (_ROW + 2), line, color=_NOTE)


def _paint_shapes(axes: Any, fills: Sequence[Any], outlines: Sequence[Any]) -> None:
    """Each is corners and a colour."""
    for shapes, part in ((fills, "facecolors"), (outlines, "edgecolors")):
        style: Any = {"facecolors": "none", "edgecolors": "none", part: [c for _, c in shapes]}
        found = PolyCollection(
            [corners for corners, _ in shapes], linewidths=0.8, zorder=2, **style
        )
        axes.add_collection(found, autolim=False)


def _corners(left: float, top: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def _write(axes: Any, x: float, y: float, text: str, color: str = INK, **style: Any) -> None:
    written = _Print(x, y + 0.36 * _FONT, text, size=_FONT, color=color, clip_on=False, **style)
    axes.add_artist(written).set_in_layout(False)
