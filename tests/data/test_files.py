import gzip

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
