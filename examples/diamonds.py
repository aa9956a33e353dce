"""Diamond prices on strongly correlated predictors."""

import tunbridge as tb
from tunbridge import dist


def model(X, Y=None):
    centred = X[:, 1:] - X[:, 1:].mean(axis=0)
    b = tb.sample("b", dist.Normal(0, 1), shape=centred.shape[1])
    intercept = tb.sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = tb.sample("sigma", dist.HalfStudentT(3, 10))
    tb.observe("Y", dist.Normal(intercept + centred @ b, sigma), Y)
