"""`KnowledgeGradient`: which of a set of alternatives to measure next."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import astuple
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tunbridge.optimize.beliefs import BetaBelief, NormalBelief
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, finite, generator, one_of, whole_number

MOST_CORRELATED = 3000
_REPEATS = tuple(4**power for power in range(6))
Policy = Callable[["KnowledgeGradient", np.random.Generator], Any]


class KnowledgeGradient:
    """Finds the alternative with the highest mean, by measuring where that is worth most.

    Parameters
    ----------
    mean, covariance
        The normal belief about the alternatives. A number or a vector of variances makes them
        independent.
    noise
        The variance of a measurement: one for all, or one each.
    costs
        Of a measurement, in the units of `mean`: one for all, or one each.
    horizon
        For a bandit, in which each measurement is also a reward: how many there will be.
    """

    def __init__(
        self,
        mean: ArrayLike,
        covariance: ArrayLike,
        noise: ArrayLike,
        costs: Any = None,
        horizon: int | None = None,
    ) -> None:
        means = _numbers("mean", mean, None, least=-np.inf)
        spread = _checked_covariance(covariance, len(means))
        self._start(
            NormalBelief(means, spread, _numbers("noise", noise, len(means))), costs, horizon
        )

    @classmethod
    def bernoulli(
        cls,
        successes: ArrayLike,
        failures: ArrayLike,
        costs: Any = None,
        horizon: int | None = None,
    ) -> Self:
        """Arms that give 0 or 1, under Beta priors with these counts. 1 and 1 is uniform."""
        wins = _numbers("successes", successes, None, least=1e-300)
        model = cls.__new__(cls)
        model._start(
            BetaBelief(wins, _numbers("failures", failures, len(wins), 1e-300)), costs, horizon
        )
        return model

    def _start(self, belief: NormalBelief | BetaBelief, costs: Any, horizon: int | None) -> None:
        self.belief_, self.counts_ = belief, np.zeros(len(belief.means), int)
        self.costs = None if costs is None else _numbers("costs", costs, len(self.counts_), 1e-300)
        self.horizon = None if horizon is None else whole_number("horizon", horizon)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """For a saved file. Loading puts `belief_` in the place of this outline of it."""
        outline = {"mean": self.mean, "covariance": 1.0, "noise": 1.0}
        return outline | {"costs": self.costs, "horizon": self.horizon}

    def validate(self) -> None:
        size, shapes = len(self.counts_), [np.shape(own) for own in astuple(self.belief_)]
        if shapes[0] != (size,) or not set(shapes) <= {(size,), (size, size)}:
            raise ValueError("its belief and its counts differ in size")

    @property
    def mean(self) -> Floats:
        return self.belief_.means.copy()

    @property
    def variance(self) -> Floats:
        return self.belief_.variances.copy()

    @property
    def best(self) -> int:
        """The alternative to choose if there are no more measurements."""
        return int(self.belief_.means.argmax())

    def values(self) -> Floats:
        """How much one measurement of each alternative is expected to raise the best mean."""
        return np.exp(self.belief_.log_values())

    def _log_values_a_measurement(self, most: float) -> Floats:
        """At the best number of repeats: one may be worth nothing where several are worth much."""
        each = [self.belief_.log_values(n) - np.log(n) for n in _REPEATS if n <= max(most, 1)]
        return np.max(each, axis=0)

    def ask(self) -> int:
        """The alternative of most value for its cost or, in a bandit, of most reward to come."""
        left = np.inf if self.horizon is None else max(self.horizon - self.counts_.sum() - 1, 0)
        stalls = isinstance(self.belief_, BetaBelief)
        logs = self._log_values_a_measurement(min(left, 64) if stalls else 1)
        if self.horizon is not None:
            costs = 0.0 if self.costs is None else self.costs
            return int((self.belief_.means - costs + left * np.exp(logs)).argmax())
        logs = logs if self.costs is None else logs - np.log(self.costs)
        return int(logs.argmax() if logs.max() > -np.inf else self.belief_.variances.argmax())

    def tell(self, alternative: int, value: float) -> Self:
        place = whole_number("alternative", alternative, least=0)
        if place >= len(self.counts_):
            raise InputError(f"There are {len(self.counts_)} alternatives, from 0; got {place}.")
        self.belief_ = self.belief_.told(
            place, finite("value", value * 1 if isinstance(value, np.bool_) else value)
        )
        self.counts_ = self.counts_ + (np.arange(len(self.counts_)) == place)
        return self

    def should_stop(self) -> bool:
        """Whether no run of up to 1,024 measurements of one alternative is worth its cost."""
        if self.costs is None:
            raise InputError("A stopping rule weighs value against cost: give costs.")
        return bool((self._log_values_a_measurement(np.inf) <= np.log(self.costs)).all())

    def simulate(
        self,
        budget: int,
        runs: int = 200,
        policies: Sequence[str] | Mapping[str, Policy] | None = None,
        random_state: Seed = None,
    ) -> pd.DataFrame:
        """Each policy's opportunity cost, and its standard error, on truths drawn from the belief.

        That is how far the final choice falls short of the best or, in a bandit, the sum of how far
        each measurement does. All policies meet the same truths and the same noise.
        """
        if not isinstance(policies, Mapping):
            names = [one_of("policy", name, list(POLICIES)) for name in policies or POLICIES]
            policies = {name: POLICIES[name] for name in names}
        rng, budget = generator(random_state), whole_number("budget", budget)
        losses = np.zeros((whole_number("runs", runs, least=2), len(policies)))
        for run in losses:
            truth = self.belief_.truth(rng)
            results, shortfalls = self.belief_.measurements(truth, budget, rng), truth.max() - truth
            for place, policy in enumerate(policies.values()):
                player = copy(self)
                for _ in range(budget):
                    i = int(policy(player, rng))
                    player.tell(i, results[player.counts_[i] - self.counts_[i], i])
                on_the_way = shortfalls @ (player.counts_ - self.counts_)
                run[place] = shortfalls[player.best] if self.horizon is None else on_the_way
        found = {
            "opportunity_cost": losses.mean(axis=0),
            "error": losses.std(0, ddof=1) / runs**0.5,
        }
        return pd.DataFrame(found, list(policies))


POLICIES: dict[str, Policy] = {
    "knowledge_gradient": lambda model, _: model.ask(),
    "equal": lambda model, rng: (model.counts_ + rng.random(len(model.counts_))).argmin(),
    "greedy": lambda model, _: model.best,
    "thompson": lambda model, rng: model.belief_.truth(rng).argmax(),
    "ucb": lambda model, _: (model.mean + 2 * np.sqrt(model.variance)).argmax(),
}


def _numbers(name: str, values: Any, size: int | None, least: float = 0.0) -> Floats:
    try:
        array = np.array(values if size is None else np.broadcast_to(values, size), np.float64)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if array.ndim != 1 or len(array) < 2:
        raise InputError(
            f"{name} must hold one number for each of {size or 'two or more'} alternatives."
        )
    if not (np.isfinite(array) & (array >= least)).all():
        rule = "" if least < 0 else " and above 0" if least else " and 0 or more"
        raise InputError(f"{name} must be finite{rule}.")
    return array


def _checked_covariance(covariance: Any, size: int) -> Floats:
    if np.ndim(covariance) < 2:
        return _numbers("covariance", covariance, size)
    if size > MOST_CORRELATED:
        raise InputError(f"Correlated beliefs are limited to {MOST_CORRELATED:,} alternatives.")
    matrix = np.array(covariance, np.float64)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(f"covariance must be finite, of shape {(size, size)}.")
    slack = 1e-8 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack * size:
        raise InputError("covariance must be symmetric, with no negative eigenvalue.")
    return matrix
