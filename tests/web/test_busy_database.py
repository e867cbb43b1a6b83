"""No read waits for the write lock, which a large import holds for a minute on SQLite."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.cache import cache
from django.db import connection
from django.utils import timezone

from evalsite.accounts.models import ApiKey
from runs.models import Run
from runs.results import analyses, tally
from runs.services import RunOptions, create_run
from tests.cli.in_process import evalsite
from tests.crawl import crawl_api, crawl_pages


@contextmanager
def another_writer():
    """Gives the statements that would have waited for it. They fail at once instead."""
    waited = []

    def note(execute, sql, *rest):
        [(patience,)] = connection.connection.execute("PRAGMA busy_timeout")
        if sql.startswith(("INSERT", "UPDATE", "DELETE", "BEGIN")) and patience > 1000:
            waited.append(sql)
            raise AssertionError(f"This would wait for the lock: {sql}")
        return execute(sql, *rest)

    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with connection.execute_wrapper(note):
            yield waited


@pytest.mark.postgres
def test_a_key_whose_row_is_locked_still_reads(transactional_db, api):
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN; SELECT 1 FROM accounts_apikey FOR UPDATE")

        assert api.get("/api/v1/me").status_code == 200

    assert ApiKey.objects.get().last_used_at is None


def test_pages_routes_and_commands_read_on_while_another_writes(
    make_echo_suite, play, api, web_as, monkeypatch
):
    if connection.vendor != "sqlite":
        pytest.skip("Only SQLite has one lock for all writers.")
    suite, web = make_echo_suite(2), web_as("owner")
    play(suite)
    done = play(suite)
    User.objects.filter(username="owner").update(is_superuser=True, is_staff=True)
    killed = create_run(suite, RunOptions(), actor="tests")
    long_ago = timezone.now() - timedelta(hours=1)
    Run.objects.filter(pk=killed.pk).update(local=True, status="running", updated_at=long_ago)
    cache.set(f"summary-so-far:{killed.pk}", {}, -1)
    monkeypatch.setattr(analyses, "WORTH_KEEPING", 0)
    monkeypatch.setattr(tally, "_WORTH_SHARING", 0)
    monkeypatch.setattr("evalsite.storage.SIDE_WRITE_WAIT_MS", 1)
    runs = [f"/p/default/runs/{each.pk}/" for each in (done, killed)]
    starts = [runs[0], "/", *(f"/admin/runs/run/{done.pk}/{end}/" for end in ("change", "delete"))]

    with another_writer() as waited:
        replies = dict(crawl_api(api.get))
        replies |= {url: reply for url, _, reply in crawl_pages(web.get, starts, per_kind=1)}
        replies[runs[1]] = web.get(runs[1])
        for command in ("runs", "show latest", "trends echo", "key list", "export latest"):
            evalsite(*command.split())

    assert waited == []
    assert replies[runs[1]].status_code == 200
    assert replies[f"/api/v1/runs/{killed.pk}/summary"].json()["status"] == "running"
    api.get("/api/v1/runs")  # what was put off is done by the next read
    assert ApiKey.objects.get().last_used_at and not Run.objects.get(pk=killed.pk).is_active
