"""Each command in a new process, imports included."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sweep.calls import Call
from sweep.inputs import FORMULA, shops, texts

_PROGRAM = """import tunbridge as tb
def model(x1, y):
    tb.observe("y", tb.dist.StudentT(4, tb.sample("b", tb.dist.Normal()) * x1, 1), y)
"""
COMMANDS = {
    "classify": "classify t.csv --target kind --ignore y,shop,months,left --save c.tb",
    "predict, classifier": "predict c.tb t.csv --out out.csv",
    "cluster": "cluster t.csv --ignore kind,y,shop,months,left --save g.tb",
    "predict, clusters": "predict g.tb t.csv --out out.csv",
    "hmm": "hmm t.csv --states 4 --ignore kind,y,shop,months,left --save h.tb",
    "predict, hmm": "predict h.tb t.csv --out out.csv",
    "network learn": "network learn t.csv --ignore day,shop --save n.tb",
    "predict, network": "predict n.tb t.csv --target kind --out out.csv",
    "network query": "network query n.tb --evidence kind=a",
    "network learn, labels": "network learn labels.csv --save d.tb",
    "network convert": "network convert d.tb d.bif",
    "regress": f"regress t.csv {FORMULA.replace(' ', '')} --save r.tb",
    "predict, regression": "predict r.tb t.csv --out out.csv",
    "retention": "retention t.csv --duration months --event left --ignore y,shop --save b.tb",
    "predict, retention": "predict b.tb t.csv --horizon 12 --out out.csv",
    "topics": "topics d.txt --out out.csv --report out.html --save l.tb",
    "predict, topics": "predict l.tb d.txt --out out.csv",
    "infer": "infer m.py --data t.csv",
    "suggest": "suggest runs.csv --maximize y --count 4",
    "demo": "demo",
}


def _calls(n: int) -> Iterator[Call]:
    with tempfile.TemporaryDirectory() as folder:
        frame = shops(n)
        frame.to_csv(Path(folder, "t.csv"), index=False)
        frame[["x0", "x1", "town", "y"]][::250].to_csv(Path(folder, "runs.csv"), index=False)
        labels = frame.filter(like="x").round().clip(-2, 2).map("level {:+.0f}".format)
        labels.to_csv(Path(folder, "labels.csv"), index=False)
        Path(folder, "d.txt").write_text("\n".join(texts(n)))
        Path(folder, "m.py").write_text(_PROGRAM)
        for name, line in COMMANDS.items():
            words = [sys.executable, "-m", "tunbridge", *line.split()]
            yield (
                name,
                "file",
                partial(subprocess.run, words, cwd=folder, check=True, capture_output=True),
            )


SUBJECTS = {"commands": (10_000, _calls)}
