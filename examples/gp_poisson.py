"""Counts whose log rate is a Gaussian process."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(x, k=None):
    rho = tb.sample("rho", dist.Gamma(25, 4))
    alpha = tb.sample("alpha", dist.HalfNormal(2))
    kernel = alpha**2 * np.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
    f = tb.sample("f", dist.MultivariateNormal(0, kernel + 1e-10 * np.eye(len(x))))
    tb.observe("k", dist.Poisson(np.exp(f)), k)
