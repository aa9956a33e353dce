"""Independent columns with their parameters integrated out. They only score and draw."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules, mark_infinite
from tunbridge.densities.factors.diagonal import DiagonalGaussians
from tunbridge.densities.factors.scoring import add_students
from tunbridge.dist.arrays import NUMPY
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Membership
from tunbridge.dist.negative_binomial import NegativeBinomial2
from tunbridge.dist.statistics import ratio
from tunbridge.dist.student_t import StudentT, t_log_peak
from tunbridge.runtime.kernel import Floats, Ints


class _Predictive(Factor):
    @classmethod
    def summarise(
        cls, values: Any, members: Membership, schema: Schema, rules: Rules, current: Any
    ) -> Any:
        raise TypeError("A predictive density has no statistics of its own.")

    @classmethod
    def estimate(cls, statistics: Any, weight: Floats, schema: Schema, rules: Rules) -> Self:
        raise TypeError("A predictive density comes from a posterior.")

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class IndependentStudents(_Predictive):
    """`normals` holds the centres and squared scales. A column of scale 0 adds nothing."""

    normals: DiagonalGaussians
    df: Floats

    @property
    def n_parameters(self) -> int:
        return self.normals.n_parameters

    @cached_property
    def _terms(self) -> tuple[Floats, ...]:
        squares, varying = self.normals.variances, self.normals.variances > 0
        log_peaks = (t_log_peak(NUMPY, self.df, 1) - np.log(squares + ~varying) / 2) * varying
        terms = self.normals.means, ratio(1 / self.df, squares), (self.df + 1) / 2, log_peaks
        return tuple(map(np.ascontiguousarray, terms))

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        means, stretches, powers, log_peaks = (term[chosen] for term in self._terms)
        add_students(values, means, stretches, powers, log_peaks, scores)
        mark_infinite(values, scores)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        means, stretches, powers, log_peaks = (term[which] for term in self._terms)
        return np.nan_to_num(log_peaks - powers * np.log1p(stretches * (values - means) ** 2))

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        centred = replace(self.normals, means=np.zeros(self.df.shape))
        stretch = np.sqrt(self.df[which] / rng.chisquare(self.df[which]))
        return self.normals.means[which] + stretch * centred.draw(which, rng)

    def marginals(self) -> list[Distribution]:
        each = zip(self.df.T, self.normals.marginals(), strict=True)
        return [StudentT(df, **normal.parameters) for df, normal in each]


@dataclass(frozen=True, eq=False)
class NegativeBinomials(_Predictive):
    """Components by columns."""

    means: Floats
    concentrations: Floats

    @property
    def n_parameters(self) -> int:
        return self.means.size

    def _of(self, index: Any) -> NegativeBinomial2:
        return NegativeBinomial2(self.means[index], self.concentrations[index])

    def _log_probabilities(self, values: Floats, index: Any) -> Floats:
        return np.where(np.isnan(values), 0.0, self._of(index).log_prob(np.nan_to_num(values)))

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        for own, k in zip(scores, range(len(self.means))[chosen], strict=True):
            own += self._log_probabilities(values, k).sum(axis=1)

    def score_columns(self, values: Floats, which: Ints) -> Floats:
        return self._log_probabilities(values, which)

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        return self._of(which).sample(random_state=rng).astype(np.float64)

    def marginals(self) -> list[Distribution]:
        return [self._of((slice(None), j)) for j in range(self.means.shape[1])]
