"""What a case or a suite writes itself: checks, expressions, paths, and judges' prompts."""

import json

import pytest

from datasets.services import find_case
from datasets.views.cells import field_key
from evalsite.errors import InvalidInput
from runs.models import Score
from runs.results.summaries import summary_of
from suites.services.freezing import notices
from tests.tabs import Tab

CHECKS = [{"type": "checks"}]


def outputs(run):
    return {trial.case_name: trial.outputs for trial in run.trials.all()}


def test_each_case_has_its_own_checks(make_echo_suite, play, judge_server):
    judge_server.respond = lambda request: json.dumps({"reason": "Curt.", "passed": False})
    has, polite = {"type": "contains", "expected": "Lima"}, {"prompt": "Is it polite?"}
    cases = [
        {"name": "one", "q": "It is Lima", "checks": [has]},
        {"name": "half", "q": "Lima", "checks": [has, {"type": "llm_judge", "config": polite}]},
        {"name": "none", "q": "Anything"},
    ]
    run = play(make_echo_suite(cases, metrics=CHECKS, judge=judge_server.target()))

    assert outputs(run) == {
        "one": {"checks::passed": 1, "checks::share": 1},
        "half": {"checks::passed": 0, "checks::share": 0.5},
        "none": {},
    }
    assert (run.score, len(judge_server.requests)) == (0.5, 1)
    assert Score.objects.get(trial__case_name="half").details["reason"] == "Failed: llm_judge"


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"type": "contain", "expected": "x"}, "Did you mean 'contains'"),
        ({"type": "llm_judge", "config": {"prompt": "Good?"}}, "needs a `judge`"),
        ({"type": "contains"}, "ground_truth"),
        ({"type": "expression", "config": {"value": "response.cots < 1"}}, "response.cots"),
    ],
)
def test_a_mistaken_check_names_its_case_and_costs_no_call(
    make_echo_suite, play, model_server, check, words
):
    suite = make_echo_suite([{"name": "odd", "q": "x", "checks": [check]}], metrics=CHECKS)
    with pytest.raises(InvalidInput, match=f"(?s)'odd'.*{words}"):
        play(suite)
    assert model_server.requests == []


def test_checks_that_nothing_applies_are_told(make_echo_suite):
    suite = make_echo_suite(
        [{"q": "x", "a": "x", "checks": [{"type": "contains", "expected": "y"}]}]
    )
    assert "nothing applies" in notices(suite)[0].message


def test_the_panel_gives_a_case_its_first_checks(make_echo_suite, web):
    dataset = make_echo_suite(1).dataset
    address, key = f"/p/default/datasets/{dataset.pk}/cases/1/", f"data-{field_key('checks')}"
    assert Tab(web, address, "case-form").send().is_saved
    dataset.refresh_from_db()
    assert [each.name for each in dataset.fields] == ["q", "a"]

    rows = {"type": ["contains", "llm_judge", "contains"], "text": ["3.10", "Kind?", ""]}
    rows["more"] = ["", '{"threshold": 1}', ""]
    assert (
        Tab(web, address, "case-form").send(**{f"{key}-{k}": v for k, v in rows.items()}).is_saved
    )
    dataset.refresh_from_db()
    assert dataset.fields[-1].name == "checks"
    assert find_case(dataset, 1).data["checks"] == [
        {"type": "contains", "expected": "3.10"},
        {"type": "llm_judge", "threshold": 1, "config": {"prompt": "Kind?"}},
    ]
    version = dataset.version
    assert Tab(web, address, "case-form").send().is_saved
    dataset.refresh_from_db()
    assert dataset.version == version


def test_an_expression_is_a_metric_or_an_input(make_echo_suite, play, model_server):
    number = {"ground_truth": {"expression": '$substringAfter(data.answer, "#### ")'}}
    metrics = [
        {"type": "numeric_match", "inputs": number},
        {"name": "cheap", "type": "expression", "config": {"value": "response.cost < 0.000003"}},
        {"name": "odd", "type": "expression", "config": {"value": "response.answer"}},
    ]
    cases = [{"name": "a", "q": "1200", "answer": "2 * 600\n#### 1,200"}]
    cases += [{"name": "b", "q": "It is 7", "answer": "7 - 1\n#### 6"}]
    target = model_server.target(price={"input": 1, "output": 1})
    run = play(make_echo_suite(cases, metrics=metrics, target=target))

    assert outputs(run) == {
        "a": {"numeric_match::numeric_match": 1, "cheap::value": 1},
        "b": {"numeric_match::numeric_match": 0, "cheap::value": 0},
    }
    assert [each.outputs[0].binary for each in run.frozen.metrics] == [True, True, False]
    assert "must give true, false or a number" in summary_of(run).targets[0].errors[0].example


def test_a_placeholder_follows_a_path(make_echo_suite, play, model_server):
    case = {"list": ["x", "y"], "order": {"id": 7, "lines": [{"n": 2}]}, "order.note": "own"}
    prompt = "${{list[1]}} ${{order.id}} ${{order.lines[0].n}} ${{order.note}} ${{list[5]:none}}"
    play(make_echo_suite([case], prompt=prompt, metrics=[]))
    assert model_server.requests[0].prompt == "y 7 2 own none"


def test_a_judge_reads_fields_and_may_give_a_label_alone(make_echo_suite, play, judge_server):
    judge_server.queue('{"tone": "warm"}', '{"tone": "warm"}')
    schema = {
        "type": "object",
        "properties": {"tone": {"enum": ["warm", "cold"], "type": "string"}},
    }
    label = {"type": "llm_judge", "config": {"prompt": "Tone of ${{q}}?", "schema": schema}}
    metrics = [label, {"type": "contains", "inputs": {"ground_truth": {"constant": "never"}}}]
    cases = [{"q": "${{q}}"}, {"q": "b"}]
    run = play(make_echo_suite(cases, metrics=metrics, judge=judge_server.target()))

    found = summary_of(run).targets[0].outputs["llm_judge::tone=warm"]
    assert (found.mean, found.in_score, run.score) == (1, False, 0)
    asked = sorted(each.messages[0]["content"] for each in judge_server.requests)
    assert ("Tone of ${{q}}?" in asked[0], "Tone of b?" in asked[1]) == (True, True)


def test_similarity_is_the_cosine_of_the_embeddings(make_echo_suite, play, judge_server):
    vectors = {"cat": [3, 4], "kitten": [4, 3], "dog": [-3, -4]}
    judge_server.respond = lambda request: {
        "data": [{"index": n, "embedding": vectors[t]} for n, t in enumerate(request.json["input"])]
    }
    cases = [{"name": each, "q": each, "expected": "cat"} for each in ("kitten", "dog")]
    metrics = [{"type": "similarity"}]
    run = play(make_echo_suite(cases, metrics=metrics, embeddings=judge_server.target()))

    assert {name: each["similarity::similarity"] for name, each in outputs(run).items()} == {
        "kitten": pytest.approx(0.96),
        "dog": 0,
    }


@pytest.mark.parametrize(
    ("actual", "expected", "score"),
    [
        ("The Eiffel Tower!", "eiffel tower", 1),
        ("in Paris, France", "Paris", 0.5),
        ("Paris", ["Lyon", "Paris"], 1),
        ("no no no", "no", 0.5),
        ("北京市", "北京", 0.8),
        ("", "Paris", 0),
    ],
)
def test_token_f1(service, actual, expected, score):
    found = service.evaluate("token_f1", actual=actual, ground_truth=expected)
    assert found == {"token_f1": pytest.approx(score)}
