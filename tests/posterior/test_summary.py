import numpy as np
import pytest
from numpy.testing import assert_allclose

from tunbridge import InputError
from tunbridge.posterior import convergence
from tunbridge.posterior.posterior import Posterior

MOMENTS = ["mean", "sd", "5%", "median", "95%"]


@pytest.fixture
def posterior(rng):
    draws = {
        "mu": rng.normal(1e9, 1, (4, 200)),
        "A": rng.normal(size=(4, 200, 2, 2)),
        "k": rng.integers(3, size=(4, 200, 2)),
        "wet": rng.random((4, 200)) < 0.3,
    }
    return Posterior(draws, "nuts")


@pytest.fixture
def exact():
    outcomes = {"k": np.array([5, 0, 1, 1]), "x": np.array([2.0, np.nan, 4.0, np.nan])}
    draws = {name: values[None, :1] for name, values in outcomes.items()}
    return Posterior(draws, "enumerate", outcomes=outcomes, chances=np.array([0.1, 0.2, 0.3, 0.4]))


def test_the_summary_has_a_row_for_each_element(posterior):
    table = posterior.summary()
    every = np.dstack([values.reshape(4, 200, -1) for values in posterior.values()])
    assert " ".join(table.index) == "mu A[0, 0] A[0, 1] A[1, 0] A[1, 1] k[0] k[1] wet"
    assert list(table) == [*MOMENTS, "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
    assert_allclose(table["mean"], every.mean(axis=(0, 1)))
    assert_allclose(table["sd"], every.std(axis=(0, 1), ddof=1))
    assert_allclose(table[MOMENTS[2:]].T, np.quantile(every, [0.05, 0.5, 0.95], axis=(0, 1)))
    for name in list(table)[5:]:
        assert_allclose(table[name], getattr(convergence, name)(every))


def test_names_choose_variables_or_elements(posterior):
    chosen = posterior.summary(["wet", "A[1,0]"], level=0.95)
    assert list(chosen)[2:5] == ["2.5%", "median", "97.5%"]
    assert chosen["mean"].equals(posterior.summary()["mean"][["wet", "A[1, 0]"]])
    assert list(posterior.summary("mu").index) == ["mu"]
    assert posterior.summary([]).empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"names": "wett"}, "did you mean 'wet'"),
        ({"names": "A[2, 0]"}, r"has shape \(2, 2\)"),
        ({"names": "mu[0]"}, r"has shape \(\)"),
        ({"level": 90}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_named(settings, message, posterior):
    with pytest.raises(InputError, match=message):
        posterior.summary(**settings)


def test_a_single_point_has_no_spread():
    table = Posterior({"mu": np.full((1, 1), 3.0)}, "map").summary()
    assert list(table) == MOMENTS
    assert_allclose(table.loc["mu"], [3, np.nan, np.nan, 3, np.nan])


def test_no_draws_give_an_empty_answer():
    assert Posterior({"mu": np.empty((4, 0))}, "nuts").summary()[MOMENTS].isna().all(axis=None)


def test_a_variable_is_summarised_where_it_is_present(rng):
    x = np.where(rng.random((4, 2000)) < 0.75, np.nan, rng.normal(10, 1, (4, 2000)))
    table = Posterior({"x": x, "never": x + np.nan}, "mh").summary()
    seen = x[~np.isnan(x)]
    expected = [seen.mean(), seen.std(ddof=1), *np.quantile(seen, [0.05, 0.5, 0.95])]
    assert_allclose(table.loc["x", MOMENTS], expected)
    assert_allclose(table.loc["x", "mcse_mean"], len(seen) ** -0.5, rtol=0.1)
    assert list(table["present"]) == [len(seen) / x.size, 0]


def test_enumeration_is_summarised_exactly(exact):
    expected = [[1.2, np.sqrt(3.2 - 1.2**2), 0, 1, 5, 1], [3.5, np.sqrt(0.75), 2, 4, 4, 0.4]]
    assert_allclose(exact.summary(), expected)
    assert exact.probabilities("k").to_dict() == pytest.approx({0: 0.2, 1: 0.7, 5: 0.1})
    assert_allclose(exact.probabilities("x").reset_index(), [[2, 0.1], [4, 0.3], [np.nan, 0.6]])


def test_probabilities_are_shares_of_the_draws(posterior):
    assert posterior.probabilities("wet")[True] == posterior["wet"].mean()
    table = posterior.probabilities("k")
    assert table.loc["k[1]", 2] == (posterior["k"][..., 1] == 2).mean()
    assert_allclose(posterior.probabilities("k[1]"), table.loc["k[1]"])
    with pytest.raises(InputError, match="'mu' is continuous"):
        posterior.probabilities("mu")


def test_the_repr_is_short_and_shows_problems(posterior):
    posterior.diagnostics["problems"] = ["Something is wrong."]
    assert repr(posterior).splitlines() == [
        "Posterior(method='nuts', chains=4, draws=200)",
        "  variables: mu, A (2x2), k (2), wet",
        "  problem: Something is wrong.",
    ]
