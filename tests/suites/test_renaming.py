"""References follow a rename, and a delete names what depends on it."""

import msgspec
import pytest

from datasets.services import change_schema
from evalsite.core.cases.values import Field
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.spec import Definition, RequestSpec, as_document
from evalsite.errors import Conflict
from evalsite.targets.services import delete_target, save_target
from metrics.evaluators import delete_evaluator, save_evaluator
from metrics.providers import delete_provider, save_provider
from runs.models import RunConfig
from runs.services.configs import save_config
from suites.models import Suite
from suites.renaming import Renames, renamed
from suites.services import check_suite, freeze, save_suite_document, suite_document, update_suite
from suites.views.metrics.services import save_metric
from tests.fixtures.suites import add_target

URL = "http://127.0.0.1:9/v1"
RENAMES = Renames(
    fields={"q": "question", "ref": "Ideal Answer", "odd": "a|b", "x": "y", "y": "x", "n": "id"},
    columns={"item": "order", "raw": "raw text"},
    requests={"verify": 'check "it"'},
    indexes={2: 1},
)
FIELDS = ["q", "ref", "odd", "x", "y", "n", "qq"]
FIRST = {"prompt": "a", "columns": {"order": "id", "raw text": "model", "id": "object"}}


def after(**parts):
    return as_document(renamed(msgspec.convert(parts, Definition), RENAMES, FIELDS))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("data.q", "data.question"),
        ('data.qq = "data.q" /* data.q */', 'data.qq = "data.q" /* data.q */'),
        ("data.ref = response.item", "data.`Ideal Answer` = response.order"),
        ("data.x > data.`y`", "data.y > data.x"),
        ("$exists($$.data.q[0].q)", "$exists($$.data.question[0].q)"),
        (
            "$exists(data[q = 'é😀']) and data.'q'",
            "$exists(data[question = 'é😀']) and data.\"question\"",
        ),
        ('$lookup(data, "q")', '$lookup(data, "question")'),
        ("($d := data; $d.q)", "($d := data; $d.question)"),
        ("response.q or response.tool_calls[item]", "response.q or response.tool_calls[item]"),
        ("'verify' != request.name", r'"check \"it\"" != request.name'),
        ('request.name in ["a\\"", "verify"]', r'request.name in ["a\"", "check \"it\""]'),
        ('$contains(request.name, "verify")', r'$contains(request.name, "check \"it\"")'),
        ('data.qq = "verify" and turn.index = 2', 'data.qq = "verify" and turn.index = 2'),
        ("request.index in [0,2]", "request.index in [0,1]"),
        ("data.q = (", "data.q = ("),
    ],
)
def test_a_condition_follows(old, new):
    assert after(metrics=[{"type": "contains", "condition": old}])["metrics"][0]["condition"] == new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            {"prompt": "${{ q }} ${{qq}} \\${{q}} q"},
            {"prompt": "${{ question }} ${{qq}} \\${{q}} q"},
        ),
        ({"system": "${{ref|string:q}}"}, {"system": "${{Ideal Answer|string:q}}"}),
        ({"path": "/${{item}}/${{x}}${{y}}"}, {"path": "/${{order}}/${{y}}${{x}}"}),
        ({"body": {"${{q}}": [1, "${{q}}"]}}, {"body": {"${{question}}": [1, "${{question}}"]}}),
        ({"prompt": "${{odd}}"}, {"prompt": "${{odd}}", "bindings": {"odd": {"data": "a|b"}}}),
        ({"prompt": "${{n}}"}, {"prompt": "${{n}}", "bindings": {"n": {"data": "id"}}}),
        ({"prompt": "${{id}}"}, {"prompt": "${{id}}", "bindings": {"id": {"response": "id"}}}),
        (
            {"prompt": "${{q}}", "bindings": {"q": {"response": "item"}}},
            {"prompt": "${{q}}", "bindings": {"q": {"response": "order"}}},
        ),
        (
            {"jsonata": '{"a": ${{q}}, "q": $data.q & "${{x}}", "c": $item.q}'},
            {"jsonata": '{"a": ${{question}}, "q": $data.question & "${{y}}", "c": $order.q}'},
        ),
        (
            {"jsonata": "[$raw]"},
            {"jsonata": "[$raw]", "bindings": {"raw": {"response": "raw text"}}},
        ),
    ],
)
def test_a_request_follows(old, new):
    assert after(requests=[FIRST, old])["requests"][1] == new


