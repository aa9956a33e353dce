"""The method "vi": the Gaussian on the unconstrained scale with the highest ELBO."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tunbridge.inference.approximation import (
    DRAWS_AT_ONCE,
    Gaussian,
    continuous_target,
    judged,
    well_centred_starts,
)
from tunbridge.inference.ascent import Iterate, ascend
from tunbridge.inference.evaluator import Evaluator
from tunbridge.inference.job import Job, Result
from tunbridge.inference.metric import Metric
from tunbridge.inference.modes import NOT_CONVERGED, STARTS, highest
from tunbridge.programs.survey import Survey
from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import one_of, whole_number

_FULL_RANK_SIZE, _LARGEST_FULL_RANK = 100, 2000
_FIRST_LOG_SCALE, _SHORT_CLIMB = -3.0, 200
_DRAWS_A_BATCH, _EPOCHS, _MOST_CHECKED = 8, 6, 1000


def variational(
    job: Job,
    *,
    family: str = "auto",
    batch_size: int | None = None,
    steps: int | None = None,
    integrate: bool = True,
    init: Mapping[str, Any] | None = None,
) -> Result:
    family = one_of("family", family, ("auto", "mean-field", "full-rank"))
    # One batch would teach a centring that suits only that batch.
    survey = Survey(job.program, recentre=batch_size is None)
    whole = continuous_target(survey, integrate and batch_size is None)
    is_full = family == "full-rank" or (family == "auto" and whole.size <= _FULL_RANK_SIZE)
    if is_full and whole.size > _LARGEST_FULL_RANK:
        raise InputError(
            f'family="full-rank" takes at most {_LARGEST_FULL_RANK:,} unknowns; got {whole.size:,}.'
        )
    n_rows, batch = _batching(survey, batch_size)
    check = Evaluator(whole, most=DRAWS_AT_ONCE)
    evaluate = Evaluator(Target(survey, batch), most=_DRAWS_A_BATCH) if batch else check
    batches = _batches(n_rows, batch, job.rng)
    evaluate.target.rows = next(batches)
    usual = max(200 + 10 * min(whole.size, 200), batch and max(_EPOCHS * n_rows // batch, 2000))
    steps = usual if steps is None else whole_number("steps", steps)

    with job.phase("warmup", steps if is_full or batch else None) as advance:
        gaussian, top = _mean_field(evaluate, _start(evaluate, job.rng, init), job.rng)
        if is_full or batch:
            is_dense = is_full or whole.size <= _FULL_RANK_SIZE
            count = _DRAWS_A_BATCH if batch else DRAWS_AT_ONCE
            newton = _Newton(evaluate, gaussian, is_dense, count, job.rng)
            gaussian = newton.run(steps, batches, advance, is_full)
    problems = [NOT_CONVERGED] * (not (top.has_converged or is_full or batch))
    result = judged(job, check, [gaussian], problems, most_checked=_MOST_CHECKED if batch else None)
    result.diagnostics["family"] = "full-rank" if is_full else "mean-field"
    return result


def _start(evaluate: Evaluator, rng: np.random.Generator, init: Mapping[str, Any] | None) -> Floats:
    """The best of several short climbs, since the ELBO has a peak for each mode."""
    starts = well_centred_starts(
        evaluate, lambda s: _mean_field(evaluate, s, rng)[0], STARTS, rng, init
    )
    if len(evaluate.target.rows):
        return starts[0]  # without recentring, a climb could end in a funnel
    return highest(Evaluator(evaluate.target, most=1), starts, _SHORT_CLIMB).position


def _batching(survey: Survey, batch_size: int | None) -> tuple[int, int]:
    """The number of rows and the size of a batch, which is 0 for all of them."""
    if batch_size is None:
        return 0, 0
    if len(survey.minibatch_rows) != 1:
        raise InputError(
            "batch_size needs a program that observes its rows within "
            "`with tb.minibatch(x, y) as (x, y):`, all such blocks having the same number of rows."
        )
    (n_rows,) = survey.minibatch_rows
    return n_rows, batch_size if whole_number("batch_size", batch_size) < n_rows else 0


def _batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[Any]:
    """Shuffled passes over the rows, whose noise cancels by the end of each."""
    waiting = np.zeros(0, int)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(n_rows)])
        yield waiting[:size]
        waiting = waiting[size:]


def _balanced_noise(count: int, size: int, rng: np.random.Generator) -> Floats:
    """Mirrored normal draws with unit variances and, if there are enough, no correlation."""
    half = rng.standard_normal((count // 2, size))
    half = np.linalg.qr(half)[0] if size <= len(half) else half
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.concatenate([half, -half])


def _mean_field(
    evaluate: Evaluator, start: Floats, rng: np.random.Generator
) -> tuple[Gaussian, Iterate]:
    """With the noise held fixed, the ELBO is an ordinary function to climb."""
    noise = _balanced_noise(DRAWS_AT_ONCE, len(start), rng)

    def elbo(point: Floats) -> tuple[float, Floats]:
        mean, log_scale = np.split(point, 2)
        offsets = noise * np.exp(log_scale)
        values, gradients = evaluate(mean + offsets)
        slope = [gradients.mean(axis=0), (gradients * offsets).mean(axis=0) + 1]
        return values.mean() + log_scale.sum(), np.concatenate(slope)

    first = np.concatenate([start, np.full(len(start), _FIRST_LOG_SCALE)])
    top = deque(ascend(elbo, first, history=30, most=3000), maxlen=1)[0]
    mean, log_scale = np.split(top.position, 2)
    return Gaussian(mean, Metric.diagonal(np.exp(log_scale))), top


class _Newton:
    """Natural-gradient ascent of the ELBO, with the curvature read off the gradients of draws.

    `root` is a square root of the covariance: a matrix, or a vector for a diagonal one. The noise
    of a step vanishes as the posterior nears a Gaussian; what is left is averaged away.
    """

    def __init__(
        self,
        evaluate: Evaluator,
        start: Gaussian,
        is_dense: bool,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._evaluate, self._count, self._rng = evaluate, count, rng
        self._mean, self._is_dense, self._unrest = start.mean, is_dense, 0.0
        self._root = np.diag(start.metric.scale) if is_dense else start.metric.scale

    def run(
        self, steps: int, batches: Iterator[Any], advance: Callable[[], None], is_full: bool
    ) -> Gaussian:
        rate = min(self._count / (self._count + 4 * len(self._mean) ** self._is_dense), 0.5)
        mean, covariance = np.zeros_like(self._mean), np.zeros_like(self._root)
        n_averaged = steps - steps // 3
        for step in range(steps):
            self._evaluate.target.rows = next(batches)
            self._step(rate if step < steps // 3 else rate / 2)
            if step >= steps // 3:
                mean += self._mean / n_averaged
                covariance += (
                    self._root @ self._root.T if self._is_dense else self._root**2
                ) / n_averaged
            advance()
        if not self._is_dense:
            return Gaussian(mean, Metric.diagonal(np.sqrt(covariance)))
        metric = Metric.of_covariance(covariance)
        if is_full:
            return Gaussian(mean, metric)
        # The best independent Gaussian for a nearly Gaussian posterior has its conditional spreads.
        precision = (metric.gradients(np.eye(len(metric.scale))) ** 2).sum(axis=0)
        return Gaussian(mean, Metric.diagonal(precision**-0.5))

    def _step(self, rate: float) -> None:
        root, size = self._root, len(self._mean)
        half = self._rng.standard_normal((self._count // 2, size))
        noise = np.concatenate([half, -half])
        values, gradients = self._evaluate(
            self._mean + (noise @ root.T if self._is_dense else noise * root)
        )
        if not np.isfinite(values).all():
            self._root = root * 0.9
            return
        residuals = (gradients @ root if self._is_dense else gradients * root) + noise
        pull = residuals.mean(axis=0)
        if self._is_dense:
            excess, axes = np.linalg.eigh(
                -(noise.T @ residuals + residuals.T @ noise) / (2 * self._count)
            )
            root, pull = root @ axes, pull @ axes
        else:
            excess = -(noise * residuals).mean(axis=0)
        change = np.maximum(rate * excess, -1)
        # The precision is multiplied by 1 + change, to first order, and stays positive.
        shrink = np.where(change > 0, 1 + change, 1 / (1 - change)) ** -0.5
        self._root = root * shrink
        # A minibatch's pull can be many spreads long, so it is damped by its own noise.
        self._unrest = 0.95 * (self._unrest or pull @ pull) + 0.05 * (pull @ pull)
        move = rate * pull * shrink**2 / math.sqrt(1 + rate * self._unrest / size)
        self._mean = self._mean + (root @ move if self._is_dense else root * move)
