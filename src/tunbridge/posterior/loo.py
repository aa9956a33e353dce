"""Leave-one-out cross-validation from one fit, by Pareto-smoothed importance sampling."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tunbridge.posterior import psis
from tunbridge.posterior.convergence import ess_mean
from tunbridge.posterior.elements import Elements, labels_of, select
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each, spans

_FEWEST_DRAWS = 25  # which leave a tail just long enough to fit
_BLOCK_VALUES = 2**16


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well a model predicts each observation from all the others."""

    pointwise: pd.Series
    """The log predictive density of each observation that is not missing."""
    k_hat: pd.Series
    k_hat_limit: float
    p_loo: float
    """The effective number of parameters."""

    @property
    def elpd(self) -> float:
        """The expected log predictive density of as many new observations. Higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        return error_of_sum(self.pointwise.to_numpy())

    @property
    def high_k_hat(self) -> pd.Series:
        """The k-hats of the observations whose estimates are unreliable, worst first."""
        return self.k_hat[self.k_hat > self.k_hat_limit].sort_values(ascending=False)

    @property
    def problem(self) -> str | None:
        if (high := self.high_k_hat).empty:
            return None
        return (
            f"LOO may be too optimistic, because {len(high):,} of {len(self.k_hat):,} observations "
            f"sway the fit too much to be left out by reweighting: {quoted(high.index, 3)} (Pareto "
            f"k-hat {high.iloc[0]:.2f}, over {self.k_hat_limit:.2f}). Check them for errors, try a "
            "likelihood with heavier tails, or refit without them."
        )

    def __repr__(self) -> str:
        return (
            f"<Loo of {len(self.k_hat):,} observations: elpd {self.elpd:.1f}, se {self.se:.1f}, "
            f"p_loo {self.p_loo:.1f}, {len(self.high_k_hat):,} with a high k-hat>"
        )


@np.errstate(invalid="ignore")
def error_of_sum(terms: Floats) -> float:
    return math.sqrt(len(terms) * terms.var())


def leave_one_out(posterior: Posterior) -> Loo:
    n_draws = posterior.n_chains * posterior.n_draws
    if posterior.method == "map":
        raise InputError('LOO needs draws, and method="map" gives one point. Try method="laplace".')
    if n_draws < _FEWEST_DRAWS:
        raise InputError(f"LOO needs at least {_FEWEST_DRAWS} draws; there are {n_draws}.")

    n_smoothed = psis.tail_length(n_draws, _relative_efficiency(posterior))
    ratios: _Ratios | None = None
    for run in posterior.log_likelihood_runs():
        if ratios is None:
            observations = _Observations(run)
            ratios = _Ratios(len(observations.labels), n_smoothed)
        ratios.add(observations.columns(run))
    if ratios is None or not observations.labels:
        raise InputError("LOO needs observations, and this program has none.")

    left_out, within_sample, k_hat = ratios.estimates(n_draws)
    return Loo(
        pd.Series(left_out, observations.labels, name="elpd_loo"),
        pd.Series(k_hat, observations.labels, name="k_hat"),
        psis.k_hat_limit(n_draws),
        float(np.sum(within_sample - left_out)),
    )


def _relative_efficiency(posterior: Posterior) -> float:
    """The mean ESS of a draw over the variables, known before any log likelihood is computed."""
    if not posterior.is_markov:
        return 1.0
    ess = np.hstack([[], *(ess_mean(posterior[each.name]).ravel() for each in select(posterior))])
    ess = ess[~np.isnan(ess)]
    return ess.mean() / (posterior.n_chains * posterior.n_draws) if len(ess) else 1.0


class _Observations:
    """Those that the first draw scores, by name and then by place, so that models line up."""

    def __init__(self, run: Mapping[str, Floats]) -> None:
        self._selection = [Elements.whole(name, run[name].shape[1:]) for name in sorted(run)]
        self._is_seen = [~np.isnan(each.of(run[each.name][0])) for each in self._selection]
        is_seen = np.hstack([[], *self._is_seen])
        self.labels = list(itertools.compress(labels_of(self._selection), is_seen))

    def columns(self, run: Mapping[str, Floats]) -> Floats:
        """The run's log likelihoods, draws by observations."""
        shapes = {(name, values.shape[1:]) for name, values in run.items()}
        if changing := shapes ^ {(each.name, each.shape) for each in self._selection}:
            raise _not_in_every_draw(min(changing)[0])
        parts = []
        for each, is_seen in zip(self._selection, self._is_seen, strict=True):
            values = each.of(run[each.name])
            if (np.isnan(values) == is_seen).any():
                raise _not_in_every_draw(each.name)
            parts.append(values if is_seen.all() else values[:, is_seen])
        return np.hstack(parts) if parts else np.empty((0, 0))


