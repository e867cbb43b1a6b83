"""Values keep their spelling, and files their shape."""

import datetime as dt
import gzip
import io
import json
from decimal import Decimal

import pyarrow
import pytest
from pyarrow import parquet

from datasets import services
from datasets.naming import former_name
from datasets.reading.number_formats import shown
from evalsite.core.cases import config
from evalsite.core.cases.values import Field
from evalsite.errors import InvalidInput, TooLarge
from tests.datasets.content import (
    cases_of,
    content_of,
    data_of,
    exactly,
    formatted,
    names_of,
    types_of,
)

BY = {"actor": "tests"}


def written(dataset, field="v"):
    return [case.text_of(field, case.data[field]) for case in cases_of(dataset)]


def stored(dataset, field="v"):
    return exactly([data[field] for data in data_of(dataset)])


def as_parquet(**columns):
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["True", "False"], [True, False]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["3.10", "19.90"], ["3.10", "19.90"]),
        (["[1,2]", '{"a":1}'], ["[1,2]", '{"a":1}']),
        (["[1,2]", "[ ]"], [[1, 2], []]),
        (["['a', 'b', 'c']", "[]"], [["a", "b", "c"], []]),
        (["['a' 'b'\n 'c']", "['x']"], [["a", "b", "c"], ["x"]]),
        (["[\"it's\", 'a, \"b\"', 'x\\ny\\xa0']"], [["it's", 'a, "b"', "x\ny\xa0"]]),
        (["{'k': [1.5, None, True, nan]}"], [{"k": [1.5, None, True, None]}]),
        (['["a" "b"]', "[1 2]", "['a', ...]", "['a', b]", "['a',]", "[__import__('os')]"], None),
    ],
)
def test_a_cell_has_its_value_and_keeps_its_text(cells, values, imported):
    rows = "".join('x,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)
    dataset, _ = imported(f"q,v\n{rows}")
    assert (stored(dataset), written(dataset)) == (exactly(values or cells), cells)


@pytest.mark.parametrize(
    ("name", "content", "values", "texts"),
    [
        ("a.csv", "q,v\nx,19.90\ny,1e3", [19.9, 1000.0], ["19.90", "1e3"]),
        ("a.csv", "q;v\nx;4,50\ny;1.200,5", [4.5, 1200.5], ["4,50", "1.200,5"]),
        ("a.csv", "q;v\nx;1.200\ny;1,200", ["1.200", "1,200"], ["1.200", "1,200"]),
        ("a.jsonl", '{"v": 3.10}\n{"data": {"v": 2.00}}', [3.1, 2.0], ["3.10", "2.00"]),
        ("a.json", '{"cases": [{"v": 3.10}, {"v": 2.5}]}', [3.1, 2.5], ["3.10", "2.5"]),
        ("a.xlsx", formatted("0%", 0.35, 1), [0.35, 1], ["35%", "100%"]),
    ],
    ids=["csv", "commas", "ambiguous", "jsonl", "json", "xlsx"],
)
def test_a_number_field_keeps_the_text(name, content, values, texts, make_dataset, imported):
    dataset, _ = imported(content, name, into=make_dataset(fields=[Field("v", "number")]))
    assert (stored(dataset), written(dataset)) == (exactly(values), texts)


@pytest.mark.parametrize("cell", ["1.200", "1.234", "-12.345", "999.001"])
def test_beside_semicolons_what_may_be_thousands_is_text(cell, imported):
    assert data_of(imported(f"q;v\nx;{cell}")[0]) == [{"q": "x", "v": cell}]


def test_a_spelling_follows_edits_and_changes_of_schema(imported):
    dataset, _ = imported("testCaseName,v,p\na,True,2.50\nb,False,007")
    services.set_case_field(dataset, "a", "v", False, **BY)
    fields = [Field("ok", "boolean"), Field("p", "number")]
    assert services.change_schema(dataset, fields, renames={"v": "ok"}, **BY).invalidated == 1
    assert (stored(dataset, "p"), written(dataset, "ok")) == ('[2.5, "007"]', ["False", "False"])
    services.change_schema(dataset, [Field("ok"), Field("p")], **BY)
    assert data_of(dataset)[0] == {"ok": "False", "p": "2.50"}


@pytest.mark.parametrize(
    ("code", "value", "kept", "text"),
    [
        ("0%", 0.35, "35%", "35%"),
        ("00000", 2134, "02134", "02134"),
        ("$#,##0.00", 1234.5, "$1,234.50", "$1,234.50"),
        ("0.00", 19.9, 19.9, "19.90"),
        ("0.00", 1 / 8, 0.125, "0.13"),
        ("#,##0", 12400, 12400, "12,400"),
        ("General", 0.1 + 0.2 + 1e-16, 0.3, "0.3"),
        ("0%", True, True, "TRUE"),
        ("0%", "0.35", 0.35, "0.35"),
        ("d mmmm yyyy", dt.date(2024, 3, 5), "2024-03-05", "5 March 2024"),
        (14, dt.date(2024, 3, 5), "2024-03-05", "2024-03-05"),
        ("h:mm AM/PM", dt.time(21, 5), "21:05:00", "9:05 PM"),
        ("[h]:mm", dt.timedelta(hours=30), "1 day, 6:00:00", "30:00"),
    ],
)
def test_a_workbook_cell_is_read_as_it_is_shown(code, value, kept, text, imported):
    dataset, _ = imported(formatted(code, value), "a.xlsx")
    assert (stored(dataset), written(dataset)) == (exactly([kept]), [text])


@pytest.mark.parametrize(
    ("code", "value", "text"),
    [
        ("0.0%", -0.0725, "-7.3%"),
        ("0.00", 2.675, "2.68"),
        ("0.0", -0.01, "0.0"),
        ("#.##", 0.5, ".5"),
        ("0.0##", 1, "1.0"),
        ("#,##0.00\\ [$€-407]", 1234567.891, "1,234,567.89 €"),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', -5, "$(5.00)"),
        ('#,##0;[Red]-#,##0;"none"', 0, "none"),
        ('0.0,," M"', 2_450_000, "2.5 M"),
        ('0" kg"', 12, "12 kg"),
        ('General" m"', 1200, "1200 m"),
        ("000\\-00\\-0000", 12345678, "012-34-5678"),
        ("[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", 5551234567, "(555) 123-4567"),
        ("0.00E+00", 0.000012345, "1.23E-05"),
        ("0.0E+00", 9.99, "1.0E+01"),
        ("##0.0E+0", 12345, "12.3E+3"),
        ("# ?/?", 0.75, "3/4"),
        ("# ?/8", 2.5, "2 4/8"),
        (";;;", 1, None),
        ("dd/mm/yyyy hh:mm", dt.datetime(2024, 3, 5, 7, 4), "05/03/2024 07:04"),
        ("[$-409]ddd, mmm d, yy;@", dt.date(2024, 3, 5), "Tue, Mar 5, 24"),
        ("[$-407]mmmm yyyy", dt.date(2024, 3, 5), None),
        ('yyyy"年"m"月"d"日"', dt.date(2024, 3, 5), "2024年3月5日"),
        ("mm:ss.0", dt.time(0, 1, 2, 500_000), "01:02.5"),
    ],
)
def test_number_formats(code, value, text):
    assert shown(value, code) == text


def test_a_text_that_many_cells_share_counts_for_each(imported, monkeypatch):
    book = formatted("General", *["x" * 30_000] * 100)
    assert imported(book, "a.xlsx")[1].added == 100
    monkeypatch.setattr(config, "MAX_SHEET_TEXT_BYTES", 2_000_000)
    with pytest.raises(TooLarge, match="has 3 MB of text in its cells"):
        imported(book, "a.xlsx")


LONG = "\n".join(f"line {number}, with a comma" for number in range(3300))
LONGER = "a, b, c\n" * 150_000


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.tsv", f'q\ta\nx\ty\n"{LONG}"\ty\nz\ty', [["x", "y"], [LONG, "y"], ["z", "y"]]),
        ("a.tsv", f'q\ta\n"{LONGER}"\ty', [[LONGER, "y"]]),
        ("a.csv", f'q;a\nx;y\n"{LONG}";y', [["x", "y"], [LONG, "y"]]),
        (
            "a.tsv",
            "User question\nHi, you\nBye, now\nSo, then",
            [["Hi, you"], ["Bye, now"], ["So, then"]],
        ),
        ("a.tsv", "q, or task\ta\nx, y\tz\nv, w", [["x, y", "z"], ["v, w"]]),
        ("a.tsv", "q,a\nx,y", [["x", "y"]]),
        ("a.csv", "q,a|b\nx,y|z", [["x", "y|z"]]),
        ("a.csv", "q\nx;y\nv;w", [["x;y"], ["v;w"]]),
        ("a.csv", "My set, v2\n\nq;a;b\nx;y;z\nu;v;w", [["x", "y", "z"], ["u", "v", "w"]]),
    ],
    ids=lambda each: each[:24] if isinstance(each, str) else "",
)
def test_the_extension_and_the_first_row_choose_the_separator(name, content, rows, imported):
    assert [list(data.values()) for data in data_of(imported(content, name)[0])] == rows


