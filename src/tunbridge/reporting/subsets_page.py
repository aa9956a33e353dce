"""What the page about an averaged regression holds."""

from itertools import compress
from typing import Any

import numpy as np

from tunbridge.ensembles.subsets.model import AveragedRegression
from tunbridge.reporting.beliefs import in_digits, percent
from tunbridge.reporting.grid import Grid
from tunbridge.reporting.inclusion import inclusion
from tunbridge.reporting.style import data_url
from tunbridge.reporting.words import counted

_MOST_TERMS, _MOST_SUBSETS = 50, 10


def of(model: AveragedRegression) -> dict[str, Any]:
    summary, names = model.summary(), model.names_
    shown = summary.sort_values("inclusion", ascending=False, kind="stable")[:_MOST_TERMS]
    terms = [
        [name, percent(chance), *in_digits(mean, sd), *(in_digits(end, sd)[0] for end in ends)]
        for name, chance, mean, sd, *ends in shown.itertuples(name=None)
    ]
    subsets = [
        [", ".join(compress(names, has)) or "the intercept alone", percent(chance)]
        for chance, *has in model.best_subsets(_MOST_SUBSETS).itertuples(index=False, name=None)
    ]
    title = f"The {len(shown)} likeliest terms" if len(shown) < len(names) else "Terms"
    return {
        "extent": f"{counted(len(names), 'term')}, from {model.fit_.n:,.0f} rows",
        "size": np.sum(model.inclusion_),
        "intercept": model.intercept_,
        "inclusion": data_url(inclusion(model)),
        "terms": Grid(title, ["term", "inclusion", "mean", "sd", "5%", "95%"], 1, terms),
        "subsets": Grid("The likeliest subsets", ["terms", "probability"], 1, subsets),
    }
