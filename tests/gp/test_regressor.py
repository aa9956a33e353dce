import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils.estimator_checks import parametrize_with_checks

import tunbridge as tb
from tunbridge.gp.conditional import Conditional
from tunbridge.gp.observations import Observations

k = tb.kernels
SMOOTH = [
    k.RBF([1, 2], 1.5),
    k.Matern(1.3, 2, nu=1.5),
    k.Matern([2, 0.7], 1),
    k.RationalQuadratic([1, 2], 2, alpha=0.6),
    k.Periodic(2.3, 1.2, 0.8),
    k.Linear([1, 3], 0.5, centre=np.array([0.2, -1])),
    2 * k.RBF(1, 1, columns=1, fixed="variance") * k.Periodic(3, 1, 1, columns=0)
    + k.Linear(2, 1)
    + 0.3,
]


@pytest.fixture
def wavy(rng):
    X = rng.uniform(-3, 3, (120, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 3 + 0.1 * rng.normal(size=120)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (k.RBF([1, 2], 3), 3 * theirs.RBF([1, 2])),
        *((k.Matern(1.5, 1, nu=nu), theirs.Matern(1.5, nu=nu)) for nu in (0.5, 1.5, 2.5)),
        (k.RationalQuadratic(2, 1, 0.7), theirs.RationalQuadratic(2, 0.7)),
        (k.Linear(1, 1, 0.0) * k.RBF(2, 1) + 4, theirs.DotProduct(1e-9) * theirs.RBF(2) + 4),
    ],
    ids=str,
)
def test_equals_scikit_learn_at_fixed_parameters(ours, peer, wavy):
    (X, y), new = wavy, wavy[0][:9] + 0.3
    model = tb.GPRegressor(ours, noise=0.1, mean=0, optimize=False).fit(X, y)
    reference = GaussianProcessRegressor(peer, alpha=0.1, optimizer=None).fit(X, y)
    assert_allclose(model.log_evidence_, reference.log_marginal_likelihood_value_, rtol=1e-6)
    for asked in ({"return_std": True}, {"return_cov": True}):
        for found, expected in zip(
            model.predict(new, kind="mean", **asked), reference.predict(new, **asked), strict=True
        ):
            assert_allclose(found, expected, atol=1e-6)
    assert_allclose(k.Periodic(2, 0.7)(X[:, 0]), theirs.ExpSineSquared(0.7, 2)(X[:, :1]))


@pytest.mark.parametrize("kernel", [*SMOOTH, k.Matern([1, 2], 1, nu=0.5)], ids=repr)
@pytest.mark.parametrize("n_rows", [12, 400])
def test_slopes_equal_finite_differences(kernel, n_rows, rng):
    sloped = n_rows < 100 and getattr(kernel, "nu", 9) > 1
    X, gradients = rng.normal(size=(2, n_rows, 2))
    gradients[::3, 0] = np.nan
    seen = Observations(
        X, rng.normal(size=n_rows), rng.random(n_rows), gradients if sloped else None
    )
    logs, direction = np.append(kernel.logs, -1), rng.normal(size=len(kernel.logs) + 1)

    def at(logs):
        return Conditional(kernel.at(logs[:-1]), 0.2, np.exp(logs[-1]), seen)

    up, down = (at(logs + step * direction).log_evidence for step in (1e-4, -1e-4))
    assert_allclose(at(logs).slope_and_information()[0] @ direction, (up - down) / 2e-4, rtol=1e-3)


@pytest.mark.parametrize("kernel", SMOOTH, ids=repr)
def test_derivatives_in_the_rows_equal_finite_differences(kernel, rng):
    (A, B), steps = rng.normal(size=(2, 3, 2)), 1e-4 * np.eye(2)
    jet = kernel.jet(A, B)
    assert_allclose(
        [jet.value.diagonal(), kernel.diagonal(A)], [kernel(A, B).diagonal(), kernel(A).diagonal()]
    )
    for i, a in enumerate(steps):
        assert_allclose(
            jet.by_first[..., i], (kernel(A + a, B) - kernel(A - a, B)) / 2e-4, atol=1e-5
        )
        assert_allclose(
            jet.by_second[..., i], (kernel(A, B + a) - kernel(A, B - a)) / 2e-4, atol=1e-5
        )
        for j, b in enumerate(steps):
            both = (
                kernel(A + a, B + b)
                - kernel(A + a, B - b)
                - kernel(A - a, B + b)
                + kernel(A - a, B - b)
            )
            assert_allclose(jet.by_both()[..., i, j], both / 4e-8, atol=1e-4)


