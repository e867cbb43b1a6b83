from pathlib import Path

import pytest

from runs.engine.local import play_here
from runs.live import batches
from runs.live.models import Monitor
from runs.live.monitors import save_monitor

EXPORTS = Path(__file__).with_name("exports")
POLITE = {"name": "polite", "type": "regex_match", "config": {"pattern": "Gladly.*"}}
JUDGED = {"evaluator": "goal_reached"}


def talk(name, answer="Gladly.", **metadata):
    messages = [
        {"role": "user", "content": f"Help {name}"},
        {"role": "assistant", "content": answer},
    ]
    return {"conversation_id": str(name), "messages": messages, "metadata": metadata}


def export(api, file, **headers):
    kind = "application/json" if file.suffix == ".json" else "application/x-protobuf"
    headers |= {"Content-Encoding": "gzip"} if file.suffix == ".gz" else {}
    url = f"/api/v1/otlp/v1/{'logs' if '-logs' in file.name else 'traces'}"
    return api.generic("POST", url, file.read_bytes(), kind, headers=headers)


def work_off(monitor):
    """What the workers do."""
    while run := batches.look(monitor, local=True):
        play_here(run)
    return monitor


@pytest.fixture
def make_monitor(transactional_db, project):
    def make(**values):
        values = {"name": "support", "metrics": [POLITE], "settle_seconds": 0} | values
        return save_monitor(Monitor(project=project), **values, actor="tests")[0]

    return make
