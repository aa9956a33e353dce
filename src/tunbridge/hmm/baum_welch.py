"""The two steps of Baum-Welch, for one chain on each group of sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.data.sequences import Sequences, runs_of, sums_within
from tunbridge.densities.em import Climb, climb
from tunbridge.densities.family import Components, Family
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Shares
from tunbridge.dist.statistics import Statistics
from tunbridge.hmm.components import HiddenChains
from tunbridge.hmm.rules import ChainRules
from tunbridge.hmm.trellis import UNKNOWN, Smoothed
from tunbridge.runtime.kernel import Floats, Ints, Longs


@dataclass(frozen=True, eq=False)
class Observed:
    """The sequences that one chain learns from, with a weight each, and any known states."""

    sequences: Sequences
    weights: Floats
    known: Ints | None = None

    @cached_property
    def n_steps(self) -> float:
        return float(self.weights @ self.sequences.lengths)

    @cached_property
    def mean_length(self) -> float:
        return self.n_steps / self.weights.sum()

    @property
    def step_weights(self) -> Floats:
        if self.weights.strides == (0,):  # one weight for all, which need not be spelled out
            return np.broadcast_to(self.weights[0], self.sequences.steps.n_rows)
        return np.repeat(self.weights, self.sequences.lengths)

    @property
    def steps(self) -> Training:
        return Training.ungrouped(self.sequences.steps, self.step_weights)

    @property
    def knows_states(self) -> bool:
        return self.known is not None

    def known_at(self, steps: Longs) -> Ints | None:
        return None if self.known is None else self.known[steps]

    def known_within(self, firsts: Longs, lengths: Longs) -> Longs:
        """The distinct pairs of a run of steps and a state that is known in it, as two rows."""
        states = self.known_at(runs_of(firsts, lengths))
        assert states is not None
        runs, size = np.arange(len(firsts)).repeat(lengths), int(states.max(initial=0)) + 1
        return np.array(np.divmod(np.unique((runs * size + states)[states != UNKNOWN]), size))

    def counted(self, states: Ints, size: int) -> tuple[Floats, Floats]:
        """The weighted starts and moves of a path, passing over its `UNKNOWN` steps."""
        before = np.append(size, states[:-1])  # an extra state stands before each sequence
        before[self.sequences.bounds[:-1][self.sequences.lengths > 0]] = size
        kept = (before != UNKNOWN) & (states != UNKNOWN)
        counts = np.bincount(
            (before * size + states)[kept], self.step_weights[kept], (size + 1) * size
        ).reshape(-1, size)
        return counts[-1].astype(np.float64), counts[:-1].astype(np.float64)

    def expected(self, model: HiddenChains, chain: int, family: Family | None) -> "Expected":
        """The E step, under one of the model's chains."""
        first = model.spans[chain].start
        totals: list[Expected] = []

        def summarise(done: Smoothed) -> Expected:
            block, members = done.block, Shares(done.shares, first)
            log_likelihoods = sums_within(block.bounds, done.forward.log_evidence)
            return Expected(
                float(self.weights[block.sequences] @ log_likelihoods),
                done.shares.take(block.firsts, axis=1).sum(axis=1),
                done.forward.expected_moves,
                family and family.summarise(done.table, members, model.emissions),
            )

        def collect(found: Expected) -> None:
            totals.append(totals.pop().merge(found) if totals else found)

        trellis = model.trellis(self.sequences, chain, self.known)
        trellis.each_smoothed(summarise, collect, self.weights)
        [total], moves = totals, np.zeros(trellis.chain.transition.shape)
        moves[trellis.chain.cells] = total.moves
        return Expected(total.log_likelihood, total.starts, moves, total.emitted)


@dataclass(frozen=True, eq=False)
class Expected(Statistics):
    """The statistics of one chain and its emissions, which have none where they are fixed."""

    log_likelihood: float
    starts: Floats
    moves: Floats
    emitted: Any

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.log_likelihood + other.log_likelihood,
            self.starts + other.starts,
            self.moves + other.moves,
            self.emitted and self.emitted.merge(other.emitted),
        )


def all_emitted(found: Sequence[Expected]) -> Any:
    first = found[0].emitted
    return first and first.concatenate([one.emitted for one in found])


@dataclass(frozen=True)
class BaumWelch:
    groups: Sequence[Observed]
    rules: ChainRules
    family: Family | None
    """None where the emissions are fixed."""
    estimate_emissions: Callable[[Any], Components]
    step_done: Callable[[], None]

    def run(self, model: HiddenChains, max_iter: int, tol: float) -> Climb[HiddenChains]:
        def push(found: list[Expected], earlier: list[Expected], share: float) -> list[Expected]:
            return [now.pushed(before, share) for now, before in zip(found, earlier, strict=True)]

        return climb(model, self.expect, self.maximise, max_iter, tol, self.step_done, push)

    def expect(self, model: HiddenChains) -> tuple[float, list[Expected]]:
        found = [own.expected(model, k, self.family) for k, own in enumerate(self.groups)]
        n_steps = sum(group.n_steps for group in self.groups)
        return sum(one.log_likelihood for one in found) / n_steps, found

    def maximise(self, found: Sequence[Expected]) -> HiddenChains:
        chains = tuple(self.rules.estimate(one.starts, one.moves) for one in found)
        lengths = np.array([group.mean_length for group in self.groups])
        return HiddenChains(chains, self.estimate_emissions(all_emitted(found)), lengths)

    def first_model(self, guesses: Sequence[Expected]) -> HiddenChains:
        """As `maximise`, but with any starting values that were given for the chain."""
        model = self.maximise(guesses)
        return replace(model, chains=tuple(map(self.rules.given_over, model.chains)))
