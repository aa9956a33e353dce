"""The result of a test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from tunbridge.runtime.settings import proportion

SIDES = {"two-sided": "!=", "greater": ">", "less": "<"}
_GRADES = (3, "weak"), (10, "moderate"), (30, "strong"), (100, "very strong"), (np.inf, "extreme")


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """How much likelier the data are under the alternative than under the null."""

    log_bayes_factor: float
    alternative: str
    null: str
    method: str
    statistic: float | None = None  # the classical t or F

    @property
    def bayes_factor(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor))

    def probability(self, prior: float = 0.5) -> float:
        """The alternative's posterior probability, given its prior one."""
        return float(expit(self.log_bayes_factor + logit(proportion("prior", prior))))

    def __repr__(self) -> str:
        log = self.log_bayes_factor
        grade = next(word for limit, word in _GRADES if abs(log) <= np.log(limit))
        size = f"{self.bayes_factor:.4g}" if abs(log) < 700 else f"exp({log:.1f})"
        winner, loser = (self.alternative, self.null)[:: 1 if log >= 0 else -1]
        return f"Bayes factor {size} ({self.method}): {grade} evidence for {winner} over {loser}"
