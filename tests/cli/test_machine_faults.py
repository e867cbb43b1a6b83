"""What every command does when a file can't be written, or the home has lost its key."""

import errno
import io
import os
import resource
import sqlite3
import stat
import threading
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
from django.core.files.base import ContentFile
from django.db import OperationalError

from datasets.files import FileStore
from evalsite.cli.common import write_output
from evalsite.errors import InvalidInput
from tests.cli.in_process import evalsite

pytestmark = pytest.mark.usefixtures("in_project")
NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


def failing_with(error):
    def fail(*_, **__):
        raise error

    return fail


def caused_by(cause, error):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("fault", [InvalidInput("No such column."), KeyboardInterrupt(), NO_SPACE])
def test_a_failure_half_way_leaves_the_earlier_file_and_nothing_else(tmp_path, fault):
    def pieces():
        yield "half" * 10_000
        raise fault

    file = tmp_path / "out" / "results.csv"
    write_output(file, ["good"])

    with pytest.raises((InvalidInput, KeyboardInterrupt)):
        write_output(file, pieces())

    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "good")


def test_a_file_keeps_its_mode_and_its_link_and_a_pipe_stays_a_pipe(tmp_path):
    file, link, pipe, heard = tmp_path / "file", tmp_path / "link", tmp_path / "pipe", []
    file.touch()
    file.chmod(0o640)
    link.symlink_to(file)
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: heard.append(pipe.read_text()), daemon=True)
    reader.start()

    write_output(link, ["new"])
    write_output(pipe, ["piped"])

    reader.join()
    assert link.is_symlink() and (file.read_text(), heard) == ("new", ["piped"])
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_each_command_keeps_the_earlier_file_on_a_full_disk(
    make_echo_suite, play, tmp_path, monkeypatch
):
    play(make_echo_suite(1))
    file = tmp_path / "kept"
    file.write_text("good")
    monkeypatch.setattr(os, "fsync", failing_with(NO_SPACE))

    for command in ("export latest -o", "suite export echo -o", "backup"):
        said = evalsite(*command.split(), "kept", exit_code=3).stderr
        assert said.startswith("Error: The disk is full. kept: No space left"), command
        assert file.read_text() == "good"
    evalsite("init", "new", exit_code=3)
    assert not list((tmp_path / "new").iterdir())


def test_an_attachment_that_a_full_disk_cut_short_is_not_taken_for_stored(monkeypatch):
    def half_way(self):
        yield b"half"
        raise NO_SPACE

    dataset_id = uuid4()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(ContentFile, "chunks", half_way)
        FileStore(dataset_id).add("a.txt", io.BytesIO(b"half and half"))

    reference = FileStore(dataset_id).add("a.txt", io.BytesIO(b"half and half"))

    with FileStore(dataset_id).open(reference) as stored:
        assert stored.read() == b"half and half"


def sqlite_full():
    with pytest.raises(sqlite3.OperationalError) as caught:
        sqlite3.connect(":memory:").executescript("PRAGMA max_page_count=1; CREATE TABLE a (b)")
    return caught.value


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (NO_SPACE, "The disk is full"),
        (ExceptionGroup("lanes", [NO_SPACE]), "The disk is full"),
        (caused_by(NO_SPACE, InvalidInput("It can't be read.")), "The disk is full"),
        (caused_by(sqlite_full(), OperationalError()), "The disk is full"),
        (caused_by(psycopg.errors.DiskFull(), OperationalError()), "The disk is full"),
        (OperationalError("database is locked"), "The database failed: database is locked"),
    ],
)
def test_a_fault_of_the_machine_is_one_line_and_no_verdict(monkeypatch, error, words):
    monkeypatch.setattr("evalsite.cli.commands.key.open_project", failing_with(error))

    [line] = evalsite("key", "list", exit_code=3).stderr.splitlines()

    assert line.startswith(f"Error: {words}")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_standard_output_on_a_full_disk(cli):
    with Path("/dev/full").open("w") as full:
        process = cli.start("init", stdout=full)

    assert (len(process.communicate()[1].splitlines()), process.returncode) == (1, 3)


def test_an_import_that_outgrows_the_disk_stores_nothing(cli):
    if cli.env["EVALSITE_DATABASE_URL"]:
        pytest.skip("The limit is on this machine's files.")
    cli.write("cases.csv", "q\n" + "".join(f"{n}{'x' * 500}\n" for n in range(6000)))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    process = cli.start("dataset", "import", "cases.csv", preexec_fn=limit)

    [line] = process.communicate()[1].splitlines()
    assert line.startswith("Error: The disk is full.") and process.returncode == 3
    with sqlite3.connect(cli.home / "evalsite.sqlite3") as database:
        assert database.execute("SELECT count(*) FROM datasets_dataset").fetchone() == (0,)


def test_the_doctor_finds_a_lost_key_before_the_server_has_ever_run(project, settings, monkeypatch):
    from evalsite.core.targets.spec import TargetSpec
    from evalsite.operations import doctor
    from evalsite.targets.services import save_target
    from metrics.providers import save_provider

    url = "http://127.0.0.1/v1"
    save_target(project, TargetSpec(name="model", url=url), credential="secret", actor="tests")
    save_provider(project, {"name": "ours", "url": url}, token="secret", actor="tests")
    monkeypatch.setattr(doctor, "has_unapplied_migrations", lambda: True)
    settings.ENCRYPTION_KEYS = ["made anew"]

    [found] = [each for each in doctor.examine() if each.check == "credentials"]

    assert found.state == "failed"
    assert "model, ours can't be read" in found.detail and "encryption.key" in found.detail
