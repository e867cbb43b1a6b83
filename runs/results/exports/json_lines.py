from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from evalsite.jsontext import to_json
from runs.models import Run
from runs.results.exports.records import exported_records
from runs.results.listing import CaseListing
from runs.results.steps import StepRecord, transcript_of


def stream(run: Run, only: Sequence[CaseListing] = ()) -> Iterator[str]:
    edition = run.snapshot.get("edition", 1)
    has_agents = run.trials.filter(activity__isnull=False).exists()
    trials = groupby(exported_records(run, only, payloads=has_agents), attrgetter("trial.id"))
    lines = (line for _, steps in trials for line in _lines(run, list(steps), edition))
    return (f"{to_json(line)}\n" for line in lines)


def _lines(run: Run, records: list[StepRecord], edition: int) -> list[dict[str, Any]]:
    lines = [line_for(each, edition) for each in records]
    if activity := records[
        0
    ].trial.activity:  # No column has its tools' results or its user's words.
        lines[-1] |= {"activity": activity, "transcript": transcript_of(run, records)}
    return lines


def line_for(record: StepRecord, edition: int) -> dict[str, Any]:
    step = record.step
    line = {
        "case": record.trial.case_name,
        "target": record.target,
        "repeat": record.trial.repeat,
        "request": step.request,
        "turn": step.turn,
        "status": record.status,
        "error": record.error,
        "data": record.data,
        "columns": step.columns,
        "scores": record.values,
        "case_score": record.score,
        "case_result": record.result,
        "details": {name: each.details for name, each in record.scores.items() if each.details},
        "warnings": step.warnings,
        "refused": step.refused,
        "cut_off": step.cut_off,
        "latency_ms": step.latency_ms,
        "first_token_ms": step.first_token_ms,
        "input_tokens": step.input_tokens,
        "output_tokens": step.output_tokens,
        "cost": step.cost,
        "edition": edition,
    }
    if record.case.turns and step.index == 0:
        # A trial may end before its last turn, and a baseline must know the whole case.
        line["turns"] = record.case.turn_data()
    return line
