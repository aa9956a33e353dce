"""Mixtures as components: each is a weighted sum of components of any inner family."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.data.sequences import runs_of
from tunbridge.data.table import Table
from tunbridge.densities.em import Climb, climb
from tunbridge.densities.family import ALL, Components, Family, placed
from tunbridge.densities.seeding import as_points, k_means
from tunbridge.densities.softmax import to_posterior
from tunbridge.densities.training import Training
from tunbridge.dist.base import Distribution
from tunbridge.dist.categorical import Categorical
from tunbridge.dist.membership import Labels, Membership, Shares
from tunbridge.dist.mixture import MixtureSameFamily
from tunbridge.dist.multivariate_normal import MultivariateNormal
from tunbridge.dist.normal import Normal
from tunbridge.dist.statistics import Moments, Statistics, ratio
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.threads import for_each, single_threaded_blas


@dataclass(frozen=True, eq=False)
class MixtureStatistics(Statistics):
    """`sizes` and `log_likelihood` have an entry a mixture; the rest, an entry a component."""

    sizes: Ints
    log_likelihood: Floats
    weight: Floats
    inner: Any

    def merge(self, other: Self) -> Self:
        log_likelihood = self.log_likelihood + other.log_likelihood
        weight, inner = self.weight + other.weight, self.inner.merge(other.inner)
        return type(self)(self.sizes, log_likelihood, weight, inner)

    def towards(self, new: Self, relevance: float) -> Self:
        return replace(self, inner=self.inner.towards(new.inner, relevance))


def members_of(sizes: Ints, mixtures: Ints) -> Ints:
    """The components of some mixtures."""
    return runs_of((np.cumsum(sizes) - sizes)[mixtures], sizes[mixtures]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Mixtures(Components):
    """Mixture `m` is made of the next `sizes[m]` inner components, with these `weights`."""

    sizes: Ints
    weights: Floats
    inner: Components

    @property
    def size(self) -> int:
        return len(self.sizes)

    @property
    def n_parameters(self) -> int:
        return self.inner.n_parameters + self.inner.size - self.size

    @property
    def n_scores(self) -> int:
        return self.inner.n_scores

    @property
    def singular(self) -> bool:
        return self.inner.singular

    @property
    def sums_out_missing(self) -> bool:
        return self.inner.sums_out_missing

    @property
    def innermost(self) -> Components:
        return self.inner.innermost

    @property
    def estimates(self) -> Components:
        """The components by which an E step fills in what is not observed."""
        return self.inner

    @cached_property
    def spans(self) -> list[slice]:
        """Where each mixture's components stand."""
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes.tolist(), strict=True)]

    @cached_property
    def log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def posterior(self, block: Table, mixture: int) -> tuple[Floats, Floats]:
        """Within one mixture: its components' probabilities for each row, and the row's score."""
        shares = self.inner.score(block, self.spans[mixture])
        return shares, to_posterior(shares, self.log_weights[self.spans[mixture]])[0]

    def score(self, block: Table, chosen: slice = ALL) -> Floats:
        spans = self.spans[chosen]
        first = spans[0].start
        inner = self.inner.score(block, slice(first, spans[-1].stop))
        scores = np.empty((len(spans), block.n_rows))
        for place, span in enumerate(spans):
            own = inner[span.start - first : span.stop - first]
            scores[place] = to_posterior(own, self.log_weights[span])[0]
        return scores

    def log_base(self, block: Table) -> Floats | float:
        return self.inner.log_base(block)

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        ours, theirs = members_of(self.sizes, places), members_of(old.sizes, old_places)
        return replace(self, inner=self.inner.keeping(old.inner, ours, theirs))

    def sample(self, schema: Schema, which: Ints, rng: np.random.Generator) -> Table:
        inner = np.empty_like(which)
        for mixture in np.unique(which):
            span, rows = self.spans[mixture], np.flatnonzero(which == mixture)
            inner[rows] = span.start + Categorical(self.weights[span]).sample(len(rows), rng)
        return self.inner.sample(schema, inner, rng)

    def marginals(self, schema: Schema) -> dict[Hashable, Distribution]:
        return {name: self._mixed(one) for name, one in self.inner.marginals(schema).items()}

    def joint(self, schema: Schema) -> Distribution | Mapping[Hashable, Distribution]:
        inner = self.inner.joint(schema)
        if isinstance(inner, Normal) and len(inner.batch_shape) > 1:
            tril = inner.scale[:, :, None] * np.eye(inner.batch_shape[1])
            inner = MultivariateNormal(inner.loc, scale_tril=tril)
        if isinstance(inner, Distribution) and len(inner.batch_shape) == 1:
            return self._mixed(inner)
        return self.marginals(schema)

    def _mixed(self, inner: Distribution) -> Distribution:
        """Mixtures of `inner`. The smaller ones repeat their last component, with weight 0."""
        ranks, sizes = np.arange(self.sizes.max()), self.sizes[:, None]
        places = np.cumsum(sizes, axis=0) - sizes + np.minimum(ranks, sizes - 1)
        grouped = inner.map(lambda leaf, ndim: leaf[places] if leaf.ndim > ndim else leaf)
        return MixtureSameFamily(Categorical(self.weights[places] * (ranks < sizes)), grouped)


