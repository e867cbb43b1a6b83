from typing import Any

import django_filters
from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.accounts.models import Role
from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.jsontext import as_text, storable
from runs.api.serializers import RunSerializer
from runs.live import conversations as services
from runs.live.api import serializers
from runs.live.api.otlp import Receiver
from runs.live.batches import score_now
from runs.live.deleting import delete_conversations
from runs.live.inbox import change_inbox, inbox_of
from runs.live.models import Conversation, Monitor, Rating
from runs.live.monitors import find_monitor, on_request
from runs.live.receiving import catch_up, receive_conversations

Rows = QuerySet[Conversation]


class ConversationFilter(django_filters.FilterSet):
    conversation_id = django_filters.CharFilter(method="narrow")
    search = django_filters.CharFilter(method="narrow", help_text="Words of its messages.")
    metadata = django_filters.CharFilter(method="narrow", help_text="KEY=VALUE.")
    alarm = django_filters.UUIDFilter(method="narrow", help_text="A monitor that has rung.")
    score_below = django_filters.NumberFilter(method="narrow")
    received_after = django_filters.IsoDateTimeFilter("received_at", "gte")
    received_before = django_filters.IsoDateTimeFilter("received_at", "lt")

    def narrow(self, rows: Rows, name: str, value: Any) -> Rows:
        caller = self.request.auth
        if name == "conversation_id":
            return rows.filter(pk__in=services.keys_for(caller.projects, value))
        if name == "alarm":
            value = caller.get(Monitor, value)
        given: dict[str, Any] = {name: [value] if name == "metadata" else value}
        return services.narrowed(rows, **given)


class Conversations(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, Receiver
):
    queryset = Conversation.objects.select_related("project").prefetch_related(
        Prefetch("ratings", Rating.objects.select_related("monitor").order_by("pk"))
    )
    filterset_class = ConversationFilter
    ordering_fields = ["received_at"]
    ordering = ["-received_at"]
    lookup_value_converter = "str"
    sending_actions = ("create",)
    roles = {"change_settings": Role.OWNER}

    def get_serializer_class(self) -> Any:
        is_list = self.action == "list"
        return (
            serializers.ListedConversationSerializer
            if is_list
            else serializers.ConversationSerializer
        )

    def get_queryset(self) -> Rows:
        for project in () if getattr(self, "swagger_fake_view", False) else self.caller.projects:
            catch_up(project.pk)
        rows = super().get_queryset()
        return rows.defer("transcript") if self.action == "list" else rows

    def get_etag(self, obj: Any) -> str:
        return f'"{obj.digest}"'

    def find_object(self, reference: str) -> Conversation:
        """By our id, or by its `conversation_id`."""
        keys = services.keys_for(self.caller.projects, reference)
        found = list(self.get_queryset().filter(pk__in=keys)[:2])
        if len(found) > 1:
            raise InvalidInput(Problem("Several of your projects have it. Name one.", ("project",)))
        if not found:
            raise NotFound(f"There is no conversation '{storable(reference)[:100]}'.")
        return found[0]

    @extend_schema(
        request=serializers.SentConversationSerializer,
        responses={201: serializers.StoredSerializer},
    )
    def create(self, request: Request) -> Response:
        """Stores one conversation, or a list of them: all, or none."""
        sent: Any = request.data
        is_list = isinstance(sent, list)
        with self.place():
            ids = receive_conversations(self.scope.project, sent if is_list else [sent])
        return Response({"count": len(ids), "ids": ids} | ({} if is_list else {"id": ids[0]}), 201)

    def perform_destroy(self, instance: Conversation) -> None:
        chosen = Conversation.objects.filter(pk=instance.pk)
        delete_conversations(instance.project, chosen, actor=self.scope.actor)

    @extend_schema(request=serializers.ChoiceSerializer, responses=serializers.CountSerializer)
    @action(detail=False, methods=["post"], url_path="delete", url_name="delete")
    def delete_chosen(self, request: Request) -> Response:
        """Deletes by ids, or by a value of the metadata such as a user's id."""
        values = self.validated(serializers.ChoiceSerializer)
        deleted = services.delete_chosen(
            self.scope.project, **self._choice(values), actor=self.scope.actor
        )
        return Response({"count": deleted})

    @extend_schema(request=serializers.ScoringSerializer, responses={201: RunSerializer})
    @action(detail=False, methods=["post"])
    def score(self, request: Request) -> Response:
        """Starts a run that scores them."""
        values, scope = self.validated(serializers.ScoringSerializer), self.scope
        rows = services.chosen(scope.project, **self._choice(values))
        if ("monitor" in values) == ("metrics" in values):
            raise InvalidInput("Give either `monitor` or `metrics`.")
        if "monitor" in values:
            monitor = find_monitor(scope.project, values["monitor"])
        else:
            monitor = on_request(
                scope.project, values["metrics"], values.get("judge"), actor=scope.actor
            )
        options = {"review": values["review"], "budget": values.get("budget")}
        return Response(
            RunSerializer(score_now(monitor, rows, **options, actor=scope.actor)).data, 201
        )

    @extend_schema(
        request=serializers.ToDatasetSerializer, responses=serializers.AddedCasesSerializer
    )
    @action(detail=False, methods=["post"], url_path="add-to-dataset", url_name="add-to-dataset")
    def add_to_dataset(self, request: Request) -> Response:
        """Makes a test case of each."""
        values, scope = self.validated(serializers.ToDatasetSerializer), self.scope
        dataset, added = services.add_to_dataset(
            scope.project,
            services.chosen(scope.project, **self._choice(values)),
            values["dataset"],
            as_reference=values["as_reference"],
            actor=scope.actor,
        )
        return Response({"count": added, "dataset": dataset.pk})

    @extend_schema(responses=serializers.InboxSerializer, filters=False)
    @action(detail=False, url_path="settings", url_name="settings", pagination_class=None)
    def read_settings(self, request: Request) -> Response:
        """How long conversations are kept, and what is masked before they are stored."""
        return Response(serializers.InboxSerializer(inbox_of(self.scope.project)).data)

    @extend_schema(request=serializers.InboxSerializer, responses=serializers.InboxSerializer)
    @read_settings.mapping.patch
    def change_settings(self, request: Request) -> Response:
        values = self.validated(serializers.InboxSerializer)
        inbox = change_inbox(self.scope.project, **values, actor=self.scope.actor)
        return Response(serializers.InboxSerializer(inbox).data)

    def _choice(self, values: dict[str, Any]) -> dict[str, Any]:
        choice: dict[str, Any] = {
            key: values[key] for key in ("ids", "search", "score_below") if key in values
        }
        choice["metadata"] = [f"{k}={as_text(v)}" for k, v in values.get("metadata", {}).items()]
        if "alarm" in values:
            choice["alarm"] = find_monitor(self.scope.project, values["alarm"])
        return choice
