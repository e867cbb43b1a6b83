"""Stop when decided, through the engine, the command and the pages."""

import json
import threading

import pytest
import yaml

from evalsite.core.statistics.scores import mean_interval
from runs.engine.database import Database
from runs.engine.engine import Engine
from runs.engine.local import run_loop
from runs.models import Run
from runs.results.baselines import Baseline, compare_with
from runs.results.summaries import summary_of
from runs.sequential.stopper import EarlyStopper
from runs.services import RunOptions, create_run, resume_run
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import EXACT, echo_suite
from tests.results.stored import PENDING, fill, save_suite, stored_run

CASES = 300


def every_other_wrong(request):
    return Answer("wrong" if int(request.prompt[1:]) % 2 else request.prompt, usage=(1000, 0))


def priced(model_server):
    return model_server.target(price={"input": 1, "output": 1})


@pytest.fixture
def baseline(make_echo_suite, play, model_server):
    """A perfect run. From now on the target gets every other case wrong, at $0.001 a case."""
    run = play(make_echo_suite(CASES, target=priced(model_server)))
    model_server.requests.clear()
    model_server.respond = every_other_wrong
    return run


def test_a_regression_stops_the_run_which_can_be_finished_later(baseline, play, model_server, web):
    run = play(baseline.suite, baseline=baseline, until_decided=True)
    summary = summary_of(run)
    trials, comparison = summary.trials, summary.targets[0].comparison
    assert (run.status, summary.exit_code, comparison.verdict) == ("completed", 1, "worse")
    assert trials.scored == len(model_server.requests) < CASES / 2
    assert (trials.skipped, trials.pending) == (CASES - trials.scored, 0)
    assert (summary.saved.cases, summary.saved.cost) == (
        trials.skipped,
        pytest.approx(trials.skipped * 0.001),
    )
    assert [each.prompt for each in model_server.requests[:8]] != [f"q{n}" for n in range(8)]
    later = compare_with(Baseline(baseline), run)[0]
    assert later.interval == run.early_stop["targets"]["scripted"]["interval"]

    page = web.get(f"/p/default/runs/{run.pk}/").text
    assert f"saved {trials.skipped} cases and about $0." in page
    assert "in one run only" not in web.get(f"/p/default/runs/{run.pk}/compare/").text
    assert "Partial" in web.get(f"/p/default/suites/{run.suite_id}/trends/").text

    summary = summary_of(play(resume_run(run, actor="tests", local=True)))
    assert (summary.trials.scored, summary.score, summary.saved) == (CASES, 0.5, None)
    assert len(model_server.requests) == CASES
    assert not summary.targets[0].comparison.sequential


def test_an_unchanged_system_runs_to_its_end_unless_a_margin_is_asked(baseline, play, model_server):
    model_server.respond = lambda request: None
    whole = summary_of(play(baseline.suite, baseline=baseline, until_decided=True))
    assert (whole.trials.scored, whole.early_stop, whole.exit_code) == (CASES, None, 0)
    ordinary = compare_with(Baseline(baseline), baseline)[0]
    assert whole.targets[0].comparison.interval[0] < ordinary.interval[0]

    early = summary_of(play(baseline.suite, baseline=baseline, until_decided=True, margin=0.2))
    assert early.trials.skipped > CASES / 2
    assert (early.targets[0].comparison.within_margin, early.exit_code) == (True, 0)


@pytest.mark.parametrize(
    ("threshold", "verdict", "code", "stops"),
    [(0.9, "fail", 1, True), (0.2, "pass", 0, True), (0.5, "pass", 0, False)],
)
def test_a_better_run_stops_only_once_its_threshold_is_settled(
    make_echo_suite, play, model_server, threshold, verdict, code, stops
):
    model_server.respond = lambda request: "wrong"
    baseline = play(make_echo_suite(150, score={"threshold": threshold}))
    model_server.respond = every_other_wrong

    summary = summary_of(play(baseline.suite, baseline=baseline, until_decided=True))

    (target,) = summary.targets
    assert (summary.verdict, summary.exit_code) == (verdict, code)
    assert (target.comparison.verdict, bool(summary.early_stop)) == ("better", stops)
    if stops:
        passes = target.cases.all - target.cases.failing
        ordinary = mean_interval([1.0] * passes + [0.0] * target.cases.failing)
        for low, high in (each.interval for each in (target, *target.outputs.values())):
            assert low < ordinary[0] < ordinary[1] < high


