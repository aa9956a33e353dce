"""`tunbridge cluster`."""

from pathlib import Path
from typing import Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import PIPE, check_outputs, save_model, table_file, write_report
from tunbridge.cli.terminal import (
    print_columns,
    print_grid,
    print_json,
    printable,
)
from tunbridge.runtime.errors import InputError

_OPTIONS = {"n_components": "--clusters", "n_samples=": "the number of rows is "}


def cluster(
    file: Path,
    /,
    *,
    clusters: int | None = None,
    covariance: Literal["auto", "full", "tied", "diag", "spherical"] = "auto",
    method: Literal["variational", "dirichlet_process", "em"] | None = None,
    ignore: list[str] | None = None,
    kind: list[str] | None = None,
    keep: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    out: Path | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Find clusters in a table of numbers, labels and text, and describe them.

    Parameters
    ----------
    file
        CSV, TSV or JSON Lines (plain or gzipped), Parquet, a folder of Parquet files, or xlsx.
    clusters
        How many. The default is the number that the data support.
    covariance
        How numeric columns vary together within a cluster.
    method
        How the mixture is fitted. The default is em if --clusters is given, and else variational.
    ignore
        A column to leave out. Repeat the option, or list several with commas.
    kind
        COLUMN=KIND, as for classify.
    keep
        A column, such as an ID, to copy into --out.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    out
        Where to write each row's cluster and probabilities, as CSV; - for standard output.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML report, with a plot of the clusters.
    seed
        Seeds the starts. Results are repeatable without it.
    scheduler
        The address of a Dask scheduler, whose workers can read the file at the same path.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.columns import columns_named, kept_columns, kinds_named, typed_as, typed_for
    from tunbridge.cli.predictions import Predictions, write_answers
    from tunbridge.cli.tables import opened

    table_out = table_file(out, keep, json=json)
    check_outputs([table_out, save, report], [file])
    with opened(file, sheet, scheduler) as table:
        cells = table.cells
        kinds = kinds_named(cells, kind or [], ignore or [])
        columns_named(cells, keep or [], "--keep")
        X = typed_as(kinds, cells, decimal)
        model = tb.Mixture(
            "auto" if clusters is None else clusters,
            tb.Mixed(covariance, kinds or None),
            method=method or ("variational" if clusters is None else "em"),
            random_state=seed,
        )
        with reworded(_OPTIONS):
            model.fit(table.like(X, decimal)[0])
        schema = model.fit_.schema
        if all(map(schema.is_unused, range(schema.width))):
            raise InputError(
                "No column is left to cluster by: each is ignored, constant or an identifier."
            )

        shares = model.predict_proba(X)
        whole = shares if table.chunks is None else None

        def answer(own: Any) -> Predictions:
            found = model.predict_proba(typed_for(model, own, decimal)) if whole is None else whole
            return Predictions.of_clusters(kept_columns(own, keep or []), found)

        save_model(model, save)
        write_report(
            report, lambda path: tb.report(model, path, X, title=f"Clusters in {file.name}")
        )
        if out:
            write_answers(table, answer, table_out)
        if out != PIPE:
            _show(model, X, shares, table.n_rows, file, json)


def _show(model: "tb.Mixture", X: Any, shares: Any, n_rows: int, file: Path, json: bool) -> None:
    from tunbridge.reporting.profiles import profiles
    from tunbridge.reporting.words import counted, describe

    n_used = int((shares.sum(axis=0) >= 0.5).sum())
    sureness = float(shares.max(axis=1).mean())
    if json:
        print_json(
            {
                "rows": n_rows,
                "columns": model.columns_,
                "model": describe(model),
                "n_clusters": n_used,
                "covariance": model.covariance_type_,
                "weights": model.weights_.tolist(),
                "log_density": model.score(X),
                "sureness": sureness,
                "clusters": shares.argmax(axis=1).tolist() if len(X) == n_rows else None,
            }
        )
        return
    found = counted(n_used, "cluster")
    print(printable(f"Clustering {file.name}: {counted(n_rows, 'row')}, {found}"))
    print_columns(model.columns_)
    print(f"\nModel: {describe(model)}")
    print(f"A row's likeliest cluster has probability {sureness:.1%} on average.")
    print_grid(profiles(model, X))
