"""One question about many rows at once. The rows are the innermost axis of every product."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunbridge.networks.engine import Engine
from tunbridge.networks.evidence import Evidence
from tunbridge.networks.factors import Factors
from tunbridge.networks.rows import MISSING, Rows
from tunbridge.networks.solver import Answer, Question, Ready, TooLarge
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import for_each

_Result = TypeVar("_Result")
_Places = NDArray[np.intp]
_WORK_OF_A_PLAN = 5_000_000  # multiplications a row, past which a plan for each pattern pays
_ROWS_FOR_A_PLAN, _CELLS_A_NODE = 50, 3000  # of islands, which take as long as planning a node
_WORK_FOR_THREADS = 300_000


class Asked(NamedTuple):
    ready: Ready
    places: _Places
    """Of the rows. The last is repeated to fill the batch."""
    n_rows: int
    evidence: Evidence
    answer: Answer


class Batches:
    """Rows share a plan if they had the same interventions and lack the same continuous cells.
    Those with rare patterns of such gaps share one too, unless that makes its islands too large.

    A discrete column with gaps has a likelihood for each row, and one without is sliced out.
    """

    def __init__(self, engine: Engine, rows: Rows, goal: Any, targets: tuple[int, ...]) -> None:
        self._engine, self._rows, self._goal, self._targets = engine, rows, goal, targets
        self._gaps = {v: rows.gaps(v) for v in range(len(rows.sizes))}
        continuous = [gaps for v, gaps in self._gaps.items() if not rows.sizes[v]]
        self._groups: list[tuple[Ready, _Places]] = []
        for alike in _alike(np.arange(len(rows)), [*rows.intervened.values()]):
            patterns = _alike(alike, continuous)
            rare = [places for places in patterns if len(places) < _ROWS_FOR_A_PLAN]
            if len(rare) > 1 and self._add_if_cheap(np.concatenate(rare), len(continuous)):
                patterns = [places for places in patterns if len(places) >= _ROWS_FOR_A_PLAN]
            for places in patterns:
                if not self._add_if_cheap(places, np.inf):
                    exact = _alike(places, [*self._gaps.values()])
                    needed = () if goal == "counts" else targets  # unseen ones would only add work
                    self._groups += [(self._ready(own, needed), own) for own in exact]

    def _add_if_cheap(self, places: _Places, n_nodes: float) -> bool:
        try:
            ready = self._ready(places, self._targets)
        except TooLarge:
            return False
        cells = sum(island.cells for island in ready.solver.islands)
        is_cheap = ready.solver.plan.work < _WORK_OF_A_PLAN and cells <= _CELLS_A_NODE * n_nodes
        if is_cheap:
            self._groups.append((ready, places))
        return is_cheap

    def _ready(self, places: _Places, targets: tuple[int, ...]) -> Ready:
        every = len(places) == len(self._rows)
        n_gaps = {v: np.count_nonzero(g if every else g[places]) for v, g in self._gaps.items()}
        question = Question(
            self._goal,
            targets,
            fixed=frozenset(v for v, count in n_gaps.items() if not count),
            weighted=frozenset(v for v, count in n_gaps.items() if 0 < count < len(places)),
            cut=frozenset(v for v, mask in self._rows.intervened.items() if mask[places[0]]),
        )
        return self._engine.ready(question, len(places))

    def each(
        self,
        use: Callable[[Asked], _Result],
        collect: Callable[[_Result], object] = lambda _: None,
        network: Factors | None = None,
    ) -> None:
        """`network` has other tables than the engine's, over the same graph."""
        tasks = []
        for ready, places in self._groups:
            ready = ready if network is None else ready.solver.loaded(network, ready.width)
            tasks += [
                (ready, places[i : i + ready.width]) for i in range(0, len(places), ready.width)
            ]
        heavy = any(r.solver.work * r.width > _WORK_FOR_THREADS for r, _ in self._groups)
        for_each(lambda task: use(self._asked(*task)), tasks, collect, heavy)

    def _asked(self, ready: Ready, own: _Places) -> Asked:
        places, question = own.take(np.arange(ready.width), mode="clip"), ready.solver.question
        columns, sizes = self._rows.columns, self._rows.sizes
        evidence = Evidence({v: columns[v].take(places) for v in question.fixed})
        for v in question.weighted:
            cells = columns[v].take(places)
            if sizes[v]:
                states = np.arange(sizes[v])[:, None]
                evidence.likelihoods[v] = (cells == states) | (cells == MISSING)
            else:
                evidence.values[v] = cells
        return Asked(ready, places, len(own), evidence, ready.ask(evidence))

    def log_joints(self, size: int) -> Floats:
        """Rows by the `size` combinations of the targets' states: their log joint with the row."""
        found = np.empty((len(self._rows), size))

        def fill(asked: Asked) -> None:
            log_joint = asked.answer.log_joint(self._targets).reshape(size, -1)
            found[asked.places[: asked.n_rows]] = log_joint.T[: asked.n_rows]

        self.each(fill)
        return found

    def means(self) -> Floats:
        """Of the one continuous target, for each row; NaN where the row is impossible."""
        found, [target] = np.empty(len(self._rows)), self._targets

        def fill(asked: Asked) -> None:
            solver, answer = asked.ready.solver, asked.answer
            answer.run.backward()
            [number] = [n for n, island in enumerate(solver.islands) if target in island.unseen]
            means = answer.solved[number].means[..., solver.islands[number].unseen.index(target)]
            mixed = (solver.island_chances(answer, number) * means).sum(axis=0)
            mixed = np.where(answer.log_joint() > -np.inf, mixed, np.nan)
            found[asked.places[: asked.n_rows]] = mixed[: asked.n_rows]

        self.each(fill)
        return found


def _alike(places: _Places, masks: list[NDArray[np.bool_]]) -> list[_Places]:
    """The rows, in groups that agree on every mask."""
    varying = [own for mask in masks if (own := mask[places]).any() and not own.all()]
    if not varying:
        return [places] if len(places) else []
    patterns = np.unique(np.packbits(varying, axis=0).T, axis=0, return_inverse=True)[1].ravel()
    return np.split(places[patterns.argsort(kind="stable")], np.bincount(patterns).cumsum()[:-1])
