"""What the schema says of replies that the results' own functions build."""

from typing import Any

from rest_framework.serializers import (
    BooleanField,
    CharField,
    ChoiceField,
    DateTimeField,
    DictField,
    FloatField,
    IntegerField,
    ListField,
    Serializer,
    UUIDField,
)

from runs.models import Run


def _number(text: str | None = None) -> FloatField:
    return FloatField(allow_null=True, help_text=text)


def _interval() -> ListField:
    return ListField(child=FloatField(), allow_null=True, help_text="95%: low, then high.")


def _counts(text: str) -> DictField:
    return DictField(child=IntegerField(), help_text=text)


def _objects(text: str, **options: Any) -> ListField:
    return ListField(child=DictField(), help_text=text, **options)


def _verdict() -> ChoiceField:
    return ChoiceField(["pass", "fail", "incomplete"], allow_null=True)


def _exit_code() -> IntegerField:
    return IntegerField(help_text="0 passed, 1 failed, 3 could not tell.")


_TRIALS = "`total`: the sum of `scored`, `target_errors`, `metric_errors`, `pending` and `skipped`."


class ComparisonSerializer(Serializer):
    verdict = ChoiceField(["better", "worse", "undecided"])
    difference = _number("Candidate minus base. Null if no case pairs.")
    interval = _interval()
    p_value = _number()
    margin = FloatField(required=False)
    within_margin = BooleanField(required=False, allow_null=True, help_text="With a margin only.")
    sentence = CharField()
    cases = _counts(
        "`paired`, `unpaired` and `unscored`; `better` and `worse` by score; and `broken`, "
        "`fixed`, `lower` and `higher`, as in the lists."
    )
    outputs = DictField(child=DictField(), help_text="The same figures for each shared output.")
    base = DictField(help_text="`run`, `target`, `label`, and its `score` on the paired cases.")
    candidate = DictField()
    cost = DictField(help_text="Of a trial: `base`, `candidate` and the relative `change`.")
    latency_ms = DictField(help_text="The medians, likewise.")
    changes = ListField(child=CharField(), help_text="Such as `prompt`, `model` or `judge`.")
    same_rules = BooleanField()
    withheld = BooleanField(help_text="Missing results could overturn good news.")
    incomplete = BooleanField(required=False, help_text="Missing results leave it undecided.")
    sequential = BooleanField()
    warnings = ListField(child=CharField())
    detectable_difference = _number()
    cases_needed = IntegerField(allow_null=True)


class FullComparisonSerializer(ComparisonSerializer):
    broken = _objects("Cases that passed and now fail: the 500 that fell most.")
    fixed = _objects("Cases that failed and now pass: the 500 that rose most.")
    lower = _objects("Cases that fell without crossing the pass mark, likewise.")
    higher = _objects("Cases that rose without crossing it, likewise.")
    edits = _objects("What differs between the snapshots: `kind`, `subject`, `before`, `after`.")


class ComparisonsSerializer(Serializer):
    exit_code = _exit_code()
    comparisons = FullComparisonSerializer(many=True, help_text="One for each pair of targets.")


class OutputSummarySerializer(Serializer):
    mean = _number()
    cases = IntegerField()
    interval = _interval()
    lower_is_better = BooleanField()
    in_score = BooleanField()
    threshold = FloatField(required=False, allow_null=True, help_text="Its metric's own.")
    distribution = ListField(child=IntegerField(), allow_null=True, help_text="Cases by tenth.")


class TargetSummarySerializer(Serializer):
    name = CharField()
    score = _number()
    interval = _interval()
    verdict = _verdict()
    unapplied_metrics = ListField(
        child=CharField(), required=False, help_text="They count, and applied to no case."
    )
    outputs = DictField(child=OutputSummarySerializer())
    distribution = ListField(child=IntegerField())
    cases = _counts("`all`, `failing`, `flaky` and `errored`.")
    trials = _counts(_TRIALS)
    refused = IntegerField()
    cut_off = IntegerField()
    errors = _objects("By cause: `kind`, `cause`, `count`, `example`.")  # type: ignore[assignment]
    latency_ms = DictField(allow_null=True, help_text="`mean`, `p50`, `p90`, `p95`, `p99`.")
    tokens = DictField(help_text="`input` and `output`.")
    costs = DictField(help_text="`target` and `judges`, in US dollars.")
    pass_rates = _objects("With repeats: `k`, `pass_at_k`, `pass_all_k`, `cases`.")
    worst_cases = _objects("`name`, `position`, `score`, `preview`.")
    comparison = ComparisonSerializer(required=False, help_text="If the run has a baseline.")


class SummarySerializer(Serializer):
    id = UUIDField()
    suite = CharField()
    name = CharField()
    status = ChoiceField(Run.Status.values)
    stop_reason = CharField(allow_null=True)
    stop_message = CharField(allow_null=True)
    early_stop = DictField(allow_null=True)
    saved = DictField(allow_null=True, help_text="The `cases` and `cost` of an early stop.")
    started_at = DateTimeField(allow_null=True)
    finished_at = DateTimeField(allow_null=True)
    verdict = _verdict()
    exit_code = _exit_code()
    score = _number("The lowest of its targets'.")
    threshold = _number()
    pass_mark = FloatField(help_text="What one case must score to pass.")
    cost = _number("US dollars. Null is unknown.")
    repeats = IntegerField()
    edition = IntegerField(required=False, help_text="Of the scoring rules. Absent: the first.")
    cases = _counts("`selected`, `invalid` and `filtered`.")
    trials = _counts(_TRIALS)
    targets = TargetSummarySerializer(many=True)
    unpaired_targets = ListField(child=CharField(), required=False)
    compared_at = DateTimeField(required=False, help_text="If the run has a baseline.")


class CaseResultSerializer(Serializer):
    position = IntegerField()
    name = CharField()
    result = ChoiceField(["passed", "failed", "error", "unscored"])
    score = _number()
    outputs = DictField(child=FloatField())
    passes = IntegerField()
    tries = IntegerField(help_text="Repeats that have a score.")
    errors = IntegerField()  # type: ignore[assignment]
    k = IntegerField()
    pass_at_k = _number()
    pass_all_k = _number()
    turn = IntegerField(help_text="The turn that went wrong, or else the last. From 0.")
    preview = CharField(help_text="The start of its answer, in the repeat that did worst.")
    error = CharField(allow_null=True)
    latency_ms = _number()


class BreakdownSerializer(Serializer):
    field = CharField()
    values = IntegerField(help_text="How many distinct values the field has.")
    groups = _objects("The 50 largest: `value`, `cases`, `failing`, `score`, `interval`.")


class TrendsSerializer(Serializer):
    threshold = _number()
    average_seconds = _number()
    score_range = ListField(child=FloatField(), allow_null=True)
    latest_score = _number()
    whole_runs = IntegerField(help_text="Runs that did not stop early; only they are counted.")
    passed_runs = IntegerField(allow_null=True)
    passed_share = _number()
    runs = _objects("Oldest first, each with its `targets` and the `changes` before it.")


class StabilitySerializer(Serializer):
    runs = _objects("The last ten, oldest first.")
    counts = _counts("Cases that are `flaky`, `changed`, `failing`, `errored` or `passing`.")
    cases = _objects("The 500 least stable, each with its `results` in those runs.")


class BaselineSerializer(Serializer):
    suite = CharField()
    run = UUIDField()
    score = _number()
    pinned_by = CharField()
    pinned_at = DateTimeField()
