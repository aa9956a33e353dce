"""Stan, interpreted by stanli in its fast mode."""

import time
from pathlib import Path

import models
import stanli
from problems import Problem

from contenders import CHAINS, DRAWS, Fit


class Sampler:
    def __init__(self, problem: Problem) -> None:
        self._file = Path(models.__file__).with_name("stan") / f"{problem.model}.stan"
        self._data = problem.peer_data()
        self._variables = problem.variables

    def compile(self) -> None:
        self._model = stanli.Model(stan_file=str(self._file), data=self._data, fast_math=True)

    def fit(self, seed: int) -> Fit:
        start = time.perf_counter()
        fit = self._model.sample(chains=CHAINS, samples=DRAWS, seed=seed, refresh=0)
        seconds = time.perf_counter() - start
        draws = {name: fit.draws(name) for name in self._variables}
        return Fit(draws, int(fit.divergences.sum()), seconds)
