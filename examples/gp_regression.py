"""Gaussian-process regression, in which sigma is the variance of the noise."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(x, y=None):
    rho = tb.sample("rho", dist.Gamma(25, 4))
    alpha = tb.sample("alpha", dist.HalfNormal(2))
    sigma = tb.sample("sigma", dist.HalfNormal(1))
    kernel = alpha**2 * np.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
    tb.observe("y", dist.MultivariateNormal(0, kernel + sigma * np.eye(len(x))), y)
