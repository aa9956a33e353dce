"""The method "importance": draws from the prior, weighted by the likelihood."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tunbridge.inference.job import Job, Result, survey_or_none
from tunbridge.inference.traces import observed_in
from tunbridge.inference.weights import effective_count, log_mean, require_possible, resampled
from tunbridge.posterior.psis import smooth
from tunbridge.programs.replay import Replay
from tunbridge.programs.shapes import broken_events
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import Records, fields_of
from tunbridge.programs.untraced import Trace, execute, from_prior, stacked
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import whole_number

_TRACED_SURPLUS, _UNTRACED_SURPLUS = 50, 5
_MOST_CELLS = 2**24


def importance(job: Job, *, particles: int | None = None) -> Result:
    count = None if particles is None else whole_number("particles", particles)
    survey = survey_or_none(job.program)
    log_weights, take, observed = (
        _untraced(job, count) if survey is None else _traced(job, survey, count)
    )
    log_weights = np.where(np.isnan(log_weights), -np.inf, log_weights)
    require_possible(log_weights, f"{len(log_weights):,} runs from the prior")
    _, k_hat = smooth(log_weights)
    diagnostics = {
        "pareto_k": float(k_hat),
        "n_ratios": len(log_weights),
        "weight_ess": effective_count(log_weights),
    }
    # The raw weights are unbiased; smoothing would blur the ties of a discrete program.
    draws = job.by_chain(take(resampled(log_weights, job.total, job.rng)))
    return Result(draws, observed, diagnostics, log_evidence=log_mean(log_weights))


def require_whole_events(survey: Survey) -> None:
    for name, site in survey.sites.items():
        if site.has_broken_events:
            raise broken_events(name)


def _traced(job: Job, survey: Survey, count: int | None) -> tuple[Floats, Callable[..., Any], Any]:
    require_whole_events(survey)
    kept = [s for s in survey.sites.values() if s.is_unknown or s.role == "derived"]
    cells = sum(math.prod(site.full_shape) for site in kept)
    count = count or max(min(_TRACED_SURPLUS * job.total, _MOST_CELLS // max(cells, 1)), job.total)

    def choose(records: Records) -> Any:
        values = [
            s.unknown_cells(records[s.name]["unknown" if s.is_unknown else "value"]) for s in kept
        ]
        return sum(
            (terms.sum() for terms in fields_of(records, "likelihood").values()), 0.0
        ), values

    with job.phase("sampling"):
        log_weights, values = Replay(survey, {}, choose)(count, job.rng)

    def take(rows: Any) -> dict[str, Any]:
        pairs = zip(kept, values, strict=True)
        return {s.draw_name: v[rows].astype(int if s.is_discrete else v.dtype) for s, v in pairs}

    return log_weights, take, survey.observed


def _untraced(job: Job, count: int | None) -> tuple[Floats, Callable[..., Any], Any]:
    count, choose = count or _UNTRACED_SURPLUS * job.total, from_prior(job.rng)
    values, log_weights = [], np.empty(count)
    possible: list[Trace] = []
    with job.phase("sampling", count) as advance:
        for number in range(count):
            trace = execute(job.program, choose)
            values.append(trace.values)
            log_weights[number] = trace.log_likelihood
            if len(possible) < 100 and trace.log_likelihood > -math.inf:
                possible.append(trace)
            advance()
    observed = observed_in(possible) if possible else {}
    return log_weights, lambda rows: stacked([values[row] for row in rows]), observed
