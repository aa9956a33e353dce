"""How well a model's chances bear out on rows with known lifetimes."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from tunbridge.data.source import Source
from tunbridge.runtime.errors import DataNotice, FitWarning
from tunbridge.runtime.kernel import Floats
from tunbridge.survival.geometric import fill_log_survival
from tunbridge.survival.hazards import Hazards
from tunbridge.survival.lifetimes import Lifetimes
from tunbridge.survival.linear import likelihoods
from tunbridge.survival.model import BetaLogistic, paired

N_FOLDS = 5
_N_GROUPS, _LEAST_ROWS_A_GROUP = 5, 30


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Rows that were watched for no time at all are left out."""

    method: str
    lifetimes: Lifetimes
    logs: Floats
    base_logs: Floats
    """Of a model with no predictors."""

    @classmethod
    def on_rows(cls, model: BetaLogistic, X: Any, y: Any) -> Self:
        source, lifetimes = _watched(model, X, y)
        logs = _logs(model, None if X is None else source, len(lifetimes))
        base = _logs(_quietly_fitted(BetaLogistic(), None, lifetimes), None, len(lifetimes))
        return cls("the rows given", lifetimes, logs, base)

    @classmethod
    def by_cross_validation(cls, model: BetaLogistic, X: Any, y: Any) -> Self:
        source, lifetimes = _watched(model, X, y)
        found = np.empty((2, len(lifetimes), 2))
        odds = _logs(model, source, len(lifetimes)) @ [1, -1]
        folds = (
            np.lexsort((odds.round(6), lifetimes.durations, lifetimes.events)).argsort() % N_FOLDS
        )
        alike = clone(model).set_params(columns=model.columns_, progress=False)
        for fold in range(N_FOLDS):
            held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            fitted = _quietly_fitted(alike, source.take(rest), lifetimes.take(rest))
            with warnings.catch_warnings(action="ignore", category=DataNotice):
                found[0, held] = _logs(fitted, source.take(held), len(held))
            base = _quietly_fitted(BetaLogistic(), None, lifetimes.take(rest))
            found[1, held] = _logs(base, None, len(held))
        return cls(f"{N_FOLDS}-fold cross-validation", lifetimes, *found)

    @property
    def log_likelihoods(self) -> tuple[float, float]:
        """The mean for a row: under the model, and with no predictors."""
        own, base = (likelihoods(logs, self.lifetimes)[0] for logs in (self.logs, self.base_logs))
        return float(own.mean()), float(base.mean())

    def _risks(self, horizon: int) -> Floats:
        (alphas, betas), found = np.exp(self.logs).T.copy(), np.empty((len(self.logs), 1))
        fill_log_survival(alphas, betas, np.array([horizon], float), found)
        return -np.expm1(found[:, 0])

    def groups(self, horizon: int) -> list[tuple[float, Hazards]]:
        """Rows of about equal risk within the horizon, the least first, and their mean risk."""
        risks, count = self._risks(horizon), min(len(self.logs) // _LEAST_ROWS_A_GROUP, _N_GROUPS)
        places = np.quantile(risks, np.arange(1, count) / count).searchsorted(risks)
        return [
            (
                float(risks[own].mean()),
                Hazards.of(self.logs[own], self.lifetimes.take(own)),
            )
            for own in (places == place for place in np.unique(places))
        ]

    def calibration(self, horizon: int) -> pd.DataFrame:
        """For each group: the risk stated, and Kaplan and Meier's, if any was watched so long."""
        rows = []
        for stated, hazards in self.groups(horizon):
            at_horizon = hazards.curves().reindex([horizon]).iloc[0]
            rows.append((hazards.at_risk[0], stated, 1 - at_horizon.kaplan_meier, at_horizon.error))
        return pd.DataFrame(rows, columns=["rows", "stated", "observed", "error"])


def usual_horizon(hazards: Hazards) -> int:
    """The period by which half of the events that were seen had happened."""
    return int(hazards.events.cumsum().searchsorted(hazards.events.sum() / 2)) + 1


def _watched(model: BetaLogistic, X: Any, y: Any) -> tuple[Source, Lifetimes]:
    source, lifetimes = paired(X, y, None)
    lifetimes = lifetimes.from_one(model.fit_.counts_from_zero)
    rows = lifetimes.durations.nonzero()[0]
    return source.take(rows), lifetimes.take(rows)


def _logs(model: BetaLogistic, X: Any, n_rows: int) -> Floats:
    return np.log(model.parameters(X, given=np.zeros(n_rows)).to_numpy()).copy()


def _quietly_fitted(model: BetaLogistic, X: Any, lifetimes: Lifetimes) -> BetaLogistic:
    """The fit to all rows has said all that there is to say."""
    with warnings.catch_warnings():
        for category in (DataNotice, FitWarning):
            warnings.simplefilter("ignore", category)
        return model.fit(X, (lifetimes.durations, lifetimes.events))
