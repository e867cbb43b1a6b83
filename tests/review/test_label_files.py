import csv
import io

import openpyxl
import pytest

from evalsite.errors import InvalidInput
from runs.review.calibration import calibrate
from runs.review.label_export import export_labels
from runs.review.label_import import import_labels
from runs.review.labels import give_label
from runs.review.models import Label
from runs.review.queues import create_queue
from tests.results.stored import stored_run


@pytest.fixture
def queue(project):
    return create_queue(stored_run(project, [1, 1, 0]), actor="tests")


@pytest.fixture
def load(queue, tmp_path):
    def load(content, name="labels.csv", into=queue, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_labels(into, path, name=name, actor="ann", **options)

    return load


def stored():
    return sorted(
        Label.objects.values_list("case_name", "verdict", "comment", "reviewer", "source")
    )


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_export_imports_again_without_loss(queue, load, kind):
    first, second, _ = queue.items.all()
    give_label(first, "pass", actor="ann", comment='=1+1, "so"\nand ü')
    give_label(first, "fail", actor="@bob")
    give_label(second, "unsure", actor="bot", source="model")
    before, content = stored(), b"".join(export_labels(queue, kind))
    Label.objects.all().delete()
    report = load(content, f"labels.{kind}")
    assert (report["added"], report["without_verdict"], stored()) == (3, 1, before)
    assert load(content, f"labels.{kind}")["replaced"] == 3


def test_a_sheet_to_fill_in_is_blind_and_holds_no_formula(queue):
    give_label(queue.items.first(), "fail", actor="ann", comment="=cmd()")
    assert b"'=cmd()" in b"".join(export_labels(queue, "csv"))
    text = b"".join(export_labels(queue, "csv", blank=True)).decode("utf-8-sig")
    rows = sorted(list(row.values())[:-1] for row in csv.DictReader(io.StringIO(text)))
    assert rows[0] == ["c0", "0", "q0", "The answer is a0.", "", "", "", ""]
    assert len(rows) == 3


@pytest.mark.parametrize(
    "text",
    [
        "testCaseName,verdict\nc0,pass\nc2,fail\nc1,\n",
        "Case;Label\r\nc0;PASS\r\n;\r\nc2; Failed \r\n",
        "My labels of May\n\nTest case name\tPassed\nc0\tyes\nc2\tNo\n",
        "\ufeffname,answer,verdict\nc0,The  answer is a0.,1\nc2,,0\nc2,,0\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_labels(load, text):
    load(text)
    assert stored() == [("c0", "pass", "", "ann", "human"), ("c2", "fail", "", "ann", "human")]


def test_a_workbook_can_be_marked_as_a_models(load):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["case", "passed"], ["c0", True], ["c1", 0]):
        book.active.append(row)
    book.save(content)
    load(content.getvalue(), "labels.xlsx", model_labelled=True)
    assert stored() == [("c0", "pass", "", "model", "model"), ("c1", "fail", "", "model", "model")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c1,maybe,,", "'maybe' is not pass, fail or unsure"),
        ("c9,pass,,", "no answer to a case named 'c9'"),
        (",pass,,", "names no case"),
        ("c1,pass,Something else,", "for another answer"),
        ("c0,fail,,", "An earlier row has another verdict by ann"),
        ("c1,pass,,oracle", "'oracle' is not human or model"),
    ],
)
def test_a_mistake_names_its_line_and_nothing_is_stored(load, row, message):
    with pytest.raises(InvalidInput, match=f"labels.csv, line 3: .*{message}"):
        load(f"case,verdict,answer,source\nc0,pass,,\n{row}\n")
    assert stored() == []


def test_a_file_with_no_verdicts_says_so(load):
    with pytest.raises(InvalidInput, match="column named `verdict`"):
        load("case,grade\nc0,pass\n")


def test_labels_outside_the_sample_calibrate_but_do_not_correct(project, load):
    queue = create_queue(stored_run(project, [1] * 50), size=5, actor="tests")
    report = load("case,verdict\n" + "".join(f"c{n},fail\n" for n in range(50)), into=queue)
    (version,) = calibrate(queue)["versions"]
    assert (report["outside_sample"], version["all"]["answers"]) == (45, 50)
    assert (version["score"].labels, version["score"].corrected) == (5, None)
