"""Tempering class log likelihoods, so that probabilities mean what they say.

A density that misses a dependence counts the same evidence twice, one with thin tails is too sure
about far rows, and one class's density may simply fit better than another's. `power`, `knee` and
`offsets` answer those three faults. A row that holds no evidence keeps the class prior.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tunbridge.densities.family import placed
from tunbridge.densities.softmax import to_posterior
from tunbridge.runtime.kernel import Floats, Ints

_FAR = 1e100  # an impossible class, as a finite gap
_NO_EVIDENCE = 1e-9
# A weak normal prior on log power, log knee and the offsets, for when few rows are misjudged.
_CENTRE, _PRECISION, _OFFSET_PRECISION = np.log([1.0, 50.0]), [0.5, 0.3], 4.0
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class Calibration:
    """A class whose log likelihood is `gap` below the row's best scores
    `offset - power * knee * log(1 + gap / knee)`."""

    power: float
    knee: float
    offsets: Floats

    def __call__(self, scores: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # an impossible row is named by the caller
            gaps = scores.max(axis=0) - scores
        return self._tempered(gaps) + self.offsets[:, None] * _has_evidence(gaps)

    def _tempered(self, gaps: Floats) -> Floats:
        return np.log1p(gaps / self.knee) * (-self.power * self.knee)

    def regrouped(self, places: Ints, size: int) -> Self:
        return replace(self, offsets=placed(self.offsets, places, size))

    def of_evidence(self, evidence: Floats, scores: Floats, ours: Ints, theirs: Ints) -> Floats:
        """Calibrate each column's share, rows by columns, of the log ratio of two classes.

        All shares are discounted alike, and the offset is split among the columns that have one.
        """
        all_gaps = _gaps(scores)
        gaps = all_gaps[[ours, theirs], np.arange(len(ours))]
        nearer = self.knee + gaps.min(axis=0)
        apart = np.maximum(np.abs(gaps[0] - gaps[1]) / nearer, 1e-100)
        discount = self.power * self.knee / nearer * np.log1p(apart) / apart
        offset = (self.offsets[ours] - self.offsets[theirs]) * _has_evidence(all_gaps)
        telling = np.abs(evidence) > _NO_EVIDENCE
        telling[~telling.any(axis=1)] = True
        return evidence * discount[:, None] + telling * (offset / telling.sum(axis=1))[:, None]

    def losses(self, scores: Floats, log_prior: Floats, labels: Ints) -> Floats:
        """Each row's log loss."""
        logits = self(-_gaps(scores))
        of_truth = logits[labels, np.arange(len(labels))] + log_prior[labels]
        return to_posterior(logits, log_prior)[0] - of_truth

    @classmethod
    def fit(cls, scores: Floats, log_prior: Floats, labels: Ints, weights: Floats) -> Self:
        """Minimise the log loss of held-out `scores`, by Fisher scoring."""
        gaps, rows, n_classes = _gaps(scores), np.arange(len(labels)), len(scores)
        informed = _has_evidence(gaps)
        centre = np.append(_CENTRE, np.zeros(n_classes))
        precision = np.append(_PRECISION, np.full(n_classes, _OFFSET_PRECISION))
        class_weights = np.bincount(labels, weights * informed, n_classes)

        def at(point: Floats) -> Self:
            return cls(float(np.exp(point[0])), float(np.exp(point[1])), point[2:])

        def expand(point: Floats) -> tuple[float, Floats, Floats]:
            """The loss, its gradient and its expected curvature."""
            trial, pull = at(point), precision * (point - centre)
            tempered = trial._tempered(gaps)
            chances = tempered + trial.offsets[:, None] * informed
            of_truth = chances[labels, rows]
            loss = weights @ (to_posterior(chances, log_prior)[0] - of_truth)

            by_knee = tempered + (trial.power * trial.knee) * gaps / (trial.knee + gaps)
            slopes = np.array([tempered, by_knee])
            slopes -= np.einsum("kn,ikn->in", chances, slopes)[:, None]
            mass = chances * (weights * informed)
            weighted = slopes * mass
            across = weighted.sum(axis=2)
            curvature = np.block(
                [
                    [weighted.reshape(2, -1) @ slopes.reshape(2, -1).T, across],
                    [across.T, np.diag(mass.sum(axis=1)) - mass @ chances.T],
                ]
            )
            gradient = np.append(
                -slopes[:, labels, rows] @ weights, mass.sum(axis=1) - class_weights
            )
            return (
                loss + pull @ (point - centre) / 2,
                gradient + pull,
                curvature + np.diag(precision),
            )

        point, reach = np.append(np.log([0.6, 20.0]), np.zeros(n_classes)), 1.0
        loss, gradient, curvature = expand(point)
        for _ in range(_MOST_STEPS):
            step = np.linalg.solve(curvature, -gradient)
            if -gradient @ step < 0.02 or reach < 0.01:
                break
            step *= reach / max(1.0, np.abs(step).max() / 1.5)
            found = expand(point + step)
            if found[0] < loss:
                point, (loss, gradient, curvature), reach = point + step, found, 1.0
            else:
                reach /= 3
        return at(point)


def _gaps(scores: Floats) -> Floats:
    """How far each score is below the row's best, kept finite."""
    finite = np.fmax(scores, -1e300)
    return np.minimum(finite.max(axis=0) - finite, _FAR)


def _has_evidence(gaps: Floats) -> Floats:
    return gaps.max(axis=0) > _NO_EVIDENCE
