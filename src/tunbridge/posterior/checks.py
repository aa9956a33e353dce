"""What is wrong with a fit, in plain words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tunbridge.posterior.convergence import FEWEST_DRAWS, Mixing, bfmi, mixing
from tunbridge.posterior.elements import Elements, labels_of, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.posterior.psis import k_hat_limit
from tunbridge.runtime.errors import FitWarning, quoted, warn
from tunbridge.runtime.kernel import Floats

R_HAT_LIMIT = 1.01
LEAST_ESS = 100  # for each chain, or for a set of weighted draws
LEAST_BFMI = 0.3

_EVEN_SHARE = 0.9  # of the ratios being effective
_WALLED_SHARE = 0.02
_R_HAT_APART = 1.1  # beyond this, more draws seldom help
_FEW_QUANTITIES, _FALSE_ALARMS, _HEALTHY_EFFICIENCY = 10, 0.05, 0.25
_OFTEN_AT_MAX_DEPTH = 0.05
_FEWEST_TO_LOCATE, _EDGE = 10, 0.1
_MOST_NAMED = 3


def check(posterior: Posterior) -> None:
    """Complete `posterior.diagnostics`, and issue one `FitWarning` if there are problems."""
    diagnostics = posterior.diagnostics
    problems = list(diagnostics.get("problems", []))
    if posterior.is_markov:
        diagnostics |= _sampler_figures(posterior)
        problems += _trajectory_problems(posterior)
        figures, mixing_problems = _judge_mixing(posterior)
        diagnostics |= figures
        problems += mixing_problems
    problems += _weight_problems(posterior)

    diagnostics |= {name: _plain(value) for name, value in diagnostics.items()}
    diagnostics["problems"] = problems = list(dict.fromkeys(problems))
    if problems:
        warn(FitWarning("\n- ".join(["Do not rely on this posterior yet.", *problems])))


def r_hat_limit(n_quantities: int, n_chains: int, n_draws: int) -> float:
    """1.01, plus how far chance lifts the worst of many R-hats above the worst of ten.

    In m half-chains that have converged, R-hat squared exceeds 1 by about m / ESS times a
    chi-squared over its m - 1 degrees of freedom. The worst of several is bounded by Bonferroni's
    inequality, at the ESS of a healthy sampler.
    """
    halves = 2 * n_chains
    ess = n_chains * max(_HEALTHY_EFFICIENCY * n_draws, LEAST_ESS)

    def worst_by_chance(count: int) -> float:
        chi_squared = special.chdtri(halves - 1, _FALSE_ALARMS / count)
        return math.sqrt(1 + halves / ess * chi_squared / (halves - 1))

    allowance = worst_by_chance(max(n_quantities, _FEW_QUANTITIES))
    return R_HAT_LIMIT + (allowance - worst_by_chance(_FEW_QUANTITIES))


def _plain(value: Any) -> Any:
    """Python's own types, with None for a figure that is not defined."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _least(values: Floats) -> float:
    return np.fmin.reduce(values, initial=np.nan)


def _sampler_figures(posterior: Posterior) -> dict[str, Any]:
    stats = posterior.sample_stats
    figures: dict[str, Any] = {}
    if "diverging" in stats:
        figures["divergences"] = np.count_nonzero(stats["diverging"])
    if "energy" in stats:
        figures["bfmi"] = _least(bfmi(stats["energy"]))
    depths, max_depth = stats.get("tree_depth"), posterior.diagnostics.get("max_depth")
    if depths is not None and depths.size and max_depth:
        figures["share_at_max_depth"] = np.mean(depths >= max_depth)
    return figures


def _trajectory_problems(posterior: Posterior) -> Iterator[str]:
    diagnostics = posterior.diagnostics
    if count := diagnostics.get("divergences"):
        diverging = posterior.sample_stats["diverging"].astype(bool)
        current = diagnostics.get("target_accept", 0.8)
        higher = [f"target_accept={aim}, or " for aim in (0.95, 0.99) if aim > current]
        where = _whereabouts(posterior, diverging)
        advice = f"Try {''.join(higher[:1])}stronger priors on scales."
        if diverging.mean() > _WALLED_SHARE:
            advice += (
                " So many may mean a wall: values that the prior allows but the data rule out "
                "(then bound the prior), or a gradient that is NaN, as of 0 ** h or a root of 0."
            )
        yield (
            f"{count:,} of {diverging.size:,} transitions diverged{where}, so part of the "
            f"posterior may have been missed. {advice}"
        )
    if diagnostics.get("bfmi", math.nan) < LEAST_BFMI:
        yield (
            f"The energy changes too slowly (BFMI {diagnostics['bfmi']:.2f}, under {LEAST_BFMI}), "
            "so the tails are poorly explored. Try stronger priors, with lighter tails."
        )


def _whereabouts(posterior: Posterior, diverging: NDArray[np.bool_]) -> str:
    """The scalar variable, if any, at whose edge the divergences gather."""
    if np.count_nonzero(diverging) < _FEWEST_TO_LOCATE:
        return ""
    shares_beyond = {}
    for name, values in posterior.items():
        if values.ndim == 2 and values.dtype.kind == "f":
            centre = np.median(values[diverging])
            shares_beyond[f"{name} is small"] = 1 - np.mean(values > centre)
            shares_beyond[f"{name} is large"] = 1 - np.mean(values < centre)
    edges = [edge for edge, share in shares_beyond.items() if share < _EDGE]
    return f", mostly where {min(edges, key=shares_beyond.__getitem__)}" if edges else ""


