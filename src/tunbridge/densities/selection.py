"""Short runs of EM on a sample of the rows, to choose a start and a number of components."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tunbridge.densities.em import Climb
from tunbridge.densities.mixing import MixtureFamily, Mixtures
from tunbridge.densities.training import Training
from tunbridge.runtime.errors import FitWarning, warn
from tunbridge.runtime.kernel import Floats, Ints

MOST_AUTO_COMPONENTS = 50
_PATIENCE = 3  # sizes tried beyond the best
_HOPE = 10.0  # times the gain of the last few sizes
_ROUGH_TOL = 1e-3  # enough to tell starts and sizes apart


class Sizing(NamedTuple):
    """Each group's best size, its criterion there, and the groups' total at each size tried."""

    sizes: Ints
    lowest: Floats
    totals: dict[int, float]


class Starts:
    def __init__(
        self, sample: Training, seed: int, n_init: int, max_iter: int, step_done: Callable[[], None]
    ) -> None:
        self._sample, self._seed, self._n_init = sample, seed, n_init
        self._max_iter, self._step_done = max_iter, step_done

    def best(self, family: MixtureFamily) -> Any:
        """The statistics from which to run EM on all rows."""
        if self._n_init == 1:
            return family.start(self._sample, np.random.default_rng(self._seed))
        return self._best_run(family).statistics

    def chosen(
        self, families: dict[str, MixtureFamily], least: int, most: int | None
    ) -> tuple[MixtureFamily, Any]:
        """The family and sizes of the lowest criterion, and all that was tried."""
        sizings: dict[str, Sizing] = {}
        for shape, family in families.items():
            to_beat = min((sizing.lowest.sum() for sizing in sizings.values()), default=np.inf)
            sizings[shape] = self._sizing(family, least, most or MOST_AUTO_COMPONENTS, to_beat)
        best = min(sizings, key=lambda shape: round(sizings[shape].lowest.sum(), 4))
        if most is None and sizings[best].sizes.max() == MOST_AUTO_COMPONENTS:
            warn(
                FitWarning(
                    f"The search stopped at {MOST_AUTO_COMPONENTS}. Set n_components for more."
                )
            )
        trials = tuple(
            (shape, *trial) for shape in sizings for trial in sizings[shape].totals.items()
        )
        return replace(families[best], size=sizings[best].sizes), trials

    def _sizing(self, family: MixtureFamily, least: int, most: int, to_beat: float) -> Sizing:
        """Gives up once it is gaining too slowly to reach a total of `to_beat`."""
        rows = np.maximum(self._sample.group_weights, self._sample.group_sizes).clip(2)
        lowest, sizes = np.full(len(rows), np.inf), np.full(len(rows), least, np.int32)
        totals: dict[int, float] = {}
        history = [np.inf] * _PATIENCE
        for size in range(least, most + 1):
            if size > sizes.max() + _PATIENCE or (size > least and 2 * size > rows.max()):
                break
            run = self._best_run(replace(family, size=size))
            criterion = family.criterion(run.model, run.statistics, self._sample)
            sizes[(criterion < lowest) & (2 * size <= rows)] = size
            lowest, used = np.minimum(lowest, criterion), family.n_used(run.statistics)
            totals[used] = min(float(criterion.sum()), totals.get(used, np.inf))
            history.append(lowest.sum())
            if history[-1] - to_beat > _HOPE * (history[-1 - _PATIENCE] - history[-1]):
                break
        return Sizing(sizes, lowest, dict(sorted(totals.items())))

    def _best_run(self, family: MixtureFamily) -> Climb[Mixtures]:
        rng = np.random.default_rng(self._seed)
        runs: dict[bytes, Climb[Mixtures]] = {}
        for _ in range(self._n_init if np.max(family.size) > 1 else 1):
            start = family.start(self._sample, rng)
            partition = np.sort(start.weight).tobytes()  # k-means often finds the same one again
            if partition not in runs:
                runs[partition] = family.run_em(
                    self._sample, start, self._max_iter, _ROUGH_TOL, self._step_done
                )
        heights = np.array([run.statistics.log_likelihood.sum() for run in runs.values()])
        near_best = heights >= heights.max() - 1e-7 * self._sample.group_weights.sum()
        return list(runs.values())[near_best.argmax()]  # a tie is not left to rounding
