"""The files that a command writes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tunbridge as tb
from tunbridge.cli.terminal import say
from tunbridge.runtime.errors import InputError

PIPE = Path("-")
"""As `--out`, standard output."""


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path == PIPE:
            raise InputError("Only a table of predictions can go to standard output. Name a file.")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and writing it would destroy the other.")
        if path.name.lower().endswith((".parquet", ".pq", ".xlsx", ".xls", ".csv.gz")):
            raise InputError(f"Cannot write {path} in that format. Tables are written as .csv.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        taken.add(path.resolve())


def table_file(out: Path | None, keep: object = None, **printing: object) -> Path | None:
    """The file that `--out` names, if any. `printing` are options that need standard output."""
    if keep and not out:
        raise InputError("--keep copies columns into --out, so give --out too.")
    if out != PIPE:
        return out
    for name in (name for name, value in printing.items() if value):
        raise InputError(f"--out - fills standard output, so --{name} has no place.")
    return None


def save_model(model: Any, path: Path | None, noun: str = "model") -> None:
    if path:
        tb.save(model, path)
        say(f"Saved the {noun} to {path}")


def write_report(path: Path | None, write: Callable[[Path], object]) -> None:
    if path:
        write(path)
        say(f"Wrote the report to {path}")
