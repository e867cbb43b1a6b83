"""Files as people save them."""

import datetime as dt
import json
from pathlib import Path

import pytest

from datasets import services
from datasets.models import Dataset
from evalsite.errors import InvalidInput
from tests.datasets.content import (
    content_of,
    data_of,
    exactly,
    follow_file,
    types_of,
    workbook,
    zipped,
)

FILES = Path(__file__).with_name("files")
EXPECTED = json.loads((FILES / "expected.json").read_text("utf-8"))
CLEAN = [{"q": "Why, café?", "n": 1}, {"q": "How?", "n": 2}]
ROWS = '"Why, café?",1\nHow?,2\n'
LINES = '{"q": "Why, café?", "n": 1}\n{"q": "How?", "n": 2}\n'


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_file_imports_and_is_followed_as_expected(name, imported, project):
    def by_import():
        return imported((FILES / name).read_bytes(), name)[0]

    def by_suite():
        return follow_file(project, FILES / name)[0]

    for read in (by_import, by_suite):
        if "cases" in EXPECTED[name]:
            assert exactly(data_of(read())) == exactly(EXPECTED[name]["cases"])
            continue
        with pytest.raises(InvalidInput, match="(?i)" + "|".join(EXPECTED[name]["error_mentions"])):
            read()
        assert not Dataset.objects.exists()


SPELLINGS = {
    "bom.csv": f"\ufeffq,n\n{ROWS}",
    "crlf.csv": f"q,n\n{ROWS}".replace("\n", "\r\n"),
    "cr.csv": f"q,n\n{ROWS}".replace("\n", "\r"),
    "semicolons.csv": "q;n\nWhy, café?;1\nHow?;2",
    "sep-line.csv": "sep=|\nq|n\nWhy, café?|1\nHow?|2",
    "tabs.CSV": "q\tn\nWhy, café?\t1\nHow?\t2",
    "title.csv": f"Golden set, \n,\n q , n \n{ROWS}",
    "empty-rows.csv": f"\n\nq,n,,\n,,,\n{ROWS}\n \n",
    "header-again.csv": 'q,n\n"Why, café?",1\nq,n\nHow?,2',
    "fenced.csv": f"```csv\nq,n\n{ROWS}```\n",
    "fenced.jsonl": f"```jsonl\n{LINES}```\n",
    "bom.jsonl": f"\ufeff{LINES}\n\n",
    "lines.json": LINES,
    "array.jsonl": json.dumps(CLEAN, indent=2),
    "wrapped.json": json.dumps({"version": 1, "cases": CLEAN}),
    "cover.xlsx": workbook(
        Cover=[["Read me"]], Cases=[["Golden set"], [], ["q", "n"], ["Why, café?", 1], ["How?", 2]]
    ),
    "folder.zip": zipped({"set/cases.csv": f"q,n\n{ROWS}", "__MACOSX/set/._cases.csv": "x"}),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_another_spelling_gives_the_clean_result(name, imported):
    dataset, report = imported(SPELLINGS[name], name)
    assert (exactly(data_of(dataset)), report.skipped) == (exactly(CLEAN), 0)


@pytest.mark.parametrize(
    ("text", "note", "first"),
    [
        (
            "Ask,,Grade,\nq,a,n,m\nx,y,1,2",
            "on line 2",
            {"q": "x", "a": "y", "n": 1, "m": 2},
        ),
        ("Test case name,q\na,x", "call it testCaseName", {"Test case name": "a", "q": "x"}),
        ("q,,n\nx,y,1", "Column 2 has no header", {"q": "x", "column_2": "y", "n": 1}),
        ("q, n\nx, 1", "A space follows each separator", {"q": "x", "n": 1}),
        ('q, n\nx, "a, b"', "A space follows each separator", {"q": "x", "n": "a, b"}),
        (
            "q,a,n\nx,y,1\nTotal,,1",
            "a row of totals",
            {"q": "x", "a": "y", "n": 1},
        ),
    ],
)
def test_what_the_reader_decided_is_noted(text, note, first, imported):
    dataset, report = imported(text)
    assert data_of(dataset)[0] == first
    assert [note in each for each in report.notes] == [True]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["007", "NA", "None", "42"], "string", None),
        (["1.10", "2"], "string", None),
        (["12345678901234567890", "1"], "string", None),
        (["1e3", "+1", ".5", "-0"], "string", None),
        ([" 1", "2 "], "string", None),
        (["1", "true"], "string", None),
        (["[1]", "{}"], "string", None),
        (["x" * 140_000], "string", None),
        (["-3", "0"], "integer", [-3, 0]),
        (["2.5", "12"], "number", [2.5, 12]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["[]", "[12345678901234567890123]"], "array", [[], [12345678901234567890123]]),
    ],
)
def test_a_column_gets_a_type_only_if_nothing_is_lost(cells, kind, values, imported):
    dataset, _ = imported("id,v\n" + "".join(f"x,{cell}\n" for cell in [*cells, ""]))
    assert types_of(dataset)["v"] == kind
    *filled, blank = data_of(dataset)
    assert exactly([each["v"] for each in filled]) == exactly(values or cells)
    assert blank == {"id": "x"}


