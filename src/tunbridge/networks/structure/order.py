"""Search over orders of the nodes, each of which takes its best parents from those before it.

Nodes move one at a time to their best places, as in BOSS (Andrews et al., 2023), and the best order
is disturbed and climbed again. Searching and scoring take turns, so that each is one compiled call.
"""

from collections.abc import Callable

import numpy as np

from tunbridge.networks.structure import moves
from tunbridge.networks.structure.pool import Pool
from tunbridge.networks.structure.scores import Score
from tunbridge.networks.structure.sets import NodeSet, node_set
from tunbridge.runtime.kernel import Longs

_LEAST_PATIENCE, _MOST_PATIENCE, _PAIRS_A_ROUND = 4, 40, 1200  # rounds that find nothing better
_KICKS_PER_NODE, _LEAST_KICKS = 1.5, 48
_MOST_ROUNDS = 500


class _Search:
    def __init__(self, score: Score, seed: int) -> None:
        self._tolerance, self._rng = score.tolerance, np.random.default_rng(seed)
        self.pool, rules = Pool(score), score.rules
        self._state = np.zeros((4, len(rules)), np.int64)
        order = rules.required_dag.order
        self._state[moves.ORDER] = sorted(order, key=lambda node: not rules.discrete[node])

    @property
    def masks(self) -> Longs:
        """Of the chosen families, once `settle` has ended."""
        return np.take_along_axis(self.pool.masks, self._state[moves.CHOSEN, :, None], 1)[:, 0]

    def settle(self, n_kicks: int) -> float:
        """Search, and open what the search took up, until it takes up nothing new."""
        pool, rng = self.pool, self._rng
        centres = np.resize(rng.permutation(len(pool.counts)), n_kicks).astype(np.int32)
        while True:
            wanted = np.zeros(pool.masks.shape, bool)
            known = (
                pool.shortlists,
                pool.slots,
                pool.lengths,
                pool.required,
                pool.masks,
                pool.scores,
            )
            noise = rng.uniform(0, self._tolerance, 2 * len(pool.counts) + 500)
            total = moves.search(*known, self._tolerance, centres, noise, self._state, wanted)
            children, places = (wanted & (pool.opened < pool.lengths[:, None])).nonzero()
            if not len(children):
                return total
            pool.open(children.astype(np.int32), places.astype(np.int32))
            centres = centres[:0]


def order_search(score: Score, seed: int, step_done: Callable[[], None]) -> list[NodeSet]:
    search = _Search(score, seed)
    n_kicks = max(int(_KICKS_PER_NODE * len(score.rules)), _LEAST_KICKS)
    best, idle = 0.0, 0
    search.pool.widen(search.masks)
    search.settle(0)
    for _ in range(_MOST_ROUNDS):
        if idle == 0:
            search.pool.widen(search.masks)
        total = search.settle(n_kicks)
        best, idle = total, 0 if total > best + 100 * score.tolerance else idle + 1
        step_done()
        if idle == min(_LEAST_PATIENCE + len(score.rules) ** 2 // _PAIRS_A_ROUND, _MOST_PATIENCE):
            break
    return [node_set(own.nonzero()[0]) for own in search.pool.parents(search.masks)]
