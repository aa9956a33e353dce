"""Radon in homes, with an intercept and a slope for each county."""

import tunbridge as tb
from tunbridge import dist


def model(J, county_idx, floor_measure, log_radon=None):
    mu_a = tb.sample("mu_a", dist.Normal(0, 10))
    mu_b = tb.sample("mu_b", dist.Normal(0, 10))
    sigma_a = tb.sample("sigma_a", dist.HalfNormal(1))
    sigma_b = tb.sample("sigma_b", dist.HalfNormal(1))
    sigma = tb.sample("sigma", dist.HalfNormal(1))
    a = tb.sample("a", dist.Normal(mu_a, sigma_a), shape=J)
    b = tb.sample("b", dist.Normal(mu_b, sigma_b), shape=J)
    county = county_idx - 1
    tb.observe("log_radon", dist.Normal(a[county] + b[county] * floor_measure, sigma), log_radon)
