import pytest

from datasets.services import change_schema
from evalsite.core.cases.values import Field
from evalsite.errors import InvalidInput
from runs.models import Run
from runs.services import RunOptions, create_run
from suites.models import Suite
from suites.services import check_suite

MISFIT = "REQUEST_BODY_VALIDATION_ERROR"
HELLO = [{"role": "user", "content": "Hello"}]


def target(protocol):
    return {"url": "http://127.0.0.1:9/v1", "model": "scripted", "protocol": protocol}


def request(protocol="chat", **parts):
    return {"target": target(protocol), "requests": [parts]}


@pytest.mark.parametrize(
    ("changes", "code", "cause", "tab"),
    [
        ({"target": None}, "REQUIRED", "no target", "target/"),
        ({"cases": None}, "REQUIRED", "No dataset linked", "cases/"),
        ({"prompt": None}, "REQUIRED", "needs a `prompt`", "method/"),
        ({"prompt": "${{contry}}"}, "REQUIRED", "Did you mean 'country'?", "method/"),
        (
            {"requests": [{"prompt": "${{late}}"}, {"prompt": "b", "columns": {"late": "id"}}]},
            "REQUIRED",
            "no value until a request has defined it",
            "method/",
        ),
        (request(prompt="${{v}}", bindings={"v": {"data": "x"}}), "UNKNOWN", "'x'", "method/"),
        (request(prompt="a", bindings={"v": {"constant": 1}}), "ADDITIONAL", "'v'", "method/"),
        (request(jsonata='{"a": $data.city}'), "UNKNOWN", "no field 'city'", "method/"),
        (request(jsonata='{"a": $country}'), "UNRESOLVED_REFERENCE", "$data.country", "method/"),
        (request(body={"prompt": "a"}), MISFIT, "messages", "method/"),
        (request("messages", body={"model": "x", "messages": HELLO}), MISFIT, "model", "method/"),
        (request("responses", body={"model": "x", "input": "a"}), MISFIT, "model", "method/"),
        (request("messages", jsonata='{"model": "x"}'), MISFIT, "must be 'scripted'", "method/"),
        (request("responses", jsonata='($a := 1; {"model": "x"})'), MISFIT, "model", "method/"),
        (request("http", prompt="a"), MISFIT, "plain HTTP", "method/"),
        (request("mcp", prompt="a"), MISFIT, "needs a `tool`", "method/"),
        (request(tool="add"), MISFIT, "not an MCP toolset", "method/"),
        (
            {"target": target("mcp"), "requests": [{"tool": "add"}] * 2},
            MISFIT,
            "chains are not supported for MCP",
            "method/",
        ),
        ({"filter": {"field": "size", "value": 1}}, "UNKNOWN_FIELD", "'size'", "cases/"),
        ({"cases": [{"country": "Peru"}]}, "UNRESOLVED_REFERENCE", "capital", "metrics/"),
    ],
)
def test_a_warning_has_a_code_and_a_remedy_and_blocks_runs(
    make_suite, web, changes, code, cause, tab
):
    suite = make_suite(**changes)

    (problem,) = check_suite(suite)
    (shown,) = web.get(f"/p/default/suites/{suite.pk}/").context["suite_warnings"]

    assert (problem.code, shown.code) == (code, code)
    assert cause in problem.message
    assert shown.url.startswith(f"/p/default/suites/{suite.pk}/{tab}")
    with pytest.raises(InvalidInput):
        create_run(suite, RunOptions(), actor="tests")
    assert not Run.objects.exists()


def test_validity_follows_the_dataset(make_suite, make_dataset):
    dataset = make_dataset([{"country": "Peru"}])
    suite = make_suite(dataset=dataset.name)
    assert len(check_suite(suite)) == 1

    change_schema(dataset, [Field("country"), Field("capital")], actor="tests")

    assert check_suite(Suite.objects.get()) == []


@pytest.mark.parametrize("model", ['"scripted"', '"${{country}}"', "$data.country"])
def test_a_jsonata_body_may_name_the_targets_model_or_compute_one(make_suite, model):
    body = '{"model": ' + model + ', "metadata": {"model": "x"}}'

    assert check_suite(make_suite(**request("messages", jsonata=body))) == []


def body(model, **parts):
    return {"body": {"model": model, "messages": HELLO}, **parts}


@pytest.mark.parametrize(
    "parts",
    [
        body("small"),
        body("${{m:small}}"),
        body("${{m}}", bindings={"m": {"constant": "small"}}),
        body("sm${{m}}", bindings={"m": {"constant": "all"}}),
        body("${{country}}"),
        body("small", path="/chat/completions"),
        {"multipart": {"model": "small"}},
        {"jsonata": '{"model": "small", "messages": []}'},
        {"jsonata": '{"model": $data.country, "messages": []}'},
        {"jsonata": '$merge([{"messages": []}, {"model": "small"}])'},
        {"jsonata": '$data.country ? {"model": "small"} : {"messages": []}'},
    ],
)
def test_two_targets_are_never_scored_on_one_model(make_suite, parts):
    targets = [target("chat") | {"model": model} for model in ("small", "large")]

    (problem,) = check_suite(make_suite(targets=targets, requests=[parts]))

    assert problem.code == MISFIT
    assert "`model` out" in problem.message


def test_a_targets_params_may_not_name_another_model(make_suite):
    targets = [
        target("chat") | {"model": model, "params": {"model": "small"}}
        for model in ("small", "large")
    ]

    (problem,) = check_suite(make_suite(target=None, targets=targets))

    assert "`params` of 'large' name another model" in problem.message


@pytest.mark.parametrize("model", ["scripted", "${{m:scripted}}", "${{m|string:}}", "${{country}}"])
def test_a_body_may_name_the_targets_model_or_take_the_cases(make_suite, model):
    assert check_suite(make_suite(requests=[body(model)])) == []
