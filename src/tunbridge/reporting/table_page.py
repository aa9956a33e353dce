"""What the page about a classifier or a density holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunbridge.classify.bayes import BayesClassifier
from tunbridge.classify.evaluation import Evaluation
from tunbridge.classify.evidence import TooManyColumns
from tunbridge.data.encoding import encode
from tunbridge.data.ragged import read_sequences
from tunbridge.data.schema import Schema
from tunbridge.data.source import Source, read
from tunbridge.densities.base import TableModel
from tunbridge.densities.mixing import Mixtures
from tunbridge.densities.mixture import Mixture
from tunbridge.hmm.components import HiddenChains, SequenceFit
from tunbridge.networks.bayesian import BayesianNetwork
from tunbridge.networks.components import Networks
from tunbridge.reporting import table_plots
from tunbridge.reporting.clusters import clusters, selection
from tunbridge.reporting.marginals import Marginal, marginals
from tunbridge.reporting.network import network
from tunbridge.reporting.profiles import profiles
from tunbridge.reporting.states import expected_shares
from tunbridge.reporting.style import data_url, styled
from tunbridge.reporting.words import describe
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_MOST_ROWS, _MOST_CELLS = 1000, 2**23  # on which evidence is averaged
_MOST_BARS, _MOST_PANELS, _MOST_LISTED, _MOST_CONFUSED = 20, 12, 200, 30
_MOST_NETWORKS = 6


def of(model: TableModel, X: Any = None, y: Any = None, lengths: Any = None) -> dict[str, Any]:
    if lengths is not None:
        if not isinstance(model._fitted, SequenceFit):
            raise InputError("lengths is for a model of sequences.")
        X = read_sequences(X, lengths)
    if y is None:
        return contents(model, X, [])
    assert isinstance(model, BayesClassifier)
    return contents(model, X, [Evaluation.on_test_rows(model, X, y, "the rows given")])


def contents(model: TableModel, X: Any, evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """The figures show the last of `evaluations`."""
    kinds = model.columns_
    of_sequences = isinstance(model.fit_, SequenceFit)  # whose columns have no separate evidence
    rows = None if X is None or of_sequences else _thinned(read(X))
    page: dict[str, Any] = {
        "description": describe(model),
        "evaluations": evaluations,
        "unit": "Sequences" if of_sequences else "Rows",
        "columns": list(kinds.items())[:_MOST_LISTED],
        "n_columns": len(kinds),
    }
    with styled():
        if evaluations:
            page["calibration"] = table_plots.calibration(evaluations[-1])
            if len(evaluations[-1].classes) <= _MOST_CONFUSED:
                page["confusion"] = table_plots.confusion(evaluations[-1])
        if isinstance(model, Mixture) and model.fit_.components.sums_out_missing:
            page["clusters"], page["profiles"] = data_url(clusters(model, X)), profiles(model, X)
            page["drawn"] = X is None
            if len(model.selection_) > 1:
                page["selection"] = data_url(selection(model))
        ranked = list(kinds)
        if (
            isinstance(model, BayesClassifier)
            and not of_sequences
            and (strengths := _strengths(model, rows))
        ):
            ranked = list(strengths)[:_MOST_BARS]
            page["evidence"] = table_plots.evidence(
                ranked, np.array([strengths[name] for name in ranked])
            )
        page |= _density_section(model, ranked[:_MOST_PANELS], rows)
        if isinstance(model, BayesClassifier) and isinstance(model.fit_.components, Networks):
            each = zip(
                model.classes_, model.fit_.components.networks[:_MOST_NETWORKS], strict=False
            )
            page["networks"] = [
                (label, data_url(network(BayesianNetwork(nodes=nodes)))) for label, nodes in each
            ]
    return page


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
    columns = [places[name] for name in names]
    if isinstance(components, HiddenChains):
        panels = _at_an_average_step(components, schema, weights, columns)
    else:
        panels = marginals(components, schema, weights, columns, block)
    series = sorted(np.argsort(-weights, kind="stable")[: table_plots.MOST_SERIES].tolist())
    if panels:
        section |= {
            "densities": table_plots.densities(panels, labels, series),
            "n_series": len(series),
        }
    return section


def _at_an_average_step(
    model: HiddenChains, schema: Schema, weights: Floats, columns: list[int]
) -> list[Marginal]:
    if not model.emissions.marginals(schema):
        return []
    shares = np.zeros((model.size, model.emissions.size))
    for k, span in enumerate(model.spans):
        shares[k, span] = expected_shares(model.chains[k], model.mean_lengths[k])
    by_state = marginals(model.emissions, schema, weights @ shares, columns, None)
    return [panel._replace(heights=shares @ panel.heights) for panel in by_state]
