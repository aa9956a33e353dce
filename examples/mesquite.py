"""The leaf weight of mesquite bushes, on the log scale."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(diam1, diam2, canopy_height, total_height, density, group, weight):
    sizes = np.log([diam1, diam2, canopy_height, total_height, density])
    X = np.column_stack([np.ones(len(group)), *sizes, group])
    beta = tb.sample("beta", dist.Flat(), shape=X.shape[1])
    sigma = tb.sample("sigma", dist.HalfFlat())
    tb.observe("log_weight", dist.Normal(X @ beta, sigma), np.log(weight))
