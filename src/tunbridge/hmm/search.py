"""Short runs of Baum-Welch on a sample, to choose a start and a number of states."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np

from tunbridge.densities.em import Climb
from tunbridge.densities.family import Family
from tunbridge.hmm.baum_welch import BaumWelch, Expected, Observed
from tunbridge.hmm.components import HiddenChains
from tunbridge.hmm.rules import ChainRules
from tunbridge.hmm.starts import Guesses, sample_of
from tunbridge.hmm.surgery import Surgery
from tunbridge.hmm.ties import Ties
from tunbridge.runtime.errors import DataNotice, FitWarning, warn
from tunbridge.runtime.kernel import Ints

MOST_AUTO_STATES = 20
_PATIENCE = 2  # sizes tried beyond the best
_SAMPLE, _SAMPLE_FOR_ONE_START, _STEPS_A_STATE = 50_000, 8192, 256
FIRST_HEAT, _LAST_HEAT = 8, 40  # EM steps
_OPERATIONS = 3  # tried in vain before a model is left as it is
_ROUGH_TOL = 1e-6

_Run: TypeAlias = Climb[HiddenChains]


class Search:
    def __init__(
        self,
        group: Observed,
        family: Family,
        rules: ChainRules,
        n_init: int,
        max_iter: int,
        seed: int,
        step_done: Callable[[], None],
    ) -> None:
        self._rules, self._n_init, self._max_iter = rules, n_init, max_iter
        self._rng = np.random.default_rng(seed)
        n_steps = _SAMPLE_FOR_ONE_START if rules.size and n_init == 1 else _SAMPLE
        n_steps = max(n_steps, _STEPS_A_STATE * (rules.size or 0))
        outline = rules.outline(rules.size or 2)
        # An excerpt may begin in any state, and could not name a labelled step that is impossible.
        may_cut = outline.start.all() and (not group.knows_states or outline.transition.all())
        self._sample = sample_of(group, n_steps, whole=not may_cut)
        self._is_excerpt = self._sample.sequences.steps.n_rows < group.sequences.steps.n_rows
        self._guesses = Guesses(self._sample, family, rules)
        self._em = BaumWelch([self._sample], rules, family, family.estimate, step_done)

    def best(self) -> Expected:
        """The statistics from which to run EM on all the steps."""
        size = self._rules.size
        if size and self._n_init == 1:
            return self._guesses.distinct(size, 1, self._rng)[0]
        [found] = (self._best_of(size, self._n_init) if size else self._best_size()).statistics
        if not self._is_excerpt:
            return found
        spare = self._sample.weights.mean() / len(found.starts)  # for moves that the sample lacks
        return replace(found, starts=found.starts + spare, moves=found.moves + spare)

    def _best_of(self, size: int, n_fresh: int, paths: Iterable[Ints] = ()) -> _Run:
        guesses = self._guesses.distinct(size, n_fresh, self._rng)
        guesses += [self._guesses.of_path(path, size, self._rng) for path in paths]
        return self._refined(self._raced(guesses))

    def _raced(self, guesses: list[Expected]) -> _Run:
        """Race starts in heats. After each, half drop out and the rest run twice as long."""
        models, n_iter = [self._em.first_model([guess]) for guess in guesses], FIRST_HEAT
        while True:
            runs = sorted((self._run(model, n_iter) for model in models), key=self._rank)
            if len(runs) <= 2:
                return runs[0]
            models, n_iter = [run.model for run in runs[: -(-len(runs) // 2)]], 2 * n_iter

    def _refined(self, best: _Run) -> _Run:
        """Split one state and merge two others, for as long as that does better."""
        size = best.model.emissions.size
        for _ in range(size if size > 2 and self._may_operate else 0):
            paths = islice(Surgery(best.model, self._guesses, self._rng).rearranged(), _OPERATIONS)
            guesses = (self._guesses.of_path(path, size, self._rng) for path in paths)
            runs = (self._run(self._em.first_model([guess]), FIRST_HEAT) for guess in guesses)
            to_beat = self._rank(best, lead=1.0)
            better = next((run for run in runs if self._rank(run) < to_beat), None)
            if better is None:
                break
            best = self._run(better.model, FIRST_HEAT)
        return best

    @property
    def _may_operate(self) -> bool:
        rules = self._rules
        return self._sample.known is None and rules.start is None and rules.transition is None

    def _run(self, model: HiddenChains, n_iter: int) -> _Run:
        return self._em.run(model, min(n_iter, self._max_iter), _ROUGH_TOL)

    def _rank(self, run: _Run, lead: float = 0.0) -> tuple[bool, float]:
        """A collapsed state wins on likelihood, but not here. Rounding does not decide a tie."""
        by_step = run.statistics[0].log_likelihood / self._sample.n_steps
        by_step += lead / self._sample.sequences.steps.n_rows
        return self._is_collapsed(run.model), -round(by_step, 7)

    def _is_collapsed(self, model: HiddenChains) -> bool:
        """A number of states that was asked for may be meant for the tied values."""
        return model.singular or (self._rules.size is None and self._ties.caught_by(model))

    @cached_property
    def _ties(self) -> Ties:
        return Ties(self._sample.sequences)

    def _best_size(self) -> _Run:
        """The number of states with the lowest BIC. Splits of each size are starts for the next."""
        n_steps = max(self._sample.n_steps, self._sample.sequences.steps.n_rows)
        scale = n_steps / self._sample.n_steps  # weights may sum to 1
        runs: list[_Run] = []
        bics: list[float] = []
        for size in range(1, min(MOST_AUTO_STATES, max(int(n_steps) // 2, 1)) + 1):
            if size > 2:
                splits = islice(Surgery(runs[-1].model, self._guesses, self._rng).grown(), 2)
                best = self._best_of(size, -(-self._n_init // 4), splits)
            else:
                best = self._best_of(size, self._n_init if size > 1 else 1)
            runs.append(self._run(best.model, _LAST_HEAT))
            model, [found] = runs[-1].model, runs[-1].statistics
            bic = model.n_parameters * np.log(n_steps) - 2 * scale * found.log_likelihood
            bics.append(np.inf if size > 1 and self._is_collapsed(model) else bic)
            if size > np.argmin(bics) + _PATIENCE:
                break
        if any(self._ties.caught_by(run.model) for run in runs[np.argmin(bics) + 1 :]):
            warn(
                DataNotice(
                    "Passed over models whose states only catch values that often recur. For "
                    "counts or ratings, the 'poisson' or 'categorical' emission fits better."
                )
            )
        if np.argmin(bics) + 1 == MOST_AUTO_STATES:
            warn(FitWarning(f"The search stopped at {size} states. Set n_states for more."))
        return runs[np.argmin(bics)]
