"""What the page about an optimiser's study holds."""

from typing import Any

import numpy as np

from tunbridge.reporting.grid import Grid
from tunbridge.reporting.studies import convergence, optimizer_of, partial_dependence
from tunbridge.reporting.style import data_url

_MOST_LISTED = 10


def of(study: Any) -> dict[str, Any]:
    study = optimizer_of(study)
    history, names = study._history, list(study.space)

    def shown(params: dict[str, Any]) -> list[str]:
        return [
            f"{params[n]:.5g}" if isinstance(params[n], float) else str(params[n]) for n in names
        ]

    best = [study.trials_[row] for row in history.ranked(None)[:_MOST_LISTED]]
    rows = [[*shown(trial.params), f"{trial.value:.5g}"] for trial in best]
    grids = [Grid("The best trials", [*names, "value"], 0, rows)]
    if study.pending_:
        grids.insert(0, Grid("To try next", names, 0, list(map(shown, study.pending_))))
    modelled = best and np.count_nonzero(~history.failed) > 2
    return {
        "goal": study.direction,
        "n_trials": len(study.trials_),
        "n_failed": int(history.failed.sum()),
        "grids": grids,
        "convergence": data_url(convergence(study)),
        "dependence": modelled and data_url(partial_dependence(study)),
    }
