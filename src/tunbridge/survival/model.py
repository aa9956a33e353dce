"""`BetaLogistic`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.source import Source, read
from tunbridge.data.target import require_one_order
from tunbridge.dist.membership import checked_weights
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import (
    Seed,
    fit_seed,
    non_negative,
    one_of,
    proportion,
    whole_number,
)
from tunbridge.runtime.threads import for_each, spans
from tunbridge.survival import geometric
from tunbridge.survival.fit import RetentionFit
from tunbridge.survival.lifetimes import MOST_PERIODS, Lifetimes, periods
from tunbridge.survival.linear import likelihoods

_MOST_CELLS, _CELLS_A_BLOCK = 2**28, 2**14
_LEAST_DISCOUNT = 1e-6


class BetaLogistic(BaseEstimator):
    """Time to an event, such as a customer's leaving, in whole periods and with right censoring.

    Each row has one chance of the event for every period, drawn from Beta(exp a(x), exp b(x)).
    In predictions, `given` is the number of periods that each row has already lasted, and horizons
    count on from there. A model with no predictors takes None for `X`.

    Parameters
    ----------
    method
        `"linear"`, or `"boosting"`, which adds gradient-boosted trees to the linear a and b.
    prior
        `"auto"` is weak and follows the columns' units. A number multiplies its precision, and
        `None` is maximum likelihood.
    columns
        Kinds for some columns, such as `"categorical"`, `"lognormal"` or `"ignore"`.
    random_state
        Seeds the trees. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long fit.
    """

    fit_: RetentionFit

    def __init__(
        self,
        method: str = "linear",
        prior: float | str | None = "auto",
        *,
        columns: ColumnKinds = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.method = method
        self.prior = prior
        self.columns = columns
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """`y` has two columns: the duration, and whether it ended in the event."""
        return self._fit(*paired(X, y, sample_weight))

    @classmethod
    def from_cohort(cls, alive: ArrayLike, size: float = 1000, **settings: Any) -> Self:
        """The maximum-likelihood fit to the numbers alive at the start and after each period.

        Several cohorts are rows, with NaN past the end of each. Shares stand for `size` people.
        """
        lifetimes = Lifetimes.of_cohorts(alive, non_negative("size", size))
        settings.setdefault("prior", None)
        return cls(**settings)._fit(_no_columns(len(lifetimes)), lifetimes)

    def _fit(self, source: Source, lifetimes: Lifetimes) -> Self:
        is_boosted = one_of("method", self.method, ("linear", "boosting")) == "boosting"
        strength = 1.0 if self.prior == "auto" else non_negative("prior", self.prior or 0)
        seed = fit_seed(self.random_state) if is_boosted else None
        with progress_bar("Fitting", None, self.progress) as step_done:
            self.fit_ = RetentionFit.learn(
                source, lifetimes, self.columns, strength, seed, step_done
            )
        return self

    @property
    def _fitted(self) -> RetentionFit:
        if "fit_" not in vars(self):
            raise NotFittedError("This BetaLogistic is not fitted: call fit or from_cohort.")
        return self.fit_

    @property
    def columns_(self) -> dict[Hashable, str]:
        return self._fitted.terms.schema.describe()

    @property
    def levels_(self) -> dict[Hashable, tuple[Any, ...]]:
        schema = self._fitted.terms.schema
        return {schema.name(j): schema.levels[j] for j in sorted(schema.levels)}

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    @property
    def n_trees_(self) -> int:
        return 0 if self._fitted.forest is None else len(self._fitted.forest.leaves)

    @property
    def alpha_(self) -> float:
        return self._constant(0)

    @property
    def beta_(self) -> float:
        return self._constant(1)

    def _constant(self, which: int) -> float:
        if len(self._fitted.coefficients) > 1:
            raise AttributeError("With predictors, each row has its own: call parameters(X).")
        return float(np.exp(self.fit_.coefficients[0, which]))

    @property
    def curves_(self) -> pd.DataFrame:
        """For each period of the training rows: Kaplan-Meier survival, and the model's."""
        return self._fitted.hazards.curves()

    @property
    def aliased_(self) -> list[str]:
        """The terms that earlier ones make up, and whose effects are shown with those."""
        return self._fitted.terms.shown(self.fit_.gram).aliased

    @property
    def coef_(self) -> pd.DataFrame:
        """Terms by a and b, the intercept first."""
        return self.summary()[["a", "b"]]

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """Each term's coefficient in a, in b and in a - b, with intervals from the curvature.

        a - b is the `log_odds` of the event in the first period. Trees are not counted.
        """
        proportion("level", level)
        fit = self._fitted
        found: dict[str, Floats] = {}
        names, folding, _ = fit.terms.shown(fit.gram)
        for name, contrast in {"a": [1, 0], "b": [0, 1], "log_odds": [1, -1]}.items():
            mapping = np.kron(contrast, folding)
            centre = mapping @ fit.coefficients.T.ravel()
            reach = ndtri((1 + level) / 2) * np.sqrt((mapping @ fit.covariance * mapping).sum(1))
            found |= {name: centre, f"{name}_low": centre - reach, f"{name}_high": centre + reach}
        return pd.DataFrame(found, pd.Index(names, name="term"))

    def _logs(self, source: Source) -> Floats:
        return self._fitted.logs(self._fitted.terms.encode(source, type(self).__name__))

    def _source(self, X: Any, given: Any) -> Source:
        if X is None and self._fitted.terms.schema.parts:
            raise InputError("This model has predictors, so it needs X.")
        return _no_columns(int(np.size(given))) if X is None else read(X)

    def _parameters(self, X: Any, given: Any) -> tuple[Floats, Floats]:
        source, lasted = self._source(X, given), periods("given", 0 if given is None else given)
        if len(lasted) not in (1, source.n_rows):
            raise InputError(f"given has {len(lasted)} values, but X has {source.n_rows} rows.")
        require_one_order(source, given=given)
        alphas, betas = np.exp(self._logs(source)).T
        return alphas.copy(), betas + lasted

    def parameters(self, X: Any = None, given: Any = None) -> pd.DataFrame:
        """The `alpha` and `beta` of each row's chance of the event in a period."""
        source = self._source(X, given)
        alphas, betas = self._parameters(source, given)
        return pd.DataFrame({"alpha": alphas, "beta": betas}, source.index)

    def _log_survival(self, X: Any, horizons: Any, given: Any) -> Floats:
        (alphas, betas), ahead = self._parameters(X, given), periods("horizons", horizons)
        found = _room(len(alphas), len(ahead))
        for_each(
            lambda rows: geometric.fill_log_survival(alphas[rows], betas[rows], ahead, found[rows]),
            spans(len(found), 1 + _CELLS_A_BLOCK // max(len(ahead), 1)),
        )
        return found

    def survival(self, X: Any, horizons: Any, given: Any = None) -> Floats:
        """Rows by horizons: the chance of lasting that many more periods."""
        found = self._log_survival(X, horizons, given)
        return np.exp(found, out=found)

    def hazard(self, X: Any, horizons: Any, given: Any = None) -> Floats:
        """Rows by horizons: the chance of the event in that period ahead, if it is reached."""
        (alphas, betas), ahead = self._parameters(X, given), periods("horizons", horizons, least=1)
        found = np.add((alphas + betas)[:, None], ahead - 1, out=_room(len(alphas), len(ahead)))
        return np.divide(alphas[:, None], found, out=found)

    def risk(self, X: Any, horizon: int, given: Any = None) -> Floats:
        """The chance of the event within `horizon` more periods."""
        return -np.expm1(self._log_survival(X, whole_number("horizon", horizon), given)[:, 0])

    def rank(self, X: Any, horizon: int, given: Any = None) -> pd.Series:
        """`risk` by the rows' labels, the greatest first. The order can change with the horizon."""
        source = self._source(X, given)
        risks = pd.Series(self.risk(source, horizon, given), source.index, name="risk")
        return risks.sort_values(ascending=False, kind="stable")

    def lifetime(
        self, X: Any, given: Any = None, discount: float = 0.0, horizon: int | None = None
    ) -> Floats:
        """The expected number of further periods, that of the event included.

        The next counts in full, and each later one is divided by another `1 + discount`. With
        neither a discount nor a horizon, the answer is infinite where alpha is 1 or less.
        """
        worth = 1 / (1 + non_negative("discount", discount))
        if horizon is not None and whole_number("horizon", horizon) > MOST_PERIODS:
            raise InputError(f"horizon must be at most {MOST_PERIODS:,}, or None.")
        if horizon is None and 0 < discount < _LEAST_DISCOUNT:
            raise InputError(f"With no horizon, discount must be 0 or at least {_LEAST_DISCOUNT}.")
        alphas, betas = self._parameters(X, given)
        found = np.full(len(alphas), np.inf)
        if horizon is None and not discount:
            return np.divide(alphas + betas - 1, alphas - 1, out=found, where=alphas > 1)

        def fill(rows: slice) -> None:
            own = alphas[rows], betas[rows], worth
            if horizon is None:
                geometric.fill_discounted_lifetimes(*own, found[rows])
            else:
                geometric.fill_lifetimes_within(*own, horizon, found[rows])

        for_each(fill, spans(len(found), _CELLS_A_BLOCK))
        return found

    def score_samples(self, X: Any, y: Any) -> Floats:
        """The log probability of each row's duration and event."""
        source, lifetimes = paired(X, y, None)
        lifetimes = lifetimes.from_one(self._fitted.counts_from_zero)
        found = np.zeros(len(lifetimes))
        rows = lifetimes.durations.nonzero()[0]
        source = self._source(None if X is None else source, lifetimes.durations)
        found[rows] = likelihoods(self._logs(source.take(rows)), lifetimes.take(rows))[0]
        return found

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean log probability of the rows."""
        require_one_order(X, sample_weight=sample_weight)
        found = self.score_samples(X, y)
        weights = checked_weights(1.0 if sample_weight is None else sample_weight, len(found))
        if not weights.any():
            raise InputError("There are no rows to score.")
        return float(np.average(found, weights=weights))


def _no_columns(n_rows: int) -> Source:
    return read(np.empty((n_rows, 0)))


def paired(X: Any, y: Any, sample_weight: ArrayLike | None) -> tuple[Source, Lifetimes]:
    lifetimes = Lifetimes.read(y)
    source = _no_columns(len(lifetimes)) if X is None else read(X)
    if source.n_rows != len(lifetimes):
        raise InputError(f"X has {source.n_rows} rows, but y has {len(lifetimes)}.")
    duration, event = y if isinstance(y, tuple) and len(y) == 2 else (y, y)
    require_one_order(source, y=duration, event=event, sample_weight=sample_weight)
    if sample_weight is not None:
        lifetimes = replace(lifetimes, weights=checked_weights(sample_weight, len(lifetimes)))
    return source, lifetimes


def _room(n_rows: int, n_horizons: int) -> Floats:
    if n_rows * n_horizons > _MOST_CELLS:
        raise InputError(f"The answer would have over {_MOST_CELLS:,} cells. Ask for a part.")
    return np.empty((n_rows, n_horizons))
