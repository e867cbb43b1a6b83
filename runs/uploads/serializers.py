from typing import Any

import msgspec
from rest_framework import serializers as s

from datasets.api.serializers import COLUMNS_HELP
from evalsite import __version__
from evalsite.core.functions.signature import Signature
from evalsite.web.api.serializers import Serializer
from runs.models import Run
from runs.services.creating import MOST_TRIALS
from runs.uploads.services import STOP_REASONS
from runs.uploads.trials import MOST_TRIALS_AT_ONCE
from suites.api.serializers import PromptsField

_ADDRESS = r"\Ahttps?://[^\s/@]+(/\S*)?\Z"
_NOT_AN_ADDRESS = "It starts with http:// or https://, and holds no user name, password or space."


class FunctionsField(s.CharField):
    def __init__(self) -> None:
        about = "What the command knows of the file's `python` functions, which it runs itself."
        super().__init__(required=False, help_text=about)

    def to_internal_value(self, data: Any) -> Any:
        try:
            return msgspec.json.decode(super().to_internal_value(data), type=dict[str, Signature])
        except msgspec.DecodeError:
            raise s.ValidationError("Give a JSON object of signatures.") from None


class GateSerializer(Serializer):
    name = s.CharField(max_length=255, allow_blank=True, default="", help_text="The run's name.")
    baseline = s.CharField(
        max_length=300,
        allow_null=True,
        default=None,
        help_text="A run's id, `latest` or `pinned`, perhaps with `:TARGET`.",
    )
    margin = s.FloatField(min_value=0, max_value=1, allow_null=True, default=None)
    budget = s.FloatField(allow_null=True, default=None, help_text="US dollars.")


class NewUploadSerializer(GateSerializer):
    repeats = s.IntegerField(allow_null=True, default=None)
    concurrency = s.IntegerField(allow_null=True, default=None)
    limit = s.IntegerField(allow_null=True, default=None, help_text="A sample of so many cases.")
    case_names = s.ListField(child=s.CharField(), default=list, help_text="Only these cases.")
    target = s.CharField(allow_null=True, default=None, help_text="Only this target, by name.")
    target_url = s.RegexField(
        _ADDRESS,
        max_length=2000,
        allow_null=True,
        default=None,
        error_messages={"invalid": _NOT_AN_ADDRESS},
        help_text="The address that the pipeline calls in place of the target's own.",
    )


class NewFileUploadSerializer(NewUploadSerializer):
    file = s.FileField(help_text="A suite file: YAML or JSON.")
    cases = s.FileField(required=False, help_text="The file that `dataset` names.")
    prompts = PromptsField()
    functions = FunctionsField()
    overwrite = s.BooleanField(default=False, help_text="Also make the stored suite follow it.")


class UploadSerializer(Serializer):
    id = s.UUIDField(help_text="The run's id.")
    status = s.ChoiceField(Run.Status.choices)
    url = s.SerializerMethodField(help_text="The run's page.")
    cases = s.IntegerField(source="cases_selected")
    trials_total = s.IntegerField()
    trials_uploaded = s.IntegerField(source="trials_played")

    def get_url(self, run: Run) -> str:
        return self.context["request"].build_absolute_uri(self.scope.url("run-detail", run.pk))


class OpenedUploadSerializer(UploadSerializer):
    version = s.SerializerMethodField(help_text="The server's version of evalsite.")
    suite = s.SerializerMethodField(
        help_text="What to play. It holds no key, and of the metrics only functions."
    )
    judged = s.SerializerMethodField(help_text="Whether scoring calls a judge or a service.")

    def get_judged(self, run: Run) -> bool:
        return any(metric.judged for metric in run.frozen.metrics)

    def get_version(self, run: Run) -> str:
        return __version__

    def get_suite(self, run: Run) -> dict[str, Any]:
        targets = [msgspec.structs.replace(each, folder="") for each in run.frozen.targets]
        metrics = [metric for metric in run.frozen.metrics if metric.is_uploaded]
        return msgspec.to_builtins(
            msgspec.structs.replace(run.frozen, metrics=metrics, targets=targets)
        )


class UploadCaseSerializer(Serializer):
    def get_fields(self) -> dict[str, Any]:
        return {
            "position": s.IntegerField(),
            "name": s.CharField(),
            "data": s.DictField(),
            "turns": s.ListField(child=s.DictField(), allow_null=True),
        }


