import itertools
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import tunbridge as tb
from tunbridge import dist
from tunbridge.posterior.convergence import mcse_mean

FORMULA = "y ~ x + kind + (x | g)"


def rows(rng, n=240, n_groups=12):
    frame = pd.DataFrame(
        {
            "x": rng.normal(3, 1, n),
            "kind": rng.choice(["a", "b"], n),
            "g": rng.integers(n_groups, size=n),
            "h": rng.choice(list("pqrstuvw"), n),
        }
    )
    effects, by_h = rng.normal(size=(n_groups, 2))[frame.g] * [1, 0.5], rng.normal(size=8)
    mean = 1 + effects[:, 0] + (2 + effects[:, 1]) * frame.x - (frame.kind == "b")
    return frame.assign(y=rng.normal(mean + 0.7 * by_h[pd.factorize(frame.h)[0]]))


@pytest.fixture(scope="module")
def frame():
    return rows(np.random.default_rng(0))


@pytest.fixture(scope="module")
def fitted(frame):
    return tb.Regression(FORMULA).fit(frame)


def assert_alike(one, other):
    """Means within 4.5 Monte Carlo errors."""
    assert len(one) > 3
    for name in one:
        error = np.hypot(mcse_mean(one[name]), mcse_mean(other[name]))
        assert (abs(one[name].mean((0, 1)) - other[name].mean((0, 1))) < 4.5 * error).all(), name


def test_the_integrated_model_equals_a_plain_program(frame, fitted):
    X = np.column_stack([frame.x, frame.kind == "b"])
    priors = fitted.priors_

    def plain(X, g, y):
        level = tb.sample("level", priors["Intercept at the means"])
        b = np.stack([tb.sample(name, priors[name]) for name in ("x", "kind[b]")])
        tb.deterministic("Intercept", level - X.mean(axis=0) @ b)
        sds = np.stack([tb.sample(name, priors[name]) for name in ("sd(1|g)", "sd(x|g)")])
        root = tb.sample("root", dist.LKJCholesky(2, 2))
        u = tb.sample("z", dist.Normal(0, 1), shape=(12, 2)) @ (sds[:, None] * root).T
        tb.deterministic("cor(1,x|g)", root[1, 0])
        mean = tb.deterministic("1|g", u[:, 0])[g] + tb.deterministic("x|g", u[:, 1])[g] * X[:, 0]
        mean += level + (X - X.mean(axis=0)) @ b
        tb.observe("y", dist.Normal(mean, tb.sample("sigma", priors["sigma"])), y)

    expected = tb.infer(
        plain, args=(X, frame.g.to_numpy(), frame.y), draws=2000, target_accept=0.95
    )
    assert_alike(fitted.posterior_, expected)
    assert_allclose(fitted.posterior_["x|g"].std((0, 1)), expected["x|g"].std((0, 1)), 0.15)


def test_crossed_groups_equal_the_model_with_nothing_integrated(frame):
    formula = "y ~ x + (x || g) + (1 | h)"
    both = [tb.Regression(formula, integrate=own, draws=2000).fit(frame) for own in (True, False)]
    assert_alike(both[0].posterior_, both[1].posterior_)
    assert not any(name.startswith("cor") for name in both[0].posterior_)


