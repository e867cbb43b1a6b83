from collections.abc import Iterator, Sequence
from typing import Any

from evalsite.jsontext import to_json
from runs.models import Run
from runs.results.exports.steps import StepRecord, exported_records
from runs.results.listing import CaseListing


def stream(run: Run, only: Sequence[CaseListing] = ()) -> Iterator[str]:
    edition = run.snapshot.get("edition", 1)
    return (f"{to_json(line_for(record, edition))}\n" for record in exported_records(run, only))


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
