"""Party identification in the National Election Study of 2000."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def model(real_ideo, race_adj, age_discrete, educ1, gender, income, partyid7=None):
    ages = [age_discrete == band for band in (2, 3, 4)]
    X = np.column_stack([np.ones(len(income)), real_ideo, race_adj, *ages, educ1, gender, income])
    beta = tb.sample("beta", dist.Flat(), shape=X.shape[1])
    sigma = tb.sample("sigma", dist.HalfFlat())
    tb.observe("partyid7", dist.Normal(X @ beta, sigma), partyid7)
