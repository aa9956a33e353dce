"""The trials of a study, as users see them and as models do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from tunbridge.optimize.space import Real, Space
from tunbridge.optimize.surrogate import Surrogate
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats

_TOLERABLE, _RECENT, _NEARER = 0.15, 7, 0.2
_AT_RANDOM = 0.7  # the share of the failures' variance that is noise
_MOST_DERIVATIVES = 600  # those of the best trials are used


@dataclass(frozen=True, eq=False)
class Trial:
    params: dict[str, Any]
    value: float
    """NaN if the trial failed."""
    gradient: dict[str, float]
    constraints: tuple[float, ...]

    @classmethod
    def checked(
        cls,
        space: Space,
        params: Any,
        value: Any,
        gradient: Any,
        constraints: Any,
        earlier: Sequence[Self],
    ) -> Self:
        params = space.checked(params)
        values = _numbers("value", np.nan if value is None or value is pd.NA else value)
        if len(values) != 1:
            raise InputError(f"value must be one number; got {len(values)}.")
        if not abs(values[0]) < 1e150:
            return cls(params, np.nan, {}, ())
        limits = () if constraints is None else _numbers("constraints", constraints)
        expected = next((len(t.constraints) for t in earlier if t.value == t.value), len(limits))
        if len(limits) != expected:
            raise InputError(
                f"Earlier trials had {expected} constraints; this one has {len(limits)}."
            )
        if not np.isfinite(limits).all():
            return cls(params, np.nan, {}, ())
        return cls(params, values[0], _checked_gradient(space, gradient), limits)


def _numbers(name: str, values: Any) -> tuple[float, ...]:
    try:
        return tuple(np.asarray(values).astype(np.float64, casting="same_kind").ravel().tolist())
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold only numbers; got {values!r:.60}.") from None


def _checked_gradient(space: Space, gradient: Any) -> dict[str, float]:
    reals = [name for name, own in space.dimensions.items() if type(own) is Real]
    if gradient is None:
        return {}
    named = isinstance(gradient, pd.Series) and not isinstance(gradient.index, pd.RangeIndex)
    gradient = gradient.to_dict() if named else gradient
    names = list(gradient) if isinstance(gradient, Mapping) else reals
    slopes = _numbers(
        "gradient", list(gradient.values()) if isinstance(gradient, Mapping) else gradient
    )
    if len(slopes) != len(names) or not set(names) <= set(reals):
        raise InputError(f"gradient takes one derivative for each Real: {quoted(reals, 12)}.")
    return {name: slope for name, slope in zip(names, slopes, strict=True) if np.isfinite(slope)}


@dataclass(frozen=True, eq=False)
class Best:
    params: dict[str, Any]
    value: float
    """As measured or, with noise, as the model estimates it."""
    trials: pd.DataFrame = field(repr=False)
    study: Any = field(default=None, repr=False)
    """From `minimize`: the `Optimizer`, to go on with or to plot."""


@dataclass(frozen=True, eq=False)
class History:
    space: Space
    trials: Sequence[Trial]
    sign: int
    """Times the values, it makes lower better."""

    @cached_property
    def points(self) -> Floats:
        return self.space.to_unit([trial.params for trial in self.trials])

    @cached_property
    def losses(self) -> Floats:
        return self.sign * np.array([trial.value for trial in self.trials])

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.isnan(self.losses)

    @cached_property
    def feasible(self) -> NDArray[np.bool_]:
        kept = [
            max(t.constraints, default=0) <= 0 and self.space.holds(t.params) for t in self.trials
        ]
        return ~self.failed & np.array(kept, bool)

    @cached_property
    def repeats_differ(self) -> bool | None:
        """Whether a point that was tried twice gave two values; None if none was."""
        worked = np.column_stack([self.points, self.losses])[~self.failed]
        n_points = len({row[:-1].tobytes() for row in worked})
        return (
            None if n_points == len(worked) else len({row.tobytes() for row in worked}) > n_points
        )

    def _gradients(self) -> Floats | None:
        """In the unit cube, for the trials that did not fail."""
        if not any(trial.gradient for trial in self.trials):
            return None
        found = np.full(self.points.shape, np.nan)
        for name, own in self.space.dimensions.items():
            if type(own) is Real:
                values, slopes = np.array(
                    [(t.params[name], t.gradient.get(name, np.nan)) for t in self.trials]
                ).T
                found[:, self.space.spans[name].start] = self.sign * slopes * own.slopes(values)
        found[np.argsort(self.losses)[_MOST_DERIVATIVES // self.space.width :]] = np.nan
        return found[~self.failed]

    def objective(self, noise: float | None, earlier: Sequence[Any]) -> Surrogate | None:
        """The first of `models`."""
        if not (worked := ~self.failed).any():
            return None
        outcomes = self.points[worked], self.losses[worked], self._gradients()
        return Surrogate.fit(*outcomes, noise, earlier[0] if earlier else None, bends=True)

    def models(self, noise: float | None, earlier: Sequence[Any]) -> list[Surrogate | None]:
        """Of the objective, of failure, and of each constraint. Learning goes on from `earlier`."""
        worked, logs = ~self.failed, dict(enumerate(earlier))
        found = [self.objective(noise, earlier), None]
        if not worked.all():
            found[1] = Surrogate.fit(
                self.points, np.where(self.failed, 0.5, -0.5), None, None, logs.get(1), False
            )
        limits = np.array(
            [trial.constraints for trial in self.trials if trial.value == trial.value]
        )
        for place, values in enumerate(limits.T if limits.size else (), start=2):
            found.append(
                Surrogate.fit(self.points[worked], values, None, None, logs.get(place), False)
            )
        return found

    def safety(self, failure: Surrogate | None) -> Callable[[Floats], Any]:
        """A test of whether points lie far nearer to a success than to a failure.

        Once little is left to gain among the successes, any chance of success elsewhere would win.
        So the test holds after each failure while those are common, unless they come at random.
        """
        risky = _TOLERABLE <= self.failed.mean() < 1 and self.failed[-_RECENT:].any()
        if failure is None or not risky or failure.process.noise > _AT_RANDOM:
            return lambda points: np.ones(len(points), bool)
        scales = failure.process.kernel.length_scale  # type: ignore[attr-defined]

        def is_safe(points: Floats) -> Any:
            distances = cdist(points / scales, self.points / scales)
            return distances[:, ~self.failed].min(1) <= _NEARER * distances[:, self.failed].min(1)

        return is_safe

    def ranked(self, model: Surrogate | None) -> NDArray[np.intp]:
        """The feasible trials, best first: by the model's means, or else as measured."""
        rows = np.flatnonzero(self.feasible)
        losses = self.losses[rows] if model is None else model.at(self.points[rows])[0]
        return rows[np.argsort(losses, kind="stable")]

    def best(self, model: Surrogate | None) -> Best:
        if not self.feasible.any():
            raise InputError(
                f"None of the {len(self.trials)} trials succeeded within bounds and constraints."
            )
        row = self.ranked(model)[0]
        loss = (
            self.losses[row]
            if model is None
            else model.warp.back(model.at(self.points[[row]])[0])[0]
        )
        return Best(dict(self.trials[row].params), float(self.sign * loss), self.frame())

    def frame(self) -> pd.DataFrame:
        """The parameters, `value` (NaN for a failure), each constraint, and `feasible`."""
        params = pd.DataFrame([t.params for t in self.trials], columns=list(self.space.dimensions))
        for name, own in self.space.dimensions.items():
            if not isinstance(own, Real) and None in own.values:  # which pandas would make NaN
                params[name] = pd.Series([t.params[name] for t in self.trials], dtype=object)
        limits = pd.DataFrame([t.constraints for t in self.trials]).add_prefix("constraint_")
        values = pd.Series(self.sign * self.losses, name="value")
        return pd.concat(
            [params, values, limits, pd.Series(self.feasible, name="feasible")], axis=1
        )
