"""What a `BetaLogistic` has learned, and the learning of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Form
from tunbridge.data.source import Source
from tunbridge.data.table import Table
from tunbridge.predictors.terms import Terms, learned_table
from tunbridge.runtime.errors import DataNotice, FitWarning, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel
from tunbridge.survival.boosting import boost
from tunbridge.survival.geometric import MOST_LOG
from tunbridge.survival.hazards import Hazards
from tunbridge.survival.lifetimes import Lifetimes
from tunbridge.survival.linear import blocks_of, find_mode
from tunbridge.survival.trees import Forest

_LEAKING, _ROWS_FOR_LEAKS = 0.85, 2000


@dataclass(frozen=True, eq=False)
class RetentionFit:
    terms: Terms
    coefficients: Floats
    covariance: Floats
    gram: Floats
    converged: bool
    counts_from_zero: bool
    """Whether an event's duration was the number of periods completed before it."""
    forest: Forest | None
    hazards: Hazards
    leaks: tuple[Hashable, ...]
    """The columns that seem to give the duration away."""

    @property
    def doubts(self) -> list[str]:
        leaking = (
            f"{quoted(self.leaks)} follows the duration so closely that it may have been measured "
            "at the end, like a running total. If so, ignore it: predictors must be known from the "
            "start."
        )
        stopped = "The fit did not converge. Use a stronger prior, or fewer columns."
        found = [leaking if self.leaks else None, None if self.converged else stopped]
        return [doubt for doubt in (*found, self.hazards.disagreement) if doubt]

    def validate(self) -> None:
        size = len(self.terms.centres)
        shapes = self.coefficients.shape, self.covariance.shape, self.gram.shape
        if shapes != ((size, 2), (2 * size, 2 * size), (size, size)):
            raise ValueError("its coefficients do not fit its terms")
        if self.forest is not None:
            self.forest.require_fit(self.terms.schema.n_modelled)

    def _by_block(self, table: Table, use: Callable[[Floats], Floats]) -> Floats:
        blocks = blocks_of(self.terms, table.n_rows)
        return np.vstack(in_parallel(lambda rows: use(self.terms.matrix(table, rows)), blocks))

    def _features(self, matrix: Floats) -> Floats:
        """Trees split a column of labels in the order of their linear effects."""
        return self.terms.by_column(matrix, self.coefficients @ [1, -1])

    def logs(self, table: Table) -> Floats:
        """Rows by a and b."""

        def of_block(matrix: Floats) -> Floats:
            logs = matrix @ self.coefficients
            if self.forest is not None:
                self.forest.add_to(logs, self._features(matrix))
            # Far outside the data, the odds are kept and only the sameness is cut short.
            logs -= np.maximum(logs.max(axis=1, keepdims=True) - MOST_LOG, 0)
            logs -= np.minimum(logs.max(axis=1, keepdims=True) + MOST_LOG / 2, 0)
            return np.maximum(logs, -MOST_LOG)

        return self._by_block(table, of_block)

    @classmethod
    def learn(
        cls,
        source: Source,
        lifetimes: Lifetimes,
        columns: ColumnKinds,
        strength: float,
        boosting_seed: int | None,
        step_done: Callable[[], None],
    ) -> Self:
        if from_zero := lifetimes.count_from_zero:
            warn(
                DataNotice(
                    "Many events have duration 0, so durations are taken as periods completed: "
                    "each event falls in the period after."
                )
            )
        lifetimes = lifetimes.from_one(from_zero)
        if not (telling := (lifetimes.durations > 0) & (lifetimes.weights > 0)).all():
            source, lifetimes = source.take(telling.nonzero()[0]), lifetimes.take(telling)
        if not lifetimes.events.any():
            raise InputError("No row has an event, so there is nothing to learn from.")
        table = learned_table(source, columns, float(lifetimes.weights.sum()))
        terms = Terms.of(table, lifetimes.weights)
        mode = find_mode(terms, table, lifetimes, strength, step_done)
        fit = cls(
            terms, *mode, from_zero, None, Hazards(*np.zeros((3, 0))), _leaks(table, lifetimes)
        )
        if boosting_seed is not None and terms.schema.n_modelled:
            features = fit._by_block(table, fit._features)
            forest = boost(features, fit.logs(table), lifetimes, boosting_seed, step_done)
            fit = replace(fit, forest=forest)
        fit = replace(fit, hazards=Hazards.of(fit.logs(table), lifetimes))
        for doubt in fit.doubts:
            warn(FitWarning(doubt))
        return fit


def _leaks(table: Table, lifetimes: Lifetimes) -> tuple[Hashable, ...]:
    """The numeric columns whose ranks follow those of the events' times."""
    rows = lifetimes.events.nonzero()[0]
    rows, numbers = rows[:: 1 + len(rows) // _ROWS_FOR_LEAKS], table.part(Form.REALS)
    if numbers is None or len(rows) < 50:
        return ()
    ranks = pd.DataFrame(numbers[rows]).rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        closeness = ranks.corrwith(pd.Series(lifetimes.durations[rows]).rank()).abs()
    return tuple(map(table.schema.name, table.schema.parts[0].columns[closeness > _LEAKING]))
