"""`tunbridge network`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import tunbridge as tb
from tunbridge.cli.options import reworded
from tunbridge.cli.outputs import check_outputs, save_model, write_report
from tunbridge.cli.terminal import say
from tunbridge.runtime.errors import InputError

Method = Literal["exact", "likelihood_weighting", "gibbs", "loopy"]
AS_OPTIONS = {
    r"\bmethod='(\w+)'": r"--method \1",
    r"(?:(?<=weighting, )|(?<=gibbs or )|(?<=' or ))'(gibbs|loopy)'": r"\1",
    r"\bn_draws\b": "--draws",
    r"\bmemory_limit\b": "--memory-limit",
    r"\brandom_state\b": "--seed",
    r"\bmax_parents\b": "--max-parents",
    r'\bsearch="(\w+)"': r"--search \1",
    r"^(search|target) (?=must|is)": r"--\1 ",
    r"\bneeds target\b": "needs --target",
    r"Fit with required=\[\('?(.*?)'?, '?(.*?)'?\)\]": r"Learn with --require '\1->\2'",
    r"takes no do\b": "takes no --do",
    r"with columns=": "with --kind",
    r" Declare a hidden node with states=.*| Raise max_iter\.": "",
    r"\btb\.save\b": "--save",
    r"^X has": "The file has",
    r"\bof X\b": "of the file",
}


def query(
    file: Path,
    /,
    *,
    evidence: Annotated[list[str] | None, Parameter(alias="-e")] = None,
    evidence_file: Path | None = None,
    do: list[str] | None = None,
    target: list[str] | None = None,
    joint: bool = False,
    most_probable: bool = False,
    method: Method = "exact",
    draws: int = 20_000,
    memory_limit: float | None = None,
    report: Path | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Print a network's probabilities, given what was seen and what was set.

    Parameters
    ----------
    file
        A BIF, XMLBIF, NET, XDSL or UAI file (plain or gzipped), or a saved network.
    evidence
        NAME=STATE, or NAME=NUMBER for a continuous node. Repeat the option for each.
    evidence_file
        A UAI evidence file.
    do
        NAME=STATE, set from outside, which cuts the edges into the node. Repeat it for each.
    target
        A variable to ask about. Repeat the option, or list several with commas. The default is all.
    joint
        Print the joint distribution of the targets.
    most_probable
        Print the states of the targets that are most probable together.
    method
        How to find marginals. All but exact are approximate.
    draws
        How many draws the sampling methods take.
    memory_limit
        The most memory that exact inference may take, in GiB. The default is 3.
    report
        Where to write an HTML report.
    seed
        Seeds the draws.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.network_answers import Answer, joint_answer, marginal_answer, modal_answer
    from tunbridge.cli.network_inputs import assigned, read_network, variables_named
    from tunbridge.networks.formats import read_evidence
    from tunbridge.reporting.situation import Situation
    from tunbridge.runtime.settings import non_negative, whole_number

    if joint and most_probable:
        raise InputError("Give --joint or --most-probable, but not both.")
    if method != "exact" and (joint or most_probable):
        raise InputError("--method is for marginals; --joint and --most-probable are always exact.")
    whole_number("--draws", draws)
    check_outputs([report], [file, evidence_file])
    with reworded(AS_OPTIONS):
        net = read_network(file)
        if memory_limit is not None:
            net.set_params(memory_limit=non_negative("--memory-limit", memory_limit) * 2**30)
        filed = read_evidence(evidence_file, net.states_) if evidence_file else {}
        seen = assigned(net, evidence or [], "--evidence", filed)
        situation = Situation.of(net, seen, assigned(net, do or [], "--do", {}))
        targets = variables_named(net, target or [], "--target")
        answer: Answer
        if joint or most_probable:
            answer = (joint_answer if joint else modal_answer)(situation, targets)
        else:
            answer = marginal_answer(situation, targets, method, draws, seed)
        _report(report, situation, answer.findings, f"The network {file.name}")
        answer.print_json() if json else answer.print_text(file)


def _report(file: Path | None, situation: Any, findings: Any, title: str) -> None:
    from tunbridge.reporting.page import write_network_report

    write_report(file, lambda path: write_network_report(situation, path, findings, title))


def learn(
    table: Path,
    /,
    *,
    search: str = "auto",
    edge: list[str] | None = None,
    edges: Path | None = None,
    require: list[str] | None = None,
    forbid: list[str] | None = None,
    max_parents: int | None = None,
    target: str | None = None,
    interventions: str | None = None,
    bootstrap: int | None = None,
    ignore: list[str] | None = None,
    kind: list[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    out: Path | None = None,
    save: Path | None = None,
    report: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Learn a Bayesian network from a table, and print its edges.

    Parameters
    ----------
    table
        CSV, TSV or JSON Lines (plain or gzipped), Parquet or xlsx.
    search
        How to learn the edges: auto, order, tabu, pc, chow-liu, tan or exact.
    edge
        'PARENT->CHILD', in quotes. Repeat it to give the graph, and learn only the tables.
    edges
        The graph as a file: a table of parents and children, lines like --edge, or a network.
    require
        'PARENT->CHILD', an edge that the graph must have. Repeat it for each.
    forbid
        'PARENT->CHILD', an edge that the graph must not have. Repeat it for each.
    max_parents
        The most parents that a node may have.
    target
        The column of classes, for a tree-augmented naive Bayes network.
    interventions
        The column that says what was set in each row: names, or a column's number from 1.
        Blank or 0 is nothing.
    bootstrap
        How many resamples to learn from, for each edge's confidence.
    ignore
        A column to leave out. Repeat the option, or list several with commas.
    kind
        COLUMN=KIND, to set a column's kind: categorical or gaussian.
    sheet
        The sheet of an xlsx file. The default is the largest.
    decimal
        The decimal mark, where the file does not show it.
    out
        Where to write a network file: .bif, .xml, .net, .xdsl or .uai, and maybe .gz.
    save
        Where to save the model, for `tunbridge network query` and `tunbridge predict`.
    report
        Where to write an HTML report.
    seed
        Seeds the search. Results are repeatable without it.
    json
        Print the results as JSON.
    """
    from tunbridge.cli.columns import column_named, kinds_named, typed_as
    from tunbridge.cli.network_edges import edges_in, edges_named, interventions_in, print_learned
    from tunbridge.cli.network_inputs import require_network_ending
    from tunbridge.data.files import read_cells
    from tunbridge.reporting.situation import Situation
    from tunbridge.runtime.settings import whole_number

    whole_number("--bootstrap", 1 if bootstrap is None else bootstrap)
    if (edge or edges) and (
        search != "auto" or require or forbid or target or bootstrap or max_parents is not None
    ):
        raise InputError(
            "--edge and --edges give the whole graph, so the search's options have no place. "
            "To give a part of it, use --require."
        )
    require_network_ending(out, "--out")
    check_outputs([out, save, report], [table, edges])
    cells = read_cells(table, sheet)
    kinds = kinds_named(cells, kind or [], ignore or [])
    setter = (
        None if interventions is None else column_named(cells, interventions, "--interventions")
    )
    kinds |= {} if setter is None else {setter: "ignore"}
    ignored = [name for name, chosen in kinds.items() if chosen.lower() == "ignore"]
    frame = typed_as(kinds, cells, decimal).drop(columns=ignored)
    given, undirected = edges_in(edges, cells) if edges else ([], [])
    given += edges_named(cells, edge or [], "--edge")
    net = tb.BayesianNetwork(
        given if edge or edges else None,
        undirected=undirected or None,
        columns={name: chosen for name, chosen in kinds.items() if name in frame} or None,
        search=search,
        required=edges_named(cells, require or [], "--require") or None,
        forbidden=edges_named(cells, forbid or [], "--forbid") or None,
        max_parents=max_parents,
        target=None if target is None else column_named(cells, target, "--target"),
        random_state=seed,
    )
    were_set = None if setter is None else interventions_in(cells, setter, ignored)
    with reworded(AS_OPTIONS):
        net.fit(frame, were_set)
        if out:  # first, since a format may refuse the network
            net.write(out)
            say(f"Wrote the network to {out}")
        confidence = net.edge_confidence(frame, bootstrap, were_set) if bootstrap else None
        situation = Situation.of(net)
        save_model(net, save)
        if report:
            from tunbridge.reporting.network_page import Findings

            findings = Findings(confidence=confidence, remarks=[f"Rows: {len(frame):,}."])
            _report(report, situation, findings, f"A network for {table.name}")
        print_learned(situation, table, len(frame), confidence, json)


def convert(source: Path, out: Path, /, *, json: bool = False) -> None:
    """Write a network in another format.

    Parameters
    ----------
    source
        A network file, or a saved network.
    out
        Its ending names the format: .bif, .xml, .net, .xdsl or .uai, and maybe .gz; or .tb.
    json
        Print what was written as JSON.
    """
    from tunbridge.cli.network_inputs import read_network, require_network_ending
    from tunbridge.cli.terminal import print_json
    from tunbridge.reporting.situation import Situation

    saving = out.suffix.lower() == ".tb"
    require_network_ending(None if saving else out, "OUT")
    check_outputs([out], [source])
    with reworded(AS_OPTIONS | {r"\btb\.save\b": "A .tb file"}):
        net = read_network(source)
        tb.save(net, out) if saving else net.write(out)
    say(f"Wrote a {Situation.of(net).extent} to {out}")
    if json:
        print_json({"file": out, "nodes": len(net.variables_), "edges": len(net.edges_)})
