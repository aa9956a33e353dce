"""Expected Fisher information, as `J.T @ J`.

`J` is the Jacobian of coordinates in which the information at the current point is the identity.
Common families have those in closed form. For the rest, they are the log densities at some nodes,
times the roots of the nodes' probabilities.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge import dist
from tunbridge.dist.arrays import Array
from tunbridge.dist.control import constant
from tunbridge.objective.likelihoods import Likelihood, distribution_at
from tunbridge.objective.nodes import nodes_of
from tunbridge.programs.tracers import answering_to_numpy

_LOST_MASS = 0.05


def information(likelihood: Likelihood, theta: Array, example: Any) -> Array:
    """`example` is any valid parameter."""
    with answering_to_numpy():
        here = likelihood(theta)
        closed = _whitened(here, here) is not None
        coordinates = partial(_whitened, here) if closed else _by_nodes(likelihood, theta, example)

        def flat(moved: Array) -> Array:
            return jnp.concatenate(
                [jnp.ravel(part) for part in coordinates(likelihood(moved)) or ()]
            )

        jacobian = jax.jacfwd(flat)(theta).reshape(-1, theta.size)
    return jacobian.T @ jacobian


def _whitened(here: Any, moved: Any) -> list[Array] | None:
    each = jnp.ones(here.batch_shape)
    match here:
        case dist.Normal() | dist.LogNormal():
            return [each * moved.loc / here.scale, each * 2**0.5 * moved.scale / here.scale]
        case dist.Laplace():
            return [each * moved.loc / here.scale, each * moved.scale / here.scale]
        case dist.Exponential():
            return [moved.rate / here.rate]
        case dist.Poisson():
            return [moved.rate / _root(here.rate)]
        case dist.Bernoulli() | dist.Binomial():
            root = each * getattr(here, "total_count", 1) ** 0.5
            return [
                root * moved._success / _root(here._success),
                root * moved._failure / _root(here._failure),
            ]
        case dist.Categorical() | dist.Multinomial():
            root = each * getattr(here, "total_count", 1) ** 0.5
            return [root[..., None] * moved._chances / _root(here._chances)]
        case dist.MultivariateNormal():
            inverse = each[..., None, None] * jnp.linalg.inv(here.scale_tril)
            half = inverse @ moved.scale_tril
            return [inverse @ moved.mean[..., None], half @ half.mT / 2**0.5]
    return None


def _root(chance: Array) -> Array:
    """An impossible outcome gives no information, and must give no NaN."""
    return jnp.sqrt(jnp.where(chance > 0, chance, 1.0))


def _by_nodes(likelihood: Likelihood, theta: Array, example: Any) -> Any:
    """NumPy places the nodes. Their weights carry all the dependence on `theta`."""
    usual = nodes_of(likelihood(example))

    def place(bits: Any) -> Any:
        with jax.ensure_compile_time_eval(), jax.enable_x64(), np.errstate(all="ignore"):
            own = distribution_at(likelihood, _floats(np.asarray(bits)))
            return _bits(usual if own is None else nodes_of(own))

    # The callback may run on a thread without float64, so numbers cross it as pairs of words.
    words = jax.lax.bitcast_convert_type(constant(theta), jnp.uint32)
    shapes = [jax.ShapeDtypeStruct(own.shape, own.dtype) for own in _bits(usual)]
    found = jax.pure_callback(place, shapes, words, vmap_method="sequential")
    nodes, log_widths = (jax.lax.bitcast_convert_type(own, jnp.float64) for own in found)
    roots = jnp.exp((likelihood(theta).log_prob(nodes) + log_widths) / 2)
    # Nodes that miss the mass, as when it lies beyond the range of floats, would give any answer.
    roots = jnp.where(jnp.abs((roots**2).sum(axis=0) - 1) < _LOST_MASS, roots, jnp.nan)
    return lambda moved: [roots * moved.log_prob(nodes)]


def _bits(arrays: Any) -> list[Any]:
    return [np.ascontiguousarray(own, np.float64)[..., None].view(np.uint32) for own in arrays]


def _floats(bits: Any) -> Any:
    return np.ascontiguousarray(bits).view(np.float64)[..., 0]
