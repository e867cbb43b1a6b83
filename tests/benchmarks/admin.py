"""Times the admin's largest lists with a thousand rows in each, and then with a million.

python -m tests.benchmarks.admin [DATABASE_URL]
"""

import os
import sys
import time

from tests.benchmarks.harness import scratch_home

SIZES = (1000, 1_000_000)
TABLES = ("runs.Trial", "runs.Step", "runs.Score", "datasets.Case", "accounts.AuditEntry")
# What must differ from row to row, in terms of the row's number `n`.
DISTINCT = {"id": "n", "number": "n", "trial_id": "n", "name": "'row ' || n"}


def grow(model, start, size):
    """Copy the table's first row, as the rows numbered after `start` up to `size`."""
    from django.db import connection

    table, columns = model._meta.db_table, [field.column for field in model._meta.fields]
    names = ", ".join(f'"{column}"' for column in columns)
    values = ", ".join(DISTINCT.get(column, f'first."{column}"') for column in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT {start + 1} UNION ALL "
            f"SELECT n + 1 FROM numbers WHERE n < {size}) INSERT INTO {table} ({names}) "
            f"SELECT {values} FROM numbers, (SELECT * FROM {table} LIMIT 1) first"
        )
        cursor.execute(f"ANALYZE {table}")


def best_ms(client, url):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        assert client.get(url).status_code == 200
        times.append(time.perf_counter() - started)
    return round(1000 * min(times))


def measure():
    from django.apps import apps
    from django.contrib.auth.models import User
    from django.test import Client

    from evalsite.accounts.projects import ensure_project
    from runs.engine.local import play_here
    from runs.services import RunOptions, create_run
    from suites.services import save_suite_document
    from tests.fixtures.model_server import ModelServer
    from tests.fixtures.runs import echo_suite

    with ModelServer() as server:
        project = ensure_project("default", actor="benchmark")
        suite = save_suite_document(project, echo_suite(server.target()), actor="benchmark")
        play_here(create_run(suite, RunOptions(), actor="benchmark"))
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    for label in TABLES:
        url, figures = f"/admin/{label.lower().replace('.', '/')}/", []
        for start, size in zip((100, *SIZES), SIZES, strict=False):
            grow(apps.get_model(label), start, size)
            pages = ("", f"{size}/change/", "?q=nothing")
            figures.append([best_ms(client, url + page) for page in pages])
        print(f"{label}: list, row and search in ms: {figures[0]} then {figures[1]}", flush=True)


def main():
    from evalsite.startup import start

    with scratch_home(*sys.argv[1:]) as (_, env):
        os.environ.update(env)
        start(server=True)
        measure()


if __name__ == "__main__":
    main()
