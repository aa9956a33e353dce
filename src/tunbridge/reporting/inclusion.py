"""Which predictors an averaged regression believes in."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import BLUE, GREY, Place, footnote, laid_out, short, styled, whole
from tunbridge.runtime.settings import whole_number


def inclusion(
    model: Any, most: int = 30, n_subsets: int = 20, *, ax: Place | None = None
) -> Figure:
    """The inclusion probabilities of the `most` likely terms, beside the likeliest subsets."""
    chances = np.asarray(require(model, "AveragedRegression").inclusion_)
    best = model.best_subsets(whole_number("n_subsets", n_subsets)).to_numpy(float)
    shown = np.argsort(-chances, kind="stable")[: whole_number("most", most)]
    widths, ends = best[:, 0], best[:, 0].cumsum()
    with styled():
        figure, (bars, grid) = laid_out(ax, (8.5, 1.2 + 0.24 * len(shown)), 2, 2, sharey=True)
        bars.barh(range(len(shown)), chances[shown], color=BLUE)
        bars.axvline(0.5, color=GREY, linestyle=":")
        bars.set_yticks(range(len(shown)), [short(model.names_[k]) for k in shown])
        bars.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel="probability of inclusion")
        subsets, rows = np.nonzero(best[:, 1:][:, shown])
        lefts = (ends - widths)[subsets]
        grid.barh(rows, widths[subsets], left=lefts, color=BLUE, edgecolor="white", linewidth=0.5)
        grid.set(xlim=(0, ends[-1]), xlabel="cumulative probability")
        bars.set_title("Terms")
        grid.set_title("The likeliest subsets, a column each")
        if len(shown) < len(chances):
            footnote(figure, f"The {len(shown)} likeliest of {len(chances)} terms")
    return whole(figure)
