"""One self-contained HTML page about a fitted model.

Each kind of page is imported when asked for, so that a posterior never loads scikit-learn.
"""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import jinja2

from tunbridge.reporting.kinds import kinds_of, name_of
from tunbridge.runtime.atomic import PathLike, write_atomically
from tunbridge.runtime.errors import InputError

if TYPE_CHECKING:
    from tunbridge.classify.evaluation import Evaluation
    from tunbridge.densities.base import TableModel
    from tunbridge.hmm.model import HMM
    from tunbridge.reporting.decoded import Decoded
    from tunbridge.reporting.network_page import Findings
    from tunbridge.reporting.situation import Situation

# By class: the module, whose `of` fills the template of its name, and what else `of` may be given.
_PAGES: dict[str, tuple[str, list[str]]] = {
    "AveragedRegression": ("subsets_page", []),
    "BayesClassifier": ("table_page", ["X", "y", "lengths"]),
    "BayesianNetwork": ("network_page", ["X", "evidence", "do", "confidence"]),
    "Best": ("study_page", []),
    "BetaLogistic": ("retention_page", ["X", "y"]),
    "HMM": ("hmm_page", ["X", "y", "lengths"]),
    "MarkovNetwork": ("network_page", ["X", "evidence", "do", "confidence"]),
    "Optimizer": ("study_page", []),
    "Posterior": ("posterior_page", []),
    "Regression": ("regression_page", ["X"]),
    "TableModel": ("table_page", ["X", "lengths"]),
    "TopicModel": ("topics_page", ["X"]),
}


def report(
    model: Any,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    title: str | None = None,
    *,
    lengths: Any = None,
    evidence: Any = None,
    do: Any = None,
    confidence: Any = None,
) -> None:
    """Write a page on a posterior, a study or a fitted model.

    Parameters
    ----------
    X, y
        Rows, sequences or documents to show. With classes or lifetimes `y` that it was not trained
        on, a classifier or a `BetaLogistic` is judged on them. An HMM's `y` is as for its `fit`.
    lengths
        Of the sequences in `X`.
    evidence, do, confidence
        For a network. `confidence` is what its `edge_confidence` returned.
    """
    rows = {"X": X, "y": y, "lengths": lengths}
    asked = {"evidence": evidence, "do": do, "confidence": confidence}
    given = {name: value for name, value in (rows | asked).items() if value is not None}
    kind = _kind_of(model)
    page, takes = _PAGES[kind]
    if unwanted := [name for name in given if name not in takes]:
        raise InputError(
            f"The report on this {name_of(model)} takes no {' or '.join(unwanted)}. It takes "
            f"only {', '.join(f'{name}=' for name in [*takes, 'title'])}."
        )
    if X is None and (lengths is not None or (y is not None and kind != "BetaLogistic")):
        raise InputError("y and lengths describe X, so give X too.")
    if given:
        from tunbridge.data.pieces import collected

        given = {name: collected(value) for name, value in given.items()}
    contents = import_module(f"tunbridge.reporting.{page}").of(model, **given)
    usual = "Study" if page == "study_page" else name_of(model)
    write_page(f"{page}.html", path, title or usual, contents)


def _kind_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        raise InputError("The model comes first: tb.report(model, path).")
    for kind in kinds_of(model):
        if kind in _PAGES:
            return kind
    advice = " Its summary() gives a table." * hasattr(type(model), "summary")
    raise InputError(f"There is no report for {name_of(model)}.{advice}")


def write_report(
    model: "TableModel", path: PathLike, X: Any, evaluations: Sequence["Evaluation"], title: str
) -> None:
    """Write the page on a classifier or density, with evaluations already made."""
    from tunbridge.reporting import table_page

    write_page("table_page.html", path, title, table_page.contents(model, X, evaluations))


def write_hmm_report(model: "HMM", path: PathLike, decoded: "Decoded | None", title: str) -> None:
    """Write the page on a hidden Markov model, with sequences already decoded."""
    from tunbridge.reporting import hmm_page

    write_page("hmm_page.html", path, title, hmm_page.contents(model, decoded))


def write_network_report(
    situation: "Situation", path: PathLike, findings: "Findings", title: str
) -> None:
    """Write the page on a network, with questions already answered."""
    from tunbridge.reporting import network_page

    write_page("network_page.html", path, title, network_page.contents(situation, findings))


def write_page(template: str, path: PathLike, title: str, contents: dict[str, Any]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tunbridge.reporting", "."), autoescape=True
    )
    page = environment.get_template(template).render(contents, title=title)
    write_atomically(path, page.encode(errors="replace"))
