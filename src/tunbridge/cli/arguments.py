"""The arguments of a program, from a JSON object or a table."""

import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tunbridge.runtime.errors import InputError, quoted, suggestion


def arguments_for(
    program: Callable[..., Any],
    file: Path | None,
    ignore: Sequence[str],
    sheet: str | None,
    decimal: str | None,
) -> dict[str, Any]:
    """Fields go to the parameters of their names, in any letter case. `data` takes them all."""
    whole, fields = _read(file, sheet, decimal) if file else ({}, {})
    for name in (name.strip() for names in ignore for name in names.split(",")):
        if fields.pop(name, None) is None:
            raise InputError(f"--ignore names {name!r}, no field: {suggestion(name, list(fields))}")
    found: dict[str, Any] = {}
    parameters = inspect.signature(program).parameters
    for name, parameter in parameters.items():
        alike = [key for key in fields if _plain(key) == _plain(name) and key not in parameters]
        if parameter.kind is parameter.VAR_KEYWORD:
            found = fields | found
        elif name in fields or len(alike) == 1:
            found[name] = fields[name if name in fields else alike[0]]
        elif name == "data" and file:
            found[name] = fields if isinstance(whole, dict) else whole[list(fields)]
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            _require_default(
                parameter, file, [key for key in fields if key not in parameters], ignore
            )
    return found


def stray_in(arguments: dict[str, Any]) -> str | None:
    """A word among a column's numbers. It may be a label, so it matters only if a program fails."""
    from tunbridge.data.kinds import holds_written_numbers
    from tunbridge.data.numbers import numbers_of
    from tunbridge.data.source import read

    for column in (own for own in arguments.values() if hasattr(own, "to_frame")):
        frame = column.to_frame().set_axis(range(1, len(column) + 1))
        try:
            if holds_written_numbers(read(frame).cells(0)):
                numbers_of(frame)
        except InputError as error:
            return str(error).partition(". Correct")[0]
    return None


def _require_default(
    parameter: inspect.Parameter, file: Path | None, unused: list[str], ignore: Sequence[str]
) -> None:
    name = parameter.name
    if parameter.default is parameter.empty:
        if file is None:
            raise InputError(f"The program takes {name!r}: give its data with --data FILE.")
        others = f": {suggestion(name, unused)}" if unused else "."
        raise InputError(f"The program takes {name!r}, which {file} does not have{others}")
    # Left at None, an observed variable would give the prior in place of the posterior.
    if parameter.default is None and unused and not ignore:
        raise InputError(
            f"The program takes {name!r}, which {file} does not have, and leaves {quoted(unused)} "
            "unused. Rename one, or set them aside with --ignore."
        )


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _read(file: Path, sheet: str | None, decimal: str | None) -> tuple[Any, dict[str, Any]]:
    if file.suffix.lower() != ".json":
        from tunbridge.data.files import read_table

        table = read_table(file, sheet, decimal)
        return table, {str(name): table[name] for name in table}
    try:
        fields = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError(f'{file} must hold an object of named fields, such as {{"y": [1, 2]}}.')
    return fields, {name: _array(value) for name, value in fields.items()}


def _array(value: Any) -> Any:
    """Numbers as an array, with NaN for null. Anything else stays as it is."""
    if not isinstance(value, list):
        return value
    try:
        array = np.array(value)
        return array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError):  # rows of several lengths, or records
        return [_array(item) for item in value]