def test_rows_of_the_wrong_width_are_reported_by_line(imported):
    dataset, report = imported('q,a,b\n,\nx,y,z,extra\n"two\nlines",y\n1,2,3,4')
    assert data_of(dataset) == [{"q": "two\nlines", "a": "y"}]
    assert report.empty_rows == 1
    assert [each.line for each in report.skipped_rows] == [3, 6]
    assert "'extra' has no column" in report.skipped_rows[0].reason


def test_bad_json_lines_are_reported_by_line(imported):
    dataset, report = imported(
        '{"q": 1}\n{"q": \n[1]\n{"q": 1, "q": 2}\n{"q": "\\ud800"}', "a.jsonl"
    )
    assert data_of(dataset) == [{"q": 1}]
    assert [each.line for each in report.skipped_rows] == [2, 3, 4, 5]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_must_be_named(encoding, imported):
    content = f"q,n\n{ROWS}".encode(encoding)
    with pytest.raises(InvalidInput, match="--encoding"):
        imported(content)
    assert data_of(imported(content, encoding=encoding)[0]) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "q, q\n1,2", "line 1: Duplicate header: 'q'"),
        ("a.csv", 'q,a\n1,2\n"open,3\n4,5', "line 3: A cell starts with a double quote"),
        ("a.csv", "turnIndex,q\n0,x", "needs a testCaseName"),
        ("a.json", '[{"q": 1}\n{"q": 2}]', "line 2: This is not valid JSON"),
        ("a.jsonl", "oops", "no case that can be read"),
        ("a.xlsx", "q,a", "not an XLSX workbook"),
        ("a.zip", "q,a", "not a ZIP file"),
        ("a.zip", zipped({"a.csv": "q\n1", "b.csv": "q\n2"}), "it has a.csv, b.csv"),
        ("a.pdf", "q,a", "Use .csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_unreadable_file_is_refused_with_the_cause(name, content, message, imported):
    with pytest.raises(InvalidInput, match=message):
        imported(content, name)
    assert not Dataset.objects.exists()


def test_a_sheet_can_be_named_and_its_dates_are_iso(imported):
    book = workbook(A=[["q", "n"], ["x", 1]], B=[["q", "due"], ["y", dt.date(2024, 3, 15)]])
    assert "not 'B'" in imported(book, "a.xlsx")[1].notes[0]
    assert data_of(imported(book, "a.xlsx", sheet="b")[0]) == [{"q": "y", "due": "2024-03-15"}]


def test_the_turn_layout_in_any_letter_case(imported):
    dataset, report = imported(
        "TESTCASENAME,turnindex,topic,q\n"
        "trip,1,travel,Currency?\ntrip,0,travel,Capital?\nsolo,,maths,2+2?\n"
        "bad,0,x,One\nbad,0,x,Two\ntrip,2,travel,Late"
    )
    assert content_of(dataset) == [
        ("trip", {"topic": "travel"}, [{"q": "Capital?"}, {"q": "Currency?"}, {"q": "Late"}]),
        ("solo", {"topic": "maths", "q": "2+2?"}, None),
    ]
    assert [each.line for each in report.skipped_rows] == [6]


def test_the_item_layout_takes_text_and_json(imported):
    dataset, report = imported(
        'INPUT,expectedoutput\nWhat is 2+2?,4\n"{""messages"":[{""role"":""system"",'
        '""content"":[{""type"":""text"",""text"":""Hi""}]}]}",\n,orphan\n"{""messages"":",x'
    )
    assert data_of(dataset) == [
        {
            "input": {"messages": [{"role": "user", "content": "What is 2+2?"}]},
            "expectedOutput": [{"role": "assistant", "content": "4"}],
        },
        {"input": {"messages": [{"role": "system", "content": [{"type": "text", "text": "Hi"}]}]}},
    ]
    assert [each.line for each in report.skipped_rows] == [4, 5]


def test_a_zip_brings_its_files(imported):
    entries = {"test-cases.csv": "q,doc\nx,files/1/a.pdf", "files/1/a.pdf": b"%PDF", "x/b.txt": "b"}
    dataset, report = imported(zipped(entries), "a.zip")
    assert types_of(dataset)["doc"] == "file"
    found = services.read_file(dataset.pk, data_of(dataset)[0]["doc"])
    assert found == ("a.pdf", "application/pdf", b"%PDF")
    assert "x/b.txt" in report.notes[0]
