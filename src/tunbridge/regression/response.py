"""The left of a formula, as the numbers that a family takes."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from tunbridge.data.source import Coded, Source
from tunbridge.data.spelling import NO_VALUE, folded
from tunbridge.regression.columns import Columns, codes_in, labels_in, levels_of, selected
from tunbridge.regression.families import FAMILIES, Family
from tunbridge.regression.formula import Formula, as_terms, checked
from tunbridge.regression.matrices import Matrix
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Floats

_MOST_LABELS = 50
_SUCCESSES = ("1", "true", "yes", "y", "t")


@dataclass(frozen=True, eq=False)
class Expression:
    columns: Columns
    matrix: Matrix

    @classmethod
    def learn(cls, text: str, source: Source) -> Self:
        columns = Columns.learn(source, checked(as_terms(text))[1])
        matrix, values = Matrix.learn(as_terms(text), columns.frame(source), source.row_name)
        if values.shape[1] != 1 or text.strip("`") in columns.levels:
            raise InputError(
                f"{text} must be numbers. Labels need the family bernoulli, ordinal or categorical."
            )
        return cls(columns, matrix)

    def of(self, source: Source) -> Floats:
        return self.matrix.of(self.columns.frame(source), source.row_name)[:, 0]


def answered(formula: Formula, family: str, source: Source) -> Source:
    """The rows that have a response. The others say nothing of it."""
    own = selected(source, checked(as_terms(formula.response))[1])
    blank = np.zeros(source.n_rows, bool)
    gaps = {""} if FAMILIES[family].holds == "labels" else {"", *NO_VALUE}
    for cells in map(own.cells, range(own.width)):
        if isinstance(cells, Coded):
            blank |= cells.spread(
                np.array([folded(str(v)) in gaps for v in cells.values], bool), True
            )
        else:
            blank |= np.isnan(cells)
    if blank.all():
        raise InputError(f"No row has a value of {formula.response}.")
    if not blank.any():
        return source
    warn(DataNotice(f"Left out {blank.sum():,} of the rows, where {formula.response} is blank."))
    return source.take(np.flatnonzero(~blank))


@dataclass(frozen=True, eq=False)
class Response:
    name: str
    family_name: str
    values: Expression | None
    """None if the response is a column of labels."""
    labels: tuple[Any, ...]
    trials: Expression | None

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def suffixes(self) -> list[str]:
        """Of the names in each linear predictor. The first label is the others' baseline."""
        return (
            [f" → {label}" for label in self.labels[1:]]
            if self.family_name == "categorical"
            else [""]
        )

    @classmethod
    def learn(cls, formula: Formula, family: str, source: Source) -> Self:
        if (family == "binomial") != (formula.trials is not None):
            raise InputError(
                "Write the response as 'successes | trials(n)' for the family binomial, and "
                "for no other."
            )
        name, trials = formula.response, formula.trials and Expression.learn(formula.trials, source)
        is_column = checked(as_terms(name))[1] == [name.strip("`")]
        if FAMILIES[family].holds != "labels" or (family == "bernoulli" and not is_column):
            labels = (0, 1) if family == "bernoulli" else ()
            return cls(name, family, Expression.learn(name, source), labels, trials or None)
        name = name.strip("`")
        return cls(name, family, None, _labels(name, family, source), None)

    def trials_in(self, source: Source) -> Floats:
        if self.trials is None:
            return np.ones(source.n_rows)
        trials = self.trials.of(source)
        _require(
            source, trials, (trials >= 0) & (trials % 1 == 0), "Trials must be whole, 0 or more"
        )
        return trials

    def of(self, source: Source) -> Floats:
        if self.values is None:
            return codes_in(selected(source, [self.name]), 0, self.labels).astype(np.float64)
        y, holds = self.values.of(source), self.family.holds
        if holds == "positive numbers":
            _require(source, y, y > 0, f"{self.name} must be positive for the family gamma")
        elif holds != "numbers":
            rule = f"{self.name} must be a count for the family {self.family_name}"
            _require(source, y, (y >= 0) & (y % 1 == 0), rule)
        if self.family.link == "logit":
            _require(
                source, y, y <= self.trials_in(source), f"{self.name} cannot exceed its trials"
            )
        return y


def _require(source: Source, values: Floats, fine: Any, rule: str) -> None:
    if not fine.all():
        row = int(fine.argmin())
        raise InputError(f"{rule}; row {source.row_name(row)} has {values[row]:g}.")


def _labels(name: str, family: str, source: Source) -> tuple[Any, ...]:
    cells = labels_in(selected(source, [name]), 0)
    labels, most = levels_of(name, cells), 2 if family == "bernoulli" else _MOST_LABELS
    if family == "bernoulli" and set(labels) < {0, 1}:
        return (0, 1)
    if not 2 <= len(labels) <= most:
        wanted = "2" if most == 2 else f"from 2 to {most}"
        raise InputError(f"The family {family} takes {wanted} labels; {name} has {quoted(labels)}.")
    if family == "ordinal" and not cells.ordered:
        if not all(isinstance(label, Real) for label in labels):
            raise InputError(
                f"The order of {quoted(labels)} is not known. Make {name} an ordered categorical."
            )
        return tuple(sorted(labels))
    if family == "bernoulli":
        labels = tuple(sorted(labels, key=lambda label: folded(str(label)) in _SUCCESSES))
        if folded(str(labels[1])) not in _SUCCESSES:
            warn(DataNotice(f"The chance that is modelled is that {name} is {labels[1]!r}."))
    return labels
