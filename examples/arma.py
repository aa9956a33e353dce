"""ARMA(1, 1). With future=10, prediction forecasts ten steps."""

import tunbridge as tb
from tunbridge import dist


def model(y, future=0):
    mu = tb.sample("mu", dist.Normal(0, 10))
    phi = tb.sample("phi", dist.Normal(0, 2))
    theta = tb.sample("theta", dist.Normal(0, 2))
    sigma = tb.sample("sigma", dist.HalfCauchy(2.5))

    def step(expected, y_t):
        y_t = tb.observe("y", dist.Normal(expected, sigma), y_t)
        return mu + phi * y_t + theta * (y_t - expected), None

    tb.scan(step, mu + phi * mu, y, length=len(y) + future)
