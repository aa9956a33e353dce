import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import BayesianRidge, Ridge

import tunbridge as tb

k = tb.kernels


def fixed(kernel, X, y, noise=0.1):
    return tb.GPRegressor(kernel, noise, 0, optimize=False).fit(X, y)


def surface(rng, n):
    X = rng.uniform(-3, 3, (n, 3))
    return X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.1 * rng.normal(size=n)


@pytest.fixture
def two_experts():
    return [fixed(k.RBF(1, 1), [[0], [1]], [0, 1]), fixed(k.RBF(1, 1), [[2], [3]], [0.5, -1])]


@pytest.mark.parametrize(
    ("rule", "expected"), [("tresp", (0.912556, 0.147935)), ("robust", (0.852626, 0.203893))]
)
def test_the_pointwise_rules(rule, expected, two_experts):
    for merged in (
        tb.CommitteeMachine.merge(two_experts, rule),
        tb.CommitteeMachine.merge([*two_experts, fixed(k.RBF(2, 1), [[99]], [0])], rule),
    ):
        means, spreads = merged.predict([[1.5]], return_std=True, kind="mean")
        assert_allclose([means[0], spreads[0] ** 2], expected, atol=1e-6)


def test_a_joint_block_that_holds_one_experts_rows_is_exact(two_experts):
    means, covariance = tb.CommitteeMachine.merge(two_experts).predict(
        [[1.5], [0], [1], [1]], return_cov=True, kind="mean"
    )
    assert_allclose([means[0], covariance[0, 0]], [0.899271, 0.078445], atol=1e-6)


def test_a_fixed_basis_merges_exactly_at_anchors(rng):
    (X, y), kernel = surface(rng, 60), k.Linear(1, 1, centre=0.0) + k.Constant(1)
    parts = [fixed(kernel, X[i::6], y[i::6]) for i in range(6)]
    merged = tb.CommitteeMachine.merge(parts, anchors=X[:5])
    assert_allclose(
        merged.predict(X + 1, True), fixed(kernel, X, y).predict(X + 1, True), atol=1e-8
    )


def test_the_generalised_rule_is_exact_with_two_experts(rng):
    X, y = surface(rng, 80)
    model = tb.CommitteeMachine(k.RBF(1, 1), 0.1, 0, expert_size=40, optimize=False).fit(X, y)
    assert_allclose(model.predict(X + 1, True), fixed(k.RBF(1, 1), X, y).predict(X + 1, True))


@pytest.mark.parametrize("rule", ["generalised", "robust", "tresp"])
def test_it_nears_the_exact_process_and_no_row_depends_on_another(rule, rng, tmp_path):
    (X, y), (new, truth) = surface(rng, 1500), surface(rng, 1500)
    tb.save(tb.CommitteeMachine(rule=rule, expert_size=150).fit(X, y), tmp_path / "m.tb")
    model = tb.load(tmp_path / "m.tb")
    means, spreads = model.predict(new, return_std=True)
    assert np.std(means - truth) < 0.11
    assert abs(np.std((means - truth) / spreads) - 1) < 0.1
    assert_allclose(model.predict(new[7:8]), means[7:8])


def test_batches_end_near_one_fit(rng):
    (X, y), (new, truth) = surface(rng, 1500), surface(rng, 1000)
    model = tb.CommitteeMachine(expert_size=150)
    for rows in np.split(np.argsort(X[:, 0]), [1, *range(30, 1500, 30)]):
        model.partial_fit(X[rows], y[rows])
    assert_array_equal(
        np.sort(np.concatenate([e.seen.y for e in model.experts_.members])), np.sort(y)
    )
    assert model.n_experts_ <= 15
    assert np.std(model.predict(new) - truth) < 0.115


def test_fixed_kernels_that_print_alike_are_still_told_apart():
    parts = [fixed(k.Periodic(own, fixed="period"), [[0], [1]], [0, 1]) for own in (7, 7.0001)]
    assert repr(parts[0].kernel_) == repr(parts[1].kernel_)
    with pytest.raises(tb.InputError, match="same kernel"):
        tb.CommitteeMachine.merge(parts, anchors=[[0.5]])


def test_other_libraries_regressors_merge(rng):
    X = rng.normal(size=(600, 4))
    y = X @ [1, 2, 0, -1] + rng.normal(size=600)
    parts = [BayesianRidge().fit(X[i::10], y[i::10]) for i in range(10)]
    merged, whole = tb.CommitteeMachine.merge(parts), BayesianRidge().fit(X, y)
    assert_allclose(merged.predict(X, True), whole.predict(X, return_std=True), atol=0.2)
    with pytest.raises(tb.InputError, match="Ridge gives no variance"):
        tb.CommitteeMachine.merge([Ridge().fit(X, y)]).predict(X)


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
def test_a_new_label_is_refused_in_a_batch_and_uncertain_in_a_prediction(rng, tmp_path):
    X = pd.DataFrame({"x": rng.random(60), "site": list("ab") * 30})
    y = X.x + 5 * (X.site == "a") + 0.01 * rng.normal(size=60)
    tb.save(tb.CommitteeMachine(rule="tresp", anchors=X[:20]).fit(X, y), tmp_path / "m.tb")
    model = tb.load(tmp_path / "m.tb")
    assert model.predict(X, True)[1].max() < 0.1 < model.predict(X.assign(site="c"), True)[1].min()
    with pytest.raises(tb.InputError, match="'site' has a label that the first batch lacked"):
        model.partial_fit(X.assign(site="c"), y)


def test_anchored_predictions_follow_new_anchors_and_new_rows(rng):
    (X, y), kernel = surface(rng, 60), k.Linear(1, 1, centre=0.0)
    model = tb.CommitteeMachine(
        kernel, 0.1, 0, rule="tresp", expert_size=10, anchors=X[:1], optimize=False
    )
    model.fit(X[:40], y[:40]).predict(X)
    assert_allclose(
        model.set_params(anchors=X[:5]).predict(X), fixed(kernel, X[:40], y[:40]).predict(X)
    )
    assert_allclose(model.partial_fit(X[40:], y[40:]).predict(X), fixed(kernel, X, y).predict(X))
