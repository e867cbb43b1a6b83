"""What the routes of results can be asked."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from evalsite.web.api.serializers import Serializer
from runs.models import Trial
from runs.results.cases import KINDS
from runs.results.exports import FORMATS
from runs.results.trends import USUAL_WINDOW, WIDEST_WINDOW


def asked(request: Request, query: type[serializers.Serializer]) -> dict[str, Any]:
    serializer = query(data=request.query_params)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


class TargetQuery(serializers.Serializer):
    target = serializers.CharField(default=None, help_text="A name. Default: the first target.")


class TrialQuery(serializers.Serializer):
    target = serializers.CharField(required=False, help_text="Only this target, by name.")
    case = serializers.CharField(required=False, help_text="Only this case, by name.")
    status = serializers.ChoiceField(Trial.Status.values, required=False)
    repeat = serializers.IntegerField(required=False, min_value=0, max_value=2**15 - 1)


class CaseFilter(TargetQuery):
    kind = serializers.ChoiceField(KINDS, default="all")
    search = serializers.CharField(default="", help_text="In names, inputs and answers' starts.")
    field = serializers.CharField(default=None, help_text="With `value`: one group of a breakdown.")
    value = serializers.CharField(default="", allow_blank=True)
    failure = serializers.CharField(default="", help_text="The `key` of a group of failures.")


class CaseQuery(CaseFilter):
    ordering = serializers.CharField(
        default="", help_text="`name`, `score`, `passes` or an output; `-` first for descending."
    )


class SideBySideQuery(serializers.Serializer):
    disagree = serializers.BooleanField(default=False, help_text="Only where their results differ.")
    search = serializers.CharField(default="", help_text="In names, inputs and answers' starts.")


class BreakdownQuery(TargetQuery):
    field = serializers.CharField(
        help_text="A field, a response column, or a judge's `METRIC::label`."
    )


class FailuresQuery(TargetQuery):
    base = serializers.CharField(default=None, help_text="A run, to count each group there too.")


class CompareQuery(serializers.Serializer):
    base = serializers.CharField(
        default="pinned", help_text="A run's id or name, `latest` or `pinned`; or RUN:TARGET."
    )
    target = serializers.CharField(default=None, help_text="Picks one target of this run.")
    margin = serializers.FloatField(default=None, help_text="0.02 is two points.")


class ExportQuery(CaseFilter):
    target = serializers.CharField(default=None, help_text="A name. Default: every target.")
    format = serializers.ChoiceField(list(FORMATS), default="jsonl")
    column = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        default=list,
        help_text="For csv and xlsx: give it once for each column. Default: all but the payloads.",
    )


class TrendsQuery(serializers.Serializer):
    runs = serializers.IntegerField(
        default=USUAL_WINDOW, min_value=1, max_value=WIDEST_WINDOW, help_text="The latest so many."
    )


class PinSerializer(Serializer):
    run = serializers.CharField(help_text="A run of this suite: its id or its start, or `latest`.")
