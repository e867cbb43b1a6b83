"""The main keys of what the server answers. `/api/v1/schema` describes them all."""

from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["pending", "running", "completed", "failed", "cancelling", "cancelled"]
Verdict = Literal["pass", "fail", "incomplete"] | None
ExportFormat = Literal["jsonl", "csv", "xlsx", "junit", "markdown", "html"]


class Owned(TypedDict):
    id: str
    project: str
    name: str
    created_by: str
    created_at: str


class Suite(Owned):
    valid: bool


class Dataset(Owned):
    version: int
    case_count: int
    fields: list[dict[str, Any]]


class Case(TypedDict):
    id: int
    name: str
    data: dict[str, Any]
    turns: NotRequired[list[dict[str, Any]] | None]
    valid: bool


class Progress(TypedDict):
    total: int
    played: int
    finished: int
    errored: int


class Run(Owned):
    suite: str
    suite_name: str
    origin: Literal["played", "rescored", "imported"]
    status: Status
    progress: Progress
    score: float | None
    verdict: Verdict
    cost: float | None


class ImportedRun(TypedDict):
    id: str
    url: str
    notes: list[str]


class Comparison(TypedDict):
    verdict: Literal["better", "worse", "undecided"]
    difference: float | None
    interval: list[float] | None
    p_value: float | None
    within_margin: NotRequired[bool | None]
    sentence: str
    slices: NotRequired[list[dict[str, Any]]]
    cases: dict[str, int]
    outputs: dict[str, dict[str, Any]]


class TargetSummary(TypedDict):
    name: str
    score: float | None
    interval: list[float] | None
    verdict: Verdict
    outputs: dict[str, dict[str, Any]]
    comparison: NotRequired[Comparison]


class Summary(TypedDict):
    id: str
    suite: str
    status: Status
    stop_message: str | None
    verdict: Verdict
    exit_code: int
    score: float | None
    cost: float | None
    cases: dict[str, int]
    trials: dict[str, int]
    targets: list[TargetSummary]


class Failures(TypedDict):
    failing: int
    groups: list[dict[str, Any]]
    causes: list[dict[str, Any]]
    explained: dict[str, Any] | None


class Overview(TypedDict):
    attention: list[dict[str, str]]
    suites: list[dict[str, Any]]


class Monitor(Owned):
    status: Literal["learning", "steady", "dropped"]
    score: float | None
    alarm: dict[str, Any] | None


class GateOptions(TypedDict, total=False):
    name: str
    baseline: str | None
    margin: float | None
    budget: float | None


class RunOptions(GateOptions, total=False):
    repeats: int | None
    concurrency: int | None
    until_decided: bool
    race: bool
    limit: int | None
    cases: list[str]
    only: list[str]
    targets: list[str]
    evaluators: list[str]


class AnswerOptions(GateOptions, total=False):
    target: str
    answer_column: str
    only_answered: bool
    # For a file alone.
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    columns: str | None
