from runs.live.models import Monitor
from runs.live.monitors import save_monitor
from runs.live.receiving import receive_conversations
from tests.live.conftest import POLITE, talk
from tests.routes.rule import EDITOR, OWNER, Rule


def rules(project):
    (key,) = receive_conversations(project, [talk("walked")])
    monitor, _ = save_monitor(Monitor(project=project, name="m"), metrics=[POLITE], actor="tests")
    return [
        Rule("live monitor-detail monitor-reset monitor-delete", pk=monitor.pk),
        Rule("monitor-create monitor-edit", read=EDITOR, pk=monitor.pk),
        Rule("conversation-list conversation-detail conversation-delete", pk=key),
        Rule("conversation-import conversation-score conversation-add", read=EDITOR),
        Rule("conversation-settings", read=OWNER, write=OWNER),
        Rule("api:conversation-settings", write=OWNER),
        Rule(
            "api:conversation-list api:conversation-detail api:conversation-delete "
            "api:conversation-score api:conversation-add-to-dataset "
            "api:otlp-traces api:otlp-logs api:otlp-metrics",
            pk=key,
        ),
        Rule(
            "api:monitor-list api:monitor-detail api:monitor-trend api:monitor-compare "
            "api:monitor-reset",
            pk=monitor.pk,
        ),
    ]
