"""A learned tree of topics, and the paths of documents through it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tunbridge.runtime.kernel import (
    Floats,
    IntVector,
    LongMatrix,
    Longs,
    LongVector,
    OutMatrix,
    SingleMatrix,
    Vector,
    kernel,
)
from tunbridge.runtime.threads import for_each, spans
from tunbridge.topics.bags import parts_of
from tunbridge.topics.fitted import Topics

_DOCUMENTS_IN_A_BLOCK = 128


@dataclass(frozen=True, eq=False)
class TopicTree(Topics):
    """`alpha` has an entry a level."""

    paths: Longs  # leaves by levels: the topics from the root down
    visits: Longs  # training documents on each path

    def validate(self) -> None:
        super().validate()
        inside = np.array_equal(np.unique(self.paths), np.arange(len(self.eta)))
        if not inside or self.paths.dtype != np.int64 or self.visits.shape != self.paths.shape[:1]:
            raise ValueError("its tree does not fit its topics")

    @property
    def n_weights(self) -> int:
        return int(self.paths.shape[1])

    @cached_property
    def popularity(self) -> Floats:
        return self.visits / self.visits.sum()

    def place(self, bags: Any) -> tuple[Floats, Floats]:
        """Each document's probability of each path, and its expected share of each topic."""
        bounds, columns, counts = parts_of(bags)
        model = self.chances, self.paths, np.log(self.popularity), self.alpha
        on_paths, shares = (np.zeros((bags.shape[0], n)) for n in (len(self.paths), len(self.eta)))

        def work(rows: slice) -> None:
            own = bounds[rows.start : rows.stop + 1]
            _place(own, columns, counts, *model, on_paths[rows], shares[rows])

        for_each(work, spans(len(shares), _DOCUMENTS_IN_A_BLOCK))
        return on_paths, shares

    def shares(self, bags: Any) -> Floats:
        return self.place(bags)[1]

    def draw_shares(self, n: int, rng: np.random.Generator) -> Floats:
        shares, chosen = np.zeros((n, len(self.eta))), rng.choice(self.paths, n, p=self.popularity)
        np.put_along_axis(shares, chosen, rng.dirichlet(self.alpha, n), axis=1)
        return shares


@kernel
def _place(
    bounds: LongVector,
    columns: IntVector,
    counts: IntVector,
    chances: SingleMatrix,
    paths: LongMatrix,
    log_priors: Vector,
    alpha: Vector,
    on_paths: OutMatrix,
    shares: OutMatrix,
) -> None:
    """On each path, each token is scored given the expected levels of those before it."""
    n_paths, depth = paths.shape
    expected, masses = np.empty((n_paths, depth)), np.empty(depth)
    for row in range(len(shares)):
        best, weight, whole = -np.inf, 0.0, 0.0
        for path in range(n_paths):
            weight, product, score = 0.0, 1.0, log_priors[path]
            for level in range(depth):
                expected[path, level] = alpha[level]
                weight += alpha[level]
            for cell in range(bounds[row], bounds[row + 1]):
                for _ in range(counts[cell]):
                    total = 0.0
                    for level in range(depth):
                        chance = chances[columns[cell], paths[path, level]]
                        masses[level] = expected[path, level] * chance
                        total += masses[level]
                    for level in range(depth):
                        expected[path, level] += masses[level] * (1 / total)
                    product, weight = product * total, weight + 1
                    if not 1e-200 < product < 1e200:
                        score, product = score + np.log(product), 1.0
            on_paths[row, path] = score + np.log(product)
            best = max(best, on_paths[row, path])
        for path in range(n_paths):
            on_paths[row, path] = np.exp(on_paths[row, path] - best)
            whole += on_paths[row, path]
        for path in range(n_paths):
            on_paths[row, path] /= whole
            for level in range(depth):
                shares[row, paths[path, level]] += (
                    on_paths[row, path] * expected[path, level] / weight
                )