def test_it_reaches_scikit_learns_evidence(wavy):
    peer = theirs.ConstantKernel() * theirs.RBF([1, 1]) + theirs.WhiteKernel(0.1)
    best = GaussianProcessRegressor(peer).fit(*wavy).log_marginal_likelihood_value_
    assert tb.GPRegressor(k.RBF(), mean=0, prior=None).fit(*wavy).log_evidence_ > best - 0.05


@pytest.mark.parametrize("n_rows", [120, 400])
def test_units_order_and_constant_columns_change_nothing(n_rows, rng):
    X = (rng.uniform(-3, 3, (n_rows, 2)) * 1024).round() / 1024
    y, order = (
        np.sin(2 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=n_rows),
        rng.permutation(n_rows),
    )
    expected = np.array(tb.GPRegressor().fit(X, y).predict(X, return_std=True))
    moved = np.column_stack([X[:, 1] * 1e-8, np.full(n_rows, 7), X[:, 0] + 1.7e9])
    means, spreads = tb.GPRegressor().fit(moved[order], 1e6 * y[order] - 1e9).predict(moved, True)
    assert_allclose([(means + 1e9) / 1e6, spreads / 1e6], expected, atol=1e-3)


@pytest.mark.parametrize("n_rows", [150, 900])
def test_quick_wiggles_are_not_taken_for_noise(n_rows, rng):
    x = rng.uniform(0, n_rows / 8, (n_rows, 1))
    model = tb.GPRegressor().fit(
        x, np.sin(4 * x[:, 0]) + x[:, 0] / 30 + 0.1 * rng.normal(size=n_rows)
    )
    assert 0.005 < model.noise_ < 0.02


@pytest.mark.parametrize(("x", "y"), [([0], [3]), ([0, 1], [3, 3]), ([1, 1, 1], [2, 3, 4])])
def test_one_observation_or_a_constant(x, y):
    means, spreads = tb.GPRegressor().fit(np.c_[x], y).predict([[0.0], [50.0]], return_std=True)
    assert_allclose(means, 3)
    assert 0 < spreads[0] <= spreads[1] < 10


def test_repeated_rows_without_noise_still_fit(rng):
    x = np.linspace(0, 1, 100).repeat(3)[:, None]
    model = tb.GPRegressor(k.RBF(), noise=0).fit(x, np.sin(3 * x[:, 0]))
    assert_allclose(model.predict(x), np.sin(3 * x[:, 0]), atol=1e-4)


def test_observed_gradients_sharpen_the_fit(rng):
    def truth(X):
        return np.sin(2 * X[:, 0]) * X[:, 1], np.column_stack(
            [2 * np.cos(2 * X[:, 0]) * X[:, 1], np.sin(2 * X[:, 0])]
        )

    X, new = rng.uniform(-2, 2, (14, 2)), rng.uniform(-1.5, 1.5, (200, 2))
    models = [tb.GPRegressor(k.RBF()).fit(X, truth(X)[0], gradients=g) for g in (None, truth(X)[1])]
    plain, sloped = (np.std(model.predict(new) - truth(new)[0]) for model in models)
    assert sloped < plain / 10
    assert_allclose(models[1].predict_gradient(X), truth(X)[1], atol=0.01)


def test_draws_and_intervals_follow_the_predictive(wavy):
    model, new = tb.GPRegressor().fit(*wavy), np.array([[3.5, 0], [3.6, 0.1], [3.6, 0.1]])
    (means, covariance), draws = (
        model.predict(new, return_cov=True),
        model.predict_draws(new, 20_000, "observation", 0),
    )
    assert_allclose(np.cov(draws.T), covariance, atol=0.05 * covariance.max())
    assert_allclose(
        model.predict_interval(new, 0.8).T,
        stats.norm(means, np.sqrt(np.diag(covariance))).interval(0.8),
    )


