"""`evalsite serve` as a team meets it, with credentials planted to see where they end up."""

import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import psycopg

from runs.results.exports import FORMATS
from tests.crawl import crawl_api, crawl_pages, route_of
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_suite
from tests.fixtures.waiting import wait_until

STORED_KEY = "planted-in-a-target-4f1d9c"
VARIABLE_KEY = "planted-in-a-variable-8b27e0"


def careless_model(request):
    """Repeats the caller's key, in answers and in errors."""
    said = f"You sent {request.headers['Authorization']}"
    return Answer(said, status=400 if request.prompt == "q1" else 200, headers={"X-Echo": said})


def unpacked(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def stored_state(cli):
    """Every file in the home, which holds SQLite's, and every row of PostgreSQL."""
    state = {str(path): path.read_bytes() for path in cli.home.rglob("*") if path.is_file()}
    if url := cli.env["EVALSITE_DATABASE_URL"]:
        with psycopg.connect(url) as database:
            tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            for (table,) in tables.fetchall():
                rows = database.execute(f'SELECT t::text FROM "{table}" t').fetchall()
                state[table] = str(rows).encode()
    return state


def test_a_served_run_leaves_its_credentials_nowhere(cli, model_server, tmp_path):
    model_server.respond = careless_model
    api_key = cli("key", "create", "--user", "ci", "--role", "owner").stdout.strip()
    allowed = f"default:MODEL_KEY={model_server.url}"
    env = {"MODEL_KEY": VARIABLE_KEY, "EVALSITE_TARGET_VARIABLES": allowed}
    env["EVALSITE_PROMETHEUS_PORT"] = "0"
    log = tmp_path / "serve.log"
    with log.open("w") as file:
        server = cli.start(
            "serve", "--port", 0, "--processes", 1, env=env, stdout=file, stderr=file
        )
    link = wait_until(lambda: re.search(r"^Sign in: ((\S+)/sign-in/\S+)\n", log.read_text(), re.M))
    web = httpx.Client(base_url=link[2], timeout=60)
    api = httpx.Client(base_url=link[2], timeout=60, headers={"Api-Key": api_key})

    with web, api:
        assert web.get(link[1], follow_redirects=True).url.path.startswith("/p/default/")
        stored = model_server.target(name="stored", api_key=STORED_KEY)
        target = api.post("/api/v1/targets", json=stored).raise_for_status()
        tested = api.post(f"/api/v1/targets/{target.json()['id']}/test")
        targets = ["stored", model_server.target(name="inline", api_key_env="MODEL_KEY")]
        suite = api.post("/api/v1/suites", json=echo_suite(None, 2, targets=targets)).json()["id"]
        tried = api.post(f"/api/v1/suites/{suite}/try-out", json={}).raise_for_status()
        run = api.post(f"/api/v1/suites/{suite}/runs", json={}).json()["id"]
        wait_until(lambda: api.get(f"/api/v1/runs/{run}").json()["status"] == "completed", 120)

        replies = {"created": target, "tested": tested, "tried": tried, **dict(crawl_api(api.get))}
        replies |= {url: reply for url, _, reply in crawl_pages(web.get, ["/", "/admin/"])}
        for name in FORMATS:
            replies[name] = api.get(f"/api/v1/runs/{run}/export?format={name}").raise_for_status()
    server.terminate()
    assert server.wait(60) == 0

    sent = {request.headers["Authorization"] for request in model_server.requests}
    assert sent == {f"Bearer {STORED_KEY}", f"Bearer {VARIABLE_KEY}"}
    assert "You sent Bearer [hidden]" in replies["jsonl"].text
    assert {"target-edit", "run-detail", "admin:targets_target_change"} <= set(
        map(route_of, replies)
    )
    assert [place for place, reply in replies.items() if reply.status_code >= 500] == []
    places = {place: unpacked(reply.content) for place, reply in replies.items()}
    places |= {"log": log.read_bytes(), **stored_state(cli)}
    for secret in (STORED_KEY, VARIABLE_KEY, api_key):
        assert [place for place, content in places.items() if secret.encode() in content] == []


def test_the_production_setting_passes_djangos_deployment_checks(tmp_path):
    manage = Path(__file__).parents[2] / "manage.py"
    env = {
        **os.environ,
        "DJANGO_SETTINGS_MODULE": "evalsite.settings.server",
        "EVALSITE_HOME": str(tmp_path),
        "EVALSITE_PUBLIC_URL": "https://evals.example.com",
    }
    command = [sys.executable, manage, "check", "--deploy", "--fail-level", "DEBUG"]

    checked = subprocess.run(command, env=env, capture_output=True, text=True)

    assert "no issues (0 silenced)" in checked.stdout, checked.stderr