def test_two_readings_are_refused(imported):
    with pytest.raises(InvalidInput, match=r"semicolons or with bars.*--delimiter"):
        imported("a;b|c\nx;y|z")
    with pytest.raises(InvalidInput, match="commas or with semicolons"):
        imported("Name;Preis, netto\nx;4,50\ny;1,25")
    with pytest.raises(InvalidInput, match=r"one column of sentences.*--delimiter"):
        imported("User question\nHi, you\nBye, now\nSo, then")
    assert imported("User question\nHi, you\nBye, now", delimiter="tab")[1].added == 2
    assert data_of(imported("a;b|c\nx;y|z", delimiter="|")[0]) == [{"a;b": "x;y", "c": "z"}]


@pytest.mark.parametrize(
    "content",
    [
        "What is 2+3?,4,5,6,7,B\nWhat is 2+2?,4,5,6,7,A",
        "What is 2+3?,4,5,6,7,B",
        "x" * 300 + ",yes\nshort,no",
        "Capital of Peru?,Lima\nCapital of Chile?,Santiago",
        "The soup was cold today.,negative\nWe liked the new terrace.,positive",
        "France,68\nPeru,34",
        "1\tthe film drags on and on\t0\n2\ta fine and moving story\t1",
        "中国的首都是哪里？;北京\n法国的首都是哪里？;巴黎",
        "Name a fruit.,Apple\nName a city.,Oslo",
        "Translate: cat,Katze\nTranslate: dog,Hund",
        "q1,Peru,Lima\nq2,Chile,Santiago",
        "positive,great\nnegative,bad\npositive,fine",
        "Which is red?,Mars,C\nThe sun is,a big ball of gas,A\nIce melts,when it gets warm,B",
        "Pick the odd one out,1,1,A\nName the larger of them,2,3,A",
    ],
    ids=lambda each: each[:20],
)
def test_a_table_with_no_header_needs_its_columns_named(content, imported):
    with pytest.raises(InvalidInput, match=r"line 1: .*seems to have no header.*--columns"):
        imported(content)
    width = 1 + sum(content.splitlines()[0].count(each) for each in ",;\t")
    dataset, report = imported(content, columns=", ".join("abcdef"[:width]))
    assert (report.added, report.skipped) == (len(content.splitlines()), 0)
    assert list(data_of(dataset)[0]) == list("abcdef"[:width])


