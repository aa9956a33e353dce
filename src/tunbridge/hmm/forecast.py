"""What a model expects of the coming steps."""

from collections.abc import Callable, Hashable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.densities.family import Components
from tunbridge.densities.given import Given
from tunbridge.dist.base import Distribution
from tunbridge.hmm.chain import Chain
from tunbridge.hmm.predictive import ByState
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import proportion, whole_number

MOST_FORECAST_CELLS = 2**26
_DRAWS = 20_000  # for each state, where a column has no closed form


class Forecast:
    """The next steps, one a row. `states` is steps by states.

    `mean`, `quantile` and `interval` cover the columns in `numeric_columns`. One column gives a
    vector; several give a pandas frame if they have names, and otherwise an array. After several
    sequences, each array has a first axis for them, and each frame a first level in its index.
    """

    def __init__(
        self, first: Floats, steps: int, chain: Chain, emissions: Components, schema: Schema
    ) -> None:
        """`first` holds the state chances of the first step, for one sequence or for each."""
        if whole_number("steps", steps) * first.size > MOST_FORECAST_CELLS:
            raise InputError(
                f"A forecast is limited to {MOST_FORECAST_CELLS:,} state probabilities."
            )
        self.states = np.empty((*first.shape[:-1], steps, chain.size))
        self.states[..., 0, :] = first
        for step in range(1, steps):
            self.states[..., step, :] = self.states[..., step - 1, :] @ chain.transition
        self.states /= self.states.sum(axis=-1, keepdims=True)
        self._rows = self.states.reshape(-1, chain.size)
        self._emissions, self._schema = emissions, schema

    def __repr__(self) -> str:
        return "Forecast({} steps, {} states)".format(*self.states.shape[-2:])

    @property
    def numeric_columns(self) -> list[Hashable]:
        return list(self._numeric)

    @property
    def mean(self) -> Any:
        return self._by_column(lambda column: column.mean(self._rows))

    def quantile(self, q: float) -> Any:
        """The least value that a step stays at or below with probability `q`."""
        proportion("q", q)
        return self._by_column(lambda column: column.quantile(self._rows, q))

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """The lower and upper ends of each step's central interval."""
        proportion("level", level)
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def probabilities(self, column: Hashable = None) -> pd.DataFrame:
        """Steps by labels, for a categorical column. With just one, it need not be named."""
        schema = self._schema
        coded = {schema.name(j): j for j in schema.columns_of(*Form.CODES.value).tolist()}
        column = next(iter(coded)) if column is None and len(coded) == 1 else column
        if column not in list(coded):
            raise InputError(f"Name a categorical column; the model has {quoted(coded) or 'none'}.")
        labels = list(schema.levels[coded[column]])
        return pd.DataFrame(self._rows @ self._chances(coded[column]), self._index, labels)

    @property
    def _index(self) -> pd.Index:
        *several, n_steps, _ = self.states.shape
        steps = pd.RangeIndex(1, n_steps + 1, name="step")
        if not several:
            return steps
        return pd.MultiIndex.from_product([range(*several), steps], names=["sequence", "step"])

    def _by_column(self, summary: Callable[[ByState], Floats]) -> Any:
        if not self._numeric:
            raise InputError("No column holds numbers. See states and probabilities().")
        found = np.column_stack([summary(column) for column in self._numeric.values()])
        if len(self._numeric) == 1:
            return found.reshape(self.states.shape[:-1])
        if self._schema.names is None:
            return found.reshape(*self.states.shape[:-1], len(self._numeric))
        return pd.DataFrame(found, self._index, self.numeric_columns)

    @cached_property
    def _numeric(self) -> dict[Hashable, ByState]:
        schema, found = self._schema, {}
        for j in schema.columns_of(*Form.REALS.value, *Form.TALLIES.value, *Form.CODES.value):
            name, labels = schema.name(j), schema.levels.get(j)
            if labels is None and j not in schema.empty:
                found[name] = self._of_numbers(j)
            elif labels and all(isinstance(label, Real) for label in labels):
                found[name] = ByState.of_labels(np.array(labels, np.float64), self._chances(j))
        return found

    @cached_property
    def _marginals(self) -> dict[Hashable, Distribution]:
        return self._emissions.marginals(self._schema)

    def _chances(self, column: int) -> Floats:
        """States by labels."""
        places = np.arange(len(self._schema.levels[column]))
        return np.exp(self._marginals[self._schema.name(column)].log_prob(places[:, None])).T

    def _of_numbers(self, column: int) -> ByState:
        """In closed form, unless the marginal is over bins or logarithms, or there is none."""
        marginal, kind = self._marginals.get(self._schema.name(column)), self._schema.kinds[column]
        if marginal is not None:
            binned = marginal.support.discrete and kind in Form.REALS.value
            logged = kind == Kind.LOGNORMAL and np.any(marginal.support.contains(np.array(-1.0)))
            if isinstance(self._emissions, Given) or not (binned or logged):
                return ByState.of_distribution(marginal)
        draws = self._draws[:, self._schema.parts[0].columns.tolist().index(column)]
        return ByState.of_draws(
            (np.exp(draws) if kind == Kind.LOGNORMAL else draws).reshape(-1, _DRAWS)
        )

    @cached_property
    def _draws(self) -> Floats:
        states = np.arange(self._emissions.size, dtype=np.int32).repeat(_DRAWS)
        return self._emissions.sample(self._schema, states, np.random.default_rng(0)).parts[0]
