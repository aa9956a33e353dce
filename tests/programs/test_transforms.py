"""Transforms and centrings, against Jacobians from automatic differentiation."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tunbridge import dist
from tunbridge.programs import centring
from tunbridge.programs.transforms import transform_for

INF = np.inf
# A distribution with the support, and the cells of a value that are free.
CASES = {
    "real": (dist.Normal(np.zeros(3)), np.s_[:]),
    "positive": (dist.HalfNormal(np.ones(3)), np.s_[:]),
    "interval": (dist.Uniform([-1, 0, 2], 5), np.s_[:]),
    "below": (dist.TruncatedNormal(np.zeros(3), 1, high=2), np.s_[:]),
    "mixed": (dist.TruncatedNormal(0, 1, low=[0, -INF, 1, -INF], high=[INF, 2, 3, INF]), np.s_[:]),
    "ordered": (dist.Ordered(dist.Normal(), size=4), np.s_[:]),
    "ordered interval": (dist.Ordered(dist.Uniform(1, 3), size=3), np.s_[:]),
    "simplex": (dist.Dirichlet(np.ones(4)), np.s_[:-1]),
    "correlation factor": (dist.LKJCholesky(4), np.tril_indices(4, -1)),
    "correlation": (dist.LKJ(4), np.tril_indices(4, -1)),
    "positive definite": (dist.Wishart(5, np.eye(3)), np.tril_indices(3)),
}


@pytest.mark.parametrize("name", CASES)
def test_transform_is_a_bijection_with_the_stated_jacobian(name, rng):
    distribution, cells = CASES[name]
    transform = transform_for(distribution.support)
    shape = transform.free_shape(distribution.batch_shape + distribution.event_shape)
    batch = rng.normal(size=(5, *shape))
    values, terms = transform.forward(batch)
    assert distribution.support.contains(values).all()
    assert_allclose(transform.inverse(values), batch, atol=1e-8)
    with jax.enable_x64():
        jacobian = jax.jit(jax.jacfwd(lambda free: transform.forward(free)[0][cells]))(batch[0])
    own = terms if terms.ndim == 0 else terms[0]
    assert_allclose(own.sum(), np.linalg.slogdet(np.asarray(jacobian))[1], atol=1e-9)


@pytest.mark.parametrize(
    "distribution",
    [
        dist.Normal([1, 2, 3], 2),
        dist.StudentT(4, 1, [0.1, 1, 5]),
        dist.MultivariateNormal([1, 2, 3], np.eye(3) + 0.7),
    ],
)
@pytest.mark.parametrize("unrolled", [0, 3])
def test_any_centring_keeps_the_density(distribution, unrolled, rng, monkeypatch):
    monkeypatch.setattr(centring, "_MOST_UNROLLED", unrolled)
    free, centre = rng.normal(size=3), np.array([[0, 0.5, 30], [1, -2, 4]])

    def value_at(free):
        prior, standard, _ = centring.recentred(distribution, free, *centre)
        return prior.value(standard)

    prior, standard, terms = centring.recentred(distribution, free, *centre)
    with jax.enable_x64():
        log_jacobian = np.linalg.slogdet(np.asarray(jax.jit(jax.jacfwd(value_at))(free)))[1]
    assert_allclose(terms.sum(), distribution.log_prob(value_at(free)).sum() + log_jacobian)
    assert_allclose(prior.coordinates(standard, *centre), free)


def test_a_gaussian_likelihood_is_learned_exactly(schools, density_of, rng):
    program, (sigma, y) = schools
    target, evaluate = density_of(program, sigma, y)
    positions = rng.normal(size=(4, 10))
    target.recentre(positions, np.array([evaluate(position)[1] for position in positions]))
    assert_allclose(target.centring[:, 2:], [sigma**-2, y], rtol=1e-6)
