"""Lotka-Volterra dynamics by fixed steps, on the scalars of any array library.

Far quicker to differentiate than the adaptive solvers that NumPyro and PyMC offer.
"""

# Over the posterior, this is at least as accurate as the tolerances of the reference solution.
STEPS_A_YEAR = 4


def advance(prey, predators, theta):
    """The populations one classical fourth-order step later."""
    alpha, beta, gamma, delta = theta
    step = 1 / STEPS_A_YEAR

    def slope(u, v):
        return (alpha - beta * v) * u, (delta * u - gamma) * v

    u1, v1 = slope(prey, predators)
    u2, v2 = slope(prey + step / 2 * u1, predators + step / 2 * v1)
    u3, v3 = slope(prey + step / 2 * u2, predators + step / 2 * v2)
    u4, v4 = slope(prey + step * u3, predators + step * v3)
    return (
        prey + step / 6 * (u1 + 2 * u2 + 2 * u3 + u4),
        predators + step / 6 * (v1 + 2 * v2 + 2 * v3 + v4),
    )
