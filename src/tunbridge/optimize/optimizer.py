"""`Optimizer`."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc
from sklearn.base import BaseEstimator

from tunbridge.optimize.acquisition import ACQUISITIONS, Prospects
from tunbridge.optimize.space import Space
from tunbridge.optimize.surrogate import Surrogate
from tunbridge.optimize.trials import Best, History, Trial
from tunbridge.runtime.atomic import PathLike
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import (
    Seed,
    generator,
    non_negative,
    one_of,
    proportion,
    whole_number,
)
from tunbridge.runtime.threads import blas_for
from tunbridge.storage.file import load, save

MOST_TRIALS = 3000
_NOISY = 1e-3  # a share of the values' variance
_SAME = 1e-6
_N_INCUMBENTS = 8


class Exhausted(InputError):
    """Every point of a finite space has been tried, and there is no noise to average out."""


class Optimizer(BaseEstimator):
    """Bayesian optimisation, one `ask` and one `tell` at a time.

    Parameters
    ----------
    space
        A dictionary of `tb.Real`, `tb.Integer` and `tb.Choice`.
    direction
        `"minimize"` or `"maximize"`.
    noise
        The variance of a value, or `"auto"` to learn it.
    acquisition
        `"ei"` (log expected improvement), `"kg"` (knowledge gradient), `"thompson"` or `"ucb"`.
    n_initial
        How many trials are spread over the space before the model is used.
    storage
        A file that is saved after each call. If it exists, the study goes on from it.
    random_state
        Seeds every suggestion.
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        direction: str = "minimize",
        noise: float | str = "auto",
        *,
        acquisition: str = "ei",
        n_initial: int | None = None,
        storage: PathLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.space = space
        self.direction = direction
        self.noise = noise
        self.acquisition = acquisition
        self.n_initial = n_initial
        self.storage = storage
        self.random_state = random_state
        self._space = Space(space)  # type: ignore[arg-type]
        one_of("direction", direction, ["minimize", "maximize"])
        one_of("acquisition", acquisition, ACQUISITIONS)
        if noise != "auto":
            non_negative("noise, unless 'auto',", noise)
        if n_initial is not None:
            whole_number("n_initial", n_initial)
        self.seed_, self.n_asked_ = int(generator(random_state).integers(2**31)), 0
        self.trials_: tuple[Trial, ...] = ()
        self.pending_: tuple[dict[str, Any], ...] = ()
        self.logs_: tuple[Any, ...] = ()
        self._last_history: History | None = None
        self._unanswered: list[dict[str, Any]] = []
        if storage is not None and Path(storage).exists():
            self._resume(storage)

    def _resume(self, path: PathLike) -> None:
        old = load(path)
        if not isinstance(old, Optimizer) or (list(old.space.items()), old.direction) != (
            list(self.space.items()),
            self.direction,
        ):
            raise InputError(f"{path} holds another study: its space or direction differs.")
        if old.noise != self.noise:
            old.logs_ = ()
        self.seed_, self.n_asked_, self.logs_ = old.seed_, old.n_asked_, old.logs_
        self.trials_, self.pending_ = old.trials_, old.pending_
        self._unanswered = list(old.pending_)

    def _commit(self, **state: Any) -> None:
        """If the file cannot be written, the study stays as it was."""
        before = dict(vars(self))
        self.__dict__.update(state, storage=None)
        try:
            if before["storage"] is not None:
                save(self, before["storage"])
        except BaseException:
            self.__dict__.update(before)
            raise
        self.storage = before["storage"]

    @property
    def _history(self) -> History:
        if self._last_history is None or self._last_history.trials is not self.trials_:
            sign = 1 if self.direction == "minimize" else -1
            self._last_history = History(self._space, self.trials_, sign)
        return self._last_history

    def ask(self, n: int | None = None) -> Any:
        """The parameters to try next or, given `n`, a list of that many to try at once.

        They stay pending until they are told, and later suggestions keep away from them. After
        resuming, those that were left pending are given out again first.
        """
        count = 1 if n is None else whole_number("n", n)
        again, history = self._unanswered[:count], self._history
        new: list[dict[str, Any]] = []
        with blas_for(len(self.trials_)):
            modelled = len(again) < count and self._is_past_initial
            models = history.models(self._stated_noise, self.logs_) if modelled else []
            while len(again) + len(new) < count:
                point = self._next(
                    history, models, [*self.pending_, *new], self.n_asked_ + len(new)
                )
                new.append(self._space.from_unit(point))
        logs = tuple(model and model.logs for model in models) or self.logs_
        self._commit(
            pending_=(*self.pending_, *new),
            n_asked_=self.n_asked_ + len(new),
            logs_=logs,
            _unanswered=self._unanswered[count:],
        )
        found = [dict(params) for params in again + new]
        return found[0] if n is None else found

    def tell(
        self, params: Mapping[str, Any], value: Any, gradient: Any = None, constraints: Any = None
    ) -> Self:
        """Record a trial, whether or not it was asked for.

        A `value` of None, NaN or infinity is a failure, and the region is avoided. `gradient` holds
        derivatives by name, or in the order of the space. `constraints` must each be at most 0.
        """
        if len(self.trials_) >= MOST_TRIALS:
            raise InputError(f"A study is limited to {MOST_TRIALS:,} trials.")
        trial = Trial.checked(self._space, params, value, gradient, constraints, self.trials_)
        point = self._space.to_unit([trial.params])

        def without(waiting: Any) -> list[dict[str, Any]]:
            gaps = np.abs(self._space.to_unit(list(waiting)) - point).max(axis=1)
            rounded = len(gaps) and gaps.min() < 0.01  # as when a setting is dialled in by hand
            return [own for k, own in enumerate(waiting) if not (rounded and k == gaps.argmin())]

        self._commit(
            trials_=(*self.trials_, trial),
            pending_=tuple(without(self.pending_)),
            _unanswered=without(self._unanswered),
        )
        return self

    @property
    def _is_past_initial(self) -> bool:
        return len(self.trials_) >= (self.n_initial or min(max(len(self.space) + 3, 5), 10))

    @property
    def _stated_noise(self) -> float | None:
        return None if self.noise == "auto" else float(self.noise)

    def _next(
        self,
        history: History,
        models: list[Surrogate | None],
        pending: list[dict[str, Any]],
        number: int,
    ) -> Floats:
        space, waiting = self._space, self._space.to_unit(pending)
        objective, noisy = models[0] if models else None, self._is_known_noisy
        taken = np.vstack([history.points[history.failed | (not noisy)], waiting])

        def is_new(points: Floats) -> Any:
            return cdist(points, taken, "chebyshev").min(axis=1, initial=1.0) > _SAME

        rng, point = np.random.default_rng([self.seed_, number]), None
        if models:
            limits = [model for model in models[1:] if model is not None]
            incumbents = history.points[history.ranked(self._judge(objective))[:_N_INCUMBENTS]]
            if len(incumbents) and not limits:
                incumbents = np.vstack([incumbents, waiting])
            believing = [model.believing(waiting) for model in limits]
            prospects = Prospects(objective and objective.believing(waiting), believing, incumbents)
            is_safe = history.safety(models[1])
            point = prospects.most_promising(
                self.acquisition, space, lambda p: is_new(p) & is_safe(p), rng
            )
        return self._spread_out(number, is_new, rng) if point is None else point

    def _spread_out(
        self, number: int, is_new: Callable[[Floats], Any], rng: np.random.Generator
    ) -> Floats:
        """The next point of a Sobol sequence that is new, or else any that is."""
        space = self._space
        sequence = qmc.Sobol(space.width, seed=self.seed_).random_base2((number + 64).bit_length())
        points = space.snapped(sequence[number:])
        new = is_new(points)
        if not new.any() and space.size < math.inf:
            points = rng.permutation(space.everything())
            new = is_new(points)
        if new.any():
            return points[new.argmax()]
        if not self._is_known_noisy:
            raise Exhausted(
                f"All {space.size:,.0f} points of the space have been tried or are pending."
            )
        return points[0]

    @property
    def _is_known_noisy(self) -> bool:
        """A rough function can pass for a noisy one, so only this allows a point to be repeated."""
        return self._history.repeats_differ is True if self.noise == "auto" else bool(self.noise)

    def _judge(self, objective: Surrogate | None) -> Surrogate | None:
        """The model by which to rank the trials, or None to rank them as measured."""
        if objective is None or self._is_known_noisy:
            return objective
        suspected = self.noise == "auto" and self._history.repeats_differ is None
        return objective if suspected and objective.process.noise > _NOISY else None

    def set_params(self, **settings: Any) -> Self:
        """The space and the direction of a study cannot change."""
        if settings.keys() & {"space", "direction", "storage", "random_state"}:
            raise InputError("Only noise, acquisition and n_initial can change in a study.")
        Optimizer(**self.get_params() | settings | {"storage": None})  # checks them
        self.logs_ = ()
        return super().set_params(**settings)

    @property
    def trials(self) -> pd.DataFrame:
        return self._history.frame()

    def predict(self, trials: Any, level: float = 0.9) -> tuple[Floats, Floats, Floats]:
        """For a setting, or a list or frame of them: each value's median and central interval."""
        if (frame := nw.from_native(trials, eager_only=True, pass_through=True)) is not trials:
            rows = frame.iter_rows(named=True)
            trials = [{name: row[name] for name in row if name in self.space} for row in rows]
        if isinstance(trials, Mapping) or not pd.api.types.is_list_like(trials):
            trials = [trials]
        points = self._space.to_unit([self._space.checked(params) for params in trials])
        model, sign = self._objective(), self._history.sign
        means, spreads, _ = model.at(points)
        reach = sign * ndtri((1 + proportion("level", level)) / 2) * spreads
        low, middle, high = (sign * model.warp.back(means + side * reach) for side in (-1, 0, 1))
        return middle, low, high

    def _objective(self) -> Surrogate:
        if np.count_nonzero(~self._history.failed) < 2:
            raise InputError("A model of the values needs two trials that succeeded.")
        model = self._history.objective(self._stated_noise, self.logs_)
        assert model is not None
        return model

    @property
    def best(self) -> Best:
        """The best trial that kept its constraints. With noise, that is by the model's mean."""
        history = self._history
        with blas_for(len(self.trials_)):
            modelled = self.noise != 0 and self._is_past_initial
            judge = self._judge(
                history.objective(self._stated_noise, self.logs_) if modelled else None
            )
            doubtful = judge is not None and not self._is_known_noisy and not judge.needs_noise()
            return history.best(None if doubtful else judge)