def test_nested_groups_of_labels_equal_a_plain_program(frame):
    frame = frame.assign(y=np.digitize(frame.y, [5, 8]), top=frame.g // 3, x=frame.x - 2.7)
    model = tb.Regression("y ~ x + (x || top) + (x || g)", "ordinal", draws=2000).fit(frame)
    priors, x = model.priors_, frame.x.to_numpy()

    def plain():
        slope = tb.sample("x", priors["x"])
        cuts = tb.sample("centred", priors["cutpoints"]) + slope * x.mean()
        total = slope * x
        for grouping, (term, column) in itertools.product(["top", "g"], [("1", 1), ("x", x)]):
            name, codes = f"{term}|{grouping}", frame[grouping].to_numpy()
            sd = tb.sample(f"sd({name})", priors[f"sd({name})"])
            effects = sd * tb.sample(f"z {name}", dist.Normal(0, 1), shape=codes.max() + 1)
            total += tb.deterministic(name, effects)[codes] * column
        tb.observe("y", dist.OrderedLogistic(total, tb.deterministic("cutpoints", cuts)), frame.y)

    assert_alike(model.posterior_, tb.infer(plain, draws=2000, target_accept=0.98))


def test_sleepstudy_agrees_with_lme4(data):
    frame = pd.read_csv(data / "regression/sleepstudy.csv")
    found = tb.Regression("Reaction ~ Days + (Days | Subject)").fit(frame).summary()
    lme4 = {"Intercept": 251.405, "Days": 10.467, "sd(1|Subject)": 24.741, "sigma": 25.592}
    lme4 |= {"sd(Days|Subject)": 5.922, "cor(1,Days|Subject)": 0.07}
    assert ((found["median"] - pd.Series(lme4)[found.index]).abs() < 0.4 * found.sd).all()
    assert_allclose(found.sd[["Intercept", "Days"]], [6.825, 1.546], 0.15)


def test_insteval_agrees_with_maximum_likelihood(data):
    frame = pd.read_csv(data / "regression/insteval.csv.gz")
    model = tb.Regression("y ~ service + (1 | s) + (1 | d) + (1 | dept)", chains=2, draws=400)
    with warnings.catch_warnings(action="ignore", category=tb.FitWarning):  # of so short a run
        first = model.fit(frame).predict_draws(frame[:1], "mean")
    assert abs(first.mean() - 3.17876) < 4 * first.std() / np.sqrt(400)


def test_cbpp_agrees_with_lme4(data):
    frame = pd.read_csv(data / "regression/cbpp.csv")
    model = tb.Regression("incidence | trials(size) ~ C(period) + (1 | herd)", "binomial").fit(
        frame
    )
    found = model.summary()
    lme4 = [-1.3983, -0.9919, -1.1282, -1.5797, 0.6421]
    assert (abs(found["median"] - lme4) < 0.5 * found.sd).all()
    assert model.predict(frame).sum() == pytest.approx(frame.incidence.sum(), rel=0.03)


@pytest.mark.parametrize(
    "family", ["student_t", "bernoulli", "binomial", "poisson", "negative_binomial", "gamma"]
)
def test_each_family_agrees_with_maximum_likelihood(rng, family):
    frame = pd.DataFrame({"x": rng.integers(5, size=1500) / 2, "n": rng.integers(1, 9, 1500)})
    eta, families = 0.5 * frame.x - 0.3 + np.log(frame.n) / 2, sm.families
    frame["y"], peer = {
        "student_t": (eta + rng.standard_t(30, 1500), families.Gaussian()),
        "bernoulli": (rng.logistic(eta) > 0, families.Binomial()),
        "binomial": (rng.binomial(frame.n, special.expit(eta)), families.Binomial()),
        "poisson": (rng.poisson(np.exp(eta)), families.Poisson()),
        "negative_binomial": (
            rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
            families.NegativeBinomial(alpha=0.5),
        ),
        "gamma": (rng.gamma(3, np.exp(eta) / 3), families.Gamma(families.links.Log())),
    }[family]
    left = "cbind(y, n - y)" if family == "binomial" else "y"
    model = tb.Regression(f"{left} ~ x + offset(log(n) / 2)", family, method="laplace").fit(frame)
    y = np.column_stack([frame.y, frame.n - frame.y]) if family == "binomial" else 1.0 * frame.y
    expected = sm.GLM(y, sm.add_constant(frame.x), peer, offset=np.log(frame.n) / 2).fit()
    found = model.summary()[:2]
    assert (abs(found["mean"].to_numpy() - expected.params) < 0.3 * expected.bse).all()
    assert_allclose(found.sd, expected.bse, 0.1)
    assert_allclose(model.predict(frame), expected.mu * (frame.n if left != "y" else 1), 0.02, 0.02)
    low, high = model.predict_interval(frame, 0.8).T
    assert ((low <= frame.y) & (frame.y <= high)).mean() > 0.8 - 4.5 * np.sqrt(0.16 / 1500)


def test_labels_agree_with_maximum_likelihood(rng):
    x, names = rng.normal(2, 1, 1500), ["low", "middle", "high"]
    codes = np.digitize(rng.logistic(x), [1.5, 3])
    frame = pd.DataFrame({"x": x, "y": pd.Categorical.from_codes(codes, names, ordered=True)})
    peers = {
        "ordinal": OrderedModel(codes, x[:, None], distr="logit"),
        "categorical": sm.MNLogit(codes, sm.add_constant(x)),
    }
    for family, peer in peers.items():
        model = tb.Regression("y ~ x", family, method="laplace").fit(frame)
        expected = peer.fit(disp=False).predict()
        assert list(model.classes_) == names
        assert_allclose(model.predict_proba(frame), expected, atol=0.01)
        assert (model.predict(frame) == np.take(names, expected.argmax(axis=1))).mean() > 0.98
    for kind in (str, "category"):
        with pytest.raises(tb.InputError, match="order of 'high', 'low', 'middle' is not known"):
            tb.Regression("y ~ x", "ordinal").fit(frame.assign(y=frame.y.astype(str).astype(kind)))


def test_new_groups_share_their_effects(rng):
    frame = pd.DataFrame({"g": np.repeat(range(40), 5)})
    frame["y"] = rng.normal(rng.normal(0, 2, 40)[frame.g])
    known = {"Intercept": 0, "sd(1|g)": 2, "sigma": 1}
    priors = {
        n: dist.LogNormal(np.log(v), 1e-4) if v else dist.Normal(0, 1e-4) for n, v in known.items()
    }
    model, new = tb.Regression("y ~ (1 | g)", priors=priors).fit(frame), {"g": ["u", "u", "v"]}
    draws = model.predict_draws(new, random_state=1)
    expected = [[5, 4, 0], [4, 5, 0], [0, 0, 5]]
    assert_allclose(np.cov(draws.T), expected, atol=4.5 * 5 * np.sqrt(2 / len(draws)))
    assert_array_equal(model.predict_draws(new, random_state=1), draws)
    means = model.predict_draws(new, "mean")
    assert_array_equal(model.predict_draws({"g": ["v", 3]}, "mean")[:, 0], means[:, 2])
    assert_allclose(model.predict(new), 0, atol=1e-4)
    assert_allclose(
        model.predict({"g": ["3", 3.0]}), model.group_effects_["g"].Intercept[3], atol=1e-4
    )


def test_new_groups_have_the_fitted_covariance(fitted):
    new, post = {"x": [0, 1], "kind": ["a", "a"], "g": ["new", "new"]}, fitted.posterior_
    draws = fitted.predict_draws(new, "mean")
    first = (draws[:, 0] - post["Intercept"].ravel()) / post["sd(1|g)"].ravel()
    second = (draws[:, 1] - draws[:, 0] - post["x"].ravel()) / post["sd(x|g)"].ravel()
    correlation = post["cor(1,x|g)"].ravel()
    standard = (second - correlation * first) / np.sqrt(1 - correlation**2)
    assert_allclose(np.cov(first, standard), np.eye(2), atol=4.5 * np.sqrt(2 / len(first)))


@pytest.mark.parametrize(("terms", "offset"), [("x + kind", 1.7e9), ("x * kind", 2e5)])
def test_units_and_row_order_change_nothing(frame, terms, offset):
    formula = f"y ~ {terms} + same + (1 | g)"
    plain = tb.Regression(formula, method="map").fit(frame.assign(same=7))
    moved = frame.assign(x=1e3 * frame.x + offset, y=1e-5 * frame.y + 40, same=0)
    model = tb.Regression(formula, method="map").fit(moved[::-1])
    assert "same" not in model.posterior_
    assert_allclose(
        (model.predict(moved) - 40) * 1e5, plain.predict(frame.assign(same=7)), atol=0.01
    )


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")
def test_terms_are_made_in_the_same_way_for_new_rows(frame):
    formula = "log(y + 20) ~ bs(x, df=4) + scale(`x 2`):kind + I(x^5) + poly(g, 2) + (1 | h/kind)"
    frame = frame.assign(**{"x 2": np.sin(frame.x)})
    model = tb.Regression(formula, method="laplace").fit(frame)
    assert list(model.group_effects_) == ["h", "h:kind"]
    assert model.group_effects_["h:kind"].index.names == ["h", "kind"]
    assert_allclose(model.predict(frame[5:6]), model.predict(frame)[5:6])


def test_the_horseshoe_finds_the_few_that_matter(rng):
    frame = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("x")
    formula, frame["y"] = f"y ~ {' + '.join(frame)}", rng.normal(3 * frame.x0)
    options = {"target_accept": 0.99}
    sparse = (
        tb.Regression(formula, priors="horseshoe", options=options).fit(frame).summary()["mean"]
    )
    least_squares = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y"))).fit().params
    assert sparse["x0"] == pytest.approx(3, abs=0.5)
    assert sparse["x1":"x29"].abs().mean() < least_squares["x1":].abs().mean() / 3


def test_priors_are_printed_and_replaced(frame, fitted):
    own = frame.x - frame.groupby("kind").x.transform("mean")
    assert f"x ~ Normal(0, {2.5 * frame.y.std() / own.std():.4g})" in str(fitted)
    priors = {
        "x": dist.Uniform(5, 5.01),
        "Intercept": dist.Normal(7, 1e-3),
        "sd": dist.Uniform(3, 4),
    }
    post = (
        tb.Regression("y ~ x + (1 | g)", priors=priors, integrate=False, method="laplace")
        .fit(frame)
        .posterior_
    )
    assert_allclose([post["x"].mean(), post["Intercept"].mean()], [5, 7], atol=0.011)
    assert post["sd(1|g)"].min() > 3


def test_loo_scores_and_extending(frame, fitted):
    draws = fitted.predict_draws(frame, "mean")
    scores = stats.norm.logpdf(frame.y, draws, fitted.posterior_["sigma"].reshape(-1, 1))
    assert_allclose(fitted.posterior_.log_likelihood()["y"].reshape(scores.shape), scores)
    assert_allclose(fitted.score_samples(frame), special.logsumexp(scores, 0) - np.log(4000))
    assert_allclose(fitted.predict(frame), draws.mean(axis=0))
    pooled = tb.Regression("y ~ x + kind", draws=300).fit(frame)
    assert pooled.posterior_.extend(200)["x"].shape == (4, 500)
    assert list(tb.compare({"pooled": pooled.posterior_, "own": fitted.posterior_}).index) == [
        "own",
        "pooled",
    ]


def test_a_saved_model_predicts_in_a_new_process(frame, fitted, tmp_path):
    tb.save(fitted, tmp_path / "m.tb")
    new = {"x": [1.0, 2.0], "kind": ["a", "b"], "g": [3, 99]}
    code = f"import tunbridge as tb; print(tb.load('m.tb').predict_interval({new}).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == str(fitted.predict_interval(new).tolist())
    loaded = tb.load(tmp_path / "m.tb")
    assert str(loaded) == str(fitted)
    assert (
        loaded.loo(frame).elpd == fitted.loo().elpd == pickle.loads(pickle.dumps(fitted)).loo().elpd
    )
    with pytest.raises(tb.InputError, match="not the rows of the fit"):
        loaded.loo(frame[::-1])
    tb.report(loaded, tmp_path / "r.html", frame)
    assert "Predictive check" in (tmp_path / "r.html").read_text()


def test_six_rows_and_transforms_can_be_saved(tmp_path):
    frame = {"y": [1, 3, 2, 5, 4, 9], "x": [0, 1, 2, 0, 1, 2], "g": list("aaabbb")}
    model = tb.Regression(
        "y ~ scale(x) + poly(x, 2) + C(x) + bs(x, df=3) + (x | g)", method="map"
    ).fit(frame)
    tb.save(model, tmp_path / "m.tb")
    assert_array_equal(tb.load(tmp_path / "m.tb").predict(frame), model.predict(frame))


def test_rows_with_no_response_are_left_out(frame):
    gapped = frame.assign(y=frame.y.where(frame.index > 9), x=frame.x.where(frame.index > 4))
    with pytest.warns(tb.DataNotice, match="Left out 10"):
        model = tb.Regression("y ~ x", method="map").fit(gapped)
    assert model.posterior_["x"].item() == pytest.approx(
        np.polyfit(frame.x[10:], frame.y[10:], 1)[0], 0.01
    )


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("y = x", {}, "like 'y ~ x"),
        ("y ~ x - offset(x)", {}, r"offset\(-x\)"),
        ("y ~ .", {}, "name each"),
        ("y ~ xx", {}, "no column 'xx'"),
        ("y ~ x + (1 | g", {}, "brackets"),
        ("y ~ x + 1 | g", {}, "go in brackets"),
        ("y ~ (1 | g) + (x | g)", {}, r"\(0 \+ x \| g\)"),
        ("y ~ log(x - 3)", {}, "is nan in row"),
        ("y ~ gap", {}, "Column 'gap', row 7 is nan"),
        ("y ~ (1 | gap)", {}, "Column 'gap', row 7 is blank"),
        ("kind ~ x", {}, "Labels need the family"),
        ("y ~ x", {"family": "poisson"}, "must be a count"),
        ("g ~ x", {"family": "binomial"}, "trials"),
        ("h ~ x", {"family": "bernoulli"}, "takes 2 labels"),
        ("y ~ x", {"priors": {"X": dist.Normal(0, 1)}}, "'X', which is no parameter"),
        ("y ~ x", {"priors": {"sigma": dist.Normal(0, 1)}}, "sigma is positive"),
        ("y ~ print(x)", {}, "no function 'print'"),
        ("y ~ np.save(x)", {}, "no function 'np.save'"),
        ("y ~ I(x.real)", {}, "not arithmetic"),
        ("y ~ I([c for c in x])", {}, "not arithmetic"),
        ("y ~ I(x + 9**9**9)", {}, "plain numbers"),
        ("y ~ I(('`', print(x), '`'))", {}, "not both"),
        ("y ~ (x + g + h + kind)^19", {}, "multiplies out"),
        ("y ~ bs(x, df=10000)", {}, "at most 200"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_fit(frame, fitted, formula, settings, message):
    model = pickle.loads(pickle.dumps(fitted)).set_params(formula=formula, **settings)
    before = model.posterior_
    with pytest.raises(tb.InputError, match=message):
        model.fit(frame.assign(gap=frame.x.where(frame.index != 7)))
    assert model.posterior_ is before


def test_only_groups_may_be_new(frame, fitted):
    with pytest.raises(tb.InputError, match="'c' was not in the fit"):
        fitted.predict(frame.assign(kind="c"))


def test_the_shrinkage_plot_and_the_report(frame, fitted, tmp_path):
    figure = tb.plot.shrinkage(fitted)
    alone, order = (
        figure.axes[1].lines[1].get_ydata(),
        np.argsort(np.bincount(frame.g), kind="stable"),
    )
    means = fitted.summary()["mean"]
    rest = frame.y - means["x"] * frame.x - means["kind[b]"] * (frame.kind == "b")
    slopes = [np.polyfit(frame.x[frame.g == g], rest[frame.g == g], 1)[0] for g in order]
    assert_allclose(alone, slopes, atol=1e-4)
    tb.report(fitted, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(words in page for words in ("Effects by g", "HalfStudentT", "Predictive check"))
