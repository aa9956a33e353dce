"""Summing out finite discrete unknowns, and drawing them afterwards.

Unknowns that never meet share a colour and take their values together, so a few runs of the program
give every factor's table: two runs for a thousand separate coins. Variable elimination then removes
unknowns in rounds of many at a time, halving a chain in each.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from tunbridge.dist.arrays import Array
from tunbridge.programs.dependence import WIDEST, Entangled, Scope

_IMPOSSIBLE = -1e300  # finite, so that a sum of impossible terms keeps a gradient

Numbers = NDArray[np.int_]


class _Round(NamedTuple):
    colour: int
    members: Numbers
    heirs: Numbers
    """Where each member's sum goes: the next of its neighbours to be removed, or the root."""
    context: Numbers
    """For each member and colour, the neighbour of that colour, or the root."""


class Elimination:
    def __init__(self, scopes: Scope, n_values: Numbers, most_runs: int) -> None:
        self._root, self._n_values = len(n_values), n_values
        layers, neighbours = _ordered(scopes, self._root)
        order = np.array([v for layer in layers for v in layer] + [self._root])
        rank = np.argsort(order)
        self._colours, self.sizes = _coloured(order[:-1], neighbours, n_values)
        if math.prod(self.sizes) > most_runs:
            raise Entangled
        self._homes = order[rank[scopes].min(axis=-1, initial=self._root)]  # -1 is the root too
        self._rounds = [
            self._round(colour, [v for v in layer if self._colours[v] == colour], neighbours, rank)
            for layer in layers
            for colour in np.unique(self._colours[layer]).tolist()
        ]
        self._wanted = np.indices(self.sizes).reshape(len(self.sizes), -1).T[:, self._colours]

    def _round(
        self, colour: int, members: list[int], neighbours: list[set[int]], rank: Numbers
    ) -> _Round:
        heirs = [min(neighbours[v], key=rank.__getitem__, default=self._root) for v in members]
        context = np.full((len(members), len(self.sizes)), self._root)
        for row, member in zip(context, members, strict=True):
            for other in neighbours[member]:
                row[self._colours[other]] = other
        return _Round(colour, np.array(members), np.array(heirs), context)

    @property
    def choices(self) -> Numbers:
        """The value of every unknown in each run."""
        return np.minimum(self._wanted, self._n_values - 1)

    def _tables(self, terms: Array) -> Array:
        """From terms by run: each unknown's table, once all before it are summed out."""
        beyond = np.where(self._wanted < self._n_values, 0.0, _IMPOSSIBLE)
        tables = jnp.asarray(np.vstack([beyond.T, np.zeros(len(beyond))]))
        tables = tables.at[self._homes].add(terms.T, mode="clip")
        tables = jnp.maximum(tables, _IMPOSSIBLE).reshape(-1, *self.sizes)
        for colour, members, heirs, _ in self._rounds:
            own = tables.at[members].get(mode="clip")
            sums = jax.nn.logsumexp(own, axis=1 + colour, keepdims=True)
            tables = tables.at[heirs].add(sums, mode="clip")
        return tables.reshape(len(tables), -1)

    def log_total(self, terms: Array) -> Array:
        total = self._tables(terms)[self._root, 0]
        return jnp.where(total < _IMPOSSIBLE / 2, -jnp.inf, total)

    def draw(self, terms: Array, uniforms: Array) -> Any:
        """A value for each unknown from their joint posterior, given a uniform number for each."""
        tables, chosen = self._tables(terms), jnp.zeros(self._root + 1, int)
        strides = np.array([math.prod(self.sizes[c + 1 :]) for c in range(len(self.sizes))])
        for colour, members, _, context in reversed(self._rounds):
            cells = (chosen[context] @ strides)[:, None] + strides[colour] * np.arange(
                self.sizes[colour]
            )
            shares = jnp.cumsum(jax.nn.softmax(tables[members[:, None], cells]), axis=1)
            picks = jnp.sum(shares < uniforms[members, None] * shares[:, -1:], axis=1)
            chosen = chosen.at[members].set(picks)
        return chosen[:-1]


def _ordered(scopes: Scope, count: int) -> tuple[list[list[int]], list[set[int]]]:
    """Layers of unknowns that are not neighbours, and each one's neighbours when it is removed."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for row in np.unique(scopes[(scopes >= 0).sum(axis=1) > 1], axis=0).tolist():
        for member in (together := set(row) - {-1}):
            neighbours[member] |= together - {member}
    layers, left = [], list(range(count))
    while left:
        most = max(min(len(neighbours[v]) for v in left), 2)
        if most > WIDEST:
            raise Entangled
        layer: list[int] = []
        touched: set[int] = set()
        for member in sorted(left, key=lambda v: len(neighbours[v])):
            if member not in touched and len(neighbours[member]) <= most:
                layer.append(member)
                touched |= neighbours[member]
                for other in neighbours[member]:
                    neighbours[other] |= neighbours[member]
                    neighbours[other] -= {other, member}
        layers.append(layer)
        left = sorted(set(left) - set(layer))
    return layers, neighbours


def _coloured(
    order: Numbers, neighbours: list[set[int]], n_values: Numbers
) -> tuple[Numbers, tuple[int, ...]]:
    colours, sizes = np.zeros(len(order), int), [1]
    for member in order[::-1].tolist():
        taken, size = {colours[other] for other in neighbours[member]}, int(n_values[member])
        free = [colour for colour in range(len(sizes)) if colour not in taken]
        if not free:
            free, sizes = [len(sizes)], [*sizes, 1]
        colours[member] = colour = min(free, key=lambda c: max(size / sizes[c], 1))
        sizes[colour] = max(sizes[colour], size)
    return colours, tuple(sizes)
