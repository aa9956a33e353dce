"""The filter, one step at a time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.data.encoding import encode_sequences
from tunbridge.data.ragged import read_sequences
from tunbridge.data.table import Table
from tunbridge.hmm.bookkeeping import require_order_of_clocks
from tunbridge.hmm.chain import in_lanes
from tunbridge.hmm.components import SequenceFit
from tunbridge.hmm.forecast import Forecast
from tunbridge.hmm.passes import Forward, log_of
from tunbridge.hmm.trellis import impossible_step
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


@dataclass(eq=False)
class OnlineFilter:
    """Follows one sequence as it arrives. A step that is refused changes nothing."""

    fit: SequenceFit
    clocks: tuple[Hashable, ...]
    """The columns in which time may not go back."""
    predicted: Floats
    """The next step's state chances, as the forward pass holds them."""
    probabilities: Floats | None = None
    """Of the states at the latest step."""
    log_likelihood: float = 0.0
    n_steps: int = 0

    def __repr__(self) -> str:
        return f"OnlineFilter(after {self.n_steps} steps, probabilities={self.probabilities})"

    def validate(self) -> None:
        arrays = (a for a in (self.predicted, self.probabilities) if a is not None)
        if {array.shape for array in arrays} != {self.fit.components.chains[0].start.shape}:
            raise ValueError("its filter does not match its chain")

    def update(self, step: Any) -> Floats:
        """Take in one step: a value, a row, or None for a gap. Returns the state probabilities."""
        if step is None:
            return self._advance(Table.blank(self.fit.schema, 1))[0]
        if hasattr(step, "_asdict") and self.fit.schema.names:
            step = step._asdict()
        if isinstance(step, pd.Series):
            step = step.to_dict() if self.fit.schema.names else step.tolist()
        if isinstance(step, list | tuple):
            step = np.array([step], object if any(isinstance(c, str) for c in step) else None)
        elif isinstance(step, np.ndarray):
            step = np.atleast_2d(step)
        elif not hasattr(step, "columns"):
            step = [step]
        steps = self._encoded(step)
        if steps.n_rows != 1:
            raise InputError(f"update takes one step, not {steps.n_rows}. Use extend for several.")
        return self._advance(steps)[0]

    def extend(self, X: Any) -> Floats:
        """Take in several steps. Returns steps by states, as `HMM.filter` does."""
        return self._advance(self._encoded(X))

    def forecast(self, steps: int = 1) -> Forecast:
        model, first = self.fit.components, np.exp(log_of(self.predicted))
        return Forecast(first, steps, model.chains[0], model.emissions, self.fit.schema)

    def _encoded(self, X: Any) -> Table:
        schema = self.fit.schema
        ragged = read_sequences(X, lists="steps", width=schema.n_modelled)
        if ragged.n_rows != 1:
            raise InputError(f"A filter follows one sequence, and X has {ragged.n_rows}.")
        require_order_of_clocks(ragged, self.clocks)
        return encode_sequences(ragged, schema, "HMM").steps

    def _advance(self, steps: Table) -> Floats:
        [chain], emissions = self.fit.components.chains, self.fit.components.emissions
        filtered = np.empty((steps.n_rows, chain.size))
        entering, gained = in_lanes(self.predicted[None], 1.0), 0.0
        for rows in steps.spans(emissions.n_scores):
            block = steps.take(rows)
            ends = np.array([block.n_rows], np.int32)
            done = Forward.over(emissions.score(block), ends, chain, entering)
            gained += float((done.log_evidence + emissions.log_base(block)).sum())
            if not np.isfinite(gained):
                steps.require_finite()
                step = self.n_steps + rows.start + np.argmin(np.isfinite(done.log_evidence))
                raise InputError(impossible_step(f"step {step}"))
            filtered[rows], entering = done.filtered, done.leaving
        self.predicted = entering[0, : chain.size]
        self.probabilities = filtered[-1].copy() if steps.n_rows else self.probabilities
        self.log_likelihood += gained
        self.n_steps += steps.n_rows
        return filtered
