"""Coaching effects in eight schools, written the natural, centred way."""

import tunbridge as tb
from tunbridge import dist


def model(sigma, y=None):
    mu = tb.sample("mu", dist.Normal(0, 5))
    tau = tb.sample("tau", dist.HalfCauchy(5))
    theta = tb.sample("theta", dist.Normal(mu, tau), shape=len(sigma))
    tb.observe("y", dist.Normal(theta, sigma), y)
