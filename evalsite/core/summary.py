"""A run's summary, a comparison of two runs, and the exit codes that follow from them.

These types are the JSON of the API and of `--json`, and the OpenAPI schema is derived from them.
Runs keep the summary that they were given, so a field that is added needs a default. In a type with
`omit_defaults`, a field that has its default is absent from the JSON.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

PASSED, FAILED, COULD_NOT_TELL = 0, 1, 3

Status = Literal["pending", "running", "completed", "failed", "cancelling", "cancelled"]
Verdict = Literal["pass", "fail", "incomplete"]
ComparisonVerdict = Literal["better", "worse", "undecided"]
Standing = Literal["best", "tied", "worse"]
# How a case moved: across the pass mark, or on one side of it.
Move = Literal["broken", "fixed", "lower", "higher"]
MOVES: tuple[Move, ...] = ("broken", "fixed", "lower", "higher")

Bounds = Annotated[list[float], Meta(description="The 95% interval: low, then high.")]
ExitCode = Annotated[int, Meta(description="0 passed, 1 failed, 3 could not tell.")]
Id = Annotated[str, Meta(extra_json_schema={"format": "uuid"})]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


def about(text: str) -> Meta:
    return Meta(description=text)


class Document(Struct):
    @classmethod
    def from_json(cls, value: Any) -> Self:
        """From parsed JSON, such as what the client returns."""
        return msgspec.convert(value, cls)

    def as_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


class PairCounts(Struct, omit_defaults=True, kw_only=True):
    """Cases: `better` and `worse` by score, and `broken` to `higher` as in the lists."""

    paired: int
    better: int
    worse: int
    # Absent from what 1.0.0 stored.
    broken: int | None = None
    fixed: int | None = None
    lower: int | None = None
    higher: int | None = None
    unpaired: int
    unscored: int

    def moved(self, move: Move) -> int:
        return getattr(self, move) or 0


class OutputComparison(Struct):
    """One output that both runs have, in its own units."""

    verdict: ComparisonVerdict
    difference: float
    interval: Bounds
    p_value: float
    base: float
    candidate: float
    cases: int
    lower_is_better: bool
    bounded: bool
    adjusted_p_value: Annotated[float, about("Corrected for the number of outputs.")]


class ComparedTarget(Struct):
    run: Annotated[Id | None, about("Null for a file.")]
    target: str
    label: str
    score: Annotated[float | None, about("On the paired cases.")]


class Ratio(Struct):
    base: float | None
    candidate: float | None
    change: Annotated[float | None, about("Relative: -0.25 is a quarter less.")]


class Slice(Struct):
    """The cases with one value of a field, where the score moved more than elsewhere."""

    field: str
    value: str
    difference: float
    interval: Bounds
    cases: int


class Comparison(Document, omit_defaults=True, kw_only=True):
    """Whether the candidate is better or worse than the base, case by case."""

    verdict: ComparisonVerdict
    difference: Annotated[float | None, about("Candidate minus base. Null if no case pairs.")]
    interval: Bounds | None
    p_value: float | None
    cases: PairCounts
    outputs: dict[str, OutputComparison]
    base: ComparedTarget
    candidate: ComparedTarget
    cost: Annotated[Ratio, about("Of one trial.")]
    latency_ms: Annotated[Ratio, about("The medians.")]
    changes: Annotated[list[str], about("Such as `prompt`, `model` or `judge`.")]
    same_rules: bool
    sequential: bool
    withheld: Annotated[bool, about("Missing results could overturn good news.")]
    incomplete: Annotated[bool | None, about("Missing results leave it undecided.")] = None
    warnings: list[str]
    margin: float | None = None
    within_margin: Annotated[bool | UnsetType | None, about("With a margin only.")] = UNSET
    detectable_difference: float | None
    cases_needed: int | None
    slices: Annotated[list[Slice] | None, about("Worst first. Absent from older runs.")] = None
    sentence: str

    @property
    def exit_code(self) -> int:
        if self.difference is None:
            return COULD_NOT_TELL
        if self.within_margin is not UNSET:
            return {True: PASSED, False: FAILED, None: COULD_NOT_TELL}[self.within_margin]
        if self.verdict == "worse":
            return FAILED
        return COULD_NOT_TELL if self.incomplete else PASSED


class CaseScore(Struct):
    position: int
    score: float | None
    passed: bool | None


class MovedCase(Struct):
    name: str
    base: CaseScore
    candidate: CaseScore


class SuiteEdit(Struct):
    """What differs between the suite as two runs froze it."""

    kind: Annotated[str, about("Such as `prompt`, `model`, `metric`, `judge` or `cases`.")]
    subject: str
    before: Any
    after: Any


class FullComparison(Comparison, kw_only=True):
    """A comparison, with the 500 cases that moved furthest in each way."""

    broken: Annotated[list[MovedCase], about("They passed, and now fail.")]
    fixed: Annotated[list[MovedCase], about("They failed, and now pass.")]
    lower: Annotated[list[MovedCase], about("They fell without crossing the pass mark.")]
    higher: Annotated[list[MovedCase], about("They rose without crossing it.")]
    edits: list[SuiteEdit]

    def moved(self, move: Move) -> list[MovedCase]:
        return getattr(self, move)

    def without_lists(self) -> Comparison:
        return Comparison(**{name: getattr(self, name) for name in Comparison.__struct_fields__})


class Comparisons(Document):
    exit_code: ExitCode
    comparisons: Annotated[list[FullComparison], about("One for each pair of targets.")]


class OutputSummary(Struct, kw_only=True):
    mean: float | None
    cases: int
    interval: Bounds | None
    lower_is_better: bool
    in_score: bool
    threshold: Annotated[float | UnsetType | None, about("Its metric's own.")] = UNSET
    distribution: Annotated[list[int] | None, about("Cases by tenth.")]


class CaseCounts(Struct):
    all: int
    failing: int
    flaky: int
    errored: int


class TrialCounts(Struct):
    total: Annotated[int, about("The sum of the others.")]
    scored: int
    target_errors: int
    metric_errors: int
    pending: int
    skipped: Annotated[int, about("Not played, because the run stopped early.")]
    harness_errors: Annotated[int, about("A tool or the simulated user failed.")] = 0

    @property
    def errors(self) -> int:
        return self.target_errors + self.harness_errors + self.metric_errors

    @property
    def answered(self) -> int:
        return self.scored + self.metric_errors


class ErrorCount(Struct):
    kind: Annotated[str, about("`target`, `harness` or `metric`.")]
    cause: str
    count: int
    example: str


class Latency(Struct):
    mean: float
    p50: int
    p90: int
    p95: int
    p99: int


class Tokens(Struct):
    input: int | None
    output: int | None


class Costs(Struct):
    """US dollars. Null is unknown."""

    target: float | None
    judges: float | None
    user: Annotated[float | None, about("The simulated user.")] = 0.0


class Activity(Struct):
    """What an agent did. The first three are means of a trial, and the others are counts."""

    turns: float
    steps: Annotated[float, about("Calls to the model.")]
    tool_calls: float
    tool_errors: Annotated[dict[str, int], about("Results that told the model of an error.")]
    endings: Annotated[dict[str, int], about("Why conversations ended.")]


class PassRate(Struct):
    k: int
    pass_at_k: float
    pass_all_k: float
    cases: int


class WorstCase(Struct):
    name: str
    position: int
    score: float | None
    preview: str


class Dropped(Struct):
    after: Annotated[int, about("Cases.")]
    by: Annotated[str, about("The one that was most surely ahead of it.")]


class Ranked(Struct, kw_only=True):
    name: str
    score: float | None
    standing: Annotated[Standing, about("`tied` is not shown to be worse than the best.")]
    difference: Annotated[float | None, about("From the best, on the cases that both have.")] = None
    interval: Bounds | None = None
    cost: Annotated[float | None, about("Of one trial, without its judges.")]
    latency_ms: Annotated[float | None, about("The median.")]


class TargetSummary(Struct, omit_defaults=True, kw_only=True):
    name: str
    score: float | None
    interval: Bounds | None
    verdict: Verdict | None
    unapplied_metrics: Annotated[list[str] | None, about("They count, but met no case.")] = None
    outputs: dict[str, OutputSummary]
    distribution: Annotated[list[int], about("Cases by tenth.")]
    cases: CaseCounts
    trials: TrialCounts
    refused: int
    cut_off: int
    errors: Annotated[list[ErrorCount], about("By cause.")]
    latency_ms: Latency | None
    tokens: Tokens
    costs: Costs
    pass_rates: Annotated[list[PassRate], about("With repeats only.")]
    worst_cases: list[WorstCase]
    comparison: Annotated[Comparison | None, about("If the run has a baseline.")] = None
    activity: Annotated[Activity | None, about("With tools, or whole conversations.")] = None
    dropped: Annotated[Dropped | None, about("If a race stopped playing it.")] = None

    @property
    def trial_cost(self) -> float | None:
        answered, cost = self.trials.answered, self.costs.target
        return round(cost / answered, 12) if answered and cost is not None else None


class SequentialResult(Struct):
    interval: Bounds
    p_value: float | None
    decided_after: int | None


class EarlyStop(Document, omit_defaults=True):
    """What the sequential test had found when it ended the run."""

    baseline: Annotated[Id | None, about("Null for a race.")]
    decided_after: int
    targets: dict[str, SequentialResult]
    unsettled: Annotated[list[str] | None, about("Targets whose thresholds are open.")] = None


class Savings(Struct):
    """What an early stop saved. The cost is an estimate, from the trials that were made."""

    cases: int
    cost: float | None
    trials: int = 0


class CaseSelection(Struct):
    selected: int
    invalid: int
    filtered: int


class Summary(Document, omit_defaults=True, kw_only=True):
    """A run's verdict, scores and counts."""

    id: Id
    suite: str
    name: str
    status: Status
    stop_reason: str | None
    stop_message: str | None
    early_stop: EarlyStop | None
    started_at: Time | None
    finished_at: Time | None
    verdict: Verdict | None
    score: Annotated[float | None, about("The lowest of its targets'.")]
    threshold: float | None
    pass_mark: Annotated[float, about("What one case must score to pass.")]
    cost: Annotated[float | None, about("US dollars. Null is unknown.")]
    saved: Savings | None
    repeats: int
    edition: Annotated[int, about("Of the scoring rules. Absent: the first.")] = 1
    cases: CaseSelection
    trials: TrialCounts
    targets: list[TargetSummary]
    exit_code: ExitCode
    compared_at: Annotated[Time | None, about("If the run has a baseline.")] = None
    unpaired_targets: Annotated[list[str] | None, about("The baseline lacks them.")] = None
    partial: Annotated[bool | None, about("It left out trials: never `latest` as a baseline.")] = (
        None
    )
    ranking: Annotated[list[Ranked] | None, about("With several targets: the best first.")] = None
    cheapest: Annotated[str | None, about("Of those that are not shown to be worse.")] = None

    def is_unpaired(self, target: TargetSummary) -> bool:
        return target.name in (self.unpaired_targets or ())

    def is_unsettled(self, target: TargetSummary) -> bool:
        """The run stopped early, before it was clear whether the target meets its thresholds."""
        return bool(self.early_stop and target.name in (self.early_stop.unsettled or ()))


