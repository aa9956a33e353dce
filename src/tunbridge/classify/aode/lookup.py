"""Tables of probabilities, arranged to be quick to multiply up."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tunbridge.classify.aode.kernels import bundle_slots, sum_over_parents
from tunbridge.classify.aode.layout import Layout
from tunbridge.runtime.kernel import Floats, Ints
from tunbridge.runtime.lanes import LANES

_LEAST_LOG = -600.0
_CELLS_IN_CACHE, _MOST_BUNDLED_CELLS = 2**13, 2**21


@dataclass(frozen=True, eq=False)
class Lookup:
    """Products spare the exponential that a sum of logs would need for each parent and class.

    So that none underflows, probabilities stand under `n_halvings` square roots. Where there is
    room, a few columns are bundled and looked up together.
    """

    layout: Layout
    table: Floats
    """Parents' values by bundles' outcomes, and then classes; with rows to spare for a load."""
    n_halvings: int
    bundles: Ints | None
    """By column: its bundle, and what each step of its code adds to the bundle's outcome."""
    bundle_starts: Ints

    @classmethod
    def of(cls, layout: Layout, table: Floats, most_in_a_bundle: int = 4) -> Self:
        """From parents' values by slots by classes."""
        n_parents, _, n_classes = table.shape
        least = math.log(min(table.min() or table[table > 0].min(), 0.5)) * len(layout.sizes)
        n_halvings = max(math.ceil(math.log2(least / _LEAST_LOG)), 0)
        roots = table ** (0.5**n_halvings) if n_halvings else table
        outcomes = (layout.sizes + 1).tolist()

        for size in range(most_in_a_bundle, 0, -1):
            firsts = range(0, len(outcomes), size)
            widths = [math.prod(outcomes[j : j + size]) for j in firsts]
            if sum(widths) * n_classes <= min(_CELLS_IN_CACHE, _MOST_BUNDLED_CELLS / n_parents):
                break
        if size == 1:  # slots serve as they stand
            return cls(
                layout, _padded(roots), n_halvings, None, np.array([0, roots.shape[1]], np.int32)
            )
        products: list[Floats] = []
        bundles = []
        for j, start in enumerate(layout.starts[:-1].tolist()):
            own = roots[:, [0, *range(start + 1, start + outcomes[j])]]
            earlier = products.pop() if j % size else np.ones((1, 1, 1))
            bundles.append((j // size, earlier.shape[1]))
            products.append((own[:, :, None] * earlier[:, None]).reshape(n_parents, -1, n_classes))
        table, starts = _padded(np.concatenate(products, axis=1)), np.cumsum([0, *widths])
        return cls(layout, table, n_halvings, np.array(bundles, np.int32), starts.astype(np.int32))

    def _outcomes(self, slots: Ints) -> Ints:
        if self.bundles is None:
            return slots
        outcomes = np.empty((len(slots), len(self.bundle_starts) - 1), np.int32)
        bundle_slots(slots, self.layout.starts, self.bundles, self.bundle_starts, outcomes)
        return outcomes

    def log_joint(self, slots: Ints, weights: Floats) -> Floats:
        """Classes by rows. A row with no parent of one order falls back on the next below."""
        layout, left = self.layout, np.arange(len(slots))
        found = np.empty((self.table.shape[1], len(slots)))
        for chosen in layout.by_order:
            log_sums, totals = np.empty((len(found), len(left))), np.zeros(len(left))
            parents = layout.starts, layout.parents[chosen], layout.parent_starts[chosen], weights
            table = self._outcomes(slots), int(self.bundle_starts[-1]), self.table, self.n_halvings
            sum_over_parents(slots, *parents, *table, log_sums, totals)
            found[:, left] = log_sums - np.log(totals + (totals == 0))
            left, slots = left[totals == 0], slots[totals == 0]
            if not len(left):
                break
        return found


def _padded(table: Floats) -> Floats:
    return np.vstack([table.reshape(-1, table.shape[2]), np.zeros((LANES, table.shape[2]))])
