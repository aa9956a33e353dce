"""Tunbridge, on the programs in examples/."""

import runpy

from problems import ROOT, Problem, arguments

from contenders import CHAINS, DRAWS, Fit
from tunbridge import infer


class Sampler:
    def __init__(self, problem: Problem) -> None:
        self._model = runpy.run_path(str(ROOT / "examples" / f"{problem.model}.py"))["model"]
        self._data = arguments(self._model, problem.data())
        self._variables = problem.variables

    def compile(self) -> None:
        """The first fit compiles, and says how long that took."""

    def fit(self, seed: int) -> Fit:
        posterior = infer(
            self._model,
            kwargs=self._data,
            chains=CHAINS,
            draws=DRAWS,
            random_state=seed,
            progress=False,
        )
        return Fit(
            {name: posterior[name] for name in self._variables},
            int(posterior.sample_stats["diverging"].sum()),
            posterior.timings["warmup"] + posterior.timings["sampling"],
        )
