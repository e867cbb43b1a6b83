import pytest

from datasets import services
from evalsite.core.cases.values import Field
from evalsite.errors import Conflict, InvalidInput
from tests.datasets.content import content_of, data_of, exactly

BY = {"actor": "tests"}
SCHEMA = [
    Field("q", required=True, per_turn=True),
    Field("n", "integer"),
    Field("scan", "file"),
    Field("input", "object"),
]


@pytest.mark.parametrize(
    ("case", "code"),
    [
        ({"q": "x", "n": None}, None),
        ({"turns": [{"q": "x"}] * 10}, None),
        ({"n": 1}, "REQUIRED"),
        ({"turns": [{"q": "x"}, {}]}, "REQUIRED"),
        ({"q": "x", "n": "1"}, "TYPE"),
        ({"q": "x", "n": True}, "TYPE"),
        ({"q": "x", "scan": "missing.pdf"}, "TYPE"),
        ({"turns": [{"q": "x", "n": 1}]}, "INVALID_SCOPE"),
        ({"turns": [{"q": "x"}] * 201}, "TOO_MANY_TURNS"),
        ({"q": "x", "input": {"messages": [{"role": "robot", "content": "x"}]}}, "MESSAGES"),
    ],
)
def test_an_invalid_case_is_saved_marked_and_left_out_of_runs(case, code, make_dataset):
    dataset = make_dataset([case], fields=SCHEMA)
    ((_, data, turns),) = content_of(dataset)
    problems = services.validator_for(dataset).problems(data, turns)
    assert [each.code for each in problems] == ([code] if code else [])
    selection = services.select_cases(dataset)
    assert (len(selection.ids), selection.invalid) == ((0, 1) if code else (1, 0))


def test_raising_the_limit_on_turns_takes_effect_at_once(make_dataset, monkeypatch):
    dataset = make_dataset([{"turns": [{"q": "x"}] * 11}])
    monkeypatch.setenv("TEST_CASE_MULTI_TURN_MAX_TURNS", "11")
    assert len(services.select_cases(dataset).ids) == 1


def test_a_new_type_is_previewed_and_converts_only_without_loss(make_dataset):
    texts = ["42", "007", "NA"]
    dataset = make_dataset([{"name": each, "v": each} for each in texts])
    preview = services.change_schema(dataset, [Field("v", "integer")], preview=True, **BY)
    assert (preview.converted, preview.invalidated, dataset.version) == (1, 2, 1)
    assert [each.name for each in preview.examples] == ["007", "NA"]
    assert (
        services.change_schema(dataset, [Field("v", "integer")], **BY).examples == preview.examples
    )
    assert exactly([each["v"] for each in data_of(dataset)]) == exactly([42, "007", "NA"])
    assert services.change_schema(dataset, [Field("v")], **BY).mended == 2
    assert [each["v"] for each in data_of(dataset)] == texts


def test_a_removed_field_keeps_its_values(make_dataset):
    dataset = make_dataset([{"name": "a", "q": "x", "note": "keep"}])
    assert services.change_schema(dataset, [Field("q")], **BY).kept_values == {"note": 1}
    services.set_case_field(dataset, "a", "q", "y", **BY)
    assert (dataset.fields, data_of(dataset)) == ([Field("q")], [{"q": "y", "note": "keep"}])
    with pytest.raises(Conflict, match="has a value for 'note'"):
        services.change_schema(dataset, [Field("note")], renames={"q": "note"}, **BY)


def test_two_fields_can_swap_names(make_dataset):
    dataset = make_dataset([{"a": "1", "b": "2"}])
    services.change_schema(dataset, [Field("b"), Field("a")], renames={"a": "b", "b": "a"}, **BY)
    assert data_of(dataset) == [{"b": "1", "a": "2"}]


def test_a_change_of_scope_moves_only_values_that_agree(make_dataset):
    same, differing = [{"q": "x"}, {"q": "x"}], [{"q": "x"}, {"q": "y"}]
    dataset = make_dataset([{"name": "a", "turns": same}, {"name": "b", "turns": differing}])
    before = content_of(dataset)
    assert services.change_schema(dataset, [Field("q")], **BY).invalidated == 1
    assert content_of(dataset) == [("a", {"q": "x"}, [{}, {}]), ("b", {}, differing)]
    services.change_schema(dataset, [Field("q", per_turn=True)], **BY)
    assert content_of(dataset) == before


def test_a_restore_brings_back_the_schema_and_validity(make_dataset):
    dataset = make_dataset([{"q": "x"}])
    services.change_schema(dataset, [Field("q"), Field("a", required=True)], **BY)
    assert services.select_cases(dataset).invalid == 1
    services.restore_version(dataset, 1, **BY)
    assert (dataset.fields, services.select_cases(dataset).invalid) == ([Field("q")], 0)


@pytest.mark.parametrize("names", [["a", "a"], [" "], ["turnindex"], ["x" * 256], ["a\x00"]])
def test_a_bad_field_name_is_refused(names, make_dataset):
    with pytest.raises(InvalidInput, match="A field can't be named"):
        make_dataset(fields=[Field(name) for name in names])
