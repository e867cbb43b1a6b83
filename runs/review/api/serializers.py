"""What the review routes take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalsite.web.api.serializers import (
    OWNED_FIELDS,
    ModelSerializer,
    OwnedSerializer,
    ScopedId,
    Serializer,
)
from runs.models import Run
from runs.review.label_export import CONTENT_TYPES
from runs.review.labels import progress
from runs.review.models import Label, ReviewItem, ReviewQueue


class QueueProgressSerializer(Serializer):
    answers = serializers.IntegerField()
    labelled = serializers.IntegerField()
    reviewers = serializers.ListField(child=serializers.CharField())
    model_labels = serializers.IntegerField()


class ReviewQueueSerializer(OwnedSerializer):
    target = serializers.CharField(source="target_name", read_only=True)
    progress = serializers.SerializerMethodField()

    class Meta:
        model = ReviewQueue
        fields = [
            *OWNED_FIELDS,
            *("run", "target", "output", "instructions", "size", "seed", "pass_mark", "progress"),
        ]
        read_only_fields = ["run", "output", "seed"]
        validators: list[Any] = []

    @extend_schema_field(QueueProgressSerializer)
    def get_progress(self, queue: ReviewQueue) -> dict[str, Any]:
        return progress(queue)


class NewReviewQueueSerializer(Serializer):
    run = ScopedId(queryset=Run.objects.all())
    target = serializers.CharField(required=False, help_text="Default: the run's first.")
    output = serializers.CharField(
        required=False, help_text="A metric, or `metric::output`. Default: the first judged one."
    )
    size = serializers.IntegerField(required=False, help_text="Default: 100.")
    seed = serializers.IntegerField(required=False)
    pass_mark = serializers.FloatField(
        required=False, help_text="Default: 1 for a pass/fail output, else 0.5."
    )
    instructions = serializers.CharField(required=False, allow_blank=True)


class ReviewItemSerializer(ModelSerializer):
    """With no score and no label, so that a reviewer stays blind."""

    case = serializers.CharField(source="case_name")
    question = serializers.CharField()
    answer = serializers.CharField(help_text="Of a pair, A.")
    answer_b = serializers.CharField(allow_null=True, help_text="Of a pair only.")

    class Meta:
        model = ReviewItem
        fields = ["number", "case", "trial_number", "answer_id", "question", "answer", "answer_b"]


class ReviewItemQuery(Serializer):
    waiting = serializers.BooleanField(
        default=False, help_text="Only the answers that the caller has not labelled."
    )


class LabelSerializer(ModelSerializer):
    case = serializers.CharField(source="case_name")

    class Meta:
        model = Label
        fields = [
            *("id", "answer_id", "case", "output", "verdict", "comment", "reviewer", "source"),
            *("created_by", "created_at", "updated_at"),
        ]


class NewLabelSerializer(Serializer):
    verdict = serializers.ChoiceField(Label.Verdict.values)
    comment = serializers.CharField(required=False, allow_blank=True)
    source = serializers.ChoiceField(Label.Source.values, required=False)  # type: ignore[assignment]


class LabelImportSerializer(Serializer):
    file = serializers.FileField()
    reviewer = serializers.CharField(required=False, help_text="For rows that name none.")
    model_labelled = serializers.BooleanField(required=False)
    encoding = serializers.CharField(required=False)


class LabelImportReportSerializer(Serializer):
    added = serializers.IntegerField()
    replaced = serializers.IntegerField()
    without_verdict = serializers.IntegerField()
    outside_sample = serializers.IntegerField()


class LabelExportQuery(Serializer):
    format = serializers.ChoiceField(list(CONTENT_TYPES), default="csv")
    blank = serializers.BooleanField(default=False, help_text="Leave the labels out.")


class CalibrationQuery(Serializer):
    reveal = serializers.BooleanField(
        default=False, help_text="Also list the disagreements on held-out answers."
    )


class AcceptAnswerSerializer(Serializer):
    field = serializers.CharField(
        required=False, help_text="Default: the field that a metric holds the answer against."
    )


class AddAnswerSerializer(Serializer):
    dataset = serializers.CharField(help_text="A public dataset's name or id. Created if need be.")
    name = serializers.CharField(required=False, help_text="Default: the case's own.")
    field = serializers.CharField(required=False, help_text="Where the answer goes.")


class KeptAnswerSerializer(Serializer):
    dataset = serializers.UUIDField()
    case = serializers.CharField()
    number = serializers.IntegerField()
    field = serializers.CharField()
    warning = serializers.CharField(allow_null=True)
