"""An HMM's moves between states: a diagram, or a heat map where arrows would tangle."""

from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import INK, Place, colours, footnote, laid_out, short, styled, whole
from tunbridge.runtime.kernel import Floats

_MOST_NODES, _MOST_ARROWS, _MOST_WRITTEN, _MOST_TICKS = 10, 24, 24, 40
_LEAST_SHARE = 0.02  # of the moves out of a state, for an arrow
_RADIUS, _BEND = 0.2, 0.13


def transitions(model: Any, *, ax: Place | None = None) -> Figure:
    """The states, with arrows weighted by probability. Past ten states, a heat map."""
    matrix, labels = require(model, "HMM").transition_, model.states_.tolist()
    with styled():
        return (_diagram if len(labels) <= _MOST_NODES else _heat_map)(matrix, labels, ax)


def _diagram(matrix: Floats, labels: list[Any], ax: Place | None) -> Figure:
    """Points of the plane are complex numbers here."""
    size, palette = len(labels), colours(len(labels))
    ring = (0.75 if size <= 3 else 0.55 + 0.11 * size) * (size > 1)
    outward = np.exp(1j * (np.pi * (1 if size == 2 else 0.5) - 2 * np.pi * np.arange(size) / size))
    centres, reach = ring * outward, (ring + 3.7 * _RADIUS) * outward
    low, high = (
        np.array([pick(reach.real), pick(reach.imag)]) + margin
        for pick, margin in ((np.min, -0.12), (np.max, 0.12))
    )
    low, high = np.minimum(low, [-ring - 0.5, -0.45]), np.maximum(high, [ring + 0.5, 0.45])
    figure, [axes] = laid_out(ax, tuple(np.maximum(1.45 * (high - low) + 0.3, [4.5, 0])))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
    taken: list[complex] = []
    for k, (centre, colour) in enumerate(zip(centres, palette, strict=True)):
        tint = 1 - 0.25 * (1 - np.array(to_rgb(colour)))
        axes.add_patch(Circle(_xy(centre), _RADIUS, facecolor=tint, edgecolor=colour, linewidth=2))
        name = short(labels[k], 16)
        name = name if len(name) <= 8 else f"{name[:8]}\n{name[8:]}"
        axes.text(*_xy(centre), name, ha="center", va="center", size=12 if len(name) < 5 else 7.5)
        if matrix[k, k] > 0:
            turns = np.exp(1j * np.array([0.5, 0.62, -0.62, -0.5]))
            loop = centre + _RADIUS * outward[k] * turns * [1.05, 3.3, 3.3, 1.05]
            _arrow(axes, loop, matrix[k, k], colour)
            _label(axes, centre + 3.15 * _RADIUS * outward[k], matrix[k, k], colour)

    moves = matrix * ~np.eye(size, dtype=bool)
    drawn = _worth_drawing(moves)
    curves = {(i, j): _curve(centres[i], centres[j]) for i, j in drawn}
    for (i, j), curve in curves.items():
        _arrow(axes, curve, moves[i, j], palette[i])
        others = [_along(c, np.linspace(0, 1, 40)) for key, c in curves.items() if key != (i, j)]
        taken.append(_clearest(curve, taken, others))
        _label(axes, taken[-1], moves[i, j], palette[i])
    if n_left := np.count_nonzero(moves) - len(drawn):
        footnote(figure, f"Rarer moves are not drawn: {n_left}.")
    return whole(figure)


def _worth_drawing(moves: Floats) -> list[tuple[int, int]]:
    """Judged against the other ways out of the state, since a sticky state leaves by rare moves."""
    shares = moves / np.maximum(moves.sum(axis=1, keepdims=True), 1e-300)
    ranked = np.argsort(-shares, axis=None, kind="stable")[:_MOST_ARROWS].tolist()
    least = _LEAST_SHARE if len(moves) > 3 else 0
    return [divmod(place, len(moves)) for place in ranked if shares.flat[place] > least]


def _curve(start: complex, end: complex) -> Any:
    """Control points, from rim to rim. The move back bends to the other side."""
    bend = (start + end) / 2 + 1j * (end - start) * max(_BEND, 0.26 / abs(end - start))
    ends = [point + 1.08 * _RADIUS * (bend - point) / abs(bend - point) for point in (start, end)]
    return np.array([ends[0], bend, ends[1]])


def _along(curve: Any, t: Floats) -> Any:
    return (1 - t) ** 2 * curve[0] + 2 * t * (1 - t) * curve[1] + t**2 * curve[2]


def _clearest(curve: Any, labels: list[complex], others: list[Any]) -> complex:
    """A place for a curve's label, near its middle but clear of other labels and curves."""
    spots = _along(curve, np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74, 0.18]))

    def room(points: Any, enough: float) -> Floats:
        return np.abs(spots[:, None] - np.ravel(points)).min(axis=1, initial=enough)

    return complex(spots[np.argmax(3 * room(labels, 0.32) + room(others, 0.14))])


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _arrow(axes: Any, points: Any, probability: float, colour: str) -> None:
    kind = Path.CURVE3 if len(points) == 3 else Path.CURVE4
    path = Path([_xy(point) for point in points], [Path.MOVETO] + [kind] * (len(points) - 1))
    width = 0.6 + 3.4 * np.sqrt(probability)
    style: Any = {"arrowstyle": "-|>", "mutation_scale": 9 + 1.5 * width, "joinstyle": "miter"}
    axes.add_patch(FancyArrowPatch(path=path, color=colour, linewidth=width, **style))


def _label(axes: Any, point: complex, probability: float, colour: str) -> None:
    text = f"{probability:.2g}"
    if 0.99 < probability < 1:  # or it would read as a state that is never left
        text = f"{probability:.{min(1 - int(np.log10(1 - probability)), 6)}f}"
    box = {
        "boxstyle": "round,pad=0.18",
        "facecolor": "white",
        "edgecolor": colour,
        "linewidth": 0.6,
    }
    axes.text(*_xy(point), text, ha="center", va="center", size=8, color=INK, bbox=box)


def _heat_map(matrix: Floats, labels: list[Any], ax: Place | None) -> Figure:
    size = len(labels)
    side = min(2.2 + 0.27 * size, 8.5)
    figure, [axes] = laid_out(ax, (side + 1, side))
    shades = PowerNorm(0.35, 0, 1)  # so that rare moves show beside the diagonal
    mesh = axes.pcolormesh(matrix, cmap="Blues", norm=shades, rasterized=size > _MOST_WRITTEN)
    axes.figure.colorbar(mesh, label="Probability", shrink=0.6, ticks=[0, 0.01, 0.1, 0.3, 0.6, 1])
    if size <= _MOST_WRITTEN:
        for i, j in np.argwhere(matrix >= 0.005):
            ink, text = "white" if matrix[i, j] > 0.3 else INK, f"{matrix[i, j]:.2f}".lstrip("0")
            axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", size=7, color=ink)
    places = np.arange(0, size, -(-size // _MOST_TICKS))
    names = [short(labels[k], 16) for k in places]
    axes.set_xticks(places + 0.5, names, rotation=90 * (max(map(len, names)) > 2), parse_math=False)
    axes.set_yticks(places + 0.5, names, parse_math=False)
    axes.set(xlabel="To", ylabel="From", ylim=(size, 0))
    return whole(figure)