def _not_in_every_draw(name: str) -> InputError:
    return InputError(f"LOO needs the same observations in every draw, but {name!r} changes.")


class _Ratios:
    """All that LOO needs of each observation's importance ratios, gathered a run at a time.

    A ratio is the reciprocal of a likelihood. The largest are kept, to be smoothed; of the others
    only the total matters.
    """

    def __init__(self, n_observations: int, n_smoothed: int) -> None:
        self._largest = np.full((n_observations, n_smoothed + 1), -np.inf)
        self._log_total_of_others = np.full(n_observations, -np.inf)
        self._log_total_likelihood = np.full(n_observations, -np.inf)
        self._waiting: list[Floats] = []
        self._n_waiting = 0

    def add(self, log_likelihoods: Floats) -> None:
        self._waiting.append(log_likelihoods)
        self._n_waiting += len(log_likelihoods)
        if self._n_waiting > self._largest.shape[1]:  # a merge passes over all that are kept
            self._merge()

    def estimates(self, n_draws: int) -> Floats:
        """Each observation's log predictive density when left out and when left in, and k-hat."""
        self._merge()
        found = np.empty((3, len(self._largest)))

        @np.errstate(all="ignore")
        def estimate(rows: slice) -> None:
            raw = np.sort(self._largest[rows])
            smoothed, k_hat = psis.smooth_tails(raw)
            # A ratio that was not smoothed, times its likelihood, is 1.
            changes = np.where(smoothed == raw, 0, smoothed - raw)
            weighted = np.log(n_draws + np.expm1(changes).sum(axis=1))
            total = np.logaddexp(self._log_total_of_others[rows], _log_total(smoothed))
            within_sample = self._log_total_likelihood[rows] - math.log(n_draws)
            found[:, rows] = weighted - total, within_sample, k_hat

        for_each(estimate, self._blocks())
        return found

    def _merge(self) -> None:
        @np.errstate(all="ignore")
        def merge(rows: slice) -> None:
            n_kept = self._largest.shape[1]
            ratios = np.hstack([self._largest[rows], *(-run[:, rows].T for run in self._waiting)])
            likelihood, others = self._log_total_likelihood[rows], self._log_total_of_others[rows]
            np.logaddexp(likelihood, _log_total(-ratios[:, n_kept:]), out=likelihood)
            ratios.partition(self._n_waiting)
            np.logaddexp(others, _log_total(ratios[:, :-n_kept]), out=others)
            self._largest[rows] = ratios[:, -n_kept:]

        if self._n_waiting:
            for_each(merge, self._blocks())
        self._waiting, self._n_waiting = [], 0

    def _blocks(self) -> list[slice]:
        width = self._largest.shape[1] + self._n_waiting
        return spans(len(self._largest), max(_BLOCK_VALUES // width, 1))


def _log_total(logs: Floats) -> Floats:
    """The log of each row's sum of exponentials, in a fraction of `scipy.special`'s passes."""
    shift = np.nan_to_num(logs.max(axis=1), posinf=0, neginf=0)
    return shift + np.log(np.exp(logs - shift[:, None]).sum(axis=1))
