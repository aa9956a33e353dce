"""From groups of sequences to a fit: by counting, from given emissions, or from a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunbridge.data.schema import Form, Schema
from tunbridge.densities.base import Density
from tunbridge.densities.em import doubt_unless
from tunbridge.densities.family import Components, Family
from tunbridge.densities.given import Given
from tunbridge.densities.training import Training
from tunbridge.hmm.baum_welch import BaumWelch, Expected, Observed, all_emitted
from tunbridge.hmm.components import HiddenChains, SequenceFit
from tunbridge.hmm.emissions import Anchored
from tunbridge.hmm.rules import ChainRules
from tunbridge.hmm.search import FIRST_HEAT, Search
from tunbridge.hmm.trellis import UNKNOWN
from tunbridge.runtime.errors import FitWarning, InputError, warn

_STEPS_TO_GUARD = 16_384
_STAYS = (0.0, 0.9, 0.99)
_HOPELESS = 50  # nats behind, at every step


@dataclass(frozen=True)
class Learner:
    steps: Training
    """All the groups' steps, in one group."""
    groups: Sequence[Observed]
    rules: ChainRules
    max_iter: int
    tol: float
    step_done: Callable[[], None]

    @property
    def _schema(self) -> Schema:
        return self.steps.table.schema

    def from_given(self, given: Given, density: Density | None) -> SequenceFit:
        """Start from given emissions. Without a `density` to learn them by, they are fixed."""
        if len(self.groups) > 1:
            raise InputError(
                "A classifier learns each class's emissions from its own start: give emission as "
                "a name or a density, not as a distribution."
            )
        if density is None:
            return self._from_emissions(self._em(None, lambda _: given), given)
        self._doubt_if_far(given)
        anchored = Anchored(self._guarded(density), given, self.rules.fixed)
        fit = self._from_emissions(self._em(anchored.family, anchored), given)
        emissions = anchored.finished(fit.components.emissions, self._schema)
        return replace(fit, components=replace(fit.components, emissions=emissions))

    def _doubt_if_far(self, given: Given) -> None:
        """EM cannot tell apart the states that start with no steps."""
        scores = given.score(
            self._sample.table.take(np.arange(0, self._sample.table.n_rows, given.size))
        )
        n_hopeful = (scores > scores.max(axis=0) - _HOPELESS).any(axis=1).sum()
        if n_hopeful == 1 < given.size:
            warn(FitWarning("One state starts with every step. Give emissions nearer the data."))

    def _from_emissions(self, em: BaumWelch, given: Given) -> SequenceFit:
        """An even chain is near a saddle where emissions are alike, so stickier ones race it."""
        outline, emissions = self.rules.outline(given.size), given.compiled or given
        stays = _STAYS if self.rules.transition is None and self.tol > 0 else _STAYS[:1]
        models = []
        for stay in stays:
            transition = outline.transition
            if stay:
                transition = (1 - stay) * transition + stay * np.eye(given.size)
            models.append(
                HiddenChains((replace(outline, transition=transition),), emissions, np.ones(1))
            )
        if len(models) > 1:
            runs = [em.run(model, min(FIRST_HEAT, self.max_iter), self.tol) for model in models]
            models = [max(runs, key=lambda run: run.statistics[0].log_likelihood).model]
        return self._climbed(em, models[0])

    def from_search(self, density: Density, n_init: int, seed: int) -> SequenceFit:
        size, n_steps = self.rules.size, self.steps.table.n_rows
        if size and size > n_steps:
            raise InputError(
                f"n_states is {size}, but X has only {n_steps} step{'s' * (n_steps > 1)}."
            )
        self.steps.table.require_finite()
        counted = self._counted(density)
        if counted is not None:
            return counted
        family, rules = self._guarded(density), self.rules
        em = self._em(family, family.estimate)
        guesses = [
            Search(group, family, rules, n_init, self.max_iter, seed, self.step_done).best()
            for group in self.groups
        ]
        fit = self._climbed(em, em.first_model(guesses) if n_init == 1 else em.maximise(guesses))
        return _in_order(fit) if rules.states_are_alike and not self.groups[0].knows_states else fit

    def _counted(self, density: Density) -> SequenceFit | None:
        """The answer at once, where every state is known and nothing else is hidden."""
        known, size = self.groups[0].known, self.rules.size
        if known is None or size is None or (known == UNKNOWN).any():
            return None
        labelled = Training(self.steps.table, known, self.steps.weights, size)
        family, outline = density.family(labelled), self.rules.outline(size)
        starts, moves = self.groups[0].counted(known, size)
        forbidden = starts[outline.start == 0].any() or moves[outline.transition == 0].any()
        if forbidden or family.needs_em(labelled):  # Baum-Welch names a forbidden step
            return None
        found = Expected(0.0, starts, moves, family.start(labelled, np.random.default_rng(0)))
        em = self._em(family, family.estimate)
        return SequenceFit(self._schema, family, found.emitted, em.maximise([found]))

    def _em(self, family: Family | None, estimate: Callable[[Any], Components]) -> BaumWelch:
        return BaumWelch(self.groups, self.rules, family, estimate, self.step_done)

    def _guarded(self, density: Density) -> Family:
        return density.family(self.steps).guarded(self._sample)

    @cached_property
    def _sample(self) -> Training:
        n_steps = self.steps.table.n_rows
        return self.steps.take(np.arange(0, n_steps, -(-n_steps // _STEPS_TO_GUARD)))

    def _climbed(self, em: BaumWelch, first: HiddenChains) -> SequenceFit:
        model, found, n_iter, converged = em.run(first, self.max_iter, self.tol)
        doubt_unless(converged, n_iter, self.tol)
        return SequenceFit(self._schema, em.family, all_emitted(found), model, n_iter, converged)


def _in_order(fit: SequenceFit) -> SequenceFit:
    """Number each chain's states by their means, so that no seed decides which comes first."""
    model = fit.components
    means = _state_means(model.emissions, fit.schema)
    chains, places = [], np.empty(model.emissions.size, np.int32)
    for chain, span in zip(model.chains, model.spans, strict=True):
        order = np.lexsort([-chain.durations, *(column[span] for column in reversed(means))])
        places[span.start + order] = np.arange(span.start, span.stop)
        chains.append(chain.reordered(order))
    statistics = fit.family.regrouped(fit.statistics, places, len(places))
    model = replace(model, chains=tuple(chains), emissions=fit.family.estimate(statistics))
    return replace(fit, statistics=statistics, components=model)


def _state_means(emissions: Components, schema: Schema) -> list[NDArray[Any]]:
    """Of the numeric columns, and then of the places of the labels in the categorical ones."""
    marginals = emissions.marginals(schema)
    forms = Form.REALS.value + Form.TALLIES.value, Form.CODES.value
    columns = [j for kinds in forms for j in schema.columns_of(*kinds) if not schema.is_unused(j)]
    return [marginals[name].mean for name in map(schema.name, columns) if name in marginals]
