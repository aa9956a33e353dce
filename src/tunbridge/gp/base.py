"""What the estimators over Gaussian processes share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import by_partition
from tunbridge.data.scoring import Regressor
from tunbridge.data.source import read
from tunbridge.data.target import read_values, require_spread
from tunbridge.dist.matrices import semidefinite_root
from tunbridge.gp.climbing import Objective, regression
from tunbridge.gp.inputs import Inputs
from tunbridge.gp.kernels import Kernel, Matern
from tunbridge.gp.kernels.base import Start
from tunbridge.gp.learning import learned
from tunbridge.gp.observations import Observations
from tunbridge.runtime.errors import FitWarning, InputError, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import (
    Seed,
    finite,
    fit_seed,
    generator,
    non_negative,
    one_of,
    proportion,
    whole_number,
)

MOST_JOINT_ROWS = 10_000


class Process(BaseEstimator):
    kernel: Kernel | None
    optimize: bool
    prior: str | None
    columns: ColumnKinds
    random_state: Seed
    progress: bool
    inputs_: Inputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    @property
    def _inputs(self) -> Inputs:
        if "inputs_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted: call fit.")
        return self.inputs_

    def _rows(self, X: Any) -> Floats:
        return self._inputs.read(read(X), type(self).__name__)

    @property
    def n_features_in_(self) -> int:
        return self._inputs.terms.schema.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self._inputs.terms.schema.feature_names

    def _learned(
        self,
        inputs: Inputs,
        seen: Observations,
        scales: tuple[float, float | None, float],
        parts: Callable[[Kernel], Sequence[Observations]],
        fit: Any = regression,
    ) -> tuple[Kernel, float]:
        """The kernel and the noise. `scales` are the mean, the noise if known, and the variance."""
        if self.prior is not None:
            one_of("prior, unless None,", self.prior, ["auto"])
        kernel = Matern() if self.kernel is None else self.kernel
        if not isinstance(kernel, Kernel):
            raise InputError(f"kernel must be one of tb.kernels, such as RBF(); got {kernel!r}.")

        def guess(rows: Observations, reach: float) -> Kernel:
            return kernel.started(Start(rows.X, rows.y, scales[2], reach, inputs.places))

        first, rng = guess(seen, 1.0), np.random.default_rng(fit_seed(self.random_state))
        with progress_bar("Learning the kernel", None, self.progress) as step_done:
            objective = Objective(first, *scales, self.prior is not None, fit, step_done)
            logs = objective.logs_of(first)
            if not (self.optimize and len(logs) and seen.misses(scales[0]).any()):
                return objective.at(logs)
            peak = learned(objective, guess, parts(first), rng)
        if not peak.converged:
            warn(FitWarning("The kernel's parameters had not settled. Give it starting values."))
        return objective.at(peak.logs)


class ProcessRegressor(Regressor, Process, ABC):
    noise: float | str
    mean: float | str
    noise_: float

    def _observed(self, X: Floats, y: Any, noise: Any) -> Observations:
        if np.ndim(noise) == 0:
            noise = np.full(len(X), 0.0 if noise is None else noise)
        noises = read_values(noise, len(X), "noise")
        if (noises < 0).any():
            raise InputError(f"noise is a variance, but is negative in row {noises.argmin()}.")
        return Observations(X, read_values(y, len(X)), noises)

    def _scales(self, seen: Observations) -> tuple[float, float | None, float]:
        """The mean, the noise unless it is to be learned, and the size of the variance."""
        require_spread("y", np.ptp(seen.y))
        mean, noise = self.mean, None
        if isinstance(mean, str):
            one_of("mean, unless a number,", mean, ["auto"])
            mean = seen.y[0] + (seen.y - seen.y[0]).mean()
        else:
            mean = finite("mean", mean)
        if isinstance(self.noise, str):
            one_of("noise, unless a number,", self.noise, ["auto"])
        else:
            noise = non_negative("noise", self.noise)
        rises = 0.0 if seen.gradients is None else np.nansum(seen.gradients**2 * seen.X.var(axis=0))
        variance = np.mean((seen.y - mean) ** 2) or rises / len(seen.y) or 1.0
        return float(mean), noise, float(variance)

    @abstractmethod
    def _moments(self, rows: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def _joint(self, rows: Floats) -> tuple[Floats, Floats]: ...

    def _means(self, rows: Floats) -> Floats:
        return self._moments(rows)[0]

    def _checked_joint(self, X: Any) -> tuple[Floats, Floats]:
        rows = self._rows(X)
        if len(rows) > MOST_JOINT_ROWS:
            raise InputError(
                f"A joint covariance is limited to {MOST_JOINT_ROWS:,} rows; got {len(rows):,}."
            )
        return self._joint(rows)

    def _noise_of(self, kind: str) -> float:
        return self.noise_ * (one_of("kind", kind, ["observation", "mean"]) == "observation")

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, kind: str = "observation"
    ) -> Any:
        """The mean; with the standard deviation or the covariance if asked.

        Those are of a new observation, or with `kind="mean"` of the function without its noise.
        """
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        if return_cov:
            means, covariance = self._checked_joint(X)
            return means, covariance + self._noise_of(kind) * np.eye(len(means))
        return self._row_by_row(X, return_std, kind)

    @by_partition
    def _row_by_row(self, X: Any, return_std: bool, kind: str) -> Any:
        rows = self._rows(X)
        if not return_std:
            return self._means(rows)
        means, variances = self._moments(rows)
        return means, np.sqrt(variances + self._noise_of(kind))

    def predict_draws(
        self, X: Any, draws: int = 1, kind: str = "mean", random_state: Seed = None
    ) -> Floats:
        """Draws by rows: whole functions, or with `kind="observation"` noisy values of them."""
        means, covariance = self._checked_joint(X)
        root = semidefinite_root(covariance + self._noise_of(kind) * np.eye(len(means)))
        rng = generator(self.random_state if random_state is None else random_state)
        white = rng.standard_normal((whole_number("draws", draws), len(means)))
        return means + white @ root.T

    @by_partition
    def predict_interval(self, X: Any, level: float = 0.9, kind: str = "observation") -> Floats:
        """Rows by 2: the central interval of a new observation, or with `kind="mean"` its mean."""
        means, spreads = self.predict(X, return_std=True, kind=kind)
        reach = ndtri((1 + proportion("level", level)) / 2) * spreads
        return np.column_stack([means - reach, means + reach])