CHAIN = [
    {"name": "draft", "prompt": "${{country}}", "columns": {"context": "id", "extra": "model"}},
    {"name": "verify", "prompt": "Check ${{extra}}"},
]
RIGHT = {"name": "right", "type": "exact_match", "condition": 'request.name = "verify"'}
JUDGED = {"name": "judged", "type": "llm_judge", "config": {"prompt": "Good?", "model": "critic"}}


@pytest.fixture
def critic(project):
    return add_target(project, {"name": "critic", "url": URL, "model": "big"})


@pytest.fixture
def suite(make_suite, critic):
    return make_suite(
        cases=[{"country": "Peru", "expected": "Lima", "answer": "A decoy", "n": 1}],
        filter=[{"any": [{"field": "n", "op": "gt", "value": 0}]}],
        requests=CHAIN,
        metrics=[RIGHT, JUDGED],
        score={"weights": {"right::exact_match": 3, "judged::passed": 1}},
    )


def stored():
    suite = Suite.objects.get(name="capitals")
    assert check_suite(suite) == []
    return suite


@pytest.mark.parametrize("way", ["page", "patch", "put"])
def test_metrics_follow_a_request_and_its_columns(suite, api, way):
    first = CHAIN[0] | {"columns": {"passages": "id", "more": "model"}}
    requests = [first, CHAIN[1] | {"name": "final"}]
    if way == "page":
        update_suite(suite, actor="tests", requests=msgspec.convert(requests, list[RequestSpec]))
    else:
        rest = suite_document(suite) if way == "put" else {}
        getattr(api, way)(f"/api/v1/suites/{suite.pk}", rest | {"requests": requests})

    snapshot = freeze(stored())

    assert snapshot.metrics[0].condition == 'request.name = "final"'
    assert snapshot.metrics[1].inputs["context"].source.response == "passages"
    assert snapshot.requests[1].prompt == "Check ${{more}}"


def test_a_column_with_another_expression_is_not_the_same_column(suite, api):
    first = CHAIN[0] | {"columns": {"context": "id", "other": "usage"}}

    reply = api.patch(f"/api/v1/suites/{suite.pk}", {"requests": [first, CHAIN[1]]}).json()

    assert not reply["valid"]


def test_weights_follow_a_metric_and_a_new_one_gets_one(suite, api):
    metrics = [RIGHT | {"name": "exact"}, JUDGED, {"type": "valid_json"}]
    api.patch(f"/api/v1/suites/{suite.pk}", {"metrics": metrics})
    save_metric(suite, MetricSpec(name="has", type="contains"), replacing=None, actor="tests")
    save_metric(suite, MetricSpec(name="holds", type="contains"), replacing="has", actor="tests")

    weights = {key.partition("::")[0]: each for key, each in stored().spec.score.weights.items()}

    assert weights == {"exact": 3, "judged": 1, "valid_json": 2, "holds": 2}


def schema(*names):
    return [Field(name, "integer" if name in ("n", "count") else "string") for name in names]


