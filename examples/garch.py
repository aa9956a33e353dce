"""GARCH(1, 1), with a prior that is flat wherever the process is stationary."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(y, sigma1):
    mu = tb.sample("mu", dist.Flat())
    alpha0 = tb.sample("alpha0", dist.HalfFlat())
    alpha1 = tb.sample("alpha1", dist.Uniform(0, 1))
    beta1 = tb.sample("beta1", dist.Uniform(0, 1 - alpha1))
    tb.factor("flat_over_the_triangle", np.log(1 - alpha1))

    def step(variance, y_t):
        return alpha0 + alpha1 * (y_t - mu) ** 2 + beta1 * variance, variance

    _, variances = tb.scan(step, sigma1**2, y)
    tb.observe("y", dist.Normal(mu, np.sqrt(variances)), y)
