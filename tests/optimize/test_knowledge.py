import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tunbridge as tb
from tunbridge.dist.matrices import semidefinite_root
from tunbridge.optimize.improvement import log_gain

KG = tb.KnowledgeGradient


def test_the_log_gain_far_in_the_tail():
    assert_allclose(log_gain(np.array([-5.0, -40])), [-16.744301, -808.298568], atol=1e-6)
    z = np.linspace(-4, 9, 27)
    assert_allclose(np.exp(log_gain(z)), z * stats.norm.cdf(z) + stats.norm.pdf(z))
    assert (np.diff(log_gain(-np.geomspace(1e12, 1, 500))) > 0).all()


def test_independent_beliefs():
    mean, variances = [20, 22, 24, 26, 28], np.square([18, 12, 25, 12, 16])
    for covariance in (variances, np.diag(variances)):
        model = KG(mean, covariance, 1)
        assert_allclose(
            model.values(), [3.868729, 2.358972, 8.093079, 3.837337, 5.420546], atol=1e-6
        )
        assert model.ask() == 2
        assert_allclose(model.tell(2, 30).mean[2], (24 / 625 + 30) / (1 / 625 + 1))
    assert KG(mean, variances, 1, costs=[1, 1, 3, 1, 1]).ask() == 4


@pytest.mark.parametrize("seed", range(8))
def test_correlated_beliefs(seed):
    rng = np.random.default_rng(seed)
    covariance = 0.5 ** abs(np.arange(3) - np.arange(3)[:, None])
    assert_allclose(
        KG([1, 1.2, 0.8], covariance, 1).values(), [0.063753, 0.063032, 0.034190], atol=1e-6
    )

    root, mean = rng.normal(size=(9, 3)).round(), rng.normal(size=9).round()  # with ties
    slopes, z = root @ root.T / np.sqrt((root**2).sum(1) + 0.5), np.linspace(-9, 9, 40_001)
    best = (mean[:, None, None] + slopes[:, :, None] * z).max(axis=0)
    assert_allclose(
        KG(mean, root @ root.T, 0.5).values(),
        best @ stats.norm.pdf(z) * 18 / 40_000 - mean.max(),
        atol=1e-6,
    )


def test_a_singular_belief_has_a_root(rng):
    for rank in (0, 3, 7):
        wide = rng.normal(size=(7, rank))
        root = semidefinite_root(wide @ wide.T)
        assert_allclose(root @ root.T, wide @ wide.T, atol=1e-12)


def test_bernoulli_arms_look_past_one_worthless_pull():
    assert_allclose(KG.bernoulli([1, 1], [1, 1]).values(), 1 / 12)
    model = KG.bernoulli([70, 2], [30, 2])
    assert (model.values().max(), model.ask()) == (0, 1)
    with pytest.raises(tb.InputError, match="0 or 1"):
        model.tell(0, 0.5)


def test_it_stops_when_nothing_is_worth_its_cost(rng):
    assert not KG(
        [0, 1], 1, 400, costs=1e-5
    ).should_stop()  # one measurement alone is worth nothing
    model = KG([0, 0, 0], 1, 1, costs=0.002)
    while not model.should_stop():
        model.tell(i := model.ask(), [0, 1, 0.2][i] + rng.normal())
    assert model.best == 1
    assert 5 < model.counts_.sum() < 100


@pytest.mark.parametrize(
    ("model", "budget", "runs"),
    [
        (KG(np.zeros(15), 1, 1), 30, 300),
        (
            KG(np.zeros(30), np.exp(-((np.arange(30) - np.arange(30)[:, None]) ** 2) / 20), 0.1),
            12,
            200,
        ),
        (KG(np.zeros(8), 1, 1, horizon=60), 60, 150),
    ],
)
def test_it_beats_equal_allocation_and_greedy_choice(model, budget, runs):
    found = model.simulate(budget, runs, ["knowledge_gradient", "equal", "greedy"], random_state=0)
    assert found.opportunity_cost.idxmin() == "knowledge_gradient"
    assert not model.counts_.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], 1, 1), "two or more"),
        (([0, 0], -1, 1), "0 or more"),
        (([0, 0], [[1, 2], [2, 1]], 1), "eigenvalue"),
    ],
)
def test_bad_beliefs_are_named(arguments, message):
    with pytest.raises(tb.InputError, match=message):
        KG(*arguments)


def test_a_root_keeps_each_variance_at_its_own_scale():
    vague = np.array([[1e14, 0, 0], [0, 0.01, 0.009], [0, 0.009, 0.01]])
    root = semidefinite_root(vague)
    assert_allclose(root @ root.T, vague)
    assert abs(semidefinite_root(np.array([[1e-30, 1e-16], [1e-16, 1e-30]]))).max() < 1e-14
