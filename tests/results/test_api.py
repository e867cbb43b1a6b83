import json

import pytest

from runs.results.api import shapes
from runs.results.baselines import pin_baseline
from tests.results.stored import ERROR, PENDING, stored_run

TOPICS = [{"name": f"c{n}", "q": f"q{n}", "a": "a", "topic": "xy"[n // 2]} for n in range(4)]


def url(run, rest):
    return f"/api/v1/runs/{run.pk}/{rest}"


def names(reply, key="name"):
    return [row[key] for row in reply.json()["results"]]


def assert_described(value, shape):
    if struct := getattr(shape, "struct", None):
        assert struct.from_json(value).as_json() == value
        return
    fields = shape().fields
    assert {name for name, each in fields.items() if each.required} <= set(value) <= set(fields)


def test_the_summary_carries_the_exit_code_and_is_as_the_schema_says(api, project):
    base = stored_run(project, [1] * 10)
    run = stored_run(project, [0] * 8 + [1] * 2, options={"baseline": base})

    summary = api.get(url(run, "summary")).json()

    (target,) = summary["targets"]
    assert (summary["exit_code"], target["score"]) == (1, 0.2)
    assert target["comparison"]["sentence"].startswith("80.0 points lower")
    assert target["worst_cases"][0]["preview"] == "The answer is unknown."
    assert_described(summary, shapes.SummarySerializer)


def test_baseline_target_picks_one_of_the_baselines_targets(api, project):
    base = stored_run(project, [0] * 10, [1] * 10, targets=("weak", "strong"))
    run = stored_run(project, [0] * 10, options={"baseline": base, "baseline_target": "strong"})

    comparison = api.get(url(run, "summary")).json()["targets"][0]["comparison"]

    assert (comparison["base"]["target"], comparison["verdict"]) == ("strong", "worse")


def test_trials_are_listed_filtered_and_opened(api, project):
    run = stored_run(project, [1, 0, ERROR], [1, 1, PENDING], targets=("a", "b"))

    def results(query):
        return names(api.get(url(run, f"trials?{query}")), "result")

    assert results("") == ["passed", "passed", "failed", "passed", "error"]
    assert results("target=b") == ["passed", "passed"]
    assert results("case=c1") == ["failed", "passed"]
    assert results("status=target_error") == ["error"]
    (step,) = api.get(url(run, "trials/2")).json()["steps"]
    assert step["sent"]["body"]["messages"][0]["content"] == step["data"]["q"] == "q1"
    assert step["body"] == {"text": "The answer is unknown."}
    assert step["scores"][0]["details"] == {"reason": "As checked."}
    assert api.get(url(run, "trials/5")).status_code == 404
    assert api.get(url(run, f"trials/{10**30}")).status_code == 404


def test_cases_group_repeats_and_can_be_filtered_and_ordered(api, project):
    results = [[1, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, ERROR]]
    run = stored_run(project, results, cases=TOPICS)

    def cases(query):
        return names(api.get(url(run, f"cases?{query}")))

    (flaky,) = api.get(url(run, "cases?kind=flaky")).json()["results"]
    assert [flaky[key] for key in ("passes", "tries", "pass_at_k", "pass_all_k")] == [1, 3, 1, 0]
    assert flaky["preview"] == "The answer is unknown."
    assert cases("kind=failing") == ["c1", "c2"]
    assert cases("kind=errored") == ["c3"]
    assert cases("ordering=score&page_size=2") == ["c2", "c1"]
    assert cases("page_size=3&page=2") == ["c3"]
    assert cases("field=topic&value=y") == ["c2", "c3"]
    assert cases("search=unknown") == ["c1", "c2"]


def test_scores_by_a_field(api, project):
    run = stored_run(project, [1, 1, 0, 1], cases=TOPICS)

    found = api.get(url(run, "breakdown?field=topic")).json()

    assert [(each["value"], each["score"]) for each in found["groups"]] == [("y", 0.5), ("x", 1)]
    assert_described(found, shapes.BreakdownSerializer)


def test_compare_says_what_moved_and_what_was_edited(api, project):
    base = stored_run(project, [1] * 20)
    run = stored_run(project, [0] + [1] * 19, prompt="Briefly: ${{q}}")

    reply = api.get(url(run, f"compare?base={base.short_id}&margin=0.02")).json()

    (comparison,) = reply["comparisons"]
    assert (reply["exit_code"], comparison["within_margin"]) == (3, None)
    assert [case["name"] for case in comparison["broken"]] == ["c0"]
    assert [edit["kind"] for edit in comparison["edits"]] == ["prompt"]
    assert_described(reply, shapes.ComparisonsSerializer)


def test_compare_reaches_neither_another_project_nor_a_file(api, project, other_project, tmp_path):
    run, theirs = stored_run(project, [1]), stored_run(other_project, [1])
    file = tmp_path / "base.jsonl"
    file.write_bytes(api.get(url(run, "export")).getvalue())

    for base in (theirs.pk, file):
        assert api.get(url(run, "compare"), {"base": str(base)}).status_code == 404


def test_export_streams_the_format_and_columns_asked_for(api, project):
    run = stored_run(project, [1, 0])

    lines = api.get(url(run, "export")).getvalue().splitlines()
    query = "format=csv&column=data::q&column=metric::correct::exact_match"
    table = api.get(url(run, f"export?{query}"), headers={"Accept": "text/csv"})

    assert [json.loads(line)["case"] for line in lines] == ["c0", "c1"]
    assert table["Content-Disposition"].endswith(f'{run.short_id}.csv"')
    assert table.getvalue().decode("utf-8-sig").splitlines()[2] == "q1,0.0"


@pytest.mark.parametrize(
    ("rest", "status", "words"),
    [
        ("export?format=pdf", 400, "pdf"),
        ("export?format=csv&column=data::qq", 400, "data::q"),
        ("cases?kind=odd", 400, "odd"),
        ("cases?ordering=colour", 400, "colour"),
        ("cases?field=colour&value=red", 404, "colour"),
        ("trials?target=modle", 404, "model"),
        ("breakdown", 400, "field"),
        ("compare", 404, "no pinned baseline"),
        ("compare?base=latest&margin=2", 400, "from 0 to 1"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(api, project, rest, status, words):
    reply = api.get(url(stored_run(project, [1]), rest))

    assert reply.status_code == status
    assert words in reply.content.decode()


def test_a_baseline_is_pinned_read_and_unpinned(api, project):
    run, other = stored_run(project, [1, 0]), stored_run(project, [1], name="other")
    address = f"/api/v1/suites/{run.suite_id}/baseline"

    assert api.put(address, {"run": str(other.pk)}).status_code == 400
    assert api.put(address, {"run": "latest"}).json()["run"] == str(run.pk)
    assert_described(api.get(address).json(), shapes.BaselineSerializer)
    assert api.get(url(run, "compare")).json()["comparisons"][0]["difference"] == 0
    assert api.delete(address).status_code == 204
    assert api.get(address).status_code == 404


def test_trends_and_stability(api, project):
    score = {"threshold": 0.5}
    pin_baseline(stored_run(project, [1, 0, 1, 1], score=score), actor="tests")
    stored_run(project, [1, 0, 0, 0], score=score, prompt="Briefly: ${{q}}")
    run = stored_run(project, [1, 0, 0, 1], score=score, prompt="Briefly: ${{q}}")
    stored_run(project, [1, 1, 1, PENDING], score=score)
    suite = f"/api/v1/suites/{run.suite_id}"

    trends, stability = api.get(f"{suite}/trends").json(), api.get(f"{suite}/stability").json()

    assert (trends["score_range"], trends["latest_score"]) == ([0.25, 0.75], 0.5)
    assert (trends["passed_runs"], trends["whole_runs"]) == (2, 3)
    assert [each["changes"] for each in trends["runs"]] == [[], ["prompt"], []]
    assert [(case["name"], case["group"]) for case in stability["cases"]] == [
        ("c3", "flaky"),
        ("c2", "changed"),
        ("c1", "failing"),
        ("c0", "passing"),
    ]
    assert len(api.get(f"{suite}/trends?runs=2").json()["runs"]) == 2
    assert_described(trends, shapes.TrendsSerializer)
    assert_described(stability, shapes.StabilitySerializer)
