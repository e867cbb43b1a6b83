"""Each target with each variant is a column of its own."""

import pytest
import yaml

from evalsite.errors import Conflict, InvalidInput
from runs.estimates.estimate import estimate_run
from runs.results.baselines import pin_baseline, resolve_baseline
from runs.results.exports.markdown import markdown_summary
from runs.results.summaries import summary_of
from runs.services import rescore_run, resume_run
from suites.services import check_suite
from tests.fixtures.runs import echo_suite
from tests.tabs import Tab
from tests.variants.conftest import VARIANTS, graded_answer


def scores(run):
    return {each.name: each.score for each in summary_of(run).targets}


def test_the_ranking_names_the_best_the_tied_and_the_cheapest(make_variants, play, web):
    run = play(make_variants())
    summary = summary_of(run)

    assert [(each.name, each.score, each.standing) for each in summary.ranking] == [
        ("scripted/good", 0.9, "best"),
        ("scripted/cheap", 0.9, "tied"),
        ("scripted/poor", 0.3, "worse"),
    ]
    assert summary.cheapest == "scripted/cheap"
    page = web.get(f"/p/default/runs/{run.pk}/").text
    for text in (page, markdown_summary(summary)):
        assert "The cheapest of these is scripted/cheap." in text
    assert 'aria-label="Score against cost of 1,000 trials"' in page


def test_each_target_gets_each_variant_with_its_params(make_variants, model_server, play):
    variants = {"cold": {"params": {"temperature": 0}}, "own": {"requests": [{"prompt": "1 q0"}]}}
    targets = [model_server.target(model=name, params={"temperature": 1}) for name in "ab"]
    run = play(make_variants(1, variants, targets=targets, prompt="9 ${{q}}", system="S"))

    assert list(scores(run)) == ["a/cold", "a/own", "b/cold", "b/own"]
    sent = [
        (r.json["model"], r.json["temperature"], len(r.messages)) for r in model_server.requests
    ]
    assert sorted(sent) == [("a", 0, 2), ("a", 1, 1), ("b", 0, 2), ("b", 1, 1)]


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ({"prompt": "${{nothing}}"}, "variants.x.prompt"),
        ({"prompt": "a", "requests": [{"prompt": "b"}]}, "not both"),
        ({"prompt": "a", "params": {"model": "other"}}, "another target"),
    ],
)
def test_a_mistake_is_told_at_its_variant(make_variants, variant, words):
    try:
        problems = check_suite(make_variants(1, {"x": variant}))
    except InvalidInput as error:
        problems = error.problems
    assert words in " ".join(map(str, problems))


def test_side_by_side_lists_the_cases_on_which_they_disagree(make_variants, play, api, web):
    run = play(make_variants(10))
    found = api.get(f"/api/v1/runs/{run.pk}/side-by-side?disagree=true").json()

    assert [each["name"] for each in found["results"]] == [f"c{n}" for n in range(3, 9)]
    answers = found["results"][0]["answers"]
    assert {name: each["preview"] for name, each in answers.items()} == {
        "scripted/poor": "wrong",
        "scripted/good": "q3",
        "scripted/cheap": "q3",
    }
    assert api.get(f"/api/v1/runs/{run.pk}/side-by-side?search=c9").json()["count"] == 1
    page = web.get(f"/p/default/runs/{run.pk}/side-by-side/?disagree=1").text
    assert ("<strong>c3<" in page, "<strong>c2<" in page) == (True, False)


def test_with_no_metric_they_disagree_where_their_answers_differ(make_variants, play, api):
    run = play(make_variants(5, metrics=[]))
    found = api.get(f"/api/v1/runs/{run.pk}/side-by-side?disagree=true").json()
    assert [each["name"] for each in found["results"]] == ["c3", "c4"]


def test_estimates_budgets_resumes_and_baselines_go_by_column(make_variants, play, model_server):
    suite = make_variants()
    first = play(suite)
    parts = estimate_run(suite).targets
    assert [(each.name, each.calls) for each in parts] == [(name, 40) for name in scores(first)]
    assert parts[1].cost > parts[2].cost

    worse = VARIANTS | {"cheap": {"prompt": "2 ${{q}}"}}
    run = play(make_variants(40, worse, existing=suite), baseline=first, budget=first.cost / 2)
    assert run.stop_reason == "budget"
    run = play(resume_run(run, budget=1, actor="tests", local=True))

    comparisons = [each.comparison for each in summary_of(run).targets]
    assert [each.verdict for each in comparisons] == ["undecided", "undecided", "worse"]
    assert [each.changes for each in comparisons] == [[], [], ["prompt"]]
    assert len(model_server.requests) == 240
    assert scores(play(rescore_run(run, actor="tests", local=True))) == scores(run)