@pytest.mark.parametrize(
    "content",
    [
        "country,2023,2024\nPeru,1,2",
        "question,1,2,3\nWhich is the largest one?,4,5,6",
        "0,1\n5,6",
        "Timestamp,What did you like about it?\n2024-01-02,The soup was very good.",
        "Question asked by the customer,Is it correct?\nWhere is my parcel now?,yes",
        ",q\n0,What is it?",
        "Question text,Expected answer\nQuestion one,Expected this",
        "Q,A\nWhich is red?,B",
        "option1,option2\nred,green",
    ],
)
def test_an_unusual_header_is_still_one(content, imported):
    assert imported(content)[1].added == 1


def test_a_header_that_looks_like_a_case_can_be_named(imported):
    dataset, _ = imported("Why?,1\nHow?,2", columns="Why?,1")
    assert data_of(dataset) == [{"Why?": "How?", "1": 2}]


@pytest.mark.parametrize(
    ("row", "is_units"),
    [
        (",kg,EUR", True),
        ("-,(kg),[€]", True),
        ("text,km/h,%", True),
        (",-,-", True),
        (",in ms,°C", True),
        ("Units:,kg,s", True),
        (",N,mmHg", True),
        (",Stück,Tage", True),
        (",NA,none", False),
        ("z,few,free", False),
        ("Unit of mass?,kg,", False),
        ("z,NA,NA", False),
        (",unknown,", False),
    ],
)
def test_a_row_of_units_is_not_a_case(row, is_units, imported):
    dataset, report = imported(f"q,weight,price\n{row}\nx,1,2.5\ny,2,3")
    assert report.added == (2 if is_units else 3)
    assert (types_of(dataset)["weight"] == "integer") is is_units
    assert any("Line 2 is a row of units" in note for note in report.notes) is is_units


FRUIT = ["Name a fruit.", "And its colour?"]
SPOKEN = [{"turns": text} for text in FRUIT]


