"""What a posterior keeps of the simulations that made it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunbridge.inference.abc.generations import Progress
from tunbridge.inference.abc.simulation import NUMERICAL, numbers
from tunbridge.posterior.origin import Draws
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator


@dataclass(eq=False)
class SimulatedOrigin:
    progress: Progress
    settings: dict[str, Any]  # that a resumed run must share

    @property
    def is_attached(self) -> bool:
        return False  # there is no likelihood to ask for

    def attach(
        self,
        program: Callable[..., Any],
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
    ) -> None:
        self._simulator = program

    def predict(
        self,
        posterior: Posterior,
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
        fresh: Sequence[str],
        random_state: Seed,
    ) -> Draws:
        """`args` and `kwargs` follow the simulator's own two arguments."""
        if len(self.progress.populations) > 1:
            raise InputError("To predict, fit the chosen model on its own.")
        if "_simulator" not in vars(self):
            raise InputError("Give this posterior its simulator: tb.load(path, program=simulator).")
        rng, values = generator(random_state), {name: own[0] for name, own in posterior.items()}

        def run(own: dict[str, Any]) -> Floats:
            return numbers(self._simulator(own, rng, *args or (), **kwargs or {}))

        if self.settings["vectorized"]:
            return {"simulated": run({name: own.copy() for name, own in values.items()})[None]}
        rows = range(posterior.n_draws)
        found, errors = [], []
        for row in rows:
            try:
                found.append(run({name: own[row].copy() for name, own in values.items()}))
            except NUMERICAL as error:  # a failure here is a failure as it was in the fit
                found.append(np.array(np.nan))
                errors.append(error)
        if len(errors) == len(rows):
            raise errors[0]
        if len({own.shape for own in found if own.ndim}) > 1:
            raise InputError("Simulations differ in shape, so call the simulator on each draw.")
        return {"simulated": np.stack(np.broadcast_arrays(*found))[None]}

    def log_likelihood(self, posterior: Posterior) -> Iterator[dict[str, Floats]]:
        raise InputError("ABC has no likelihood. To compare simulators, give them all to tb.abc.")

    def extended(self, posterior: Posterior, draws: int, progress: bool) -> Posterior:
        raise InputError("To go on simulating, call tb.abc again with resume=posterior.")
