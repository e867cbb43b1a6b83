"""Metrics within a run: inputs, conditions, validity, and judges or services that fail."""

import threading

import pytest

from evalsite.core.metrics import catalog
from evalsite.core.metrics import service_client as client
from evalsite.core.metrics.service_client import child
from evalsite.errors import InvalidInput
from runs.models import Step
from runs.services import start_run
from suites.services import check_suite, freeze
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import EXACT
from tests.fixtures.workers import ended

NO_RETRIES = {"retries": 0}


def answers(run):
    steps = Step.objects.filter(trial__run=run).order_by("trial__number")
    return [step.columns["answer"] for step in steps]


def test_obvious_inputs_need_no_binding_and_numbers_are_read_as_text(make_echo_suite, play):
    metrics = [
        {"type": "exact_match"},
        {"type": "contains"},
        {"type": "numeric_match"},
        {"type": "latency_limit", "config": {"max_ms": 1e6}},
    ]
    cases = [{"q": "11", "Expected Answer": 11}, {"q": "711", "Expected Answer": 11}]

    trials = play(make_echo_suite(cases, metrics=metrics)).trials.order_by("number")

    assert [list(each.outputs.values())[:4] for each in trials] == [[1, 1, 1, 1], [0, 0, 0, 1]]


def test_deepdiff_compares_an_answers_json_through_a_column(make_echo_suite, play):
    request = {
        "body": {"messages": [{"role": "user", "content": "${{q}}"}]},
        "columns": {"parsed": "$eval(choices[0].message.content)"},
    }
    cases = [{"q": q, "expected": {"a": [1], "b": 2}} for q in ('{"b": 2, "a": [1]}', '{"b": 2}')]
    metrics = [{"type": "deepdiff", "inputs": {"actual": {"response": "parsed"}}}]

    run = play(make_echo_suite(cases, prompt=None, requests=[request], metrics=metrics))

    assert [each.outputs["deepdiff::match"] for each in run.trials.order_by("number")] == [1, 0]


def test_a_condition_picks_the_steps(make_echo_suite, play, scores_of):
    conditions = {
        "turn.last": [1, 3],
        "turn.index = 0 and turn.total = 2": [0, 2],
        "request.last": [2, 3],
        'request.name = "first" and request.index < request.total': [0, 1],
        'data.q = "two"': [1, 3],
        'response.answer = "one"': [0, 2],
        "$exists(response.nothing)": [],
    }
    body = {"messages": [{"role": "user", "content": "${{q}}"}]}
    suite = make_echo_suite(
        [{"a": "two", "turns": [{"q": "one"}, {"q": "two"}]}],
        prompt=None,
        requests=[{"name": name, "body": body} for name in ("first", "second")],
        metrics=[EXACT | {"name": each, "condition": each} for each in conditions],
    )

    run = play(suite)

    assert {name: [each.step for each in scores_of(run, name)] for name in conditions} == conditions


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"condition": "data.q"}, "must be true or false"),
        ({"condition": "$number(data.q) > 1"}, "The condition failed"),
        ({"type": "multiple_sets_comparison"}, "needs an object, but the response column 'answer'"),
    ],
)
def test_one_metrics_error_leaves_the_others(make_echo_suite, play, changes, cause):
    suite = make_echo_suite(1, metrics=[EXACT, EXACT | {"name": "broken"} | changes])

    trial = play(suite).trials.get()

    assert (trial.status, trial.outputs) == ("metric_error", {"correct::exact_match": 1})
    assert cause in trial.error


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"type": "exact_mach"}, "exact_match"),
        ({"name": "a::b"}, "can't contain ::"),
        ({"condition": "turn.lats"}, "There is no turn.lats"),
        ({"condition": "turn.last and"}, "condition"),
        ({"condition": "name() = 'a'"}, "name"),
        ({"condition": "true or " * 250 + "true"}, "at most 2,000"),
        ({"config": {"trim": True}}, "no setting 'trim'"),
        ({"inputs": {"ground_truth": {"data": "gone"}}}, "no field 'gone'"),
        ({"inputs": {"ground_truth": {"response": "gone"}}}, "no response column 'gone'"),
        ({"inputs": {}}, "'ground_truth' needs a field"),
        ({"type": "regex_match", "inputs": {}, "config": {"pattern": "("}}, "not a regular"),
        ({"type": "llm_judge", "inputs": {}, "config": {"prompt": "Kind?"}}, "needs a judge"),
    ],
)
def test_an_invalid_metric_keeps_its_suite_from_running(make_suite, changes, cause):
    cases = [{"country": "Peru", "a": "Lima"}]

    with pytest.raises(InvalidInput, match=cause):
        freeze(make_suite(cases=cases, metrics=[EXACT | changes]))


def test_without_the_extra_a_suite_says_how_to_install_it(make_suite, judge_server, monkeypatch):
    monkeypatch.setattr(catalog, "find_spec", lambda _: None)

    with pytest.raises(InvalidInput, match="pip install 'deepeval"):
        make_suite(judge=judge_server.target(), metrics=[{"type": "ragas.answer_relevancy"}])


def test_the_extra_is_needed_only_where_the_service_runs(make_suite, judge_server, monkeypatch):
    monkeypatch.setattr(catalog, "find_spec", lambda _: None)
    monkeypatch.setenv("EVALSITE_METRICS_URL", judge_server.origin)
    suite = make_suite(judge=judge_server.target(), metrics=[{"type": "ragas.answer_relevancy"}])

    assert check_suite(suite) == []


