"""Default Bayes factors for counts."""

from typing import Any

import numpy as np

from tunbridge.dist import Beta, Binomial, Dirichlet, support
from tunbridge.objective.conjugate import update
from tunbridge.objective.evidence import SIDES, BayesFactor
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import one_of, positive, proportion, whole_number


def proportion_test(
    successes: int,
    trials: int,
    p: float = 0.5,
    *,
    alternative: str = "two-sided",
    prior: Beta | None = None,
) -> BayesFactor:
    """Does the chance of success differ from `p`? If so it has this `prior`, by default uniform."""
    side, p = (one_of("alternative", alternative, [*SIDES]), proportion("p", p))
    if whole_number("successes", successes, least=0) > whole_number("trials", trials):
        raise InputError(f"There cannot be {successes} successes in {trials} trials.")
    prior = Beta(1, 1) if prior is None else prior
    if not isinstance(prior, Beta):
        raise InputError("prior must be a tb.dist.Beta.")
    found = update(prior, [successes], trials=trials)
    log = found.log_evidence - Binomial(trials, p).log_prob(successes)
    if side != "two-sided":
        tail = Beta.log_sf if side == "greater" else Beta.log_cdf
        log += tail(found.posterior, p) - tail(prior, p)
    return BayesFactor(float(log), f"p {SIDES[side]} {p:g}", f"p = {p:g}", "beta-binomial")


def contingency_test(
    table: Any, *, fixed: str | None = None, concentration: float = 1.0
) -> BayesFactor:
    """Do the rows and columns of a table of counts depend on each other (Gunel and Dickey)?

    `fixed` is "rows" or "columns" if the design set their totals, as in an A/B test.
    """
    counts = _counts(table)
    if fixed is not None and one_of("fixed, unless None,", fixed, ["rows", "columns"]) == "columns":
        counts = counts.T
    excess = positive("concentration", concentration) - 1
    if max(counts.shape) * excess <= -1:
        raise InputError(
            f"concentration must be above {1 - 1 / max(counts.shape):.3g} for this table."
        )

    def evidence(own: Floats, n_cells: int = 1) -> float:
        prior = np.full(own.shape, 1 + n_cells * excess)
        return float(
            np.sum(Dirichlet(prior + own).log_normaliser() - Dirichlet(prior).log_normaliser())
        )

    log = evidence(counts if fixed else counts.ravel()) - evidence(counts.sum(axis=0), len(counts))
    log -= 0 if fixed else evidence(counts.sum(axis=1), counts.shape[1])
    return BayesFactor(log, "dependence", "independence", "Gunel-Dickey")


def _counts(table: Any) -> Floats:
    try:
        counts = np.asarray(table, np.float64)
    except (TypeError, ValueError):
        raise InputError("The table must hold only counts, as pandas.crosstab gives.") from None
    if counts.ndim != 2 or min(counts.shape) < 2 or not support.count.contains(counts).all():
        raise InputError("The table must hold whole counts, in two or more rows and columns.")
    for labels, own in zip(getattr(table, "axes", ()), (counts, counts.T), strict=False):
        named = str(labels[-1]).strip().lower() in ("all", "total", "sum")
        if named and (own[:-1].sum(axis=0) == own[-1]).all():
            raise InputError(f"{labels[-1]!r} is a total of the other counts. Leave it out.")
    return counts
