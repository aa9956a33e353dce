"""The method "enumerate": exact inference for programs that have finitely many outcomes."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.inference.job import Job, Result, for_actual_numbers, survey_or_none
from tunbridge.inference.traces import observed_in
from tunbridge.inference.weights import require_possible, resampled
from tunbridge.programs.program import Program
from tunbridge.programs.row_wise import RowWise
from tunbridge.programs.target import Target
from tunbridge.programs.untraced import Address, Trace, execute, stacked
from tunbridge.runtime.errors import InputError

MOST_OUTCOMES = 50_000
_WORTH_LISTING = 4096


def enumerate_outcomes(job: Job) -> Result:
    survey = survey_or_none(job.program)
    unknowns = [site for site in survey.sites.values() if site.is_unknown] if survey else []
    if survey and all(site.n_values for site in unknowns):
        bits = sum(math.prod(s.full_shape) * math.log2(s.n_values or 1) for s in unknowns)
        if bits > math.log2(_WORTH_LISTING):
            return summed_exactly(job, Target(survey))
    with job.phase("sampling") as advance:
        traces = []
        for trace in _every_run(for_actual_numbers(job.program)):
            traces += [trace] * (trace.log_likelihood > -math.inf)
            advance()
        log_joint = np.array([trace.log_prior + trace.log_likelihood for trace in traces])
        require_possible(log_joint, "every outcome of the program")
        outcomes = stacked([trace.values for trace in traces])
        taken = resampled(log_joint, job.total, job.rng)
    return Result(
        job.by_chain({name: values[taken] for name, values in outcomes.items()}),
        observed_in(traces),
        log_evidence=float(logsumexp(log_joint)),
        outcomes=outcomes,
        chances=softmax(log_joint),
    )


def summed_exactly(job: Job, target: Target) -> Result:
    """With no continuous unknown, elimination gives the exact evidence and independent draws."""
    if not target.discrete.size:
        raise InputError("The program has no unknowns: it never calls tb.sample.")
    with job.phase("sampling"):
        density = RowWise(target.density, np.zeros(0), target.centring, target.rows, most=1)
        total = density(1, np.zeros((1, 0)), target.centring, target.rows)["total"]
        require_possible(total, "every outcome of the program")
        draws = target.draws(
            np.zeros((job.total, 0)), job.rng.standard_normal((job.total, target.n_removed))
        )
    return Result(job.by_chain(draws), target.survey.observed, log_evidence=float(total[0]))


def _every_run(program: Program) -> Iterator[Trace]:
    """Depth first. The path holds each choice so far, with the values still to try for it."""
    path: list[tuple[Array, Iterator[Array]]] = []
    depth = 0

    def choose(address: Address, distribution: Distribution, batch: Shape) -> Array:
        nonlocal depth
        if depth == len(path):
            options = _values(address[0], distribution, batch)
            path.append((next(options), options))
        depth += 1
        return path[depth - 1][0]

    for _ in range(MOST_OUTCOMES):
        depth = 0
        yield execute(program, choose)
        while path and (following := next(path[-1][1], None)) is None:
            path.pop()
        if not path:
            return
        path[-1] = following, path[-1][1]
    raise _too_many()


def _values(name: str, distribution: Distribution, batch: Shape) -> Iterator[Array]:
    support, shape = distribution.support, batch + distribution.event_shape
    limits = (np.expand_dims(b, -1) if support.form == "other" else b for b in support.limits)
    low, high = (np.broadcast_to(bound, shape).ravel() for bound in limits)
    if not support.discrete or not np.isfinite(high - low).all():
        raise InputError(
            f'{name!r} can take infinitely many values. Use method="nuts", "smc" or "mh".'
        )
    if np.log(high - low + 1).sum() > math.log(MOST_OUTCOMES):
        raise _too_many()
    ranges = (range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True))
    return (np.array(cells, int).reshape(shape) for cells in itertools.product(*ranges))


def _too_many() -> InputError:
    return InputError(f'The program has over {MOST_OUTCOMES:,} outcomes. Use method="smc" or "mh".')
