import io
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tunbridge.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    past = pd.DataFrame(
        {
            "run": np.arange(1, 25),
            "heat": rng.uniform(20, 80, 24).round(1),
            "base": rng.choice(["=a", "<b>"], 24),
        }
    )
    result = (90 - (past.heat - 60) ** 2 / 20 - 10 * (past.base == "<b>")).round(2).astype(object)
    past.assign(result=result.mask(past.run == 3, "Failed").mask(past.run == 24)).to_csv(
        "t.csv", index=False
    )

    def run(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return run


def test_it_proposes_near_the_optimum(run):
    printed = run("suggest t.csv --maximize result --count 3 --report r.html")
    found = pd.read_csv(io.StringIO(printed.out))
    assert list(found) == ["heat", "base"]
    assert abs(found.heat[0] - 60) < 3
    assert (found.base[0], len(found.drop_duplicates())) == ("'=a", 3)
    assert all(note in printed.err for note in ("'run'", "still running", "--range"))
    assert "1 failed" in (page := Path("r.html").read_text())
    assert "&lt;b&gt;" in page or "<b>" not in page


@pytest.mark.parametrize("n_runs", [3, 24])
def test_the_order_of_the_columns_does_not_matter(run, n_runs):
    past, found = pd.read_csv("t.csv")[["heat", "base", "result"]][:n_runs], []
    for frame in (past, past.iloc[:, ::-1]):
        frame.to_csv("s.csv", index=False)
        found.append(json.loads(run("suggest s.csv --maximize result --count 3 --json").out))
    assert found[0]["suggestions"] == found[1]["suggestions"]


def test_stored_decimals_are_numbers(run):
    pd.read_csv("t.csv", converters={"heat": Decimal}).to_parquet("t.parquet")
    found = (run(f"suggest t.{ending} --maximize result").out for ending in ("csv", "parquet"))
    assert len(set(found)) == 1


def test_given_ranges_and_choices_hold(run):
    Path("s.csv").write_text(Path("t.csv").read_text().replace(",", ";").replace(".", ","))
    options = "--minimize result --range heat=30:50:int --choice base==a,<b>,c --json"
    assert "whole number" in run(f"suggest t.csv {options}", 2).err
    found = [
        json.loads(run(f"suggest {f} {options.replace(':int', '')}").out)
        for f in ("t.csv", "s.csv")
    ]
    assert found[0] == found[1]
    assert 30 <= found[0]["suggestions"][0]["heat"] <= 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "one of --minimize"),
        ("--minimize base", "'base', row 1"),
        ("--minimize result --range heat=3", "LOW:HIGH"),
    ],
)
def test_bad_options_are_named(options, message, run):
    assert message in run(f"suggest t.csv {options}", 2).err


def test_a_sheet_as_people_keep_it(run):
    rows = "Run,salt,base,step,y|1,10%,a,0.10,31|2,20%,A,1,52|4,30%,b,0.1,64|"
    rows += "5,50%,B ,1.0,50|6,40%,a,1,58"
    Path("s.csv").write_text(rows.replace("|", "\n"))
    found = json.loads(run("suggest s.csv --maximize y --choice step=0.1,1 --json").out)
    assert found["best"]["params"] == {"salt": 30, "base": "b", "step": "0.1"}
    assert found["space"]["base"] == "Choice(values=('a', 'b'))"
    assert "they span 10 to 50" in run("suggest s.csv --maximize y --range salt=0:1").err
    Path("s.csv").write_text(rows.replace("|", "\n").replace("40%,a", "40%,a."))
    assert "near-identical labels" in run("suggest s.csv --maximize y").err
    for old, new, message in [("40%", "40 g", "row 5: '40 g'"), ("58", "#DIV/0!", "Write failed")]:
        Path("s.csv").write_text(rows.replace("|", "\n").replace(old, new))
        assert message in run("suggest s.csv --maximize y", 2).err


def test_an_output_is_not_named_for_a_format_that_it_lacks(run):
    assert "written as .csv" in run("cluster t.csv --out clusters.xlsx", 2).err


@pytest.mark.parametrize(
    ("cell", "message"), [({"a": 1}, "'x' holds lists"), (np.inf, "'x', row 2: a setting must")]
)
def test_what_json_holds_that_is_no_setting(cell, message, run):
    Path("t.json").write_text(json.dumps([{"x": 1.5, "y": 1}, {"x": cell, "y": 2}]))
    assert message in run("suggest t.json --maximize y", 2).err
