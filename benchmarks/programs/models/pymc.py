"""The models in PyMC. Each is called inside a `pm.Model`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms

from models import runge_kutta


def _non_centred(name, mean, scale, size):
    return pm.Deterministic(name, mean + scale * pm.Normal(f"{name}_raw", shape=size))


def _squared_exponential(x):
    rho = pm.Gamma("rho", 25, 4)
    alpha = pm.HalfNormal("alpha", 2)
    return alpha**2 * pt.exp(-0.5 * np.subtract.outer(x, x) ** 2 / rho**2)


def eight_schools(J, sigma, y):
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    pm.Normal("y", _non_centred("theta", mu, tau, J), sigma, observed=y)


def kidiq(D, X, y):
    pm.Normal("y", X @ pm.Flat("beta", shape=D), pm.HalfCauchy("sigma", 2.5), observed=y)


def _flat_regression(D, X, y):
    pm.Normal("y", X @ pm.Flat("beta", shape=D), pm.HalfFlat("sigma"), observed=y)


earnings = nes = mesquite = _flat_regression


def blr(D, X, y):
    pm.Normal("y", X @ pm.Normal("beta", 0, 10, shape=D), pm.HalfNormal("sigma", 10), observed=y)


def diamonds(D, X, y):
    b = pm.Normal("b", shape=D)
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("y", intercept + X @ b, sigma, observed=y)


def ar(D, X, y):
    alpha = pm.Normal("alpha", 0, 10)
    beta = pm.Normal("beta", 0, 10, shape=D)
    pm.Normal("y", alpha + X @ beta, pm.HalfCauchy("sigma", 2.5), observed=y)


def _linear_recurrence(first, inputs, weight):
    """x[0] = first, and x[t] = inputs[t - 1] + weight * x[t - 1]."""
    # A convolution with the powers of the weight: PyTensor's scan is slower.
    terms = pt.concatenate([first[None], inputs])
    length = terms.type.shape[0]
    powers = pt.cumprod(pt.concatenate([[1.0], pt.full(length - 1, weight)]))
    return pt.signal.convolve1d(terms, powers)[:length]


def arma(y):
    mu = pm.Normal("mu", 0, 10)
    phi = pm.Normal("phi", 0, 2)
    theta = pm.Normal("theta", 0, 2)
    sigma = pm.HalfCauchy("sigma", 2.5)
    errors = _linear_recurrence(y[0] - (1 + phi) * mu, y[1:] - mu - phi * y[:-1], -theta)
    pm.Potential("y", pm.logp(pm.Normal.dist(0, sigma), errors))


def garch(sigma1, y):
    mu = pm.Flat("mu")
    alpha0 = pm.HalfFlat("alpha0")
    alpha1 = pm.Beta("alpha1", 1, 2)  # the margin of a uniform law on the triangle
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    first = pt.constant(sigma1**2, dtype="float64")
    variance = _linear_recurrence(first, alpha0 + alpha1 * (y[:-1] - mu) ** 2, beta1)
    pm.Normal("y", mu, pt.sqrt(variance), observed=y)


def hmm(y):
    transition = pm.Dirichlet("transition", np.ones((2, 2)))
    mu = pm.Normal("mu", [3, 10], 1, transform=transforms.Ordered(positive=True))
    log_lower, log_upper = (pm.logp(pm.Normal.dist(mu[k]), y) for k in range(2))
    shifts = pytensor.gradient.disconnected_grad(pt.maximum(log_lower, log_upper))

    # Scalars, since a scan over arrays allocates at every step.
    def forward(lower, upper, chance_of_lower, stay_lower, become_lower):
        joint_lower, joint_upper = chance_of_lower * lower, (1 - chance_of_lower) * upper
        evidence = joint_lower + joint_upper
        return (joint_lower * stay_lower + joint_upper * become_lower) / evidence, evidence

    _, evidence = pytensor.scan(
        forward,
        sequences=[pt.exp(log_lower - shifts), pt.exp(log_upper - shifts)],
        outputs_info=[np.float64(0.5), None],
        non_sequences=[transition[0, 0], transition[1, 0]],
        return_updates=False,
    )
    pm.Potential("y", pt.log(evidence) + shifts)


def gauss_mix(y):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=transforms.ordered, initval=[-1, 1])
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    lower = pt.log(theta) + pm.logp(pm.Normal.dist(mu[0], sigma[0]), y)
    upper = pt.log1p(-theta) + pm.logp(pm.Normal.dist(mu[1], sigma[1]), y)
    pm.Potential("y", pt.logaddexp(lower, upper))


def gp_poisson(N, x, k):
    cholesky = pt.linalg.cholesky(_squared_exponential(x) + 1e-10 * np.eye(N))
    f = pm.Deterministic("f", cholesky @ pm.Normal("f_raw", shape=N))
    pm.Poisson("k", pt.exp(f), observed=k)


def gp_regression(N, x, y):
    covariance = _squared_exponential(x) + pm.HalfNormal("sigma", 1) * np.eye(N)
    pm.MvNormal("y", np.zeros(N), covariance, observed=y)


def lotka_volterra(ts, y_init, y):
    mean, scale = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    # From the prior, nutpie often settles on cycles of the wrong period. These rates give a
    # ten-year cycle around the mean populations.
    start = 2 * np.pi / 10 / np.array([1, y[:, 1].mean(), 1, y[:, 0].mean()])
    theta = pm.TruncatedNormal("theta", mean, scale, lower=0, initval=start)
    z_init = pm.LogNormal("z_init", np.log(10), 1, shape=2, initval=y_init)
    sigma = pm.LogNormal("sigma", -1, 1, shape=2)
    steps = ts * runge_kutta.STEPS_A_YEAR
    path = pytensor.scan(
        lambda prey, predators, *rates: runge_kutta.advance(prey, predators, rates),
        outputs_info=list(z_init),
        non_sequences=list(theta),
        n_steps=steps[-1],
        return_updates=False,
    )
    z = pt.concatenate([z_init[None], pt.stack(path, axis=1)[steps - 1]])
    pm.LogNormal("y", pt.log(z), sigma, observed=np.vstack([y_init, y]))


def radon(J, county_idx, floor_measure, log_radon):
    a = _non_centred("a", pm.Normal("mu_a", 0, 10), pm.HalfNormal("sigma_a", 1), J)
    b = _non_centred("b", pm.Normal("mu_b", 0, 10), pm.HalfNormal("sigma_b", 1), J)
    sigma = pm.HalfNormal("sigma", 1)
    county = county_idx - 1
    pm.Normal("y", a[county] + b[county] * floor_measure, sigma, observed=log_radon)


def election88(D, X, age, edu, age_edu, state, region_full, y):
    groups = {"age": age, "edu": edu, "age_edu": age_edu, "state": state, "region": region_full}
    logits = X @ pm.Normal("beta", 0, 10, shape=D)
    scales = pm.HalfNormal("scales", 1, shape=len(groups))
    for scale, (name, group) in zip(scales, groups.items(), strict=True):
        logits += _non_centred(f"by_{name}", 0, scale, int(group.max()))[group - 1]
    pm.Bernoulli("y", logit_p=logits, observed=y)


def irt_2pl(y):
    items, persons = y.shape
    sigma_theta = pm.HalfCauchy("sigma_theta", 2)
    sigma_a = pm.HalfCauchy("sigma_a", 2)
    sigma_b = pm.HalfCauchy("sigma_b", 2)
    mu_b = pm.Normal("mu_b", 0, 5)
    theta = _non_centred("theta", 0, sigma_theta, persons)
    a = pm.Deterministic("a", pt.exp(sigma_a * pm.Normal("a_raw", shape=items)))
    b = pm.Normal("b", mu_b, sigma_b, shape=items)
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=y)


def wells(D, X, y):
    pm.Bernoulli("y", logit_p=X @ pm.Flat("beta", shape=D), observed=y)


def german_credit(D, X, y):
    alpha = pm.Normal("alpha", 0, 5)
    beta = pm.Normal("beta", shape=D)
    pm.Bernoulli("y", logit_p=alpha + X.astype(float) @ beta, observed=y)
