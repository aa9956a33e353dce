"""What every method is given, and what it gives back."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tunbridge.posterior.origin import Draws
from tunbridge.programs.compiling import seconds_compiling
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.program import Program
from tunbridge.programs.shapes import corner
from tunbridge.programs.survey import Survey
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar

OTHER_PROGRAM = "This is not the program that was fitted: its unknowns differ."


@dataclass
class Job:
    program: Program
    chains: int
    draws: int
    rng: np.random.Generator
    progress: bool
    timings: dict[str, float] = field(default_factory=lambda: {"warmup": 0.0, "sampling": 0.0})

    @property
    def total(self) -> int:
        return self.chains * self.draws

    @contextlib.contextmanager
    def phase(self, name: str, steps: int | None = None) -> Iterator[Callable[..., None]]:
        """Time "warmup" or "sampling", less any compiling, and yield its progress bar."""
        start = time.perf_counter() - seconds_compiling()
        try:
            with progress_bar(name.capitalize(), steps, self.progress) as advance:
                yield advance
        finally:
            self.timings[name] += time.perf_counter() - seconds_compiling() - start

    def by_chain(self, rows: Mapping[str, Any]) -> Draws:
        return {
            name: a.reshape(self.chains, -1 if a.size else self.draws, *a.shape[1:])
            for name, a in rows.items()
        }


@dataclass
class Result:
    draws: Draws
    observed: dict[str, Floats]
    diagnostics: dict[str, Any] = field(default_factory=dict)
    sample_stats: Draws = field(default_factory=dict)
    log_evidence: float | None = None
    outcomes: Draws = field(default_factory=dict)
    chances: Floats | None = None
    sampler: dict[str, Any] | None = None
    """What a Markov chain needs in order to go on, as values that can be saved."""


def survey_or_none(program: Program) -> Survey | None:
    """None for a program that must run on actual numbers."""
    try:
        return Survey(program)
    except (Untraceable, TypeError):  # a true fault shows again, more plainly, on actual numbers
        return None


def for_actual_numbers(program: Program) -> Program:
    """The program, told which gaps it can sum out. Only a trace can show that they go unused."""
    survey, told = survey_or_none(program), copy.copy(program)
    sites = survey.sites.values() if survey else ()
    told.unused_gaps = frozenset(s.name for s in sites if s.gaps is not None and not s.is_imputed)
    return told


def resumed(state: dict[str, Any]) -> np.random.Generator:
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state
    return rng


def joined(one: Draws, other: Draws, axis: int) -> Draws:
    """Along the chains or the draws, with NaN where one lacks a variable or some of its cells."""
    leading = [next(iter(draws.values())).shape[:2] for draws in (one, other)]
    both = {}
    for name in one | other:
        shapes = (draws[name].shape[2:] for draws in (one, other) if name in draws)
        cells = tuple(map(max, zip(*shapes, strict=True)))
        parts = (
            _padded(d.get(name), n + cells) for d, n in zip((one, other), leading, strict=True)
        )
        both[name] = np.concatenate(list(parts), axis=axis)
    return both


def _padded(array: Any, shape: tuple[int, ...]) -> Any:
    if array is not None and array.shape == shape:
        return array
    padded = np.full(shape, np.nan)
    if array is not None:
        padded[corner(array.shape)] = array
    return padded
