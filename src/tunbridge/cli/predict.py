"""`tunbridge predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import check_outputs, table_file
from tunbridge.cli.topics import predict_topics
from tunbridge.runtime.errors import DataNotice, InputError, warn

if TYPE_CHECKING:
    from tunbridge.cli.predictions import Figures, Predictions
    from tunbridge.data.cells import FileCells

_ALPHAS = (0.01, 0.05)


def predict(
    model: Path,
    file: Path,
    /,
    *,
    target: str | None = None,
    alpha: float | None = None,
    horizon: int | None = None,
    given: str | None = None,
    level: float | None = None,
    text: str | None = None,
    keep: list[str] | None = None,
    sequence: str | None = None,
    time: str | None = None,
    labels: str | None = None,
    ignore: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    out: Path | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Write a model's prediction for each row, as CSV.

    Parameters
    ----------
    model
        A saved model, or a network file.
    file
        A table with the model's columns, in any order. Other columns are passed over. For a
        topic model, documents in any form that `tunbridge topics` reads.
    target
        For a network: the variable to predict from the other cells of each row.
    alpha
        For a classifier of rows: the share of ordinary rows that may be flagged as outliers. The
        default is 0.01, or 0.05 for a model of fewer than 99 rows.
    horizon
        For a retention model: the number of periods to look ahead.
    given
        For a retention model: the column of periods that each row has already lasted.
    level
        For a regression: the coverage of each row's interval. The default is 0.9.
    text
        For a topic model: the column of text, if the documents are in a table.
    keep
        A column, such as an ID, to copy into the output. Repeat the option, or list several with
        commas.
    sequence
        For a model of sequences: the column whose rows with one value form one sequence.
    time
        For a model of sequences: the column of numbers or dates that orders the steps.
    labels
        For a hidden Markov model: a column of known states, blank where unknown.
    ignore
        For a model of sequences: a column that is neither the sequence nor the time.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    out
        Where to write, instead of standard output.
    scheduler
        The address of a Dask scheduler, whose workers can read the file at the same path.
    json
        Write JSON instead of CSV.
    """
    from tunbridge.cli.predictions import write_answers
    from tunbridge.cli.steps import Roles, read_steps
    from tunbridge.cli.tables import opened
    from tunbridge.networks.formats import is_network_file

    out = table_file(out)
    check_outputs([out], [model, file])
    fitted = tb.BayesianNetwork.read(model) if is_network_file(model) else tb.load(model)
    kind = _kind_of(fitted, model)
    options: dict[str, dict[str, Any]] = {
        "classifiers of rows": {"--alpha": alpha},
        "networks": {"--target": target},
        "retention models": {"--horizon": horizon, "--given": given},
        "regressions": {"--level": level},
        "topic models": {"--text": text},
        "models of sequences": {
            "--sequence": sequence,
            "--time": time,
            "--labels": labels,
            "--ignore": ignore,
        },
    }
    for owners, own in options.items():
        for option in (option for option in own if own[option] is not None and owners != kind):
            raise InputError(f"{option} is for {owners}, and {model} is not one.")

    if scheduler is not None and kind in ("models of sequences", "topic models"):
        raise InputError(f"--scheduler is not for {kind}.")
    if kind == "models of sequences":
        from tunbridge.cli.step_predictions import predict_for_steps

        cells = read_steps(file, sheet)
        roles = Roles.named(file, cells, sequence, time, labels, ignore or [])
        predict_for_steps(fitted, cells, roles, keep or [], decimal).write(out, json)
        return
    if kind == "topic models":
        predict_topics(fitted, file, text, keep or [], sheet).write(out, json)
        return
    if kind == "networks":
        from tunbridge.cli.network_inputs import require_tables

        require_tables(fitted, model)

    def answer(cells: "FileCells") -> "Predictions | Figures":
        from tunbridge.cli.columns import kept_columns

        kept = kept_columns(cells, keep or [])
        if kind == "networks":
            from tunbridge.cli.network_predictions import predict_by_network

            return predict_by_network(fitted, cells, target, kept, decimal)
        if kind == "retention models":
            from tunbridge.cli.risk_predictions import predict_risks

            return predict_risks(fitted, cells, horizon, given, kept, decimal)
        if kind == "regressions":
            from tunbridge.cli.regression_predictions import predict_by_regression

            return predict_by_regression(
                fitted, cells, 0.9 if level is None else level, kept, decimal
            )
        return _predict_for_rows(fitted, cells, kept, decimal, alpha)

    with opened(file, sheet, scheduler) as table:
        write_answers(table, answer, out, json)


def _kind_of(fitted: Any, file: Path) -> str:
    """By the name of its class, so that no other kind's code is loaded."""
    from tunbridge.cli.step_predictions import reads_sequences

    name = type(fitted).__name__
    if name in ("BayesianNetwork", "MarkovNetwork"):
        return "networks"
    if hasattr(type(fitted), "top_words") and hasattr(fitted, "fit_"):
        return "topic models"
    if name == "Regression" and hasattr(fitted, "posterior_"):
        return "regressions"
    if not (
        hasattr(fitted, "fit_") and (name == "BetaLogistic" or hasattr(fitted, "predict_proba"))
    ):
        raise InputError(f"{file} does not hold a fitted model that predicts.")
    if name == "BetaLogistic":
        return "retention models"
    if reads_sequences(fitted):
        return "models of sequences"
    return "classifiers of rows" if hasattr(fitted, "classes_") else "mixtures"


def _predict_for_rows(
    model: Any, cells: "FileCells", kept: Any, decimal: str | None, alpha: float | None
) -> "Predictions":
    from tunbridge.cli.columns import typed_for
    from tunbridge.cli.predictions import Predictions

    X = typed_for(model, cells, decimal)
    probabilities = model.predict_proba(X)
    if not hasattr(model, "classes_"):
        return Predictions.of_clusters(kept, probabilities)
    found = Predictions(kept, model.classes_, probabilities.argmax(axis=1), probabilities)
    n_held_out = model.held_out_.strangeness.n_observations if model.held_out_ else 0
    supported = (rate for rate in _ALPHAS if rate * (n_held_out + 1) >= 1 - 1e-9)
    if (alpha := next(supported, None) if alpha is None else alpha) is None:
        warn(
            DataNotice(
                "No row is tested for being an outlier: the model has too few held-out rows."
            )
        )
        return found
    with reworded(
        {r"\balpha": "--alpha", ", or give calibrate more rows": "", " Call calib.*": ""}
    ):
        flags = model.is_outlier(X, alpha)
    if flags.mean() > 2 * alpha:
        where = f" from row {cells.n_before + 1:,} on" if cells.n_before else ""
        warn(
            DataNotice(
                f"{flags.sum():,} of {len(flags):,} rows{where} are flagged as outliers, unlike "
                f"every class. Of ordinary rows, {100 * alpha:g}% would be."
            )
        )
    return found._replace(outliers=flags)
