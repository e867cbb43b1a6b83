"""Trials as the API shows them."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalsite.web.api.serializers import ModelSerializer
from runs.models import Run, Score, Step, Trial
from runs.results.rules import Rules
from runs.results.steps import StepRecord, records_of, transcript_of
from runs.results.tally import tidy
from runs.results.trials import standing

_USAGE = ["input_tokens", "output_tokens", "cost"]
_LONGEST_ERROR = 300


class TrialSerializer(ModelSerializer):
    """A trial in a list: a preview, never a whole reply."""

    case = serializers.CharField(source="case_name")
    target = serializers.SerializerMethodField()
    score = serializers.SerializerMethodField()
    result = serializers.SerializerMethodField(
        help_text="`passed`, `failed`, `error`, `unscored` or `pending`."
    )
    error = serializers.SerializerMethodField()

    class Meta:
        model = Trial
        fields = [
            *("number", "position", "case", "target", "repeat", "status", "result", "score"),
            *("outputs", "preview", "error_cause", "error", "refused", "cut_off", "latency_ms"),
            *_USAGE,
            *("judge_cost", "user_cost", "activity"),
        ]

    @cached_property
    def _run(self) -> Run:
        return self.context["view"].parent

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self._run.frozen)

    def get_target(self, trial: Trial) -> str:
        return self._run.frozen.targets[trial.target].name

    def get_score(self, trial: Trial) -> float | None:
        return tidy(standing(trial, self._rules)[0])

    def get_result(self, trial: Trial) -> str:
        return standing(trial, self._rules)[1]

    def get_error(self, trial: Trial) -> str | None:
        return trial.error[:_LONGEST_ERROR] or None


class StepScoreSerializer(ModelSerializer):
    class Meta:
        model = Score
        fields = ["metric", "outputs", "error", "details", *_USAGE]


class TrialStepSerializer(ModelSerializer):
    data = serializers.JSONField(source="case_data", help_text="The case's fields in this turn.")  # type: ignore[assignment]
    scores = StepScoreSerializer(many=True)

    class Meta:
        model = Step
        fields = [
            *("index", "request", "turn", "data", "sent", "status", "body", "columns", "scores"),
            *("warnings", "refused", "cut_off", "error_cause", "error"),
            *("latency_ms", "first_token_ms", "attempts", *_USAGE),
        ]


class WholeTrialSerializer(TrialSerializer):
    """A trial with each request and reply, and each metric's outputs and reasons."""

    steps = serializers.SerializerMethodField()
    transcript = serializers.SerializerMethodField(help_text="As Chat Completions messages.")

    class Meta(TrialSerializer.Meta):
        fields = [*TrialSerializer.Meta.fields, "steps", "transcript"]

    def get_transcript(self, trial: Trial) -> list[dict[str, Any]]:
        return transcript_of(self._run, list(records_of(self._run, [trial], payloads=True)))

    def get_error(self, trial: Trial) -> str | None:
        return trial.error or None

    @extend_schema_field(TrialStepSerializer(many=True))
    def get_steps(self, trial: Trial) -> Any:
        steps = map(_whole_step, records_of(self._run, [trial], payloads=True))
        return TrialStepSerializer(list(steps), many=True).data


def _whole_step(record: StepRecord) -> dict[str, Any]:
    return vars(record.step) | {"case_data": record.data, "scores": list(record.scores.values())}
