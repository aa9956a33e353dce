"""`GPClassifier`."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, softmax
from sklearn.utils.validation import check_is_fitted

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.scoring import Classifier
from tunbridge.data.source import read
from tunbridge.data.target import read_classes, require_one_order
from tunbridge.ep.propagation import Sites, of_functions, propagate
from tunbridge.ep.tilts import probit
from tunbridge.gp.base import Process
from tunbridge.gp.climbing import Fitted
from tunbridge.gp.conditional import Conditional
from tunbridge.gp.inputs import Inputs
from tunbridge.gp.kernels import Kernel
from tunbridge.gp.observations import Observations
from tunbridge.runtime.errors import FitWarning, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed
from tunbridge.runtime.threads import blas_for

MOST_ROWS = 5000
_FIRST_VARIANCE, _LEAST_PRECISION = 4.0, 1e-12
_DAMPING, _MOST_SWEEPS, _ROUGH, _FINE = 0.2, 200, 1e-2, 1e-6


class _Propagator:
    """EP's sites are the observations of a regression. A run starts from the last on its rows."""

    def __init__(self) -> None:
        self._last: dict[bytes, Sites] = {}
        self.converged = True

    def __call__(
        self, kernel: Kernel, mean: float, noise: float, seen: Observations, tol: float = _ROUGH
    ) -> Fitted:
        key, count = seen.X.tobytes(), len(seen.y)
        marginals = of_functions(kernel.between(seen.X, seen.X) + 1e-10 * np.eye(count))
        tilt, start = partial(probit, positive=seen.y > 0), self._last.get(key, Sites.flat(count))
        sites = self._last[key] = propagate(marginals, tilt, start, _DAMPING, _MOST_SWEEPS, tol)
        self.converged, noises = sites.converged, 1 / sites.precisions.clip(_LEAST_PRECISION)
        stand_ins = replace(seen, y=sites.shifts * noises, noises=noises)
        return sites.log_evidence, Conditional(kernel, 0.0, 0.0, stand_ins)


class GPClassifier(Classifier, Process):
    """Gaussian process classification with a probit link, by expectation propagation.

    With more than two classes, each is told from the rest by a process of its own.

    Parameters
    ----------
    kernel, optimize, prior, columns, random_state, progress
        As for `GPRegressor`.
    """

    classes_: NDArray[Any]
    processes_: tuple[Conditional, ...]

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        optimize: bool = True,
        prior: str | None = "auto",
        columns: ColumnKinds = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.kernel = kernel
        self.optimize = optimize
        self.prior = prior
        self.columns = columns
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        source = read(X)
        if source.n_rows > MOST_ROWS:
            raise InputError(
                f"GPClassifier is limited to {MOST_ROWS:,} rows; got {source.n_rows:,}. "
                "Use a sample of them, tb.ProbitRegression or tb.BayesClassifier."
            )
        require_one_order(source, y=y)
        inputs, rows = Inputs.learn(source, self.columns)
        classes, labels = read_classes(y, len(rows))
        if len(classes) < 2:
            raise InputError(f"y has only one class, {quoted(classes.tolist())}.")
        asked = range(len(classes)) if len(classes) > 2 else [1]
        each = (Observations(rows, 2.0 * (labels == k) - 1, np.zeros(len(rows))) for k in asked)
        evidences, self.processes_ = zip(*(self._one(inputs, seen) for seen in each), strict=True)
        self.inputs_, self.classes_, self.log_evidence_ = inputs, classes, sum(evidences)
        return self

    def _one(self, inputs: Inputs, seen: Observations) -> Fitted:
        propagator = _Propagator()
        kernel, _ = self._learned(
            inputs, seen, (0.0, 0.0, _FIRST_VARIANCE), lambda _: [seen], propagator
        )
        with blas_for(seen.size):
            found = propagator(kernel, 0.0, 0.0, seen, _FINE)
        if not propagator.converged:
            warn(FitWarning("EP had not settled. Give the kernel a smaller, fixed variance."))
        return found

    @property
    def kernel_(self) -> Any:
        """The learned kernel or, with more than two classes, a list of them."""
        check_is_fitted(self)
        kernels = [process.kernel for process in self.processes_]
        return kernels if len(kernels) > 1 else kernels[0]

    def predict_latent(self, X: Any) -> tuple[Floats, Floats]:
        """The means and variances of the hidden function: by row, or rows by classes."""
        rows = self._rows(X)
        means, variances = np.stack([process.moments(rows) for process in self.processes_], axis=-1)
        return (means, variances) if len(self.processes_) > 1 else (means[:, 0], variances[:, 0])

    def predict_proba(self, X: Any) -> Floats:
        means, variances = self.predict_latent(X)
        z = means / np.sqrt(1 + variances)
        return softmax(log_ndtr(z if z.ndim > 1 else np.column_stack([-z, z])), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]
