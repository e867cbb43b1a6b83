"""The bodies that start, estimate or continue a run. Every key is optional."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rest_framework import serializers

from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.web.api.serializers import ScopedNameOrId, Serializer
from metrics.evaluators import find_evaluator
from runs.services import RunOptions
from runs.services.configs import find_agent
from runs.services.options import with_baseline
from suites.models import Suite

MOST_NAMES = 100


class Names(serializers.ListField):
    """Things of the project, each by its name or id."""

    child = serializers.CharField()

    def __init__(self, help_text: str, **options: Any) -> None:
        options.setdefault("required", False)
        super().__init__(help_text=help_text, max_length=MOST_NAMES, **options)

    def to_representation(self, data: Any) -> list[str]:
        return [str(each.pk) for each in data.all()]


class BudgetSerializer(Serializer):
    budget = serializers.FloatField(
        required=False, allow_null=True, help_text="US dollars for the whole run, judges included."
    )


class PairwiseSerializer(BudgetSerializer):
    against = serializers.CharField(help_text="A run, and optionally `:TARGET`.")
    prompt = serializers.CharField(help_text="What makes an answer better.")
    judge = serializers.CharField(
        required=False, help_text="A stored target. Default: the suite's."
    )


class NamedRunSerializer(BudgetSerializer):
    name = serializers.CharField(required=False, allow_blank=True, max_length=255)
    concurrency = serializers.IntegerField(required=False, allow_null=True)
    evaluators = Names("Names or ids. They are applied besides the suite's own metrics.")
    baseline = serializers.CharField(
        required=False,
        allow_null=True,
        help_text="A run's id or name, `latest` or `pinned`, and optionally `:TARGET`.",
    )
    margin = serializers.FloatField(
        required=False, allow_null=True, help_text="Asks if it is at most this much worse."
    )


class RescoreSerializer(NamedRunSerializer):
    suite = ScopedNameOrId(
        queryset=Suite.objects.all(), required=False, help_text="Default: the run's own suite."
    )


class ConfiguredStartSerializer(NamedRunSerializer):
    repeats = serializers.IntegerField(required=False, allow_null=True, help_text="Runs per case.")
    cache = serializers.BooleanField(
        source="use_cache", required=False, help_text="Reuse replies to identical requests."
    )
    until_decided = serializers.BooleanField(
        required=False, help_text="Stop once the comparison with the baseline is settled."
    )
    race = serializers.BooleanField(
        required=False, help_text="Stop playing each target or variant that is shown to be worse."
    )
    limit = serializers.IntegerField(
        required=False,
        allow_null=True,
        help_text="Play a sample of so many cases: always the same.",
    )
    cases = Names("Play only the cases of these names.", source="case_names")
    only = Names("Play only these targets, variants or `target/variant`s.")


class StartSerializer(ConfiguredStartSerializer):
    targets = Names("Names or ids, in place of the suite's own targets.", allow_empty=False)


class ConfiguredEstimateRequestSerializer(ConfiguredStartSerializer):
    sample = serializers.IntegerField(
        default=0, help_text="Cases to play and judge now, at your cost, in place of past runs."
    )


class EstimateRequestSerializer(ConfiguredEstimateRequestSerializer, StartSerializer):
    pass


def with_links_found(suite: Suite, values: dict[str, Any]) -> dict[str, Any]:
    """The values, with the targets and evaluators that they name."""
    finders: dict[str, Callable[[str], Any]] = {
        "targets": lambda name: find_agent(suite, name),
        "evaluators": lambda name: find_evaluator(suite.project, name),
    }
    found = dict(values)
    for key in finders.keys() & values.keys():
        try:
            found[key] = list(dict.fromkeys(map(finders[key], values[key])))
        except NotFound as error:
            raise InvalidInput(Problem(str(error), (key,))) from None
    return found


def asked_options(suite: Suite, usual: RunOptions, values: dict[str, Any]) -> RunOptions:
    values = with_links_found(suite, values)
    reference = values.pop("baseline", None)
    return with_baseline(suite, replace(usual, **values), reference)
