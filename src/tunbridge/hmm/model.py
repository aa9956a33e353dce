"""`HMM`: its settings, and how it learns. `queries` has what can be asked of it."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import is_spread
from tunbridge.data.ragged import Lists, Ragged, read_batch, read_sequences
from tunbridge.data.schema import Schema
from tunbridge.data.sequences import Sequences, steps_of
from tunbridge.densities.base import Density, warn_if_singular
from tunbridge.densities.factors.base import Prior
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.dist.base import Distribution
from tunbridge.hmm import porting
from tunbridge.hmm.baum_welch import Observed
from tunbridge.hmm.components import HiddenChains, SequenceFit
from tunbridge.hmm.design import Design
from tunbridge.hmm.known import one_a_sequence
from tunbridge.hmm.learning import Learner
from tunbridge.hmm.queries import Queries
from tunbridge.hmm.spread import SpreadObserved
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, fit_seed, non_negative, whole_number
from tunbridge.runtime.threads import single_threaded_blas

_CANNOT_NEST = "An HMM can stand in a classifier, but not in a mixture or another HMM."


class HMM(Queries, Density):
    """A hidden Markov model whose states emit any density.

    `X` is one sequence (a vector, or steps by columns), a list of sequences, or their steps end to
    end with `lengths`.

    Parameters
    ----------
    n_states
        A number, or `"auto"` to choose one by BIC, or to take it from `y` or from given values.
    emission
        `"gaussian"`, `"diag"`, `"tied"`, `"spherical"` or `"student_t"` for the numeric columns,
        with columns of labels categorical; `"poisson"` or `"categorical"` for all columns; any
        density, such as `tb.GaussianMixture(2)`; or a distribution batched over the states, as
        the starting values.
    prior
        `"auto"` is weak, a number is a pseudo-count, and `None` is maximum likelihood. A dictionary
        sets `"start"`, `"transition"` and the families apart. A density keeps its own prior.
    start, transition
        Starting values, whose zeros stay zero. `transition="left-to-right"` begins in state 0 and
        only stays or moves to the next.
    fixed
        What is not learned, of `"start"`, `"transition"` and `"emission"`, or a normal emission's
        `"loc"` and `"scale"`.
    columns
        Kinds for some columns, as for `Independent`.
    states, levels
        Names for the states, and for the outcomes of a given `Categorical`.
    max_iter, tol
        EM stops when the mean log likelihood of a step changes by less than `tol`. With `tol=0`
        it takes all `max_iter` steps.
    n_init
        How many starts to race. The best one is run to convergence.
    random_state
        Seeds the starts and the draws. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long fit.
    """

    learns_from_batches = False

    def __init__(
        self,
        n_states: int | str = "auto",
        emission: Any = "gaussian",
        prior: Prior = "auto",
        *,
        start: ArrayLike | None = None,
        transition: ArrayLike | str | None = None,
        fixed: Sequence[str] = (),
        columns: ColumnKinds = None,
        states: Sequence[Any] | None = None,
        levels: Sequence[Any] | None = None,
        max_iter: int = 1000,
        tol: float = 1e-7,
        n_init: int = 8,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.prior = prior
        self.start = start
        self.transition = transition
        self.fixed = fixed
        self.columns = columns
        self.states = states
        self.levels = levels
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.progress = progress

    @classmethod
    def from_parameters(
        cls, start: ArrayLike, transition: ArrayLike, emission: Distribution, **settings: Any
    ) -> Self:
        """A model that is ready to use. `fit` would go on from these values, under `settings`.

        `emission` has the states on its first axis, as `tb.dist.Categorical(probs)` has with a row
        of `probs` for each state. A second batch axis lists independent columns.
        """
        if not isinstance(emission, Distribution) or start is None or transition is None:
            raise InputError("Give start, transition, and an emission such as tb.dist.Normal(...).")
        model = cls(emission=emission, start=start, transition=transition, **settings)
        design = Design(model)
        assert design.given is not None
        chains = HiddenChains((design.rules.outline(design.given.size),), design.given, np.ones(1))
        fit = SequenceFit(design.given.schema(design.levels), None, None, chains, 0, False)
        model._keep(fit, design.states, listed=False)
        return model

    @classmethod
    def from_hmmlearn(cls, model: Any, **settings: Any) -> Self:
        """The same model as one of hmmlearn's, which has been fitted or given its parameters."""
        emission = porting.emission_from_hmmlearn(model)
        return cls.from_parameters(model.startprob_, model.transmat_, emission, **settings)

    def to_hmmlearn(self) -> Any:
        """The same model in hmmlearn. Labels other than small whole numbers are numbered in the
        order of `levels_`."""
        return porting.to_hmmlearn(self._chain, self._model.emissions, self.fit_.schema)

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, lengths: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from sequences. `y` holds the known states, with None or NaN for the others.

        `sample_weight` has one weight a sequence.
        """
        design = Design(self)
        if is_spread(X):
            spread = SpreadObserved.of(design, self.columns, X, lengths, sample_weight)
            return self._fit(design, *spread.with_states(design, y), listed=False)
        # Nested states show that plain lists in X are sequences, and flat ones that they are steps.
        lists: Lists = None if y is None else "sequences" if one_a_sequence(y) else "steps"
        whole = read_sequences(X, lengths, lists, design.given.width if design.given else None)
        states, known = design.states_in(y, whole)
        ragged, weights, kept = weighted_rows(whole, sample_weight)
        if known is not None and not isinstance(kept, slice):
            known = known[steps_of(whole.bounds, kept)]
        everything = Observed(design.encoded(ragged), weights, known)
        return self._fit(design, everything, states, listed=whole.packing == "listed")

    def _fit(self, design: Design, everything: Observed, states: Any, listed: bool) -> Self:
        fit = self._learned(design, everything, [everything])
        warn_if_singular(fit)
        self._keep(fit, states, listed)
        return self

    def _keep(self, fit: SequenceFit, states: NDArray[Any] | None, listed: bool) -> None:
        states = np.arange(fit.components.emissions.size) if states is None else states
        self.fit_, self.states_, self.fitted_on_lists_ = fit, states, listed

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> NoReturn:
        raise InputError(_CANNOT_NEST)

    def open_rows(self, X: Any) -> Ragged:
        return read_batch(X, None)

    def encode(self, X: Any, schema: Schema, owner: str) -> Sequences:
        return self._encoded(read_batch(X, schema.n_modelled), schema, owner)

    def training_table(self, source: Any, weight: float) -> Sequences:
        return Design(self).encoded(source)

    def learn(self, training: Training) -> SequenceFit:
        sequences = training.table
        if not isinstance(sequences, Sequences):
            raise InputError(_CANNOT_NEST)
        by_group = map(training.group_rows, range(training.n_groups))
        groups = [Observed(sequences.take(rows), training.weights[rows]) for rows in by_group]
        if not all(group.n_steps for group in groups):
            raise InputError("Every sequence of one class is empty.")
        return self._learned(Design(self), Observed(sequences, training.weights), groups)

    def _learned(self, design: Design, everything: Observed, groups: list[Observed]) -> SequenceFit:
        max_iter, tol = whole_number("max_iter", self.max_iter), non_negative("tol", self.tol)
        n_init, seed = whole_number("n_init", self.n_init), fit_seed(self.random_state)
        steps = everything.steps
        with single_threaded_blas(), progress_bar("Baum-Welch", None, self.progress) as step_done:
            learner = Learner(steps, groups, design.rules, max_iter, tol, step_done)
            if design.given is None:
                return learner.from_search(design.density(steps.table.schema), n_init, seed)
            fixed = "emission" in design.rules.fixed
            return learner.from_given(
                design.given, None if fixed else design.density(steps.table.schema)
            )
