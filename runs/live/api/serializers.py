from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalsite.web.api.serializers import OWNED_FIELDS, OwnedSerializer, ProjectName, Serializer
from evalsite.web.api.structs import StructSerializer
from runs.live import webhooks
from runs.live.models import Conversation, Monitor
from runs.live.monitors import SUITE_KEYS, settings_of
from runs.live.trends import GroupComparison, MonitorTrend


class RatingSerializer(Serializer):
    monitor = serializers.CharField()
    score = serializers.FloatField(allow_null=True)
    outputs = serializers.DictField(child=serializers.FloatField())
    reasons = serializers.DictField(child=serializers.CharField())
    error = serializers.CharField()
    sampled = serializers.BooleanField(help_text="False if someone asked for it.")
    turns = serializers.IntegerField(help_text="That the conversation had then.")


class ListedConversationSerializer(serializers.ModelSerializer):
    project = ProjectName()
    metadata = serializers.DictField()
    scores = serializers.SerializerMethodField()

    class Meta:
        model = Conversation
        fields = [
            *("id", "project", "conversation_id", "started_at", "received_at", "metadata"),
            *("preview", "turns", "model_calls", "tool_calls", "input_tokens", "output_tokens"),
            *("problem", "scores"),
        ]

    @extend_schema_field(RatingSerializer(many=True))
    def get_scores(self, conversation: Conversation) -> Any:
        done = [each for each in conversation.ratings.all() if each.outputs or each.error]
        return RatingSerializer(done, many=True).data


class ConversationSerializer(ListedConversationSerializer):
    messages = serializers.SerializerMethodField(help_text="As the column `transcript` has them.")

    class Meta(ListedConversationSerializer.Meta):
        fields = [*ListedConversationSerializer.Meta.fields, "messages"]

    def get_messages(self, conversation: Conversation) -> list[dict[str, Any]]:
        return [each.as_chat() for each in conversation.messages]


class SentConversationSerializer(Serializer):
    """One, or a list of these."""

    conversation_id = serializers.CharField(required=False, help_text="Sent again, it is replaced.")
    messages = serializers.ListField(child=serializers.DictField())
    metadata = serializers.DictField(required=False)
    started_at = serializers.DateTimeField(required=False)
    input_tokens = serializers.IntegerField(required=False)
    output_tokens = serializers.IntegerField(required=False)


class StoredSerializer(Serializer):
    count = serializers.IntegerField()
    ids = serializers.ListField(child=serializers.UUIDField())
    id = serializers.UUIDField(required=False, help_text="If one was sent, and not a list.")


class ChoiceSerializer(Serializer):
    """Give `ids`, or what the list's filters take."""

    ids = serializers.ListField(child=serializers.CharField(), required=False, max_length=5000)
    metadata = serializers.DictField(required=False)
    search = serializers.CharField(required=False)
    alarm = serializers.CharField(required=False, help_text="A monitor that has rung.")
    score_below = serializers.FloatField(required=False)

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        if not any(values.get(key) for key in ChoiceSerializer._declared_fields):
            raise serializers.ValidationError("Say which: give `ids`, `metadata` or a filter.")
        return values


class ScoringSerializer(ChoiceSerializer):
    monitor = serializers.CharField(required=False, help_text="Its metrics and judge are used.")
    metrics = serializers.ListField(required=False, help_text="Or these, as in a suite.")
    judge = serializers.JSONField(required=False)
    budget = serializers.FloatField(required=False)
    review = serializers.BooleanField(default=False, help_text="A review queue follows the run.")


class ToDatasetSerializer(ChoiceSerializer):
    dataset = serializers.CharField(help_text="It is created if need be.")
    as_reference = serializers.BooleanField(
        default=False, help_text="The last answer becomes `expected_output`."
    )


class CountSerializer(Serializer):
    count = serializers.IntegerField()


class AddedCasesSerializer(CountSerializer):
    dataset = serializers.UUIDField()


class InboxSerializer(Serializer):
    keep_days = serializers.IntegerField(required=False, help_text="0 keeps them for ever.")
    masks = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False, max_length=1000), required=False
    )


class WebhookSerializer(Serializer):
    url = serializers.CharField(help_text="Stored encrypted, and read back without its path.")
    secret = serializers.CharField(
        required=False, max_length=500, help_text="Left out, one is made and shown this once."
    )
    error = serializers.CharField(read_only=True, allow_null=True, help_text="Of the last attempt.")

    def get_attribute(self, owner: Any) -> Any:
        return webhooks.described(owner) and owner

    def to_representation(self, owner: Any) -> dict[str, Any]:
        made = getattr(owner, "new_secret", None)
        return {**(webhooks.described(owner) or {}), **({"secret": made} if made else {})}


class AlarmSerializer(Serializer):
    began_at = serializers.DateTimeField(help_text="An estimate.")
    rang_at = serializers.DateTimeField()
    reference = serializers.FloatField()
    score = serializers.FloatField(help_text="Since it began.")
    conversations = serializers.IntegerField()


def _setting(help_text: str) -> serializers.JSONField:
    return serializers.JSONField(required=False, allow_null=True, help_text=help_text)


class MonitorSerializer(OwnedSerializer):
    metrics = _setting("As in a suite. `data` is the conversation's metadata.")
    judge = _setting("A stored target's name, or a target.")
    embeddings = _setting("Likewise.")
    filter = _setting('Such as {"release": "2.1"}, or conditions as in a suite.')
    weights = _setting("As under a suite's `score`.")
    webhook = WebhookSerializer(required=False, allow_null=True)
    status = serializers.ChoiceField(["learning", "steady", "dropped"], read_only=True)
    score = serializers.FloatField(read_only=True, allow_null=True, help_text="Of the latest 200.")
    spent_today = serializers.FloatField(read_only=True)
    alarm = AlarmSerializer(read_only=True, allow_null=True)

    class Meta:
        model = Monitor
        read_only_fields = ["scored", "problem"]
        fields = [
            *(*OWNED_FIELDS, "name", *SUITE_KEYS, "sample", "daily_budget", "settle_seconds"),
            *("webhook", "status", "scored", "score", "spent_today", "alarm", "problem"),
        ]
        validators: list[Any] = []

    def to_representation(self, monitor: Monitor) -> dict[str, Any]:
        return super().to_representation(monitor) | settings_of(monitor)


class MonitorTrendSerializer(StructSerializer):
    struct = MonitorTrend


class GroupComparisonSerializer(StructSerializer):
    struct = GroupComparison


class TrendQuerySerializer(Serializer):
    by = serializers.CharField(default="", allow_blank=True, help_text="A key of the metadata.")
    days = serializers.IntegerField(default=30, min_value=1, max_value=3650)


class GroupsQuerySerializer(Serializer):
    by = serializers.CharField(help_text="A key of the metadata.")
    base = serializers.CharField()
    candidate = serializers.CharField()
