"""Metropolis-Hastings over subsets, by adding, deleting and swapping predictors."""

import numpy as np

from tunbridge.ensembles.subsets.enumeration import ALIASED, Averages
from tunbridge.ensembles.subsets.given import solved
from tunbridge.ensembles.subsets.scores import Scores, between, place_of
from tunbridge.runtime.chance import new_seed, uniform
from tunbridge.runtime.errors import FitWarning, warn
from tunbridge.runtime.kernel import Floats, Matrix, OutFlagMatrix, OutVector, kernel
from tunbridge.runtime.threads import in_parallel

_CHAINS, _KEPT, _WARMING = 4, 2500, 250
_AGREEMENT = 0.15


def sample_subsets(
    gram: Floats, scores: Scores, n_best: int, n_drawn: int, rng: np.random.Generator, n_steps: int
) -> Averages:
    width = len(gram) - 1

    def chain(seed: int) -> tuple[np.ndarray, Floats]:
        kept, shrinkages = np.zeros((_WARMING + _KEPT, width), bool), np.empty(_WARMING + _KEPT)
        _walk(gram, *scores, max(n_steps // (_CHAINS * _KEPT), 1), seed, kept, shrinkages)
        return kept[_WARMING:], shrinkages[_WARMING:]

    chains, shrinkages = zip(
        *in_parallel(chain, [new_seed(rng) for _ in range(_CHAINS)]), strict=True
    )
    if (gap := np.ptp(np.mean(chains, axis=1), axis=0).max()) > _AGREEMENT:
        warn(FitWarning(f"The chains' inclusion probabilities differ by {gap:.2f}. Raise n_steps."))
    kept = np.vstack(chains)
    packed = np.packbits(kept, axis=1)
    _, firsts, counts = np.unique(packed, return_index=True, return_counts=True, axis=0)
    subsets, chances, slopes = kept[firsts], counts / len(kept), np.zeros(width)
    weights = chances * np.concatenate(shrinkages)[firsts]
    for rows, columns, _, own in solved(gram, subsets):
        np.add.at(slopes, columns, weights[rows, None] * own)
    best = np.argsort(-counts, kind="stable")[:n_best]
    drawn = kept[rng.choice(len(kept), n_drawn, replace=False)]
    return Averages(kept.mean(axis=0), slopes, subsets[best], chances[best], drawn)


@kernel
def _walk(
    gram: Matrix,
    rests: Matrix,
    shrinkages: Matrix,
    n: float,
    density: float,
    thinning: int,
    seed: int,
    kept: OutFlagMatrix,
    shrunk: OutVector,
) -> None:
    """A step flips one predictor, or swaps one that is in for one that is out."""
    width, most = len(gram) - 1, len(rests) - 2
    members, trial = np.empty(most + 2, np.int64), np.empty(most + 2, np.int64)
    root, trial_root = np.empty((most + 2, most + 2)), np.empty((most + 2, most + 2))
    size, log_weight, shrinkage = 0, rests[0, 0], 0.0
    for step in range(len(kept) * thinning):
        picked, swaps = int(uniform(seed, 4 * step) * width), uniform(seed, 4 * step + 1) < 0.3
        leaving = size
        for i in range(size):
            leaving = i if members[i] == picked else leaving
        enters = leaving == size
        if swaps and enters:
            leaving = int(uniform(seed, 4 * step + 2) * size)
        count = 0
        for i in range(size):
            trial[count] = members[i]
            count += i != leaving
        trial[count] = picked
        count += enters
        usable = count <= most and not (swaps and (size == 0 or not enters))

        # The rows of the Cholesky factor before the one that leaves stay as they are.
        trial[count], left = width, 1.0
        for i in range(leaving, count + 1 if usable else 0):
            left = gram[trial[i], trial[i]]
            for j in range(i):
                earlier, total = root[j] if j < leaving else trial_root[j], gram[trial[i], trial[j]]
                for k in range(j):
                    total -= trial_root[i, k] * earlier[k]
                trial_root[i, j] = total / earlier[j]
                left -= trial_root[i, j] ** 2
            usable = usable and (i == count or left > ALIASED)
            trial_root[i, i] = np.sqrt(max(left, ALIASED))
        if usable:
            u, place = place_of(left, n, density)
            proposed = between(rests, count, place) + (n - 1 - count) * u / 2
            if np.log(1 - uniform(seed, 4 * step + 3)) < proposed - log_weight:
                size, log_weight, shrinkage = count, proposed, between(shrinkages, count, place)
                for i in range(leaving, count):
                    members[i] = trial[i]
                    for j in range(i + 1):
                        root[i, j] = trial_root[i, j]
        if (step + 1) % thinning == 0:
            shrunk[step // thinning] = shrinkage
            for i in range(size):
                kept[step // thinning, members[i]] = True
