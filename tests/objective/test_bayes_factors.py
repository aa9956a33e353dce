import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import tunbridge as tb
from tunbridge.objective import contingency_test, proportion_test, regression_test, t_test

# Student's sleep data (1908): extra hours under two drugs.
FIRST = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
SECOND = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])


def by_noncentral_t(t, n, freedom, low=-15, high=15):
    def integrand(effect):
        return stats.nct.pdf(t, freedom, effect * n**0.5) * stats.cauchy.pdf(effect, 0, 0.5**0.5)

    return integrate.quad(integrand, low, high, points=[0])[0] / stats.t.pdf(t, freedom)


def test_the_sleep_data():
    result = t_test(SECOND, FIRST, paired=True)
    assert_allclose([result.bayes_factor, result.statistic], [17.25888, 4.062128], rtol=1e-6)
    assert_allclose(t_test(1e-9 * (SECOND - FIRST)).bayes_factor, 17.25888, rtol=1e-6)
    assert_allclose(result.probability(), 17.25888 / 18.25888, rtol=1e-6)
    assert "strong evidence for difference != 0" in repr(result)


def test_two_samples_and_one_side_against_the_noncentral_t():
    t = stats.ttest_ind(SECOND[:7], FIRST).statistic
    for side, ends, factor in (
        ("two-sided", (-8, 8), 1),
        ("greater", (0, 8), 2),
        ("less", (-8, 0), 2),
    ):
        found = t_test(SECOND[:7], FIRST, alternative=side).bayes_factor
        assert_allclose(found, factor * by_noncentral_t(t, 70 / 17, 15, *ends), rtol=1e-5)


@pytest.mark.parametrize("method", ["jzs", "fractional", "intrinsic"])
def test_a_t_test_is_a_regression_on_two_groups(method):
    frame, y = pd.DataFrame({"drug": ["a"] * 10 + ["b"] * 10}), np.append(FIRST, SECOND)
    expected = t_test(FIRST + 1.7e9, SECOND + 1.7e9, method=method).log_bayes_factor
    assert_allclose(
        regression_test(frame, 3 * y, method=method).log_bayes_factor, expected, atol=1e-5
    )


def test_fractional_factors():
    x = FIRST - FIRST.mean() + 0.5
    assert_allclose(t_test(x, method="fractional", sigma=1).bayes_factor, 0.974050, rtol=1e-6)
    means, log_sds = np.linspace(-300, 300, 6001)[:, None], np.linspace(-2, 12, 1401)

    def ratio(power):
        # The mean is in units of the sd, so that the grid holds the heavy tail.
        sds = np.exp(log_sds)
        centres = x.mean() + means / 30 * sds
        squares = (x**2).sum() - 2 * centres * x.sum() + 10 * centres**2
        free = (np.exp(power * (-squares / 2 / sds**2 - 10 * log_sds)) * sds / 300).sum()
        return free / np.exp(power * (-(x**2).sum() / 2 / sds**2 - 10 * log_sds)).sum()

    assert_allclose(t_test(x, method="fractional").bayes_factor, ratio(1) / ratio(0.2), rtol=1e-4)


def test_intrinsic_factors_against_berger_and_pericchis_forms():
    x, n = SECOND, 10
    improper = np.sqrt(2 * np.pi / n) * np.exp(n * x.mean() ** 2 / 2)
    expected = improper * stats.norm.pdf(x).mean()
    assert_allclose(t_test(x, method="intrinsic", sigma=1).bayes_factor, expected)

    scatter, squares = n * x.var(), (x**2).sum()
    improper = math.gamma(4.5) / math.gamma(5) * np.sqrt(np.pi / n) * squares**5 / scatter**4.5
    trained = [abs(a - b) / (np.pi * (a**2 + b**2)) for a, b in itertools.combinations(x, 2)]
    assert_allclose(t_test(x, method="intrinsic").bayes_factor, improper * np.mean(trained))