def test_a_sample_is_the_same_each_time_and_no_baseline(make_variants, play, project):
    suite = make_variants()
    whole, few, more = play(suite), play(suite, limit=3), play(suite, limit=6, name="v2")
    names = [set(each.trials.values_list("case_name", flat=True)) for each in (few, more)]

    assert (len(names[0]), names[0] < names[1]) == (3, True)
    assert names[0] != {"c0", "c1", "c2"}
    assert (summary_of(few).partial, summary_of(whole).partial) == (True, False)
    assert resolve_baseline(project, "latest", suite=suite).run == whole
    assert resolve_baseline(project, "v2:scripted/good", suite=suite).run == more
    with pytest.raises(Conflict, match="partial"):
        pin_baseline(few, actor="tests")


def test_the_api_plays_named_cases_on_named_columns(make_variants, api, play_started):
    address = f"/api/v1/suites/{make_variants().pk}/runs"
    wrong = api.post(address, {"cases": ["c400"]}, content_type="application/json")
    assert (wrong.status_code, "no case 'c400'" in wrong.text) == (400, True)
    asked = {"cases": ["c1", "c5"], "only": ["poor", "scripted/cheap"]}
    run = api.post(address, asked, content_type="application/json").json()
    play_started()

    summary = api.get(f"/api/v1/runs/{run['id']}/summary").json()
    found = [(each["name"], each["score"]) for each in summary["targets"]]
    assert (found, run["partial"]) == ([("scripted/poor", 0.5), ("scripted/cheap", 1.0)], True)


def test_the_command_line(cli, model_server):
    model_server.respond = graded_answer
    cli.write("good.txt", "9 ${{q}}\n")
    variants = VARIANTS | {"good": {"prompt": {"file": "good.txt"}}}
    document = echo_suite(model_server.target(), 20, prompt=None, variants=variants)
    cli.write("suite.yaml", yaml.safe_dump(document, sort_keys=False))

    assert "scripted/good scores highest" in cli("run", "suite.yaml", "--name", "first").stdout
    some = cli.json("run", "suite.yaml", "--target", "poor", "--limit", 4, "--baseline", "first")
    assert (some["partial"], some["trials"]["total"]) == (True, 4)
    assert cli.json("show", "first", "--cases", "disagree")["count"] == 12
    assert " first " in cli("runs").stdout
    assert "9 q0" in cli("suite", "try", "suite.yaml", "--variant", "good").stdout


def playground(web, suite):
    return Tab(web, f"/p/default/suites/{suite.pk}/try/prompts/")


def test_the_playground_saves_all_prompts_or_one(make_echo_suite, web):
    suite = make_echo_suite(system="Be brief.")
    typed = {"name": ["a", "b"], "prompt": ["${{q}}", "Say\r\n${{q}}"], "system": ["Be brief.", ""]}

    assert playground(web, suite).send(step=":save", **typed).is_saved
    suite.refresh_from_db()
    chains = {name: (each.system, each.prompt) for name, [each] in suite.spec.chains.items()}
    assert chains == {"a": ("Be brief.", "${{q}}"), "b": (None, "Say\n${{q}}")}

    stale = playground(web, suite)
    assert playground(web, suite).send(step=":use:1").is_saved
    suite.refresh_from_db()
    assert (suite.spec.variants, suite.spec.requests[0].prompt) == ({}, "Say\n${{q}}")
    assert not stale.send(step=":save").is_saved


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"name": ["a", "a"]}, "Another prompt has this name"),
        ({"params": ["", "{temperature"]}, "not valid JSON"),
        ({"prompt": ["${{q}}", " "]}, "The prompt is empty"),
    ],
)
def test_the_playground_keeps_a_mistaken_prompt_and_saves_nothing(
    make_echo_suite, web, typed, words
):
    suite = make_echo_suite()
    assert words in playground(web, suite).send(step=":save", **typed).reply.text
    suite.refresh_from_db()
    assert suite.spec.variants == {}


def test_the_api_tries_a_stored_variant_or_one_written_out(make_variants, api):
    address = f"/api/v1/suites/{make_variants(1).pk}/try-out"
    for variant, answer in (("good", "q0"), ({"prompt": "0 ${{q}}"}, "wrong")):
        tried = api.post(address, {"variant": variant}, content_type="application/json").json()
        assert tried["steps"][0]["columns"]["answer"] == answer