def test_a_frame_with_labels_and_dates_saves_whole(rng, tmp_path):
    days = np.sort(rng.integers(1500, size=200))
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "site": rng.choice(list("ab"), 200),
        }
    )
    y = np.sin(2 * np.pi * days / 365) + (X.site == "a") + 0.1 * rng.normal(size=200)
    model = tb.GPRegressor(k.Periodic(columns="day") + k.RBF(columns="site")).fit(X, y)
    assert abs(model.kernel_.left.period - 365) < 3
    tb.save(model, tmp_path / "m.tb")
    for copy in (tb.load(tmp_path / "m.tb"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X.iloc[:, ::-1], True), model.predict(X, True))


def test_kernels_work_inside_programs(wavy):
    X, y = wavy[0][:25], wavy[1][:25]

    def program():
        scale = tb.sample("scale", tb.dist.LogNormal(0, 1))
        kernel = k.Matern(scale) + scale * k.Periodic(3.0, scale, columns=0)
        tb.observe("y", tb.dist.MultivariateNormal(0, kernel(X) + 0.05 * np.eye(25)), y)

    def log_posterior(log_scale):
        kernel = k.Matern(np.exp(log_scale)) + np.exp(log_scale) * k.Periodic(
            3, np.exp(log_scale), columns=0
        )
        return (
            stats.multivariate_normal(cov=kernel(X) + 0.05 * np.eye(25)).logpdf(y)
            - log_scale**2 / 2
        )

    grid = np.linspace(-2, 3, 251)
    found = np.log(tb.infer(program, method="laplace", random_state=0)["scale"]).mean()
    assert abs(found - grid[np.argmax([log_posterior(point) for point in grid])]) < 0.04


def test_mauna_loa(data):
    weekly = pd.read_csv(
        data / "regression/mauna_loa_co2_weekly.csv", parse_dates=["date"], index_col="date"
    )
    monthly = weekly.resample("MS").mean().dropna().reset_index()
    past, kernel = monthly.date < "1992", k.RBF() + k.Periodic() * k.RBF() + k.RationalQuadratic()
    model = tb.GPRegressor(kernel).fit(monthly[["date"]][past], monthly.co2[past])
    assert abs(model.kernel_.left.right.left.period - 365.25) < 0.5
    assert np.std(model.predict(monthly[["date"]][~past]) - monthly.co2[~past]) < 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(np.zeros((15_001, 1)), np.zeros(15_001)), "CommitteeMachine"),
        (lambda m, X, y: m.fit(np.where(X > 2.9, np.nan, X), y), r"Column \d, row \d+: nan"),
        (lambda m, X, y: m.fit(X, np.append(y[1:], np.nan)), "row 119"),
        (lambda m, X, y: m.fit(X, y, noise=-y), "negative"),
        (lambda m, X, y: m.fit(X, y, gradients=X[1:]), "shape"),
        (lambda m, X, y: m.set_params(kernel=k.RBF([1, 2, 3])).fit(X, y), "3 entries, for 2"),
        (lambda m, X, y: m.set_params(kernel=k.RBF(columns="z")).fit(X, y), "column 'z'"),
        (lambda m, X, y: m.set_params(kernel=theirs.RBF()).fit(X, y), "tb.kernels"),
        (lambda m, X, y: k.RBF(-1), "above 0"),
        (lambda m, X, y: k.RBF(fixed="period"), "fixed names"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(call, message, wavy):
    model = tb.GPRegressor().fit(*wavy)
    before = model.predict(wavy[0])
    with pytest.raises(tb.InputError, match=message):
        call(model, *wavy)
    assert_array_equal(model.predict(wavy[0]), before)


@pytest.mark.filterwarnings("ignore::tunbridge.DataNotice")
@parametrize_with_checks(
    [
        tb.GPRegressor(),
        tb.CommitteeMachine(expert_size=40),
        tb.GPClassifier(),
        tb.ProbitRegression(),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_kernel_refuses_rows_of_two_widths():
    with pytest.raises(tb.InputError, match="A has 1 columns, but B has 2"):
        tb.kernels.RBF()(np.arange(3.0), np.eye(2))
