"""Linear regression with correlated coefficients."""

import tunbridge as tb
from tunbridge import dist


def model(X, y=None):
    beta = tb.sample("beta", dist.Normal(0, 10), shape=X.shape[1])
    sigma = tb.sample("sigma", dist.HalfNormal(10))
    tb.observe("y", dist.Normal(X @ beta, sigma), y)
