"""How far each group's own estimate is pulled toward the others'."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import (
    BLUE,
    GREY,
    Place,
    footnote,
    laid_out,
    legend,
    short,
    styled,
    whole,
)
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import one_of

_MOST_GROUPS, _MOST_NAMED, _MOST_TERMS = 400, 40, 4


def shrinkage(
    model: Any, grouping: str | None = None, frame: Any = None, *, ax: Place | None = None
) -> Figure:
    """Each group's effect with its 90% interval, beside what its own rows alone would say.

    `grouping` is by default the first. A loaded model needs the `frame` of its fit.
    """
    from tunbridge.regression.unpooled import unpooled  # loads JAX

    if not (names := list(require(model, "Regression").group_effects_)):
        raise InputError("A shrinkage plot needs groups in the formula, as in y ~ x + (1 | group).")
    place = names.index(one_of("grouping", grouping or names[0], names))
    origin, posterior = model._origin, model.posterior_
    own, counts = unpooled(origin, posterior, origin.observations(frame), place)
    groups, suffix = origin.design.groupings[place], origin.response.suffixes[0]
    shown = np.argsort(counts, kind="stable")[:: 1 + groups.size // _MOST_GROUPS]
    is_few, n_terms = len(shown) <= _MOST_NAMED, min(len(groups.terms), _MOST_TERMS)
    x = np.arange(len(shown))
    with styled():
        figure, panels = laid_out(ax, (9, 1 + 2.3 * n_terms), n_terms, sharex=True)
        for term, axes in enumerate(panels):
            draws = posterior[groups.named(term) + suffix][..., shown].reshape(-1, len(shown))
            low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.vlines(x, low, high, color=BLUE, alpha=0.35, linewidth=2.5 if is_few else 1)
            size = 5 if is_few else 2.5
            axes.plot(x, own[shown, term], "o", color=GREY, fillstyle="none", markersize=size)
            axes.plot(x, middle, "o", color=BLUE, markersize=size)
            reach = 3 * max(-low.min(), high.max())
            axes.set(
                title=short(groups.named(term) + suffix, 60),
                ylim=np.clip(axes.get_ylim(), -reach, reach),
            )
        if is_few:
            axes.set_xticks(x, [short(label, 14) for label in groups.index[shown]], rotation=90)
        else:
            ticks = np.linspace(0, len(shown) - 1, 9).round().astype(int)
            axes.set_xticks(ticks, [f"{count:,}" for count in counts[shown[ticks]]])
        axes.set_xlabel(
            "Groups, from the fewest rows to the most" if is_few else "Rows in the group"
        )
        keys = (
            Line2D([], [], color=GREY, marker="o", fillstyle="none", linestyle=""),
            Line2D([], [], color=BLUE, marker="o"),
        )
        legend(figure, keys, ["its own rows alone", "pooled, with 90% interval"])
        if len(shown) < groups.size:
            footnote(figure, f"{len(shown):,} of {groups.size:,} groups, evenly spread")
    return whole(figure)
