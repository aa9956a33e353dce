"""Moving a background model towards a few rows from a new speaker or site."""

from dataclasses import replace
from typing import Any

import numpy as np

from tunbridge.data.schema import Form
from tunbridge.densities.em import climb
from tunbridge.densities.factors.base import Rules
from tunbridge.densities.family import Fit
from tunbridge.densities.product import ProductFamily
from tunbridge.densities.training import Training
from tunbridge.densities.unlabelled import PartlyLabelled
from tunbridge.dist.statistics import ratio
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import non_negative, one_of

RELEVANCE = 16.0
_MOST_STEPS, _TOL = 100, 1e-6
_CLEAR_LEAD = 2.0  # nats
_PRIOR_ROWS, _PRIOR_DF = 6.0, 6.0  # rows of an average component
_DRAWS = 20_000
_MOST_CORRELATED = 100


def adapted(
    fit: Fit, rows: PartlyLabelled, prior: Floats, method: str, relevance: float
) -> tuple[Fit, Floats | None]:
    """The adapted fit, and its shift if it has one. `prior` is that of the fit's groups."""
    one_of("method", method, ["shift", "map"])
    if not rows.weight:
        raise InputError("X has no rows.")
    seen = rows.expected(fit, prior).inner
    if method == "map":
        statistics = fit.statistics.towards(seen, non_negative("relevance", relevance))
        return Fit.of(fit.schema, fit.family, statistics), None
    if rows.labelled.table.part(Form.REALS) is None:
        raise InputError("A shift moves numeric columns, and there are none. Use method='map'.")
    fit.family.shifted(fit.statistics, np.zeros(1))  # refuses a family that cannot be moved
    shift = _SharedShift(with_moments(fit), rows, prior).best()
    return Fit.of(fit.schema, *fit.family.shifted(fit.statistics, shift)), shift


def with_moments(fit: Fit) -> Fit:
    """The fit itself if its numeric columns are normals or their kin; else normals like it."""
    if fit.family is not None and fit.family.moments(fit.statistics) is not None:
        return fit
    size, rng = fit.components.size, np.random.default_rng(0)
    which = np.arange(max(_DRAWS, 20 * size), dtype=np.int32) % size
    drawn = Training(
        fit.components.sample(fit.schema, which, rng), which, np.ones(len(which)), size
    )
    shape = "full" if fit.schema.width <= _MOST_CORRELATED else "diag"
    family = ProductFamily(fit.schema, Rules.checked(shape, "auto"))
    return Fit.of(fit.schema, family, family.start(drawn, rng))


class _SharedShift:
    """EM for one offset.

    Its prior is Student-t about 0. That holds a small offset back, where unlabelled rows would let
    it slide from class to class, and leaves a large one free.
    """

    def __init__(self, fit: Fit, rows: PartlyLabelled, prior: Floats) -> None:
        self._fit, self._rows, self._prior = fit, rows, prior
        own = fit.family.moments(fit.statistics)
        assert own is not None
        factor = fit.components.innermost.factors[0]  # type: ignore[attr-defined]
        normals = getattr(factor, "normals", factor)
        self._means, self._overall = normals.means, own.pooled()
        self._varying = self._overall.varying
        shares = own.weight.max(axis=1) / own.weight.max(axis=1).sum()
        if hasattr(normals, "variances"):
            spreads = normals.variances[:, self._varying]
            self._precisions = ratio(1.0, spreads)
            self._held = np.diag(ratio(1.0, shares @ spreads))
        else:
            spreads = normals.covariances[:, self._varying][:, :, self._varying]
            self._precisions = np.linalg.inv(spreads)
            self._held = np.linalg.inv(np.tensordot(shares, spreads, 1))

    def best(self) -> Floats:
        """From no shift, and from the one that matches the overall means."""
        none = np.zeros(len(self._varying))
        seen = self._expect(none)[1][1].pooled()
        matching = (seen.mean - self._overall.mean) * (seen.weight > 0) * self._varying
        ends = [
            climb(start, self._expect, self._maximise, _MOST_STEPS, _TOL).model
            for start in (none, matching)
        ]
        near, far = (self._expect(end)[0] * self._rows.weight for end in ends)
        return ends[int(far > near + _CLEAR_LEAD)]

    def _expect(self, shift: Floats) -> tuple[float, Any]:
        def moved_back(rows: Training) -> Training:
            reals, *others = rows.table.parts
            return replace(rows, table=rows.table.with_parts([reals - shift, *others]))

        rows = PartlyLabelled(moved_back(self._rows.labelled), moved_back(self._rows.unlabelled))
        found = rows.expected(self._fit, self._prior)
        log_prior = -(_PRIOR_DF + len(self._held)) / 2 * np.log(self._reach(shift))
        height = (found.log_likelihood[0] + log_prior) / rows.weight
        return height, (shift, self._fit.family.moments(found.inner))

    def _reach(self, shift: Floats) -> float:
        own = shift[self._varying]
        return _PRIOR_DF + _PRIOR_ROWS * float(own @ self._held @ own)

    def _maximise(self, found: Any) -> Floats:
        shift, seen = found[0].copy(), found[1]
        weights = seen.weight[:, self._varying]
        misses = weights * (seen.mean - self._means)[:, self._varying]
        if self._precisions.ndim == 2:
            pull = (self._precisions * misses).sum(axis=0)
            stiffness = np.diag((self._precisions * weights).sum(axis=0))
        else:
            pull = np.einsum("kij,kj->i", self._precisions, misses)
            stiffness = np.tensordot(weights.max(axis=1, initial=0.0), self._precisions, 1)
        held = self._held * _PRIOR_ROWS * (_PRIOR_DF + len(self._held)) / self._reach(shift)
        shift[self._varying] += np.linalg.solve(
            stiffness + held, pull - held @ shift[self._varying]
        )
        return shift
