import json
import stat
import threading
import zipfile

import pytest

from tests.fixtures.cli import Cli, scratch_database
from tests.fixtures.runs import echo_suite
from tests.fixtures.waiting import wait_until


@pytest.fixture
def elsewhere(tmp_path):
    """An installation with nothing in it, on PostgreSQL if the tests have one."""
    with scratch_database() as url:
        yield Cli(tmp_path, tmp_path / "new-home", url)


def contents(path):
    with zipfile.ZipFile(path) as backup:
        return {name: backup.read(name) for name in backup.namelist() if name != "manifest.json"}


def test_a_backup_taken_during_a_run_restores_whole(cli, elsewhere, model_server, tmp_path):
    release = threading.Event()
    model_server.respond = lambda request: (
        None if int(request.prompt[1:]) < 12 or release.wait(200) else "late"
    )
    suite = cli.write("suite.json", json.dumps(echo_suite(model_server.target(), 30)))
    (cli.home / "files/datasets/one").mkdir(parents=True)
    (cli.home / "files/datasets/one/digest").write_bytes(b"\x00attached")
    running = cli.start("run", suite)
    wait_until(lambda: len(model_server.requests) == 20)
    wait_until(lambda: cli.json("runs")[0]["trials"]["scored"] == 12)

    cli("backup", tmp_path / "first.zip")
    release.set()
    assert running.wait() == 0
    elsewhere("restore", tmp_path / "first.zip")
    elsewhere("backup", tmp_path / "second.zip")

    first, second = contents(tmp_path / "first.zip"), contents(tmp_path / "second.zip")
    assert {name for name in first if first[name] != second[name]} == {"tables/runs.slice.jsonl"}
    assert second["files/datasets/one/digest"] == b"\x00attached"
    assert stat.S_IMODE((tmp_path / "first.zip").stat().st_mode) == 0o600
    calls = len(model_server.requests)
    summary = elsewhere.json("resume", "latest")
    assert (summary["trials"]["scored"], len(model_server.requests) - calls) == (30, 18)


def test_a_restore_never_costs_what_is_there(cli, model_server, tmp_path):
    suite = cli.write("suite.json", json.dumps(echo_suite(model_server.target())))
    kept = cli.json("run", suite)["id"]
    cli("backup", whole := tmp_path / "whole.zip")
    later = cli.json("run", suite)["id"]
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        for name in source.namelist():
            cut.writestr(name, b"" if name == "tables/runs.step.jsonl" else source.read(name))

    assert "--replace" in cli("restore", whole, exit_code=2).stderr
    refusal = cli("restore", tmp_path / "cut.zip", "--replace", exit_code=2).stderr
    assert "rows of runs.step are missing" in refusal
    assert [run["id"] for run in cli.json("runs")] == [later, kept]

    cli("restore", whole, "--replace")
    assert [run["id"] for run in cli.json("runs")] == [kept]