def test_two_workers_stop_together_where_one_would(baseline, model_server):
    options = RunOptions(baseline=baseline, until_decided=True)
    run = create_run(baseline.suite, options, actor="tests")

    def work():
        with Database() as database:
            run_loop(Engine(run, database).work())

    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    run = Run.objects.get(pk=run.pk)
    assert run.status == "completed"
    assert len(model_server.requests) < CASES / 2
    decided_after = run.early_stop["decided_after"]
    Run.objects.filter(pk=run.pk).update(status="running", stop_reason="", early_stop=None)
    assert EarlyStopper(run).look()
    assert Run.objects.get(pk=run.pk).early_stop["decided_after"] == decided_after


def test_the_target_does_not_run_far_ahead_of_a_slow_judge(
    make_echo_suite, play, model_server, judge_server
):
    judge = {"name": "good", "type": "llm_judge", "config": {"prompt": "Is it good?"}}
    suite = make_echo_suite(200, metrics=[judge], judge=judge_server.target())
    baseline = play(suite)
    model_server.requests.clear()
    verdict = json.dumps({"reason": "No.", "passed": False})
    judge_server.respond = lambda request: Answer(verdict, delay=0.4)
    run = play(suite, baseline=baseline, until_decided=True)
    assert run.early_stop
    assert len(model_server.requests) < 100


def watched(project, baseline, result_at, **suite):
    options = RunOptions(baseline=baseline, until_decided=True, **suite.pop("options", {}))
    run = create_run(save_suite(project, suite.pop("cases", 100), **suite), options, actor="tests")
    fill(run, result_at)
    settled = EarlyStopper(run).look()
    return settled, Run.objects.get(pk=run.pk)


def test_quick_failures_decide_nothing_while_an_earlier_case_is_out(project):
    baseline = stored_run(project, [1] * 100)
    settled, run = watched(project, baseline, lambda at, *_: PENDING if at == 2 else 0)
    assert (settled, run.stop_reason) == (False, "")
    fill(run, lambda at, *_: 0 if at == 2 else PENDING)
    assert EarlyStopper(run).look()


def test_a_case_counts_once_all_its_repeats_are_in(project):
    baseline = stored_run(project, [1] * 100)
    options = {"repeats": 2}
    settled, _ = watched(
        project, baseline, lambda at, _, n: PENDING if (at, n) == (3, 1) else 0, options=options
    )
    assert not settled


def test_every_target_must_be_settled(project):
    targets = ("one", "two")
    baseline = stored_run(project, [1] * 100, [1] * 100, targets=targets)
    assert not watched(project, baseline, lambda at, target, _: target, targets=targets)[0]
    settled, run = watched(project, baseline, lambda *_: 0, targets=targets)
    assert (settled, list(run.early_stop["targets"])) == (True, ["one", "two"])


def test_a_picked_target_of_the_baseline_is_the_one_compared_with(project):
    baseline = stored_run(project, [0] * 100, [1] * 100, targets=("weak", "strong"))

    def against(name):
        return watched(project, baseline, lambda *_: 0, options={"baseline_target": name})[0]

    assert (against("weak"), against("strong")) == (False, True)


def test_cases_pair_when_the_suite_reads_a_new_field(project):
    baseline = stored_run(project, [1] * 100)
    cases = [{"name": f"c{n}", "q": f"q{n}", "a": f"a{n}", "hint": "h"} for n in range(100)]
    assert watched(project, baseline, lambda *_: 0, cases=cases, prompt="${{q}} ${{hint}}")[0]


def test_the_command_says_what_it_saved_and_exits_by_the_comparison(cli, model_server):
    document = echo_suite(priced(model_server), CASES, metrics=[EXACT])
    cli.write("suite.yaml", yaml.safe_dump(document))
    cli("run", "suite.yaml")
    model_server.respond = every_other_wrong
    said = cli("run", "suite.yaml", "--baseline", "latest", "--until-decided", exit_code=1).stdout
    stopped = cli.json("runs")[0]
    skipped = stopped["trials"]["skipped"]
    assert f"saved {skipped} cases and about ${skipped * 0.001:.4f}" in said
    assert f"evalsite resume {stopped['id'][:8]}" in said
    assert cli.json("resume", "latest", exit_code=1)["trials"]["scored"] == CASES
