import csv
import io
import itertools
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets import services
from evalsite.core.cases.values import Field
from evalsite.errors import TooLarge
from tests.datasets.content import content_of, data_of, exactly, exported

TRICKY = ["007", "1.10", "NA", "TRUE", "=1+1", "'=1", "-", "@a", " x ", "a\r\nb", "[1]", "_x0041_"]
TEXT = st.text(max_size=12) | st.sampled_from([*TRICKY, "\x00", "\u2028", "${{x}}", "files/a"])
NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.integers()
JSON = st.recursive(
    st.none() | st.booleans() | NUMBER | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
VALUES = {
    "string": TEXT,
    "integer": st.integers(),
    "number": NUMBER,
    "boolean": st.booleans(),
    "object": st.dictionaries(TEXT, JSON, max_size=3),
    "array": st.lists(JSON, max_size=3),
    "file": st.fixed_dictionaries(
        {"$file": st.sampled_from(["a.pdf", "é b.png"]), "base64": st.sampled_from(["", "AAEC"])}
    ),
    "any": JSON,
}
FIELDS = [Field(kind, kind, description="Shared") for kind in VALUES]
FIELDS += [Field(f"turn {kind}", kind, per_turn=True) for kind in VALUES]
numbers = itertools.count()


def values(prefix):
    optional = {prefix + kind: each | st.none() for kind, each in VALUES.items()}
    return st.fixed_dictionaries({}, optional=optional)


CASES = st.lists(
    st.fixed_dictionaries(
        {"data": values(""), "turns": st.none() | st.lists(values("turn "), max_size=3)}
    ),
    min_size=1,
    max_size=3,
)


def files_of(dataset):
    parts = [part for _, data, turns in content_of(dataset) for part in (data, *(turns or ()))]
    references = [part.get(key) for part in parts for key in ("file", "turn file")]
    return [services.read_file(dataset.pk, each) for each in references if each]


@given(cases=CASES)
def test_export_then_import_is_the_identity(cases, make_dataset, imported):
    original = make_dataset(cases, name=f"original {next(numbers)}", fields=FIELDS)
    for format in ("jsonl", "zip"):
        copy, report = imported(exported(original, format), f"copy.{format}")
        assert exactly(content_of(copy)) == exactly(content_of(original))
        assert files_of(copy) == files_of(original)
        assert (report.skipped, report.invalid) == (0, 0)
    assert copy.fields == FIELDS


@pytest.mark.parametrize("format", ["csv", "xlsx"])
@given(texts=st.lists(TEXT.filter(bool), min_size=1, max_size=8))
def test_text_comes_back_from_a_table_unchanged(format, texts, make_dataset, imported):
    cases = [{"name": f"={at}", "=q": text} for at, text in enumerate([*texts, "plain"])]
    original = make_dataset(cases, name=f"original {next(numbers)}")
    copy, _ = imported(exported(original, format), f"copy.{format}")
    assert content_of(copy) == content_of(original)


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_table_keeps_names_types_and_turns(format, make_dataset, imported):
    shared = {"tags": ["a;b", "c,d", "e|f"], "n": -3, "x": 0.1 + 0.2, "ok": False, "o": {"k": None}}
    cases = [
        {"name": "trip", "data": shared, "turns": [{"q": "007"}, {"q": "=1+1"}]},
        {"name": "solo", "data": {"q": "NA"}},
    ]
    original = make_dataset(cases)
    assert services.export_dataset(original, format).warnings == []
    copy, _ = imported(exported(original, format), f"copy.{format}")
    assert exactly(content_of(copy)) == exactly(content_of(original))
    assert copy.fields == original.fields


def test_no_cell_is_a_formula(make_dataset, imported):
    dataset = make_dataset([{"=q": each} for each in ["=1+1", "+1", "-a", "@b", "\t=c", " =d"]])
    rows = list(csv.reader(io.StringIO(exported(dataset, "csv").decode())))
    assert all(row[2].startswith("'") for row in rows)
    sheet = zipfile.ZipFile(io.BytesIO(exported(dataset, "xlsx"))).read("xl/worksheets/sheet1.xml")
    assert b"=1+1" in sheet
    assert b"<f>" not in sheet
    assert data_of(imported("q\n'=1+1")[0]) == [{"q": "'=1+1"}]


def test_what_a_table_cannot_hold_is_said(make_dataset):
    scan = {"$file": "a.pdf", "base64": "AAEC"}
    dataset = make_dataset([{"blank": "", "scan": scan, "digits": "42", "long": "x" * 40_000}])
    empty, file, retyped = services.export_dataset(dataset, "csv").warnings
    assert "'blank'" in empty
    assert "'scan'" in file
    assert "'digits'" in retyped
    with pytest.raises(TooLarge, match="'long' has 40,000 characters"):
        services.export_dataset(dataset, "xlsx")


def test_an_object_that_looks_like_a_file_stays_an_object_in_a_zip(make_dataset, imported):
    original = make_dataset([{"o": {"$file": "a", "base64": "!"}}], fields=[Field("o", "object")])
    assert content_of(imported(exported(original, "zip"), "a.zip")[0]) == content_of(original)
