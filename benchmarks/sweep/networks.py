"""Networks: learned from rows, and large ones that are written out."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tunbridge as tb
from sweep.calls import Call, files, methods, plots
from sweep.inputs import forms_and_targets

_STATES = ["low", "mid", "high"]
_WITH_ROWS = "fit partial_fit edge_confidence predict score score_samples"


def _learned_calls(n: int) -> Iterator[Call]:
    for form, X in forms_and_targets(n)[0].items():
        net, target = tb.BayesianNetwork(), 0 if form == "array" else "x0"
        for call in methods(net, form, {"X": X, "target": target, "n_resamples": 10}):
            if call[0] in _WITH_ROWS.split():
                yield call


def _band(n: int) -> tb.BayesianNetwork:
    """Each node has two of the six before it as parents."""
    net, rng = tb.BayesianNetwork(), np.random.default_rng(n)
    for k in range(n):
        parents = [f"v{j}" for j in rng.permutation(np.arange(max(k - 6, 0), k))[:2]]
        net.add(f"v{k}", _STATES, parents, rng.dirichlet([2] * 3, [3] * len(parents)))
    return net


def _field(names: list[str]) -> tb.MarkovNetwork:
    field = tb.MarkovNetwork(dict.fromkeys(names, _STATES))
    for k, name in enumerate(names):
        for other in names[k + 1 : k + 3]:
            field.add([name, other], 1 + np.eye(3))
    return field


def _written_calls(n: int) -> Iterator[Call]:
    yield "add", "directed", partial(_band, n)
    net, names = _band(n), [f"v{k}" for k in range(n)]
    field = _field(names)
    yield "add", "undirected", partial(_field, names)
    rows, evidence = net.sample(1000), dict.fromkeys(names[5::10], "low")
    given = {"X": rows.drop(columns=names[3::10]), "evidence": evidence, "given": list(evidence)}
    given |= {"name": "v7", "target": "v7", "a": "v1", "b": names[-1], "outcome": names[-1]}
    own = dict.fromkeys(["add", "read", "write", "fit", "partial_fit", "adapt", "edge_confidence"])
    own |= {"query": {"variables": ["v1", names[-1]]}, "sample": {"n": 1000}}
    own |= {"identify": {"do": names[n // 2], "latent": names[3::10], "given": None}}
    own |= {"adjustment_sets": {"do": names[n // 2]}}
    for form, model in {"undirected": field, "directed": net}.items():
        yield from methods(model, form, given, **own)
        for method in ("gibbs", "loopy", *["likelihood_weighting"] * (model is net)):
            yield f"marginals, {method}", form, partial(model.marginals, evidence, method=method)
        yield from files(model, form)
        yield from plots("network", form, model)
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("bif", "xmlbif", "net", "xdsl", "uai"):
            yield f"write {ending}", form, partial(net.write, path := Path(folder, f"n.{ending}"))
            yield f"read {ending}", form, partial(tb.BayesianNetwork.read, path)


SUBJECTS = {
    "BayesianNetwork, by rows": (20_000, _learned_calls),
    "networks, by nodes": (50, _written_calls),
}
