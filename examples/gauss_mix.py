"""A mixture of two normals, told apart by the order of their means."""

import tunbridge as tb
from tunbridge import dist


def model(y):
    mu = tb.sample("mu", dist.Ordered(dist.Normal(0, 2), size=2))
    sigma = tb.sample("sigma", dist.HalfNormal(2), shape=2)
    theta = tb.sample("theta", dist.Beta(5, 5))
    tb.observe("y", dist.Mixture([theta, 1 - theta], dist.Normal(mu, sigma)), y)