class Measure(Struct):
    value: float | None
    interval: Bounds | None


class CorrectedScore(Struct):
    """A judge's score over a whole run, corrected by the labels on a random sample."""

    queue: Id
    target: str
    output: str
    raw: Measure
    corrected: Annotated[Measure | None, about("Null until there are enough labels.")]
    labels_alone: Measure | None
    labels: int
    labels_needed: int
    model_labelled: int
    held_out_only: bool


def exit_code(summary: Summary) -> int:
    """An incomplete run can't tell; otherwise any failure comes before an open question."""
    if summary.verdict == "incomplete" or summary.status != "completed":
        return COULD_NOT_TELL
    if summary.verdict == "fail":
        return FAILED
    comparisons = [each.comparison for each in summary.targets if each.comparison]
    is_open = summary.unpaired_targets or any(map(summary.is_unsettled, summary.targets))
    return comparison_exit_code(comparisons, is_open=bool(is_open))


def comparison_exit_code(comparisons: Iterable[Comparison], *, is_open: bool = False) -> int:
    """`is_open`: something else is not known, such as how a target with no partner did."""
    codes = {each.exit_code for each in comparisons}
    if FAILED in codes:
        return FAILED
    return COULD_NOT_TELL if is_open or COULD_NOT_TELL in codes else PASSED
