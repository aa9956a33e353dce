"""Which elements of a posterior to show when there is no room for all."""

import numpy as np

from tunbridge.posterior.convergence import mixing
from tunbridge.posterior.elements import Elements
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.kernel import Floats


def most_telling(posterior: Posterior, selection: list[Elements], most: int) -> list[Elements]:
    """Single elements in their own order: from each variable in turn, the slowest to mix."""
    singles = [(elements, j) for elements in selection for j in range(len(elements.places))]
    if len(singles) > most:
        ess = [_ess(posterior, elements) for elements in selection]
        turns = [np.argsort(np.argsort(each, kind="stable")) for each in ess]
        singles = [
            singles[i] for i in sorted(np.lexsort((np.hstack(ess), np.hstack(turns)))[:most])
        ]
    return [elements._replace(places=elements.places[j : j + 1]) for elements, j in singles]


def _ess(posterior: Posterior, elements: Elements) -> Floats:
    if not posterior.is_markov:
        return np.zeros(len(elements.places))
    found = mixing(elements.of(posterior[elements.name]))
    return np.fmin(found.ess_bulk, found.ess_tail)


def shown_of(posterior: Posterior, n_shown: int, n_elements: int) -> str:
    """What `most_telling` chose, in words."""
    which = "slowest to mix" if posterior.is_markov else "first"
    return f"{n_shown} of {n_elements:,} elements: the {which} of each variable."
