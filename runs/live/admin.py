from django.contrib import admin

from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from runs.live.deleting import delete_conversations
from runs.live.models import (
    Batch,
    Conversation,
    Delivery,
    Inbox,
    Monitor,
    Rating,
    Tally,
    TracePart,
    Webhook,
)
from runs.live.monitors import delete_monitor


@admin.register(Conversation)
class ConversationAdmin(ModelAdmin):
    list_display = ["conversation_id", "project", "turns", "received_at"]
    list_select_related = ["project"]

    def remove(self, conversation: Conversation, caller: Caller) -> None:
        chosen = Conversation.objects.filter(pk=conversation.pk)
        delete_conversations(conversation.project, chosen, actor=caller.actor)


@admin.register(Monitor)
class MonitorAdmin(ModelAdmin):
    list_display = ["name", "project", "status", "scored", "problem"]
    list_select_related = ["project"]

    def remove(self, monitor: Monitor, caller: Caller) -> None:
        delete_monitor(monitor, actor=caller.actor)


admin.site.register([Batch, Delivery, Inbox, Rating, Tally, TracePart, Webhook], ReadOnlyAdmin)
