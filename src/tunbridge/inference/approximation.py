"""What the Gaussian approximations share: their start, their centring and their check."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.inference.evaluator import Evaluator
from tunbridge.inference.job import Job, Result
from tunbridge.inference.metric import Metric
from tunbridge.inference.starts import starting_points
from tunbridge.inference.weights import effective_count, log_mean, resampled
from tunbridge.posterior.checks import has_wild_weights
from tunbridge.posterior.psis import smooth
from tunbridge.programs.survey import Survey
from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

DRAWS_AT_ONCE = 64
_RECENTRINGS = 2


class Gaussian(NamedTuple):
    mean: Floats
    metric: Metric

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.mean + self.metric.offsets(rng.standard_normal((count, len(self.mean))))

    def log_density(self, positions: Floats) -> Floats:
        white = self.metric.whitened(positions - self.mean)
        return -(0.5 * white**2 + LOG_ROOT_TWO_PI).sum(axis=1) - self.metric.log_volume


def continuous_target(survey: Survey, integrate: bool) -> Target:
    target = Target.of(survey, integrate)
    if not target.size:
        raise InputError('The program has no continuous unknown. Use method="enumerate".')
    return target


def one_at_a_time(evaluate: Evaluator) -> Callable[[Floats], tuple[float, Floats]]:
    def single(position: Floats) -> tuple[float, Floats]:
        values, gradients = evaluate(position[None])
        return values[0], gradients[0]

    return single


def well_centred_starts(
    evaluate: Evaluator,
    fit: Callable[[Floats], Gaussian],
    count: int,
    rng: np.random.Generator,
    init: Mapping[str, Any] | None,
) -> Floats:
    """Starting points, after learning the target's centring from rough fits."""
    target = evaluate.target
    starts, _ = starting_points(target, evaluate, count, rng, init)
    for _ in range(_RECENTRINGS if target.recentred else 0):
        positions = fit(starts[0]).draw(4 * DRAWS_AT_ONCE, rng)
        values, gradients = evaluate(positions)
        usable = np.argsort(-values)[: np.isfinite(values).sum() * 3 // 4]
        if len(usable) > count + 10:
            starts = target.recentre(positions[usable], gradients[usable])[:count]
    return starts


def judged(
    job: Job,
    evaluate: Evaluator,
    gaussians: list[Gaussian],
    problems: list[str],
    surplus: int = 0,
    most_checked: int | None = None,
) -> Result:
    """Draws with their Pareto k-hat. Given a `surplus`, draw that many times over and resample."""
    target = evaluate.target
    with job.phase("sampling"):
        count = -(-max(surplus * job.total, job.total, 1000) // len(gaussians))
        positions = np.concatenate([gaussian.draw(count, job.rng) for gaussian in gaussians])
        checked = positions[:most_checked]
        pooled = logsumexp(
            [g.log_density(checked) for g in gaussians], axis=0, b=1 / len(gaussians)
        )
        log_ratios = evaluate(checked)[0] - pooled
        if not np.isfinite(log_ratios).any():
            raise InputError('The approximation misses the posterior wholly. Use method="nuts".')
        smoothed, k_hat = smooth(log_ratios)
        possible = np.setdiff1d(np.arange(len(positions)), np.flatnonzero(log_ratios == -np.inf))
        rows = (
            resampled(smoothed, job.total, job.rng) if surplus else np.resize(possible, job.total)
        )
        draws = target.draws(
            positions[rows], job.rng.standard_normal((job.total, target.n_removed))
        )
    diagnostics: dict[str, Any] = {
        "pareto_k": float(k_hat),
        "n_ratios": len(log_ratios),
        "weight_share": effective_count(log_ratios) / len(log_ratios),
        "elbo": float(log_ratios.mean()),
        "integrated": list(target.effects),
        "problems": problems,
    }
    has_evidence = target.survey.is_normalised and not has_wild_weights(diagnostics)
    evidence = log_mean(log_ratios) if has_evidence else None
    return Result(job.by_chain(draws), target.survey.observed, diagnostics, log_evidence=evidence)
