"""One self-contained HTML page about a fitted model."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from tunbridge.classify.bayes import BayesClassifier
from tunbridge.classify.evaluation import Evaluation
from tunbridge.classify.evidence import TooManyColumns
from tunbridge.data.encoding import encode
from tunbridge.data.source import Source, read
from tunbridge.densities.base import TableModel
from tunbridge.densities.mixing import Mixtures
from tunbridge.reporting import plots
from tunbridge.reporting.marginals import marginals
from tunbridge.reporting.words import describe
from tunbridge.runtime.atomic import PathLike, write_atomically
from tunbridge.runtime.errors import InputError

_MOST_ROWS, _MOST_CELLS = 1000, 2**23  # on which evidence is averaged
_MOST_BARS, _MOST_PANELS, _MOST_LISTED, _MOST_CONFUSED = 20, 12, 200, 30


def report(
    model: Any, path: PathLike, X: Any = None, y: Any = None, title: str | None = None
) -> None:
    """Write a page on a fitted classifier or density.

    Given rows `X` and classes `y` that a classifier was not trained on, the page also shows its
    accuracy, calibration and confusion on them.
    """
    if not isinstance(model, TableModel):
        raise InputError(f"There is no report for a {type(model).__name__}.")
    evaluations = []
    if y is not None and isinstance(model, BayesClassifier):
        evaluations.append(Evaluation.on_test_rows(model, X, y, "the rows given"))
    write_report(model, path, X, evaluations, title or type(model).__name__)


def write_report(
    model: TableModel, path: PathLike, X: Any, evaluations: Sequence[Evaluation], title: str
) -> None:
    """The figures show the last of `evaluations`."""
    kinds = model.columns_
    rows = None if X is None else _thinned(read(X))
    page: dict[str, Any] = {
        "title": title,
        "description": describe(model),
        "evaluations": evaluations,
        "columns": list(kinds.items())[:_MOST_LISTED],
        "n_columns": len(kinds),
    }
    with plots.styled():
        if evaluations:
            page["calibration"] = plots.calibration(evaluations[-1])
            if len(evaluations[-1].classes) <= _MOST_CONFUSED:
                page["confusion"] = plots.confusion(evaluations[-1])
        ranked = list(kinds)
        if isinstance(model, BayesClassifier) and (strengths := _strengths(model, rows)):
            ranked = list(strengths)[:_MOST_BARS]
            page["evidence"] = plots.evidence(
                ranked, np.array([strengths[name] for name in ranked])
            )
        page |= _density_section(model, ranked[:_MOST_PANELS], rows)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tunbridge.reporting", "."), autoescape=True
    )
    write_atomically(
        path, environment.get_template("page.html").render(page).encode(errors="replace")
    )


def _thinned(source: Source) -> Source:
    most = max(min(_MOST_ROWS, _MOST_CELLS // max(source.width, 1)), 1)
    return source.take(np.random.default_rng(0).permutation(source.n_rows)[:most])


def _strengths(model: BayesClassifier, rows: Source | None) -> dict[Any, float]:
    """The mean size of each column's evidence, strongest first, on `rows` or on draws."""
    if len(model.classes_) < 2 or not model.fit_.components.sums_out_missing:
        return {}
    try:
        evidence = model.explain(
            rows or _thinned(read(model.sample(_MOST_ROWS, random_state=0)[0]))
        )
    except TooManyColumns:
        return {}
    sizes = evidence.abs().replace(np.inf, np.nan).mean().fillna(0.0)
    return sizes.sort_values(ascending=False, kind="stable").to_dict()


def _density_section(model: TableModel, names: list[Any], rows: Source | None) -> dict[str, Any]:
    schema, components = model.fit_.schema, model.fit_.components
    if isinstance(model, BayesClassifier):
        noun, labels, weights = "Class", model.classes_.tolist(), model.class_prior_
    elif isinstance(components, Mixtures):
        noun, weights, components = "Component", components.weights, components.inner
        labels = list(range(components.size))
    else:
        noun, labels, weights = "Density", ["all rows"], np.ones(1)
    section: dict[str, Any] = {
        "noun": noun,
        "shares": list(zip(labels, weights, strict=True))[:_MOST_LISTED],
    }
    if not components.sums_out_missing:
        return section

    places = {name: j for j, name in enumerate(model.columns_)}
    block = None if rows is None else encode(rows, schema, type(model).__name__).take(slice(None))
    panels = marginals(components, schema, weights, [places[name] for name in names], block)
    series = sorted(np.argsort(-weights, kind="stable")[: plots.MOST_SERIES].tolist())
    if panels:
        section |= {"densities": plots.densities(panels, labels, series), "n_series": len(series)}
    return section
