"""Each chain's distribution and path."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d

from tunbridge.posterior.convergence import ROUNDING
from tunbridge.posterior.elements import Names, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.reporting.choosing import most_telling, shown_of
from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    COLOURS,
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
from tunbridge.runtime.kernel import Floats

_MOST_UNASKED, _MOST_ASKED = 12, 36
_MOST_BARS, _GRID_POINTS, _MOST_STEPS = 30, 200, 2000
_CHAIN_COLOURS = [COLOURS[k] for k in (0, 1, 2, 4, 9, 8, 7, 5)]  # red is for divergences
_DIVERGENCE: dict[str, Any] = {"color": RED, "marker": "|", "markersize": 8, "linestyle": ""}


def trace(posterior: Posterior, names: Names = None, *, ax: Place | None = None) -> Figure:
    """Each element's distribution in each chain and, for a Markov method, the chain's path.

    Red ticks mark divergences. Of many elements, those that mix most slowly are drawn.
    """
    selection = select(require(posterior, "Posterior"), names)
    shown = most_telling(posterior, selection, _MOST_UNASKED if names is None else _MOST_ASKED)
    if not shown or not posterior.n_draws:
        raise InputError("There are no draws to plot.")
    no_divergences = np.zeros((posterior.n_chains, posterior.n_draws))
    diverging = posterior.sample_stats.get("diverging", no_divergences).astype(bool)

    with styled():
        if posterior.is_markov:
            size: Any = 9, 0.7 + 1.15 * len(shown)
            figure, panels = laid_out(ax, size, 2 * len(shown), 2, width_ratios=(1, 2))
            distributions, paths = panels[::2], panels[1::2]
            paths[-1].set_xlabel("Draw")
        else:
            n_columns = min(len(shown), 3)
            n_rows = -(-len(shown) // n_columns)
            size = max(3 * n_columns, 4.5), 0.5 + 1.6 * n_rows
            figure, distributions = laid_out(ax, size, len(shown), n_columns)

        for k, element in enumerate(shown):
            chains = element.of(posterior[element.name])[..., 0].astype(float)
            chains[~np.isfinite(chains)] = np.nan
            distributions[k].set(title=short(element.label(0), 36), yticks=[])
            if posterior.is_markov:
                _distribution(distributions[k], chains, chains[diverging])
                _paths(paths[k], chains, np.nonzero(diverging)[1])
            else:
                _distribution(distributions[k], chains.reshape(1, -1), np.empty(0))

        if posterior.is_markov:
            _legend(figure, posterior.n_chains, int(diverging.sum()))
        if len(shown) < (n_elements := sum(len(elements.places) for elements in selection)):
            footnote(figure, shown_of(posterior, len(shown), n_elements))
    return whole(figure)


def _distribution(axes: Any, chains: Floats, divergent: Floats) -> None:
    axes.spines.left.set_visible(False)
    distinct = np.unique(chains[~np.isnan(chains)])
    if not len(distinct):
        return
    low, high = np.nanquantile(chains, [0.001, 0.999])
    if len(distinct) <= _MOST_BARS or high - low <= _GRID_POINTS * np.spacing(abs(high)):
        _bars(axes, chains, distinct)
    else:
        _curves(axes, chains, low, high)
    axes.set_ylim(bottom=0)
    _mark(axes, divergent)


def _bars(axes: Any, chains: Floats, distinct: Floats) -> None:
    if len(distinct) > _MOST_BARS or np.ptp(distinct) < ROUNDING * abs(distinct[0]):
        distinct = np.nanquantile(chains, [0.5], method="lower")  # a constant, but for rounding
    gap = np.diff(distinct).min() if len(distinct) > 1 else 0.1 * (abs(distinct[0]) or 1)
    width = 0.8 * max(gap, np.ptp(distinct) / _MOST_BARS / 2) / len(chains)
    for k, (chain, colour) in enumerate(zip(chains, itertools.cycle(_CHAIN_COLOURS))):
        shares = (np.abs(chain[:, None] - distinct) < gap / 2).mean(axis=0)
        axes.bar(distinct + (k - (len(chains) - 1) / 2) * width, shares, width, color=colour)
    if len(distinct) <= 6:
        axes.set_xticks(distinct, [f"{value:.4g}" for value in distinct])
    if len(distinct) == 1:
        axes.set_xlim(distinct[0] - 5 * gap, distinct[0] + 5 * gap)


def _curves(axes: Any, chains: Floats, low: float, high: float) -> None:
    """Kernel densities by Silverman's rule, reflected at the ends so that a bound stays sharp."""
    edges = np.linspace(low, high, _GRID_POINTS + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    for chain, colour in zip(chains, itertools.cycle(_CHAIN_COLOURS)):
        if len(values := chain[~np.isnan(chain)]):
            spread = np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34
            bandwidth = 0.9 * min(spread, values.std()) * len(values) ** -0.2 / (edges[1] - low)
            counts = np.histogram(values, edges)[0].astype(float)
            heights = gaussian_filter1d(counts, np.clip(bandwidth, 1, _GRID_POINTS))
            axes.plot(centres, heights, color=colour, linewidth=1.1)
            axes.fill_between(centres, heights, color=colour, alpha=0.2 / len(chains), linewidth=0)
    axes.set_xlim(low, high)
    axes.locator_params(axis="x", nbins=5)


def _paths(axes: Any, chains: Floats, divergent_draws: Any) -> None:
    steps = np.arange(0, chains.shape[1], -(-chains.shape[1] // _MOST_STEPS))
    for chain, colour in zip(chains, itertools.cycle(_CHAIN_COLOURS)):
        axes.plot(steps, chain[steps], color=colour, linewidth=0.5, alpha=0.7, rasterized=True)
    axes.set_xlim(0, chains.shape[1])
    axes.locator_params(axis="y", nbins=4)
    _mark(axes, divergent_draws)


def _mark(axes: Any, places: Any) -> None:
    """Ticks along the foot of the axes."""
    if len(places):
        heights, foot = np.full(len(places), 0.04), axes.get_xaxis_transform()
        axes.plot(places, heights, transform=foot, scalex=False, rasterized=True, **_DIVERGENCE)


def _legend(figure: Place, n_chains: int, n_divergences: int) -> None:
    colours = _CHAIN_COLOURS[:n_chains] if n_chains <= len(_CHAIN_COLOURS) else []
    keys = {f"chain {k}": Line2D([], [], color=colour) for k, colour in enumerate(colours)}
    if n_divergences:
        keys[f"divergences ({n_divergences:,})"] = Line2D([], [], **_DIVERGENCE)
    if keys:
        legend(figure, list(keys.values()), list(keys))
