"""A posterior's summary as text, for the report and for the terminal."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunbridge.posterior.checks import LEAST_ESS, R_HAT_LIMIT
from tunbridge.posterior.convergence import ROUNDING
from tunbridge.posterior.elements import labels_of, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.reporting.choosing import most_telling, shown_of

_MOST_ROWS = 50
_HEADINGS = {"mcse_mean": "MCSE", "ess_bulk": "bulk ESS", "ess_tail": "tail ESS", "r_hat": "R-hat"}
_FORMATS = {
    "ess_bulk": ",.0f",
    "ess_tail": ",.0f",
    "r_hat": ".3f",
    "present": ".1%",
    "mcse_mean": ".2g",
}


class _Cell(NamedTuple):
    text: str
    is_doubtful: bool


def summary_table(posterior: Posterior) -> dict[str, Any]:
    selection = select(posterior)
    shown = most_telling(posterior, selection, _MOST_ROWS)
    n_elements = sum(len(elements.places) for elements in selection)
    table = posterior.summary(labels_of(shown))
    sds = table["sd"].where(table["sd"] > ROUNDING * table["mean"].abs())
    least_sds = sds.groupby(np.array([element.name for element in shown])).transform("min")
    table = table.dropna(axis="columns", how="all")
    return {
        "headings": [_HEADINGS.get(column, column) for column in table],
        "rows": {
            label: _cells(posterior, row, least_sds[label]) for label, row in table.iterrows()
        },
        "omissions": len(shown) < n_elements and shown_of(posterior, len(shown), n_elements),
    }


def _cells(posterior: Posterior, row: pd.Series, sd: float) -> list[_Cell]:
    r_hat_limit = posterior.diagnostics.get("r_hat_limit", R_HAT_LIMIT)
    cells = []
    for column, value in row.items():
        spec = _FORMATS.get(column) or _precision(value, sd)
        is_doubtful = (column == "r_hat" and value > r_hat_limit) or (
            column.startswith("ess") and value < LEAST_ESS * posterior.n_chains
        )
        cells.append(_Cell("" if math.isnan(value) else format(value, spec), is_doubtful))
    return cells


def _precision(value: float, sd: float) -> str:
    """A format that keeps the digits which the uncertainty gives meaning to."""
    if not (1e-6 < sd < 1e9 and abs(value) < 1e15):
        return ".4g"
    return f"z,.{max(2 - math.floor(math.log10(sd)), 0)}f"
