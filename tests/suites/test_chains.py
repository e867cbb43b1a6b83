"""What a chain's later requests read, and which of its replies a metric scores."""

import pytest

from suites.services import check_suite, freeze

CHAIN = [{"name": "draft", "prompt": "Think: ${{country}}"}, {"name": "verify", "prompt": "Say"}]
CASES = [{"country": "Peru", "expected": "Lima"}]


def conditional(make_suite, condition):
    metrics = [{"type": "exact_match", "condition": condition}]
    return make_suite(requests=CHAIN, cases=CASES, metrics=metrics)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ('request.name = "verfy"', "Did you mean 'verify'?"),
        ("'gone' = request.`name`", "The requests' names are 'draft', 'verify'."),
        ('turn.last and request.name != "gone"', "named 'gone'"),
        ('request.name in ["draft", "gone"]', "named 'gone'"),
        ('$not((request.name) = "Verify")', "Did you mean 'verify'?"),
        ('$exists(request[name = "gone"])', "named 'gone'"),
        ('request.(name = "gone")', "named 'gone'"),
        ('($n := $$.request.name; $n = "gone")', "named 'gone'"),
        ('$contains(request.name, "gone") or turn.last', "is true of no request"),
        ("$not($contains(request.name, /^g/i))", "is true of no request"),
        ('$lowercase(request.name) != "gone"', "is true of no request"),
        ('request.name ~> $contains("gone")', "is true of no request"),
        ("request.index = 2", "from 0 to 1"),
        ("request.index = -1", "never -1"),
        ('request.index = "1"', "never the text '1'"),
        ("request.index > 1", "is true of no request"),
        ("request.index = request.total", "is true of no request"),
        ("turn.index = -1", "turn.index is never -1"),
    ],
)
def test_a_condition_on_a_request_that_is_not_there_is_invalid(make_suite, condition, cause):
    (problem,) = check_suite(conditional(make_suite, condition))

    assert (problem.code, problem.dotted_path) == ("UNRESOLVED_REFERENCE", "metrics[0].condition")
    assert cause in problem.message


@pytest.mark.parametrize(
    "condition",
    [
        'request.name = "verify" and data.country = "gone"',
        "request.name = data.country",
        '$contains(request.name, "ver") and request.index >= 0',
        '$uppercase(request.name) = "DRAFT"',
        "request.index in [0, 1] and turn.index = 7",
        "request.index = request.total - 1",
        '$exists(response.tool_calls[name = "gone"])',
        "$count($map([1], function($request) {$request.index = 9})) > 0",
    ],
)
def test_a_condition_that_can_hold_is_valid(make_suite, condition):
    assert check_suite(conditional(make_suite, condition)) == []


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("answer", {}, {"prompt": "Check ${{answer}}"}),
        ("answer", {}, {"system": "${{ answer|string:none }}", "prompt": "Check"}),
        ("answer", {}, {"jsonata": '{"messages": [{"content": "${{answer}}"}]}'}),
        ("answer", {}, {"query": {"a": "${{answer}}"}, "prompt": "Check"}),
        ("tool_calls", {}, {"prompt": "${{tool_calls}}"}),
        ("city", {"columns": {"city": "id"}}, {"prompt": "${{city}}"}),
        ("reasoning", {"columns": {"reasoning": "id"}}, {"prompt": "${{reasoning}}"}),
    ],
)
def test_a_name_that_is_both_field_and_column_must_be_bound(make_suite, name, first, second):
    def problems(title, **binding):
        bound = second | ({"bindings": {name: binding}} if binding else {})
        requests = [{"prompt": f"${{{{{name}}}}}"} | first, bound]
        return check_suite(
            make_suite(name=title, requests=requests, cases=[{name: "a"}], metrics=[])
        )

    (problem,) = problems("unbound")

    assert (problem.code, problem.path[:2]) == ("REQUIRED", ("requests", 1))
    assert problems("column", response=name) == problems("field", data=name) == []


def test_a_field_wins_over_the_built_in_reasoning(make_suite, play_suite, model_server):
    requests = [{"prompt": "Think"}, {"prompt": "${{reasoning}}"}]
    target = {"url": model_server.url, "model": "scripted"}
    suite = make_suite(target=target, requests=requests, cases=[{"reasoning": "mine"}], metrics=[])

    ((_, second),) = play_suite(suite)

    assert second.sent["body"]["messages"][-1]["content"] == "mine"


def test_a_metric_with_its_defaults_scores_the_last_request(make_suite, model_server, play, web):
    model_server.respond = lambda request: "Hm." if "Think" in str(request.json) else "Lima"
    cases = [{"country": n, "expected": each} for n, each in enumerate(["Lima", "Lima", "Oslo"])]
    target = {"url": model_server.url, "model": "scripted"}
    requests = [CHAIN[0], {"prompt": "Say ${{country}}"}]
    metrics = [{"type": "exact_match"}]
    suite = make_suite(target=target, requests=requests, cases=cases, metrics=metrics)

    assert play(suite).score == pytest.approx(2 / 3)
    assert "The last request only" in web.get(f"/p/default/suites/{suite.pk}/metrics/").text


@pytest.mark.parametrize(
    ("metric", "columns", "condition"),
    [
        ({"type": "contains"}, {}, "request.last"),
        ({"type": "contains", "condition": " "}, {}, "request.last"),
        ({"type": "llm_judge", "config": {"prompt": "Right?"}}, {}, "request.last"),
        ({"type": "contains", "condition": "true"}, {}, "true"),
        ({"type": "valid_json"}, {}, None),
        ({"type": "contains", "inputs": {"ground_truth": {"constant": "a"}}}, {}, None),
        ({"type": "contains", "inputs": {"actual": {"response": "id"}}}, {"id": "id"}, None),
        ({"type": "contains"}, {"answer": "id"}, None),
    ],
)
def test_the_snapshot_says_which_requests_are_scored(make_suite, metric, columns, condition):
    first, judge = CHAIN[0] | {"columns": columns}, {"url": "http://127.0.0.1:9/v1"}
    parts = {"cases": CASES, "metrics": [metric], "judge": judge}

    (chained,) = freeze(make_suite(requests=[first, CHAIN[1]], **parts)).metrics
    (alone,) = freeze(make_suite(name="alone", requests=[first], **parts)).metrics

    assert chained.condition == condition
    assert (chained.version != alone.version) == (condition == "request.last")
