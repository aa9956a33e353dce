"""The look that all figures share."""

import base64
import colorsys
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text

from tunbridge.runtime.errors import InputError

Place: TypeAlias = Axes | Figure | SubFigure
"""Where a plot is drawn."""

BLUE, GREY, INK, RED = "#1f6fb2", "#9aa3ad", "#1d2430", "#d11a2a"
COLOURS = [
    BLUE,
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
_RASTER_DPI = 130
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


class Picture(Figure):
    """A figure that a notebook shows even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def laid_out(
    ax: Place | None, size: Any, n_panels: int = 1, n_columns: int = 1, **grid: Any
) -> tuple[Place, list[Any]]:
    """What holds a plot's legend and footnote, and its panels, row by row.

    One panel is drawn on the user's axes. Several share out the room that those axes had.
    """
    if not isinstance(ax, Place | None):
        raise InputError(
            f"ax must be one Matplotlib Axes, SubFigure or Figure; got {type(ax).__name__}. A plot "
            "of several panels divides it."
        )
    if isinstance(ax, Axes) and ax.figure is None:
        raise InputError("ax is in no figure. A plot of several panels replaces the Axes given it.")
    if isinstance(ax, Axes) and n_panels == 1:
        for text in ax.findobj(Text):  # made before our style applied
            text.set_parse_math(text.get_parse_math() and bool(text.get_text()))
        return ax, [ax]
    figure = Picture(size) if ax is None else _in_place_of(ax) if isinstance(ax, Axes) else ax
    root = _root(figure)
    # Only this layout makes room for legends, but it fails on a colour bar that was made before it.
    if root.get_layout_engine() is None and "<colorbar>" not in map(Axes.get_label, root.axes):
        root.set_layout_engine("constrained")
    panels = figure.subplots(-(-n_panels // n_columns), n_columns, squeeze=False, **grid).ravel()
    for spare in panels[n_panels:]:
        spare.remove()
    return figure, list(panels[:n_panels])


def _in_place_of(axes: Any) -> SubFigure:
    if (cell := axes.get_subplotspec()) is None:
        raise InputError("This plot has several panels, so ax must be a subplot or a figure.")
    part: SubFigure = axes.figure.add_subfigure(cell, facecolor="none")
    if cell.get_topmost_subplotspec() is not cell:  # or it takes its grid for the whole figure
        part.bbox_relative.set_points(axes.get_position(original=True).get_points())
    axes.remove()
    return part


def _root(place: Any) -> Figure:
    return place if isinstance(place, Figure) else _root(place.figure)


def whole(place: Any) -> Figure:
    """The figure that can be saved. The plot's axes read formulas again, but for our labels."""
    for axes in [place] if isinstance(place, Axes) else place.axes:
        both = axes.xaxis, axes.yaxis  # their spare ticks are no children, but may yet show
        spare = [tick for axis in both for tick in (*axis.majorTicks, *axis.minorTicks)]
        for text in (text for part in (axes, *spare) for text in part.findobj(Text)):
            text.set_parse_math(text.get_parse_math() or "$" not in text.get_text())
    return _root(place)


def colours(count: int) -> list[str]:
    """Past the palette, hues step by the golden angle, so that neighbours always differ."""
    more = (
        to_hex(colorsys.hls_to_rgb((0.13 + 0.382 * k) % 1, (0.68, 0.27)[k % 2], 0.75))
        for k in range(count - len(COLOURS))
    )
    return [*COLOURS[:count], *more]


def legend(place: Place, keys: Sequence[Artist], labels: Sequence[Any], ncols: int = 5) -> None:
    names = [f" {short(label, 30)}" for label in labels]  # a legend drops names that begin with "_"
    if isinstance(place, Axes):  # whose title is the user's
        place.legend(keys, names, ncols=1 + len(names) // 8, fontsize=8)
    else:
        place.legend(keys, names, loc="outside upper center", ncols=ncols, frameon=False)


def data_url(figure: Figure) -> str:
    image = io.BytesIO()
    with styled():
        unsigned = {"Date": None, "Creator": None}
        figure.savefig(image, format="svg", dpi=_RASTER_DPI, metadata=unsigned)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def short(label: Any, most: int = 22) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def footnote(place: Place, text: str) -> None:
    look: Any = {"ha": "right", "size": 8, "color": "#515b69"}
    if isinstance(place, Axes):
        under: Any = place, place.xaxis.label if place.axison else place
        place.annotate(text, (1, 0), (0, -3), under, "offset points", va="top", **look)
    else:
        place.supxlabel(text, x=0.995, **look)
