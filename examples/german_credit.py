"""Credit risk, by logistic regression on unscaled predictors."""

import tunbridge as tb
from tunbridge import dist


def model(X, y=None):
    alpha = tb.sample("alpha", dist.Normal(0, 5))
    beta = tb.sample("beta", dist.Normal(0, 1), shape=X.shape[1])
    tb.observe("y", dist.Bernoulli(logits=alpha + X @ beta), y)
