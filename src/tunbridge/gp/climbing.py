"""Climbing the evidence in the logs of a kernel's parameters and of the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tunbridge.gp.conditional import Conditional
from tunbridge.gp.kernels import Kernel
from tunbridge.gp.observations import Observations
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import blas_for, in_parallel

_FIRST_NOISE, _LEAST_NOISE = 0.03, 1e-9  # shares of the values' variance
_PRIOR_SD, _FARTHEST, _LONGEST_STEP = 3.0, 20.0, 2.5  # in logs
_LEAST_CURVATURE = 1e-3
_MOST_STEPS, _MOST_RETREATS = 100, 6

Fitted = tuple[float, Conditional]
"""The log evidence, and a regression that has the same slope in the parameters."""


def regression(kernel: Kernel, mean: float, noise: float, seen: Observations) -> Fitted:
    conditional = Conditional(kernel, mean, noise, seen)
    return conditional.log_evidence, conditional


class Peak(NamedTuple):
    height: float
    logs: Floats
    converged: bool


@dataclass(frozen=True, eq=False)
class Objective:
    """The evidence of independent parts, and a prior that is normal in logs about `kernel`."""

    kernel: Kernel
    mean: float
    noise: float | None
    """None if it is learned."""
    variance: float
    has_prior: bool
    fit: Callable[[Kernel, float, float, Observations], Fitted] = regression
    step_done: Callable[[], None] = lambda: None
    prior_sds: Floats | float = _PRIOR_SD
    first_noise: float = _FIRST_NOISE

    def logs_of(self, kernel: Kernel) -> Floats:
        first = [np.log(self.first_noise * self.variance)] if self.noise is None else []
        return np.append(kernel.logs, first)

    def at(self, logs: Floats) -> tuple[Kernel, float]:
        if self.noise is not None:
            return self.kernel.at(logs), self.noise
        return self.kernel.at(logs[:-1]), float(np.exp(logs[-1])) + _LEAST_NOISE * self.variance

    @cached_property
    def _centre(self) -> Floats:
        return self.logs_of(self.kernel)

    @cached_property
    def _precision(self) -> Floats:
        return np.full(len(self._centre), self.has_prior) / self.prior_sds**2

    def height(
        self, logs: Floats, parts: Sequence[Observations]
    ) -> tuple[float, list[Conditional]]:
        kernel, noise = self.at(logs)
        evidences, fits = zip(
            *in_parallel(lambda p: self.fit(kernel, self.mean, noise, p), parts), strict=True
        )
        self.step_done()
        return sum(evidences) - float(self._precision @ (logs - self._centre) ** 2) / 2, list(fits)

    def _shape(self, logs: Floats, fits: list[Conditional]) -> tuple[Floats, Floats]:
        """The gradient, and a curvature that is positive."""
        chain = np.eye(len(logs), len(self._centre) + (self.noise is not None))
        if self.noise is None:
            chain[-1, -1] = 1 - _LEAST_NOISE * self.variance / fits[0].noise
        slopes, informations = zip(
            *in_parallel(Conditional.slope_and_information, fits), strict=True
        )
        gradient = chain @ sum(slopes) - self._precision * (logs - self._centre)
        of_prior = np.diag(self._precision.clip(_LEAST_CURVATURE))
        return gradient, chain @ sum(informations) @ chain.T + of_prior

    def climb(
        self,
        logs: Floats,
        parts: Sequence[Observations],
        tolerance: float,
        most_steps: int = _MOST_STEPS,
    ) -> Peak:
        """Newton's method on the average information, until a step would gain under `tolerance`."""
        with blas_for(max(part.size for part in parts)):
            return self._climb(logs, parts, tolerance, most_steps)

    def _climb(
        self, logs: Floats, parts: Sequence[Observations], tolerance: float, most_steps: int
    ) -> Peak:
        height, fits = self.height(logs, parts)
        step, before = np.zeros(len(logs)), np.zeros(len(logs))
        for _ in range(most_steps):
            gradient, curvature = self._shape(logs, fits)
            curvature = _corrected(curvature, step, before - gradient)
            step, before = _newton_step(curvature, gradient), gradient
            if gradient @ step / 2 < tolerance:
                return Peak(height, logs, True)
            for _ in range(_MOST_RETREATS):
                trial = self._centre + (logs + step - self._centre).clip(-_FARTHEST, _FARTHEST)
                del fits[:]  # before the next ones take as much memory
                found, fits = self.height(trial, parts)
                if found > height:
                    break
                step /= 3
            else:
                return Peak(height, logs, True)  # the slope is lost in rounding
            gain, step, height, logs = found - height, trial - logs, found, trial
            if gain < tolerance / 4:
                return Peak(height, logs, True)
        return Peak(height, logs, False)


def _corrected(curvature: Floats, step: Floats, fall: Floats) -> Floats:
    """Along the last step, the gradient's own change is the better guide (as in BFGS)."""
    pull = curvature @ step
    if not 0.05 * step @ pull < step @ fall:
        return curvature
    return curvature - np.outer(pull, pull) / (step @ pull) + np.outer(fall, fall) / (step @ fall)


def _newton_step(curvature: Floats, gradient: Floats) -> Floats:
    """Damped until it is short enough, which spares the directions that are well known."""
    values, axes = np.linalg.eigh(curvature)
    along, damping = gradient @ axes, 0.0
    while np.abs(step := axes @ (along / (values.clip(1e-9) + damping))).max() > _LONGEST_STEP:
        damping = max(2 * damping, 0.01)
    return step
