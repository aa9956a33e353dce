"""The contract between structures (mixtures, classifiers) and the densities inside them.

A structure asks `Components` for a components-by-rows block of log scores and hands the `Family`
a membership in return. It never knows what the components are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.schema import Schema
from tunbridge.data.table import Table
from tunbridge.densities.training import Training
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Labels, Membership
from tunbridge.dist.statistics import Moments
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.threads import for_each

ALL = slice(None)


class CannotDraw(InputError):
    """The densities score rows, but have no way to make them."""


class Components(ABC):
    """Fitted densities over the same columns, scored together. Immutable."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @property
    def n_scores(self) -> int:
        """How many scores a row takes, counting the components inside these."""
        return self.size

    @property
    def scored_together(self) -> bool:
        """Whether scoring all the components costs no more than scoring one."""
        return False

    @property
    def singular(self) -> bool:
        """Whether a maximum-likelihood spread was zero, and had to be raised."""
        return False

    @property
    def sums_out_missing(self) -> bool:
        """Whether rows with missing cells can be scored, as evidence and marginals need."""
        return True

    @property
    def innermost(self) -> "Components":
        """The components that have none inside them."""
        return self

    def marginals(self, schema: Schema) -> dict[Hashable, Distribution]:
        """The distribution of each column that has one, batched over the components."""
        return {}

    def joint(self, schema: Schema) -> Distribution | Mapping[Hashable, Distribution]:
        """The distribution of a row, batched over the components; or else `marginals`."""
        return self.marginals(schema)

    @abstractmethod
    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        """Log densities, components by rows, less `log_base`. The array is the caller's own."""

    def log_base(self, block: Table) -> Floats | float:
        """The part of each row's log density that all components share."""
        return 0.0

    def score_columns(self, block: Table, which: Ints) -> Floats | None:
        """Rows by columns, the terms of component `which[row]`'s score, if it is such a sum."""
        return None

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        """With the components at `places` as they were in `old`, as far as that can be."""
        return self

    @abstractmethod
    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        """One row from each of the components listed in `which`."""

    def map_scores(
        self, table: Table, finish: Callable[[Floats, slice], NDArray[Any]], base: bool = False
    ) -> NDArray[Any]:
        """Score each block, and join what `finish(scores, rows)` returns for its rows."""

        def block_result(rows: slice) -> NDArray[Any]:
            block = table.take(rows)
            scores = self.score(block)
            if base:
                scores += self.log_base(block)
            return finish(scores, rows)

        blocks = table.spans(self.n_scores)
        if len(blocks) == 1:
            return np.ascontiguousarray(block_result(blocks[0]))
        like = block_result(slice(0, 0))
        joined = np.empty((table.n_rows, *like.shape[1:]), like.dtype)
        for_each(lambda rows: joined.__setitem__(rows, block_result(rows)), blocks)
        return joined


class Family(ABC):
    """How components of one sort are learned. Immutable."""

    @abstractmethod
    def summarise(self, block: Table, members: Membership, current: Any) -> Any:
        """The block's statistics. `current` components, if any, fill in what is not observed."""

    @abstractmethod
    def estimate(self, statistics: Any) -> Components: ...

    @abstractmethod
    def start(self, training: Training, rng: np.random.Generator) -> Any:
        """Statistics from which to estimate the first components."""

    def needs_em(self, training: Training) -> bool:
        """Whether `start` falls short of the answer although every row's group is known."""
        return False

    def guarded(self, sample: Training) -> Self:
        """This family, protected from collapse for use where rows' components are hidden."""
        return self

    @abstractmethod
    def carried(self, statistics: Any, old: Schema, new: Schema) -> tuple["Family", Any]:
        """The family and statistics under a schema that more rows have extended."""

    def regrouped(self, statistics: Any, places: Ints, size: int) -> Any:
        """Statistics for `size` components, the present ones at `places` and the rest empty."""
        return statistics.map(lambda array: placed(array, places, size))

    def taken(self, statistics: Any, which: Ints) -> Any:
        """The statistics of some components."""
        return statistics.map(lambda array: array[which])

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, Any]:
        """The family and statistics that the rows would give with `shift` added to the numbers."""
        raise InputError("Only Tunbridge's densities of tables can be adapted.")

    @property
    def edges(self) -> Floats | None:
        """Of the numeric columns' bins, if they are histograms."""
        return None

    def moments(self, statistics: Any) -> Moments | None:
        """Those of the numeric columns, by innermost component, if the statistics hold them."""
        return None


def placed(array: NDArray[Any], places: NDArray[Any], size: int) -> NDArray[Any]:
    spread = np.zeros((size, *array.shape[1:]), array.dtype)
    spread[places] = array
    return spread


def _outline(value: Any) -> Any:
    """Everything about nested arrays except their floating-point contents."""
    if is_dataclass(value):
        return type(value), _outline(tuple(getattr(value, field.name) for field in fields(value)))
    if isinstance(value, tuple):
        return [_outline(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, None if value.dtype.kind == "f" else value.tolist()
    return None if isinstance(value, bool) else value


@dataclass(frozen=True, eq=False)
class Fit:
    """One density for each group of rows, with the statistics that let learning go on."""

    schema: Schema
    family: Family
    statistics: Any
    components: Components
    n_iter: int = 1
    converged: bool = True
    trials: tuple[tuple[str, int, float], ...] = ()
    """Of a mixture whose size or shape was chosen: each shape and size tried, and its criterion."""

    @classmethod
    def of(cls, schema: Schema, family: Family, statistics: Any) -> Self:
        return cls(schema, family, statistics, family.estimate(statistics))

    def validate(self) -> None:
        """Kernels check no bounds, so a loaded fit must have the shapes that its family makes."""
        estimate = self.family.estimate(self.statistics)
        nobody = Labels(np.zeros(0, np.int32), np.zeros(0), estimate.size)
        empty = self.family.summarise(Table.blank(self.schema, 0), nobody, estimate)
        if _outline((empty, estimate)) != _outline((self.statistics, self.components)):
            raise ValueError("its arrays do not fit together")

    def summary_of(self, training: Training) -> Any:
        """The statistics of rows whose groups are known."""
        return training.summarise(
            lambda block, members: self.family.summarise(block, members, self.components)
        )

    def spliced(self, added: Self | None, order: Ints) -> "Fit":
        """The groups `order` among these and then the `added` ones, which share their family."""
        schema = (added or self).schema
        family, statistics = self.family.carried(self.statistics, self.schema, schema)
        if added is not None:
            statistics = statistics.concatenate([statistics, added.statistics])
        statistics = family.taken(statistics, order)
        kept = np.flatnonzero(order < self.components.size).astype(np.int32)
        components = family.estimate(statistics).keeping(self.components, kept, order[kept])
        return Fit(schema, family, statistics, components)

    def updated(self, training: Training, places: Ints) -> "Fit":
        """Learn from more rows. The present groups stand at `places` among the new ones."""
        schema = training.table.schema
        family, statistics = self.family.carried(self.statistics, self.schema, schema)
        statistics = family.regrouped(statistics, places, training.n_groups)
        current = family.estimate(statistics)
        more = training.summarise(lambda block, members: family.summarise(block, members, current))
        training.table.require_finite()
        return Fit.of(schema, family, statistics.merge(more))
