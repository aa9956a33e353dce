"""Gaussian effects that are found in a program, against dense linear algebra."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tunbridge as tb
from tunbridge import dist
from tunbridge.programs.effects import gaussian_effects
from tunbridge.programs.program import Program
from tunbridge.programs.survey import Survey

N, J = 120, 14
RNG = np.random.default_rng(0)
G, H = RNG.integers(J - 1, size=(2, N))  # the last group has no rows
X, Y = RNG.normal(size=(2, N))
Z, W, LEVELS = np.column_stack([np.ones(N), X]), RNG.uniform(1, 2, N), RNG.normal(size=J)
GAPPY = np.where(np.arange(N) % 7, Y, np.nan)


def centred(loc, root):
    u = tb.sample("u", dist.MultivariateNormal(loc, scale_tril=root), shape=J)
    return u[G, 0] + u[G, 1] * X


def by_rows(loc, root):
    z = tb.sample("z", dist.Normal(), shape=(J, 2))
    return (tb.deterministic("u", loc + z @ root.T)[G] * Z).sum(axis=1)


def by_columns(loc, root):
    u = root @ tb.sample("z", dist.Normal(), shape=(2, J))
    return Z @ loc + np.einsum("nk,kn->n", Z, u[:, G])


def apart(loc, root):
    a = tb.sample("a", dist.Normal(0, root[0, 0]), shape=J)
    b = tb.sample("b", dist.Normal(loc[1], root[1, 1]), shape=J)
    return loc[0] + a[G] + (b + a * root[1, 0] / root[0, 0])[G] * X


@pytest.mark.parametrize(("noise", "y"), [(1.0, Y), (W, Y), (1.0, GAPPY)], ids="-wg")
@pytest.mark.parametrize("form", [centred, by_rows, by_columns, apart])
def test_the_integral_is_the_marginal_normal(form, noise, y, density_of, rng):
    def unpacked(p):
        return p[:2], np.exp(p[2:4]) * np.eye(2) + p[4] * np.eye(2, k=-1), np.exp(p[5]) * noise

    def program():
        loc, root, scale = unpacked(tb.sample("p", dist.Flat(), shape=6))
        tb.observe("y", dist.Normal(form(loc, root), scale), y)

    def direct(position):
        loc, root, scale = unpacked(position)
        covariance = (G[:, None] == G) * (Z @ root @ root.T @ Z.T) + np.eye(N) * scale**2
        seen = ~np.isnan(y)
        return stats.multivariate_normal(Z[seen] @ loc, covariance[seen][:, seen]).logpdf(y[seen])

    target, evaluate = density_of(program, integrate=True)
    assert (target.size, target.n_removed) == (6, 2 * J)
    position, nudge = rng.normal(size=(2, 6)) * [[0.5], [1e-6]]
    value, gradient = evaluate(position)
    assert_allclose(value, direct(position), rtol=1e-10)
    assert_allclose(2 * gradient @ nudge, direct(position + nudge) - direct(position - nudge), 1e-4)


def normal(mean, scale=1.0, y=Y, name="y"):
    return tb.observe(name, dist.Normal(mean, scale), y)


def step(carry, x):
    return carry, normal(x**2, y=0.0, name="w")


USES = {
    "both": (lambda a, b: normal(a[G] + b[G] * X), "ab"),
    "two data sets": (lambda a, b: (normal(a[G]), normal(a - b, 2.0, LEVELS, "w")), "ab"),
    "a table": (lambda a, b: normal(a[:, None] + b[:, None] * X[:3], y=np.ones((J, 3))), "ab"),
    "logs": (lambda a, b: tb.observe("y", dist.LogNormal(np.where(X > 0, a[G], 0), 1), W), "a"),
    "crossed": (lambda a, b: normal(a[G] + b[H]), "a"),
    "a product": (lambda a, b: normal(a[G] * b[G]), "a"),
    "a quotient": (lambda a, b: normal(b[G] / a[G]), "b"),
    "a scale": (lambda a, b: normal(a[G] + b[G], np.exp(a[G])), "b"),
    "a parent": (lambda a, b: normal(a[G] + b[G] + tb.sample("c", dist.Cauchy(a[0], 1))), "b"),
    "a penalty": (lambda a, b: (normal(a[G] + b[G]), tb.factor("f", -(a**4))), "b"),
    "a square": (lambda a, b: normal(a[G] * a[G]), ""),
    "a kink": (lambda a, b: normal(np.where(a[G] > 50, 0, a[G])), ""),
    "rounded": (lambda a, b: normal(a.astype(int)[G]), ""),
    "held": (lambda a, b: normal(jax.lax.stop_gradient(a)[G]), ""),
    "pairs": (lambda a, b: normal(a[G] - a[H]), ""),
    "summed to zero": (lambda a, b: normal((a - a.mean())[G]), ""),
    "a walk": (lambda a, b: normal(np.cumsum(a)[G]), ""),
    "a dense design": (lambda a, b: normal(np.ones((N, J)) @ a), ""),
    "heavy tails": (lambda a, b: tb.observe("y", dist.StudentT(4, a[G], 1), Y), ""),
    "as data": (lambda a, b: (normal(a[G]), normal(0.0, y=a**2, name="w")), ""),
    "imputed": (lambda a, b: tb.factor("f", -(normal(a[G], y=GAPPY) ** 4)), ""),
    "a switch": (lambda a, b: normal(a[G] + tb.sample("c", dist.Bernoulli(0.5))), ""),
    "in a scan": (lambda a, b: (normal(a[G]), tb.scan(step, 0.0, a)), ""),
}


@pytest.mark.parametrize("name", USES)
def test_only_what_is_exact_is_integrated(name):
    use, expected = USES[name]

    def program():
        sd = tb.sample("sd", dist.HalfNormal(1))
        use(*(tb.sample(key, dist.Normal(LEVELS, sd), shape=J) for key in "ab"))

    assert "".join(gaussian_effects(Survey(Program(program)))) == expected


def test_effects_with_no_columns_are_left_out(density_of):
    def program():
        sd = tb.sample("sd", dist.HalfNormal(1))
        a = tb.sample("a", dist.Normal(0, sd), shape=J)
        slopes = tb.sample("slopes", dist.Normal(0, sd), shape=(J, 0))
        normal(a[G] + (slopes[G] * Z[:, :0]).sum(axis=1))

    target, evaluate = density_of(program, integrate=True)
    direct = stats.multivariate_normal(cov=(G[:, None] == G) + np.eye(N)).logpdf(Y)
    assert list(target.effects) == ["a"]
    assert_allclose(evaluate([0.0])[0], direct + stats.halfnorm.logpdf(1))


@pytest.mark.parametrize(("width", "expected"), [(100, "ab"), (1e8, "a")])
def test_vague_effects_are_taken_singly(width, expected):
    def program():
        a, b = (tb.sample(key, dist.Normal(0, width), shape=J) for key in "ab")
        normal(a[G] + b[G] * X, tb.sample("sigma", dist.HalfNormal(1)))

    assert "".join(gaussian_effects(Survey(Program(program)))) == expected


def studies(errors, y):
    mu = tb.sample("mu", dist.Normal(0, 3))
    tb.deterministic("top", (theta := tb.sample("theta", dist.Normal(mu, 0.7), shape=J)).max())
    tb.observe("y", dist.Normal(theta, errors), y)


def test_effects_are_drawn_back_jointly_with_the_rest(assert_moments):
    post = tb.infer(studies, args=(W[:J], Y[:J]), init={"theta": 0.0})
    assert (list(post), post.diagnostics["integrated"]) == (["mu", "theta", "top"], ["theta"])
    assert_array_equal(post["top"], post["theta"].max(axis=-1))
    prior = 9 + np.diag([0, *[0.49] * J])
    gain = prior[:, 1:] @ np.linalg.inv(prior[1:, 1:] + np.diag(W[:J] ** 2))
    offsets = np.dstack([post["mu"], post["theta"]]) - gain @ Y[:J]
    assert_moments(offsets, 0)
    assert_moments(offsets[..., :1] * offsets, (prior - gain @ prior[1:])[0])
    assert_moments(offsets**2, (prior - gain @ prior[1:]).diagonal())
    assert not tb.infer(studies, args=(W[:J], Y[:J]), integrate=False).diagnostics["integrated"]


@pytest.mark.parametrize("method", ["laplace", "vi", "pathfinder"])
def test_approximations_give_the_evidence(method):
    post = tb.infer(studies, args=(W[:J], Y[:J]), method=method)
    exact = stats.multivariate_normal(cov=9 + np.diag(0.49 + W[:J] ** 2)).logpdf(Y[:J])
    share, count = post.diagnostics["weight_share"], post.diagnostics["n_ratios"]
    assert post.diagnostics["integrated"] == ["theta"]
    assert abs(post.log_evidence - exact) < 1e-6 + 4.5 * (abs(1 / share - 1) / count) ** 0.5


def test_effects_far_larger_than_the_noise(assert_moments):
    def program(y):
        sigma = tb.sample("sigma", dist.LogNormal(0, 100))
        normal(tb.sample("a", dist.Normal(0, 1e10), shape=J)[G], sigma, y)

    post = tb.infer(program, args=(1e9 * LEVELS[G] + Y,))
    within = Y - (np.bincount(G, Y) / np.bincount(G))[G]
    assert post.diagnostics["integrated"] == ["a"]
    assert_moments(post["sigma"] ** -2, (N - J + 1) / (within @ within))


def test_a_saved_chain_goes_on_as_if_it_had_not_stopped(tmp_path):
    args = W[:J], Y[:J]
    tb.save(tb.infer(studies, args, draws=600), tmp_path / "p.tb")
    post = tb.load(tmp_path / "p.tb", program=studies, args=args)
    post.extend(400)
    assert_allclose(post["theta"], tb.infer(studies, args)["theta"])
