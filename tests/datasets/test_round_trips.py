"""Export, edit, import changes only what was edited."""

import csv
import io
import json
import random
import zipfile

import openpyxl
import pytest

from datasets import services
from evalsite.core.cases.values import Field, spelling_key
from tests.datasets.content import (
    cases_of,
    content_of,
    data_of,
    exactly,
    exported,
    types_of,
    zipped,
)

BY = {"actor": "tests"}
VALUES = {
    "string": ["007", "1.10", "TRUE", "=1+1", " x ", "a\r\nb", "[1]", "['a']", "", None, "हिन्दी"],
    "integer": [0, -3, 1.0, 10**20, None, "broken"],
    "number": [1.0, 2, 0.1 + 0.2, 1e-7, 1e22, 19.9, None],
    "boolean": [True, False, None],
    "object": [{}, {"b": 1.0, "a": [None, "é"]}, '{"broken'],
    "array": [[], ["a", "b"], [1.0, {"z": 1, "y": 2}]],
    "any": ["42", 42, "true", True, "[1]", [1], 1.0, ""],
    "file": [{"$file": "a.txt", "base64": "aGk="}],
}
EDITS = {
    "string": "new, text",
    "integer": 77,
    "number": 7.5,
    "object": {"k": 7},
    "array": [7],
    "any": 77,
}
SPELLINGS = [(True, "True"), (False, "False"), (19.9, "19.90"), (["a", "b"], "['a', 'b']")]


def any_dataset(chance, make_dataset, name):
    """With conversations, invalid cases, spellings and the values of a removed field."""
    kinds = ["string", *chance.sample(list(VALUES), 4)]
    fields = [
        Field(
            f"f{at}", kind, chance.random() < 0.2, chance.random() < 0.4, chance.choice(["", "d"])
        )
        for at, kind in enumerate(kinds)
    ]

    def values(wanted):
        return {f.name: chance.choice(VALUES[f.type]) for f in wanted if chance.random() < 0.85}

    cases = []
    for number in range(6):
        case = values(chance.sample(fields, len(fields)))
        if chance.random() < 0.5:
            own = [field for field in fields if field.per_turn]
            case["turns"] = [values(own) for _ in range(chance.randint(1, 3))]
        if chance.random() < 0.5:
            known = {spelling_key(value): text for value, text in SPELLINGS}
            case["$spellings"] = {
                f.name: known for f in fields if f.type in ("boolean", "number", "array")
            }
        cases.append({"name": f"c{number}", **case})
    dataset = make_dataset(cases, name=name, fields=fields)
    if chance.random() < 0.5:
        services.change_schema(dataset, fields[:-1], **BY)
    return dataset