def test_a_suite_follows_its_fields_and_the_preview_says_so(suite, api):
    fields = msgspec.to_builtins(schema("land", "city", "answer", "count"))
    change = {"fields": fields, "renames": {"country": "land", "expected": "city", "n": "count"}}
    url = f"/api/v1/datasets/{suite.dataset_id}/schema"

    (effect,) = api.put(url, change | {"preview": True}).json()["suites"]
    assert stored().definition == suite.definition
    api.put(url, change)

    snapshot = freeze(stored())
    assert effect["problems"] == []
    assert effect["updated"][:3] == ["request 1", "the run condition", "the metric 'right'"]
    assert snapshot.metrics[0].inputs["ground_truth"].source.data == "city"
    assert (snapshot.requests[0].prompt, snapshot.filter[0].any[0].field) == ("${{land}}", "count")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (schema("country", "answer", "n"), "'expected' is used by the metric 'right'"),
        (schema("expected", "answer", "n"), "'country' is used by request 1"),
        ([*schema("country", "expected", "answer"), Field("n", "boolean")], "`gt` does not suit"),
        (schema("country", "expected", "answer", "n", "extra"), "field or the earlier column"),
    ],
)
def test_a_preview_names_what_a_change_breaks(suite, fields, words):
    (effect,) = change_schema(suite.dataset, fields, preview=True, actor="tests").suites
    change_schema(suite.dataset, fields, actor="tests")

    assert words in effect.problems[0]
    assert check_suite(Suite.objects.get())  # rather than taking the decoy as the reference


def test_a_metric_follows_its_judge_which_cannot_be_deleted(suite, project, critic):
    spec = msgspec.structs.replace(critic.spec, name="reviewer")
    save_target(project, spec, existing=critic, actor="tests")

    assert freeze(stored()).metrics[1].judge.name == "reviewer"
    with pytest.raises(Conflict, match="the metric 'judged' of suite 'capitals'"):
        delete_target(critic, actor="tests")


def test_a_suites_own_judge_is_not_the_shared_one_of_that_name(make_suite, critic):
    make_suite(judge={"name": "critic", "url": URL}, metrics=[JUDGED])

    delete_target(critic, actor="tests")

    assert freeze(stored()).metrics[0].judge.name == "critic"


def test_a_judge_that_is_not_there_is_a_finding_beside_a_default_one(make_suite):
    (problem,) = check_suite(make_suite(judge={"url": URL}, metrics=[JUDGED]))

    assert "no target 'critic'" in problem.message


def test_an_evaluator_in_use_is_not_deleted(make_suite, project, critic):
    values = {"name": "polite", "prompt": "Polite?", "judge": critic}
    evaluator = save_evaluator(project, values, actor="tests")
    make_suite(metrics=[{"evaluator": "polite"}])

    with pytest.raises(Conflict, match="the metric 'polite' of suite 'capitals'"):
        delete_evaluator(evaluator, actor="tests")


def test_a_metric_follows_its_provider_which_cannot_be_deleted(make_suite, project):
    provider = save_provider(project, {"name": "old", "url": URL}, actor="tests")
    suite = make_suite()
    update_suite(suite, actor="tests", metrics=[MetricSpec(type="theirs", provider="old")])

    save_provider(project, {"name": "new"}, existing=provider, actor="tests")

    assert Suite.objects.get().spec.metrics[0].provider == "new"
    with pytest.raises(Conflict, match="the metric 'theirs'"):
        delete_provider(provider, actor="tests")


@pytest.mark.parametrize(
    ("targets", "agents", "words"),
    [([{"url": URL, "model": "newer"}], ["newer"], "Next "), ([], [], "it has no agent")],
)
def test_a_schedule_follows_an_inline_target(make_suite, project, web, targets, agents, words):
    suite = make_suite()
    values = {"name": "nightly", "targets": suite.targets, "schedule": "0 3 * * *"}
    config = save_config(RunConfig(suite=suite), **values, actor="tests")

    save_suite_document(project, {"targets": targets}, existing=suite, partial=True, actor="tests")

    assert [each.name for each in config.targets.all()] == agents
    assert words in web.get(f"/p/default/suites/{suite.pk}/runs/").text


def test_the_pinned_baseline_is_not_deleted(make_echo_suite, play, api):
    run = play(make_echo_suite())
    api.put(f"/api/v1/suites/{run.suite_id}/baseline", {"run": str(run.pk)})

    refusal = api.delete(f"/api/v1/runs/{run.pk}")

    assert refusal.status_code == 409
    assert "the pinned baseline of the suite" in refusal.text
