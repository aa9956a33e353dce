"""What each group's own rows would say of its effects, with the rest of the model held still."""

from typing import Any

import numpy as np

from tunbridge.posterior.posterior import Posterior
from tunbridge.programs.sparse import by_group
from tunbridge.regression.merging import Observations
from tunbridge.regression.origin import RegressionOrigin
from tunbridge.runtime.kernel import Floats


def unpooled(
    origin: RegressionOrigin, posterior: Posterior, seen: Observations, place: int
) -> tuple[Floats, Any]:
    """Groups by terms, NaN where the rows are too few; and each group's number of rows.

    One Newton step from the posterior's means, which for a Gaussian is least squares.
    """
    grouping, (Z, codes, _) = origin.design.groupings[place], seen.rows.groups[place]
    predicting, size = origin.predicting(posterior).at_the_means(), len(grouping.terms)
    first, *others = predicting.predictors(seen.rows)
    step = 1e-3 * (posterior["sigma"].mean() if "sigma" in origin.response.family.parameters else 1)
    below, at, above = (
        predicting.distribution([first + shift, *others], seen.trials).log_prob(seen.y)[0]
        for shift in (-step, 0, step)
    )
    slopes = (above - below) / (2 * step)
    curvatures = np.maximum(2 * at - above - below, 0) / step**2
    n_groups = max(grouping.size, codes.max() + 1)
    sums = by_group(Z, codes, n_groups).T @ np.column_stack([Z * curvatures[:, None], slopes])
    sums = sums.reshape(size, n_groups, -1).swapaxes(0, 1)[: grouping.size]
    units = np.sqrt(sums[:, range(size), range(size)].clip(1e-300))
    scaled = sums[..., :size] / units[:, :, None] / units[:, None, :]
    is_known = np.linalg.eigvalsh(scaled)[:, 0] > 1e-8
    suffix, found = origin.response.suffixes[0], np.full((grouping.size, size), np.nan)
    pulls = (sums[..., size] / units)[is_known, :, None]
    found[is_known] = np.linalg.solve(scaled[is_known], pulls)[..., 0] / units[is_known]
    means = [posterior[grouping.named(k) + suffix].mean(axis=(0, 1)) for k in range(size)]
    return found + np.transpose(means), np.bincount(codes, minlength=n_groups)[: grouping.size]
