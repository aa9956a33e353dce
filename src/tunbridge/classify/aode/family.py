"""The estimators as class densities. Counts and text stay independent of the other columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.classify.aode.kernels import count_children
from tunbridge.classify.aode.layout import Layout
from tunbridge.classify.aode.lookup import Lookup
from tunbridge.classify.aode.tables import Implications, Smoothing, Tables
from tunbridge.data.schema import Form, Kind, Schema
from tunbridge.data.table import Table
from tunbridge.densities.factors.base import Rules, mark_infinite
from tunbridge.densities.factors.bins import Bins
from tunbridge.densities.family import ALL, Components, Family
from tunbridge.densities.product import ProductFamily, Products, ProductStatistics
from tunbridge.densities.training import Training
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.membership import Membership
from tunbridge.dist.statistics import Counts
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

MOST_COUNTS = 2**26
_LINKED = (*Form.REALS.value, *Form.CODES.value)


@dataclass(frozen=True, eq=False)
class DependenceFamily(Family):
    """Its statistics have the counts as their first part. `rules.edges` cuts numeric columns."""

    schema: Schema
    rules: Rules
    order: int
    m: float
    weighting: str
    subsumption: float | None
    unit: float
    """The weight of one row."""

    @cached_property
    def bins(self) -> Bins:
        return Bins(np.zeros((0, 2)) if self.rules.edges is None else self.rules.edges)

    @cached_property
    def linked(self) -> list[int]:
        """The columns that depend on each other."""
        return [j for j in self.schema.modelled_columns if self.schema.kinds[j] in _LINKED]

    @cached_property
    def layout(self) -> Layout:
        sizes = [*self.bins.sizes, *np.diff(self.schema.level_starts), 1]
        if len(sizes) != len(self.linked) + 1 or self.order not in (1, 2):
            raise ValueError("The bins or the order do not match the columns.")
        return Layout(np.array(sizes, np.int32), self.order)

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing(
            self.unit * self.m, self.unit * self.rules.pseudo_counts.get("categorical", 0.0)
        )

    @cached_property
    def rest(self) -> ProductFamily:
        kinds = self.schema.kinds.copy()
        kinds[self.linked] = Kind.IGNORE
        return ProductFamily(replace(self.schema, kinds=kinds), self.rules)

    def rest_of(self, block: Table) -> Table:
        first = len(block.parts) - len(self.rest.schema.parts)
        return Table(self.rest.schema, block.n_rows, block.parts[first:])

    def slots(self, block: Table) -> Ints:
        reals, labels = block.part(Form.REALS), block.part(Form.CODES)
        codes = [] if reals is None else [self.bins.codes(reals)]
        codes += [] if labels is None else [labels]
        return self.layout.slots(np.hstack([np.zeros((block.n_rows, 0), np.int32), *codes]))

    def n_counts(self, n_classes: int) -> int:
        n_parents, n_slots = self.layout.shape
        return n_classes * n_parents * n_slots

    def _require_room(self, n_classes: int) -> None:
        if self.n_counts(n_classes) > MOST_COUNTS:
            sizes = self.layout.sizes[:-1]
            raise InputError(
                f"AODE of order {self.order} would keep {self.n_counts(n_classes):,} counts for "
                f"{len(sizes):,} columns, and the limit is {MOST_COUNTS:,}. The widest column is "
                f"{self.schema.name(self.linked[sizes.argmax()])!r}, with {sizes.max():,} values. "
                f"Use fewer columns or labels, or {'order=1' if self.order == 2 else 'NaiveBayes'}."
            )

    def summarise(self, block: Table, members: Membership, current: Any) -> ProductStatistics:
        self._require_room(members.size)
        layout, counts = self.layout, np.zeros((members.size, *self.layout.shape))
        places = layout.starts, layout.parents, layout.parent_starts
        count_children(self.slots(block), *places, *members.entries(), counts)
        rest = self.rest.summarise(self.rest_of(block), members, None)
        return ProductStatistics(rest.weight, (Counts(counts), *rest.parts))

    def start(self, training: Training, rng: np.random.Generator) -> ProductStatistics:
        # A block must hold enough rows to pay for clearing and merging its counts.
        rows = 32 * self.n_counts(training.n_groups) // len(self.layout.parents)
        return training.summarise(
            lambda block, members: self.summarise(block, members, None),
            least_rows=min(rows, 2**22) // len(self.layout.sizes),
        )

    def estimate(self, statistics: ProductStatistics) -> "Dependences":
        rest = ProductStatistics(statistics.weight, statistics.parts[1:])
        return Dependences(self, statistics.parts[0], self.rest.estimate(rest))

    def carried(
        self, statistics: ProductStatistics, old: Schema, new: Schema
    ) -> tuple[Self, ProductStatistics]:
        if filled := set(old.empty) - set(new.empty):
            raise InputError(
                f"Column {new.name(min(filled))!r} had no values until this batch, and AODE "
                "cannot take it up now. Fit again from the start."
            )
        family, counts = replace(self, schema=new), statistics.parts[0].counts
        if old.levels != new.levels:
            family._require_room(len(counts))
            values = [np.arange(size, dtype=np.int32) for size in self.layout.sizes]
            for place, j in list(enumerate(self.linked))[len(self.bins.sizes) :]:
                places = {level: i for i, level in enumerate(new.levels[j])}
                values[place] = np.array([places[level] for level in old.levels[j]], np.int32)
            parents, slots = family.layout.places_of(values)
            counts = np.zeros((len(counts), *family.layout.shape))
            counts[:, parents[:, None], slots] = statistics.parts[0].counts
        rest = ProductStatistics(statistics.weight, statistics.parts[1:])
        rest = self.rest.carried(rest, self.rest.schema, family.rest.schema)[1]
        return family, ProductStatistics(rest.weight, (Counts(counts), *rest.parts))

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, Any]:
        return replace(self, rules=self.rules.shifted(shift)), statistics


@dataclass(frozen=True, eq=False)
class Dependences(Components):
    family: DependenceFamily
    counts: Counts
    rest: Products

    def __post_init__(self) -> None:
        if self.counts.counts.shape != (self.rest.size, *self.family.layout.shape):
            raise ValueError("The counts do not match the columns.")

    @property
    def size(self) -> int:
        return self.rest.size

    @property
    def n_parameters(self) -> int:
        return self.counts.counts.size + self.rest.n_parameters

    @property
    def scored_together(self) -> bool:
        return True

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.family.layout, self.counts.counts)

    def smoothed(self, m: float) -> Self:
        """The same counts under another `m`, sharing all that does not depend on it."""
        other = replace(self, family=replace(self.family, m=m))
        vars(other).update(tables=self.tables, implications=self.implications)
        return other

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup.of(self.family.layout, self.tables.table(self.family.smoothing))

    @cached_property
    def weights(self) -> Floats:
        return self.tables.weights(self.family.weighting)

    @cached_property
    def implications(self) -> Implications:
        schema, linked = self.family.schema, self.family.linked
        ranks = np.argsort(np.argsort([str(schema.name(j)) for j in linked], kind="stable"))
        least = self.family.subsumption and self.family.subsumption * self.family.unit
        return self.tables.implications(least, ranks.astype(np.int32))

    @cached_property
    def prior(self) -> Floats:
        """The classes' smoothed shares: the joint probabilities of a row with nothing in it."""
        weights = self.counts.counts[:, self.family.layout.starts[-1] - 1, -1]
        return self.family.smoothing.shares(weights, weights.sum(), np.array(self.size))

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables, which are several times the size of the counts."""
        return {"family": self.family, "counts": self.counts, "rest": self.rest}

    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        slots = self.implications.resolve(self.family.slots(block))
        scores = self._lookup.log_joint(slots, self.weights)
        scores -= np.log(self.prior + (self.prior == 0))[:, None]
        if (reals := block.part(Form.REALS)) is not None:
            mark_infinite(reals, scores)
        return scores[chosen] + self.rest.score(self.family.rest_of(block), chosen)

    def log_base(self, block: Table) -> Floats | float:
        reals = block.part(Form.REALS)
        within = 0.0 if reals is None else self.family.bins.log_density_within(reals)
        return within + block.log_jacobian() + self.rest.log_base(self.family.rest_of(block))

    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        codes, n_reals = self._draw_codes(which, rng), len(self.family.bins.sizes)
        parts: list[Any] = (
            [self.family.bins.draw_within(codes[:, :n_reals], rng)] if n_reals else []
        )
        parts += [codes[:, n_reals:].copy()] if codes.shape[1] > n_reals else []
        rest = self.rest.sample(self.family.rest.schema, which, rng)
        return Table(schema, len(which), [*parts, *rest.parts])

    def _draw_codes(self, which: Ints, rng: np.random.Generator) -> Ints:
        """A parent and its value, and then each child."""
        layout, table = self.family.layout, self.tables.table(self.family.smoothing)
        usable = (
            self.weights * np.isin(layout.owners, range(len(layout.parents))[chosen])
            for chosen in layout.by_order
        )
        chances = next(w for w in usable if w.any())[:, None] * table[:, -1]
        values = np.zeros(len(which), np.intp)
        for k in np.unique(which):
            drawn = Categorical(chances[:, k] / chances[:, k].sum())
            values[which == k] = drawn.sample(int((which == k).sum()), rng)

        codes = np.zeros((len(which), len(layout.sizes)), np.int32)
        for j in np.flatnonzero(layout.sizes[:-1]):
            own = table[values, 1 + layout.starts[j] : 1 + layout.starts[j + 1], which]
            codes[:, j] = 1 + Categorical(own / own.sum(axis=1, keepdims=True)).sample(
                random_state=rng
            )
        owners, rows = layout.owners[values], np.arange(len(which))
        a, b = layout.parents[owners].T
        first, second = np.divmod(values - layout.parent_starts[owners], layout.sizes[b])
        codes[rows, a], codes[rows, b] = 1 + first, 1 + second
        return codes[:, :-1]
