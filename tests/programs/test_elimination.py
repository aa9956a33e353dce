"""Discrete unknowns summed out, against the listing of every outcome."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge import dist
from tunbridge.inference.enumeration import summed_exactly
from tunbridge.inference.job import Job
from tunbridge.programs.program import Program

Y = np.array([0.3, 1.9, -0.4, 2.5, 1.1, 0.2])
MOVES = np.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.3, 0.3, 0.4]])


def mixture():
    z = tb.sample("z", dist.Categorical([0.2, 0.3, 0.5]), shape=5)
    tb.observe("y", dist.Normal(jnp.asarray([0.0, 1.0, 2.0])[z]), Y[:5])


def groups():
    z = tb.sample("z", dist.Bernoulli(0.3), shape=3)
    tb.observe("y", dist.Normal(2 * z[np.array([2, 0, 1, 1, 0, 2])]), Y)


def table():
    z = tb.sample("z", dist.Bernoulli(0.4), shape=3)
    tb.observe("y", dist.Normal(np.eye(2)[None, 0] + z[:, None] @ np.ones((1, 2))), Y.reshape(3, 2))


def change_point():
    z = tb.sample("z", dist.DiscreteUniform(1, 5))
    outlier = tb.sample("outlier", dist.Bernoulli(0.2), shape=6)
    tb.observe("y", dist.Normal(np.where(np.arange(6) < z, 0, 2), 1 + 3 * outlier), Y)


def chain():
    def step(state, y_t):
        state = tb.sample("z", dist.Categorical(jnp.asarray(MOVES)[state]))
        tb.observe("y", dist.Normal(state), y_t)
        return state, None

    tb.scan(step, 0, Y)


def subset():
    z = tb.sample("z", dist.Bernoulli(0.5), shape=4)
    tb.observe("y", dist.Normal(np.vander(Y, 4) @ z / 9), Y)


def ring():
    z = tb.sample("z", dist.Binomial(np.array([1, 2, 1, 3, 1]), 0.4))
    tb.factor("agree", -((z - np.roll(z, 1)) ** 2))


def missing_cause():
    cause = tb.observe("cause", dist.Bernoulli(0.3), [1, np.nan, 0, np.nan, np.nan, 1])
    z = tb.sample("z", dist.Bernoulli(0.5))
    tb.observe("y", dist.Normal(cause * (1 + z)), Y)


@pytest.mark.parametrize(
    "program", [mixture, groups, table, change_point, chain, subset, ring, missing_cause]
)
def test_elimination_equals_enumeration(program, density_of, rng):
    exact = tb.infer(program, method="enumerate")
    assert exact.chances is not None
    found = summed_exactly(Job(Program(program), 1, 20_000, rng, False), density_of(program)[0])
    assert_allclose(found.log_evidence, exact.log_evidence, rtol=1e-12)
    # Products of pairs show that the draws are joint, not only right one by one.
    draws, outcomes = (z.reshape(len(z), -1) for z in (found.draws["z"][0], exact.outcomes["z"]))
    products = draws[:, :, None] * draws[:, None]
    error = products.mean(axis=0) - np.einsum("n,ni,nj->ij", exact.chances, outcomes, outcomes)
    assert (abs(error) <= 4.5 * products.std(axis=0) / np.sqrt(20_000) + 1e-3).all()


def test_a_long_chain_equals_the_forward_algorithm(rng):
    y = rng.normal(1, 1, 60)

    def program():
        def step(state, y_t):
            state = tb.sample("z", dist.Categorical(jnp.asarray(MOVES)[state]))
            tb.observe("y", dist.Normal(state), y_t)
            return state, None

        tb.scan(step, 0, y)

    expected = dist.HiddenMarkov(MOVES[0], MOVES, dist.Normal(np.arange(3)), 60).log_prob(y)
    assert_allclose(tb.infer(program, method="enumerate", draws=10).log_evidence, expected)


def test_labels_give_the_density_and_gradient_of_the_mixture(density_of, rng):
    y = rng.normal(size=300)

    def program(labelled):
        weights = tb.sample("weights", dist.Dirichlet(np.ones(3)))
        mu = tb.sample("mu", dist.Normal(), shape=3)
        if labelled:
            z = tb.sample("z", dist.Categorical(weights), shape=len(y))
            tb.observe("y", dist.Normal(mu[z]), y)
        else:
            tb.observe("y", dist.Mixture(weights, dist.Normal(mu)), y)

    position = rng.normal(size=5)
    assert_allclose(*(np.hstack(density_of(program, form)[1](position)) for form in (True, False)))


def test_too_many_entangled_values_are_refused():
    def program():
        z = tb.sample("z", dist.Bernoulli(0.5), shape=40)
        tb.observe("y", dist.Normal(z.sum() + tb.sample("mu", dist.Normal())), 3)

    with pytest.raises(tb.InputError, match=r"'z' act together.*\"mh\""):
        tb.infer(program)
