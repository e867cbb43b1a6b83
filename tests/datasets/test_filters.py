import msgspec
import pytest

from datasets import services
from datasets.listing import CaseListing
from evalsite.core.cases.filters import Condition, Filter, check_filter, compile_filter
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import InvalidInput

FIELDS = [Field("q", per_turn=True), Field("n", "integer"), Field("ok", "boolean")]
FIELDS += [Field("tags", "array")]
CASES = [
    CaseValue(0, "a", {"q": "Straße", "n": 1, "ok": True, "tags": ["geo", "sea"]}),
    CaseValue(0, "b", {"q": "4", "n": 10, "ok": False, "tags": ["geology"]}),
    CaseValue(0, "c", {"tags": []}, [{"q": "Straße"}, {"q": "Weg"}]),
]


def where(field, op, value=None):
    return {"field": field, "op": op, "value": value}


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        (where("q", "contains", "STRASSE"), "a"),
        (where("q", "eq", 4), "b"),
        (where("q", "in", ["Straße", "Weg"]), "ac"),
        (where("n", "gt", "2"), "b"),
        (where("n", "le", 1.5), "a"),
        (where("n", "ne", 1), "bc"),
        (where("n", "empty"), "c"),
        (where("ok", "eq", "FALSE"), "b"),
        (where("ok", "not_empty"), "ab"),
        (where("tags", "contains", "geo"), "a"),
        (where("testCaseName", "not_in", ["a"]), "bc"),
        ([where("n", "ge", 1), where("ok", "eq", True)], "a"),
        ({"any": [where("n", "eq", 10), where("tags", "empty")]}, "bc"),
    ],
)
def test_a_case_matches_if_all_its_turns_do(condition, names):
    parsed = msgspec.convert(condition, Filter)
    assert check_filter(parsed, FIELDS) == []
    matches = compile_filter(parsed, FIELDS)
    assert "".join(case.name for case in CASES if matches(case)) == names


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (where("tag", "empty"), "Did you mean 'tags'?"),
        (where("q", "gt", "x"), "does not suit"),
        (where("ok", "gt", 1), "does not suit"),
        (where("n", "eq", "many"), "only with a number"),
        (where("n", "in", 1), "needs a list"),
        (where("n", "eq"), "needs a value"),
        ({"all": []}, "at least one"),
        ([where("n", "empty")] * 201, "at most 200"),
    ],
)
def test_a_bad_condition_says_why(condition, message):
    (problem,) = check_filter(msgspec.convert(condition, Filter), FIELDS)
    assert message in problem.message


def test_selecting_searching_and_sorting(make_dataset):
    cases = [{"name": "a", "n": 10}, {"name": "b"}, {"name": "c", "n": 9}, {"name": "d", "n": "É"}]
    dataset = make_dataset(cases, fields=FIELDS)
    selection = services.select_cases(dataset, filter=Condition(field="n", op="gt", value=9))
    assert (len(selection.ids), selection.filtered, selection.invalid) == (1, 2, 1)
    listing = CaseListing(dataset)
    assert [each.name for each in listing.sorted_by("n", descending=False)] == list("cadb")
    assert [each.name for each in listing.containing(["é"])] == ["d"]
    assert [each.name for each in listing.with_validity(True)[1:3]] == ["b", "c"]


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        (where("q", "contains", "weg"), "c"),
        (where("q", "not_contains", "weg"), "ab"),
        (where("q", "eq", "Straße"), "ac"),
        (where("q", "ne", "Straße"), "b"),
        (where("q", "not_in", ["Weg", "4"]), "a"),
        ([where("q", "eq", "Weg"), where("q", "eq", "Straße")], "c"),
    ],
)
def test_a_search_finds_a_conversation_by_any_of_its_turns(condition, names):
    matches = compile_filter(msgspec.convert(condition, Filter), FIELDS, in_any_turn=True)
    assert "".join(case.name for case in CASES if matches(case)) == names


def test_the_page_and_the_api_look_in_each_turn_and_name_a_wrong_value(make_dataset, web, api):
    dataset = make_dataset([{"name": "talk", "n": 1, "turns": [{"q": "A refund?"}, {"q": "Why?"}]}])
    page = f"/p/default/datasets/{dataset.pk}/"
    assert "A refund?" in web.get(f"{page}?field=q&op=contains&value=refund").text
    assert "compared only with a number" in web.get(f"{page}?field=n&op=eq&value=many").text
    query = {"filter": msgspec.json.encode(where("q", "contains", "refund")).decode()}
    assert "talk" in api.get(f"/api/v1/datasets/{dataset.pk}/cases", query).text


def test_amounts_that_are_text_can_be_compared(make_dataset):
    prices = ["19.90", "$1,200.00", "4,50", "($30.00)", "35%", "free"]
    dataset = make_dataset([{"price": price, "q": "x"} for price in prices])
    chosen = services.select_cases(dataset, filter=Condition(field="price", op="gt", value=4))
    assert [case.data["price"] for case in services.load_cases(chosen.ids)] == prices[:3]
    with pytest.raises(InvalidInput, match="'q' holds no numbers"):
        services.select_cases(dataset, filter=Condition(field="q", op="gt", value=4))
