"""`GPRegressor`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tunbridge.data.encoding import aligned
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.numbers import numbers_of
from tunbridge.data.source import read
from tunbridge.data.target import require_one_order
from tunbridge.gp.base import ProcessRegressor
from tunbridge.gp.conditional import Conditional
from tunbridge.gp.inputs import Inputs
from tunbridge.gp.kernels import Kernel
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed

MOST_EXACT_ROWS, MOST_CELLS_WITH_GRADIENTS = 15_000, 4000


class GPRegressor(ProcessRegressor):
    """Exact Gaussian process regression, in any units.

    Parameters
    ----------
    kernel
        One of `tb.kernels`, or a sum or product of them. Parameters that are set are starting
        values. `None` is `Matern()`, with a length scale for each column.
    noise
        The variance of an observation about the function, or `"auto"` to learn it.
    mean
        The function's prior mean, or `"auto"` for the mean of `y`.
    optimize
        Whether to learn the kernel and the noise. Otherwise they keep their starting values.
    prior
        `"auto"` holds each parameter within a factor of about 20 of its start, unless the data
        say otherwise. `None` maximises the evidence alone.
    columns
        Column kinds, as for `Independent`.
    random_state
        Seeds the samples on which learning starts, and draws. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long fit.
    """

    process_: Conditional

    def __init__(
        self,
        kernel: Kernel | None = None,
        noise: float | str = "auto",
        mean: float | str = "auto",
        *,
        optimize: bool = True,
        prior: str | None = "auto",
        columns: ColumnKinds = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.optimize = optimize
        self.prior = prior
        self.columns = columns
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, noise: Any = None, gradients: Any = None) -> Self:
        """`noise` is each row's known variance, beyond the shared one. `gradients` are observed
        derivatives, rows by columns, with NaN for those that were not."""
        source = read(X)
        if source.n_rows > MOST_EXACT_ROWS:
            raise InputError(
                f"An exact Gaussian process is limited to {MOST_EXACT_ROWS:,} rows, since its time "
                f"grows with their cube; got {source.n_rows:,}. Use tb.CommitteeMachine."
            )
        require_one_order(source, y=y, noise=noise, gradients=gradients)
        inputs, rows = Inputs.learn(source, self.columns)
        seen = self._observed(rows, y, noise)
        if gradients is not None:
            seen = replace(seen, gradients=_checked_gradients(gradients, inputs, len(rows)))
        scales = self._scales(seen)
        kernel, shared_noise = self._learned(inputs, seen, scales, lambda _: [seen])
        process = Conditional(kernel, scales[0], shared_noise, seen)
        self.log_evidence_, self.inputs_, self.process_ = process.log_evidence, inputs, process
        self.kernel_, self.noise_ = kernel, shared_noise
        return self

    def _means(self, rows: Floats) -> Floats:
        return self.process_.means(rows)

    def _moments(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.process_.moments(rows)

    def predict_gradient(self, X: Any) -> Floats:
        """Rows by columns: the slope of the mean. Every column must be a number."""
        rows = self._rows(X)
        _require_numbers(self.inputs_)
        return self.process_.gradients(rows)

    def _joint(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.process_.joint(rows)


def _require_numbers(inputs: Inputs) -> None:
    if not inputs.terms.schema.plain:
        raise InputError("Gradients need every column to be a plain number.")


def _checked_gradients(gradients: Any, inputs: Inputs, n_rows: int) -> Floats:
    _require_numbers(inputs)
    shape, source = (n_rows, inputs.terms.schema.width), gradients
    if np.ndim(gradients) == 1 and shape[1] == 1:
        source = np.reshape(np.asarray(gradients), (-1, 1))
    found = numbers_of(aligned(read(source), inputs.terms.schema, "gradients"))
    if found.shape != shape or np.isinf(found).any():
        raise InputError(f"gradients must be finite or NaN, with the shape {shape} of X.")
    if found.size > MOST_CELLS_WITH_GRADIENTS:
        raise InputError(
            f"With gradients, rows times columns are limited to {MOST_CELLS_WITH_GRADIENTS:,}."
        )
    return found.copy()
