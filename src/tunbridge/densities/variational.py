"""Variational Bayes for mixtures: EM's loop, with a posterior in place of each estimate."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tunbridge.data.schema import Form
from tunbridge.data.table import Table
from tunbridge.densities.beliefs import (
    Belief,
    Expectations,
    about_counts,
    about_normals,
    about_rates,
    dirichlet,
)
from tunbridge.densities.factors.student import TailRules
from tunbridge.densities.family import Components, Family
from tunbridge.densities.mixing import MixtureFamily, Mixtures, MixtureStatistics
from tunbridge.densities.product import ProductFamily, Products, ProductStatistics
from tunbridge.densities.softmax import to_posterior
from tunbridge.densities.training import Training
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints

_LEAST_ROWS = 0.5  # a component with less is empty


@dataclass(frozen=True, eq=False)
class VariationalMixtures(Mixtures):
    """`weights` and `inner` are the predictive density. The E step uses expected logs instead."""

    expected: Products
    expected_log_weights: Floats
    divergences: Floats

    @property
    def estimates(self) -> Components:
        return self.expected

    def posterior(self, block: Table, mixture: int) -> tuple[Floats, Floats]:
        shares = self.expected.score(block, self.spans[mixture])
        return shares, to_posterior(shares, self.expected_log_weights[self.spans[mixture]])[0]

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        return self  # its prior is fixed, so the mixtures never bore on each other


@dataclass(frozen=True, eq=False)
class VariationalFamily(MixtureFamily):
    """The `log_likelihood` of an E step is the lower bound on the evidence."""

    inner: ProductFamily
    prior: Expectations
    concentration: float
    breaks_sticks: bool
    unit: float
    """The weight of one row."""

    @classmethod
    def over(
        cls, inner: Family, sample: Training, concentration: float, breaks_sticks: bool
    ) -> Self:
        if not isinstance(inner, ProductFamily) or isinstance(inner.rules, TailRules):
            raise InputError(
                "Variational Bayes mixes Independent, Histogram, Mixed or Gaussian densities."
            )
        if 0 in inner.rules.pseudo_counts.values():
            raise InputError("Variational Bayes needs a prior. Use prior='auto', or method='em'.")
        return cls(inner, 1, Expectations.of(sample), concentration, breaks_sticks, sample.unit)

    def _beliefs(self, statistics: ProductStatistics) -> list[Belief]:
        rules, schema, found = self.inner.rules, self.inner.schema, []
        for (form, _), seen in zip(schema.parts, statistics.parts, strict=True):
            if form is Form.REALS and rules.edges is None:
                found.append(about_normals(seen, self.prior, rules))
            elif form is Form.TALLIES:
                found.append(about_rates(seen, self.prior, rules.pseudo_counts.get("poisson")))
            else:
                estimate = self.inner.factor(form).estimate(seen, statistics.weight, schema, rules)
                family = "categorical" if form in (Form.REALS, Form.CODES) else "multinomial"
                found.append(about_counts(seen, estimate, rules.pseudo_counts.get(family)))
        return found

    def _about_weights(self, counts: Floats) -> tuple[Floats, Floats, float]:
        """One mixture's mean weights, their expected logs, and the divergence."""
        if not self.breaks_sticks:
            prior = np.full(len(counts), self.concentration)
            logs, divergence = dirichlet(counts, prior, np.array([0, len(counts)], np.int32))
            return (counts + prior) / (counts + prior).sum(), logs, float(divergence)
        order = np.argsort(-counts, kind="stable")  # the bound is tightest with the largest first
        sticks = np.column_stack([counts[order], counts.sum() - np.cumsum(counts[order])]).clip(0)
        prior = np.array([1.0, self.concentration])
        logs, divergences = dirichlet(sticks, prior, np.array([0, 2], np.int32))
        shares = (sticks + prior) / (sticks + prior).sum(axis=1, keepdims=True)
        means = shares[:, 0] * np.cumprod(np.append(1.0, shares[:-1, 1]))
        expected = logs[:, 0] + np.cumsum(np.append(0.0, logs[:-1, 1]))
        back = np.argsort(order)
        return means[back] / means.sum(), expected[back], float(divergences.sum())

    def estimate(self, statistics: MixtureStatistics) -> VariationalMixtures:
        statistics = statistics if self.unit == 1 else statistics.scaled(1 / self.unit)
        beliefs, count = self._beliefs(statistics.inner), len(statistics.weight)
        firsts = np.cumsum(statistics.sizes) - statistics.sizes
        each = map(self._about_weights, np.split(statistics.weight, firsts[1:]))
        weights, logs, of_weights = map(np.hstack, zip(*each, strict=True))
        of_components = sum((belief.divergences for belief in beliefs), np.zeros(count))
        return VariationalMixtures(
            statistics.sizes,
            weights,
            Products(count, tuple(belief.predictive for belief in beliefs)),
            Products(count, tuple(belief.expected for belief in beliefs)),
            logs + sum(belief.offsets for belief in beliefs),
            of_weights + np.add.reduceat(of_components, firsts),
        )

    def expected(self, training: Training, current: Any) -> MixtureStatistics:
        found = super().expected(training, current)
        return replace(found, log_likelihood=found.log_likelihood - self.unit * current.divergences)

    def n_used(self, statistics: MixtureStatistics) -> int:
        return super().n_used(self.tidied(statistics, None))

    def criterion(self, model: Mixtures, statistics: MixtureStatistics, sample: Training) -> Floats:
        # Half a nat a component settles ties, as between components that are all alike.
        return statistics.sizes - 2 * statistics.log_likelihood / self.unit

    def shifted(self, statistics: Any, shift: Floats) -> tuple[Self, MixtureStatistics]:
        family, statistics = super().shifted(statistics, shift)
        prior = replace(self.prior, centre=self.prior.centre + shift)
        return replace(family, prior=prior), statistics

    def tidied(self, statistics: MixtureStatistics, size: int | None) -> MixtureStatistics:
        """Each mixture's components, largest first: `size` of them, or else those with rows."""
        kept, places, sizes, first = [], [], [0], 0
        for weight in np.split(statistics.weight, np.cumsum(statistics.sizes)[:-1]):
            order = np.argsort(-np.round(weight / (weight.sum() or 1.0), 6), kind="stable")
            if not size:
                order = order[: max(np.count_nonzero(weight >= _LEAST_ROWS * self.unit), 1)]
            kept.append(first + order)
            places.append(sum(sizes) + np.arange(len(order)))
            sizes.append(size or len(order))
            first += len(weight)
        inner = self.inner.taken(statistics.inner, np.concatenate(kept))
        inner = self.inner.regrouped(inner, np.concatenate(places), sum(sizes))
        return MixtureStatistics(
            np.array(sizes[1:], np.int32), statistics.log_likelihood, inner.weight, inner
        )
