"""Log earnings on height."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(height, earn):
    beta = tb.sample("beta", dist.Flat(), shape=2)
    sigma = tb.sample("sigma", dist.HalfFlat())
    tb.observe("log_earn", dist.Normal(beta[0] + beta[1] * height, sigma), np.log(earn))
