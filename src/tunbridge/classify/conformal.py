"""Thresholds with a known error rate, from the ranks of held-out scores."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import proportion


@dataclass(frozen=True, eq=False)
class Ranks:
    """How strange each held-out row was. A new row is as likely to take any rank among them."""

    scores: Floats
    weights: Floats
    """The training weight that each row stands for."""
    n_observations: float

    def __post_init__(self) -> None:
        if self.scores.shape != self.weights.shape:
            raise ValueError("The scores do not match their weights.")

    def joined(self, other: Self) -> Self:
        scores = np.append(self.scores, other.scores)
        weights = np.append(self.weights, other.weights)
        # Rows that stand for unequal weights tell less than their number suggests.
        squares = sum(
            r.weights.sum() ** 2 / r.n_observations for r in (self, other) if r.scores.size
        )
        return type(self)(scores, weights, float(weights.sum() ** 2 / squares))

    def taken(self, rows: Any) -> Self:
        share = self.weights[rows].sum() / (self.weights.sum() or 1.0)
        return type(self)(self.scores[rows], self.weights[rows], self.n_observations * float(share))

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """The scores in order, and the p-value of a row that passes each number of them."""
        order = np.argsort(self.scores)
        above = np.append(np.cumsum(self.weights[order][::-1])[::-1], 0.0)
        counts = above * self.n_observations / (above[0] or 1.0)
        return self.scores[order], (1 + counts) / (1 + self.n_observations)

    def p_values(self, scores: Floats) -> Floats:
        """The share of rows at least as strange, counting the new one among them."""
        ordered, p_values = self._steps
        return p_values[np.searchsorted(ordered, _rounded_down(scores))]

    def rejects(self, scores: Floats, alpha: float) -> Any:
        """Wrong for at most a share `alpha` of rows like the held-out ones."""
        needed = math.ceil(1 / proportion("alpha", alpha) - 1 - 1e-9)
        if self.n_observations < needed - 1e-6:
            raise InputError(
                f"alpha={alpha:g} needs at least {needed:,} held-out rows, and there are "
                f"{int(self.n_observations + 1e-6):,}. Raise alpha, or give calibrate more rows."
            )
        ordered, p_values = self._steps
        n_to_pass = np.count_nonzero(p_values > alpha * (1 + 1e-9))
        return ~(_rounded_down(scores) <= np.hstack([-np.inf, ordered, np.inf])[n_to_pass])


def _rounded_down(scores: Floats) -> Floats:
    """So that equal rows tie."""
    return scores - 1e-9 * (1 + np.abs(scores.clip(-1e300, 1e300)))
