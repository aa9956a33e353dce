"""A series, shaded by the states that an HMM finds in it."""

from collections.abc import Hashable, Sequence
from typing import Any

from matplotlib.figure import Figure

from tunbridge.reporting.style import Place


def regimes(
    model: Any,
    X: Any,
    lengths: Any = None,
    *,
    y: Any = None,
    time: Any = None,
    columns: Sequence[Hashable] | None = None,
    sequences: Sequence[int] | None = None,
    ax: Place | None = None,
) -> Figure:
    """Columns of `X` shaded by the most probable path, above the states' smoothed probabilities.

    Parameters
    ----------
    X, lengths, y
        Sequences and their known states, as for `HMM.fit`.
    time
        The axis of a single sequence: a column, or a number or date for each step. The default is
        a clock column that the model set aside, or an index of dates.
    columns
        The columns to draw. The default is the three that most set the states apart.
    sequences
        The places of the sequences to draw, end to end. The default is up to 16, evenly spread.
    """
    # These load scikit-learn and Numba, which the plots of a posterior do without.
    from tunbridge.reporting.decoded import Decoded
    from tunbridge.reporting.timeline import timeline

    return timeline(Decoded.of(model, X, lengths, y, time), columns, sequences, ax=ax)
