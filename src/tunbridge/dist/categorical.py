"""The categorical and multinomial distributions, and their conjugate prior."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import NUMPY, Array, Namespace
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.conjugate import ConjugatePrior, ExponentialFamily
from tunbridge.dist.finite import Finite, look_up
from tunbridge.dist.logspace import log, log_power, log_sum_along
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Counts
from tunbridge.dist.support import Support
from tunbridge.runtime.kernel import Floats


class _OverOutcomes(ExponentialFamily[Counts]):
    """A distribution given by `probs` or by `logits`, with the outcomes on the last axis."""

    probs: Array
    logits: Array

    domains: ClassVar = {
        "probs": support.simplex,
        "logits": support.vector_of(support.extended_real),
    }

    def __post_init__(self) -> None:
        self._require_one_of("probs", "logits")
        super().__post_init__()
        if self.logits is not None:
            greatest = self.logits.max(axis=-1, initial=-np.inf)
            self._require(abs(greatest) < np.inf, "the greatest logit must be finite")

    @property
    def log_probs(self) -> Array:
        if self.logits is None:
            return log(self.probs)
        return self.logits - log_sum_along(self._namespace(), self.logits, -1)[..., None]

    @property
    def _chances(self) -> Array:
        chances = self._namespace().exp(self.log_probs) if self.probs is None else self.probs
        return chances / chances.sum(axis=-1, keepdims=True)

    @property
    def _n_outcomes(self) -> int:
        return (self.logits if self.probs is None else self.probs).shape[-1]


@dataclass(frozen=True, eq=False)
class Categorical(_OverOutcomes, Finite):
    """One of the outcomes 0, 1, 2 and so on."""

    probs: Array = None
    logits: Array = None

    @property
    def support(self) -> Support:
        return support.below(self._n_outcomes)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        if self.probs is not None and self.probs.size > value.size:
            return log(look_up(xp, self.probs, value))
        return look_up(xp, self.log_probs, value)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        cumulative = np.cumsum(self._chances, axis=-1)
        point = rng.random(size) * cumulative[..., -1]
        if not self.batch_shape:
            return np.searchsorted(cumulative, point, side="right")
        return (cumulative <= point[..., None]).sum(axis=-1)

    def _summarise(self, rows: Floats, members: Labels) -> Counts:
        starts = np.array([0, self._n_outcomes], np.int32)
        return Counts.of_codes(rows.astype(np.int32)[:, None] + 1, starts, members)


def log_arrangements(xp: Namespace, counts: Array) -> Array:
    """The log of the multinomial coefficient."""
    gammaln = xp.special.gammaln
    return gammaln(xp.sum(counts, axis=-1) + 1) - xp.sum(gammaln(counts + 1), axis=-1)


@dataclass(frozen=True, eq=False)
class Multinomial(_OverOutcomes):
    """How often each outcome comes up in `total_count` categorical draws."""

    total_count: Array = 1
    probs: Array = None
    logits: Array = None

    domains: ClassVar = {"total_count": support.count, **_OverOutcomes.domains}

    @property
    def support(self) -> Support:
        return support.counts_summing_to(self.total_count)

    @property
    def event_shape(self) -> Shape:
        return (self._n_outcomes,)

    @property
    def mean(self) -> Array:
        return self.total_count[..., None] * self._chances

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self._chances)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        terms = log_power(xp, self.log_probs, value)
        ways = log_arrangements(xp, value) + np.zeros(self.total_count.shape)
        return ways + xp.sum(terms, axis=-1)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Any:
        return rng.multinomial(self.total_count.astype(int), self._chances, size)

    def _summarise(self, rows: Floats, members: Labels) -> Counts:
        return Counts.of_vectors(rows, members)

    def _log_base(self, rows: Floats) -> Floats:
        return log_arrangements(NUMPY, rows)


@dataclass(frozen=True, eq=False)
class Dirichlet(Distribution, ConjugatePrior[Counts]):
    """A distribution over probabilities that sum to 1."""

    concentration: Array

    domains: ClassVar = {"concentration": support.vector_of(support.non_negative)}
    support: ClassVar = support.simplex

    @property
    def event_shape(self) -> Shape:
        return self.concentration.shape[-1:]

    @property
    def mean(self) -> Array:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / (self.concentration.sum(axis=-1, keepdims=True) + 1)

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        unnormalised = xp.sum(log_power(xp, log(value), self.concentration - 1), axis=-1)
        return unnormalised - self.log_normaliser()

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        # Gamma(a) = Gamma(a + 1) U^(1/a), taken in logs because small shapes underflow.
        size += self.event_shape
        logs = np.log(rng.gamma(self.concentration + 1, size=size))
        logs -= rng.exponential(size=size) / self.concentration
        return np.maximum(NUMPY.special.softmax(logs, axis=-1), np.finfo(float).tiny)

    def update(self, statistics: Counts) -> Self:
        return self.trusted(self.concentration + statistics.counts)

    def estimate(self) -> Categorical:
        return Categorical(self.mean)

    def log_normaliser(self) -> Array:
        gammaln = self._namespace().special.gammaln
        with np.errstate(invalid="ignore"):
            return gammaln(self.concentration).sum(axis=-1) - gammaln(self.concentration.sum(-1))
