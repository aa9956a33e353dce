"""Pictures of a mixture's clusters among the rows, and of how their number was chosen."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from scipy.linalg import eigh

from tunbridge.data.schema import Form, Kind
from tunbridge.data.table import Table
from tunbridge.densities.seeding import as_points
from tunbridge.dist.statistics import ratio
from tunbridge.reporting.profiles import assigned
from tunbridge.reporting.style import (
    GREY,
    Picture,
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

if TYPE_CHECKING:
    from tunbridge.densities.mixture import Mixture

_MOST_POINTS, _MOST_KEYS = 5000, 20
_DOUBTFUL = 0.8


def clusters(model: "Mixture", X: Any = None, *, ax: Place | None = None) -> Figure:
    """Up to 5,000 rows, or else the model's own draws, coloured by their likeliest cluster.

    Beyond two numeric columns, the axes are the directions that best separate the clusters.
    """
    block, shares = assigned(model, X, _MOST_POINTS)
    chosen, palette = shares.argmax(axis=1), np.array(colours(shares.shape[1]))
    used, (points, titles) = np.unique(chosen), _plane(block, shares)
    with styled():
        figure, [axes] = laid_out(ax, (8, 5.6 if len(titles) > 1 else 3.6))
        if len(titles) == 1:
            seen = ~np.isnan(points[:, 0])
            each = [points[seen & (chosen == k), 0] for k in used]
            axes.hist(each, 60, stacked=True, color=palette[used])
            axes.set(xlabel=titles[0], ylabel="Rows")
        else:
            sure, size = shares.max(axis=1) >= _DOUBTFUL, float(np.clip(6000 / len(points), 5, 24))
            faces = to_rgba_array(palette, 0.65)[chosen]
            edges, faces[:, 3] = faces.copy(), faces[:, 3] * sure
            axes.scatter(*points.T, size, faces, edgecolors=edges, linewidths=0.7, rasterized=True)
            for k in used:
                _outline(axes, points, shares[:, k], palette[k], str(k))
            axes.set(xlabel=titles[0], ylabel=titles[1])
            footnote(
                figure,
                f"Hollow: under {_DOUBTFUL:.0%} sure. Ellipses: two standard deviations.",
            )
        keys = [
            Line2D([], [], color=palette[k], marker="o", linestyle="") for k in used[:_MOST_KEYS]
        ]
        legend(figure, keys, [f"{k}: {model.weights_[k]:.0%}" for k in used[:_MOST_KEYS]], ncols=7)
    return whole(figure)


def _plane(block: Table, shares: Floats) -> tuple[Floats, list[str]]:
    schema = block.schema
    used = [j for j in schema.modelled_columns if not schema.is_unused(j)]
    if 0 < len(used) <= 2 and all(schema.kinds[j] in (Kind.GAUSSIAN, Kind.LOGNORMAL) for j in used):
        titles = [
            f"{'log ' * int(schema.kinds[j] == Kind.LOGNORMAL)}{short(schema.name(j), 40)}"
            for j in used
        ]
        return block.parts[0][:, np.searchsorted(schema.parts[0].columns, used)], titles

    points = as_points(block, np.ones(block.n_rows))
    points = np.hstack([points - points.mean(axis=0), np.zeros((len(points), 2))])
    sizes = shares.sum(axis=0)[:, None]
    centres = ratio(shares.T @ points, sizes)
    between, total = (sizes * centres).T @ centres, points.T @ points
    # The ridge keeps labels that never vary in a cluster from collapsing it to a point.
    within = total - between + 0.1 * len(points) * np.eye(len(total))
    sharpening = between + 1e-3 * total @ total / (np.trace(total) or 1.0)  # orders the ties
    points = points @ eigh(sharpening, within)[1][:, :-3:-1] * np.sqrt(len(points))
    if block.part(Form.REALS) is None:  # equal rows would hide each other
        points += np.random.default_rng(0).normal(0, 0.03, points.shape) * (
            points.std(axis=0) + 1e-3
        )
    return points, ["First separating direction", "Second separating direction"]


def _outline(axes: Any, points: Floats, weights: Floats, colour: str, name: str) -> None:
    whole = ~np.isnan(points).any(axis=1)
    if weights[whole].sum() < 3:
        return
    centre = np.average(points[whole], axis=0, weights=weights[whole])
    variances, axis = np.linalg.eigh(np.cov(points[whole].T, aweights=weights[whole], ddof=0))
    width, height = 4 * np.sqrt(variances.clip(0))
    angle = np.degrees(np.arctan2(axis[1, 0], axis[0, 0]))
    axes.add_patch(
        Ellipse(tuple(centre), width, height, angle=angle, fill=False, color=colour, linewidth=1.2)
    )
    box = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": colour, "alpha": 0.9}
    axes.text(*centre, name, ha="center", va="center", bbox=box)


def selection(model: "Mixture") -> Figure:
    """The criterion at each size and covariance that was tried."""
    with styled():
        figure = Picture((8, 2.8))
        axes, by_shape = figure.subplots(), model.selection_.groupby(level=0, sort=False)
        for (shape, excess), colour in zip(by_shape, colours(3), strict=False):
            axes.plot(excess.droplevel(0), "o-", color=colour, markersize=4, label=shape)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_yscale("symlog", linthresh=10)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", integer=True)
        criterion = "BIC" if model.method == "em" else "-2 x evidence bound"
        axes.set(
            xlabel="Clusters",
            ylabel=f"{criterion}, above the best",
            ylim=(-2, 2 * model.selection_.max() + 10),
        )
        if len(by_shape) > 1:
            axes.legend(frameon=False)
    return figure
