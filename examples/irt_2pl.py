"""Item responses: each person has an ability, and each item a difficulty and a discrimination."""

import tunbridge as tb
from tunbridge import dist


def model(y):
    n_items, n_people = y.shape
    sigma_theta = tb.sample("sigma_theta", dist.HalfCauchy(2))
    sigma_a = tb.sample("sigma_a", dist.HalfCauchy(2))
    sigma_b = tb.sample("sigma_b", dist.HalfCauchy(2))
    mu_b = tb.sample("mu_b", dist.Normal(0, 5))
    theta = tb.sample("theta", dist.Normal(0, sigma_theta), shape=n_people)
    a = tb.sample("a", dist.LogNormal(0, sigma_a), shape=n_items)
    b = tb.sample("b", dist.Normal(mu_b, sigma_b), shape=n_items)
    tb.observe("y", dist.Bernoulli(logits=a[:, None] * (theta - b[:, None])), y)
