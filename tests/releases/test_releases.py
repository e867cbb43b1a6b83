"""What each release stored opens whole: as its home, and from its backup."""

import json
import shutil

import pytest

from evalsite import __version__
from tests.benchmarks.harness import web_server
from tests.fixtures.cli import Cli, scratch_database
from tests.releases.keep import CREDENTIAL, FOLDER, stored_replies


@pytest.fixture(params=sorted(FOLDER.glob("*.zip")), ids=lambda path: path.stem)
def kept(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def cut_to(now, then):
    """Later releases may add keys."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: cut_to(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(cut_to, now, then))
    return now


def assert_whole(cli, model_server):
    facts = json.loads((cli.folder / "facts.json").read_text())
    cli.env |= {"http_proxy": model_server.origin, "no_proxy": ""}
    with web_server(cli.env) as (origin, _):
        replies = stored_replies(origin, facts["key"])
    del facts["replies"]["/api/v1/evaluators/ready"]  # comes with the release, and grows
    for url, then in facts["replies"].items():
        assert cut_to(replies[url], then) == then, url

    model_server.key = CREDENTIAL
    assert cli.json("resume", facts["unfinished"])["targets"][0]["score"] == 1


def test_this_version_has_been_kept():
    assert (FOLDER / f"{__version__}.zip").exists(), "Run `python -m tests.releases.keep`."


def test_a_home_opens(kept, model_server):
    assert_whole(Cli(kept, kept / "home", ""), model_server)


@pytest.mark.both_databases
def test_a_backup_restores(kept, model_server):
    with scratch_database() as url:
        cli = Cli(kept, kept / "new-home", url)
        cli.env["EVALSITE_ENCRYPTION_KEY"] = (kept / "home/encryption.key").read_text()
        cli("restore", "backup.zip")
        assert_whole(cli, model_server)
