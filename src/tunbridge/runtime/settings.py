"""Checks on the settings that many models share."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from tunbridge.runtime.errors import InputError, quoted

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def non_negative(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number, 0 or more; got {value!r}.")
    return float(value)


def finite(name: str, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; got {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0; got {value!r}.")
    return float(value)


def proportion(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must be between 0 and 1; got {value!r}.")
    return float(value)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {quoted(choices, len(choices))}; got {value!r}.")
    return value


def generator(random_state: Seed) -> np.random.Generator:
    """Random numbers for drawing: fresh ones unless seeded."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(whole_number("random_state", random_state, least=0))


def fit_seed(random_state: Seed) -> int:
    """A seed for fitting. It is fixed by default, so that the same data give the same model."""
    return 0 if random_state is None else int(generator(random_state).integers(2**31))


def mapping_on(executor: Executor | None) -> Callable[..., Iterator[Any]]:
    """Its `map`, or without one the built-in."""
    if executor is not None and not hasattr(executor, "map"):
        raise InputError(f"executor must be one of concurrent.futures; got {executor!r:.60}.")
    return map if executor is None else executor.map
