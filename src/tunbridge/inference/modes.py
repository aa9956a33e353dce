"""The methods that climb to a mode: "map", "laplace" and "pathfinder"."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from tunbridge.inference.approximation import (
    DRAWS_AT_ONCE,
    Gaussian,
    continuous_target,
    judged,
    one_at_a_time,
    well_centred_starts,
)
from tunbridge.inference.ascent import Iterate, ascend
from tunbridge.inference.evaluator import Evaluator
from tunbridge.inference.job import Job, Result
from tunbridge.inference.metric import Metric
from tunbridge.inference.starts import starting_points
from tunbridge.programs.survey import Survey
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

STARTS, _HISTORY, _MOST_ITERATIONS = 8, 30, 2000
_LARGEST_HESSIAN = 5000
_MOST_JUDGED = 60  # iterates of one path
NOT_CONVERGED = 'The optimiser did not converge. Try stronger priors, init= or method="nuts".'
_NO_MODE = (
    "The optimiser did not converge. The density may have no mode: that of a hierarchy rises "
    'without end as a group scale goes to 0. Try method="laplace" or "nuts".'
)


def highest(evaluate: Evaluator, starts: Floats, most: int = _MOST_ITERATIONS) -> Iterate:
    paths = (ascend(one_at_a_time(evaluate), start, _HISTORY, most) for start in starts)
    return max((deque(path, maxlen=1)[0] for path in paths), key=lambda end: end.value)


def maximum(job: Job, *, init: Mapping[str, Any] | None = None) -> Result:
    """The mode of the density of the variables as they are written, with no Jacobian."""
    target = continuous_target(Survey(job.program, recentre=False), integrate=False)
    evaluate = Evaluator(target, most=1, weights=(1, 0, -1))
    with job.phase("sampling"):
        top = highest(evaluate, starting_points(target, evaluate, STARTS, job.rng, init)[0])
        draws = target.draws(top.position[None], job.rng.standard_normal((1, target.n_removed)))
    problems = [_NO_MODE] * (not top.has_converged)
    diagnostics = {"log_density": float(top.value), "problems": problems}
    return Result({name: a[None] for name, a in draws.items()}, target.survey.observed, diagnostics)


def laplace(job: Job, *, integrate: bool = True, init: Mapping[str, Any] | None = None) -> Result:
    """The Gaussian with the mode and curvature of the unconstrained density."""
    target = continuous_target(Survey(job.program), integrate)
    if target.size > _LARGEST_HESSIAN:
        raise InputError(
            f"The Laplace approximation takes at most {_LARGEST_HESSIAN:,} unknowns, and this "
            f'program has {target.size:,}. Use method="pathfinder" or "vi".'
        )
    single, many = Evaluator(target, most=1), Evaluator(target, most=DRAWS_AT_ONCE)
    with job.phase("warmup"):
        starts = well_centred_starts(
            many, lambda s: _best_on_path(single, many, s, job.rng), STARTS, job.rng, init
        )
        top = highest(single, starts)
        gaussian = _at_mode(many, top)
    return judged(job, many, [gaussian], [NOT_CONVERGED] * (not top.has_converged))


def _at_mode(evaluate: Evaluator, top: Iterate) -> Gaussian:
    """The Hessian by differences of the gradient, the second time in the units of the first."""
    scale = np.sqrt(top.diagonal)
    for _ in range(2):
        steps = np.diag((top.position + 1e-3 * scale) - top.position)
        above, below = evaluate(top.position + steps)[1], evaluate(top.position - steps)[1]
        with np.errstate(all="ignore"):
            curvature = (below - above) / (2 * steps.diagonal()[:, None])
            scale = curvature.diagonal() ** -0.5
        if not np.isfinite(scale).all():
            break
    else:
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 * scale * scale[:, None])
        if values[0] > 1e-12:
            return Gaussian(top.position, Metric(scale, vectors.T, values**-0.5))
        scale = np.where(abs(vectors[:, 0]) == abs(vectors[:, 0]).max(), np.nan, scale)
    name = evaluate.target.continuous.owner(int(np.argmin(np.isfinite(scale)))).draw_name
    raise InputError(
        f"The density has no peak in {name!r}, so it has no Laplace approximation. Try a stronger "
        'prior, or method="nuts".'
    )


def pathfinder(
    job: Job, *, paths: int = 4, integrate: bool = True, init: Mapping[str, Any] | None = None
) -> Result:
    """The best Gaussian along each of several climbs, pooled by importance resampling."""
    count, target = whole_number("paths", paths), continuous_target(Survey(job.program), integrate)
    single, many = Evaluator(target, most=1), Evaluator(target, most=DRAWS_AT_ONCE)

    def fit(start: Floats) -> Gaussian:
        return _best_on_path(single, many, start, job.rng)

    with job.phase("warmup"):
        gaussians = [fit(start) for start in well_centred_starts(many, fit, count, job.rng, init)]
    return judged(job, many, gaussians, [], surplus=4)


def _best_on_path(
    single: Evaluator, many: Evaluator, start: Floats, rng: np.random.Generator
) -> Gaussian:
    path = list(ascend(one_at_a_time(single), start, _HISTORY, _MOST_ITERATIONS // 2))
    seed = rng.integers(2**63)  # the same noise for every candidate, so that they compare fairly

    def elbo(gaussian: Gaussian) -> float:
        positions = gaussian.draw(DRAWS_AT_ONCE, np.random.default_rng(seed))
        return float(
            np.mean(np.maximum(many(positions)[0], -1e300) - gaussian.log_density(positions))
        )

    latest_first = path[:: -(1 + len(path) // _MOST_JUDGED)]
    return max(
        (Gaussian(at.position + at.newton_step(), at.metric()) for at in latest_first), key=elbo
    )
