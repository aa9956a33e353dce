"""States that only catch a value that often recurs, as counts and rounded numbers do.

A narrow state on such a value gains much density, but it is a regime only if it lasts.
"""

import numpy as np

from tunbridge.data.schema import Form
from tunbridge.data.sequences import Sequences
from tunbridge.hmm.components import HiddenChains

_LEAST_TIES = 5
_MOSTLY = 0.8


class Ties:
    def __init__(self, sequences: Sequences) -> None:
        self._sequences, self._codes = sequences, []
        reals = sequences.steps.part(Form.REALS)
        for column in () if reals is None else reals.T:
            values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            tied = (counts >= _LEAST_TIES) & (counts < _MOSTLY * len(column)) & ~np.isnan(values)
            if tied.any():  # the values that are rare share the code 0
                self._codes.append((np.cumsum(tied) * tied)[codes])

    def caught_by(self, model: HiddenChains) -> bool:
        """Whether a state is mostly one value of a column, and is left about as if by chance."""
        if not self._codes:
            return False
        [chain], path = model.chains, model.trellis(self._sequences).best_path()[1]
        visits = np.bincount(path, minlength=chain.size)
        leaves = 1 - chain.transition.diagonal()
        fleeting = (leaves > 0.5 * (1 - visits / len(path))) & (visits >= _LEAST_TIES)
        return any(
            np.bincount(codes[path == state])[1:].max(initial=0) >= _MOSTLY * visits[state]
            for state in np.flatnonzero(fleeting)
            for codes in self._codes
        )
