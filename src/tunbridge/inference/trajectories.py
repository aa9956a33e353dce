"""One transition of the No-U-Turn sampler, or of plain Hamiltonian Monte Carlo."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from tunbridge.dist.arrays import Array
from tunbridge.inference.dynamics import (
    DIVERGENT,
    Dynamics,
    Outcome,
    Point,
    chosen,
    energy,
    row_of,
    uniform,
    weight_of,
    with_row,
)

_GROWING, _TURNED, _REFUSED, _DIVERGED = range(4)
_PATH_LENGTHS = 0.8, 2.8  # about a quarter turn of a unit Gaussian
_MOST_STEPS = 1024

_Edge = tuple[Point, Array]  # with its momentum


class _Tree(NamedTuple):
    n_points: Array
    n_steps: Array
    spans: Array
    """By level, a finished subtree that awaits its sibling: first, last and summed momenta."""
    pick: Point
    weight: Array
    accepted: Array
    seed: Array
    status: Array


def nuts(
    dynamics: Dynamics,
    start: Point,
    momentum: Array,
    step: Array,
    seed: Array,
    limit: Array,
    levels: int,
) -> tuple[Point, Outcome]:
    """Multinomial NUTS with Stan's three checks at each merge, to a depth of `limit`.

    Subtrees merge as the bits of a counter carry, so the trajectory needs no recursion, and
    joining a new half to the whole is the same merge as any other.
    """
    first_energy = energy(start, momentum)

    def add_leaf(edge: _Edge, tree: _Tree, signed_step: Array, depth: Array) -> tuple[_Edge, _Tree]:
        leap = dynamics.advance(*edge, signed_step)
        drop = first_energy - energy(leap.point, leap.momentum)
        weight = weight_of(drop, leap.point)
        seed, luck = uniform(tree.seed)
        spans, level, has_turned = _merged(tree.spans, tree.n_points, leap.momentum)
        # A turn within the new half refuses that half; a turn of the whole only ends the growth.
        status = lax.select(has_turned, lax.select(level > depth, _TURNED, _REFUSED), _GROWING)
        status = lax.select(leap.is_barred, _REFUSED, status)
        return (leap.point, leap.momentum), _Tree(
            n_points=tree.n_points + 1,
            n_steps=tree.n_steps + leap.n_steps,
            spans=spans,
            pick=chosen(luck * (tree.weight + weight) < weight, leap.point, tree.pick),
            weight=tree.weight + weight,
            accepted=tree.accepted + lax.select(leap.n_steps > 1, 0.0, lax.min(weight, 1.0)),
            seed=seed,
            status=lax.select((drop > -DIVERGENT) & ~leap.is_untamed, status, _DIVERGED),
        )

    def double(state: tuple[_Edge, _Edge, _Tree, Array]) -> tuple[_Edge, _Edge, _Tree, Array]:
        back, front, tree, depth = state
        seed, luck = uniform(tree.seed)
        is_forwards = luck < 0.5
        near, far = chosen(is_forwards, (front, back), (back, front))
        whole = jnp.stack([far[1], near[1], row_of(tree.spans, depth)[2]])
        near, half = lax.while_loop(
            lambda s: (s[1].n_points < 2 * tree.n_points) & (s[1].status == _GROWING),
            lambda s: add_leaf(s[0], s[1], lax.select(is_forwards, step, -step), depth),
            (near, tree._replace(spans=with_row(tree.spans, depth, whole), weight=0.0, seed=seed)),
        )
        seed, luck = uniform(half.seed)
        prefers_new = (half.status <= _TURNED) & (luck * tree.weight < half.weight)
        pick = chosen(prefers_new, half.pick, tree.pick)
        tree = half._replace(pick=pick, weight=tree.weight + half.weight, seed=seed)
        return *chosen(is_forwards, (far, near), (near, far)), tree, depth + 1

    spans, edge = lax.broadcast(momentum, (levels + 1, 3)), (start, momentum)
    *_, tree, depth = lax.while_loop(
        lambda s: (s[2].status == _GROWING) & (s[3] < limit),
        double,
        (edge, edge, _Tree(1, 0, spans, start, 1.0, 0.0, seed, _GROWING), 0),
    )
    acceptance = tree.accepted / (tree.n_points - 1)
    return tree.pick, Outcome(acceptance, tree.n_steps, depth, tree.status == _DIVERGED)


def _merged(spans: Array, n_points: Array, last: Array) -> tuple[Array, Array, Array]:
    """Add a point of momentum `last`. Give the spans, the level reached, and whether one turned."""

    def merge(state: tuple[Array, ...]) -> tuple[Array, ...]:
        level, first, total, _ = state
        older_first, older_last, older_total = jnp.unstack(row_of(spans, level))
        whole, left, right = older_total + total, older_total + first, older_last + total
        products = [whole * older_first, whole * last, left * older_first, left * first]
        products += [right * older_last, right * last]
        return level + 1, older_first, whole, jnp.stack(products).sum(axis=1).min() <= 0

    level, first, total, has_turned = lax.while_loop(
        lambda s: ((n_points >> s[0]) & 1 == 1) & ~s[3], merge, (0, last, last, False)
    )
    return with_row(spans, level, jnp.stack([first, last, total])), level, has_turned


def hmc(
    dynamics: Dynamics,
    start: Point,
    momentum: Array,
    step: Array,
    seed: Array,
    limit: Array,
    n_steps: int,
) -> tuple[Point, Outcome]:
    """`n_steps` leapfrog steps and a Metropolis test. If that is 0, a random path length."""
    seed, luck = uniform(seed)
    length = _PATH_LENGTHS[0] + luck * (_PATH_LENGTHS[1] - _PATH_LENGTHS[0])
    wanted = n_steps or jnp.ceil(length / step).clip(1, _MOST_STEPS).astype(int)
    count = jnp.minimum(wanted, 2**limit - 1)
    point, ahead = lax.fori_loop(
        0,
        count,
        lambda _, s: dynamics.leapfrog(s[0], s[1], step),
        (start, momentum),
    )
    drop = energy(start, momentum) - energy(point, ahead)
    chance = lax.min(weight_of(drop, point), 1.0)
    return chosen(uniform(seed)[1] < chance, point, start), Outcome(
        chance, count, 0, ~(drop > -DIVERGENT)
    )
