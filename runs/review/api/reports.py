"""The shapes of a calibration and of a corrected score, for the API's schema."""

from typing import Any

from rest_framework import serializers

from evalsite.web.api.serializers import Serializer
from runs.review.api.serializers import QueueProgressSerializer


def _interval() -> Any:
    return serializers.ListField(child=serializers.FloatField(), allow_null=True)


class MeasureSerializer(Serializer):
    value = serializers.FloatField(allow_null=True)
    interval = _interval()


class ShareSerializer(MeasureSerializer):
    count = serializers.IntegerField()
    of = serializers.IntegerField()


class CorrectedScoreSerializer(Serializer):
    queue = serializers.UUIDField()
    target = serializers.CharField()
    output = serializers.CharField()
    raw = MeasureSerializer()
    corrected = MeasureSerializer(allow_null=True)
    labels_alone = MeasureSerializer(allow_null=True)
    labels = serializers.IntegerField()
    labels_needed = serializers.IntegerField()
    model_labelled = serializers.IntegerField()
    held_out_only = serializers.BooleanField()


class _Agreement(Serializer):
    answers = serializers.IntegerField()
    kappa = MeasureSerializer()
    agreement = ShareSerializer()


class ReviewerAgreementSerializer(_Agreement):
    reviewers = serializers.ListField(child=serializers.CharField())


class JudgeAgreementSerializer(_Agreement):
    missed_failures = ShareSerializer()
    false_alarms = ShareSerializer()
    matrix = serializers.DictField(child=ShareSerializer())
    outcomes = serializers.DictField(
        allow_null=True, help_text="Of pairs: how many, by the labels' and the judge's verdict."
    )


class JudgeChangeSerializer(Serializer):
    verdict = serializers.ChoiceField(["better", "worse", "undecided"])
    difference = serializers.FloatField()
    interval = _interval()
    p_value = serializers.FloatField()


class DisagreementSerializer(Serializer):
    item = serializers.IntegerField()
    case = serializers.CharField()
    position = serializers.IntegerField()
    repeat = serializers.IntegerField()
    held_out = serializers.BooleanField()
    kind = serializers.ChoiceField(["missed_failure", "false_alarm"])
    question = serializers.CharField()
    answer = serializers.CharField()
    other_answer = serializers.CharField(allow_null=True)
    judge_score = serializers.FloatField()
    judge_reason = serializers.CharField()
    labels = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))


class JudgeVersionSerializer(Serializer):
    number = serializers.IntegerField()
    version = serializers.CharField()
    run = serializers.UUIDField()
    run_name = serializers.CharField()
    judge = serializers.CharField(allow_null=True)
    rubric = serializers.CharField()
    held_out = JudgeAgreementSerializer()
    tuning = JudgeAgreementSerializer()
    all = JudgeAgreementSerializer()
    against_previous = JudgeChangeSerializer(allow_null=True)
    score = CorrectedScoreSerializer()
    disagreements = DisagreementSerializer(many=True)
    hidden_disagreements = serializers.IntegerField()


class CalibrationSerializer(QueueProgressSerializer):
    queue = serializers.UUIDField()
    target = serializers.CharField()
    output = serializers.CharField()
    pass_mark = serializers.FloatField()
    undecided = serializers.IntegerField(help_text="Answers with a tie, or no sure label.")
    not_random = serializers.IntegerField(help_text="Labelled answers that were not drawn.")
    versions = JudgeVersionSerializer(many=True)
    between_reviewers = ReviewerAgreementSerializer(many=True)
