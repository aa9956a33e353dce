import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tunbridge import FitWarning, InputError
from tunbridge.posterior.checks import check
from tunbridge.posterior.posterior import Posterior
from tunbridge.reporting import plot


@pytest.fixture
def posterior(rng):
    """Of `y ~ Normal(theta, 1)`."""
    draws = {"mu": rng.normal(size=(2, 300)), "theta": rng.normal(size=(2, 300, 3))}
    origin = SimpleNamespace(
        is_attached=True, predict=lambda posterior, *_: {"y": rng.normal(posterior["theta"])}
    )
    stats, observed = {"diverging": np.zeros((2, 300), bool)}, {"y": np.array([0.5, np.nan, 2.0])}
    return Posterior(draws, "nuts", stats, {}, {"warmup": 1.5}, observed=observed, origin=origin)


def headings(page):
    return re.findall("<h2>(.*)</h2>", page)


def row_labels(figure):
    return [[label.get_text() for label in axes.get_yticklabels()] for axes in figure.axes]


def test_the_page_is_complete_and_self_contained(posterior, page_and_figures):
    check(posterior)
    page, figures = page_and_figures(posterior)
    assert headings(page) == [
        "No problems found",
        "Summary",
        "Intervals",
        "Chains",
        "Predictive check",
        "Diagnostics",
        "Timings",
    ]
    assert all("theta[2]" in text for text in (page, *figures[:2]))
    assert not re.search(r"https?:|<script|<link", page)


def test_the_verdict_comes_first_and_names_stay_text(posterior, page_and_figures):
    name = "<script>_$\\frac{$ 猫"
    posterior.draws = {name: posterior["mu"] + [[0], [5]]}
    posterior.origin.is_attached = False
    with pytest.warns(FitWarning):
        check(posterior)
    page, figures = page_and_figures(posterior)
    assert headings(page)[0] == "Do not rely on this posterior yet"
    assert "disagree about &lt;script&gt;" in page
    assert "<script" not in page
    assert [name in text for text in figures] == [True, True]


def test_a_program_that_cannot_predict_still_has_a_page(posterior, page_and_figures):
    def predict(*_):
        raise InputError("Flat cannot be drawn from.")

    posterior.origin.predict = predict
    assert "Not made. Flat cannot be drawn from." in page_and_figures(posterior)[0]


@pytest.mark.parametrize(
    ("method", "n_draws", "verdict", "n_figures"),
    [("map", 1, "single best point", 2), ("vi", 50, "No checks", 3), ("nuts", 0, "No checks", 0)],
)
def test_any_method_has_a_page(method, n_draws, verdict, n_figures, posterior, page_and_figures):
    posterior.method, posterior.sample_stats = method, {}
    posterior.draws = {"theta": posterior["theta"][:1, :n_draws]}
    page, figures = page_and_figures(posterior)
    assert verdict in headings(page)[0]
    assert len(figures) == n_figures


def test_awkward_variables_are_drawn(rng, page_and_figures):
    x = rng.normal(size=(2, 100))
    draws = {
        "constant": 1 + 1e-16 * x,
        "flag": x > 0,
        "sometimes": np.where(x > 0, x, np.nan),
        "never": x + np.nan,
        "overflowing": np.where(x > 1, np.inf, x),
        "empty": np.empty((2, 100, 0)),
    }
    assert len(page_and_figures(Posterior(draws, "mh"))[1]) == 2


def test_a_trace_marks_divergences_and_shows_in_a_notebook(posterior):
    posterior.sample_stats["diverging"][1, [7, 90]] = True
    figure = plot.trace(posterior, "mu")
    distribution, paths = figure.axes
    assert_allclose(distribution.lines[-1].get_xdata(), posterior["mu"][1, [7, 90]])
    assert_allclose(paths.lines[-1].get_xdata(), [7, 90])
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_trace_of_many_elements_shows_the_worst_of_each_variable(rng):
    draws = {"b": rng.normal(size=(2, 100, 800)), "sigma": rng.random((2, 100))}
    draws["b"][0, :, 555] += 3
    titles = [axes.get_title("left") for axes in plot.trace(Posterior(draws, "nuts")).axes[::2]]
    assert len(titles) == 12
    assert {"b[555]", "sigma"} < set(titles)


def test_a_forest_draws_the_summarys_intervals(posterior):
    [axes] = plot.forest(posterior, level=0.8).axes
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    assert_allclose(ends, posterior.summary(level=0.8)[["10%", "90%"]])


def test_a_forest_joins_models_and_parts_scales(posterior):
    other = Posterior({"mu": posterior["mu"], "far": 1000 + posterior["mu"]}, "vi")
    both = {"a": posterior, "b": other}
    assert row_labels(plot.forest(both, ["mu", "theta[1]", "far"])) == [["mu", "theta[1]"], ["far"]]
    with pytest.raises(InputError, match="No variable is named 'nu'"):
        plot.forest(both, "nu")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.standard_cauchy(shape),
        lambda rng, shape: rng.poisson(3, shape),
        lambda rng, shape: rng.poisson(3000, shape),
        lambda rng, shape: rng.random(shape) < 0.2,
        lambda rng, shape: np.full(shape, 0.5),
    ],
    ids=["heavy tails", "small counts", "large counts", "binary", "constant"],
)
def test_a_predictive_plot_counts_every_observation(draw, posterior, rng):
    posterior.observed = {"y": draw(rng, 200).astype(float)}
    posterior.origin.predict = lambda thinned, *_: {"y": draw(rng, (1, thinned.n_draws, 200))}
    [axes] = plot.predictive(posterior).axes
    assert axes.lines[0].get_ydata().sum() == 200


def test_a_few_observations_are_shown_singly(posterior):
    [axes] = plot.predictive(posterior, "y").axes
    assert_allclose(axes.lines[0].get_ydata(), [0.5, 2.0])
    assert [label.get_text() for label in axes.get_xticklabels()] == ["[0]", "[2]"]
    with pytest.raises(InputError, match="Nothing named 'mu' is observed"):
        plot.predictive(posterior, "mu")


@pytest.mark.parametrize("function", [plot.trace, plot.forest, plot.predictive])
def test_plots_need_a_posterior(function):
    with pytest.raises(InputError, match="Expected a Posterior"):
        function([1, 2])


@pytest.mark.parametrize(
    ("model", "unwanted"),
    [
        ('Posterior({"mu": np.arange(8.0)[None]}, "vi")', {"sklearn", "numba", "jax"}),
        ("tb.NaiveBayes().fit([[0.5], [1.5], [7.0], [8.0]], [0, 0, 1, 1])", {"jax"}),
    ],
    ids=["posterior", "classifier"],
)
def test_a_report_imports_only_its_own_engine(model, unwanted, tmp_path):
    code = f"""
import sys, numpy as np, tunbridge as tb
from tunbridge.posterior.posterior import Posterior
tb.report({model}, "report.html")
assert not {unwanted} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
