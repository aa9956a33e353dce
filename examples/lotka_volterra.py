"""Hare and lynx pelts under the Lotka-Volterra equations."""

import numpy as np

import tunbridge as tb
from tunbridge import dist


def growth(z, t, theta):
    hare, lynx = z
    alpha, beta, gamma, delta = theta
    return np.stack([(alpha - beta * lynx) * hare, (delta * hare - gamma) * lynx])


def model(ts, y_init, y):
    prior = dist.TruncatedNormal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05], low=0)
    theta = tb.sample("theta", prior)
    z_init = tb.sample("z_init", dist.LogNormal(np.log(10), 1), shape=2)
    sigma = tb.sample("sigma", dist.LogNormal(-1, 1), shape=2)
    z = tb.odeint(growth, z_init, np.append(0, ts), theta, rtol=1e-5, atol=1e-3)
    tb.observe("pelts", dist.LogNormal(np.log(z), sigma), np.vstack([y_init, y]))
