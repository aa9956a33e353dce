"""What the page about a hidden Markov model holds."""

from typing import Any

from tunbridge.hmm.model import HMM
from tunbridge.reporting import emission_plots
from tunbridge.reporting.decoded import Decoded
from tunbridge.reporting.marginals import marginals
from tunbridge.reporting.states import expected_shares, state_table, top
from tunbridge.reporting.style import colours, data_url, styled
from tunbridge.reporting.timeline import timeline
from tunbridge.reporting.transitions import transitions
from tunbridge.reporting.words import counted

_MOST_PANELS, _MOST_RIDGES, _MOST_PARAMETERS = 12, 30, 10


def of(model: HMM, X: Any = None, y: Any = None, lengths: Any = None) -> dict[str, Any]:
    return contents(model, None if X is None else Decoded.of(model, X, lengths, y))


def contents(model: HMM, decoded: Decoded | None) -> dict[str, Any]:
    palette, fit = colours(model.n_states_), model.fit_
    chains, emissions = fit.components, fit.components.emissions
    shares = (
        decoded.shares if decoded else expected_shares(chains.chains[0], chains.mean_lengths[0])
    )
    page: dict[str, Any] = {
        "states": counted(model.n_states_, "state"),
        "doubtful": fit.n_iter > 0 and not fit.converged,
        "decoded": decoded,
        "table": state_table(model, shares, _MOST_PARAMETERS),
        "palette": palette,
    }
    columns, panels = sorted(fit.schema.modelled_columns), []
    if model.distributions_:
        rows = decoded.table if decoded else None
        panels = marginals(
            emissions, fit.schema, shares / shares.sum(), columns[:_MOST_PANELS], rows
        )
    with styled():
        page["transitions"] = data_url(transitions(model))
        if decoded:
            page["regimes"] = data_url(timeline(decoded))
        if panels:
            shown, labels = sorted(top(shares, _MOST_RIDGES)), model.states_.tolist()
            page["emissions"] = emission_plots.emissions(panels, labels, palette, shown)
            page["curves"] = any(panel.curve for panel in panels)
            page["partial"] = len(shown) < len(labels) or len(columns) > _MOST_PANELS
    return page
