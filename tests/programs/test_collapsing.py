"""Sufficient statistics against the plain sum over rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import tunbridge as tb
from tunbridge import dist

N = 3000
RNG = np.random.default_rng(0)
X, G, H = RNG.normal(size=(N, 3)), RNG.integers(9, size=N), RNG.integers(3, size=N)
Y = RNG.normal(size=N)


def pair(u, v):
    return np.stack([u, v], axis=1)


# The mean, from 3 coefficients and two sets of 10 effects; and whether it is linear.
MEANS = {
    "constant": (lambda b, u, v: b[0], True),
    "line": (lambda b, u, v: 2 - b[0] + np.exp(b[1]) * X[:, 0] / 3 - (b[2] - 1) * H, True),
    "product": (lambda b, u, v: -(X @ b) + (b * b) @ X.T + X[:, 1], True),
    "groups": (lambda b, u, v: u[G] + v[G] * X[:, 0] + X @ b, True),
    "collinear": (lambda b, u, v: u[G] + v[G] + b[0], True),
    "crossed": (lambda b, u, v: u[G] + v[H] + b[H], True),
    "columns": (lambda b, u, v: pair(u, v)[G, 0] + pair(u, v)[G][:, 1] * X[:, 0], True),
    "rows": (lambda b, u, v: ((b[:2] + pair(u, v)[G, :]) * X[:, 1:]).sum(axis=1) + b[2], True),
    "spread": (lambda b, u, v: (u[G][:, None] * X - b).sum(axis=-1), True),
    "some rows": (lambda b, u, v: pair(u, v)[np.append(G, G)][:N, 1], False),
    "a sum down": (lambda b, u, v: (pair(u, v)[G].T * X.T[:2]).sum(axis=0), False),
    "curved": (lambda b, u, v: np.exp(b[0] * X[:, 0]), False),
    "bilinear": (lambda b, u, v: u[G] * v[H] + b[0] / (3 + u[G] ** 2), False),
}


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_statistics_keep_the_density(name, offset, density_of, rng):
    mean, is_linear = MEANS[name]

    def program():
        b, u, v = (
            tb.sample(key, dist.Flat(), shape=size)
            for key, size in (("b", 3), ("u", 10), ("v", 10))
        )
        tb.observe("y", dist.Normal(mean(b, u, v) + offset, 2.0), Y + offset)

    def direct(position):
        return stats.norm(mean(*np.split(position, [3, 13])), 2).logpdf(Y + offset - offset).sum()

    target, evaluate = density_of(program)
    position, nudge = rng.normal(size=(2, 23)) * [[1], [1e-6]]
    value, gradient = evaluate(position)
    assert_allclose(value, direct(position), rtol=1e-7 if offset else 1e-12)
    assert_allclose(
        2 * gradient @ nudge, direct(position + nudge) - direct(position - nudge), rtol=1e-4
    )
    assert (target.density.cells < N) == is_linear


@pytest.mark.parametrize(("column", "merges"), [(np.sign(X[:, 0]), True), (X[:, 0], False)])
def test_merged_rows_keep_the_density(column, merges, density_of, rng):
    def logits(b, u):
        return 0.5 + b[0] + np.column_stack([column, H]) @ b[1:] + u[G] * H - b[H]

    def program():
        b, u = tb.sample("b", dist.Flat(), shape=3), tb.sample("u", dist.Flat(), shape=9)
        tb.observe("y", dist.Bernoulli(logits=logits(b, u)), Y > 0)

    target, evaluate = density_of(program)
    position = rng.normal(size=12)
    expected = stats.bernoulli(special.expit(logits(*np.split(position, [3])))).logpmf(Y > 0)
    assert_allclose(evaluate(position)[0], expected.sum(), rtol=1e-10)
    assert (target.density.cells < N) == merges
