"""`tunbridge suggest`."""

import math
import sys
from pathlib import Path
from typing import Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import print_json
from tunbridge.runtime.errors import DataNotice, InputError, warn


def suggest(
    file: Path,
    /,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    range: list[str] | None = None,
    choice: list[str] | None = None,
    count: int = 1,
    ignore: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Propose the next experiments, from a table of past ones, as CSV.

    Parameters
    ----------
    file
        One row an experiment. A blank result is still running, and the word "failed" is a failure.
    minimize
        The column of results, if lower is better.
    maximize
        The column of results, if higher is better.
    range
        COLUMN=LOW:HIGH, and then :log for a log scale or :int for whole numbers. The default is
        the range tried so far.
    choice
        COLUMN=A,B,C. The default is the labels tried so far.
    count
        How many experiments to propose, to be run together.
    ignore
        A column that is no setting. Repeat the option, or list several with commas.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    save
        Where to save the study, for `tb.load`.
    report
        Where to write an HTML report.
    seed
        Another seed gives other proposals.
    json
        Print the proposals, the space and the best so far as JSON.
    """
    import pandas as pd

    from tunbridge.cli import experiments
    from tunbridge.cli.columns import column_named, columns_named
    from tunbridge.cli.predictions import as_csv
    from tunbridge.data.files import read_cells
    from tunbridge.data.numbers import numbers_of
    from tunbridge.data.spelling import folded

    if (minimize is None) == (maximize is None):
        raise InputError("Name the column of results with one of --minimize and --maximize.")
    if not 1 <= count <= 100:
        raise InputError(f"--count must be from 1 to 100; got {count}.")
    check_outputs([save, report], [file])
    direction, cells = "minimize" if maximize is None else "maximize", read_cells(file, sheet)
    target = column_named(cells, minimize or maximize or "", f"--{direction}")
    given, unused = (
        experiments.declared(cells, range or [], choice or []),
        columns_named(cells, ignore or [], "--ignore"),
    )
    if target in given:
        raise InputError(f"{target!r} holds the results, so it takes no --range or --choice.")
    cells, failed = experiments.without_failures(experiments.without_percent_signs(cells), target)
    worded = {name for name, own in given.items() if isinstance(own, tb.Choice)}
    frame = cells.typed(decimal, worded | set(unused))
    with reworded({r"(?<=\.) [^.]*ignored.*": " Write failed for a run that gave no result."}):
        values = numbers_of(frame[[target]])[:, 0]
    space = experiments.space_of(frame.drop(columns=[target, *unused]), given)

    by_name = {name: space[name] for name in sorted(space, key=lambda name: folded(str(name)))}
    study = tb.Optimizer(by_name, direction, random_state=seed)  # whatever the columns' order
    columns = [experiments.settings_of(frame[name], own) for name, own in space.items()]
    rows = zip(frame.index, values, failed, *columns, strict=True)
    running = []
    for row, value, has_failed, *settings in rows:
        try:
            params = study._space.checked(dict(zip(space, settings, strict=True)))
        except InputError as error:
            raise InputError(f"Row {row}: {error}") from None
        if math.isnan(value) and not has_failed:
            running.append(params)
        else:
            study.tell(params, value)
    if running:
        warn(DataNotice(f"{len(running):,} with a blank result are taken to be still running."))
    study.pending_, study.n_asked_ = tuple(running), len(frame)
    proposals = [{name: params[name] for name in space} for params in study.ask(count)]

    save_model(study, save, "study")
    if report and not study.trials_:
        warn(DataNotice("There is no report yet, since no run has a result."))
    else:
        write_report(
            report, lambda path: tb.report(study, path, title=f"Experiments in {file.name}")
        )
    if json:
        print_json(
            {"suggestions": proposals, "space": {n: repr(own) for n, own in space.items()}}
            | _best(study)
        )
    else:
        sys.stdout.buffer.write(as_csv(pd.DataFrame(proposals)))


def _best(study: "tb.Optimizer") -> dict[str, Any]:
    if not study._history.feasible.any():
        return {"best": None}
    return {"best": {"params": study.best.params, "value": study.best.value}}
