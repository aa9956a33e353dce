"""One model's accepted simulations, from all generations.

Each is weighted by the prior over the mixture of all proposals so far, so none is wasted.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tunbridge.inference.abc.proposal import Proposal
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class Population:
    free: Floats
    summaries: Floats
    log_priors: Floats
    log_proposed: Floats
    """The log of the density of all past draws that were not from the prior, times their number."""
    n_from_prior: int = 0
    proposals: tuple[tuple[Proposal, int], ...] = ()

    @property
    def log_weights(self) -> Floats:
        """The weights add up to the prior probability of acceptance."""
        with np.errstate(divide="ignore"):
            return -np.logaddexp(np.log(self.n_from_prior), self.log_proposed - self.log_priors)

    def after(self, proposal: Proposal | None, n: int) -> Self:
        """With the weights that follow from `n` more draws. None stands for the prior."""
        if proposal is None:
            return replace(self, n_from_prior=self.n_from_prior + n)
        more = np.logaddexp(self.log_proposed, np.log(n) + proposal.log_density(self.free))
        return replace(self, log_proposed=more, proposals=(*self.proposals, (proposal, n)))

    def joined(self, free: Floats, summaries: Floats, log_priors: Floats) -> Self:
        proposed = np.full(len(free), -np.inf)
        for proposal, n in self.proposals:
            proposed = np.logaddexp(proposed, np.log(n) + proposal.log_density(free))
        pairs = zip(self._columns, (free, summaries, log_priors, proposed), strict=True)
        return self._holding(np.concatenate([old, new]) if len(old) else new for old, new in pairs)

    def take(self, rows: Any) -> Self:
        return self._holding(column[rows] for column in self._columns)

    @property
    def _columns(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.free, self.summaries, self.log_priors, self.log_proposed

    def _holding(self, columns: Any) -> Self:
        free, summaries, log_priors, proposed = columns
        return type(self)(free, summaries, log_priors, proposed, self.n_from_prior, self.proposals)
