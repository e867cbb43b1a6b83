"""Links to a run's traces in Grafana Tempo."""

import json
import os
from datetime import datetime, timedelta
from urllib.parse import urlencode

from runs.models import Run

MARGIN = timedelta(minutes=5)


def traces_url(run: Run, case_id: int | None = None) -> str | None:
    base = os.environ.get("GRAFANA_BASE_URL", "").strip().rstrip("/")
    if not base or run.started_at is None or run.origin != Run.Origin.PLAYED:
        return None
    source = os.environ.get("GRAFANA_TEMPO_DATASOURCE_UID") or "tempo"
    of_case = "" if case_id is None else f' && .testcase.id="{case_id}"'
    query = {
        "refId": "A",
        "datasource": {"type": "tempo", "uid": source},
        "queryType": "traceql",
        "query": f'{{.eval.run.id="{run.id}"{of_case}}}',
        "tableType": "traces",
    }
    times = {
        "from": _milliseconds(run.started_at - MARGIN),
        "to": _milliseconds(run.finished_at + MARGIN) if run.finished_at else "now",
    }
    panes = json.dumps({"a": {"datasource": source, "queries": [query], "range": times}})
    organisation = os.environ.get("GRAFANA_ORG_ID") or "1"
    return f"{base}/explore?" + urlencode(
        {"schemaVersion": 1, "panes": panes, "orgId": organisation}
    )


def _milliseconds(at: datetime) -> str:
    return str(int(at.timestamp() * 1000))
