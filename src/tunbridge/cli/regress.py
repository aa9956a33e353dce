"""`tunbridge regress`."""

from pathlib import Path
from typing import Any, Literal

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import print_grid, print_json, printable
from tunbridge.runtime.errors import InputError

_AS_OPTIONS = {
    r"Make \S+ an ordered categorical": "Give it with --levels LOW,MIDDLE,HIGH",
    r"Correct or blank it; or fit .*": "Correct it, or write C(column) to take it as labels.",
    r"post\.extend\(\d+\)": "more --draws",
    r"^(family|method|chains|draws) must": r"--\1 must",
}


def regress(
    file: Path,
    formula: str,
    /,
    *,
    family: str = "gaussian",
    levels: str | None = None,
    horseshoe: bool = False,
    loo: bool = False,
    method: str = "nuts",
    chains: int = 4,
    draws: int = 1000,
    option: list[str] | None = None,
    ignore: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Fit a hierarchical regression to a table.

    Parameters
    ----------
    file
        CSV, TSV or JSON Lines (plain or gzipped), Parquet or xlsx.
    formula
        In quotes, such as 'y ~ x + (x | group)'.
    family
        gaussian, student_t, bernoulli, binomial, poisson, negative_binomial, gamma, ordinal or
        categorical.
    levels
        The response's labels in order, with commas between.
    horseshoe
        Shrink most coefficients toward 0.
    loo
        Also estimate how well each row is predicted from the others.
    method
        As for `tunbridge infer`.
    chains
        How many chains to run.
    draws
        How many draws each chain gives.
    option
        NAME=VALUE, an option of the method, such as warmup=1000. It may be repeated.
    ignore
        A column to leave unread. Only those that the formula names are used in any case.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    save
        Where to save the model, for `tunbridge predict`.
    report
        Where to write an HTML report.
    seed
        Seeds the sampler. Results are repeatable without it.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.columns import columns_named, typed_as
    from tunbridge.cli.infer import options_named, print_posterior
    from tunbridge.data.files import read_cells
    from tunbridge.reporting import regression_page

    check_outputs([save, report], [file])
    cells = read_cells(file, sheet)
    ignored = columns_named(cells, ignore or [], "--ignore")
    frame = typed_as(dict.fromkeys(ignored, "ignore"), cells, decimal).drop(columns=ignored)
    frame = _with_groups_apart(frame, cells, formula)
    model = tb.Regression(
        formula,
        family,
        "horseshoe" if horseshoe else None,
        method,
        chains=chains,
        draws=draws,
        options=options_named(option or []),
        random_state=seed,
    )
    with reworded(_AS_OPTIONS):
        model.fit(frame if levels is None else _with_levels(frame, formula, levels))
        left_out = model.loo() if loo else None
    save_model(model, save)
    write_report(report, lambda path: tb.report(model, path, title=f"A regression on {file.name}"))
    priors = regression_page.priors_of(model)
    if json:
        effects = model.group_effects_.items()
        found = {
            "priors": dict(priors.rows),
            "summary": model.summary().to_dict("index"),
            "group_effects": {name: table.reset_index().to_dict("list") for name, table in effects},
            "diagnostics": model.posterior_.diagnostics,
        }
        if left_out:
            found["loo"] = {"elpd": left_out.elpd, "se": left_out.se, "p_loo": left_out.p_loo}
        print_json(found)
        return
    print(printable(regression_page.extent(model)))
    print_grid(priors)
    print()
    print_posterior(regression_page.common_part(model))
    if left_out:
        print(f"LOO: elpd {left_out.elpd:.1f}, se {left_out.se:.1f}, p_loo {left_out.p_loo:.1f}")


def _with_groups_apart(frame: Any, cells: Any, formula: str) -> Any:
    """Groups such as 1.1 and 1.10 stay text, since as numbers they would be one."""
    from tunbridge.data.encoding import find_columns
    from tunbridge.regression.formula import parse

    names = tuple({name for varying in parse(formula).varying for name in varying.grouping})
    for place in set(find_columns(names, tuple(frame.columns))) - {None}:
        column = frame[name := frame.columns[place]]
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            labels = cells.labels(name)
            frame[name] = labels if labels.nunique() > column.nunique() else column
    return frame


def _with_levels(frame: Any, formula: str, levels: str) -> Any:
    import pandas as pd

    from tunbridge.data.encoding import find_name
    from tunbridge.data.matching import LevelIndex
    from tunbridge.regression.formula import parse

    response = parse(formula).response.strip("`")
    if (name := find_name(response, frame)) is None:
        raise InputError(f"--levels is for a response that is a column; there is no {response!r}.")
    labels = list(dict.fromkeys(map(str.strip, levels.split(","))))
    codes, values = pd.factorize(frame[name])
    places = [code - 1 for code in LevelIndex(labels).codes(values.tolist())]
    for value in (value for value, own in zip(values.tolist(), places, strict=True) if own < -1):
        raise InputError(f"--levels leaves out {value!r}.")
    frame[name] = pd.Categorical.from_codes(
        pd.Series([*places, -1]).to_numpy()[codes], labels, ordered=True
    )
    return frame
