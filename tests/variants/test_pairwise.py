import json
import re

import pytest

from evalsite.errors import InvalidInput
from runs.models import Run
from runs.results.baselines import resolve_baseline
from runs.results.summaries import summary_of
from runs.review.calibration import calibrate
from runs.review.label_export import export_labels
from runs.review.queues import create_queue
from runs.services import resume_run
from tests.tabs import Tab

TWO = {"poor": {"prompt": "3 ${{q}}", "system": "Secret sauce"}, "good": {"prompt": "8 ${{q}}"}}


def verdict(winner):
    return json.dumps({"reason": "It seems so.", "winner": winner})


def fair(request):
    a, b = (re.search(f"<answer_{n}>\n(.*)", request.prompt)[1] != "wrong" for n in "ab")
    return verdict("tie" if a == b else "AB"[b])


@pytest.fixture
def pairwise_suite(make_variants, judge_server):
    judge_server.respond = fair

    def make(against="scripted/poor", **changes):
        metric = {"type": "pairwise", "config": {"prompt": "Right for ${{q}}?", "against": against}}
        judge = judge_server.target(price={"input": 1, "output": 1})
        return make_variants(30, TWO, metrics=[metric], judge=judge, **changes)

    return make


def means(run, target=1):
    outputs = summary_of(run).targets[target].outputs
    return outputs["pairwise::win"].mean, outputs["pairwise::order_changed"].mean


def test_each_pair_is_asked_in_both_orders(pairwise_suite, play, judge_server):
    run = play(pairwise_suite())

    assert (means(run), len(judge_server.requests)) == ((0.75, 0), 60)
    assert [(each.name, each.standing) for each in summary_of(run).ranking] == [
        ("scripted/good", "best"),
        ("scripted/poor", "worse"),
    ]
    sent = [each.raw.decode() for each in judge_server.requests]
    assert sum("Right for q7?" in each for each in sent) == 2
    assert not any("Secret sauce" in each for each in sent)


def test_a_judge_that_always_picks_the_first_gives_ties(pairwise_suite, play, judge_server):
    suite = pairwise_suite()
    judge_server.respond = lambda request: verdict("A")
    assert means(play(suite)) == (0.5, 1)


def test_a_budget_stops_it_and_a_resume_ends_it(pairwise_suite, play, model_server):
    run = play(pairwise_suite("scripted/good"), budget=0.001, concurrency=1)
    assert run.stop_reason == "budget"
    run = play(resume_run(run, budget=1, actor="tests", local=True))
    assert (means(run, 0), len(model_server.requests)) == ((0.25, 0), 60)


def test_against_must_name_something(pairwise_suite, play):
    with pytest.raises(InvalidInput, match="scripted/poor"):
        play(pairwise_suite("scripted/por"))


def test_two_stored_runs_are_judged_with_no_call_to_a_target(
    make_variants, play, play_started, judge_server, model_server, api, web, project
):
    judge_server.respond = fair
    suite = make_variants(10, {}, prompt="3 ${{q}}", judge=judge_server.target())
    old = play(suite, name="old")
    new = play(
        make_variants(10, {}, prompt="8 ${{q}}", judge=judge_server.target(), existing=suite)
    )
    asked = {"against": "old", "prompt": "Which is right?"}

    reply = api.post(f"/api/v1/runs/{new.pk}/pairwise", asked, content_type="application/json")
    assert Tab(web, f"/p/default/runs/{old.pk}/pairwise/?against={new.pk}").send().is_saved
    play_started()

    assert means(Run.objects.get(pk=reply.json()["id"]), 0) == (0.75, 0)
    assert means(Run.objects.first(), 0) == (0.25, 0)
    assert len(model_server.requests) == 20
    assert resolve_baseline(project, "latest", suite=suite).run == new


def test_pairs_are_labelled_blind_and_calibrate_the_judge(pairwise_suite, play, api, web):
    queue = create_queue(play(pairwise_suite()), actor="tests")
    address = f"/api/v1/review-queues/{queue.pk}/items"
    items = api.get(f"{address}").json()["results"]
    page = web.get(f"/p/default/review/{queue.pk}/label/1/").text

    assert queue.target_name == "scripted/good"
    assert ("Answer B" in page, "Secret sauce" in page) == (True, False)
    assert b"answer_a,answer_b" in next(export_labels(queue, "csv"))
    given = []
    for item in items:
        a, b = (item[key] != "wrong" for key in ("answer", "answer_b"))
        given.append("tie" if a == b else "ab"[b])
        label = f"{address}/{item['number']}/label"
        assert (
            api.put(label, {"verdict": given[-1]}, content_type="application/json").status_code
            == 200
        )
    assert set(given) == {"a", "b", "tie"}
    assert api.put(label, {"verdict": "pass"}, content_type="application/json").status_code == 400

    (version,) = calibrate(queue)["versions"]
    assert (version["all"]["kappa"]["value"], version["all"]["outcomes"]["wins"]["wins"]) == (1, 15)
    assert version["score"].corrected.value == pytest.approx(0.75)
    assert "Labels: ties" in web.get(f"/p/default/review/{queue.pk}/").text
