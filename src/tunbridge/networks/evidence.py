"""What is seen, and what is set from outside, in one case or in a batch of rows."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from tunbridge.networks.factors import Variables
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats


@dataclass
class Evidence:
    """In a batch, each value and each likelihood has a last axis for the rows."""

    values: dict[int, Any] = field(default_factory=dict)
    """The places of states, and the values of continuous variables."""
    likelihoods: dict[int, Floats] = field(default_factory=dict)
    cut: frozenset[int] = frozenset()
    """The variables that no longer listen to their parents."""

    @classmethod
    def read(cls, variables: Variables, evidence: Any, do: Any = None) -> Self:
        """A state or a number is certain. Numbers by state are a likelihood or, under `do`, the
        chances with which a state is set. None and NaN say nothing."""
        found, set_from_outside = cls(), _items("do", do)
        for name, value in set_from_outside:
            found._add(variables, variables.number(name), value)
        for variable, chances in found.likelihoods.items():
            found.likelihoods[variable] = chances / chances.sum()
        found.cut = frozenset({*found.values, *found.likelihoods})
        for name, value in _items("evidence", evidence):
            variable = variables.number(name)
            if variable in found.cut:
                found._see_after_setting(variables, variable, value)
            else:
                found._add(variables, variable, value)
        return found

    def _add(self, variables: Variables, variable: int, value: Any) -> None:
        states, name = variables.states[variable], variables.names[variable]
        if isinstance(value, Mapping | pd.Series | list | np.ndarray) and states:
            self.likelihoods[variable] = _likelihood(variables, variable, value)
        elif not isinstance(value, str) and pd.isna(value) is True:
            return
        elif states:
            self.values[variable] = variables.place(variable, value)
        elif isinstance(value, datetime.date | np.datetime64):
            self.values[variable] = pd.Timestamp(value).timestamp()
        elif isinstance(value, datetime.timedelta | np.timedelta64):
            self.values[variable] = pd.Timedelta(value).total_seconds()
        elif isinstance(value, Real | Decimal) and abs(float(value)) < 1e150:
            self.values[variable] = float(value)
        else:
            raise InputError(f"{name!r} is continuous, and needs a finite number; got {value!r}.")

    def _see_after_setting(self, variables: Variables, variable: int, value: Any) -> None:
        seen, size = type(self)(), len(variables.states[variable])
        seen._add(variables, variable, value)
        if size:
            both = self.likelihood(variable, size) * seen.likelihood(variable, size)
            self.values.pop(variable, None)
            self.likelihoods[variable] = both
        elif seen.values.get(variable, self.values[variable]) != self.values[variable]:
            raise impossible()

    def likelihood(self, variable: int, size: int) -> Floats:
        """For one case: of each state, whether the evidence is certain, soft or absent."""
        if variable not in self.values:
            return self.likelihoods.get(variable, np.ones(size))
        certain = np.zeros(size)
        certain[self.values[variable]] = 1.0
        return certain

    @property
    def variables(self) -> set[int]:
        return {*self.values, *self.likelihoods}


def impossible(what: str = "The evidence") -> InputError:
    return InputError(f"{what} has probability 0, so nothing can be inferred from it.")


def _items(what: str, given: Any) -> Any:
    if given is None:
        return ()
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"{what} must be a dictionary from variable to state; got {given!r:.60}.")
    return given.items()


def _likelihood(variables: Variables, variable: int, value: Any) -> Floats:
    name, size = variables.names[variable], len(variables.states[variable])
    if isinstance(value, Mapping | pd.Series):
        by_place = {variables.place(variable, state): number for state, number in value.items()}
        value = [by_place.get(place, 0.0) for place in range(size)]
    numbers = np.asarray(value)
    fits = numbers.shape == (size,) and numbers.dtype.kind in "fiub"
    if not (fits and np.isfinite(numbers).all() and numbers.min() >= 0 and numbers.any()):
        raise InputError(
            f"Soft evidence on {name!r} needs a number for each of its {size} states, "
            f"none negative and not all 0; got {value!r:.60}."
        )
    return numbers.astype(np.float64)