def test_a_slow_judge_leaves_no_hole_and_its_usage_is_kept(
    make_echo_suite, play, judge_server, scores_of
):
    verdict = Answer('{"reason": "It agrees.", "passed": true}', usage=(100, 10), delay=0.05)
    judge_server.respond = lambda _: verdict
    judge = judge_server.target(price={"input": 1, "output": 10}, limits={"concurrency": 2})
    metric = {"evaluator": "correctness", "inputs": {"expected_output": {"data": "a"}}}

    run = play(make_echo_suite(7, judge=judge, metrics=[metric]))

    kept = [(s.outputs, s.details["reason"], s.input_tokens, s.cost) for s in scores_of(run)]
    assert kept == [({"passed": 1}, "It agrees.", 100, pytest.approx(0.0002))] * 7
    assert run.status == "completed"
    assert judge_server.peak_in_flight <= 2


def test_a_judge_that_is_down_stops_the_run_and_the_replies_are_kept(
    make_echo_suite, play, refusing_url
):
    metrics = [EXACT, {"evaluator": "helpfulness"}]
    judge = {"name": "down", "url": refusing_url, "model": "m"}

    run = play(make_echo_suite(2, judge=judge, metrics=metrics, run=NO_RETRIES))

    assert answers(run) == ["q0", "q1"]
    assert "The judge 'down' failed" in run.stop_message


def test_a_service_that_is_killed_mid_run_is_started_again(
    plugin, make_echo_suite, play, judge_server, model_server, monkeypatch
):
    monkeypatch.setenv("JUDGE_KEY", "the-judges-key")
    monkeypatch.setenv("EVALSITE_TARGET_VARIABLES", f"*:JUDGE_KEY={judge_server.url}")
    judge_server.key = "the-judges-key"
    killed, once = [], threading.Lock()

    def respond(_):
        if len(judge_server.requests) >= 3 and once.acquire(blocking=False):
            killed.append(child.process)
            child.process.kill()
        return '{"passed": true}'

    judge_server.respond = respond
    judge = judge_server.target(api_key_env="JUDGE_KEY")
    metrics = [{"type": "politeness"}, {"type": "brevity"}]

    run = play(make_echo_suite(10, judge=judge, metrics=metrics))

    outputs = {"politeness::polite": 1, "brevity::brief": 1}
    assert [(trial.error, trial.outputs) for trial in run.trials.all()] == [("", outputs)] * 10
    assert child.process not in (None, killed[0])
    assert len(model_server.requests) == 10


def test_a_child_service_ends_with_its_parent(plugin):
    child.ensure_running()

    child.process.communicate(timeout=60)  # closes its input, as the death of a parent does

    assert child.running() is None


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(Answer(drop=True), "can't be reached"), (Answer(status=401), "EVALSITE_METRICS_TOKEN")],
)
def test_an_operators_service_that_fails_gives_metric_errors(
    plugin, make_echo_suite, play, judge_server, monkeypatch, answer, cause
):
    judge_server.respond = lambda _: answer
    monkeypatch.setenv("EVALSITE_METRICS_URL", judge_server.origin)
    monkeypatch.setattr(client, "WAITS_S", (0, 0))

    run = play(make_echo_suite(2, metrics=[{"type": "brevity"}]))

    assert answers(run) == ["q0", "q1"]
    assert [cause in trial.error for trial in run.trials.all()] == [True, True]
    assert child.process is None


def test_a_worker_starts_the_service_by_itself(plugin, make_echo_suite, worker):
    run = start_run(make_echo_suite(1, metrics=[{"type": "brevity"}]), actor="tests")

    assert ended(run.id).trials.get().outputs == {"brevity::brief": 1}
    assert child.process is None


def test_a_list_as_pandas_writes_it_is_a_list_of_chunks(make_echo_suite, play):
    case = {"q": "Go.", "facts": "gamma", "chunks": "['alpha', 'beta', 'gamma']"}

    run = play(make_echo_suite([case], metrics=[{"type": "aidial_rag_eval.retrieval"}]))

    assert run.trials.get().outputs["aidial_rag_eval.retrieval::mrr"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("metric", "field", "value", "message"),
    [
        ("contains", "expected", "a|b|c", r'Split it, by writing it as JSON: \["a", "b"]'),
        ("ragas.tool_call_f1", "expected_tools", "find, refund", "needs a list"),
        ("ragas.tool_call_f1", "expected_tools", [{"name": "f", "arg": {}}], "unknown key 'arg'"),
    ],
)
def test_a_reference_that_cannot_be_read_is_refused_before_any_call(
    make_echo_suite, play, model_server, metric, field, value, message
):
    from evalsite.errors import InvalidInput

    cases = [{"q": "Go.", field: '["a"]', "due": False}, {"q": "Go on.", field: value, "due": True}]
    left_out = {"type": metric, "condition": "data.due = false"}

    with pytest.raises(InvalidInput, match=f"In the case .*{message}"):
        play(make_echo_suite(cases, metrics=[{"type": metric}]))
    assert model_server.requests == []
    assert play(make_echo_suite(cases, name="other", metrics=[left_out])).trials.count() == 2


@pytest.mark.parametrize("others", [[], ["3,5"]])
def test_a_semicolon_files_reference_is_read_with_the_metrics_separator(
    make_echo_suite, play, project, tmp_path, others
):
    from datasets.services import create_dataset, import_file

    rows = [f"{each.replace('.', '')};{each}" for each in ("1.200", "1.234", "12", *others)]
    (path := tmp_path / "sums.csv").write_text("\n".join(["q;expected", *rows]))
    import_file(create_dataset(project, "sums", actor="tests"), path, actor="tests")
    metric = {"type": "numeric_match", "config": {"decimal_separator": ","}}

    run = play(make_echo_suite(None, dataset="sums", metrics=[metric]))

    scores = [trial.outputs["numeric_match::numeric_match"] for trial in run.trials.all()]
    assert scores == [1] * len(rows)
