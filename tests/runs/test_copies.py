"""A long text or a file is stored once, and what was sent and received comes back exactly."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.jsontext import to_json
from runs import copies
from runs.engine import jobs, store
from runs.engine.local import play_here
from runs.models import CachedReply, Run, Step
from runs.results.steps import step_records
from runs.services import rescore_run
from suites.services import load_suite_file
from tests.fixtures.runs import EXACT
from tests.results.stored import stored_run

CONTEXT, RULES = (random.Random(n).randbytes(3000).hex() + ' "é\\\n' for n in range(2))


def stored_size(run):
    rows = Step.objects.filter(trial__run=run).values_list("sent", "body", "unsent")
    return len(to_json(list(rows)))


def bodies(run):
    return [to_json(each.step.sent["body"]).encode() for each in step_records(run, payloads=True)]


@pytest.mark.parametrize("held_in_memory", [0, jobs.MOST_FRESH_BYTES])
def test_a_conversation_holds_no_copy_and_reads_back_whole(
    make_echo_suite, play, model_server, api, web, monkeypatch, held_in_memory
):
    monkeypatch.setattr(jobs, "MOST_FRESH_BYTES", held_in_memory)
    verdict, answer = '{"reason": "Fine.", "passed": true}', "An answer. " * 200
    model_server.respond = lambda r: verdict if "<answer>" in r.prompt else answer + r.prompt
    case = {"context": [CONTEXT], "turns": [{"q": f"Turn {n}"} for n in range(6)]}
    suite = make_echo_suite(
        [case],
        system=RULES + "${{context}}",
        prompt="${{q}}",
        judge=model_server.target(),
        metrics=[{"type": "llm_judge", "config": {"prompt": "Fine?"}}],
    )

    run = play(suite)

    assert run.score == 1
    assert stored_size(run) < len(CONTEXT)
    assert bodies(run) == [each.raw for each in model_server.requests[:6]]
    assert all(CONTEXT[:6000] in each.prompt for each in model_server.requests[6:])
    last = api.get(f"/api/v1/runs/{run.pk}/trials/0").json()["steps"][-1]
    assert last["sent"]["body"] == model_server.requests[5].json
    assert last["body"]["choices"][0]["message"]["content"] == f"{answer}Turn 5"
    assert RULES[:6000] in web.get(f"/p/default/runs/{run.pk}/trials/0/steps/5/").text


def test_an_image_is_not_stored_by_a_run_a_cache_or_a_rescore(
    project, play, model_server, tmp_path
):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG" + random.Random(0).randbytes(30_001))
    suite = {"name": "cats", "target": model_server.target(), "prompt": "What? ${{image}}"}
    suite |= {"cases": [{"image": "cat.png", "a": "cat"}], "metrics": [EXACT]}
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    suite, _ = load_suite_file(project, tmp_path / "suite.json", actor="tests")

    first, cached = (play(suite, use_cache=True) for _ in range(2))
    again = play_here(rescore_run(cached, actor="tests", local=True))

    (request,) = model_server.requests
    assert len(request.raw) > 40_000
    for run in (first, cached, again):
        assert stored_size(run) < 2000
        assert bodies(run) == [request.raw]
    assert len(to_json(CachedReply.objects.get().reply)) < 2000


def test_a_reply_that_looks_like_a_mark_stays_text(make_echo_suite, play, model_server):
    answers = ["plain " * 300, "\ue000^1", f"\ue000t00ff\ue000{CONTEXT}", "plain " * 300]
    model_server.queue(*answers)
    case = {"context": CONTEXT, "a": "a", "turns": [{"q": str(n)} for n in range(4)]}

    run = play(make_echo_suite([case], system="${{context}}", prompt="${{q}}"))

    assert bodies(run) == [each.raw for each in model_server.requests]
    said = (each.step.body["choices"][0]["message"] for each in step_records(run, payloads=True))
    assert [each["content"] for each in said] == answers


LONG = ["a" * 64, "a" * 130, "ab" * 700, "ab" * 349 + "ba" + "ab" * 350, CONTEXT]
TEXTS = st.lists(st.sampled_from([*LONG, "a", '"', "base64,"]), max_size=3).map("".join)
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, 1, 1.0, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=6,
)


def test_any_payloads_come_back_as_they_were(project):
    run = Run.objects.get(pk=stored_run(project, [1]).pk)

    @given(VALUES, st.lists(st.tuples(VALUES, VALUES, VALUES), max_size=4))
    def round_trip(data, steps):
        case = CaseValue(1, "case", {"data": data})
        writer, reader = (copies.Originals(run, 0, case) for _ in range(2))
        for sent, body, column in steps:
            left = writer.leave_out((sent, body, None), {"answer": column})
            back = reader.put_back(json.loads(to_json(left)), {"answer": column})
            assert to_json(back) == to_json((sent, body, None))

    round_trip()


def test_stored_marks_keep_their_meaning(project):
    run = stored_run(project, [1], cases=[{"q": "x" * 64, "a": "a"}])
    (case,) = load_cases([run.trials.get().case_id])

    back = copies.Originals(run, 0, case).put_back(("Q: \ue000t3ad2ac1240\ue000", None, None), {})

    assert back[0] == "Q: " + "x" * 64


def test_deleting_a_run_shrinks_the_file(cli, model_server):
    if cli.env.get("EVALSITE_DATABASE_URL"):
        pytest.skip("PostgreSQL reuses the space.")
    model_server.respond = lambda request: "An answer. " * 20_000
    suite = {"name": "long", "target": model_server.target(), "prompt": "${{a}}"}
    suite |= {"cases": [{"a": str(n)} for n in range(20)], "metrics": [EXACT]}
    cli("run", cli.write("suite.json", json.dumps(suite)))
    full = sum(each.stat().st_size for each in cli.home.glob("*.sqlite3*"))

    cli("delete", "latest", "--yes")

    assert full - sum(each.stat().st_size for each in cli.home.glob("*.sqlite3*")) > 4_000_000


def test_the_reply_that_was_stored_is_the_one_judged(
    make_echo_suite, play, model_server, monkeypatch
):
    """A worker that has lost its lease may still store a trial before its successor does."""
    verdict, insert = '{"reason": "Fine.", "passed": true}', store._insert_played
    model_server.respond = lambda request: verdict if "<answer>" in request.prompt else "second"

    def insert_second(run_key, trials):
        for trial in trials:
            (row,) = trial.steps
            theirs = {k: getattr(row, k).replace("second", "first") for k in ("body", "columns")}
            insert(run_key, [trial._replace(steps=[row._replace(**theirs)])])
        return insert(run_key, trials)

    monkeypatch.setattr(store, "_insert_played", insert_second)
    judged = [{"type": "llm_judge", "config": {"prompt": "Fine?"}}]

    play(make_echo_suite(1, judge=model_server.target(), metrics=judged))

    assert Step.objects.get().columns["answer"] == "first"
    assert "<answer>\nfirst" in model_server.requests[-1].prompt