def as_scripts_leave_it(value):
    if isinstance(value, dict):
        return {key: as_scripts_leave_it(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(as_scripts_leave_it, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def edited_lines(content, edit, gone):
    lines = [json.loads(line) for line in content.splitlines()]
    for line in lines:
        if line["name"] == edit["case"]:
            part = line["data"] if edit["turn"] is None else line["turns"][edit["turn"]]
            part[edit["field"]] = edit["value"]
    kept = (as_scripts_leave_it(line) for line in lines if line["name"] != gone)
    return "\n".join(map(json.dumps, kept))


def edited_rows(rows, edit, gone, chance):
    header, *rows = [list(row) for row in rows]
    for row in rows:
        if row[0] == edit["case"] and (edit["turn"] is None or int(row[1]) == edit["turn"]):
            value = edit["value"]
            row[header.index(edit["field"])] = (
                json.dumps(value) if isinstance(value, dict | list) else value
            )
    rows = [row for row in rows if row[0] != gone]
    if chance.random() < 0.5:
        rows.sort(key=lambda row: int(row[1] or 0))
    order = [0, 1, *chance.sample(range(2, len(header)), len(header) - 2)]
    return [[row[at] for at in order] for row in (header, *rows)]


def edited_file(content, format, edit, gone, chance):
    if format == "jsonl":
        return edited_lines(content, edit, gone)
    if format == "zip":
        archive = zipfile.ZipFile(io.BytesIO(content))
        entries = {name: archive.read(name) for name in archive.namelist()}
        return zipped(entries | {"cases.jsonl": edited_lines(entries["cases.jsonl"], edit, gone)})
    if format == "csv":
        rows, saved = csv.reader(io.StringIO(content.decode(), newline="")), io.StringIO()
        csv.writer(saved, delimiter=chance.choice(",;")).writerows(
            edited_rows(rows, edit, gone, chance)
        )
        return saved.getvalue()
    book, saved = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    rows = edited_rows(book["Cases"].values, edit, gone, chance)
    del book["Cases"]
    sheet = book.create_sheet("Cases", 0)
    for row in rows:
        sheet.append(row)
    for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(saved)
    return saved.getvalue()


def state(dataset):
    return {c.name: exactly([c.data, c.turns, c.spellings]) for c in cases_of(dataset)}


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl", "zip"])
@pytest.mark.parametrize("mode", ["update", "replace"])
def test_only_what_was_edited_changes(format, mode, make_dataset, imported):
    for seed in range(12):
        chance = random.Random(f"{format} {mode} {seed}")
        dataset = any_dataset(chance, make_dataset, f"seed {seed}")
        before, fields, content = state(dataset), dataset.fields, exported(dataset, format)
        _, report = imported(content, f"a.{format}", into=dataset, mode=mode)
        assert (report.changes, report.unchanged, dataset.fields) == ([], 6, fields), seed

        case, other = chance.sample(cases_of(dataset), 2)
        field = chance.choice([field for field in fields if field.type in EDITS])
        turn = chance.randrange(len(case.turns)) if case.turns and field.per_turn else None
        edit = {"case": case.name, "field": field.name, "turn": turn, "value": EDITS[field.type]}
        content = edited_file(content, format, edit, other.name, chance)
        _, report = imported(content, f"a.{format}", into=dataset, mode=mode)

        after, gone = state(dataset), [other.name] if mode == "replace" else []
        assert [each.name for each in report.changes] == [case.name, *gone], seed
        assert {name for name in before if before[name] != after.get(name)} == {case.name, *gone}
        assert (set(dataset.fields), report.added, report.skipped) == (set(fields), 0, 0), seed
        wanted = [dict(view) for view in case.turn_data()]
        for view in wanted if turn is None else [wanted[turn]]:
            view[field.name] = edit["value"]
        found = services.find_case(dataset, case.name).value.turn_data()
        assert json.dumps(found, sort_keys=True) == json.dumps(wanted, sort_keys=True), seed


@pytest.mark.parametrize("format", ["jsonl", "zip", "xlsx"])
def test_a_new_dataset_gets_the_schema_and_the_spellings(format, make_dataset, imported):
    fields = [
        Field("n", "number", required=True, description="d"),
        Field("ok", "boolean"),
        Field("unused", "array"),
    ]
    cases = [{"n": 1.0, "ok": True, "$spellings": {"ok": {"true": "True"}}}, {"n": 2, "ok": False}]
    original = make_dataset(cases, fields=fields)
    copy, _ = imported(exported(original, format), f"a.{format}")
    assert (copy.fields, state(copy)) == (fields, state(original))


@pytest.fixture
def stored(imported):
    return imported("testCaseName,q,tags,ok\na,x,[1],True\nb,y,[2],False\nc,z,[3],True")[0]


def test_a_spreadsheets_own_spelling_is_no_edit_but_the_users_is(stored, imported):
    file = "testCaseName,ok\na,TRUE\nb,FALSE\nc,true"
    (change,) = imported(file, into=stored, mode="update")[1].changes
    assert (change.name, change.line, change.differences) == ("c", 4, [("ok", "True", "true")])


@pytest.mark.parametrize("mode", ["update", "replace"])
def test_a_broken_cell_spoils_its_own_case_alone(mode, stored, imported):
    file = exported(stored, "csv").replace(b"[2]", b"[2")
    _, report = imported(file, into=stored, mode=mode)
    assert report.in_words() == "1 changed, 2 unchanged, 1 invalid"
    assert (types_of(stored)["tags"], report.invalid_rows[0].line) == ("array", 3)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["[1]", "[2"], "line 3 has '[2' where most rows have an array"),
        (["{}", "{}", "[]"], "line 4 has '[]' where most rows have an object"),
        (["n/a", "1", "2.5"], "line 2 has 'n/a' where most rows have a number"),
        (["true", "maybe", "false"], "line 3 has 'maybe' where most rows have true or false"),
    ],
)
def test_a_first_import_names_the_line_that_keeps_a_column_from_its_type(cells, words, imported):
    (note,) = imported("q,v\n" + "".join(f"x,{cell}\n" for cell in cells))[1].notes
    assert words in note


