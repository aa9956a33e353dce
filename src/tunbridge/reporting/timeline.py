"""Drawing decoded sequences. Long ones are summarised in slices about a pixel wide."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tunbridge.data.sequences import bounds_of, runs_of
from tunbridge.reporting.decoded import Decoded
from tunbridge.reporting.series import chosen_columns, chosen_sequences, series_of
from tunbridge.reporting.states import top
from tunbridge.reporting.style import (
    GREY,
    INK,
    Place,
    colours,
    footnote,
    laid_out,
    legend,
    short,
    styled,
    whole,
)
from tunbridge.runtime.kernel import Floats

_MOST_KEYS, _MOST_NAMED = 40, 24
_MOST_SLICES, _MOST_POINTS, _MOST_DOTS, _MOST_DOTTED_LABELS = 1000, 4000, 400, 8
_TINT, _FAINT_TINT = 0.38, 0.16
_BRIEF_STAY = 4  # steps; below this, stripes are too thin to tell a step's state
_LABEL_INKS = (INK, "#a3122a", "#12449c", "#0b6b3a")


@dataclass(frozen=True, eq=False)
class _Strip:
    """The chosen sequences' steps, laid along one axis."""

    rows: NDArray[np.int64]
    bounds: NDArray[np.int64]
    """Of the sequences, among `rows`."""
    cuts: NDArray[np.int64]
    """Of the slices, none of which spans two sequences."""
    x: Floats
    timed: bool

    @classmethod
    def of(cls, decoded: Decoded, chosen: NDArray[np.intp]) -> Self:
        lengths = np.diff(decoded.sequences.bounds)[chosen]
        rows, bounds = runs_of(decoded.sequences.bounds[chosen], lengths), bounds_of(lengths)
        cuts = np.union1d(np.arange(0, len(rows), -(-len(rows) // _MOST_SLICES)), bounds)
        if decoded.axis is not None and len(chosen) == 1 and len(rows) > 1:
            times = decoded.axis.to_numpy()[rows]
            x = date2num(times) if times.dtype.kind == "M" else times.astype(np.float64)
            if (np.diff(x) > 0).all():
                return cls(rows, bounds, cuts, x, timed=True)
        return cls(rows, bounds, cuts, np.arange(len(rows), dtype=np.float64), timed=False)

    @property
    def edges(self) -> Floats:
        x = self.x
        first, last = (2 * x[0] - x[1], 2 * x[-1] - x[-2]) if len(x) > 1 else (-1, 1)
        padded = np.concatenate([[first], x, [last]])
        return (padded[self.cuts] + padded[self.cuts + 1]) / 2

    def by_slice(self, reduction: np.ufunc, values: NDArray[Any]) -> Floats:
        return reduction.reduceat(values, self.cuts[:-1], axis=0)


def timeline(
    decoded: Decoded,
    columns: Sequence[Hashable] | None = None,
    sequences: Any = None,
    *,
    ax: Place | None = None,
) -> Figure:
    chosen, series = chosen_sequences(decoded, sequences), series_of(decoded)
    shown = chosen_columns(decoded, series, columns)
    strip, size = _Strip.of(decoded, chosen), decoded.model.n_states_
    palette = colours(size)
    with styled():
        inches = 10, 2.2 + 1.6 * len(shown) + 0.2 * (min(size, _MOST_KEYS) // 10)
        heights = [1.0] * len(shown) + [0.7]
        figure, panels = laid_out(ax, inches, len(heights), sharex=True, height_ratios=heights)
        path, inks = decoded.path[strip.rows], np.array([to_rgb(colour) for colour in palette])
        restless = _BRIEF_STAY * np.count_nonzero(np.diff(path)) > len(path)
        tints = 1 - (_FAINT_TINT if restless else _TINT) * (1 - inks)
        dots = inks[path] if restless and len(path) <= _MOST_POINTS else None
        shading = tints[_commonest_states(strip, path, size)]
        for axes, name in zip(panels, shown, strict=False):
            _draw_column(axes, strip, name, series[name], decoded.model.levels_.get(name), dots)
            limits = axes.get_ylim()
            axes.pcolormesh(strip.edges, limits, shading[None], rasterized=True, zorder=0)
            axes.set_ylim(limits)
        _draw_probabilities(panels[-1], strip, decoded.probabilities, palette)
        _draw_axis(panels, strip, decoded, chosen)
        if size <= _MOST_KEYS:
            labels = decoded.model.states_.tolist()
            names = [f"state {k}" if isinstance(k, int) and size <= 8 else k for k in labels]
            across = 10 if max(len(str(name)) for name in names) <= 8 else 4
            legend(figure, [Patch(color=colour) for colour in palette], names, across)
        if omissions := _omissions(decoded, strip, len(shown), len(series)):
            footnote(figure, omissions)
    return whole(figure)


def _commonest_states(strip: _Strip, path: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    n_slices = len(strip.cuts) - 1
    cells = np.arange(n_slices).repeat(np.diff(strip.cuts)) * size + path
    return np.bincount(cells, minlength=n_slices * size).reshape(n_slices, size).argmax(axis=1)


def _draw_column(
    axes: Any, strip: _Strip, name: Hashable, values: Any, labels: Any, dots: Floats | None
) -> None:
    """`dots` are the steps' own colours, where the shading is not enough."""
    values, title = (
        values[strip.rows],
        short(name if isinstance(name, str) else f"column {name}", 60),
    )
    if labels is None and dots is not None:
        axes.plot(*_broken(strip, values), color=GREY, linewidth=0.5)
        axes.scatter(
            strip.x,
            values,
            12 if len(values) <= _MOST_DOTS else 4,
            dots,
            linewidths=0,
            zorder=3,
            rasterized=len(values) > _MOST_DOTS,
        )
    elif labels is None:
        _draw_numbers(axes, strip, values)
    else:
        counts = np.bincount(values, minlength=len(labels) + 1)[1:]
        if len(values) <= _MOST_DOTS and len(labels) <= _MOST_DOTTED_LABELS:
            axes.plot(strip.x[values > 0], values[values > 0], "|", color=INK, markersize=7)
            names = [short(label, 18) for label in labels]
            axes.set_yticks(np.arange(len(labels)) + 1, names, parse_math=False)
            axes.set_ylim(0.4, len(labels) + 0.6)
        else:
            commonest = sorted(top(counts, len(_LABEL_INKS)))
            window = _draw_shares(axes, strip, values, {i + 1: labels[i] for i in commonest})
            title += f": share of {window:,} nearby steps"
    axes.set_title(title)


def _broken(strip: _Strip, values: Floats) -> list[Floats]:
    """Coordinates of a line that stops between sequences."""
    return [np.insert(1.0 * array, strip.bounds, np.nan) for array in (strip.x, values)]


def _draw_numbers(axes: Any, strip: _Strip, values: Floats) -> None:
    if len(values) > _MOST_POINTS:
        low, high = (strip.by_slice(pick, values) for pick in (np.fmin, np.fmax))
        seen = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            mean = strip.by_slice(np.add, np.where(seen, values, 0)) / strip.by_slice(
                np.add, 1 * seen
            )
        middles = (strip.edges[1:] + strip.edges[:-1]) / 2
        axes.fill_between(middles, low, high, color=INK, alpha=0.25, linewidth=0, rasterized=True)
        axes.plot(middles, mean, color=INK, linewidth=0.6)
        return
    x, broken = _broken(strip, values)
    axes.plot(x, broken, color=INK, linewidth=1.0 if len(values) <= _MOST_DOTS else 0.45)
    alone = np.isnan(np.roll(broken, 1)) & np.isnan(np.roll(broken, -1))  # no line reaches them
    axes.plot(x[alone], broken[alone], ".", color=INK, markersize=2.5)


def _draw_shares(axes: Any, strip: _Strip, codes: Any, labels: dict[int, Any]) -> int:
    """Rolling shares, in a window that stops at a sequence's ends. Returns the window's width."""
    reach, middles = max(len(codes) // 120, 7), (strip.cuts[1:] + strip.cuts[:-1] - 1) // 2
    sequence = np.searchsorted(strip.bounds, middles, side="right")
    first = np.maximum(middles - reach, strip.bounds[sequence - 1])
    stop = np.minimum(middles + reach + 1, strip.bounds[sequence])

    def in_windows(flags: NDArray[np.bool_]) -> NDArray[np.int64]:
        running = bounds_of(flags)
        return running[stop] - running[first]

    seen, breaks = in_windows(codes > 0), np.flatnonzero(np.diff(sequence)) + 1
    x, lines = np.insert(strip.x[middles], breaks, np.nan), []
    for code, ink in zip(labels, _LABEL_INKS, strict=False):
        share = in_windows(codes == code) / np.where(seen, seen, np.nan)
        lines += axes.plot(x, np.insert(share, breaks, np.nan), color=ink, linewidth=1)
    names = [f" {short(label, 16)}" for label in labels.values()]
    axes.legend(
        lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, handlelength=1
    )
    return 2 * reach + 1


def _draw_probabilities(
    axes: Any, strip: _Strip, probabilities: Floats, palette: list[str]
) -> None:
    whole = len(strip.bounds) == 2 and len(strip.rows) == len(probabilities)
    sums = strip.by_slice(np.add, probabilities if whole else probabilities[strip.rows])
    means = sums / np.diff(strip.cuts)[:, None]
    heights = np.vstack([means, means[-1]]).T
    axes.stackplot(
        strip.edges,
        heights,
        colors=palette,
        step="post",
        linewidth=0,
        antialiased=False,
        rasterized=True,
    )
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1], title="Probability of each state")


def _draw_axis(panels: Any, strip: _Strip, decoded: Decoded, chosen: NDArray[np.intp]) -> None:
    bottom, axis = panels[-1], decoded.axis
    bottom.set_xlim(strip.edges[[0, -1]])
    if len(chosen) > 1:
        for axes in panels:
            across = axes.get_xaxis_transform()
            axes.vlines(strip.bounds[1:-1] - 0.5, 0, 1, "white", linewidth=2, transform=across)
        every = -(-len(chosen) // _MOST_NAMED)
        names = [short(decoded.names[i] if decoded.names else i, 14) for i in chosen[::every]]
        slanted = len(names) * max(map(len, names)) > 90
        middles = (strip.bounds[1:] + strip.bounds[:-1] - 1)[::every] / 2
        side = "right" if slanted else "center"
        bottom.set_xticks(middles, names, rotation=35 * slanted, ha=side, parse_math=False)
        bottom.set_xlabel("sequence")
    elif strip.timed and axis is not None and axis.dtype.kind == "M":
        bottom.xaxis.set_major_locator(locator := AutoDateLocator())
        bottom.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        name = axis.name if strip.timed and axis is not None else "step"
        bottom.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        bottom.ticklabel_format(axis="x", style="plain", useOffset=False)
        bottom.set_xlabel(short("time" if name is None else name, 60))


def _omissions(decoded: Decoded, strip: _Strip, n_shown: int, n_series: int) -> str:
    notes, n_sequences, width = [], len(strip.bounds) - 1, np.diff(strip.cuts).max()
    if n_shown < n_series:
        notes.append(f"{n_shown} of {n_series:,} columns.")
    if n_sequences < decoded.sequences.n_rows:
        notes.append(f"{n_sequences} of {decoded.sequences.n_rows:,} sequences.")
    if width > 1:
        notes.append(f"In slices of {width:,} steps: the commonest state, and mean probabilities.")
    return " ".join(notes)
