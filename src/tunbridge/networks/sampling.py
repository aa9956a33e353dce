"""Draws from a network: exactly for what bears on the evidence, and parents first for the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunbridge.networks.engine import Engine
from tunbridge.networks.evidence import Evidence
from tunbridge.networks.factors import Factor, Normal
from tunbridge.runtime.kernel import Floats, Ints

Draws = dict[int, NDArray[Any]]


def sample(engine: Engine, evidence: Evidence, count: int, rng: np.random.Generator) -> Draws:
    network = engine.network
    drawn: Draws = {v: np.full(count, value) for v, value in evidence.values.items()}
    if evidence.variables - evidence.cut or evidence.likelihoods or network.dag is None:
        solver, answer = engine.asked("joint", (), evidence)
        drawn |= answer.run.traced(count, rng)
        for island, (_, means, roots) in zip(solver.islands, answer.solved, strict=True):
            switches = [drawn[switch] for switch in island.switches]
            which = (
                np.ravel_multi_index(switches, island.shape) if switches else np.zeros(count, int)
            )
            values = rng.standard_normal((count, len(island.unseen)))
            for one in np.unique(which):
                values[which == one] = means[one, 0] + values[which == one] @ roots[one, 0].T
            drawn |= zip(island.unseen, values.T, strict=True)
    for variable, size in enumerate(network.sizes):
        if size == 1:
            drawn[variable] = np.zeros(count, np.int32)
    done = set(drawn)
    for factor in network.factors if network.dag else ():
        if factor.owner not in done:
            drawn[factor.scope[-1]] = draw_states(factor, drawn, count, rng)
    for own, normal in network.normals.items():
        if own not in done:
            drawn[own] = rng.normal(*mean_and_sd(normal, drawn), count)
    return drawn


def draw_states(
    factor: Factor, drawn: Mapping[int, Any], count: int, rng: np.random.Generator
) -> Ints:
    *parents, _ = factor.scope
    rows = (
        np.ravel_multi_index([drawn[p] for p in parents], factor.table.shape[:-1]) if parents else 0
    )
    cumulative = factor.table.reshape(-1, factor.table.shape[-1]).cumsum(axis=1).T
    points, states = rng.random(count), np.zeros(count, np.int32)
    for bound in cumulative[:-1] / cumulative[-1]:
        states += bound[rows] <= points
    return states


def mean_and_sd(normal: Normal, drawn: Mapping[int, Any]) -> tuple[Floats, Floats]:
    at, node = tuple(drawn[switch] for switch in normal.switches), normal.node
    terms = (node.weights[*at, j] * drawn[variable] for j, variable in enumerate(normal.inputs))
    return node.intercept[at] + sum(terms), node.sd[at]
