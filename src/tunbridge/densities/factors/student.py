"""Correlated Student-t columns: normals in which each row has a hidden precision of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import digamma, polygamma

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.correlated import CorrelatedGaussians
from tunbridge.dist.arrays import NUMPY
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Entries, Membership
from tunbridge.dist.multivariate_student_t import MultivariateStudentT
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.dist.statistics import CoMoments, Moments, Statistics, ratio
from tunbridge.dist.student_t import StudentT, t_log_peak
from tunbridge.runtime.kernel import Floats, Ints

LEAST_DF, MOST_DF = 1.1, 200.0
_FIRST_DF = 6.0


@dataclass(frozen=True, eq=False)
class TailRules(Rules):
    df: float | None = None
    """The degrees of freedom, or None to learn them for each component."""


@dataclass(frozen=True, eq=False)
class TailStatistics(Statistics):
    moments: CoMoments
    """With each row's weight times its expected precision."""
    tails: Floats
    """Weighted sums, by component, of 1, df, and the slope and Fisher information in df."""

    def merge(self, other: Self) -> Self:
        return type(self)(self.moments.merge(other.moments), self.tails + other.tails)

    def shifted(self, shift: Floats) -> Self:
        return replace(self, moments=self.moments.shifted(shift))

    def towards(self, new: Self, relevance: float) -> Self:
        return replace(self, moments=self.moments.towards(new.moments, relevance))

    def diagonal(self) -> Moments:
        return self.moments.diagonal()

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    @property
    def scatter(self) -> Floats:
        return self.moments.scatter


@dataclass(frozen=True, eq=False)
class Students(Factor):
    """`normals` holds each component's centre and scale matrix."""

    normals: CorrelatedGaussians
    df: Floats
    learns_df: bool = True

    shares_prior = "normals"

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Any, current: Any
    ) -> TailStatistics:
        if not isinstance(current, cls):
            plain = CorrelatedGaussians.summarise(values, members, schema, rules, current)
            return TailStatistics(plain, np.outer(plain.weight, [1, _FIRST_DF, 0, 0]))

        rows, components, weights = members.entries_by_component()
        distances, _, n_observed = current._measured(values, members.chosen)
        distances, n_observed = distances[components, rows], n_observed[rows]
        df = current.df[members.chosen]
        precisions = (df[components] + n_observed) / (df[components] + distances)
        entries = Entries(rows, components, weights * precisions)
        moments = CorrelatedGaussians.moments(values, entries, members, current.normals, weights)

        half_df, half_n = df[:, None] / 2, np.arange(values.shape[1] + 1) / 2
        rising = digamma(half_df + half_n) - digamma(half_df)
        slopes = rising[components, n_observed] - np.log1p(distances / df[components])
        slopes = (slopes + 1 - precisions) / 2
        information = _information(half_df, half_n)[components, n_observed]
        terms = 1, df[components], slopes, information
        sums = [np.bincount(components, weights * term, members.size) for term in terms]
        return TailStatistics(moments, np.column_stack(sums).astype(np.float64))

    @classmethod
    def estimate(
        cls, statistics: TailStatistics, weight: Floats, schema: Schema, rules: Any
    ) -> Self:
        """Dividing scatter by the summed precisions, not the rows, is the faster EM of Kent, Tyler
        and Vardi. The degrees of freedom take one step of Fisher scoring in their inverse."""
        moments, (rows, df, slope, information) = statistics.moments, statistics.tails.T
        scatter = moments.scatter * ratio(rows, moments.weight)[:, None, None]
        whole = CoMoments(rows, moments.mean, scatter)
        normals = CorrelatedGaussians.estimate(whole, rows, schema, rules)
        if rules.df is not None:
            return cls(normals, np.full(len(rows), rules.df), learns_df=False)
        inverse = ratio(rows, df, otherwise=1 / _FIRST_DF)
        step = (-ratio(slope, information) * inverse**2).clip(-inverse / 2, inverse / 2 + 0.02)
        return cls(normals, (1 / (inverse + step)).clip(LEAST_DF, MOST_DF))

    @property
    def singular(self) -> bool:  # type: ignore[override]
        return self.normals.singular

    @property
    def n_parameters(self) -> int:
        return self.normals.n_parameters + self.learns_df * len(self.df)

    @cached_property
    def _centred(self) -> CorrelatedGaussians:
        return replace(self.normals, means=np.zeros(self.normals.means.shape))

    @cached_property
    def _peak_ratios(self) -> Floats:
        """Components by observed cells: the log of the t's peak over the normal's."""
        widths = range(self.normals.means.shape[1] + 1)
        peaks = [t_log_peak(NUMPY, self.df, n) + n * LOG_ROOT_TWO_PI for n in widths[1:]]
        return np.column_stack([np.zeros(len(self.df)), *peaks])

    def _measured(self, values: Floats, chosen: slice) -> tuple[Floats, Floats, Ints]:
        """Over the observed cells: squared distances, the normals' log peaks, and their number."""
        gaps = np.isnan(values)
        alike = not gaps.any() or (gaps == gaps[0]).all()
        origins = np.where(gaps[:1] if alike else gaps, np.nan, 0.0)
        heights, peaks = (np.zeros((len(self.df[chosen]), len(x))) for x in (values, origins))
        self.normals.add_scores(values, chosen, heights)
        self._centred.add_scores(origins, chosen, peaks)
        n_observed = (~np.isnan(origins) & self.normals.varying).sum(axis=1)
        return np.maximum(2 * (peaks - heights), 0.0), peaks, n_observed + np.zeros(len(gaps), int)

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        distances, peaks, n_observed = self._measured(values, chosen)
        df = self.df[chosen, None]
        scores += peaks + self._peak_ratios[chosen][:, n_observed]
        scores -= (df + n_observed) / 2 * np.log1p(distances / df)

    def score_columns(self, values: Floats, which: Ints) -> None:
        return None

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        stretch = np.sqrt(self.df[which] / rng.chisquare(self.df[which]))
        return self.normals.means[which] + stretch[:, None] * self._centred.draw(which, rng)

    def marginals(self) -> list[Distribution]:
        return [StudentT(self.df, **normal.parameters) for normal in self.normals.marginals()]

    def joint(self) -> Distribution:
        normal: Any = self.normals.joint()
        return MultivariateStudentT(self.df, normal.loc, normal.scale_tril)


def _information(half_df: Floats, half_n: Floats) -> Floats:
    """The Fisher information of one row about df (Lange, Little and Taylor, 1989)."""
    both = half_df + half_n
    rest = half_n * (both + 2) / (half_df * both * (both + 1))
    return (polygamma(1, half_df) - polygamma(1, both) - rest) / 4
