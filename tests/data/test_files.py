import gzip
import json
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

import tunbridge as tb
from tunbridge.data import files

CLEAN = 'name,mass,count,kind\nAda,1.5,1200,none\nBo,,3,y\n"C, D",-2.25,40,n\nAda,0.1,5,y\n'
EXPECTED = {
    "name": ["Ada", "Bo", "C, D", "Ada"],
    "mass": [1.5, None, -2.25, 0.1],
    "count": [1200, 3, 40, 5],
    "kind": ["none", "y", "n", "y"],
}
GERMAN = "name;mass;count;kind\nAda;1,5;1.200;none\nBo;;3;y\nC, D;-2,25;40;n\nAda;0,1;5;y\n"


def contents(path):
    frame = tb.read_table(path)
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        CLEAN.replace(",", "\t").replace("C\t D", "C, D"),
        "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "Survey of 2024\n\n" + CLEAN,
        "Survey of 2024,,,\nBy:,Ada,,\n,,,\n" + CLEAN,
        "sep=;\n" + GERMAN,
        CLEAN.replace("Bo", "\n,,,\n  \nBo") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("Bo,", "name,mass,count,kind\nBo,"),
        CLEAN.replace("mass", " mass ").replace("Bo,", " Bo ,n/a").replace("1200", '"1,200"'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    assert contents(written(tmp_path, "table.csv", text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (CLEAN + "Total,-0.65,1248,\n", "holds totals"),
        (CLEAN + "Average,-0.22,312,\n", "holds totals"),
        (CLEAN + "Total,-0.65,1248,\nMax,1.5,1200,\n\nBy Ada,,,\n", "last 3 rows"),
        (CLEAN + "\nSource: our records,,,\n", "or notes"),
        (CLEAN.replace("Ada,0.1", "ada,0.1"), "'ada' in the usual letter case"),
        (CLEAN.replace("Ada,0.1", "\uff21\uff44\uff41,0.1"), "in the usual letter case"),
    ],
)
def test_what_is_mended_is_reported(text, notice, tmp_path):
    with pytest.warns(tb.DataNotice, match=notice):
        assert contents(written(tmp_path, "table.csv", text)) == EXPECTED


def test_every_format(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl")
    frame.to_json(tmp_path / "t.jsonl.gz", orient="records", lines=True)
    frame.to_json(tmp_path / "t.json", orient="records")
    frame.to_csv(tmp_path / "t [1].tsv.gz", sep="\t", index=False)
    assert [contents(path) for path in tmp_path.iterdir()] == [EXPECTED] * 5


def test_codes_and_digits_are_kept_exactly(tmp_path):
    text = (
        "zip,long,x,gene\n007,12345678901234567890,0.1234567890123456789,Aa\n"
        "120,12345678901234567891,1e-320,aa\n"
    )
    assert contents(written(tmp_path, "t.csv", text)) == {
        "zip": ["007", "120"],
        "long": ["12345678901234567890", "12345678901234567891"],
        "x": [0.1234567890123456789, 1e-320],
        "gene": ["Aa", "aa"],
    }


def test_one_column_of_text(tmp_path):
    assert contents(written(tmp_path, "t.csv", 'text\n"Yes, please"\n\nno; thanks\n\n')) == {
        "text": ["Yes, please", None, "no; thanks"]
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN + "Ed,1\n", "line 6 has 2 fields, but the header has 4"),
        ("t.csv", "a,b,a\n1,2,3\n", "more than one column is named 'a'"),
        ("t.csv", "name,x\nZoë,1\n".encode("latin-1"), "not UTF-8"),
        ("t.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("t.csv", 'x,y\n1,a\n2,"12 inch\n3,a\n', "line 3 opens a quote"),
        ("t.csv", 'x,y\n1,"a\nb"\n#2,3,b\n4,c\n', "line 4 has 3 fields"),
        ("t.csv", "", "no rows"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "Cannot read"),
        ("t.parquet", CLEAN, "Cannot read"),
        ("t.xlsx", CLEAN, "Cannot read"),
        ("t.xls", CLEAN, "save it as"),
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "line 2 is not JSON"),
        ("t.json", '{\n "data": [{"a": 1}]\n}', "object on line 1 does not end there"),
        ("t.jsonl", '{"a": 1}\n7\n', "line 2 is not a JSON object"),
        ("t.jsonl", '{"a":' * 100_000, "nested too deeply"),
        ("t.csv", ",".join(map(str, range(50_001))) + "\n", "more than 50,000 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message, tmp_path):
    with pytest.raises(tb.InputError, match=message):
        tb.read_table(written(tmp_path, name, content))


def test_files_that_expand_past_the_limits_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(tb.InputError, match="too large"):
        tb.read_table(tmp_path / "t.xlsx")
    monkeypatch.setattr(files, "MOST_BYTES", 10_000)
    with pytest.raises(tb.InputError, match="once decompressed"):
        tb.read_table(written(tmp_path, "t.csv.gz", gzip.compress(b"0\n" * 100_000)))


def test_real_files_read_as_pandas_reads_them(data):
    for path in (data / "classification").iterdir():
        theirs = pd.read_csv(
            path, keep_default_na=False, na_values=[""], float_precision="round_trip"
        )
        if "text" in theirs:
            theirs["text"] = theirs.text.str.strip()
        pd.testing.assert_frame_equal(tb.read_table(path), theirs, check_exact=True, obj=path.name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y,,\n1,a,,\n2,b,check this,ask\n3,a,,\n", {"x": [1, 2, 3], "y": ["a", "b", "a"]}),
        ("x,,y\n1,2,a\n3,4,b\n", {"x": [1, 3], "y": ["a", "b"]}),
        ("Sales, Q1\nx,z,y\n1,2,a\n3,4,b\n", {"x": [1, 3], "y": ["a", "b"]}),
        ("# made by foo, v1, today\nx,z,y\n1,2,a\n", {"x": [1], "y": ["a"]}),
        ("Date:,2024-01-01\nx,y\n1,a\n", {"x": [1], "y": ["a"]}),
        ('x,sizes\n1.250,"1,2"\n2.500,"3,4"\n', {"x": [1.25, 2.5]}),
        ("x, kg;y\n1,5;a\n2,5;b\n", {"x, kg": [1.5, 2.5], "y": ["a", "b"]}),
        ('x\ty\n1\t"12 inch\n2\tb\n', {"x": [1, 2], "y": ['"12 inch', "b"]}),
        ('x,y\n1,"two\nlines"\n2,b\n', {"x": [1, 2], "y": ["two\nlines", "b"]}),
        ("y,x\na,1\nb,2\nmean,7\nmax,4\n", {"x": [1, 2, 7, 4]}),
        ("y,x\nTogo,1\nTonga,2\nTotal,3\nTunisia,4\n", {"x": [1, 2, 3, 4]}),
        ("y,x\na,0\nb,1\na,0\nb,0\na,1\n,2\n", {"x": [0, 1, 0, 0, 1, 2]}),
        ("x,y\n1,partial\n2,none\n3,none\n4,total\n", {"x": [1, 2, 3, 4]}),
    ],
)
def test_no_row_or_value_is_lost_to_a_guess(text, expected, tmp_path):
    found = contents(written(tmp_path, "t.csv", text))
    assert {name: found.get(name) for name in expected} == expected


def test_an_unclear_point_needs_the_decimal_mark(tmp_path):
    path = written(tmp_path, "t.csv", "x;c\n1;1.500\n")
    with pytest.raises(tb.InputError, match="column 'c', a point could be"):
        tb.read_table(path)
    assert [tb.read_table(path, decimal=mark).c[0] for mark in ".,"] == [1.5, 1500]


def test_a_workbooks_numbers_are_never_reread(tmp_path):
    pd.DataFrame({"x": [1.125, 2.375], "sizes": ["1,2", "3,4"]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    assert contents(tmp_path / "t.xlsx")["x"] == [1.125, 2.375]


@pytest.mark.parametrize("row", ["{}\tx", "x\t{}"])
def test_quotes_that_are_cells_of_their_own_swallow_no_rows(row, tmp_path):
    cells = ["head", "said", '"', "hello", "there", '"', "then"]
    text = "\n".join(map(row.format, cells)).replace("\n", "\n\n", 4)
    (tmp_path / "t.tsv").write_text(text.replace("x", "tag", 1))
    assert tb.read_table(tmp_path / "t.tsv")["head"].tolist() == cells[1:]
    (tmp_path / "t.csv").write_text(text.replace("\t", ","))
    with pytest.raises(tb.InputError, match="opens a quote"):
        tb.read_table(tmp_path / "t.csv")


def test_a_row_of_sums_needs_no_name(tmp_path):
    with pytest.warns(tb.DataNotice, match="holds totals"):
        found = contents(written(tmp_path, "t.csv", "y,x\n" + "a,1.5\n" * 5 + ",7.5\n"))
    assert found["x"] == [1.5] * 5


def workbook(folder, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    old = book.create_sheet("old")
    old["A1"], old["Z99"], old.sheet_state = "larger", "=1+1", "hidden"
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_merged_cells_fill_their_rows(tmp_path):
    rows = [
        [],
        [None, "site", "day", "crew", "size", None],
        [None, None, None, None, "low", "high"],
        [None, "north", 1, "a", 1, 2],
        [],
        [None, None, 2, "b", 3, 4],
        [None, None, 3, "a", 5, 6],
    ]
    found = contents(workbook(tmp_path, rows, ["B2:B3", "C2:C3", "D2:D3", "E2:F2", "B4:B6"]))
    assert list(found) == ["site", "day", "crew", "low", "high"]
    assert (found["site"], found["high"]) == (["north", "north", None], [2, 4, 6])


def test_a_workbooks_numbers_beside_text(tmp_path):
    rows = [["a", "b", "c", "d"], [1.125, "2,5", 950, 12.999999999999998], ["n/a", 3, "1.200", 2]]
    assert contents(workbook(tmp_path, rows)) == {
        "a": [1.125, None],
        "b": [2.5, 3],
        "c": [950, 1200],
        "d": [13, 2],
    }


@pytest.mark.parametrize("result", [b"<v/>", b"<v>0</v>", b"<v>2</v>"])
def test_a_formula_needs_its_saved_result(result, tmp_path):
    path = workbook(tmp_path, [["x", "y"], [1, "=A2*2"], [2, 4]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "u.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", result, old.read(name)))
    if b"2" in result:
        assert contents(tmp_path / "u.xlsx")["y"] == [2, 4]
    else:
        with pytest.raises(tb.InputError, match="cell B2 has no saved result"):
            tb.read_table(tmp_path / "u.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([7, "7", "a", None], ["7", "7", "a", None]),
        ([1.125, "2", ""], [1.125, 2, None]),
        ([2.5, False], ["2.5", "False"]),
        ([True, 0, ""], [True, False, None]),
        ([10**18 + 1, None], ["1000000000000000001", None]),
        (["cut \ud83d", "\N{OCTOPUS}", r"\ud83d"], ["cut \ufffd", "\N{OCTOPUS}", r"\ud83d"]),
    ],
)
def test_a_json_column_has_one_type(cells, expected, tmp_path):
    text = json.dumps([{"x": cell} for cell in cells])
    assert contents(written(tmp_path, "t.json", text)) == {"x": expected}


def test_a_key_typed_two_ways_is_one_column(tmp_path):
    text = json.dumps([{"Age ": 1, "t": 1, "T": 2}, {"age": 2}, {"age": 3}])
    with pytest.warns(tb.DataNotice, match="'Age ' as 'age'"):
        found = contents(written(tmp_path, "t.json", text))
    assert (list(found), found["age"]) == (["t", "T", "age"], [1, 2, 3])
