"""What each draw of a regression says of some rows, a block of rows at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tunbridge.dist.base import Distribution
from tunbridge.posterior.origin import Draws
from tunbridge.regression.design import Design, Grouped, Grouping, Predictors
from tunbridge.regression.naming import roots_in
from tunbridge.regression.response import Response
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each, spans

_CELLS_A_BLOCK, _MOST_COPIED = 2**17, 2**25


class Predicting:
    """`draws` have one leading axis. Arrays of predictors are draws by rows."""

    def __init__(self, design: Design, response: Response, draws: Draws, seed: int) -> None:
        self._design, self._response, self._draws, self._seed = design, response, {**draws}, seed
        self.n_draws = len(next(iter(draws.values())))
        self._roots: dict[tuple[str, str], Floats] = {}

    def at_the_means(self) -> "Predicting":
        """One draw, in which new groups have no effects."""
        means = {name: own.mean(axis=0, keepdims=True) for name, own in self._draws.items()}
        means |= {name: 0 * own for name, own in means.items() if name.startswith("sd(")}
        return Predicting(self._design, self._response, means, self._seed)

    @cached_property
    def _coefficients(self) -> list[Floats]:
        names = self._design.common.names
        each = (
            [self._draws[name + suffix] for name in names] for suffix in self._response.suffixes
        )
        return [np.reshape(own, (len(names), self.n_draws)).T for own in each]

    def predictors(self, rows: Predictors) -> list[Floats]:
        """In memory a row's draws lie together, as look-ups and quantiles want them."""
        found = [rows.X @ own.T + np.reshape(rows.offset, (-1, 1)) for own in self._coefficients]
        for output, total in enumerate(found):
            for grouping, own in zip(self._design.groupings, rows.groups, strict=True):
                codes, places = np.unique(own.codes, return_inverse=True)
                each = zip(self._effects(grouping, own, codes, output), own.Z.T, strict=True)
                for effects, z in each:
                    total += effects[places] * z[:, None]
        return [total.T for total in found]

    def _effects(self, grouping: Grouping, own: Grouped, codes: Any, output: int) -> list[Floats]:
        """For each term, `codes` by draws. The codes are sorted."""
        suffix, size = self._response.suffixes[output], len(grouping.terms)
        known, new = np.split(codes, [codes.searchsorted(grouping.size)])
        found = [self._draws[grouping.named(k) + suffix].T[known] for k in range(size)]
        if not len(new):
            return found
        if (key := (grouping.name, suffix)) not in self._roots:
            self._roots[key] = roots_in(self._draws, grouping, suffix)
        rngs = (
            np.random.default_rng([self._seed, output, own.seeds[k]]) for k in new - grouping.size
        )
        drawn = self._roots[key] @ np.stack(
            [rng.standard_normal((self.n_draws, size)) for rng in rngs], -1
        )
        return [np.vstack([effects, drawn[:, k].T]) for k, effects in enumerate(found)]

    def distribution(self, predictors: list[Floats], trials: Floats) -> Distribution:
        family = self._response.family
        return family.make(
            predictors, {name: self._draws[name][:, None] for name in family.parameters}, trials
        )

    def chances(self, predictors: list[Floats]) -> Floats:
        """Labels by draws by rows."""
        distribution = self.distribution(predictors, np.ones(1))
        return np.exp([distribution.log_prob(k) for k in range(len(self._response.labels))])

    def _lay_out_for(self, n_rows: int) -> None:
        """Put each group's draws together in memory, if they will be looked up more than once."""
        for name, own in self._draws.items():
            if own.ndim == 2 and own.shape[1] < n_rows and own.size <= _MOST_COPIED:
                self._draws[name] = np.asfortranarray(own)

    def by_block(
        self, rows: Predictors, n_results: int, use: Callable[[list[Floats], slice], Floats]
    ) -> Floats:
        """Results by rows, from `use` of each block's predictors."""
        found = np.empty((n_results, len(rows.offset)))
        width = self.n_draws * max(len(self._response.labels), 1)
        self._lay_out_for(len(rows.offset))

        def fill(block: slice) -> None:
            found[:, block] = use(self.predictors(rows.take(block)), block)

        for_each(fill, spans(len(rows.offset), 1 + _CELLS_A_BLOCK // width) if found.size else [])
        return found
