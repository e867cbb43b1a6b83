"""A project's evaluators and the catalog, through the API."""

import pytest

from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.errors import Conflict
from evalsite.targets.documents import read_target
from evalsite.targets.services import delete_target, save_target
from suites.services import update_suite

URL = "/api/v1/evaluators"
QUALITY = {
    "name": "quality",
    "prompt": "Rate it.",
    "schema": {"type": "object", "properties": {"grade": {"type": "integer"}}},
    "pass_criteria": {"field": "grade", "operator": ">=", "value": 4},
}


@pytest.fixture
def judge(project, judge_server):
    return save_target(project, read_target(judge_server.target(name="judge")), actor="tests")


def test_editing_or_deleting_an_evaluator_never_rewrites_history(
    make_echo_suite, play, api, judge, judge_server, scores_of
):
    judge_server.respond = lambda _: '{"grade": 4}'
    created = api.post(URL, QUALITY | {"judge": str(judge.pk)}).json()
    suite = make_echo_suite(1, metrics=[{"evaluator": "quality"}])
    before = play(suite)

    stricter = {"name": "strict", "pass_criteria": QUALITY["pass_criteria"] | {"value": 5}}
    assert api.patch(f"{URL}/{created['id']}", stricter).status_code == 200
    after = play(suite)
    with pytest.raises(Conflict):
        delete_target(judge, actor="tests")
    assert api.delete(f"{URL}/{created['id']}").status_code == 409
    update_suite(suite, actor="tests", metrics=[])
    assert api.delete(f"{URL}/{created['id']}").status_code == 204

    assert [each["name"] for each in created["outputs"]] == ["passed", "grade"]
    assert scores_of(before)[0].outputs == {"passed": 1, "grade": 4}
    assert scores_of(after)[0].outputs == {"passed": 0, "grade": 4}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "quality"}, "is taken"),
        ({"name": "a::b"}, "can't contain"),
        ({"schema": {"type": 1}}, "not a JSON Schema"),
        ({"schema": []}, "schema"),
        ({"pass_criteria": {"field": "grad", "operator": ">", "value": 1}}, "no field 'grad'"),
        ({"required_inputs": ["luck"]}, "luck"),
    ],
)
def test_a_mistaken_evaluator_is_refused(api, changes, cause):
    api.post(URL, QUALITY)

    response = api.post(URL, QUALITY | {"name": "other"} | changes)

    assert response.status_code == 400
    assert cause in response.text
    assert api.get(URL).json()["count"] == 1


def test_a_judge_of_another_project_is_refused(api_as, other_project, judge):
    response = api_as("editor", other_project).post(URL, QUALITY | {"judge": str(judge.pk)})

    assert response.status_code in (400, 404)


def test_every_ready_evaluator_scores(make_echo_suite, play, api, judge_server):
    judge_server.respond = lambda _: '{"reason": "Fine.", "passed": true, "rating": 4}'
    case = {"q": "Hi", "expected": "Hello", "rubric": "Greets.", "context": "A greeting."}
    cases = [case, case | {"expected": ""}]
    metrics = [{"evaluator": each["name"]} for each in api.get(f"{URL}/ready").json()["results"]]

    run = play(make_echo_suite(cases, judge=judge_server.target(), metrics=metrics))

    whole, lacking = run.trials.order_by("number")
    assert len(whole.outputs) == len(READY_EVALUATORS)
    assert whole.outputs["helpfulness::rating"] == 0.75
    assert "expected_output" in lacking.error
    assert any("user: Hi" in r.prompt and "Hello" in r.prompt for r in judge_server.requests)


def test_the_catalog_says_what_each_metric_needs_and_gives(api):
    noise = api.get("/api/v1/metrics/ragas.noise_sensitivity").json()

    assert noise["needs_judge"]
    assert noise["outputs"][0]["lower_is_better"]
    assert "retrieved_contexts" in noise["input_schema"]["required"]
    assert api.get("/api/v1/metrics").json()["count"] == 36
    assert "exact_match" in api.get("/api/v1/metrics/exact").text


@pytest.mark.parametrize("name", ["correctness", " rubric ", "quality"])
def test_an_evaluator_cannot_take_a_name_by_which_suites_find_another(api, name):
    renamed = api.post(URL, QUALITY).json()["id"]
    api.patch(f"{URL}/{renamed}", {"name": "strict"})
    other = api.post(URL, QUALITY | {"name": "other"}).json()["id"]

    refusals = [
        api.post(URL, QUALITY | {"name": name}),
        api.patch(f"{URL}/{other}", {"name": name}),
    ]

    assert [each.status_code for each in refusals] == [400, 400]
    assert all("Choose another" in each.text for each in refusals)
    assert api.patch(f"{URL}/{renamed}", {"name": "quality"}).status_code == 200


def test_a_stored_evaluator_with_a_ready_name_can_still_be_edited(api, project):
    from metrics.models import Evaluator

    stored = Evaluator.objects.create(project=project, name="correctness", prompt="Is it?")

    assert api.patch(f"{URL}/{stored.pk}", {"prompt": "Is it right?"}).status_code == 200


@pytest.mark.parametrize(("mode", "is_saved"), [("none", True), ("and", True), ("json", False)])
def test_only_the_criteria_that_the_form_shows_can_be_wrong(admin_client, project, mode, is_saved):
    from metrics.models import Evaluator

    rows = {"conditions-0": "passed", "conditions-1": "=", "conditions-2": "true"}
    form = {"name": "mine", "prompt": "Good?", "criteria_mode": mode, "pass_criteria": "{oops"}

    admin_client.post("/p/default/evaluators/new/", form | rows)

    assert Evaluator.objects.filter(name="mine").exists() == is_saved
