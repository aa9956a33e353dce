"""A hidden Markov model with two Gaussian states, which are summed out."""

import tunbridge as tb
from tunbridge import dist


def model(y):
    transition = tb.sample("transition", dist.Dirichlet([1, 1]), shape=2)
    mu = tb.sample("mu", dist.Ordered(dist.TruncatedNormal([3, 10], 1, low=0)))
    tb.observe("y", dist.HiddenMarkov([0.5, 0.5], transition, dist.Normal(mu, 1), len(y)), y)
