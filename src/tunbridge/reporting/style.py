"""The look that all figures share."""

import base64
import colorsys
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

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


def colours(count: int) -> list[str]:
    """Past the palette, hues step by the golden angle, so that neighbours always differ."""
    more = (
        to_hex(colorsys.hls_to_rgb((0.13 + 0.382 * k) % 1, (0.68, 0.27)[k % 2], 0.75))
        for k in range(count - len(COLOURS))
    )
    return [*COLOURS[:count], *more]


def legend(figure: Figure, keys: Sequence[Artist], labels: Sequence[Any], ncols: int = 5) -> None:
    names = [f" {short(label, 30)}" for label in labels]  # a legend drops names that begin with "_"
    figure.legend(keys, names, loc="outside upper center", ncols=ncols, frameon=False)


def data_url(figure: Figure) -> str:
    image = io.BytesIO()
    with styled():
        unsigned = {"Date": None, "Creator": None}
        figure.savefig(image, format="svg", dpi=_RASTER_DPI, metadata=unsigned)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def short(label: Any, most: int = 22) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def footnote(figure: Figure, text: str) -> None:
    figure.supxlabel(text, x=0.995, ha="right", size=8, color="#515b69")
