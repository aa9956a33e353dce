"""How much a point promises, and the search for the point that promises most."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from tunbridge.dist.matrices import semidefinite_root
from tunbridge.dist.normal import LOG_ROOT_TWO_PI
from tunbridge.optimize.improvement import log_gain, log_rise_of_maximum
from tunbridge.optimize.space import Space
from tunbridge.optimize.surrogate import Surrogate
from tunbridge.runtime.kernel import Floats

ACQUISITIONS = ("ei", "kg", "thompson", "ucb")
_N_ANYWHERE, _N_NEARBY, _N_CLIMBED, _MOST_EVALUATIONS = 256, 256, 4, 16
_N_DRAWN, _N_WEIGHED = 400, 48
_OPTIMISM = 2.0


@dataclass(frozen=True, eq=False)
class Prospects:
    """`limits` are outcomes that must stay below 0. `incumbents` are good trials, best first."""

    objective: Surrogate | None
    limits: Sequence[Surrogate]
    incumbents: Floats
    """Empty if no trial has kept within the limits."""

    @cached_property
    def _to_beat(self) -> float:
        assert self.objective is not None
        return float(self.objective.at(self.incumbents)[0].min())

    def log_feasible(self, points: Floats, with_slopes: bool = False) -> tuple[Floats, Floats]:
        logs, gradients = np.zeros(len(points)), np.zeros(points.shape)
        for limit in self.limits:
            means, spreads, slopes = limit.at(points)
            z = (limit.warp(0.0) - means) / spreads
            logs += log_ndtr(z)
            if with_slopes:
                rise = np.exp(-(z**2) / 2 - LOG_ROOT_TWO_PI - log_ndtr(z)) / spreads
                gradients += slopes(-rise, -rise * z)
        return logs, gradients

    def score(self, points: Floats, rule: str, with_slopes: bool = False) -> tuple[Floats, Floats]:
        """The log expected improvement, or the confidence bound."""
        scores, gradients = self.log_feasible(points, with_slopes)
        if self.objective is None or not len(self.incumbents):
            return scores, gradients
        means, spreads, slopes = self.objective.at(points)
        if rule == "ucb":
            own, ones = _OPTIMISM * spreads - means, np.ones(len(points))
            return scores + own, gradients + (slopes(-ones, _OPTIMISM * ones) if with_slopes else 0)
        z = ((self._to_beat - means) / spreads).clip(-1e4)
        gains = log_gain(z)
        if with_slopes:
            by_spread = np.exp(-(z**2) / 2 - LOG_ROOT_TWO_PI - gains)
            gradients += slopes(-np.exp(log_ndtr(z) - gains) / spreads, by_spread / spreads)
        return scores + np.log(spreads) + gains, gradients

    def _candidates(self, space: Space, rng: np.random.Generator) -> Floats:
        if space.size <= _N_ANYWHERE + _N_NEARBY:
            return space.everything()
        points = rng.random((_N_ANYWHERE + _N_NEARBY, space.width))
        if len(self.incumbents):
            centres = self.incumbents[
                np.minimum(rng.geometric(0.5, _N_NEARBY), len(self.incumbents)) - 1
            ]
            reaches = 10 ** rng.uniform(-2.5, -0.5, (_N_NEARBY, 1))
            moved = rng.random(centres.shape) < min(8 / space.width, 1)
            steps = reaches * rng.standard_normal(centres.shape) * moved
            jumps = 2 * rng.random(centres.shape) * (rng.random(centres.shape) < 1 / space.width)
            points[_N_ANYWHERE:] = centres + np.where(space.ordered, steps, jumps)
        return space.snapped(points)

    def _climbed(self, starts: Floats, rule: str, space: Space) -> Floats:
        """All together, in units of the length scales."""
        model = self.objective or self.limits[0]
        units = np.minimum(model.process.kernel.length_scale, 1.0) * space.ordered / 8  # type: ignore[attr-defined]

        def loss(moves: Floats) -> tuple[float, Floats]:
            scores, gradients = self.score(starts + moves.reshape(starts.shape) * units, rule, True)
            return -scores.sum(), -(gradients * units).ravel()

        room = np.stack([-starts, 1 - starts], axis=-1) / np.where(units > 0, units, 1.0)[:, None]
        options = {"maxfun": _MOST_EVALUATIONS, "ftol": 1e-5}
        found = minimize(
            loss,
            np.zeros(starts.size),
            jac=True,
            method="L-BFGS-B",
            bounds=room.reshape(-1, 2),
            options=options,
        )
        return space.snapped(starts + found.x.reshape(starts.shape) * units)

    def most_promising(
        self,
        rule: str,
        space: Space,
        is_allowed: Callable[[Floats], Floats],
        rng: np.random.Generator,
    ) -> Floats | None:
        """None if no candidate is allowed."""
        points = self._candidates(space, rng)
        scores = self.score(points, rule)[0]
        if space.size > len(points) and space.ordered.any():
            groups = np.array_split(np.arange(len(points)), _N_CLIMBED)
            climbed = self._climbed(
                points[[own[scores[own].argmax()] for own in groups]], rule, space
            )
            points = np.vstack([climbed, points])
            scores = np.append(self.score(climbed, rule)[0], scores)
        order = np.argsort(-scores, kind="stable")
        if rule in ("ei", "ucb") or self.objective is None or not len(self.incumbents):
            for some in np.split(order, [_N_CLIMBED]):  # one of the first few usually is
                if (fine := is_allowed(points[some])).any():
                    return points[some[fine.argmax()]]
            return None

        points = points[order[is_allowed(points[order]).astype(bool)][:_N_DRAWN]]
        if not len(points):
            return None
        if rule == "thompson":
            means, covariance = self.objective.process.joint(points)
            drawn = means + semidefinite_root(covariance) @ rng.standard_normal(len(means))
            allowed = np.log(rng.random()) <= (logs := self.log_feasible(points)[0]) - logs.max()
            return points[np.where(allowed, drawn, np.inf).argmin()]
        return self._of_most_knowledge(
            points[np.unique(np.geomspace(1, len(points), 3 * _N_WEIGHED).astype(int) - 1)]
        )

    def _of_most_knowledge(self, points: Floats) -> Floats:
        """The knowledge gradient, with the final choice among these points and the incumbents."""
        assert self.objective is not None
        process, logs = self.objective.process, self.log_feasible(points)[0]
        means, covariance = process.joint(np.vstack([points, self.incumbents]))
        choosable = np.append(logs > np.log(0.5), np.ones(len(self.incumbents), bool))
        spreads = np.sqrt(np.diag(covariance).clip(0)[: len(points)] + process.noise)
        slopes = covariance[: len(points), choosable] / spreads[:, None]
        return points[(log_rise_of_maximum(-means[choosable], slopes) + logs).argmax()]
