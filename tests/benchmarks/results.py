"""Do pages slow down, or exports swell, as runs grow? `python -m tests.benchmarks.results`"""

import argparse
import os
import random
import subprocess
import sys
from datetime import timedelta
from statistics import median
from time import perf_counter
from uuid import uuid4

from tests.benchmarks.harness import Workload, scratch_home, write_suite

ROUNDS = 7
FORMATS = ("jsonl", "csv", "xlsx", "junit", "html")
# A child's `ru_maxrss` starts from its parent's, so the command reports its own peak.
EXPORT = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("evalsite", run_name="__main__")
"""


def make_suite(folder, cases):
    from evalsite.accounts.projects import ensure_project
    from suites.services import load_suite_file

    path = write_suite(folder, "http://127.0.0.1:9", Workload(cases, 0, 1), name=f"of-{cases}")
    return load_suite_file(ensure_project("default", actor="bench"), path, actor="bench")[0]


def make_run(suite, seed):
    """A tenth of the cases fail, and 2% flip by chance."""
    from django.db import transaction

    from runs.services import create_run
    from tests.results.stored import fill, finish

    run, chance = create_run(suite, actor="bench"), random.Random(seed).random
    with transaction.atomic():
        fill(run, lambda position, *_: int((position % 10 != 9) != (chance() < 0.02)))
    began = perf_counter()
    finish(run)
    print(f"Summing up {run.trials_total:,} trials: {perf_counter() - began:.2f} s", flush=True)
    return run


def add_earlier_copies(run, copies):
    """Copies of what pages read of older runs: each summary, and the last ones' cases."""
    from runs.models import Run
    from runs.results.models import CaseBlock
    from runs.results.stability import RUNS_SHOWN

    blocks = list(CaseBlock.objects.filter(run=run))
    for age in range(1, copies + 1):
        copy = Run.objects.get(pk=run.pk)
        copy.pk, copy._state.adding = uuid4(), True
        copy.save()
        Run.objects.filter(pk=copy.pk).update(created_at=run.created_at - timedelta(days=age))
        if age <= RUNS_SHOWN:
            for block in blocks:
                block.pk, block.run = None, copy
            CaseBlock.objects.bulk_create(blocks)


def latest_of(folder, cases, runs):
    suite = make_suite(folder, cases)
    add_earlier_copies(make_run(suite, seed=1), runs - 2)
    return make_run(suite, seed=2)


def signed_in(project):
    from django.contrib.auth.models import User
    from django.test import Client

    from evalsite.accounts.models import Membership

    user, client = User.objects.create_user("bench"), Client(headers={"Host": "127.0.0.1"})
    Membership.objects.create(project=project, user=user, role="editor")
    client.force_login(user)
    return client


def add_suites_like(run, suites):
    """Each with copies of the run and of the one before, as the home page reads them."""
    from runs.models import Run
    from runs.results.models import Headline
    from suites.models import Suite

    headline = Headline.objects.get(run=run)
    for number in range(suites):
        suite = Suite.objects.get(pk=run.suite_id)
        suite.pk, suite._state.adding, suite.name = uuid4(), True, f"copy {number}"
        suite.save()
        for _ in range(20):
            copy = Run.objects.get(pk=run.pk)
            copy.pk, copy._state.adding, copy.suite = uuid4(), True, suite
            copy.save()
        Headline.objects.create(run=copy, facts=headline.facts)


def time_home(client, large):
    from evalsite.accounts.models import Membership
    from evalsite.accounts.projects import ensure_project
    from tests.results.stored import stored_run

    def took(name):
        began = perf_counter()
        assert client.get(f"/p/{name}/").status_code == 200
        return (perf_counter() - began) * 1000

    few = ensure_project("few", actor="bench")
    Membership.objects.create(project=few, user_id=client.session["_auth_user_id"], role="editor")
    for name in "aabb":
        stored_run(few, [1] * 90 + [0] * 10, name=name)
    add_suites_like(large, 198)
    took("few")
    first = took("default")
    small, many = map(
        median, zip(*((took("few"), took("default")) for _ in range(21)), strict=True)
    )
    figures = f"{small:.0f} ms | {many:.0f} ms | {many / small:.1f} | {first:.0f} ms"
    print(f"| Home, with 2 suites and with 200 | {figures} |", flush=True)


def time_pages(client, small, large):

    def took(path, run, headers=None):
        began = perf_counter()
        address = "/p/default/" + path.format(run=run.pk, suite=run.suite_id)
        reply = client.get(address, headers=headers)
        assert reply.status_code == 200, reply
        return (perf_counter() - began) * 1000

    print("| Page | Small | Large | Ratio | Large, first visit |\n|---|---|---|---|---|")
    for name, path in {
        "Run": "runs/{run}/",
        "Run, last page of failing cases": "runs/{run}/?kind=failing&page=9999",
        "Compare": "runs/{run}/compare/",
        "Compare, with a base not worked out before": "runs/{run}/compare/?base=latest",
        "Trends": "suites/{suite}/trends/?page=1",
        "Trends, widened to 200 runs": "suites/{suite}/trends/?page=1&runs=200",
        "Run, sorted by score": "runs/{run}/?sort=score",
        "Run, one group of failures": "runs/{run}/?failure=metric:correct",
        "By field": "runs/{run}/fields/",
    }.items():
        took(path, small)  # loads the templates
        first = took(path, large)
        took(path, large, {"HX-Request": "true"})  # as a page that shows progress goes on to do
        pairs = [(took(path, small), took(path, large)) for _ in range(ROUNDS)]
        few, many = map(median, zip(*pairs, strict=True))
        figures = f"{few:.0f} ms | {many:.0f} ms | {many / few:.1f} | {first:.0f} ms"
        print(f"| {name} | {figures} |", flush=True)


def weigh_exports(tenth, large):
    def peak_mb(run, name):
        options = ["export", str(run.pk), "--format", name, "--output", os.devnull]
        return int(subprocess.check_output([sys.executable, "-c", EXPORT, *options])) / 1024

    print(f"| Export | {tenth.trials_total:,} trials | {large.trials_total:,} trials | Ratio |")
    print("|---|---|---|---|")
    for name in FORMATS:
        few, many = peak_mb(tenth, name), peak_mb(large, name)
        print(f"| {name} | {few:.0f} MB | {many:.0f} MB | {many / few:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database")
    parser.add_argument("--exports", action="store_true", help="also weigh each export")
    options = parser.parse_args()
    with scratch_home(options.database_url) as (folder, environment):
        os.environ.update(environment)
        from evalsite.startup import start

        start(server=True)
        large = latest_of(folder, options.trials, options.runs)
        client = signed_in(large.project)
        time_pages(client, latest_of(folder, 100, 2), large)
        time_home(client, large)
        if options.exports:
            weigh_exports(make_run(make_suite(folder, options.trials // 10), seed=1), large)


if __name__ == "__main__":
    main()
