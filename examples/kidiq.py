"""A child's test score on the mother's IQ."""

import tunbridge as tb
from tunbridge import dist


def model(mom_iq, kid_score=None):
    beta = tb.sample("beta", dist.Flat(), shape=2)
    sigma = tb.sample("sigma", dist.HalfCauchy(2.5))
    tb.observe("kid_score", dist.Normal(beta[0] + beta[1] * mom_iq, sigma), kid_score)
