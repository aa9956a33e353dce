"""What a model knows about its columns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunbridge.runtime.kernel import Ints


class Kind(IntEnum):
    """How a column is modelled. Saved files hold these numbers, so they never change."""

    GAUSSIAN = 0
    LOGNORMAL = 1
    DATE = 2
    CATEGORICAL = 3
    BERNOULLI = 4
    POISSON = 5
    MULTINOMIAL = 6
    TEXT = 7
    IGNORE = 8
    IDENTIFIER = 9


class Form(Enum):
    """How columns are held for a model. All columns of one form share an array, except text."""

    REALS = (Kind.GAUSSIAN, Kind.LOGNORMAL, Kind.DATE)  # float64, logged where log-normal
    CODES = (Kind.CATEGORICAL, Kind.BERNOULLI)  # levels numbered from 1; 0 is missing
    TALLIES = (Kind.POISSON,)  # float64
    COUNTS = (Kind.MULTINOMIAL,)  # float64, dense or sparse
    WORDS = (Kind.TEXT,)  # sparse counts of one column's words


class Part(NamedTuple):
    """The columns that share one array."""

    form: Form
    columns: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Schema:
    """The names, kinds and levels of a table's columns. Dictionaries go by column position."""

    names: tuple[Hashable, ...] | None
    kinds: NDArray[np.int8]
    sparse: bool = False
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    """The sorted labels of a coded column, or the words of a text column."""
    date_orders: dict[int, str] = field(default_factory=dict)
    """Whether a column's written dates had the "day" or the "month" first."""
    few_values: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """The values of inferred columns that have shown at most two, so more rows may change them."""
    empty: tuple[int, ...] = ()
    """The numeric columns in which no value has been seen."""
    weight: float = 0.0
    """The total weight of the rows that the kinds rest on."""

    @property
    def width(self) -> int:
        return len(self.kinds)

    @property
    def feature_names(self) -> NDArray[np.object_]:
        """For scikit-learn, which expects no such attribute where there were no names."""
        if self.names is None:
            raise AttributeError("The columns had no names.")
        return np.array(self.names, dtype=object)

    def name(self, column: int) -> Hashable:
        return int(column) if self.names is None else self.names[column]

    def is_unused(self, column: int) -> bool:
        constant = column in self.few_values and len(self.few_values[column]) < 2
        return (
            constant or column in self.empty or self.kinds[column] in (Kind.IGNORE, Kind.IDENTIFIER)
        )

    def columns_of(self, *kinds: Kind) -> NDArray[np.intp]:
        wanted = np.zeros(len(Kind), bool)
        wanted[list(kinds)] = True
        return wanted[self.kinds].nonzero()[0]

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        shared = [Part(f, self.columns_of(*f.value)) for f in Form if f is not Form.WORDS]
        texts = [Part(Form.WORDS, np.array([j])) for j in self.columns_of(Kind.TEXT)]
        return tuple(part for part in shared + texts if len(part.columns))

    @property
    def modelled_columns(self) -> list[int]:
        """The columns that some part holds, in the parts' order."""
        return [j for part in self.parts for j in part.columns.tolist()]

    @cached_property
    def n_modelled(self) -> int:
        return sum(len(part.columns) for part in self.parts)

    @cached_property
    def plain(self) -> bool:
        """Whether every column is a number to be used as it stands."""
        return not self.kinds.any()

    @cached_property
    def level_starts(self) -> Ints:
        """Where each coded column begins when all their levels are laid end to end."""
        sizes = [len(self.levels[j]) for j in self.columns_of(*Form.CODES.value).tolist()]
        return np.cumsum([0, *sizes], dtype=np.int32)

    @cached_property
    def lookups(self) -> dict[Hashable, Any]:
        """Tables that encoding derives from the levels, kept for the next call."""
        return {}

    def describe(self) -> dict[Hashable, str]:
        words = [kind.name.lower() for kind in Kind]
        shown = [words[kind] for kind in self.kinds.tolist()]
        for column, values in self.few_values.items():
            if len(values) < 2:
                shown[column] = "constant"
        return dict(zip(self.names or range(self.width), shown, strict=True))
