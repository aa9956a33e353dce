"""What the page about a beta-logistic model holds, and the tables that the command shares."""

from typing import Any

import numpy as np

from tunbridge.reporting.grid import Grid
from tunbridge.reporting.retention import by_risk, survival
from tunbridge.reporting.style import data_url, styled
from tunbridge.reporting.words import counted
from tunbridge.runtime.errors import InputError
from tunbridge.survival.evaluation import Evaluation, usual_horizon
from tunbridge.survival.model import BetaLogistic

_N_HORIZONS, _N_RISKIEST = 8, 10


def in_brief(model: BetaLogistic) -> str:
    hazards, trees = model.fit_.hazards, counted(model.n_trees_, "tree")
    extent = f"{hazards.at_risk[0]:,.0f} watched, {hazards.events.sum():,.0f} events"
    if hasattr(model, "alpha_"):
        return f"{extent}; alpha {model.alpha_:.4g}, beta {model.beta_:.4g}"
    return f"{extent}; linear a and b{f', and {trees}' * (model.method == 'boosting')}"


def tables(model: BetaLogistic, evaluation: Evaluation | None, horizon: int) -> list[Grid]:
    found = [_curve(model)]
    if evaluation is not None:
        own, base = evaluation.log_likelihoods
        rows = [["model", f"{own:.4f}"], ["no predictors", f"{base:.4f}"]]
        found.append(Grid(f"Fit, by {evaluation.method}", ["", "log likelihood a row"], 1, rows))
        rows = [
            [f"{n:,.0f}", f"{stated:.1%}", _share(observed), _share(error)]
            for n, stated, observed, error in evaluation.calibration(horizon).to_numpy()
        ]
        title = f"Risk within {counted(horizon, 'period')}, by {evaluation.method}"
        found.append(Grid(title, ["rows", "stated", "Kaplan-Meier", "its error"], 0, rows))
    if not hasattr(model, "alpha_"):
        rows = [
            [term, *(f"{x:.3g}" for x in (t.log_odds, t.log_odds_low, t.log_odds_high, t.a, t.b))]
            for term, t in model.summary().iterrows()
        ]
        title = "Log odds of the event in the first period" + ", trees aside" * bool(model.n_trees_)
        found.append(Grid(title, ["term", "a - b", "5%", "95%", "a", "b"], 1, rows))
    return found


def _share(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1%}"


def _curve(model: BetaLogistic) -> Grid:
    curves, projects = model.curves_, hasattr(model, "alpha_")
    last, count = len(curves) * (1 + projects), _N_HORIZONS * (1 + projects)
    periods = np.unique(np.append(1, np.ceil(np.arange(1, count + 1) * last / count))).astype(int)
    shown = curves.reindex(periods)
    modelled = model.survival(None, periods)[0] if projects else shown.model
    each = zip(periods, shown.kaplan_meier, modelled, strict=True)
    rows = [[period, _share(seen), _share(own)] for period, seen, own in each]
    return Grid("Still there", ["after period", "Kaplan-Meier", "model"], 0, rows)


def of(model: BetaLogistic, X: Any = None, y: Any = None) -> dict[str, Any]:
    horizon = usual_horizon(model._fitted.hazards)
    found = contents(model, None if y is None else Evaluation.on_rows(model, X, y), horizon)
    if X is not None and y is None:
        found["tables"].append(_riskiest(model, X, horizon))
    return found


def _riskiest(model: BetaLogistic, X: Any, horizon: int) -> Grid:
    risks = model.rank(X, horizon)
    if risks.empty:
        raise InputError("X has no rows.")
    rows = [[label, _share(risk)] for label, risk in risks.head(_N_RISKIEST).items()]
    rows.append([f"mean of {counted(len(risks), 'row')}", _share(risks.mean())])
    title = f"The rows given: greatest risks within {counted(horizon, 'period')}"
    return Grid(title, ["row", "risk"], 1, rows)


def contents(model: BetaLogistic, evaluation: Evaluation | None, horizon: int) -> dict[str, Any]:
    groups = [] if evaluation is None else evaluation.groups(horizon)
    with styled():
        return {
            "brief": in_brief(model),
            "doubts": model.fit_.doubts,
            "survival": data_url(survival(model)),
            "by_risk": len(groups) > 1 and data_url(by_risk(groups)),
            "evaluation": evaluation,
            "horizon": counted(horizon, "period"),
            "tables": tables(model, evaluation, horizon),
            "aliased": model.aliased_,
        }
