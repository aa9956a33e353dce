"""`tunbridge retention`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import (
    print_columns,
    print_grid,
    print_json,
    printable,
)
from tunbridge.runtime.errors import InputError, quoted

if TYPE_CHECKING:
    from tunbridge.data.cells import FileCells
    from tunbridge.survival.evaluation import Evaluation

_AS_OPTIONS = {
    r"(an event is yes or no.*)\.$": r"\1. Name the event's value with --event COLUMN=VALUE.",
    r"\bignore it\b": "--ignore it",
    r"Use a stronger prior, or fewer": "Use fewer",
}
_LEAST_EVENTS_TO_EVALUATE = 10


def retention(
    file: Path,
    /,
    *,
    duration: str | None = None,
    event: str | None = None,
    alive: list[str] | None = None,
    method: Literal["linear", "boosting"] = "linear",
    horizon: int | None = None,
    ignore: list[str] | None = None,
    kind: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Fit a beta-logistic model of the time to an event, such as a customer's leaving.

    Parameters
    ----------
    file
        CSV, TSV or JSON Lines (plain or gzipped), Parquet or xlsx.
    duration
        The column of whole periods for which each row was watched.
    event
        The column that says if the event ended them: yes or no, true or false, 1 or 0. For other
        labels, give COLUMN=VALUE.
    alive
        In place of those two: a column of a cohort's survivors, from its start on. Repeat the
        option, or list several with commas, to pool cohorts.
    method
        Linear a and b, or those and gradient-boosted trees.
    horizon
        The number of periods at which risks are checked. The default is the median event's.
    ignore
        A column to leave out. Repeat the option, or list several with commas.
    kind
        COLUMN=KIND, to set a column's kind: gaussian, lognormal, date or categorical.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML report.
    seed
        Seeds the trees. Results are repeatable without it.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.columns import column_named, columns_named, kinds_named, typed_as
    from tunbridge.data.files import read_cells
    from tunbridge.data.numbers import numbers_of
    from tunbridge.reporting import page, retention_page
    from tunbridge.runtime.settings import whole_number
    from tunbridge.survival.evaluation import Evaluation, usual_horizon

    if (bool(duration), bool(event)) != (not alive, not alive):
        raise InputError("Give --duration and --event, or else --alive for a cohort's survivors.")
    whole_number("--horizon", 1 if horizon is None else horizon)
    check_outputs([save, report], [file])
    cells, evaluation = read_cells(file, sheet), None
    kinds = kinds_named(cells, kind or [], ignore or [])
    frame = typed_as(kinds, cells, decimal)
    with reworded(_AS_OPTIONS):
        if duration and event:
            lengths = frame[column_named(cells, duration, "--duration")]
            ended = _events(cells, event)
            if lengths.name == ended.name or {lengths.name, ended.name} & kinds.keys():
                raise InputError("No other option can name the column of durations or of events.")
            X, y = frame.drop(columns=[lengths.name, ended.name]), lengths.to_frame().join(ended)
            model = tb.BetaLogistic(method, columns=kinds or None, random_state=seed).fit(X, y)
            if (
                not hasattr(model, "alpha_")
                and model.curves_.events.sum() >= _LEAST_EVENTS_TO_EVALUATE
            ):
                evaluation = Evaluation.by_cross_validation(model, X, y)
        else:
            cohorts = frame[columns_named(cells, alive or [], "--alive")]
            model = tb.BetaLogistic.from_cohort(numbers_of(cohorts).T)
    horizon = horizon or usual_horizon(model.fit_.hazards)
    save_model(model, save)

    def write(path: Path) -> None:
        contents = retention_page.contents(model, evaluation, horizon)
        page.write_page("retention_page.html", path, f"Retention in {file.name}", contents)

    write_report(report, write)
    if json:
        print_json(_as_json(model, evaluation, horizon))
        return
    print(printable(f"{file.name}: {retention_page.in_brief(model)}"))
    if model.columns_:
        print_columns(model.columns_)
    for table in retention_page.tables(model, evaluation, horizon):
        print_grid(table)
    if model.aliased_:
        aliased = printable(quoted(model.aliased_))
        print(f"\nCounted with the earlier terms that make them up: {aliased}.")


def _events(cells: "FileCells", option: str) -> Any:
    from tunbridge.cli.columns import column_named
    from tunbridge.data.matching import LevelIndex
    from tunbridge.data.spelling import folded

    name, equals, value = (option, "", "") if option in cells.frame else option.partition("=")
    column = column_named(cells, name, "--event")
    labels = cells.labels(column).rename(column)
    if not equals:
        return labels
    distinct = list(dict.fromkeys(map(folded, labels.dropna().unique())))
    [code] = LevelIndex(distinct).codes([folded(value)])
    wanted = distinct[code - 1] if code > 0 else None
    found = labels.map(lambda label: folded(label) == wanted, na_action="ignore")
    if not found.dropna().any():
        raise InputError(
            f"--event: {column!r} is never {value!r}; it has {quoted(labels.unique())}."
        )
    return found


def _as_json(model: Any, evaluation: "Evaluation | None", horizon: int) -> dict[str, Any]:
    found = {
        "columns": model.columns_,
        "trees": model.n_trees_,
        "problems": model.fit_.doubts,
        "coefficients": model.summary().to_dict("index"),
        "aliased": model.aliased_,
        "curves": model.curves_.reset_index().to_dict("list"),
    }
    if hasattr(model, "alpha_"):
        found |= {"alpha": model.alpha_, "beta": model.beta_}
    if evaluation is not None:
        own, base = evaluation.log_likelihoods
        found |= {"log_likelihood": own, "base_log_likelihood": base, "horizon": horizon}
        found["calibration"] = evaluation.calibration(horizon).to_dict("records")
    return found
