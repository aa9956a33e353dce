"""What the page about a regression holds, beyond that about its posterior."""

import contextlib
from dataclasses import replace
from typing import Any

from tunbridge.posterior.posterior import Posterior
from tunbridge.regression.model import Regression
from tunbridge.regression.priors import in_words
from tunbridge.reporting import posterior_page
from tunbridge.reporting.grid import Grid
from tunbridge.reporting.shrinkage import shrinkage
from tunbridge.reporting.style import data_url
from tunbridge.runtime.errors import InputError

_MOST_GROUPINGS, _MOST_REPLICATED = 5, 2**25


def priors_of(model: Regression) -> Grid:
    return Grid(
        "Priors", ["parameter", "prior"], 2, [[n, in_words(p)] for n, p in model.priors_.items()]
    )


def extent(model: Regression) -> str:
    [y], effects = model.posterior_.observed.values(), model.group_effects_.items()
    groups = "".join(f", {len(table):,} groups by {name}" for name, table in effects)
    return f"{model.formula} ({model.family}): {len(y):,} rows{groups}"


def common_part(model: Regression) -> Posterior:
    whole = model.posterior_
    return replace(whole, draws={name: whole[name] for name in model.common_names_}, origin=None)


def of(model: Regression, X: Any = None) -> dict[str, Any]:
    grouped, whole = list(model.group_effects_), model.posterior_
    [y] = whole.observed.values()
    page = posterior_page.of(common_part(model))
    if X is not None and not whole.is_attached:
        with contextlib.suppress(InputError):  # other rows still serve the shrinkage plots
            whole = model._posterior_with(X)
    if whole.is_attached and len(y) * whole.n_chains * whole.n_draws <= _MOST_REPLICATED:
        page |= posterior_page.predictive_check(whole)
    groupings = grouped if whole.is_attached or X is not None else []
    pictures = [(g, data_url(shrinkage(model, g, X))) for g in groupings[:_MOST_GROUPINGS]]
    return page | {"extent": extent(model), "priors": priors_of(model), "shrinkage": pictures}
