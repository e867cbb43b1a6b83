"""A run as CSV or XLSX: a row for each step, with the columns that were chosen."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from datasets.writing.spreadsheets import csv_chunks, xlsx_chunks
from evalsite.errors import InvalidInput, suggest
from runs.models import Run
from runs.results.exports.records import exported_records
from runs.results.listing import CaseListing
from runs.results.rules import Rules
from runs.results.steps import StepRecord

Columns = dict[str, Callable[[StepRecord], Any]]

# Whole requests and replies are long, so they are there only when they are named.
PAYLOADS = {"requestBody": "step.sent", "responseBody": "step.body"}
_LEADING = {
    "testCaseName": "trial.case_name",
    "target": "target",
    "runIndex": "trial.repeat",
    "requestIndex": "step.request",
    "turnIndex": "step.turn",
    "executionStatus": "status",
    "error": "error",
    "caseResult": "result",
    "caseScore": "score",
}
_TRAILING = {
    "execDurationMs": "step.latency_ms",
    "responseStatusCode": "step.status",
    "inputTokens": "step.input_tokens",
    "outputTokens": "step.output_tokens",
    "cost": "step.cost",
    "refused": "step.refused",
    "cutOff": "step.cut_off",
}


def available_columns(run: Run) -> Columns:
    snapshot, rules = run.frozen, Rules(run.frozen)
    after_error = rules.shown(rules.after_target_error)
    columns: Columns = {name: attrgetter(path) for name, path in _LEADING.items()}
    columns |= {f"data::{f.name}": partial(_field, f.name) for f in snapshot.fields}
    columns |= {f"response::{n}": partial(_column, n) for n in snapshot.columns}
    for metric in snapshot.metrics:
        for output in metric.outputs:
            key = metric.key(output.name)
            columns[f"metric::{key}"] = partial(
                _value, metric.name, output.name, after_error.get(key)
            )
        columns[f"metricInfo::{metric.name}"] = partial(_of_score, metric.name, "details")
        columns[f"metricError::{metric.name}"] = partial(_of_score, metric.name, "error")
    columns |= {name: attrgetter(path) for name, path in _TRAILING.items()}
    columns["extractionWarnings"] = lambda record: record.step.warnings or None
    return columns | {name: attrgetter(path) for name, path in PAYLOADS.items()}


def _choose_columns(run: Run, names: Sequence[str]) -> Columns:
    available = available_columns(run)
    if unknown := [name for name in names if name not in available]:
        raise InvalidInput(*(f"There is no column '{n}'.{suggest(n, available)}" for n in unknown))
    return {name: available[name] for name in names or available if names or name not in PAYLOADS}


def spreadsheet(
    run: Run, format_name: str, names: Sequence[str], only: Sequence[CaseListing]
) -> Iterator[bytes]:
    columns = _choose_columns(run, names)
    records = exported_records(run, only, payloads=not PAYLOADS.keys().isdisjoint(columns))
    rows = ([read(record) for read in columns.values()] for record in records)
    if format_name == "csv":
        return csv_chunks(list(columns), rows, bom=True)
    return xlsx_chunks(list(columns), rows, sheet="Results", cut_long_text=True)


def _field(name: str, record: StepRecord) -> Any:
    return record.data.get(name)


def _column(name: str, record: StepRecord) -> Any:
    return record.step.columns.get(name)


def _value(metric: str, output: str, after_error: float | None, record: StepRecord) -> float | None:
    if record.step.error_cause:
        return after_error
    return (_of_score(metric, "outputs", record) or {}).get(output)


def _of_score(metric: str, part: str, record: StepRecord) -> Any:
    return getattr(record.scores.get(metric), part, None) or None