@dataclass(frozen=True, eq=False)
class MixtureFamily(Family):
    """Mixtures that start with `size` components: one number for all groups, or one each."""

    inner: Family
    size: int | Ints

    def start(self, training: Training, rng: np.random.Generator) -> MixtureStatistics:
        """Split each group by k-means. Unless no group is split, the rows must be one block."""
        sizes = np.clip(training.group_sizes, 1, self.size).astype(np.int32)
        parts = training
        if (sizes > 1).any():
            labels = (np.cumsum(sizes) - sizes).astype(np.int32)[training.labels]
            if "points" not in training.lookups:
                training.lookups["points"] = as_points(training.table, training.weights)
            points, seed = training.lookups["points"], rng.integers(2**31)

            def split(group: int) -> None:
                rows, own_rng = training.group_rows(group), np.random.default_rng(seed)
                labels[rows] += k_means(points[rows], training.weights[rows], sizes[group], own_rng)

            for_each(
                split, range(training.n_groups), threaded=training.pays_for_threads(sizes.max())
            )
            parts = Training(training.table, labels, training.weights, int(sizes.sum()))
        inner = self.inner.start(parts, rng)
        return MixtureStatistics(sizes, np.zeros(len(sizes)), parts.group_weights, inner)

    def summarise(self, block: Table, members: Membership, current: Mixtures) -> MixtureStatistics:
        """The E step, for each mixture on the rows that belong to it."""
        summaries = []
        for place, mixture in enumerate(range(current.size)[members.chosen]):
            if isinstance(members, Labels):
                rows = np.flatnonzero(members.components == place)
                own, weights = block.take(rows), members.weights[rows]
            else:
                own, weights = block, members.weights[place]
            shares, scores = current.posterior(own, mixture)
            possible = scores > -np.inf
            if not possible.all():  # a later batch can hold what no component allows yet
                shares[:, ~possible] = current.weights[current.spans[mixture], None]
            shares *= weights
            inner_members = Shares(shares, first=current.spans[mixture].start)
            summaries.append(
                MixtureStatistics(
                    current.sizes[mixture : mixture + 1],
                    np.array([weights @ np.where(possible, scores, 0.0)]),
                    inner_members.totals(),
                    self.inner.summarise(own, inner_members, current.estimates),
                )
            )
        return MixtureStatistics.concatenate(summaries)

    def estimate(self, statistics: MixtureStatistics) -> Mixtures:
        sizes = statistics.sizes
        totals = np.add.reduceat(statistics.weight, np.cumsum(sizes) - sizes).repeat(sizes)
        weights = ratio(statistics.weight, totals, otherwise=1 / sizes.repeat(sizes))
        return Mixtures(sizes, weights, self.inner.estimate(statistics.inner))

    def needs_em(self, training: Training) -> bool:
        return True

    def guarded(self, sample: Training) -> Self:
        return replace(self, inner=self.inner.guarded(sample))

    def carried(
        self, statistics: MixtureStatistics, old: Schema, new: Schema
    ) -> tuple[Self, MixtureStatistics]:
        family, inner = self.inner.carried(statistics.inner, old, new)
        return replace(self, inner=family), replace(statistics, inner=inner)

    def regrouped(
        self, statistics: MixtureStatistics, places: Ints, size: int
    ) -> MixtureStatistics:
        sizes = np.maximum(placed(statistics.sizes, places, size), 1)
        inner_places = members_of(sizes, places)
        return MixtureStatistics(
            sizes,
            placed(statistics.log_likelihood, places, size),
            placed(statistics.weight, inner_places, sizes.sum()),
            self.inner.regrouped(statistics.inner, inner_places, sizes.sum()),
        )

    def taken(self, statistics: MixtureStatistics, which: Ints) -> MixtureStatistics:
        members = members_of(statistics.sizes, which)
        return MixtureStatistics(
            statistics.sizes[which],
            statistics.log_likelihood[which],
            statistics.weight[members],
            self.inner.taken(statistics.inner, members),
        )

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, MixtureStatistics]:
        family, inner = self.inner.shifted(statistics.inner, shift)
        return replace(self, inner=family), replace(statistics, inner=inner)

    @property
    def edges(self) -> Floats | None:
        return self.inner.edges

    def moments(self, statistics: MixtureStatistics) -> Moments | None:
        return self.inner.moments(statistics.inner)

    def expected(self, training: Training, current: Mixtures) -> MixtureStatistics:
        """One E step on every group."""
        most_scores = current.n_scores * int(current.sizes.max()) // current.inner.size
        return training.summarise_by_group(
            lambda block, members: self.summarise(block, members, current), most_scores
        )

    def n_used(self, statistics: MixtureStatistics) -> int:
        """The most components that any one mixture has."""
        return int(statistics.sizes.max())

    def criterion(self, model: Mixtures, statistics: MixtureStatistics, sample: Training) -> Floats:
        """Each group's Bayesian information criterion. Lower is better."""
        rows = np.maximum(sample.group_weights, sample.group_sizes).clip(2)
        scale = rows / sample.group_weights.clip(1e-300)  # weights may sum to 1
        n_parameters = model.n_parameters * model.sizes / model.inner.size
        return n_parameters * np.log(rows) - 2 * scale * statistics.log_likelihood

    def run_em(
        self,
        training: Training,
        statistics: MixtureStatistics,
        max_iter: int,
        tol: float,
        step_done: Callable[[], None] = lambda: None,
    ) -> Climb[Mixtures]:
        """Fit every group's mixture to its rows, from the estimate that `statistics` give."""

        def expect(current: Mixtures) -> tuple[float, MixtureStatistics]:
            found = self.expected(training, current)
            return found.log_likelihood.sum() / training.group_weights.sum(), found

        with single_threaded_blas():
            return climb(self.estimate(statistics), expect, self.estimate, max_iter, tol, step_done)
