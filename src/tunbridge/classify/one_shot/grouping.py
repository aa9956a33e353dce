"""Sorting classes into super-categories, under a Chinese restaurant process.

A class is described by traits, each scaled to variance 1. A share of a trait's variance lies within
super-categories and the rest between them. That share is summed out trait by trait, so traits that
tell nothing cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.special import gammaln, logsumexp, softmax

from tunbridge.dist.statistics import ratio
from tunbridge.runtime.kernel import Floats, Ints

MOST_GROUPS = 30
_SHARES = np.array([1.0, 0.7, 0.4, 0.2, 0.1, 0.03, 0.01])[:, None, None]
_LOG_PRIOR = np.log([0.4, *[0.1] * 6])[:, None]
_MOST_TO_LINK, _REFINEMENTS = 2000, 5


class Grouping(NamedTuple):
    """`centres` and `doubts` are the posterior mean and variance of each group's traits."""

    groups: Ints
    log_posterior: float
    centres: Floats
    doubts: Floats
    within: Floats

    @classmethod
    def of(cls, traits: Floats, groups: NDArray[Any]) -> "Grouping":
        """Traits in their own units."""
        groups = np.unique(groups, return_inverse=True)[1].astype(np.int32)
        middle, unit = traits.mean(axis=0), traits.std(axis=0)
        scaled = ratio(traits - middle, unit)
        members = groups == np.arange(groups.max() + 1)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        means = members @ scaled / sizes
        scatter = ((scaled - means[groups]) ** 2).sum(axis=0)

        spread = 1 - _SHARES + _SHARES / sizes  # of a group's mean: shares by groups by 1
        logs = -(means**2 / spread + np.log(spread * sizes) + (sizes - 1) * np.log(_SHARES)).sum(1)
        logs = (logs - scatter / _SHARES[:, 0]) / 2 + _LOG_PRIOR
        log_posterior = logsumexp(logs, axis=0)[unit > 0].sum() + gammaln(sizes).sum()
        chances, trust = softmax(logs, axis=0)[:, None], (1 - _SHARES) / spread
        return cls(
            groups,
            float(log_posterior),
            middle + unit * (chances * trust).sum(axis=0) * means,
            unit**2 * (chances * trust * _SHARES / sizes).sum(axis=0),
            unit**2 * (chances * _SHARES).sum(axis=0)[0],
        )


def most_probable_grouping(traits: Floats) -> Grouping:
    """Cuts of Ward's tree, each refined by moving classes to their nearest group."""
    best = Grouping.of(traits, np.zeros(len(traits), np.int32))
    some = traits[:: -(-len(traits) // _MOST_TO_LINK)]
    counts = np.arange(2, min(len(some) // 2, MOST_GROUPS) + 1)
    for _ in range(2 if counts.size else 0):  # the second time, by the traits that proved to matter
        tree = linkage(ratio(some, np.sqrt(best.within)), "ward")
        for cut in cut_tree(tree, counts).T:
            found = Grouping.of(some, cut)
            for _ in range(_REFINEMENTS):
                found = Grouping.of(traits, _nearest(traits, found))
            best = found if found.log_posterior > best.log_posterior + 1e-6 else best
    return best


def _nearest(traits: Floats, grouping: Grouping) -> Ints:
    unit = np.sqrt(grouping.within)
    distances = [(ratio(traits - centre, unit) ** 2).sum(axis=1) for centre in grouping.centres]
    return np.argmin(distances, axis=0).astype(np.int32)
