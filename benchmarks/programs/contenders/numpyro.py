"""NumPyro, with a chain on each of two host devices."""

import time

import jax
import numpy as np
import numpyro
from models import numpyro as models
from numpyro.infer import MCMC, NUTS
from problems import Problem, arguments

from contenders import CHAINS, DRAWS, Fit

_WARMUP = 1000  # NumPyro has no default: this is Stan's, and that of its own examples

numpyro.set_host_device_count(CHAINS)
numpyro.enable_x64()


def _keys(seed: int) -> jax.Array:
    return jax.random.split(jax.random.key(seed), CHAINS)


class Sampler:
    def __init__(self, problem: Problem) -> None:
        self._model = getattr(models, problem.model)
        self._data = arguments(self._model, problem.peer_data())
        self._variables = problem.variables

    def compile(self) -> None:
        # The same map as `chain_method="parallel"`, which would compile again at every run.
        self._chains = jax.pmap(self._chain).lower(_keys(0)).compile()

    def fit(self, seed: int) -> Fit:
        keys = _keys(seed)
        start = time.perf_counter()
        draws, diverging = jax.block_until_ready(self._chains(keys))
        seconds = time.perf_counter() - start
        return Fit(jax.device_get(draws), int(np.asarray(diverging).sum()), seconds)

    def _chain(self, key: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
        mcmc = MCMC(NUTS(self._model), num_warmup=_WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, **self._data)
        draws = mcmc.get_samples()
        return {name: draws[name] for name in self._variables}, mcmc.get_extra_fields()["diverging"]
