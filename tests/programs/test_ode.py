import numpy as np
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge import dist

TIMES = np.array([0, 0.5, 0.5, 2, 7])


def spring(y, t, frequency):
    return np.array([y[1], -(frequency**2) * y[0]])


def test_the_solution_and_its_gradient_are_the_closed_form(density_of):
    def program(solved):
        frequency, height, push = tb.sample("x", dist.Flat(), shape=3)
        if solved:
            path = tb.odeint(spring, [height, 0.0], TIMES, frequency, rtol=1e-9, atol=1e-9)[:, 0]
            path += tb.odeint(lambda y, t: push * t, 0.0, TIMES)  # a slope may close over unknowns
        else:
            path = height * np.cos(frequency * TIMES) + push * TIMES**2 / 2
        tb.observe("y", dist.Normal(path), np.ones(5))

    found, exact = (
        np.hstack(density_of(program, form)[1]([1.3, 2, 0.1])) for form in (True, False)
    )
    assert_allclose(found, exact, rtol=1e-6)


def test_it_also_runs_on_actual_numbers():
    assert_allclose(tb.odeint(spring, [2, 0], TIMES, 1.3)[:, 0], 2 * np.cos(1.3 * TIMES), atol=1e-4)
    with pytest.raises(tb.InputError, match="rising"):
        tb.odeint(spring, [2, 0], TIMES[::-1], 1.3)


def test_a_solution_that_blows_up_is_impossible(density_of):
    def program():
        tb.factor("end", tb.odeint(lambda y, t: y**2, tb.sample("y0", dist.Flat()), [0, 1.0])[-1])

    evaluate = density_of(program)[1]
    assert_allclose(evaluate([0.5])[0], 1, rtol=1e-5)
    assert np.isnan(evaluate([2])[0])
