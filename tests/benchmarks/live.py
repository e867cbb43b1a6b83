"""Live traffic on a real server: what receiving costs, a kill, and pages of a million.

python -m tests.postgres python -m tests.benchmarks.live [CONVERSATIONS]
"""

import json
import os
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.benchmarks.harness import web_server
from tests.fixtures.databases import scratch_database

EXPORTS = Path(__file__).parents[1] / "live" / "exports"
PROTOBUF = "application/x-protobuf"
CONVERSATIONS_A_BODY = 80  # 480 spans, as in an exporter's full batch


def bodies(count, rng):
    turns = [(EXPORTS / f"pydantic-ai.{turn}.pb").read_bytes() for turn in (1, 2)]
    traces = [
        TracesData.FromString(t).resource_spans[0].scope_spans[0].spans[0].trace_id for t in turns
    ]

    def conversation():
        name = rng.randbytes(3).hex().encode()
        pairs = zip(turns, traces, strict=True)
        return b"".join(
            t.replace(old, rng.randbytes(16)).replace(b"conv-1", name) for t, old in pairs
        )

    return [b"".join(conversation() for _ in range(CONVERSATIONS_A_BODY)) for _ in range(count)]


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def bare(sent):
    """Decodes each span, and inserts it as JSON."""
    from django.db import connection, transaction

    from evalsite.core.traces.otlp import read_protobuf
    from evalsite.jsontext import to_json

    for body in sent:
        rows = [
            (r.trace_id, r.span_id, to_json(r.attributes)) for r in read_protobuf(body, "traces")
        ]
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.executemany("INSERT INTO bare VALUES (%s, %s, %s)", rows)


def receiving(origin, key, project):
    from django.db import connection

    from runs.live.receiving import join_parts

    def post(sent):
        for body in sent:
            http.post("/api/v1/otlp/v1/traces", content=body).raise_for_status()

    def join():
        while join_parts(project.pk):
            pass

    connection.cursor().execute("CREATE TABLE bare (trace text, span text, data text)")
    rng, times = random.Random(1), []
    with httpx.Client(base_url=origin, headers={"Api-Key": key, "Content-Type": PROTOBUF}) as http:
        for _ in range(5):
            sent = bodies(8, rng)
            times.append((timed(bare, sent), timed(post, sent), timed(join)))
    floor, received, joined = map(median, zip(*times, strict=True))
    spans = 8 * CONVERSATIONS_A_BODY * 6
    print(
        f"Receiving: {spans / received:,.0f} spans/s, {received / floor:.1f} times the bare table."
    )
    print(f"With the workers' joining: {(received + joined) / floor:.1f} times.")


def killing(origin, key, server):
    from runs.live.models import TracePart

    def post(sent):
        with suppress(httpx.HTTPError):
            for body in sent:
                headers = {"Api-Key": key, "Content-Type": PROTOBUF}
                url = f"{origin}/api/v1/otlp/v1/traces"
                httpx.post(url, content=body, headers=headers, timeout=30).raise_for_status()
                acknowledged.append(body)

    acknowledged, rng = [], random.Random(2)
    threads = [threading.Thread(target=post, args=(bodies(20, rng),)) for _ in range(3)]
    for thread in threads:
        thread.start()
    while len(acknowledged) < 15:
        time.sleep(0.01)
    parent = psutil.Process(server)
    for process in (parent, *parent.children(recursive=True)):
        process.kill()
    for thread in threads:
        thread.join()
    groups = (
        group for body in acknowledged for group in TracesData.FromString(body).resource_spans
    )
    sent = {(s.trace_id.hex(), s.span_id.hex()) for g in groups for s in g.scope_spans[0].spans}
    lost = sent - set(TracePart.objects.values_list("trace_id", "key"))
    print(f"kill -9: {len(sent):,} spans were acknowledged, and {len(lost)} are lost.")


def pages(user, size):
    """A project with so many scored conversations, over 30 days and three releases."""
    from django.db import connection
    from django.test import Client
    from django.utils import timezone

    from evalsite.accounts.models import Project
    from runs.live.models import Inbox, Monitor, Tally
    from runs.live.monitors import save_monitor

    project = Project.objects.create(name=f"of-{size}")
    metrics = [{"type": "valid_json"}]
    monitor, _ = save_monitor(Monitor(project=project, name="m"), metrics=metrics, actor="b")
    said = json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}])
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO live_conversation (id, project_id, conversation_id, digest, lot,
                started_at, received_at, turns, model_calls, tool_calls, problem, preview, metadata,
                tags, transcript)
            SELECT (%s || lpad(to_hex(n), 24, '0'))::uuid, %s, n, '', 0, now(),
                now() - interval '30 days' * (1 - n::float / %s), 1, 1, 0, '', 'Hi', '{}', '', %s
            FROM generate_series(1, %s) n""",
            [f"{size:08x}", project.pk, size, said, size],
        )
        cursor.execute(
            """INSERT INTO live_rating (monitor_id, conversation_id, sampled, position, turns,
                score, outputs, reasons, error, tries)
            SELECT %s, id, true, 0, 1, 1, '{}', '{}', '', 0 FROM live_conversation
            WHERE project_id = %s""",
            [monitor.pk, project.pk],
        )
        cursor.execute("ANALYZE")
    Inbox.objects.create(project=project, count=size)
    now, each = timezone.now(), max(1, size // 720)
    Tally.objects.bulk_create(
        Tally(
            monitor=monitor,
            edition=1,
            key=key,
            hour=now - timedelta(hours=hour),
            value=value,
            count=each,
            total=each * 0.9,
            squares=each * 0.9,
        )
        for hour in range(720)
        for key, value in (
            ("", ""),
            *(("release", name) for name in "abc"[: 1 if size < 2160 else 3]),
        )
    )
    client = Client(HTTP_HOST="localhost")
    client.force_login(user)
    paths = ("conversations/", f"monitors/{monitor.pk}/?by=release", "conversations/?q=none")

    def get(path):
        assert client.get(f"/p/{project.name}/live/{path}").status_code == 200

    return [median(timed(get, path) for _ in range(3 if "q=" in path else 9)) for path in paths]


def main(size):
    with tempfile.TemporaryDirectory() as home, scratch_database() as url:
        os.environ.update(EVALSITE_HOME=home, EVALSITE_DATABASE_URL=url)
        from evalsite.startup import start

        start(server=True)
        from django.contrib.auth.models import User
        from django.db import connection

        from evalsite.accounts.keys import create_key
        from evalsite.accounts.models import Project, Role

        user = User.objects.create(username="benchmark", is_superuser=True)
        project, _ = Project.objects.get_or_create(name="default")
        _, key = create_key(project, user, Role.EDITOR, name="b", send_only=True, actor="b")
        with web_server(dict(os.environ)) as (origin, server):
            receiving(origin, key, project)
            killing(origin, key, server)
        times = zip(("Grid", "Chart", "Search"), pages(user, 1000), pages(user, size), strict=True)
        for name, small, large in times:
            print(f"{name}: {large * 1000:,.0f} ms, {large / small:.1f} times.")
        connection.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