class UploadedStepErrorSerializer(Serializer):
    cause = s.CharField(help_text="Errors are grouped by it, such as `timeout`.")
    message = s.CharField()


class UploadedStepSerializer(Serializer):
    """Describes a body for the schema. The service checks it."""

    request = s.IntegerField(default=0)
    turn = s.IntegerField(default=0)
    columns = s.DictField(required=False, help_text="What metrics read, such as `answer`.")
    sent = s.DictField(required=False, allow_null=True, help_text="`method`, `url`, `body`, …")
    status = s.IntegerField(required=False, allow_null=True)
    body = s.JSONField(required=False, allow_null=True, help_text="The reply.")
    warnings = s.ListField(child=s.CharField(), required=False)
    refused = s.BooleanField(default=False)
    cut_off = s.BooleanField(default=False)
    attempts = s.IntegerField(required=False)
    latency_ms = s.FloatField(required=False, allow_null=True)
    first_token_ms = s.FloatField(required=False, allow_null=True)
    input_tokens = s.IntegerField(required=False, allow_null=True)
    output_tokens = s.IntegerField(required=False, allow_null=True)
    cost = s.FloatField(required=False, allow_null=True)
    error = UploadedStepErrorSerializer(required=False, allow_null=True)


class UploadedTrialSerializer(Serializer):
    position = s.IntegerField(help_text="The case's.")
    target = s.IntegerField(default=0, help_text="An index into the suite's `targets`.")
    repeat = s.IntegerField(default=0)
    steps = UploadedStepSerializer(many=True)
    scores = s.ListField(
        child=s.DictField(), required=False, help_text="Of the suite's `python` metrics alone."
    )


class UploadedTrialsSerializer(Serializer):
    trials = s.ListField(child=UploadedTrialSerializer(), max_length=MOST_TRIALS_AT_ONCE)


class UploadSampleRequestSerializer(Serializer):
    position = s.IntegerField(min_value=0, max_value=MOST_TRIALS, help_text="Of an uploaded trial.")
    target = s.IntegerField(min_value=0, max_value=MOST_TRIALS, default=0)
    repeat = s.IntegerField(min_value=0, max_value=MOST_TRIALS, default=0)


class JudgeErrorSerializer(UploadedStepErrorSerializer):
    fatal = s.BooleanField(help_text="No other trial can be scored either.")


class UploadSampleSerializer(Serializer):
    cost = s.FloatField(allow_null=True, help_text="What its judges cost, if that is known.")
    all_judged = s.BooleanField(help_text="Every judged metric gave a score.")
    metric = s.CharField(help_text="The metric whose judge failed, if one did.")
    error = JudgeErrorSerializer(allow_null=True)


class UploadEndSerializer(Serializer):
    stop_reason = s.ChoiceField(
        [each.value for each in STOP_REASONS], required=False, help_text="Why trials are missing."
    )
    stop_message = s.CharField(max_length=2000, required=False, allow_blank=True)


class AnswerOptionsSerializer(GateSerializer):
    target = s.CharField(
        max_length=200, allow_blank=True, default="", help_text="Who answered. Default: `imported`."
    )
    answer_column = s.CharField(allow_blank=True, default="", help_text="Default: `answer`.")
    only_answered = s.BooleanField(
        default=False, help_text="Leave out cases with no answer, which otherwise count as errors."
    )


class AnswerListSerializer(AnswerOptionsSerializer):
    answers = s.ListField(child=s.DictField(), help_text='Such as {"case": "c1", "answer": "Hi"}.')


class AnswerFileSerializer(AnswerOptionsSerializer):
    file = s.FileField(allow_empty_file=True, help_text="CSV, TSV, XLSX, JSON or JSON Lines.")
    encoding = s.CharField(required=False)
    delimiter = s.CharField(required=False, trim_whitespace=False)
    sheet = s.CharField(required=False)
    columns = s.CharField(required=False, help_text=COLUMNS_HELP)


class AnswerAndSuiteFileSerializer(AnswerFileSerializer):
    suite = s.FileField(help_text="A suite file: YAML or JSON.")
    cases = s.FileField(allow_null=True, default=None, help_text="The file that `dataset` names.")
    prompts = PromptsField()
    functions = FunctionsField()
    overwrite = s.BooleanField(default=False, help_text="Also make the stored suite follow it.")


class ImportedAnswersSerializer(UploadSerializer):
    notes = s.SerializerMethodField(help_text="How the rows were read.")

    def get_notes(self, run: Run) -> list[str]:
        return self.context["notes"]