def test_regression_against_quadrature(rng):
    X = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    y = X.a + 0.3 * X.b + rng.normal(size=40)

    def against_nothing(columns):
        fit = np.linalg.lstsq(X[columns] - X[columns].mean(), y - y.mean())
        left, k = fit[1][0] / (40 * y.var(ddof=0)), len(columns)

        def integrand(g):
            prior = stats.invgamma.pdf(g, 0.5, scale=40 / 16)
            return (1 + g) ** ((39 - k) / 2) * (1 + g * left) ** -19.5 * prior

        return integrate.quad(integrand, 0, np.inf)[0]

    assert_allclose(regression_test(X, y).bayes_factor, against_nothing([*"abc"]), rtol=1e-6)
    found = regression_test(X.assign(twice=2 * X.b, one=1), y, null=["a"]).bayes_factor
    assert_allclose(found, against_nothing([*"abc"]) / against_nothing(["a"]), rtol=1e-6)


def test_huge_samples_do_not_overflow(rng):
    result = t_test(rng.normal(1, 1, 100_000))
    assert_allclose(result.log_bayes_factor, 50_000 * np.log(2), rtol=0.02)
    assert "exp(" in repr(result)


def test_proportions():
    assert_allclose(proportion_test(9, 10).bayes_factor, 1 / 11 / stats.binom.pmf(9, 10, 0.5))
    above = integrate.quad(lambda p: stats.binom.pmf(9, 10, p), 0.7, 1)[0] / 0.3
    found = proportion_test(9, 10, 0.7, alternative="greater").bayes_factor
    assert_allclose(found, above / stats.binom.pmf(9, 10, 0.7))


def test_tables():
    table = np.array([[12, 5], [3, 9]])
    apart = special.beta(13, 6) * special.beta(4, 10)
    assert_allclose(
        contingency_test(table, fixed="rows").bayes_factor, apart / special.beta(16, 15)
    )
    assert_allclose(
        contingency_test(table.T, fixed="columns").bayes_factor, apart / special.beta(16, 15)
    )
    joint = 6 * special.factorial(table).prod() / math.factorial(32)
    assert_allclose(
        contingency_test(table).bayes_factor, joint / special.beta(18, 13) / special.beta(16, 15)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t_test([1.0]), "too few"),
        (lambda: t_test([0.1] * 3), "do not vary"),
        (lambda: t_test([1, 2], [1, 2, 3], paired=True), "one length"),
        (lambda: t_test(["a", "b"]), "numbers"),
        (lambda: proportion_test(11, 10), "cannot be 11"),
        (lambda: contingency_test([[0.5, 0.5], [1, 2]]), "whole counts"),
        (
            lambda: contingency_test(pd.crosstab(FIRST > 0, SECOND > 1, margins=True)),
            "'All' is a total",
        ),
        (lambda: regression_test(np.eye(3), [1, 2, 3]), "more rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tb.InputError, match=message):
        call()


def test_a_t_test_of_series():
    found = t_test(pd.Series(SECOND), pd.Series(FIRST, dtype="Float64"), paired=True)
    assert_allclose(found.bayes_factor, 17.25888, rtol=1e-6)


def test_a_huge_effect_on_the_wrong_side_leaves_finite_evidence():
    values = np.random.default_rng(0).normal(5, 1, 5000)
    assert -10 < t_test(values, alternative="less").log_bayes_factor < -7


def test_differences_that_vary_only_by_rounding():
    with pytest.raises(tb.InputError, match="do not vary"):
        t_test([0.3, 1.3, 2.3], [0.2, 1.2, 2.2], paired=True)


@pytest.mark.parametrize("method", ["jzs", "fractional", "intrinsic"])
def test_no_unit_is_too_large_or_too_small(method):
    def logs(unit):
        tests = (
            t_test(unit * SECOND, method=method),
            t_test(unit * SECOND, unit * FIRST, method=method),
            regression_test(FIRST[:, None], min(unit, 1e140) * SECOND, method=method),
        )
        return [test.log_bayes_factor for test in tests]

    assert_allclose([logs(1e-200), logs(1e200)], [logs(1.0)] * 2)


def test_each_sample_is_held_to_its_own_rounding():
    far = [1e20] * 3
    assert t_test(far, FIRST).statistic == -t_test(FIRST, far).statistic
    with pytest.raises(tb.InputError, match="do not vary"):
        t_test([0, 0], [0.1 + 0.2, 0.3])