def _judge_mixing(posterior: Posterior) -> tuple[dict[str, float], list[str]]:
    selection = select(posterior)
    measures = [mixing(elements.of(posterior[elements.name])) for elements in selection]
    found = Mixing(*np.hstack([np.empty((3, 0)), *measures]))
    n_varying = int(np.count_nonzero(~np.isnan(found.ess_bulk)))
    limit = r_hat_limit(n_varying, max(posterior.n_chains, 1), posterior.n_draws)
    figures = {
        "r_hat": -_least(-found.r_hat),
        "r_hat_limit": limit,
        "ess_bulk": _least(found.ess_bulk),
        "ess_tail": _least(found.ess_tail),
    }
    if not len(found.r_hat):
        return figures, []
    if posterior.n_draws < FEWEST_DRAWS:
        return figures, ["There are too few draws to check the chains. Try post.extend(1000)."]
    if not n_varying:
        return figures, [
            "The chains never moved. Check that the program allows values other than their start."
        ]
    return figures, list(_mixing_problems(posterior, selection, found, limit))


def _mixing_problems(
    posterior: Posterior, selection: Sequence[Elements], found: Mixing, limit: float
) -> Iterator[str]:
    ess, enough = np.fmin(found.ess_bulk, found.ess_tail), LEAST_ESS * posterior.n_chains
    disagreeing, scarce = found.r_hat > limit, ess < enough
    if not (disagreeing | scarce).any():
        return
    labels, worst = labels_of(selection), -_least(-found.r_hat)
    more = f"post.extend({_draws_to_add(posterior.n_draws, _least(ess) / enough)})"
    if worst > _R_HAT_APART:
        yield (
            f"The chains disagree about {_worst(labels, disagreeing, -found.r_hat)} "
            f"(R-hat {worst:.3g}, over {limit:.3f}). They may be in different modes, or still "
            "on their way. Try a longer warmup=, stronger priors or, if parts of the model can "
            "swap roles, an ordering constraint."
        )
        if flat := posterior.diagnostics.get("flat_priors"):
            yield f"The posterior may be improper, since the prior of {quoted(flat)} is flat."
        scarce &= ~disagreeing  # their ESS only repeats the news
    elif disagreeing.any():
        yield (
            f"The chains do not yet agree about {_worst(labels, disagreeing, -found.r_hat)} "
            f"(R-hat {worst:.3f}, over {limit:.3f}). Try {more}, or a longer warmup=."
        )
    if scarce.any():
        yield (
            f"There are too few effective draws of {_worst(labels, scarce, ess)} "
            f"(ESS {int(ess[scarce].min()):,}, under {enough:,}). Try {more}."
        )
    # Short trajectories cost efficiency and nothing else, so they matter only if mixing is poor.
    if (share := posterior.diagnostics.get("share_at_max_depth", 0)) > _OFTEN_AT_MAX_DEPTH:
        yield (
            f"{share:.0%} of the trajectories were cut short at the depth limit. "
            f"Try max_depth={posterior.diagnostics['max_depth'] + 2}, or centre and scale the "
            "predictors."
        )


def _draws_to_add(n_draws: int, share_of_enough: float) -> int:
    """Enough to pass with half as much again to spare, rounded up to one figure."""
    wanted = n_draws * max(1.5 / share_of_enough - 1, 1)
    unit = 10 ** math.floor(math.log10(wanted))
    return unit * math.ceil(wanted / unit)


def _worst(labels: Sequence[str], failing: NDArray[np.bool_], merit: Floats) -> str:
    places = np.flatnonzero(failing)
    names = [labels[place] for place in places[np.argsort(merit[places])[:_MOST_NAMED]]]
    if len(places) > len(names):
        names.append(f"{len(places) - len(names):,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def has_wild_weights(diagnostics: Mapping[str, Any], n_ratios: int = 0) -> bool:
    """k-hat is blind to scale, so it is only noise where the weights are all but equal."""
    k_hat, limit = diagnostics.get("pareto_k"), k_hat_limit(diagnostics.get("n_ratios", n_ratios))
    return k_hat is not None and k_hat > limit and diagnostics.get("weight_share", 0) < _EVEN_SHARE


def _weight_problems(posterior: Posterior) -> Iterator[str]:
    diagnostics, method = posterior.diagnostics, posterior.method
    k_hat, ess = diagnostics.get("pareto_k"), diagnostics.get("weight_ess")
    remedy = 'more particles=, or method="smc"' if method == "importance" else 'method="nuts"'
    n_draws = posterior.n_chains * posterior.n_draws
    if has_wild_weights(diagnostics, n_draws):
        limit = k_hat_limit(diagnostics.get("n_ratios", n_draws))
        subject = "proposal" if method == "importance" else "approximation"
        yield (
            f"The {subject} misses part of the posterior (Pareto k-hat {k_hat:.2f}, "
            f"over {limit:.2f}), so intervals may be too narrow. Try {remedy}."
        )
    if ess is not None and ess < LEAST_ESS:
        yield (
            f"A few particles carry nearly all the weight (ESS {int(ess)}, under {LEAST_ESS}). "
            f"Try {remedy if method == 'importance' else 'more particles='}."
        )
