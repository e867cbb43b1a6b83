"""Runs, estimates and run configurations as the API shows them."""

from datetime import datetime
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalsite.web.api.serializers import OWNED_FIELDS, OwnedSerializer, ScopedNameOrId, Serializer
from runs.api.requests import Names
from runs.live.api.serializers import WebhookSerializer
from runs.models import Run, RunConfig
from runs.progress import evaluation_job, seconds_left
from runs.results.grafana import traces_url
from runs.services.schedules import next_due
from suites.models import Suite


class RunCasesSerializer(Serializer):
    selected = serializers.IntegerField(source="cases_selected")
    invalid = serializers.IntegerField(source="cases_invalid")
    filtered = serializers.IntegerField(source="cases_filtered")


class RunProgressSerializer(Serializer):
    total = serializers.IntegerField(source="trials_total", help_text="Trials.")
    played = serializers.IntegerField(source="trials_played")
    finished = serializers.IntegerField(source="trials_finished", help_text="Scored, or an error.")
    errored = serializers.IntegerField(source="trials_errored")
    seconds_left = serializers.SerializerMethodField()

    def get_seconds_left(self, run: Run) -> float | None:
        return seconds_left(run)


class EvaluationJobSerializer(Serializer):
    status = serializers.ChoiceField(Run.Status.choices)
    metrics = serializers.ListField(child=serializers.CharField())
    total = serializers.IntegerField(help_text="Conversations.")
    done = serializers.IntegerField()
    waiting = serializers.IntegerField(help_text="Answered, and not yet scored.")


class RunSerializer(OwnedSerializer):
    suite_name = serializers.CharField(source="suite.name")
    targets = serializers.SerializerMethodField()
    metrics = serializers.SerializerMethodField()
    evaluators = serializers.ListField(source="evaluator_ids", child=serializers.UUIDField())
    cache = serializers.BooleanField(source="use_cache")
    cases = RunCasesSerializer(source="*")
    progress = RunProgressSerializer(source="*")
    evaluation_job = serializers.SerializerMethodField()
    verdict = serializers.SerializerMethodField()
    seconds = serializers.SerializerMethodField()
    traces_url = serializers.SerializerMethodField()

    partial = serializers.BooleanField(source="is_partial", read_only=True)  # type: ignore[assignment]

    class Meta:
        model = Run
        fields = [
            *OWNED_FIELDS,
            *("name", "suite", "suite_name", "config", "source", "origin"),
            *("targets", "metrics", "evaluators", "repeats", "budget", "cache"),
            *("baseline", "margin", "until_decided", "race", "partial"),
            *("status", "stop_reason", "stop_message", "cases", "progress", "evaluation_job"),
            *("started_at", "finished_at", "seconds", "spent", "cost", "score", "verdict"),
            "traces_url",
        ]

    def get_targets(self, run: Run) -> list[str]:
        return [target.name for target in run.frozen.targets]

    def get_metrics(self, run: Run) -> list[str]:
        return [metric.name for metric in run.frozen.metrics]

    @extend_schema_field(EvaluationJobSerializer(allow_null=True))
    def get_evaluation_job(self, run: Run) -> Any:
        job = evaluation_job(run)
        return job and EvaluationJobSerializer(job).data

    def get_verdict(self, run: Run) -> str | None:
        return run.verdict or None

    def get_traces_url(self, run: Run) -> str | None:
        return traces_url(run)

    def get_seconds(self, run: Run) -> float | None:
        return None if run.duration is None else run.duration.total_seconds()


class EstimateCasesSerializer(Serializer):
    selected = serializers.IntegerField()
    invalid = serializers.IntegerField()
    filtered = serializers.IntegerField()


class EstimatePartSerializer(Serializer):
    name = serializers.CharField()
    calls = serializers.IntegerField()
    cost = serializers.FloatField(allow_null=True)
    priced = serializers.BooleanField(help_text="Whether its price is known.")
    basis = serializers.ChoiceField(["past runs", "sample"], allow_null=True)


class EstimateSerializer(Serializer):
    suite = serializers.CharField()
    cases = EstimateCasesSerializer()
    repeats = serializers.IntegerField()
    trials = serializers.IntegerField()
    calls = serializers.IntegerField(help_text="To targets and judges.")
    cost = serializers.FloatField(allow_null=True, help_text="US dollars; null if unknown.")
    seconds = serializers.FloatField(allow_null=True)
    targets = EstimatePartSerializer(many=True)
    user = EstimatePartSerializer(allow_null=True, help_text="The simulated user.")
    judges = EstimatePartSerializer(many=True, help_text="One for each judged metric.")
    notes = serializers.ListField(child=serializers.CharField())


class RunConfigSerializer(OwnedSerializer):
    suite = ScopedNameOrId(queryset=Suite.objects.all())
    suite_name = serializers.CharField(source="suite.name", read_only=True)
    targets = Names("The agents: ids, and when written also names.", required=True)
    evaluators = Names("Ids, and when written also names.")
    next_due_at = serializers.SerializerMethodField()
    webhook = WebhookSerializer(required=False, allow_null=True)

    class Meta:
        model = RunConfig
        fields = [
            *OWNED_FIELDS,
            *("name", "description", "suite", "suite_name", "targets", "evaluators"),
            *("repeats", "budget", "schedule", "next_due_at", "last_due_at", "schedule_error"),
            "webhook",
        ]
        validators: list[Any] = []  # the service refuses a name that is taken

    def get_next_due_at(self, config: RunConfig) -> datetime | None:
        return next_due(config.schedule)

    def validate_suite(self, suite: Suite) -> Suite:
        if isinstance(self.instance, RunConfig) and self.instance.suite != suite:
            raise serializers.ValidationError("A run configuration stays with its suite.")
        return suite
