"""The program that a formula stands for."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from tunbridge import dist
from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array
from tunbridge.dist.logspace import softplus
from tunbridge.programs.blocks import MOST_EFFECTS
from tunbridge.programs.multilevel import Multilevel
from tunbridge.programs.sparse import Sparse
from tunbridge.programs.statements import deterministic, factor, observe, sample
from tunbridge.regression.design import Design, Grouping
from tunbridge.regression.effects import Effects
from tunbridge.regression.matrices import INTERCEPT
from tunbridge.regression.merging import Merged, Observations
from tunbridge.regression.priors import CENTRED, HORSESHOE, WIDTH, Priors, centre_and_unit, spreads
from tunbridge.regression.response import Response

_FEW_UNKNOWNS = 10


class RegressionProgram:
    """Calling it runs the program, whose derived variables are named by the `*_site` functions."""

    def __init__(
        self,
        design: Design,
        response: Response,
        priors: Priors,
        seen: Observations,
        integrate: bool,
        is_hamiltonian: bool,
    ) -> None:
        self.design, self.response, self._priors = design, response, priors
        rows, names, family = seen.rows, design.common.names, response.family_name
        self._unit, self._n_rows = centre_and_unit(response, seen.y, rows.offset)[1], len(seen.y)
        is_centred = all(CENTRED + suffix in priors for suffix in response.suffixes)
        self._spreads = spreads(rows.X, True)
        self._centres = rows.X.mean(axis=0) * (is_centred or family == "ordinal")
        self._centres[: INTERCEPT in names] = 0
        seen = seen._replace(rows=rows._replace(X=rows.X - self._centres))

        sizes = [g.size * len(g.terms) * (len(g.terms) <= MOST_EFFECTS) for g in design.groupings]
        can_integrate = family == "gaussian" and integrate and any(sizes)
        self.integrated = sizes.index(max(sizes)) if can_integrate else None
        """The place of the grouping whose effects are integrated out."""
        self._effects = Effects(
            design, rows, self.integrated, [*names, INTERCEPT] if family == "ordinal" else names
        )
        self._blurs: dict[str, float] = {}
        """For some sds, about the least that the data could tell from 0."""
        if self.integrated is not None:
            (Z, codes, _), others = rows.groups[self.integrated], self._effects.columns(rows)
            self.multilevel = Multilevel(seen.y - rows.offset, seen.rows.X, codes, Z, others)
            if is_hamiltonian:
                grouping, errors = design.groupings[self.integrated], (Z**2).sum(axis=0) ** -0.5
                for [term] in (run for run in grouping.runs if len(run) == 1):
                    blur = self._unit * errors[term] * grouping.size**0.25
                    self._blurs[f"sd({grouping.named(term)})"] = blur
            return
        y, trials, adds_up = seen.y, seen.trials, family in ("bernoulli", "binomial")
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1) if adds_up else 0
        self._log_ways = np.sum(ways)
        self._merged = (
            Merged(seen, np.ones(1)) if family == "gaussian" else Merged.of(seen, adds_up)
        )
        self._columns = (
            Sparse(self._effects.columns(self._merged.observations.rows)) if sizes else None
        )

    @property
    def is_small(self) -> bool:
        """Whether only a few unknowns are left once the effects are integrated out."""
        is_whole = self.integrated is not None and len(self.design.groupings) == 1
        return (
            is_whole
            and len(self._priors) <= _FEW_UNKNOWNS
            and HORSESHOE not in self._priors.values()
        )

    def __call__(self) -> None:
        is_ordinal = self.response.family_name == "ordinal"
        names = () if is_ordinal else self.response.family.parameters
        own = {name: sample(name, self._prior(name)) for name in names}
        predictors = []
        for suffix in self.response.suffixes:
            roots = [self._root(grouping, suffix) for grouping in self.design.groupings]
            effects, means = self._effects.sample(roots, suffix)
            level = means.pop(INTERCEPT, 0.0) if is_ordinal else 0.0
            moves = (mean * self._moved_by(name) for name, mean in means.items())
            shift = sum(moves, np.zeros(len(self._centres)))
            coefficients = self._coefficients(shift, suffix)
            if is_ordinal:
                own["cutpoints"] = self._cutpoints(level + self.level(shift))
            if self.integrated is not None:
                joined = deterministic("joined", xp.concatenate([coefficients, *effects]))
                root = roots[self.integrated]
                factor("likelihood", self.multilevel.log_likelihood(joined, own["sigma"], root))
                return
            X, total, _ = self._merged.observations.rows
            total = total + X @ coefficients if X.shape[1] else total
            predictors.append(
                total + self._columns.times(xp.concatenate(effects)) if self._columns else total
            )
        self._score(predictors, own)

    def _score(self, predictors: list[Array], own: dict[str, Array]) -> None:
        (_, y, trials), counts = self._merged
        if self.response.family_name == "gaussian":  # whose rows a program merges unaided
            observe("likelihood", self.response.family.make(predictors, own, trials), y)
        elif self.response.family_name in ("bernoulli", "binomial"):
            terms = y * predictors[0] - trials * softplus(xp, predictors[0])
            factor("likelihood", terms.sum() + self._log_ways)
        else:
            terms = self.response.family.make(predictors, own, trials).log_prob_inside(y)
            factor("likelihood", counts * terms)

    def _prior(self, name: str) -> Any:
        return self._priors[name]

    def _root(self, grouping: Grouping, suffix: str) -> Array:
        """The Cholesky factor of the effects' covariance."""
        size, rows = len(grouping.terms), []
        for run in grouping.runs:
            name = f"cor({grouping.named(*run)}){suffix}"
            correlation = sample(name, self._prior(name)) if len(run) > 1 else np.ones((1, 1))
            for place, term in enumerate(run):
                name = f"sd({grouping.named(term)}){suffix}"
                row = self._sd(name) * correlation[place]
                rows.append(xp.concatenate([np.zeros(run.start), row, np.zeros(size - run.stop)]))
        return deterministic(root_site(grouping, suffix), xp.stack(rows))

    def _sd(self, name: str) -> Array:
        """An integrated sd counts only as its square, so it may pass through 0. Its log would have
        a long tail there, which is slow to explore."""
        prior = self._prior(name)
        if name not in self._blurs or not isinstance(prior, dist.HalfStudentT | dist.HalfNormal):
            return sample(name, prior)
        stand_in = dist.Normal(0, 3)
        signed = sample(f"signed {name}", stand_in)
        sd, slope = self._blurs[name] * xp.sinh(signed), self._blurs[name] * xp.cosh(signed)
        factor(name, prior.log_prob(abs(sd)) + xp.log(slope) - stand_in.log_prob(signed))
        return sd

    def _moved_by(self, name: str) -> Array:
        """How the coefficients of the centred columns change with that of one as it stands."""
        column = self.design.common.names.index(name)
        moved = np.eye(1, len(self._centres), column)[0]
        moved[0] += self._centres[column] * (INTERCEPT in self.design.common.names)
        return moved

    def _coefficients(self, shift: Array, suffix: str) -> Array:
        """Of the centred columns, with `shift` added."""
        names = [name + suffix for name in self.design.common.names]
        keys = [name if name in self._priors else CENTRED + suffix for name in names]
        priors = [self._prior(key) for key in keys]
        normal = [j for j, prior in enumerate(priors) if type(prior) is dist.Normal]
        sparse = [
            j for j, prior in enumerate(priors) if isinstance(prior, str) and prior == HORSESHOE
        ]
        rest = [j for j in range(len(names)) if j not in {*normal, *sparse}]
        parts = [sample(f"own {keys[j]}", priors[j])[None] + shift[j] for j in rest]
        if normal:
            locs, scales = np.array([(priors[j].loc, priors[j].scale) for j in normal]).T
            parts.append(
                sample(f"normal{suffix}", dist.Normal(locs + _taken(shift, normal), scales))
            )
        if sparse:
            parts.append(self._horseshoe(sparse, suffix) + _taken(shift, sparse))
        order = np.argsort([*rest, *normal, *sparse]).tolist()
        shifted = _taken(xp.concatenate(parts), order) if parts else shift
        deterministic(coefficients_site(suffix), shifted - shift)
        return shifted

    def _cutpoints(self, level: Array) -> Array:
        """Less `level`, which they take as an intercept would."""
        prior = self._prior("cutpoints")
        if type(prior) is not dist.Ordered or type(prior.base) is not dist.Normal:
            return sample("cutpoints", prior) - level
        lowered = dist.Normal(prior.base.loc - level, prior.base.scale)
        found = sample("lowered", dist.Ordered(lowered, prior.event_shape[0]))
        deterministic("cutpoints", found + level)
        return found

    def _horseshoe(self, columns: list[int], suffix: str) -> Array:
        """Piironen and Vehtari's regularised form, expecting up to five columns to matter."""
        expected = min(len(columns) / 2, 5)
        guess = expected / (len(columns) - expected) / np.sqrt(self._n_rows)
        shared = guess * sample(f"horseshoe{suffix}", dist.HalfStudentT(2, 1))
        own = shared * sample(f"horseshoes{suffix}", dist.HalfCauchy(1), shape=len(columns))
        scales = own / xp.sqrt(1 + (own / WIDTH) ** 2) * self._unit / self._spreads[columns]
        return sample(f"shrunk{suffix}", dist.Normal(0, scales))

    def level(self, coefficients: Array) -> Array:
        """What centring takes from the predictor."""
        return coefficients @ self._centres

    def uncentred(self, coefficients: Array) -> Array:
        found = coefficients.copy()
        if INTERCEPT in self.design.common.names:
            found[..., 0] -= self.level(coefficients)
        return found


def coefficients_site(suffix: str) -> str:
    return f"coefficients{suffix}"


def root_site(grouping: Grouping, suffix: str) -> str:
    return f"root of {grouping.name}{suffix}"


def _taken(vector: Array, places: list[int]) -> Array:
    """The gradient of a look-up is slow, so the usual case is spared one."""
    return vector if places == list(range(len(vector))) else vector[np.array(places)]
