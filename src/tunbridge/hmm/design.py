"""The settings that say what an HMM is, checked against each other and then against the columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tunbridge.data.encoding import encode, learn
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.ragged import Ragged
from tunbridge.data.schema import Schema
from tunbridge.data.sequences import Sequences
from tunbridge.data.source import Source
from tunbridge.data.table import Table
from tunbridge.densities.base import Density
from tunbridge.densities.given import Given
from tunbridge.dist.base import Distribution
from tunbridge.hmm.bookkeeping import bookkeeping_columns, require_time_order
from tunbridge.hmm.emissions import density_like, density_named, emission_prior, with_fixed
from tunbridge.hmm.known import read_states
from tunbridge.hmm.rules import CHAIN_PARTS, ChainRules
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.settings import one_of

_EMISSION_PARTS = ("emission", "loc", "scale")


class Design:
    """`settings` has the attributes that `HMM` takes as parameters."""

    def __init__(self, settings: Any) -> None:
        self._emission, self._prior = settings.emission, settings.prior
        self._columns, self.levels = settings.columns, _listed("levels", settings.levels)
        listed = [settings.fixed] if isinstance(settings.fixed, str) else settings.fixed
        parts = CHAIN_PARTS + _EMISSION_PARTS
        fixed = frozenset(one_of("fixed", name, parts) for name in _listed("fixed", listed) or ())
        names, start, transition = _aligned(
            _listed("states", settings.states), settings.start, settings.transition
        )
        rules = ChainRules.checked(settings.n_states, start, transition, fixed, self._prior)
        self.states = None if names is None else pd.Index(names).to_numpy()
        size = rules.size or (None if self.states is None else len(self.states))

        self.given = None
        if isinstance(self._emission, Distribution):
            self.given = Given(self._emission, size or (*self._emission.batch_shape, 1)[0])
            self.given, size = with_fixed(self.given, fixed), self.given.size
        elif held := fixed.intersection(_EMISSION_PARTS):
            raise InputError(f"fixed names {quoted(held)}, so give emission as a distribution.")
        elif self.levels is not None:
            raise InputError("levels names the outcomes of a Categorical given as the emission.")
        if self.states is not None and not len(set(self.states)) == len(self.states) == size:
            raise InputError(f"states must give a different name to each of the {size} states.")
        self.rules = replace(rules, size=size)

    def density(self, schema: Schema | None = None) -> Density:
        """What the emissions are learned as."""
        prior = emission_prior(self._prior, schema, declared=self.given is not None)
        if self.given is None:
            return density_named(self._emission, prior)
        return density_like(self.given, prior)

    def states_in(self, y: Any, X: Ragged) -> tuple[Any, Any]:
        """The states' names and those that are known. The names settle how many there are."""
        states, known = read_states(y, X, self.rules.size, self.states)
        if states is not None:
            self.rules = replace(self.rules, size=len(states))
        return states, known

    def encoded(self, X: Ragged) -> Sequences:
        """Sequences to learn from."""
        if X.steps.n_rows == 0:
            raise InputError("X has no steps.")
        if self.given is None:
            return Sequences(self._learned(X), X.bounds)
        require_time_order(X, ())
        return Sequences(self._as_given(self.given, X.steps), X.bounds)

    def _learned(self, X: Ragged) -> Table:
        general, chosen = self.density().column_kinds(), self._columns
        named = {
            name for kinds in (general, chosen) if isinstance(kinds, Mapping) for name in kinds
        }
        named |= set(range(X.steps.width) if isinstance(chosen, str) else ())
        aside = dict.fromkeys(bookkeeping_columns(X, named), "ignore")
        kinds = _overridden(_overridden(general, chosen, X.steps), aside, X.steps)
        table = learn(X.steps, kinds, float(X.steps.n_rows))
        words = next(iter(table.schema.levels.values()), ()) if X.steps.width == 1 else ()
        if len(words) == X.steps.n_rows > 1 and np.mean([len(str(word)) for word in words]) >= 8:
            warn(
                DataNotice(
                    "Each string is one step. For sequences of characters, pass list(s) for each."
                )
            )
        if not table.schema.parts:
            raise InputError("No column is left to model. Set a column's kind with columns=.")
        return table

    def _as_given(self, given: Given, steps: Source) -> Table:
        if self._columns is not None:
            raise InputError("A given distribution settles the columns' kinds: leave out columns.")
        if steps.width != given.width:
            raise InputError(f"X has {steps.width} columns, but the emission has {given.width}.")
        schema = given.schema(self.levels, steps.names)
        if not schema.levels:
            return encode(steps, schema, "HMM")
        table = learn(steps, None, 1.0, schema)
        found = {level for levels in table.schema.levels.values() for level in levels}
        if strangers := found - set(schema.levels[0]):
            raise InputError(
                f"X holds {quoted(sorted(strangers, key=str))}, but the emission's outcomes are "
                f"{quoted(schema.levels[0])}. Name them with levels=."
            )
        return table if table.schema.levels == schema.levels else encode(steps, schema, "HMM")


def _listed(setting: str, values: Any) -> list[Any] | None:
    if values is not None and not isinstance(values, Iterable):
        raise InputError(f"{setting} must be a list of names; got {values!r}.")
    return None if values is None else list(values)


def _aligned(names: list[Any] | None, *given: Any) -> tuple[Any, ...]:
    """Values that pandas labels go by their labels, which name the states unless `names` does."""
    aligned = []
    for values in given:
        labelled = isinstance(values, pd.Series | pd.DataFrame)
        if labelled and not isinstance(values.index, pd.RangeIndex):
            names = names or values.index.tolist()
            if any(sorted(axis, key=str) != sorted(names, key=str) for axis in values.axes):
                raise InputError(f"The labels of start and transition must be {quoted(names)}.")
            values = values.loc[names] if values.ndim == 1 else values.loc[names, names]
        aligned.append(values)
    return names, *aligned


def _overridden(kinds: ColumnKinds, chosen: ColumnKinds, steps: Source) -> ColumnKinds:
    if not isinstance(chosen, Mapping) or not chosen:
        return chosen or kinds
    if isinstance(kinds, str):
        kinds = dict.fromkeys(map(steps.name, range(steps.width)), kinds)
    return {**(kinds or {}), **chosen}
