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
    from tunbridge.hmm.model import HMM
    from tunbridge.reporting.decoded import Decoded
    from tunbridge.reporting.network_page import Findings
    from tunbridge.reporting.situation import Situation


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
    """Write a page on a posterior or a fitted model.

    Given rows `X` and classes `y` that a classifier was not trained on, the page also shows its
    accuracy, calibration and confusion on them; so does a `BetaLogistic`'s, given lifetimes `y`.
    Given sequences `X`, an HMM's page shows their
    states; `lengths` and `y` are then as for its `fit`. A network's page takes `evidence` and
    `do`, and as `confidence` what its `edge_confidence` returned. Given documents `X`, a topic
    model's page quotes the most typical of each topic.
    """
    title = title or type(model).__name__
    asks_a_network = any(given is not None for given in (evidence, do, confidence))
    if isinstance(model, Posterior) and not asks_a_network:
        if X is not None or y is not None or lengths is not None:
            raise InputError("A posterior's report takes no X or y. Give a title as title=.")
        from tunbridge.reporting import posterior_page

        write_page("posterior_page.html", path, title, posterior_page.contents(model))
        return

    if type(getattr(model, "study", model)).__name__ == "Optimizer":
        from tunbridge.reporting import studies

        write_page(
            "study_page.html", path, "Study" if title == "Best" else title, studies.contents(model)
        )
        return

    from tunbridge.data.pieces import collected

    X, y, lengths = map(collected, (X, y, lengths))
    if hasattr(type(model), "top_words") and y is None and lengths is None and not asks_a_network:
        from tunbridge.reporting import topics

        write_page("topics_page.html", path, title, topics.contents(model, X))
        return

    from tunbridge.classify.bayes import BayesClassifier
    from tunbridge.classify.evaluation import Evaluation
    from tunbridge.data.ragged import read_sequences
    from tunbridge.densities.base import TableModel
    from tunbridge.hmm.components import SequenceFit
    from tunbridge.hmm.model import HMM
    from tunbridge.reporting.decoded import Decoded
    from tunbridge.reporting.network_page import Findings
    from tunbridge.reporting.situation import Network, Situation
    from tunbridge.survival.model import BetaLogistic

    if isinstance(model, Network):
        if y is not None or lengths is not None:
            raise InputError("A network's report takes no y or lengths.")
        remarks = [] if X is None else [f"Mean log probability of the rows: {model.score(X):.4f}."]
        findings = Findings(confidence=confidence, remarks=remarks)
        write_network_report(Situation.of(model, evidence, do), path, findings, title)
        return
    if asks_a_network:
        raise InputError("evidence, do and confidence are for a network's report.")
    if isinstance(model, BetaLogistic) and lengths is None:
        from tunbridge.reporting import retention_page
        from tunbridge.survival import evaluation

        judged = None if y is None else evaluation.Evaluation.on_rows(model, X, y)
        page = retention_page.contents(
            model, judged, evaluation.usual_horizon(model._fitted.hazards)
        )
        write_page("retention_page.html", path, title, page)
        return
    # By name, since the class would bring JAX to every other model's report.
    if type(model).__name__ == "Regression" and y is None and lengths is None:
        from tunbridge.reporting import regression_page

        write_page("regression_page.html", path, title, regression_page.contents(model, X))
        return
    if not isinstance(model, TableModel):
        raise InputError(f"There is no report for a {type(model).__name__}.")
    if X is None and (lengths is not None or (y is not None and isinstance(model, HMM))):
        raise InputError("y and lengths describe X, so give X too.")
    if isinstance(model, HMM):
        decoded = None if X is None else Decoded.of(model, X, lengths, y)
        write_hmm_report(model, path, decoded, title)
        return
    if lengths is not None:
        if not isinstance(getattr(model, "fit_", None), SequenceFit):
            raise InputError("lengths is for a model of sequences.")
        X = read_sequences(X, lengths)
    evaluations = []
    if y is not None and isinstance(model, BayesClassifier):
        evaluations.append(Evaluation.on_test_rows(model, X, y, "the rows given"))
    write_report(model, path, X, evaluations, title)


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
