"""The edges and interventions that `tunbridge network learn` reads, and the edges it prints."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tunbridge.cli.columns import column_named
from tunbridge.cli.network_inputs import read_network
from tunbridge.cli.terminal import print_columns, print_json, print_table, printable
from tunbridge.data.cells import FileCells
from tunbridge.data.encoding import find_name
from tunbridge.data.files import read_cells, reading, text_of
from tunbridge.data.spelling import NO_VALUE
from tunbridge.networks.bayesian import BayesianNetwork
from tunbridge.networks.formats import is_network_file
from tunbridge.reporting.edges import CONFIDENCE, EdgeRow, edge_rows
from tunbridge.reporting.situation import Situation
from tunbridge.runtime.errors import DataNotice, InputError, suggestion, warn

Pair = tuple[Hashable, Hashable]
_UNNAMED = re.compile(r"(?i)(unnamed:? ?|column[ _]?)\d+|")
_HEADINGS = [("parent", "child"), ("source", "target"), ("from", "to"), ("cause", "effect")]


def edges_named(cells: FileCells, edges: Iterable[str], option: str) -> list[Pair]:
    pairs = []
    for edge in edges:
        ends = edge.split("->")
        if len(ends) != 2:
            raise InputError(
                f"{option} takes 'PARENT->CHILD', in quotes that keep > from the shell; "
                f"got {edge!r}."
            )
        pairs.append((ends[0], ends[1]))
    return _among_columns(cells, pairs, option)


def edges_in(file: Path, cells: FileCells) -> tuple[list[Pair], list[Pair]]:
    """From a network or a list, with those whose direction is not known."""
    if not (is_network_file(file) or file.suffix == ".tb"):
        return _edges_listed(file, cells), []
    net = read_network(file)
    if not isinstance(net, BayesianNetwork):
        raise InputError(f"--edges: the edges in {file} have no directions.")
    edges, undirected = net.edges_, net.cpdag_.undirected
    return _among_columns(cells, edges, "--edges"), _among_columns(cells, undirected, "--edges")


def _edges_listed(file: Path, cells: FileCells) -> list[Pair]:
    """From lines of PARENT->CHILD, or from a table."""
    if file.suffix.lower() not in (".xlsx", ".parquet"):
        with reading(file):
            lines = [line for line in text_of(file).splitlines() if line.strip()]
        if lines and "->" in lines[0]:
            return edges_named(cells, lines, "--edges")
    frame = read_cells(file).frame
    headings, columns = list(frame.columns), list(cells.frame.columns)
    named = ([find_name(word, headings) for word in words] for words in _HEADINGS)
    ends = next((pair for pair in named if None not in pair), None)
    if ends is None and len(headings) != 2:
        raise InputError(f"--edges: {file} needs two columns, or columns called parent and child.")
    pairs = list(frame[ends or headings].itertuples(index=False))
    if ends is None and any(find_name(str(name), columns) is not None for name in headings):
        pairs.insert(0, headings)  # there is no header
    return _among_columns(cells, pairs, "--edges")


def _among_columns(cells: FileCells, pairs: Iterable[Any], option: str) -> list[Pair]:
    def column(name: Any) -> Hashable:
        return column_named(cells, str(name).strip(), option)

    return [(column(parent), column(child)) for parent, child in pairs]


def interventions_in(cells: FileCells, column: Hashable, ignored: list[Hashable]) -> list[Any]:
    """For each row, the modelled columns that were set."""
    names, texts = list(cells.frame.columns), cells.frame[column].astype("string").fillna("")
    # Neither this column nor the row numbers that pandas writes are counted.
    numbered = [None, *(n for n in names if n != column and not _UNNAMED.fullmatch(str(n)))]
    meanings: dict[str, Hashable] = {}

    def set_by(word: str, text: str) -> Hashable | None:
        name = find_name(word, names)
        if name is None and re.fullmatch(r"\d{1,9}(\.0*)?", word) and float(word) < len(numbered):
            name = meanings[word] = numbered[int(float(word))]
        elif name is None and word.lower() not in {*NO_VALUE, "", "none"}:
            raise InputError(
                f"Column {column!r}, row {(texts == text).idxmax()}: {word!r} is not a column's "
                f"name or number; {suggestion(word, names)}"
            )
        if name == column:
            raise InputError(f"Column {column!r}, row {(texts == text).idxmax()} names itself.")
        return name

    found = {}
    for text in pd.unique(texts):
        words = re.split("[,;+|]", text) if find_name(text, names) is None else [text]
        each = (set_by(word.strip(), text) for word in words)
        found[text] = [name for name in each if name is not None and name not in ignored]
    if read_as := [f"{word} as {name}" for word, name in sorted(meanings.items()) if name]:
        warn(DataNotice(f"In {column!r}, numbers count the other columns: {', '.join(read_as)}."))
    return [found[text] for text in texts.tolist()]


def print_learned(
    situation: Situation, file: Path, n_rows: int, confidence: Any, as_json: bool
) -> None:
    net: Any = situation.network
    edges, lacking = edge_rows(situation, confidence)
    if as_json:
        about = {"rows": n_rows, "columns": net.columns_, "parameters": net.n_parameters_}
        fields = EdgeRow._fields[: 3 if confidence is None else None]
        about["edges"] = [dict(zip(fields, edge, strict=False)) for edge in edges]
        print_json(
            about | ({} if confidence is None else {"confidence": confidence.to_dict("records")})
        )
        return
    print(printable(f"{file.name}: {n_rows:,} rows, a {situation.extent}"))
    print_columns(net.columns_)
    for title, rows in (("Edges", edges), ("Not in the network, but in most resamples", lacking)):
        if rows:
            print(f"\n{title}")
            heading = [["", "", "", "strength", "direction"]] * (confidence is not None)
            lines = [[e.parent, "->" if e.directed else "--", e.child, *e.shares] for e in rows]
            print_table(heading + lines, n_left=3)
    if not all(edge.directed for edge in edges):
        print("\nThe data did not determine the direction of the edges marked --.")
        print("A saved model (--save) keeps that; a network file (--out) cannot.")
    if confidence is not None:
        print("\n" + CONFIDENCE.replace(" and direction", "\nand direction"))
