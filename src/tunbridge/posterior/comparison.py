"""Ranking models by how well they predict the same observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from tunbridge.posterior.loo import Loo, error_of_sum, leave_one_out
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.errors import FitWarning, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats


def compare(posteriors: Mapping[Any, Posterior]) -> pd.DataFrame:
    """A row for each model, best first, by leave-one-out cross-validation.

    `elpd_diff` is how far a model falls short of the best, and `se_diff` the standard error of that
    gap, from paired observations. `weight` is the model's share of the best predictive mixture
    (stacking). `n_high_k_hat` counts the observations whose estimates are unreliable.
    """
    _require_comparable(posteriors)
    loos = {name: _loo(name, posterior) for name, posterior in posteriors.items()}
    loos = dict(sorted(loos.items(), key=lambda item: -item[1].elpd))
    if len({len(loo.pointwise) for loo in loos.values()}) > 1:
        counts = ", ".join(f"{len(loo.pointwise):,} in {name!r}" for name, loo in loos.items())
        raise InputError(
            f"The models divide the data into different numbers of observations: {counts}. "
            "A multivariate distribution counts a whole vector as one."
        )
    if problems := [f"In {name!r}, {loo.problem}" for name, loo in loos.items() if loo.problem]:
        warn(FitWarning("\n".join(problems)))

    pointwise = np.array([loo.pointwise for loo in loos.values()])
    with np.errstate(invalid="ignore"):
        shortfalls = pointwise[0] - pointwise
    columns = {
        "elpd_loo": [loo.elpd for loo in loos.values()],
        "se": [loo.se for loo in loos.values()],
        "p_loo": [loo.p_loo for loo in loos.values()],
        "elpd_diff": shortfalls.sum(axis=1),
        "se_diff": [error_of_sum(terms) for terms in shortfalls],
        "weight": stacking_weights(pointwise),
        "n_high_k_hat": [len(loo.high_k_hat) for loo in loos.values()],
    }
    return pd.DataFrame(columns, list(loos))


def stacking_weights(log_densities: Floats, counts: Floats | float = 1.0) -> Floats:
    """The mixture of models (rows) that gives the observations (columns) the highest density."""
    n_models, possible = len(log_densities), np.isfinite(log_densities.max(axis=0))
    densities = special.softmax(log_densities[:, possible], axis=0)
    shares = (counts * possible)[possible] / np.sum(counts * possible)

    def loss(weights: Floats) -> tuple[float, Floats]:
        # Subtracting the sum puts the optimum on the simplex, with no constraint but the bounds.
        mixed = weights @ densities
        return weights.sum() - np.log(mixed) @ shares, 1 - densities @ (shares / mixed)

    best = optimize.minimize(
        loss,
        np.full(n_models, 1 / n_models),
        jac=True,
        bounds=[(1e-12, None)] * n_models,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )
    return (best.x / best.x.sum()).round(10)


def _loo(name: Any, posterior: Posterior) -> Loo:
    try:
        return leave_one_out(posterior)
    except InputError as error:
        raise InputError(f"Cannot compare {name!r}. {error}") from None


def _require_comparable(posteriors: Mapping[Any, Posterior]) -> None:
    if isinstance(posteriors, Posterior) or not isinstance(posteriors, Mapping) or not posteriors:
        raise InputError('compare takes posteriors by name: compare({"a": post_a, "b": post_b}).')
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            raise InputError(f"{name!r} is a {type(posterior).__name__}, not a Posterior.")
    (first_name, first), *others = posteriors.items()
    for name, other in others:
        if difference := _difference(first, other):
            raise InputError(
                f"{first_name!r} and {name!r} were fitted to different observations "
                f"({difference}), so their predictive densities cannot be compared."
            )


def _difference(first: Posterior, second: Posterior) -> str | None:
    """How two fits' observations differ. The names given to them do not matter."""

    def seen(posterior: Posterior) -> Floats:
        values = np.hstack(
            [[], *(np.ravel(each) for _, each in sorted(posterior.observed.items()))]
        )
        return values[~np.isnan(values)]

    ours, theirs = seen(first), seen(second)
    if len(ours) != len(theirs):
        return f"{len(ours):,} values and {len(theirs):,}"
    if n_different := np.count_nonzero(ours != theirs):
        return f"{n_different:,} values of {quoted(first.observed)} differ"
    return None