@pytest.mark.parametrize(
    ("name", "content", "left"),
    [
        ("a.csv", "testCaseName,q\na,x\nb,y,extra", "ab"),
        ("a.csv", "testCaseName,turnIndex,q\nb,0,y\na,,x\nb,0,y", "ba"),
        ("a.csv", "q,testCaseName\nx,a\ny,y,b", "abc"),
        ("a.jsonl", '{"name":"a","data":{"q":"x"}}\n{"name":"b","data":{"q":}}', "ab"),
        ("a.jsonl", '{"name":"a","data":{"q":"x"}}\n{"name":"b","data":{"q":"\\ud800"}}', "ab"),
        ("a.jsonl", '{"name":"a","data":{"q":"x"}}\n{"na', "abc"),
    ],
)
def test_a_skipped_row_does_not_remove_its_case(name, content, left, stored, imported):
    before = services.find_case(stored, "b").data
    _, report = imported(content, name, into=stored, mode="replace")
    assert "".join(case.name for case in cases_of(stored)) == left
    assert (report.skipped, services.find_case(stored, "b").data) == (1, before)
    assert any("No case is removed" in note for note in report.notes) is ("c" in left)


@pytest.mark.parametrize("mode", ["update", "replace"])
def test_a_shared_column_edited_in_one_row_touches_no_other_case(mode, imported):
    file = "testCaseName,turnIndex,topic,q\na,0,t,1\na,1,t,2\nb,0,u,1\nb,1,u,2"
    dataset, _ = imported(file)
    fields = dataset.fields
    _, report = imported(file.replace("b,1,u", "b,1,v"), into=dataset, mode=mode)
    assert (report.in_words(), dataset.fields) == ("1 changed, 1 unchanged, 1 invalid", fields)
    assert report.invalid_rows[0].reason.count("'topic' is shared by all turns") == 1
    assert "differs between turns 1 and 2" in report.invalid_rows[0].reason


def item(question, answer):
    return {
        "input": {"messages": [{"role": "user", "content": question}]},
        "expectedOutput": [{"role": "assistant", "content": answer}],
    }


@pytest.mark.parametrize("into", ["update", "replace", None])
@pytest.mark.parametrize("name", ["", "new"])
def test_a_plain_row_joins_exported_items(into, name, make_dataset, imported):
    dataset = make_dataset([item("Ping", "Pong")])
    file = exported(dataset, "csv") + f"{name},,What is 2+2?,4".encode()
    dataset, report = imported(file, into=into and dataset, mode=into or "append")
    assert data_of(dataset) == [item("Ping", "Pong"), item("What is 2+2?", "4")]
    assert (report.changed, report.invalid) == (0, 0)


def test_named_items_may_be_plain_text_and_exported_text_stays_text(make_dataset, imported):
    assert data_of(imported("testCaseName,input,expectedOutput\na,Hi,Ho")[0]) == [item("Hi", "Ho")]
    texts = make_dataset([{"input": "Hi", "expectedOutput": "Ho"}])
    assert content_of(imported(exported(texts, "csv"))[0]) == content_of(texts)


def test_the_report_shows_where_a_long_value_changes_and_what_goes(stored, imported):
    services.set_case_field(stored, "a", "q", "x" * 999 + "old", **BY)
    file = f"testCaseName,q,tags\na,{'x' * 999}new,[1]\nb,y,[2]"
    document = imported(file, into=stored, mode="replace")[1].document()
    changed, _, removed = document["changes"]
    end = "…" + "x" * 50
    assert changed["differences"][0] == {"field": "q", "before": f"{end}old", "after": f"{end}new"}
    assert (removed["name"], removed["kind"], document["removed_fields"]) == (
        "c",
        "removed",
        ["ok"],
    )
