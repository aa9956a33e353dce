"""Correlated normal columns: full and tied covariances, with missing cells summed out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.schema import Schema
from tunbridge.densities.factors.base import Factor, Rules
from tunbridge.densities.factors.conditioning import condition
from tunbridge.densities.factors.diagonal import (
    LEAST_SPREAD,
    Background,
    DiagonalGaussians,
    pseudo_rows,
    tightness,
)
from tunbridge.densities.factors.scoring import WHITENER_STEP, add_whitened
from tunbridge.dist.base import Distribution
from tunbridge.dist.membership import Entries, Membership, Shares
from tunbridge.dist.multivariate_normal import MultivariateNormal, NormalInverseWishart
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.dist.statistics import CoMoments, Moments
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.lanes import padded

MOST_COVARIANCE_CELLS = 2**28
_ROWS_FOR_A_MARGINAL = 256  # that lack the same columns; fewer are quicker one by one
_UNWANTED = np.empty((0, 0)), np.empty(0), np.empty((0, 0, 0))


class _Whitening(NamedTuple):
    """Each component as a map to standard normals, over the columns that vary."""

    centre: Floats
    matrices: Floats  # padded; just one where the covariance is tied
    means: Floats  # each mean less the centre, whitened
    log_peaks: Floats


@dataclass(frozen=True, eq=False)
class CorrelatedGaussians(Factor):
    """One covariance a component, or one for all. Columns that never varied add nothing."""

    means: Floats
    varying: NDArray[np.bool_]
    scale_tril: Floats
    """Cholesky factors of the covariances of the columns that vary."""
    singular: bool = False

    shares_prior = "scale_tril"

    @classmethod
    def summarise(
        cls, values: Floats, members: Membership, schema: Schema, rules: Rules, current: Self | None
    ) -> CoMoments:
        if members.size * values.shape[1] ** 2 > MOST_COVARIANCE_CELLS:
            raise InputError(
                f"{members.size} covariances of {values.shape[1]:,} columns would pass the "
                f"limit of {MOST_COVARIANCE_CELLS:,} cells. Use covariance='diag'."
            )
        entries = members.entries_by_component()
        return cls.moments(values, entries, members, current, entries.weights)

    @staticmethod
    def moments(
        values: Floats,
        entries: Entries,
        members: Membership,
        current: "CorrelatedGaussians | None",
        doubts: Floats,
    ) -> CoMoments:
        """Expected moments. What is unknown of an entry's missing cells has the weight `doubts`."""
        found = CoMoments.of(values, entries, members.size)
        if current is None or not (np.isnan(found.mean).any() and np.isnan(values).any()):
            return found

        first = members.chosen.start
        gaps = np.take(np.isnan(values).any(axis=1), entries.rows)
        rows, components = entries.rows[gaps], entries.components[gaps]
        completed, uncertainty = current._complete(
            values, Entries(rows, components + first, doubts[gaps])
        )
        all_rows = entries.rows.copy()
        all_rows[gaps] = len(values) + np.arange(len(rows))
        found = CoMoments.of(
            np.concatenate([values, completed]), entries._replace(rows=all_rows), members.size
        )
        return CoMoments(
            found.weight, found.mean, found.scatter + uncertainty[first:][: members.size]
        )

    @classmethod
    def uncorrelated(cls, moments: Moments) -> Self:
        """Independent columns, to fill the first pass's missing cells."""
        means, variances, varying = Background.of(moments)
        return cls(means, varying, np.diag(np.sqrt(variances[varying]))[None])

    @classmethod
    def estimate(cls, statistics: CoMoments, weight: Floats, schema: Schema, rules: Rules) -> Self:
        means, pooled, varying = Background.of(statistics.diagonal())
        scatter, width = statistics.scatter, int(varying.sum())
        if width < len(varying):
            scatter = scatter[:, varying][:, :, varying]
        if width == 0:
            return cls(means, varying, scatter)
        independent = np.diag(pooled[varying])
        spent = np.minimum(weight, rules.ddof)
        if rules.covariance == "tied":
            target, scatter = independent, scatter.sum(axis=0, keepdims=True)
            weight, spent = weight.sum(keepdims=True), spent.sum(keepdims=True)
        else:
            target = (scatter.sum(axis=0) + width * independent) / (weight.sum() + width)
            own = np.einsum("kjj->kj", scatter)
            shares = tightness(rules, weight[:, None], own, pooled[varying])
            scales = np.sqrt(shares) * np.ones(width)
            target = target * (scales[..., :, None] * scales[..., None, :])
        rows = pseudo_rows(rules, weight - spent + rules.ddof, width)

        origin = np.zeros(width)
        prior = NormalInverseWishart.trusted(origin, 0.0, rows, rows[:, None, None] * target)
        posterior = prior.update(CoMoments(weight - spent, origin, scatter))
        covariances = posterior.scale_matrix / posterior.df[:, None, None]
        floor = np.broadcast_to(rules.variance_floor, varying.shape)[varying]
        diagonal = np.einsum("kjj->kj", covariances)
        np.maximum(diagonal, floor, out=diagonal)
        scale_tril, raised = _factorised(covariances, independent)
        return cls(means, varying, scale_tril, raised and not rows.all())

    def keeping(self, old: Self, places: Ints, old_places: Ints) -> Self:
        if not np.array_equal(self.varying, old.varying):
            return self
        if self._tied and old._tied:
            return replace(self, scale_tril=old.scale_tril)
        return super().keeping(old, places, old_places)

    @property
    def _tied(self) -> bool:
        return len(self.scale_tril) == 1

    @property
    def covariances(self) -> Floats:
        return self._widened(self.scale_tril @ self.scale_tril.transpose(0, 2, 1))

    def _widened(self, matrices: Floats) -> Floats:
        """From the columns that vary to all columns, with one matrix a component."""
        whole, kept = np.zeros((*self.means.shape, len(self.varying))), np.flatnonzero(self.varying)
        whole[:, kept[:, None], kept] = matrices
        return whole

    @property
    def n_parameters(self) -> int:
        n_covariances, width, _ = self.scale_tril.shape
        return len(self.means) * width + n_covariances * width * (width + 1) // 2

    @cached_property
    def inverse_tril(self) -> Floats:
        return np.tril(np.linalg.inv(self.scale_tril))

    @cached_property
    def _whitening(self) -> _Whitening:
        means = self.means[:, self.varying]
        centre = np.sort(means, axis=0)[len(means) // 2].copy()  # not moved by a far outlier
        white_means = (self.inverse_tril @ (means - centre)[:, :, None])[:, :, 0]
        log_scales = np.log(np.diagonal(self.scale_tril, axis1=1, axis2=2))
        log_peaks = np.zeros(len(means)) - (log_scales + LOG_ROOT_TWO_PI).sum(axis=1)
        return _Whitening(
            centre, padded(self.inverse_tril, WHITENER_STEP, 2), white_means.copy(), log_peaks
        )

    @cached_property
    def _conditioning(self) -> tuple[Floats, Floats]:
        precisions = self.inverse_tril.transpose(0, 2, 1) @ self.inverse_tril
        every = np.broadcast_to(precisions, (len(self.means), *precisions.shape[1:]))
        return np.ascontiguousarray(self.means[:, self.varying]), np.ascontiguousarray(every)

    def _varying_cells(self, values: Floats) -> Floats:
        width = self.scale_tril.shape[1]
        return values if width == values.shape[1] else values.compress(self.varying, axis=1)

    def _without(self, absent: Any, chosen: slice) -> Self:
        """The chosen components' marginals, with these of the varying columns summed out."""
        varying = self.varying.copy()
        varying[self.varying] = ~absent
        kept = self.scale_tril[slice(None) if self._tied else chosen, ~absent]
        tril = np.linalg.qr(kept.mT).R.mT  # forming the covariance would lose digits
        tril = tril * np.sign(np.einsum("kjj->kj", tril))[:, None]
        return replace(self, means=self.means[chosen], varying=varying, scale_tril=tril)

    def add_scores(self, values: Floats, chosen: slice, scores: Floats) -> None:
        cells = self._varying_cells(values)
        may_share = len(cells) >= _ROWS_FOR_A_MARGINAL and np.isnan(cells[0]).any()
        if may_share and (absent := np.isnan(cells).all(axis=0)).any():
            self._without(absent, chosen).add_scores(values, slice(None), scores)
            return
        centre, matrices, means, log_peaks = self._whitening
        matrices = matrices if self._tied else matrices[chosen]
        if not add_whitened(cells, centre, matrices, means[chosen], log_peaks[chosen], scores):
            return

        gaps = np.isnan(cells).any(axis=1)
        rows = np.flatnonzero(gaps).astype(np.int32)
        components = np.arange(len(self.means), dtype=np.int32)[chosen]
        heights = np.empty((len(components), len(rows)))
        pairs = np.tile(rows, len(components)), np.repeat(components, len(rows)), _UNWANTED[1]
        condition(cells, *pairs, *self._conditioning, _UNWANTED[0], heights.ravel(), _UNWANTED[2])
        scores[:, gaps] += heights + log_peaks[chosen, None]

    def _complete(self, values: Floats, entries: Entries) -> tuple[Floats, Floats]:
        """Each entry's row with its gaps at their conditional mean, and each component's weighted
        sum of conditional covariances."""
        means, precisions = self._conditioning
        inner, spread = np.empty((len(entries.rows), means.shape[1])), np.zeros(precisions.shape)
        cells = self._varying_cells(values)
        condition(cells, *entries, means, precisions, inner, _UNWANTED[1], spread)
        spread = (spread + spread.transpose(0, 2, 1)) / 2
        if self.varying.all():
            return inner, spread
        completed = values[entries.rows]
        completed = np.where(np.isnan(completed), self.means[entries.components], completed)
        completed[:, self.varying] = inner
        return completed, self._widened(spread)

    def completed(self, values: Floats, shares: Floats) -> Floats:
        """Rows with each missing cell at its conditional mean, components weighted by `shares`."""
        entries = Shares(shares * np.isnan(values).any(axis=1)).entries()
        expected = np.zeros(values.shape)
        np.add.at(
            expected, entries.rows, entries.weights[:, None] * self._complete(values, entries)[0]
        )
        return np.where(np.isnan(values), expected, values)

    def score_columns(self, values: Floats, which: Ints) -> None:
        return None

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        drawn, covariances = self.means[which], self.covariances
        for k in np.unique(which) if self.varying.any() else ():
            covariance = covariances[k][np.ix_(self.varying, self.varying)]
            normal = MultivariateNormal(self.means[k, self.varying], covariance)
            drawn[np.ix_(which == k, self.varying)] = normal.sample(int((which == k).sum()), rng)
        return drawn

    def marginals(self) -> list[Distribution]:
        return DiagonalGaussians(self.means, np.einsum("kjj->kj", self.covariances)).marginals()

    def joint(self) -> Distribution:
        constant = np.diag(np.sqrt(np.finfo(float).tiny) * ~self.varying)
        scale_tril = self._widened(self.scale_tril) + constant
        shared = self._tied and len(self.means) > 1
        covariance = scale_tril @ scale_tril.transpose(0, 2, 1)
        return MultivariateNormal(self.means, covariance[0] if shared else covariance)


def _factorised(covariances: Floats, independent: Floats) -> tuple[Any, bool]:
    """Cholesky factors. If any is singular, all get the same small ridge, so none is favoured."""
    try:
        factors = np.linalg.cholesky(covariances)
        pivots, variances = np.einsum("kjj->kj", factors) ** 2, np.einsum("kjj->kj", covariances)
        if (pivots > 1e-12 * variances).all() and (pivots > 1e-26 * np.diag(independent)).all():
            return factors, False
    except np.linalg.LinAlgError:
        variances = np.einsum("kjj->kj", covariances)
    ridge = LEAST_SPREAD * independent + 1e-13 * np.diag(variances.max(axis=0))
    return np.linalg.cholesky(covariances + ridge), True
