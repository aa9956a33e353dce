import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tunbridge.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, mixed):
    monkeypatch.chdir(tmp_path)
    X, y = mixed
    X.assign(colour=X.colour.replace("red", "<script>"), answer=y).to_csv("t.csv", index=False)

    def run(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return run


def test_cluster_then_predict(run):
    options = "--ignore answer --kind income=lognormal --keep answer --out c.csv"
    printed = run(f"cluster t.csv {options} --save m.tb --report r.html").out
    assert "240 rows, 2 clusters" in printed
    assert "happy" in printed
    found, page = pd.read_csv("c.csv"), Path("r.html").read_text()
    assert adjusted_rand_score(found.answer, found.prediction) > 0.9
    assert "Rows by cluster" in page
    assert "<script>" not in page
    assert run("predict m.tb t.csv --keep answer").out == Path("c.csv").read_text()
    assert run(f"cluster t.csv {options.replace('c.csv', '-')}").out == Path("c.csv").read_text()
    assert "--json has no place" in run("cluster t.csv --out - --json", 2).err
    assert "Name a file" in run("cluster t.csv --save -", 2).err
    assert not Path("-").exists()


@pytest.mark.parametrize(
    "columns", [["height"], ["height", "visits"], ["colour", "member"], ["note"], ["joined"]]
)
def test_any_columns_have_a_report(columns, run, mixed):
    mixed[0][columns].to_csv("few.csv", index=False)
    found = json.loads(run("cluster few.csv --clusters 2 --report r.html --json").out)
    assert found["n_clusters"] == len(found["weights"]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clusters 500", "--clusters is 500, but the number of rows is 240"),
        ("--clusters 0", "--clusters must be"),
        ("--keep answer", "give --out too"),
        ("--ignore height,income,visits,member,colour,joined,note,answer", "No column is left"),
    ],
)
def test_bad_options_are_named(options, message, run):
    assert message in run(f"cluster t.csv {options}", 2).err


def test_predict_flags_rows_unlike_every_class(run, mixed):
    run("classify t.csv --target answer --save m.tb")
    rows = pd.read_csv("t.csv")
    rows.assign(height=np.where(rows.index < 20, 500, rows.height)).to_csv("new.csv", index=False)
    printed = run("predict m.tb new.csv")
    flags = pd.read_csv(io.StringIO(printed.out)).outlier
    assert flags[:20].all()
    assert flags[20:].mean() < 0.03
    assert "flagged as outliers" in printed.err
    assert sum(json.loads(run("predict m.tb t.csv --alpha 0.5 --json").out)["outliers"]) > 80
    assert "--alpha=0.001 needs at least 999" in run("predict m.tb t.csv --alpha 0.001", 2).err
