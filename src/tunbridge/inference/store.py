"""The draws and statistics of Hamiltonian chains, as they arrive."""

import numpy as np

from tunbridge.inference.chains import Stretch
from tunbridge.inference.job import Job
from tunbridge.posterior.origin import Draws
from tunbridge.programs.target import Target

_ROWS_AT_ONCE = 256
_STATISTICS = {
    "lp": float,
    "energy": float,
    "acceptance_rate": float,
    "n_steps": int,
    "diverging": bool,
}


class Store:
    """Turns positions into draws as they come, so that only the draws are ever held."""

    def __init__(self, target: Target, job: Job, has_trees: bool) -> None:
        self._target, self._shape = target, (job.chains, job.draws)
        kinds = _STATISTICS | ({"tree_depth": int} if has_trees else {})
        self._stats: Draws = {name: np.empty(self._shape, kind) for name, kind in kinds.items()}
        self._draws: Draws = {}
        self._pending: list[Stretch] = []
        self.count = 0

    def add(self, stretch: Stretch) -> None:
        self._pending.append(stretch)
        if sum(s["lp"].size for s in self._pending) >= _ROWS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        joined = Stretch.joined(self._pending)
        n_chains, n = joined["lp"].shape
        rows = np.concatenate(joined.positions), np.concatenate(joined.spare_noise)
        span = slice(self.count, self.count + n)
        for name, values in self._target.draws(*rows).items():
            if name not in self._draws:
                self._draws[name] = np.empty(self._shape + values.shape[1:], values.dtype)
            self._draws[name][:, span] = values.reshape(n_chains, n, *values.shape[1:])
        for name, values in self._stats.items():
            values[:, span] = joined[name]
        self.count, self._pending = self.count + n, []

    def kept(self) -> tuple[Draws, Draws]:
        def trimmed(arrays: Draws) -> Draws:
            return {name: np.ascontiguousarray(a[:, : self.count]) for name, a in arrays.items()}

        return trimmed(self._draws), trimmed(self._stats)
