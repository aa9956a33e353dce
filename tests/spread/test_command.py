"""A file in chunks gives the result of the file read whole."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tunbridge as tb
from tunbridge.cli import main


@pytest.fixture
def frame(rng):
    y = pd.Series(rng.choice(["Adelie", "Gentoo"], 1200)).sort_values(ignore_index=True)
    note = rng.choice(['said "hi"', "two\nlines", "plain"], 1200)
    size = rng.normal(y.eq("Adelie") * 2).round(2)
    return pd.DataFrame({"size": size, "mass": rng.normal(size).round(2), "note": note, "kind": y})


def written(frame, file):
    if file.suffix == ".csv":
        untidy = frame.assign(
            kind=frame.kind.mask(frame.index % 50 == 7, " " + frame.kind.str.lower())
        )
        file.write_text("Birds\n\n" + untidy.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")
    elif file.suffix == ".gz":
        file.write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    elif file.suffix == ".jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        frame.to_parquet(file, row_group_size=250)
    return file


@pytest.fixture
def in_chunks(monkeypatch):
    def start():
        monkeypatch.setattr("tunbridge.data.chunks.LARGE_BYTES", 1000)
        monkeypatch.setattr("tunbridge.data.chunks.CHUNK_BYTES", 8000)

    return start


def run(capsys, *arguments):
    assert main([str(argument) for argument in arguments]) == 0, capsys.readouterr().err
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet"])
def test_a_large_file_is_streamed(name, frame, tmp_path, capsys, in_chunks):
    file, results = written(frame, tmp_path / name), []
    for model in (tmp_path / "whole.tb", tmp_path / "streamed.tb"):
        printed = run(capsys, "classify", file, "--target", "kind", "--save", model, "--json")
        predicted = run(capsys, "predict", tmp_path / "whole.tb", file, "--keep", "note")
        results.append((json.loads(printed)["confusion"], predicted, tb.load(model)))
        in_chunks()
    assert results[0][:2] == results[1][:2]
    assert_allclose(*(own[2].predict_proba(frame) for own in results), atol=1e-9)


def test_on_a_scheduler(frame, tmp_path, capsys, client, in_chunks):
    file, address = written(frame, tmp_path / "t.csv"), client.scheduler.address
    options = "cluster", file, "--clusters", 2, "--ignore", "kind", "--out"
    run(capsys, *options, tmp_path / "here.csv")
    in_chunks()
    run(capsys, *options, tmp_path / "there.csv", "--scheduler", address)
    assert_allclose(
        *(pd.read_csv(tmp_path / name) for name in ("here.csv", "there.csv")), atol=1e-9
    )


def test_a_folder_of_parquet_files_and_a_sample_that_lacks_a_class(
    frame, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("tunbridge.cli.tables._SAMPLE_ROWS", 200)
    frame.loc[5, "kind"] = "Chinstrap"
    frame.to_parquet(tmp_path / "set", partition_cols=["note"])
    options = (
        "--target",
        "kind",
        "--json",
        "--save",
        tmp_path / "m.tb",
        "--report",
        tmp_path / "r.html",
    )
    result = json.loads(run(capsys, "classify", tmp_path / "set", *options))
    assert (result["rows"], len(result["classes"])) == (1200, 3)
    assert set(tb.load(tmp_path / "m.tb").levels_["note"]) == {'said "hi"', "two\nlines", "plain"}


@pytest.mark.parametrize(
    ("row", "message"), [("1,2,3,4,5", "line 1002 has 5"), ("oops,1,a,Adelie", "row 1001: 'oops'")]
)
def test_a_fault_deep_in_the_file_is_placed(
    row, message, frame, tmp_path, capsys, in_chunks, monkeypatch
):
    monkeypatch.setattr("tunbridge.cli.tables._SAMPLE_ROWS", 200)
    lines = frame.assign(note="a").to_csv(index=False).splitlines()
    (tmp_path / "t.csv").write_text("\n".join([*lines[:1001], row, *lines[1001:]]))
    in_chunks()
    assert main(["classify", str(tmp_path / "t.csv"), "--target", "kind"]) == 2
    assert message in capsys.readouterr().err


def test_keys_that_some_chunks_lack_or_respell(frame, tmp_path, capsys, in_chunks):
    file, results = tmp_path / "t.jsonl", []
    parts = frame[:900].drop(columns="note"), frame[900:].rename(columns={"mass": "Mass"})
    file.write_text("".join(own.to_json(orient="records", lines=True) for own in parts))
    for model in (tmp_path / "whole.tb", tmp_path / "streamed.tb"):
        run(capsys, "classify", file, "--target", "kind", "--save", model)
        predicted = run(capsys, "predict", tmp_path / "whole.tb", file, "--keep", "note,mass")
        results.append((predicted, tb.load(model)))
        in_chunks()
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(own[0])) for own in results))
    assert_allclose(*(own[1].predict_proba(frame) for own in results), atol=1e-9)


@pytest.mark.parametrize(
    ("column", "rare"),
    [("kind", "other"), ("kind", "0.5"), ("zone", "007"), ("post", "0700"), ("fraud", "yes")],
)
def test_one_rare_cell_settles_a_column(
    column, rare, frame, tmp_path, capsys, in_chunks, monkeypatch
):
    monkeypatch.setattr("tunbridge.cli.tables._SAMPLE_ROWS", 100)
    frame = frame.assign(kind=frame.kind.map({"Adelie": "0", "Gentoo": "1"}), fraud="no")
    frame["zone"] = (frame.index % 3 + 10).astype(str)
    frame["post"] = (frame.index % 150 + 1000).astype(str)
    frame.loc[1000, column] = rare
    frame.to_csv(tmp_path / "t.csv", index=False)
    options, models = ("--target", "fraud" if column == "fraud" else "kind"), []
    for _ in range(2):
        run(capsys, "classify", tmp_path / "t.csv", *options, "--save", tmp_path / "m.tb")
        models.append(tb.load(tmp_path / "m.tb"))
        in_chunks()
    assert models[0].classes_.tolist() == models[1].classes_.tolist()
    assert models[0].columns_ == models[1].columns_
    assert_allclose(*(own.predict_proba(frame) for own in models), atol=1e-9)


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_the_last_chunk_settles_the_decimal_mark(separator, tmp_path, capsys, in_chunks, rng):
    amounts, file = rng.integers(1000, 9000, 2000), tmp_path / "t.txt"
    cells = [f"{own:,}".replace(",", ".") + ",5" * (row > 1900) for row, own in enumerate(amounts)]
    frame = pd.DataFrame({"amount": cells, "size": np.where(amounts > 5000, "big", "small")})
    frame.to_csv(file, sep=separator, index=False)
    results = []
    for _ in range(2):
        run(capsys, "classify", file, "--target", "size", "--save", tmp_path / "m.tb")
        results.append(pd.read_csv(io.StringIO(run(capsys, "predict", tmp_path / "m.tb", file))))
        in_chunks()
    pd.testing.assert_frame_equal(*results)


def test_a_parquet_folder_with_durations_and_a_missing_key(frame, tmp_path, capsys):
    frame = frame.assign(wait=pd.to_timedelta(frame.index % 50, "h"))
    frame.loc[:9, "kind"] = None
    frame.to_parquet(tmp_path / "set", partition_cols=["kind"])
    result = json.loads(run(capsys, "classify", tmp_path / "set", "--target", "kind", "--json"))
    assert (result["rows"], result["classes"]) == (1190, ["Adelie", "Gentoo"])
    assert result["columns"]["wait"] == "gaussian"


def test_labels_that_look_like_numbers_in_one_chunk_settle_nothing(tmp_path, capsys, in_chunks):
    rows, file = np.arange(2000), tmp_path / "t.tsv"
    picked = np.where(rows < 1000, "1,2", "1,2,3")
    frame = pd.DataFrame({"x": 7.001 + rows % 7 / 1000, "picked": picked})
    frame.to_csv(file, sep="\t", index=False, float_format="%.3f")
    in_chunks()
    run(capsys, "cluster", file, "--clusters", 1, "--save", tmp_path / "m.tb")
    assert_allclose(tb.load(tmp_path / "m.tb").sample(5, random_state=0).x, 7, atol=0.1)
