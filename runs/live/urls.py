from django.urls import path

from evalsite.web.api.views import Router
from runs.live.api.conversations import Conversations
from runs.live.api.monitors import Monitors
from runs.live.api.otlp import Otlp
from runs.live.views import conversations, monitors

urlpatterns = [
    path("live/", monitors.monitor_list, name="live"),
    path("live/monitors/new/", monitors.monitor_create, name="monitor-create"),
    path("live/monitors/<uuid:pk>/", monitors.monitor_detail, name="monitor-detail"),
    path("live/monitors/<uuid:pk>/edit/", monitors.monitor_edit, name="monitor-edit"),
    path("live/monitors/<uuid:pk>/reset/", monitors.monitor_reset, name="monitor-reset"),
    path("live/monitors/<uuid:pk>/delete/", monitors.monitor_delete, name="monitor-delete"),
    path("live/conversations/", conversations.conversation_list, name="conversation-list"),
    path("live/conversations/import/", conversations.import_page, name="conversation-import"),
    path("live/conversations/settings/", conversations.settings_page, name="conversation-settings"),
    path("live/conversations/score/", conversations.score_selected, name="conversation-score"),
    path("live/conversations/add/", conversations.add_selected, name="conversation-add"),
    path("live/conversations/delete/", conversations.delete_selected, name="conversation-delete"),
    path("live/conversations/<uuid:pk>/", conversations.detail, name="conversation-detail"),
]

router = Router()
router.register("otlp/v1", Otlp, basename="otlp")
router.register("conversations", Conversations, basename="conversation")
router.register("monitors", Monitors, basename="monitor")
api_patterns = router.urls
