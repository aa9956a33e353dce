"""The libraries under test, each behind one interface and imported only when it is asked for."""

from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np
from problems import Problem

CHAINS, DRAWS = 2, 1000

OURS = "tunbridge"
# name: the module whose `Sampler` runs it, and that sampler's options
CONTENDERS: dict[str, tuple[str, dict[str, Any]]] = {
    OURS: ("tunbridge", {}),
    "numpyro": ("numpyro", {}),
    "pymc-diag": ("pymc", {"adaptation": "diag"}),
    "pymc-low-rank": ("pymc", {"adaptation": "low_rank"}),
    "stanli": ("stanli", {}),
}


class Fit(NamedTuple):
    draws: dict[str, np.ndarray]  # chain, draw, ...
    divergences: int
    seconds: float  # warm-up and sampling, with neither compiling nor the packing of results


class Sampler(Protocol):
    def compile(self) -> None:
        """Build the model, and do all the work that later fits need not repeat."""

    def fit(self, seed: int) -> Fit: ...


def library(contender: str) -> str:
    return CONTENDERS[contender][0]


def load(contender: str, problem: Problem) -> Sampler:
    """Import the library and read the data, neither of which is timed."""
    module, options = CONTENDERS[contender]
    return import_module(f"{__name__}.{module}").Sampler(problem, **options)
