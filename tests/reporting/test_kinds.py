"""Every family's plots and page take their arguments, and refuse them, alike."""

import inspect
import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import tunbridge as tb
from tunbridge.reporting.page import _PAGES


@pytest.mark.parametrize("kind", _PAGES)
def test_each_page_takes_what_is_listed(kind):
    page, takes = _PAGES[kind]
    assert set(takes) < set(
        inspect.signature(import_module(f"tunbridge.reporting.{page}").of).parameters
    )


@pytest.mark.parametrize("name", tb.plot.__all__)
def test_a_plot_names_the_wrong_model(name):
    with pytest.raises(tb.InputError, match=r"Expected an? .*; got GPRegressor\."):
        getattr(tb.plot, name)(tb.GPRegressor(), *[np.zeros(5)] * (name == "regimes"))


@pytest.mark.parametrize(
    ("model", "plot"),
    [
        (tb.AveragedRegression(), tb.plot.inclusion),
        (tb.BayesianNetwork(), tb.plot.network),
        (tb.BetaLogistic(), tb.plot.survival),
        (tb.GaussianMixture(), tb.plot.clusters),
        (tb.HDP(), tb.plot.topics),
        (tb.HMM(), tb.plot.transitions),
        (tb.Regression("y ~ x"), tb.plot.shrinkage),
    ],
)
def test_an_unfitted_model_says_so(model, plot, tmp_path):
    with pytest.raises(NotFittedError):
        plot(model)
    with pytest.raises(NotFittedError):
        tb.report(model, tmp_path / "r.html")


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (tb.GPRegressor(), {}, r"no report for GPRegressor\.$"),
        (tb.ProbitRegression(), {}, "Its summary"),
        (tb.LDA, {}, "the class LDA"),
        ("r.html", {}, "The model comes first"),
        (tb.LDA(), {"y": [1]}, "takes no y. It takes only X=, title="),
        (tb.Gaussian(), {"X": [[1]], "y": [1]}, "takes no y"),
        (tb.NaiveBayes(), {"y": [1]}, "give X too"),
        (tb.Optimizer({"x": tb.Real(0, 1)}), {"do": {}}, "takes no do"),
        (tb.Optimizer({"x": tb.Real(0, 1)}), {}, "has no trials"),
    ],
)
def test_a_report_is_refused_with_the_reason(model, given, message, tmp_path):
    with pytest.raises(tb.InputError, match=message):
        tb.report(model, tmp_path / "r.html", **given)


def test_an_averaged_regressions_page(rng, page_and_figures):
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["noise", "<dose>", "other"])
    page, [figure] = page_and_figures(
        tb.AveragedRegression().fit(X, 7 + 2 * X["<dose>"] + rng.normal(0, 0.1, 200))
    )
    terms, subsets = (
        re.findall("<td.*?>(.*?)</td>", table) for table in page.split("<caption>")[1:]
    )
    assert terms[:2] == ["&lt;dose&gt;", "100%"]
    assert [float(terms[k]) for k in (2, 4, 5)] == pytest.approx([2, 2, 2], abs=0.05)
    assert subsets[0] == "&lt;dose&gt;"
    assert "3 terms, from 200 rows" in page
    assert "<dose>" in figure


def test_a_page_of_no_term_that_varies(rng, page_and_figures):
    model = tb.AveragedRegression().fit(np.ones((20, 2)), rng.normal(size=20))
    assert "the intercept alone" in page_and_figures(model)[0]


@pytest.mark.parametrize("name", tb.plot.__all__)
def test_every_plot_takes_ax(name):
    assert inspect.signature(getattr(tb.plot, name)).parameters["ax"].default is None


def test_plots_share_the_users_figure():
    figure = Figure((9, 3))
    one, several, other = figure.subplots(1, 3)
    net = tb.BayesianNetwork().add("rain", ["no", "yes"], table=[0.8, 0.2])
    model = tb.BetaLogistic.from_cohort([100, 80, 70, 63])
    assert tb.plot.network(net, ax=one) is figure
    assert tb.plot.survival(model, ax=several) is figure
    figure.draw_without_rendering()
    [part], title = figure.subfigs, one.texts[0]
    assert (len(part.axes), len(part.legends), figure.legends) == (2, 1, [])
    assert one.bbox.x1 < part.axes[0].bbox.x0 < part.axes[1].bbox.x1 < other.bbox.x0
    assert several not in figure.axes
    assert (title.get_text(), title.get_fontsize() > 16) == ("rain", True)
    with pytest.raises(tb.InputError, match="one Matplotlib Axes"):
        tb.plot.survival(model, ax=[one, other])
    with pytest.raises(tb.InputError, match="in no figure"):
        tb.plot.survival(model, ax=several)


def test_a_retention_page_ranks_rows_that_have_no_lifetimes(rng, page_and_figures):
    X = pd.DataFrame({"x": np.linspace(-2, 2, 200)}, [f"id{k}" for k in range(200)])
    model = tb.BetaLogistic().fit(X, (rng.geometric(1 / (1 + np.exp(1 - X.x))), np.ones(200)))
    page = page_and_figures(model, X)[0]
    assert re.findall(r">id(\d+)<", page) == [str(k) for k in range(199, 189, -1)]


@pytest.mark.parametrize("is_log_before", [False, True])
def test_the_users_axes_read_formulas_but_not_in_our_labels(rng, is_log_before):
    X = pd.DataFrame(rng.lognormal(0, 4, (50, 2)), columns=["$5_ to $10", "b"])
    axes = Figure().subplots(subplot_kw={"yscale": "log" if is_log_before else "linear"})
    figure = tb.plot.clusters(tb.GaussianMixture(1).fit(X), X, ax=axes)
    axes.set(yscale="log", ylim=(1e-4, 1e4), title=r"$\alpha$")
    figure.draw_without_rendering()
    assert all(text.get_parse_math() for text in (axes.title, *axes.get_yticklabels()))
    assert (axes.get_xlabel(), axes.xaxis.label.get_parse_math()) == ("$5_ to $10", False)


@pytest.mark.parametrize("is_nested", [False, True])
def test_several_panels_beside_a_colour_bar(is_nested):
    figure = Figure((9, 3))
    left, right = figure.add_gridspec(1, 2)
    bar = figure.colorbar(figure.add_subplot(left).imshow(np.eye(3)))
    axes = figure.add_subplot(right.subgridspec(2, 1)[1] if is_nested else right)
    tb.plot.survival(tb.BetaLogistic.from_cohort([100, 80, 70, 63]), ax=axes)
    figure.draw_without_rendering()
    assert bar.ax.bbox.x1 < figure.subfigs[0].axes[0].bbox.x0


@pytest.mark.parametrize("is_ours", [False, True])
def test_a_panel_takes_a_log_scale_afterwards(is_ours):
    model = tb.BetaLogistic.from_cohort([100, 80, 70, 63])
    figure = tb.plot.survival(model, ax=None if is_ours else Figure().subplots())
    figure.axes[0].set(yscale="log", ylim=(1e-3, 1))
    assert all(text.get_parse_math() for text in figure.axes[0].get_yticklabels())
