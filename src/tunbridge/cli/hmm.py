"""`tunbridge hmm`."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import PIPE, check_outputs, save_model, table_file, write_report
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn

if TYPE_CHECKING:
    from tunbridge.cli.steps import Steps

Emission = Literal["gaussian", "diag", "tied", "spherical", "student_t", "poisson", "categorical"]
_AS_OPTIONS = {
    r"\bn_states\b": "--states",
    r"\by (?=has|names|must)": "--labels ",
    r"\brandom_state\b": "--seed",
    r"^X has": "The file has",
    r"\bX has": "the file has",
    r"with columns=": "with --kind",
}
_ENOUGH_STEPS = 5  # for a run of rows to look like a sequence


def hmm(
    file: Path,
    /,
    *,
    states: int | None = None,
    emission: Emission = "gaussian",
    sequence: str | None = None,
    time: str | None = None,
    labels: str | None = None,
    ignore: list[str] | None = None,
    kind: list[str] | None = None,
    forecast: int | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    out: Path | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Fit a hidden Markov model to a series, and describe its states.

    Parameters
    ----------
    file
        A table with one row a step (CSV, TSV, JSON Lines, Parquet or xlsx), or FASTA.
    states
        The number of states. The default is chosen by BIC, or taken from --labels.
    emission
        What a state emits. Columns of labels are categorical under the first five.
    sequence
        The column whose rows with one value form one sequence.
    time
        The column of numbers or dates that orders the steps. The default is a clock, if one shows.
    labels
        A column of known states, blank where unknown.
    ignore
        A column to leave out. Repeat the option, or list several with commas.
    kind
        COLUMN=KIND, to set a column's kind: gaussian, lognormal, categorical, bernoulli, poisson,
        multinomial or text.
    forecast
        How many steps to forecast after each sequence.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    out
        Where to write each row's state and probabilities, as CSV; - for standard output.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML report.
    seed
        Seeds the search. Results are repeatable without it.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.columns import kinds_named, typed_as
    from tunbridge.cli.hmm_summary import Summary
    from tunbridge.cli.step_predictions import states_by_row
    from tunbridge.cli.steps import Roles, Steps, read_steps
    from tunbridge.reporting import page
    from tunbridge.reporting.decoded import Decoded
    from tunbridge.runtime.settings import whole_number

    for option, number in (("--states", states), ("--forecast", forecast)):
        whole_number(option, 1 if number is None else number)
    table_out = table_file(out, json=json, forecast=forecast)
    check_outputs([table_out, save, report], [file])
    cells = read_steps(file, sheet)
    kinds = kinds_named(cells, kind or [])
    roles = Roles.named(file, cells, sequence, time, labels, ignore or [])
    if taken := [name for name in roles.columns if name in kinds]:
        raise InputError(f"Two options name the column {taken[0]!r}, which can have one use.")
    if len(roles.columns) == cells.frame.shape[1]:
        raise InputError("No column is left to model: the options name them all.")
    ignored = [name for name, chosen in kinds.items() if chosen.lower() == "ignore"]
    roles = replace(roles, ignored=roles.ignored + ignored)
    frame = typed_as(kinds | dict.fromkeys(roles.ignored, "ignore"), cells, decimal)
    steps = Steps.arranged(cells, frame, roles, emitted=kinds)
    _check_steps(steps)

    model = tb.HMM(states or "auto", emission, columns=_kinds(steps, kinds), random_state=seed)
    with reworded(_AS_OPTIONS):
        model.fit(steps.frame, steps.known_states, steps.lengths)
    if steps.roles.time is None:
        _note_unread_clock(model.columns_, steps)
    decoded = Decoded.of(model, steps.frame, steps.lengths, steps.known_states)
    decoded = replace(decoded, axis=steps.axis, names=steps.names)
    summary = Summary.of(file, steps, decoded, forecast)
    save_model(model, save)
    title = f"Hidden states in {file.name}"
    write_report(report, lambda path: page.write_hmm_report(model, path, decoded, title))
    if out:
        states_by_row(cells, steps, decoded, []).write(table_out)
    if out != PIPE:
        (summary.print_json if json else summary.print_text)()


def _check_steps(steps: "Steps") -> None:
    lengths, column = steps.lengths, steps.roles.sequence
    if len(lengths) > 1 and lengths.max() == 1:
        raise InputError(f"No value of {column!r} repeats, so each sequence would be one step.")
    if steps.names and lengths.min() == 1 and min(lengths[lengths > 1], default=0) > _ENOUGH_STEPS:
        name = steps.names[lengths.argmin()]
        warn(DataNotice(f"Column {column!r}: {name!r} has only one step. Check its spelling."))
    emitted = steps.frame.drop(columns=steps.roles.bookkeeping)
    if emitted.shape[1] and emitted.isna().all(axis=None):
        raise InputError(f"There is nothing to model: {quoted(emitted)} has only missing values.")


def _note_unread_clock(kinds: dict[Hashable, str], steps: "Steps") -> None:
    """Times in an unknown spelling, such as Jan-21, pass for identifiers."""
    for name, kind in kinds.items():
        if kind == "identifier" and name != steps.roles.sequence:
            advice = "If it is one, check that the oldest row is first."
            warn(DataNotice(f"{name!r} was not read as a time, so it orders nothing. {advice}"))


def _kinds(steps: "Steps", declared: dict[Hashable, str]) -> dict[Hashable, str] | None:
    """The sequence and the time stay among the model's columns, so that `predict` heeds them."""
    from tunbridge.cli.step_predictions import SEQUENCE_KIND
    from tunbridge.data.kinds import holds_dates
    from tunbridge.data.source import cells_of

    frame, roles = steps.frame, steps.roles
    kinds = {name: kind for name, kind in declared.items() if name in frame}
    kinds |= {
        name: SEQUENCE_KIND if name == roles.sequence else "ignore" for name in roles.bookkeeping
    }
    for name in [name for name in frame if name not in kinds]:
        column = frame[name]
        if holds_dates(cells_of(column, name)):
            warn(DataNotice(f"Set aside the dates in {name!r}. Set a kind to use them."))
            kinds[name] = "ignore"
        elif roles.sequence is None and frame.shape[1] > 1:
            n_runs = column.ne(column.shift()).sum()
            if 1 < n_runs <= len(frame) / _ENOUGH_STEPS and n_runs == column.nunique():
                advice = f"If it names sequences, give --sequence {name}."
                warn(DataNotice(f"Each value of {name!r} fills one block of rows. {advice}"))
    return kinds or None
