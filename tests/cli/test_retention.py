import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge.cli import main

FIT = "retention c.csv --duration months --event"


@pytest.fixture
def customers(rng):
    plan = rng.choice(["<b>monthly", "yearly"], 800, p=[0.4, 0.6])
    times = rng.geometric(rng.beta(1.5, np.where(plan == "yearly", 30, 8)))
    status = np.where(times <= 24, "Gone", "Active")
    return pd.DataFrame({"plan": plan, "months": np.minimum(times, 24), "status": status})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, customers):
    monkeypatch.chdir(tmp_path)
    customers.to_csv("c.csv", index=False)

    def run(line, code=0):
        assert main(shlex.split(line)) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in line else printed

    return run


def test_fitting_reporting_and_predicting(run, customers):
    X, y = customers[["plan"]], (customers.months, customers.status == "Gone")
    expected = tb.BetaLogistic().fit(X, y)
    assert "cross-validation" in run(f"{FIT} Status=gone --save m.tb --report r.html").out
    page = Path("r.html").read_text()
    assert "plan[&lt;b&gt;monthly]" in page
    assert "By stated risk" in page

    found = run(f"{FIT} status=Gone --horizon 6 --json")
    assert_allclose(pd.DataFrame(found["coefficients"]).T, expected.summary())
    assert found["base_log_likelihood"] < found["log_likelihood"] < expected.score(X, y)
    printed = run("predict m.tb c.csv --horizon 6 --given months --keep plan")
    predicted = pd.read_csv(io.StringIO(printed.out))
    assert_allclose(predicted.risk, expected.risk(X, 6, customers.months))
    assert_allclose(predicted.periods, expected.lifetime(X, customers.months, horizon=6))


def test_an_events_value_is_found_as_a_number(run, customers):
    expected = run(f"{FIT} status=Gone --json")
    customers.assign(status=1.0 + (customers.status == "Gone")).to_csv("c.csv", index=False)
    assert run(f"{FIT} status=2 --json") == expected
    versions = customers.status.map({"Gone": "1.1", "Active": "1.10"})
    customers.assign(status=versions).to_csv("c.csv", index=False)
    assert run(f"{FIT} status=1.1 --json") == expected
    written = customers.status.map({"Gone": "1,00", "Active": "0,00"})
    customers.assign(status=written).to_csv("c.csv", sep=";", index=False)
    assert run(f"{FIT} status --json") == run(f"{FIT} status=1 --json") == expected


def test_a_cohort_table(run):
    Path("a.csv").write_text("year;alive\n0;1.000\n1;0.869\n2;0.743\n3;0.653\n4;0.593\n")
    found = run("retention a.csv --alive ALIVE --report r.html --json")
    assert found["alpha"] == pytest.approx(
        tb.BetaLogistic.from_cohort([1000, 869, 743, 653, 593]).alpha_
    )
    assert "Kaplan-Meier" in Path("r.html").read_text()


@pytest.mark.filterwarnings("default::tunbridge.FitWarning")
def test_a_rising_hazard_is_said_everywhere(run):
    Path("a.csv").write_text("alive\n1000\n990\n950\n850\n600\n")
    assert "hazard rises" in run("retention a.csv --alive alive --report r.html").err
    assert "hazard rises" in Path("r.html").read_text()
    assert "hazard rises" in run("retention a.csv --alive alive --json")["problems"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} status", "--event COLUMN=VALUE"),
        (f"{FIT} status=left", "is never 'left'"),
        (f"{FIT} months", "No other option"),
        ("retention c.csv --duration months", "--duration and --event"),
        ("retention c.csv --alive plan", "is not a number"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    [error] = run(line, 2).err.splitlines()
    assert message in error
