"""An autoregression of order K."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(y, K):
    alpha = tb.sample("alpha", dist.Normal(0, 10))
    beta = tb.sample("beta", dist.Normal(0, 10), shape=K)
    sigma = tb.sample("sigma", dist.HalfCauchy(2.5))
    lagged = np.column_stack([y[K - lag : -lag] for lag in range(1, K + 1)])
    tb.observe("y", dist.Normal(alpha + lagged @ beta, sigma), y[K:])
