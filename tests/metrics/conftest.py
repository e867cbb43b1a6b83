import asyncio
import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from evalsite.core.metrics import service_client as child_module
from metrics.service.app import create_app
from metrics.service.judges import Judges

TOKEN = "the-service-token"
SITE = Path(__file__).parent / "site"


class InProcessService:
    """The service's application, called with no socket."""

    def __init__(self, token=TOKEN, judges=None):
        self.app = create_app(token, judges or Judges())

    def request(self, method, path, *, token=TOKEN, **options):
        async def send():
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            transport = httpx.ASGITransport(self.app)
            async with httpx.AsyncClient(transport=transport, verify=False) as client:
                return await client.request(method, f"http://s{path}", headers=headers, **options)

        return asyncio.run(send())

    def evaluate(self, metric, config=None, **inputs):
        """Each output as its value, or as its error's message."""
        body = {"metric_name": metric, "config": config or {}, "input": inputs}
        response = self.request("POST", "/evaluate", json=body)
        assert response.status_code == 200, response.text
        outputs = response.json()["output"]
        return {name: each.get("value", each.get("message")) for name, each in outputs.items()}


@pytest.fixture(scope="session")
def service():
    return InProcessService()


@dataclass
class RealService:
    url: str
    folder: Path

    def post(self, body):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        response = httpx.post(f"{self.url}/evaluate", json=body, headers=headers, timeout=240)
        assert response.status_code == 200, response.text
        return response.json()["output"]

    @property
    def events(self):
        return [json.loads(line) for line in (self.folder / "events").read_text().splitlines()]


@contextmanager
def started_service(folder, command=child_module.COMMAND):
    """The real command, which logs each connection that it opens. Its folder has a `.env`."""
    (folder / ".env").write_text("FROM_DOTENV=1\n")
    env = {
        **os.environ,
        "EVALSITE_METRICS_TOKEN": TOKEN,
        "EVALSITE_TEST_EVENTS": str(folder / "events"),
        "PYTHONPATH": str(SITE),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=env, **pipes) as process:
        yield RealService(process.stdout.readline().split()[-1], folder)


@pytest.fixture(scope="session")
def real_service(tmp_path_factory):
    with started_service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def remote_service(real_service, monkeypatch):
    monkeypatch.setenv("EVALSITE_METRICS_URL", real_service.url)
    monkeypatch.setenv("EVALSITE_METRICS_TOKEN", TOKEN)
    return real_service


@pytest.fixture
def plugin(monkeypatch):
    """Installs the metrics of `site/my_metrics.py`, here and in a child service."""
    from evalsite.core.metrics import catalog

    monkeypatch.syspath_prepend(SITE)
    monkeypatch.setenv("PYTHONPATH", str(SITE))
    catalog._added.cache_clear()
    child_module.child.stop()
    yield
    catalog._added.cache_clear()
    child_module.child.stop()


@pytest.fixture
def judge_server():
    from tests.fixtures.model_server import ModelServer

    with ModelServer() as server:
        server.respond = lambda _: '{"reason": "It agrees.", "passed": true}'
        yield server


@pytest.fixture
def scores_of():
    def scores(run, metric=None):
        from runs.models import Score

        rows = Score.objects.filter(trial__run=run).order_by("trial__number", "step", "metric")
        return list(rows.filter(metric=metric) if metric else rows)

    return scores
