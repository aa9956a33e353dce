"""`tunbridge classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tunbridge as tb
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import (
    print_columns,
    print_json,
    print_table,
    printable,
)
from tunbridge.runtime.errors import InputError

if TYPE_CHECKING:
    from tunbridge.classify.evaluation import Evaluation

_MOST_CLASSES_IN_MATRIX = 30


def classify(
    file: Path,
    /,
    *,
    target: str,
    ignore: list[str] | None = None,
    group: str | None = None,
    kind: list[str] | None = None,
    test: Path | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Fit a calibrated Bayes classifier to a table, and show how well it does.

    Parameters
    ----------
    file
        CSV, TSV or JSON Lines (plain or gzipped), Parquet, a folder of Parquet files, or xlsx.
    target
        The column of classes.
    ignore
        A column to leave out. Repeat the option, or list several with commas.
    group
        A column, such as a speaker or a patient, whose rows are held out together.
    kind
        COLUMN=KIND, to set a column's kind: gaussian, lognormal, date, categorical, bernoulli,
        poisson, multinomial or text.
    test
        A second table, with the target, to score the final model on.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML report.
    seed
        Seeds the search. Results are repeatable without it.
    scheduler
        The address of a Dask scheduler, whose workers can read the file at the same path.
    json
        Print the results as JSON.
    """
    from tunbridge.classify.evaluation import Evaluation
    from tunbridge.cli.columns import (
        column_named,
        kinds_named,
        labelled,
        typed_as,
        typed_for,
    )
    from tunbridge.cli.tables import opened
    from tunbridge.data.files import read_cells

    check_outputs([save, report], [file, test])
    with opened(file, sheet, scheduler) as table:
        cells = table.cells
        target_name = column_named(cells, target, "--target")
        kinds = kinds_named(cells, kind or [], ignore or [])
        group_name = None if group is None else column_named(cells, group, "--group")
        if group_name is not None:
            kinds[group_name] = "ignore"
        if target_name in kinds:
            raise InputError(f"{target_name!r} is the target, so no other option can name it.")

        X, y = labelled(cells, typed_as(kinds, cells, decimal), target_name)
        groups = (
            None if group_name is None else cells.labels(group_name).rename(group_name)[X.index]
        )
        if groups is not None and groups.isna().any():
            raise InputError(
                f"Column {group_name!r}, row {groups.isna().idxmax()}: the group is blank."
            )
        _require_classes(X, y)
        test_cells = test and read_cells(test, sheet if test.suffix == file.suffix else None)
        model = tb.BayesClassifier(columns=kinds or None, random_state=seed)
        model.fit(*table.like(X, decimal, y, groups))

    tested = []
    if test_cells:
        try:
            frame, column = (
                typed_for(model, test_cells, decimal),
                column_named(test_cells, target, "--target"),
            )
            tested.append(Evaluation.on_test_rows(model, *labelled(test_cells, frame, column)))
        except InputError as error:
            raise InputError(f"In {test}: {error}") from None
    evaluations = [Evaluation.by_cross_validation(model, X, y, groups), *tested]
    show(model, X, y, evaluations, f"{target_name} in {file.name}", save, report, json)


def _require_classes(X: Any, y: Any) -> None:
    n_classes = y.nunique()
    if n_classes < 2:
        raise InputError(f"The target {y.name!r} has only one class, {y.iloc[0]!s:.60}.")
    if n_classes > max(len(y) / 2, 20):
        raise InputError(
            f"The target {y.name!r} has {n_classes:,} values in {len(y):,} rows: "
            "it does not hold classes."
        )
    if X.shape[1] == 0:
        raise InputError("The table has no column but the target. Is its separator unusual?")


def show(
    model: "tb.BayesClassifier",
    X: Any,
    y: Any,
    evaluations: "list[Evaluation]",
    title: str,
    save: Path | None,
    report: Path | None,
    json: bool,
) -> None:
    """Save, report and print a fitted model. Cross-validation is the first of `evaluations`."""
    from tunbridge.reporting import page
    from tunbridge.reporting.words import describe

    n_rows, heading = round(model.class_count_.sum()), f"Classifying {title}"
    save_model(model, save)
    write_report(report, lambda path: page.write_report(model, path, X, evaluations, heading))
    if json:
        about = {
            "target": y.name,
            "rows": n_rows,
            "columns": model.columns_,
            "model": describe(model),
        }
        test = {"test": _as_json(evaluations[1])} if evaluations[1:] else {}
        print_json(about | _as_json(evaluations[0]) | test)
        return
    print(printable(f"{heading}: {n_rows:,} rows, {len(model.classes_)} classes"))
    print_columns(model.columns_)
    print(f"\nModel: {describe(model)}")
    for evaluation in evaluations:
        _print_evaluation(evaluation)


def _as_json(evaluation: "Evaluation") -> dict[str, Any]:
    return {
        "method": evaluation.method,
        "accuracy": evaluation.accuracy,
        "log_loss": evaluation.log_loss,
        "base_rate": {"accuracy": evaluation.base.accuracy, "log_loss": evaluation.base.log_loss},
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }


def _print_evaluation(evaluation: "Evaluation") -> None:
    print(f"\n{evaluation.method.capitalize()}")
    scores = [("model", evaluation), ("base rate", evaluation.base)]
    print_table(
        [["", "accuracy", "log loss"]]
        + [[name, f"{e.accuracy:.2%}", f"{e.log_loss:.4f}"] for name, e in scores]
    )
    classes = evaluation.classes
    if len(classes) > _MOST_CLASSES_IN_MATRIX:
        print("\n  Confusion: the commonest mistakes")
        print_table([("true", "predicted", "rows"), *evaluation.commonest_mistakes(15)], n_left=2)
        return
    print("\n  Confusion matrix (true class down, predicted across)")
    numbered = sum(len(str(label)) + 2 for label in classes) > 90
    heads = range(1, len(classes) + 1) if numbered else classes
    sides = [f"{i:>2} {label}" if numbered else label for i, label in enumerate(classes, start=1)]
    rows = zip(sides, evaluation.confusion.tolist(), strict=True)
    print_table([["", *heads], *([side, *counts] for side, counts in rows)])