@pytest.mark.parametrize(
    ("name", "content", "data", "turns"),
    [
        ("a.jsonl", json.dumps({"turns": FRUIT}), {}, SPOKEN),
        ("a.json", json.dumps([{"id": 8, "turns": FRUIT}]), {"id": 8}, SPOKEN),
        (
            "a.jsonl",
            json.dumps({"turns": ["a"], "reference": ["b"]}),
            {},
            [{"turns": "a", "reference": "b"}],
        ),
        ("a.jsonl", json.dumps({"id": 8, "turns": [{"q": "a"}]}), {"id": 8}, [{"q": "a"}]),
        ("a.csv", f'id,turns\n8,"{FRUIT}"', {"id": 8}, SPOKEN),
        ("a.csv", "turns,reference\n['a'],['1']", {}, [{"turns": "a", "reference": 1}]),
        ("a.parquet", as_parquet(turns=[FRUIT]), {}, SPOKEN),
        ("a.jsonl", json.dumps({"turns": 3}), {"turns": 3}, None),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_a_list_of_turns_is_a_conversation(name, content, data, turns, imported):
    dataset, report = imported(content, name)
    assert (content_of(dataset)[0][1:], report.invalid) == ((data, turns), 0)


@pytest.mark.parametrize(
    "cell",
    [
        "icontains:hej",
        "not-equals: x",
        "llm-rubric:Is kind",
        "similar(0.8):hi",
        "is-json",
        "file://a.js",
    ],
)
def test_promptfoos_assertions_are_refused(cell, imported, make_dataset):
    with pytest.raises(InvalidInput, match=r"line 62: .*promptfoo.*`expected`"):
        imported("q,__expected2\n" + "x,Note: plain\n" * 60 + f"x,{cell}")
    with pytest.raises(InvalidInput, match="promptfoo"):
        make_dataset([{"__expected": cell}])
    assert imported(f"q,expected\nx,{cell}")[1].added == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.gz", gzip.compress('{"q": "é"}'.encode())),
        ("a.JSON.GZ", gzip.compress('[{"q": "é"}]'.encode())),
        ("a.csv.gz", gzip.compress(b"q\n") + gzip.compress("é".encode())),
        ("a.tsv.gz", gzip.compress("q\né".encode("utf-16"))),
        ("a.txt", "q\r\né".encode("utf-16")),
        ("a.csv", "\ufeffq\né".encode("utf-16-be")),
        ("a.jsonl", '{"q": "é"}'.encode("utf-16")),
        ("a.parquet", as_parquet(q=["é"], __index_level_0__=[4])),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_packed_and_wide_files(name, content, imported):
    assert data_of(imported(content, name)[0]) == [{"q": "é"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl.gz", b"{}", "not a gzip file"),
        ("a.jsonl.gz", gzip.compress(b'{"q": 1}\n' * 99)[:-9], "damaged"),
        ("a.tar.gz", b"", "must say what is inside"),
        ("a.csv.gz", gzip.compress(b"\n" * 2_100_000), "Unpacked, it is over the limit of 2 MB"),
        ("a.parquet", b"q\nx", "not a Parquet file"),
        ("a.parquet", as_parquet(q=["x" * 30_000] * 100), "Unpacked, it is over the limit"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_packed_file_is_refused(name, content, message, imported, monkeypatch):
    monkeypatch.setenv("EVALSITE_DATASET_MAX_UNPACKED_MB", "2")
    with pytest.raises(InvalidInput, match=message):
        imported(content, name)


def test_parquet_values_become_json(imported):
    content = as_parquet(
        choices=[["a", "b"], None],
        meta=[{"day": dt.date(2024, 3, 5)}, None],
        pairs=pyarrow.array([[("k", 1)], []], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        small=pyarrow.array([0.1, float("nan")], pyarrow.float32()),
        v=[Decimal("19.90"), Decimal("2.25")],
        image=[None, {"bytes": b"\x89PNG", "path": None}],
    )
    dataset, _ = imported(content, "a.parquet")
    first, second = data_of(dataset)
    meta = {"day": "2024-03-05"}
    assert first == {
        "choices": ["a", "b"],
        "meta": meta,
        "pairs": {"k": 1},
        "small": 0.1,
        "v": 19.9,
    }
    assert written(dataset) == ["19.90", "2.25"]
    assert services.read_file(dataset.pk, second["image"]) == ("file.png", "image/png", b"\x89PNG")


@pytest.mark.parametrize("text", ["हिन्दी में", "สวัสดี", "தமிழ்", "বাংলা", "مَرْحَبًا", "cafe\u0301"])
def test_a_name_keeps_its_marks_and_a_stored_case_its_name(text, imported, make_dataset):
    assert names_of(imported(f"q\n{text}")[0])[0].startswith(text.replace(" ", "-") + "-")
    old = former_name({"q": text}, None)
    dataset = make_dataset([{"name": name, "q": text} for name in (old, f"{old}-2")])
    for mode in ("update", "replace"):
        _, report = imported(f"q\n{text}\n{text}", into=dataset, mode=mode)
        assert report.in_words() == "2 unchanged"
