"""Whether households in Bangladesh switched from a well with arsenic."""

import numpy as np

import tunbridge as tb


def model(dist, arsenic, assoc, educ, switched=None):
    X = np.column_stack([np.ones(len(dist)), dist / 100, arsenic, assoc, educ / 4])
    beta = tb.sample("beta", tb.dist.Flat(), shape=X.shape[1])
    tb.observe("switched", tb.dist.Bernoulli(logits=X @ beta), switched)
