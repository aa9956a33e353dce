"""The same densities under JAX: values, gradients, edges, and the operations that they use."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tunbridge import dist
from tunbridge.dist import support


def direction(leaf, domain, rng):
    """A change that keeps a parameter in its domain."""
    step = rng.normal(size=leaf.shape)
    if domain is support.factor:
        return np.tril(step)
    if domain is support.symmetric or domain is support.positive_definite:
        return step + step.mT
    if domain is support.simplex or domain is support.stochastic_matrix:
        return step - step.mean(axis=-1, keepdims=True)
    return step


def movable(ours, rng):
    """A function from one step for each continuous parameter to the moved distribution."""
    fixed_bounds = ours.support.discrete or isinstance(ours, dist.Censored)
    directions = [
        None
        if domain.discrete or (fixed_bounds and name in ("low", "high"))
        else direction(leaf, domain, rng)
        for name, leaf, domain in ours.leaves()
    ]

    def moved(steps):
        changes = iter(None if d is None else steps[i] * d for i, d in enumerate(directions))
        return ours.map(
            lambda leaf, _: leaf if (change := next(changes)) is None else leaf + change
        )

    return moved, np.zeros(len(directions))


def test_the_density_and_its_gradient_in_every_parameter(case, rng, check_gradient):
    moved, origin = movable(case.ours, rng)
    values = case.ours.sample(6, rng).astype(float)
    check_gradient(lambda steps: moved(steps).log_prob_inside(values).sum(), origin)


def test_a_traced_value_needs_no_gather_scatter_or_sort(case, rng):
    moved, origin = movable(case.ours, rng)
    values = case.ours.sample(6, rng).astype(float)
    with jax.enable_x64():
        gradient = jax.grad(lambda steps, x: moved(steps).log_prob_inside(x).sum(), (0, 1))
        program = str(jax.make_jaxpr(gradient)(origin, values))
    assert not any(f"= {name}" in program for name in ("gather", "scatter", "sort"))


def test_gradients_in_the_value(cases, rng, check_gradient):
    names = (
        "Gamma",
        "Beta",
        "Weibull",
        "Dirichlet",
        "MultivariateStudentT",
        "GaussianRandomWalk",
        "Wishart",
        "LKJCholesky",
        "Ordered unlike",
        "Mixture of a list",
    )
    chosen = [(cases[name].ours, cases[name].ours.sample(3, rng)) for name in names]
    check_gradient(
        lambda s: sum(ours.log_prob_inside(x * s[i]).sum() for i, (ours, x) in enumerate(chosen)),
        np.ones(len(names)),
    )


TAILS = {
    "Normal": (lambda p: dist.Normal(*p), [1, 2], [-80, 1, 80]),
    "StudentT": (lambda p: dist.StudentT(*p), [4, 1, 2], [-1e9, 1, 2, 1e9]),
    "HalfCauchy": (lambda p: dist.HalfCauchy(*p), [2], [1e-30, 1, 1e30]),
    "Laplace": (lambda p: dist.Laplace(*p), [1, 2], [-2000, 1, 2000]),
    "Gumbel": (lambda p: dist.Gumbel(*p), [1000, 1], [995, 1000, 2000]),
    "Weibull": (lambda p: dist.Weibull(*p), [1, 2], [1e-200, 1, 30]),
    "Gamma": (lambda p: dist.Gamma(*p), [3, 2], [1e-200, 1, 2, 2.5, 500]),
    "Beta": (lambda p: dist.Beta(*p), [2, 3], [1e-200, 0.3, 0.6, 1 - 1e-15]),
    "Poisson": (lambda p: dist.Poisson(*p), [3], [0, 3, 400]),
    "NegativeBinomial2": (lambda p: dist.NegativeBinomial2(*p), [6, 2], [0, 6, 5000]),
    "BetaBinomial": (lambda p: dist.BetaBinomial(*p, 9), [2, 3], [0, 4, 8]),
}


@pytest.mark.parametrize("name", TAILS)
def test_tails_differentiate_far_out_and_at_whole_number_shapes(name, check_gradient):
    make, parameters, values = TAILS[name]

    def total(p):
        below, above = make([p[i] for i in range(len(parameters))]).tails(
            [-np.inf, *values, np.inf]
        )
        return below[1:].sum() + 2 * above[:-1].sum()

    check_gradient(total, parameters)


def test_gradients_are_finite_at_edges(differentiate):
    inf = np.inf
    edges = [
        (lambda s: dist.Poisson(s * np.array([0, 2.0])), [0, 0]),
        (lambda s: dist.NegativeBinomial2(s * np.array([0, 2.0]), s), [0, 0]),
        (lambda s: dist.Bernoulli(logits=s * np.array([-900, 900, 900])), [1, 1, 0]),
        (lambda s: dist.Bernoulli(s * np.array([0, 1.0])), [0, 1]),
        (lambda s: dist.Binomial(3, s * np.array([0, 1.0])), [0, 3]),
        (lambda s: dist.Binomial(3, logits=s * np.array([-900, 900])), [1, 3]),
        (lambda s: dist.Categorical(s * np.array([0, 1.0])), [1, 1, 1]),
        (lambda s: dist.OrderedLogistic(s * np.array([-900, 900, 900]), [-s, s]), [2, 0, 2]),
        (lambda s: dist.TruncatedNormal(s, s, [-inf, 0, -inf], [inf, inf, 0]), [0, 1, -1]),
        (lambda s: dist.Censored(dist.Weibull(s, 0.5), 0, [2, inf]), [2, 1]),
        (lambda s: dist.ZeroInflated(dist.LogNormal(s), s / 2), [0, 1]),
        (lambda s: dist.Mixture([s / 2, 1 - s / 2], [dist.Normal(s), dist.LogNormal(s)]), [-1, 1]),
    ]

    def total(s):
        return sum(make(s[i]).log_prob(values).sum() for i, (make, values) in enumerate(edges))

    value, gradient = differentiate(total, np.ones(len(edges)))
    assert_allclose(value, total(np.ones(len(edges))))
    assert np.isfinite(gradient).all()


def test_a_shape_of_one_keeps_its_slope(check_gradient):
    check_gradient(
        lambda p: dist.Gamma(p[0]).log_prob(2) + dist.Beta(p[1], p[2]).log_prob(0.3), [1, 1, 1]
    )


def test_tails_have_second_derivatives():
    def log_sf(a):
        return dist.Gamma(a).log_sf(4.5)

    with jax.enable_x64():
        curvature = float(jax.jit(jax.hessian(log_sf))(3.0))
    assert_allclose(curvature, (log_sf(3.001) - 2 * log_sf(3) + log_sf(2.999)) / 1e-6, rtol=1e-5)


def test_known_rows_index_a_big_table_without_a_mask_for_each(rng, check_gradient):
    values, logits = rng.integers(500, size=(300, 1)), rng.normal(size=(2, 500))

    def total(p):
        return dist.Categorical(logits=p[0] * logits).log_prob(values).sum()

    check_gradient(total, [1.0])
    assert "300,2,500" not in str(jax.make_jaxpr(jax.grad(total))(np.ones(1)))


def test_rows_that_share_a_covariance_share_one_solve(rng):
    rows, trils = rng.normal(size=(50, 1, 3)), np.stack([np.eye(3), np.tri(3)])
    program = jax.make_jaxpr(
        lambda tril: dist.MultivariateNormal(scale_tril=tril).log_prob_inside(rows)
    )(trils)
    assert "f32[2,3,50] = triangular_solve" in str(program)
