"""One self-contained HTML page about a fitted model.

Each kind of page is imported when asked for, so that a posterior never loads scikit-learn.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jinja2

from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.atomic import PathLike, write_atomically
from tunbridge.runtime.errors import InputError

if TYPE_CHECKING:
    from tunbridge.classify.evaluation import Evaluation
    from tunbridge.densities.base import TableModel


def report(
    model: Any, path: PathLike, X: Any = None, y: Any = None, title: str | None = None
) -> None:
    """Write a page on a posterior, or on a fitted classifier or density.

    Given rows `X` and classes `y` that a classifier was not trained on, the page also shows its
    accuracy, calibration and confusion on them.
    """
    title = title or type(model).__name__
    if isinstance(model, Posterior):
        if X is not None or y is not None:
            raise InputError("A posterior's report takes no X or y. Give a title as title=.")
        from tunbridge.reporting import posterior_page

        _write("posterior_page.html", path, title, posterior_page.contents(model))
        return

    from tunbridge.classify.bayes import BayesClassifier
    from tunbridge.classify.evaluation import Evaluation
    from tunbridge.densities.base import TableModel

    if not isinstance(model, TableModel):
        raise InputError(f"There is no report for a {type(model).__name__}.")
    evaluations = []
    if y is not None and isinstance(model, BayesClassifier):
        evaluations.append(Evaluation.on_test_rows(model, X, y, "the rows given"))
    write_report(model, path, X, evaluations, title)


def write_report(
    model: "TableModel", path: PathLike, X: Any, evaluations: Sequence["Evaluation"], title: str
) -> None:
    """Write the page on a classifier or density, with evaluations already made."""
    from tunbridge.reporting import table_page

    _write("table_page.html", path, title, table_page.contents(model, X, evaluations))


def _write(template: str, path: PathLike, title: str, contents: dict[str, Any]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tunbridge.reporting", "."), autoescape=True
    )
    page = environment.get_template(template).render(contents, title=title)
    write_atomically(path, page.encode(errors="replace"))
