"""Maximum mutual information: moving class densities so that they tell the classes apart.

The objective is the sum of log p(class | row), less `anchor` times the generative log likelihood
that the move gives up. The anchor is chosen on held-out rows, from infinity downwards.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from tunbridge.classify.calibration import Calibration
from tunbridge.classify.holdout import Holdout
from tunbridge.densities.coordinates import coordinates
from tunbridge.densities.family import Components, Fit
from tunbridge.densities.softmax import to_posterior
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Shares
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel

_ANCHORS = tuple(4.0**-step for step in range(10))
_STEPS = 20  # of L-BFGS at each anchor, from where the last one ended
_NEGLIGIBLE = 1e-7  # a row's pull on a class
_LEAST_GAIN = 0.005  # the share of the held-out loss for which it is worth going on


class Discriminant(NamedTuple):
    components: Components
    calibration: Calibration
    held_out_scores: Floats
    anchor: float


def discriminant(
    fit: Fit, learn: Callable[[Training], Fit], holdout: Holdout, step_done: Callable[[], None]
) -> Discriminant:
    """`learn` repeats the generative fit without the held-out rows."""
    coordinates(fit.components, fit.statistics)  # refuses a density that cannot be moved
    if not holdout.folds:
        raise InputError("There are too few rows to hold any out, which discriminate needs.")
    fits = [learn(fold.kept) for fold in holdout.folds]
    scores = holdout.scores(own.components for own in fits)
    best, power, n_anchors = holdout.verdict(scores), _best_power(scores, holdout), 0

    def climber(start: Fit, rows: Training) -> _Climber:
        return _Climber(start, rows, holdout.log_prior, power, holdout.unit)

    climbers = [climber(own, fold.kept) for own, fold in zip(fits, holdout.folds, strict=True)]
    previous = best.loss
    for place, anchor in enumerate(_ANCHORS):
        trial_scores = holdout.scores(own.climb(anchor) for own in climbers)
        trial = holdout.verdict(trial_scores)
        step_done()
        if trial.loss < best.loss:
            best, scores, n_anchors = trial, trial_scores, place + 1
        if trial.loss > previous * (1 - _LEAST_GAIN) and place > 1:
            break
        previous = trial.loss

    components, anchor, whole = fit.components, np.inf, climber(fit, holdout.everything)
    for anchor in _ANCHORS[:n_anchors]:
        components = whole.climb(anchor)
        step_done()
    return Discriminant(components, best.calibration, scores, anchor)


def _best_power(scores: Floats, holdout: Holdout) -> float:
    """How far scores must be tempered. Untempered, few rows would be in doubt and have a say."""
    labels, weights = holdout.held_out_labels, holdout.held_out_weights
    finite = np.maximum(scores - scores.max(axis=0, initial=-1e100), -1e4)

    def loss(log_power: float) -> float:
        logs = log_softmax(np.exp(log_power) * finite + holdout.log_prior[:, None], axis=0)
        return float(-weights @ logs[labels, np.arange(len(labels))].clip(-20))

    found = minimize_scalar(loss, bounds=(-4.0, 0.0), method="bounded", options={"xatol": 0.05})
    return float(np.exp(found.x))


class _Pulls(NamedTuple):
    """The conditional log likelihood, and the statistics of rows that attract and that repel."""

    height: Floats
    attracting: Any
    repelling: Any

    def merge(self, other: "_Pulls") -> "_Pulls":
        pairs = (self.attracting, other.attracting), (self.repelling, other.repelling)
        return _Pulls(self.height + other.height, *(a.merge(b) for a, b in pairs))


class _Climber:
    def __init__(
        self, fit: Fit, training: Training, log_prior: Floats, power: float, unit: float
    ) -> None:
        self._family, self._training, self._log_prior = fit.family, training, log_prior
        self._power, self._unit = power, unit
        self._coordinates = coordinates(fit.components, fit.statistics.scaled(1 / unit))
        self._point = np.zeros(self._coordinates.size)

    def climb(self, anchor: float) -> Components:
        stiffness = anchor * self._power

        def objective(stretched: Floats) -> tuple[float, Floats]:
            height, slope = self.conditional(stretched / np.sqrt(stiffness))
            return float(stretched @ stretched) / 2 - height, stretched - slope / np.sqrt(stiffness)

        start, options = self._point * np.sqrt(stiffness), {"maxiter": _STEPS, "ftol": 1e-4}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        self._point = found.x / np.sqrt(stiffness)
        return self._coordinates.moved(self._point)

    def conditional(self, point: Floats) -> tuple[float, Floats]:
        """The sum of log p(class | row), and its gradient."""
        moved, table = self._coordinates.moved(point), self._training.table
        blocks = table.spans(moved.size)
        pulls = reduce(_Pulls.merge, in_parallel(lambda rows: self._pulls(moved, rows), blocks))
        up, down = (self._coordinates.slope(moved, s) for s in (pulls.attracting, pulls.repelling))
        return float(pulls.height), self._power * (up - down)

    def _pulls(self, moved: Components, rows: slice) -> _Pulls:
        own = self._training.take(rows)
        block, weights = own.table, own.weights / self._unit
        truth = own.labels, np.arange(block.n_rows)
        chances = self._power * moved.map_scores(block, lambda scores, _: scores.T).T.copy()
        of_truth = chances[truth] + self._log_prior[own.labels]
        possible = of_truth > -np.inf
        log_evidence = to_posterior(chances, self._log_prior)[0]
        height = weights[possible] @ (of_truth[possible] - log_evidence[possible])
        chances[truth] -= 1
        chances *= possible

        def summary(pulls: Floats) -> Any:
            by_class = []
            for k, pull in enumerate(pulls):
                felt = np.flatnonzero(pull > _NEGLIGIBLE)
                members = Shares((pull[felt] * weights[felt])[None], first=k)
                by_class.append(self._family.summarise(block.take(felt), members, moved))
            return by_class[0].concatenate(by_class)

        return _Pulls(height, summary(-chances), summary(chances))
