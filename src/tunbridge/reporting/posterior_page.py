"""What the page about a posterior holds."""

from typing import Any

from tunbridge.posterior.elements import labels_of, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.reporting import plot
from tunbridge.reporting.style import data_url
from tunbridge.reporting.summary_table import summary_table
from tunbridge.runtime.errors import InputError

_METHODS = {
    "nuts": "The no-U-turn sampler",
    "hmc": "Hamiltonian Monte Carlo",
    "mh": "Metropolis-Hastings",
    "vi": "Variational Bayes",
    "pathfinder": "Pathfinder",
    "laplace": "Laplace's approximation",
    "map": "The posterior's mode",
    "smc": "Sequential Monte Carlo",
    "importance": "Importance sampling",
    "enumerate": "Exact enumeration",
    "abc": "Approximate Bayesian computation",
    "ibf": "The inverse Bayes formula",
    "subsets": "An average over subsets of predictors",
}
_FIGURES = {
    "r_hat": ("Worst R-hat", ".3f"),
    "ess_bulk": ("Least bulk ESS", ",.0f"),
    "ess_tail": ("Least tail ESS", ",.0f"),
    "divergences": ("Divergences", ",d"),
    "bfmi": ("Least BFMI", ".2f"),
    "share_at_max_depth": ("Trajectories at the depth limit", ".1%"),
    "pareto_k": ("Pareto k-hat", ".2f"),
    "weight_ess": ("ESS of the weights", ",.0f"),
    "n_simulations": ("Simulations", ",d"),
    "n_failed": ("Failed simulations", ",d"),
    "epsilon": ("Tolerance", ".3g"),
    "particle_ess": ("ESS of the particles", ",.0f"),
}


def of(posterior: Posterior) -> dict[str, Any]:
    diagnostics = posterior.diagnostics
    figures = {
        title: format(diagnostics[name], spec)
        for name, (title, spec) in _FIGURES.items()
        if diagnostics.get(name) is not None
    }
    page: dict[str, Any] = {
        "posterior": posterior,
        "method": _METHODS.get(posterior.method, posterior.method),
        "problems": diagnostics.get("problems", []),
        "figures": figures,
    }
    if posterior.n_draws and labels_of(select(posterior)):
        page |= summary_table(posterior) | _pictures(posterior)
    return page


def _pictures(posterior: Posterior) -> dict[str, str]:
    figures = {"forest": plot.forest(posterior)}
    if posterior.n_draws > 1:
        figures["trace"] = plot.trace(posterior)
    pictures = predictive_check(posterior) if posterior.is_attached and posterior.observed else {}
    return pictures | {name: data_url(figure) for name, figure in figures.items()}


def predictive_check(posterior: Posterior) -> dict[str, str]:
    try:
        return {"predictive": data_url(plot.predictive(posterior))}
    except InputError as error:
        return {"no_predictive": str(error)}
