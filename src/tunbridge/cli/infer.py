"""`tunbridge infer`."""

import contextlib
import inspect
import json as json_format
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tunbridge as tb
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import print_json, print_table
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn

if TYPE_CHECKING:
    from tunbridge.posterior.posterior import Posterior


def infer(
    file: Path,
    /,
    *,
    data: Path | None = None,
    function: str | None = None,
    method: str = "nuts",
    chains: int = 4,
    draws: int = 1000,
    option: list[str] | None = None,
    device: str | None = None,
    ignore: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Run a probabilistic program on data, and summarise its posterior.

    Parameters
    ----------
    file
        A Python file that defines the program. It is run, so use only files that you trust.
    data
        A JSON object or a table. Its fields or columns go to the parameters of the same names.
    function
        The program's name. The default is `model`, or the file's only function.
    method
        nuts, hmc, vi, pathfinder, laplace, map, smc, importance, mh or enumerate.
    chains
        The number of chains.
    draws
        The number of draws in each chain.
    option
        NAME=VALUE, for an option of the method, such as warmup=1000. It may be repeated.
    device
        cpu or gpu.
    ignore
        A field or column to withhold from the program. Repeat the option, or use commas.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the table does not show it.
    save
        Where to save the posterior.
    report
        Where to write an HTML report.
    seed
        Seeds the sampler. Results are repeatable without it.
    scheduler
        The address of a Dask scheduler, on whose workers the chains of nuts or hmc run.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.arguments import arguments_for, stray_in
    from tunbridge.cli.tables import connected

    check_outputs([save, report], [file, data])
    settings: dict[str, Any] = {
        "method": method,
        "chains": chains,
        "draws": draws,
        "device": device,
    }
    settings |= {"random_state": seed} | options_named(option or [])
    arguments: dict[str, Any] = {}
    try:
        # The program may print.
        with connected(scheduler) as client, contextlib.redirect_stdout(sys.stderr):
            settings |= {"executor": client.get_executor()} if client else {}
            program = _program(file, function)
            arguments = arguments_for(program, data, ignore or [], sheet, decimal)
            posterior = tb.infer(program, kwargs=arguments, **settings)
    except Exception as error:
        cause = error if isinstance(error, InputError) else _blamed_on(file, error)
        if stray := stray_in(arguments):
            cause = InputError(f"{stray}. That may be why the program failed: {cause}")
        raise cause from None
    if not posterior.observed:
        warn(
            DataNotice("No data reached tb.observe, so only priors and factors shape this result.")
        )
    save_model(posterior, save, "posterior")
    write_report(
        report, lambda path: tb.report(posterior, path, title=f"The posterior of {file.name}")
    )
    (_print_json if json else print_posterior)(posterior)


def options_named(settings: list[str]) -> dict[str, Any]:
    return dict(map(_option, settings))


def _option(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    if not equals or name in ("args", "kwargs", "program"):
        raise InputError(
            f"--option takes NAME=VALUE, for an option of the method; got {setting!r}."
        )
    try:
        return name.replace("-", "_"), json_format.loads(text.lower() if text.isalpha() else text)
    except ValueError:
        return name.replace("-", "_"), text


def _program(file: Path, name: str | None) -> Callable[..., Any]:
    if not file.is_file():
        raise InputError(f"Cannot read {file}: there is no such file.")
    names = runpy.run_path(str(file), run_name=file.stem)
    own = [
        key
        for key, value in names.items()
        if inspect.isfunction(value) and value.__module__ == file.stem and key[0] != "_"
    ]
    chosen = name or ("model" if "model" in names or len(own) != 1 else own[0])
    if not callable(names.get(chosen)):
        if not own:
            raise InputError(f"{file} defines no function.")
        if name:
            raise InputError(f"{file} has no function {name!r}: {suggestion(name, own)}")
        raise InputError(f"{file} defines {quoted(own)}. Choose the program with --function.")
    return names[chosen]


def _blamed_on(file: Path, error: Exception) -> Exception:
    """One line for a fault in the user's file. Any other fault is ours, and keeps its traceback."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    if isinstance(error, SyntaxError):
        return InputError(f"{file}, line {error.lineno}: SyntaxError: {error.msg}.")
    if not lines:
        return error
    return InputError(f"{file}, line {lines[-1]}: {type(error).__name__}: {error}")


def _print_json(posterior: "Posterior") -> None:
    about = {
        "method": posterior.method,
        "chains": posterior.n_chains,
        "draws": posterior.n_draws,
        "summary": posterior.summary().to_dict("index"),
        "log_evidence": posterior.log_evidence,
        "diagnostics": posterior.diagnostics,
        "timings": posterior.timings,
    }
    print_json(about)


def print_posterior(posterior: "Posterior") -> None:
    from tunbridge.reporting.summary_table import summary_table

    seconds = ", ".join(f"{name} {value:.2f} s" for name, value in posterior.timings.items())
    print(f"{posterior.method}: {posterior.n_chains} x {posterior.n_draws:,} draws ({seconds})\n")
    table = summary_table(posterior)
    rows = ([label, *(cell.text for cell in cells)] for label, cells in table["rows"].items())
    print_table([["", *table["headings"]], *rows])
    if table["omissions"]:
        print(f"  {table['omissions']} --json prints them all.")
    if posterior.log_evidence is not None:
        print(f"\nLog evidence: {posterior.log_evidence:.3f}")
    problems = posterior.diagnostics["problems"]
    verdict = "Doubt this fit: see the note below." if problems else "The checks found no problem."
    print(f"\n{verdict}")
