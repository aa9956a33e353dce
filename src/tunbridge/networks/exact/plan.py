"""A sum of products as a list of pairwise steps, and the steps back that give every marginal.

The derivative of the total by a tensor, times that tensor, is the joint of its variables with the
evidence. So one pass in reverse, of the same kind of step, gives all marginals and expected counts.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from typing import Any, TypeAlias

import numpy as np

from tunbridge.networks.exact.contraction import BACK, MAX, PLAIN, SUM
from tunbridge.networks.exact.ordering import KEPT, MAXIMISED, SUMMED, elimination_order

Scope: TypeAlias = tuple[int, ...]

ONE = 0
"""The tensor that is the number 1. The leaves come next."""
_FEW_TO_PAIR = 6


class Plan:
    """Axes are numbered by their variables' order of elimination, and the batch's comes last.

    `leaves` are the factors' variables; those from `first_batched` on differ for each row of a
    batch. `wanted` lists beliefs: of one variable, or of all those of the leaf with that number.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        leaves: Sequence[Scope],
        first_batched: int,
        phases: Mapping[int, int],
        wanted_variables: Sequence[int] = (),
        wanted_leaves: Sequence[int] = (),
    ) -> None:
        self.variables = elimination_order(leaves, sizes, phases)
        self.axis_of = {variable: axis for axis, variable in enumerate(self.variables)}
        self.batch_axis = len(self.variables)
        self.sizes = [*(sizes[variable] for variable in self.variables), 1]
        self._phases = [*(phases.get(variable, SUMMED) for variable in self.variables), KEPT]
        self.scopes: list[Scope] = []
        self.cells: list[int] = []
        """Of each tensor, for one row."""
        self.steps: list[tuple[int, int, int, int, int]] = []
        self.work = 0
        """The multiplications for one row."""

        self._added(())
        for number, leaf in enumerate(leaves):
            axes = sorted(map(self.axis_of.__getitem__, leaf))
            self._added((*axes, self.batch_axis) if number >= first_batched else tuple(axes))
        self.n_leaves = len(leaves)
        self.root = self._forward()
        self.n_forward = len(self.steps)
        self.seed = self._twin(self.root)
        """The derivative by the root, which is set between the passes."""
        self.beliefs = self._backward(wanted_variables, wanted_leaves)
        self.maximises = MAXIMISED in self._phases

    def _count(self, scope: Scope | set[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def _added(self, scope: Scope) -> int:
        self.scopes.append(scope)
        self.cells.append(self._count(scope))
        return len(self.scopes) - 1

    def _twin(self, tensor: int) -> int:
        self.scopes.append(self.scopes[tensor])
        self.cells.append(self.cells[tensor])
        return len(self.scopes) - 1

    def _forward(self) -> int:
        uses = Counter(chain.from_iterable(self.scopes))
        buckets: defaultdict[int, list[int]] = defaultdict(list)
        end = self._phases.index(KEPT)

        def file(tensor: int) -> None:
            buckets[min((*self.scopes[tensor][:1], end))].append(tensor)

        def multiplied(left: int, right: int, phase: int) -> int:
            """With the variables of this phase that no other tensor has taken out."""
            both = {*self.scopes[left], *self.scopes[right]}
            for axis in set(self.scopes[left]).intersection(self.scopes[right]):
                uses[axis] -= 1
            kept = [axis for axis in both if uses[axis] > 1 or self._phases[axis] != phase]
            result, kind = self._added(tuple(sorted(kept))), MAX if phase == MAXIMISED else SUM
            self.steps.append((left, right, result, kind, len(self.steps)))
            self.work += self._count(both)
            return result

        for tensor in range(1, len(self.scopes)):
            file(tensor)
        for axis in range(end + 1):
            tensors = sorted(buckets.pop(axis, ()), key=self.cells.__getitem__, reverse=True)
            phase = self._phases[axis] if axis < end else SUMMED
            if len(tensors) == 1 or axis == end:
                tensors += [ONE] * (2 - len(tensors))
            while len(tensors) > 1:
                i, j = self._best_pair(tensors)
                tensors.append(multiplied(tensors.pop(j), tensors.pop(i), phase))
            if tensors and axis < end:
                file(tensors[0])
        return tensors[0]

    def _best_pair(self, tensors: list[int]) -> tuple[int, int]:
        """The places of the two with the smallest product, or of the last two of many."""
        if not 2 < len(tensors) <= _FEW_TO_PAIR:
            return len(tensors) - 2, len(tensors) - 1
        scopes = [set(self.scopes[tensor]) for tensor in tensors]
        pairs = combinations(range(len(tensors)), 2)
        return min(pairs, key=lambda pair: self._count(scopes[pair[0]] | scopes[pair[1]]))

    def _backward(self, variables: Sequence[int], leaves: Sequence[int]) -> list[int]:
        smallest: dict[int, int] = {}
        if variables:
            for tensor in sorted(range(self.root), key=self.cells.__getitem__, reverse=True):
                smallest.update(dict.fromkeys(self.scopes[tensor], tensor))
        wanted: list[tuple[int, Scope]] = [
            (smallest[self.axis_of[v]], (self.axis_of[v],)) for v in variables
        ]
        wanted += [(1 + leaf, self.scopes[1 + leaf]) for leaf in leaves]

        beliefs, hosted = [self._added(scope) for _, scope in wanted], defaultdict(list)
        for (tensor, _), belief in zip(wanted, beliefs, strict=True):
            hosted[tensor].append(belief)
        needed = set(hosted)
        for left, right, result, _, _ in self.steps:
            if left in needed or right in needed:
                needed.add(result)
        slopes = {self.root: self.seed}
        for left, right, result, _, number in reversed(self.steps[:]):
            kind = BACK
            for own, other in ((left, right), (right, left)):
                if own in needed:
                    slopes[own] = self._twin(own)
                    self.steps.append((slopes[result], other, slopes[own], kind, number))
                    for belief in hosted.get(own, ()):
                        self.steps.append((own, slopes[own], belief, PLAIN, 0))
                    kind = PLAIN
        self.work *= 3 if wanted else 1
        return beliefs

    def is_batched(self, tensor: int) -> bool:
        return self.scopes[tensor][-1:] == (self.batch_axis,)

    def tables(self, width: int) -> list[Any]:
        """What `run_steps` reads, for batches of `width` rows."""
        ranks = np.fromiter(map(len, self.scopes), np.int32)
        cells = self.cells
        if width > 1:
            cells = [n * width if self.is_batched(t) else n for t, n in enumerate(cells)]
        ends = np.cumsum([0, *cells], dtype=np.int32)
        return [
            np.fromiter(chain.from_iterable(self.steps), np.int32).reshape(-1, 5),
            np.append(np.int32(0), ranks.cumsum(dtype=np.int32)),
            np.fromiter(chain.from_iterable(self.scopes), np.int32),
            np.array([*self.sizes[:-1], width], np.int32),
            np.column_stack([ends[:-1], ends[1:]]),
        ]
