"""Importing, following and listing large datasets: `python -m tests.benchmarks.datasets [PART…]`.

The parts are `import`, `follow` and `grid`. Each measurement is a process of its own, so that its
peak memory is its own, and is timed inside it, which leaves out start-up.
"""

import csv
import json
import sqlite3
import statistics
import sys
import time
import zlib
from pathlib import Path

from tests.benchmarks.harness import measure, scratch_home

FILLER = "The tenant waters the ferns, weekly. " * 30


def write_cases(path, count, size):
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["question", "answer", "level", "context"])
        context = FILLER[: max(size - 60, 1)]
        for number in range(count):
            # Names come from the question, and in real files they are in no order.
            question = f"Topic {zlib.crc32(b'%d' % number):08x}: What is asked?"
            rows.writerow([question, f"Answer {number}", number, context])
    return path


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return {"s": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def open_project(server=False):
    from evalsite.startup import start

    start(server=server)
    from evalsite.accounts.projects import ensure_project

    return ensure_project("default", actor="benchmark")


def plain_insert(path):
    database = sqlite3.connect(path.with_suffix(f".{time.time_ns()}.db"))
    database.execute("CREATE TABLE cases (question, answer, level, context)")

    def work():
        with path.open(newline="") as file, database:
            database.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", csv.reader(file))

    return timed(work)


def import_file(path):
    project = open_project()
    from datasets.services import import_into

    return timed(lambda: import_into(project, f"{time.time_ns()}", path, actor="benchmark"))


def follow(path):
    """What `evalsite run` does with its dataset before the first call."""
    project = open_project()
    from datasets.models import Dataset
    from datasets.services import SuiteCases, select_cases

    def work():
        existing = Dataset.objects.filter(name=path.stem).first()
        dataset = existing or Dataset(project=project, name=path.stem, private=True)
        with SuiteCases.of_file(dataset, path) as cases:
            cases.store(actor="benchmark")
        select_cases(dataset, dataset.version)

    return timed(work)


def grid_pages(folder):
    project = open_project(server=True)
    from django.contrib.auth.models import User
    from django.test import Client

    from datasets.services import import_into

    client = Client(SERVER_NAME="127.0.0.1")
    client.force_login(User.objects.create_superuser("benchmark"))
    addresses = {}
    for count in (100, 100_000):
        path = write_cases(folder / f"{count}.csv", count, 1000)
        dataset, _ = import_into(project, path.stem, path, actor="benchmark")
        addresses[f"{count}"] = f"/p/default/datasets/{dataset.pk}/?size=50"
        addresses[f"{count}, last page"] = f"{addresses[f'{count}']}&page={count // 50}"

    def load(address):
        assert b"What is asked" in client.get(address).content

    times = {label: [] for label in addresses}
    for _ in range(11):
        for label, address in addresses.items():
            times[label].append(timed(lambda address=address: load(address))["s"])
    return {label: statistics.median(each) for label, each in times.items()}


STEPS = {each.__name__: each for each in (plain_insert, import_file, follow, grid_pages)}


def in_process(step, path, env):
    result, costs = measure([sys.executable, "-m", __spec__.name, step.__name__, path], env)
    return result, costs["peak_rss_mb"]


def report_import(folder, env):
    path = write_cases(folder / "large.csv", 100_000, 1000)
    for _ in range(3):
        plain, _ = in_process(plain_insert, path, env)
        ours, memory = in_process(import_file, path, env)
        print(
            f"import 100,000 x 1 KB: {ours['s']:.2f} s, plain {plain['s']:.2f} s, ratio "
            f"{ours['s'] / plain['s']:.1f} (CPU {ours['cpu'] / plain['cpu']:.1f}), {memory} MB"
        )


def report_follow(folder, env):
    for count in (2000, 100_000, 1_000_000):
        path = write_cases(folder / f"{count}.csv", count, 100)
        for state in ("new", "unchanged", "one row edited"):
            if state == "one row edited":
                with path.open("r+b") as file:
                    file.seek(-10, 2)
                    file.write(b"EDIT")
            took, memory = in_process(follow, path, env)
            print(
                f"follow {count:,} x 100 B, {state}: {took['s']:.3f} s "
                f"(CPU {took['cpu']:.3f} s), {memory} MB"
            )


def report_grid(folder, env):
    times, _ = in_process(grid_pages, folder, env)
    for label, seconds in times.items():
        print(f"grid at {label}: {seconds * 1000:.0f} ms, ratio {seconds / times['100']:.2f}")


PARTS = {"import": report_import, "follow": report_follow, "grid": report_grid}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in STEPS:
        print(json.dumps(STEPS[sys.argv[1]](Path(sys.argv[2]))))
    else:
        for part in sys.argv[1:] or PARTS:
            with scratch_home() as (folder, env):
                PARTS[part](folder, env)
