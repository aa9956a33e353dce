import json
from pathlib import Path

import pytest

import tunbridge as tb
from tunbridge.cli import main

SCHOOLS = str(Path(__file__).parents[2] / "examples" / "eight_schools.py")
DATA = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.json").write_text(json.dumps(DATA))
    rows = (f"{y};{sigma}" for y, sigma in zip(DATA["y"], DATA["sigma"], strict=True))
    Path("data.csv").write_text("\n".join(["Eight schools", "", "Y;Sigma", *rows]))


def test_json_and_a_table_give_the_same_posterior(capsys):
    results = []
    for file in ("data.json", "data.csv"):
        assert main(["infer", SCHOOLS, "--data", file, "--json"]) == 0
        results.append(json.loads(capsys.readouterr().out)["summary"])
    assert results[0] == results[1]
    assert abs(results[0]["mu"]["mean"] - 4.39682) < 4.5 * results[0]["mu"]["mcse_mean"]


def test_the_decimal_mark_can_be_given(capsys):
    Path("data.csv").write_text("y;sigma\n1.500;1\n2.500;1\n")
    arguments = ["infer", SCHOOLS, "--data", "data.csv", "--json"]
    assert main(arguments) == 2
    assert "--decimal" in capsys.readouterr().err
    assert main([*arguments, "--decimal", "."]) == 0
    assert abs(json.loads(capsys.readouterr().out)["summary"]["mu"]["mean"] - 2) < 1


def test_it_prints_saves_and_reports(capsys):
    options = ["--save", "post.tb", "--report", "post.html", "--option", "warmup=200"]
    assert main(["infer", SCHOOLS, "--data", "data.json", *options]) == 0
    output = capsys.readouterr().out
    assert "theta[7]" in output
    assert "no problem" in output
    assert tb.load("post.tb")["tau"].shape == (4, 1000)
    assert "theta[7]" in Path("post.html").read_text()


@pytest.mark.parametrize(
    ("code", "data", "message"),
    [
        ("def model(:", {}, "line 1: SyntaxError"),
        ("def model():\n    return 1 / 0", {}, "line 2: ZeroDivisionError"),
        ("def a(): ...\ndef b(): ...", {}, "--function"),
        ("def model(sigma): ...", {"sigmas": [1]}, "did you mean 'sigmas'"),
        ("def model(y=None): ...", {"outcome": [1]}, "'outcome' unused"),
        ("def model(y): ...", [1, 2], "must hold an object"),
    ],
)
def test_bad_input_gets_one_line(code, data, message, capsys):
    Path("model.py").write_text(code)
    Path("data.json").write_text(json.dumps(data))
    assert main(["infer", "model.py", "--data", "data.json"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_word_among_a_predictor_is_named(capsys):
    Path("data.csv").write_text(Path("data.csv").read_text().replace(";16", ";about 16"))
    assert main(["infer", SCHOOLS, "--data", "data.csv"]) == 2
    assert "'Sigma', row 3: 'about 16' is not a number" in capsys.readouterr().err
