"""Writing to the terminal, and checking where results will go."""

import json
import math
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from tunbridge.reporting.grid import Grid

_MOST_NAMES = 40


def printable(value: object) -> str:
    """One line, in which a file's text cannot move the cursor or change colours."""
    return "".join(c if c.isprintable() else " " for c in str(value))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(_finite(result), default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(rows: Sequence[Sequence[object]], n_left: int = 1) -> None:
    """Aligned columns: the first `n_left` to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        pieces = [
            c + gap if j < n_left else gap + c
            for j, (c, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        print("  " + "  ".join(pieces).rstrip())


def print_grid(grid: Grid) -> None:
    print(f"\n{printable(grid.title)}")
    print_table([grid.headings, *grid.rows], grid.n_labels)


def print_columns(kinds: dict[Any, str]) -> None:
    print("\nColumns")
    for kind in dict.fromkeys(kinds.values()):
        names = [printable(name) for name, own in kinds.items() if own == kind]
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        text = f"  {kind:<13}{', '.join(names[:_MOST_NAMES])}{more}"
        print(textwrap.fill(text, 100, subsequent_indent=" " * 15, break_on_hyphens=False))
