"""How good a contender's draws are, by the same measures for all."""

import math
from collections.abc import Callable

import numpy as np
from arviz_stats.base import array_stats
from contenders import CHAINS, DRAWS

Draws = dict[str, np.ndarray]

# ArviZ caps its estimate at this, which bounds the rate of a sampler that did not finish.
GREATEST_ESS = CHAINS * DRAWS * math.log10(CHAINS * DRAWS)


def _of_each_scalar(statistic: Callable[..., np.ndarray], draws: Draws) -> np.ndarray:
    scalars = np.dstack([values.reshape(CHAINS, DRAWS, -1) for values in draws.values()])
    return statistic(scalars, chain_axis=0, draw_axis=1)


def least_bulk_ess(draws: Draws) -> float:
    # ArviZ counts every draw of a constant as independent.
    if any((np.ptp(values, axis=(0, 1)) == 0).any() for values in draws.values()):
        return 0.0
    return float(np.nan_to_num(_of_each_scalar(array_stats.ess, draws)).min())


def worst_rhat(draws: Draws) -> float:
    return float(np.nan_to_num(_of_each_scalar(array_stats.rhat, draws), nan=np.inf).max())


def worst_error(draws: Draws, reference: dict[str, dict[str, float]]) -> float:
    """The largest error of a posterior mean, in reference standard deviations."""
    means = {name: values.mean(axis=(0, 1)) for name, values in draws.items()}
    if "transition" in means:  # the reference names the rows
        means["theta1"], means["theta2"] = means["transition"]

    def error(label: str) -> float:
        name, _, index = label.rstrip("]").partition("[")
        mean = means[name][int(index) - 1] if index else means[name]
        return abs(mean - reference[label]["mean"]) / reference[label]["sd"]

    return float(np.max([error(label) for label in reference]))
