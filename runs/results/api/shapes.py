"""What the schema says of replies that the results' own functions build."""

from typing import Any

from rest_framework.serializers import (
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

from evalsite.core.summary import Comparisons, Summary
from evalsite.web.api.structs import StructSerializer
from runs.results.confusion import Confusion
from runs.results.failures import Failures
from runs.results.suspects import Suspects


def _number(text: str | None = None) -> FloatField:
    return FloatField(allow_null=True, help_text=text)


def _counts(text: str) -> DictField:
    return DictField(child=IntegerField(), help_text=text)


def _objects(text: str, **options: Any) -> ListField:
    return ListField(child=DictField(), help_text=text, **options)


class SummarySerializer(StructSerializer):
    struct = Summary


class ComparisonsSerializer(StructSerializer):
    struct = Comparisons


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


class SideBySideSerializer(Serializer):
    position = IntegerField()
    name = CharField()
    answers = DictField(child=CaseResultSerializer(), help_text="By target.")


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


class FailuresSerializer(StructSerializer):
    struct = Failures


class ConfusionSerializer(StructSerializer):
    struct = Confusion


class SuspectsSerializer(StructSerializer):
    struct = Suspects
