"""Runs with exactly the results that a test asks for, stored as the engine stores them."""

from django.db import connection
from django.utils import timezone

from datasets.services import load_cases
from evalsite.core.grading import Graded
from evalsite.core.metrics.spec import Outcome
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.storage import insert_rows
from runs import records
from runs.models import Run, Score, Step, Trial
from runs.results.summaries import store_summary
from runs.services import RunOptions, create_run
from suites.models import Suite
from suites.services import save_suite_document

URL = "http://127.0.0.1:9/v1"  # never called
ERROR, METRIC_ERROR, PENDING = "error", "metric error", "pending"


def metric(name="correct", **changes):
    inputs = {"actual": {"response": "answer"}, "ground_truth": {"data": "a"}}
    return {"name": name, "type": "exact_match", "inputs": inputs, **changes}


def numbered_cases(count):
    return [{"name": f"c{n}", "q": f"q{n}", "a": f"a{n}"} for n in range(count)]


def save_suite(project, cases, *, name="quiz", targets=("model",), **changes):
    """Saves over the suite of this name, as running its file again would."""
    document = {
        "name": name,
        "targets": [{"name": each, "url": URL, "model": each} for each in targets],
        "cases": numbered_cases(cases) if isinstance(cases, int) else cases,
        "prompt": "${{q}}",
        "metrics": [metric()],
        **changes,
    }
    existing = Suite.objects.filter(project=project, name=name).first()
    return save_suite_document(project, document, actor="tests", existing=existing)


def stored_run(project, *results, cases=None, outputs=None, cost=0.001, options=None, **suite):
    """A finished run. Give a list of results for each target, with an item for each case.

    An item is a value, a tuple with a value for each metric (None is a skip), ERROR, METRIC_ERROR
    or PENDING, or a list of those for its repeats. `outputs` changes the frozen outputs by metric.
    """
    repeats = len(results[0][0]) if isinstance(results[0][0], list) else 1
    suite = save_suite(project, len(results[0]) if cases is None else cases, **suite)
    run = create_run(suite, RunOptions(repeats=repeats, **options or {}), actor="tests")
    for frozen in run.snapshot.get("metrics", []):
        frozen["outputs"][0].update((outputs or {}).get(frozen["name"], {}))
    run.save()
    run = Run.objects.get(pk=run.pk)
    fill(run, lambda position, target, repeat: _item(results[target][position], repeat), cost)
    return finish(run)


def _item(result, repeat):
    return result[repeat] if isinstance(result, list) else result


def fill(run, result_at, cost=0.001):
    for first, case_ids in run.slices.order_by("first").values_list("first", "case_ids"):
        played = []
        for position, case in enumerate(load_cases(case_ids), start=first):
            mark = records.fingerprint(case, run.frozen.fields_read)
            for target in range(len(run.frozen.targets)):
                for repeat in range(run.repeats):
                    if (result := result_at(position, target, repeat)) != PENDING:
                        number = run.trial_number(position, target, repeat)
                        key = records.TrialKey(
                            number, position, target, repeat, case.id, case.name, mark
                        )
                        played.append(_played(run, key, case, result, cost))
        _insert(run, played)


def _played(run, key, case, result, cost):
    sent = {"body": {"messages": [{"role": "user", "content": case.data.get("q")}]}}
    if result == ERROR:
        step = PlayedStep(sent=sent, error=StepError("timeout", "No reply in 120 s."))
        return records.played_trial(run, key, case, [step], None)
    values = result if isinstance(result, tuple) else (result,)
    answer = f"The answer is {case.data.get('a') if values[0] == 1 else 'unknown'}."
    timing = {"latency_ms": 100.0 + key.position % 100, "input_tokens": 10, "output_tokens": 5}
    step = PlayedStep(
        sent=sent, body={"text": answer}, columns={"answer": answer}, cost=cost, **timing
    )
    grades = [
        Graded(step=0, metric=frozen.name, outcome=_outcome(frozen, value))
        for frozen, value in zip(run.frozen.metrics, values, strict=False)
        if value is not None
    ]
    return records.played_trial(run, key, case, [step], grades)


def _outcome(frozen, value):
    if value == METRIC_ERROR:
        return Outcome(error="The judge's reply can't be read.")
    return Outcome(values={frozen.outputs[0].name: float(value)}, details={"reason": "As checked."})


def _insert(run, played):
    run_key = Run._meta.pk.get_db_prep_value(run.pk, connection)
    rows = [(run_key, *each.key, *each.scoring, *each.totals) for each in played]
    ids = dict(
        insert_rows(Trial, ("run_id", *records.TRIAL_COLUMNS), rows, suffix="RETURNING number, id")
    )
    for model, columns, part in (
        (Step, records.StepRow._fields, "steps"),
        (Score, records.ScoreRow._fields, "scores"),
    ):
        rows = [(ids[each.key.number], *row) for each in played for row in getattr(each, part)]
        insert_rows(model, ("trial_id", *columns), rows)


def finish(run):
    whole = run.trials.count() == run.trials_total or run.early_stop
    run.status = Run.Status.COMPLETED if whole else Run.Status.CANCELLED
    run.started_at, run.finished_at = run.created_at, timezone.now()
    run.save()
    store_summary(run)
    return run
