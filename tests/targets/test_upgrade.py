"""A released home, with keys where that release took them in the clear."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module

import pytest
from django.apps import apps

from evalsite.targets.secrets import decrypt
from metrics.models import Provider
from suites.services.saving import state_of
from tests.fixtures.cli import Cli
from tests.releases.keep import CREDENTIAL, FOLDER

migration = import_module("evalsite.targets.migrations.0003_move_credentials")
QUERY = "?key=planted%2B111111"


def plant_in_target(spec):
    spec["url"] = spec["url"].partition("?")[0] + QUERY
    spec["headers"] = {"Helicone-Auth": "Bearer planted-222222"}
    spec["params"] = {"api_key": "planted-333333"}


def plant_in_requests(document):
    for request in document["requests"]:
        request["query"] = {"key": "planted-444444"}


def plant_in_snapshot(snapshot):
    plant_in_requests(snapshot)
    for target in snapshot["targets"]:
        if target["spec"].get("url"):
            plant_in_target(target["spec"])


def plant(database, table, column, change, where="1"):
    for pk, text in database.execute(f"SELECT id, {column} FROM {table} WHERE {where}").fetchall():
        change(value := json.loads(text))
        database.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", [json.dumps(value), pk])


def test_keys_become_secrets_and_are_still_sent(tmp_path, model_server):
    shutil.unpack_archive(FOLDER / "1.0.0.zip", tmp_path)
    home = tmp_path / "home"
    with closing(sqlite3.connect(home / "evalsite.sqlite3")) as database, database:
        plant(database, "targets_target", "definition", plant_in_target, "url != ''")
        database.execute(
            "UPDATE targets_target SET url = json_extract(definition, '$.url') WHERE url != ''"
        )
        plant(
            database,
            "suites_suite",
            "definition",
            plant_in_requests,
            "definition LIKE '%requests%'",
        )
        plant(database, "runs_run", "snapshot", plant_in_snapshot)
        sent = {"url": f"http://model/v1{QUERY}", "body": {"api_key": "planted-333333"}}
        database.execute("UPDATE runs_step SET sent = ?", [json.dumps(sent)])
        database.execute("UPDATE runs_run SET stop_message = ?", [f"It broke: {sent['url']}"])
    cli = Cli(tmp_path, home, "")
    cli.env |= {"http_proxy": model_server.origin, "no_proxy": ""}
    model_server.key = CREDENTIAL

    resumed = cli.json("resume", json.loads((tmp_path / "facts.json").read_text())["unfinished"])

    assert resumed["targets"][0]["score"] == 1
    request = model_server.requests[-1]
    assert request.target.endswith(f"{QUERY}&key=planted-444444")
    assert request.headers["helicone-auth"] == "Bearer planted-222222"
    assert request.json["api_key"] == "planted-333333"
    for file in home.glob("*.sqlite3*"):
        assert not re.findall(rb"planted(?:-|%2B|\+)\d{6}", file.read_bytes())


def test_a_providers_key_becomes_its_token(project):
    provider = Provider.objects.create(project=project, name="p", url=f"http://127.0.0.1:9/{QUERY}")

    migration.move_credentials(apps, None)

    provider.refresh_from_db()
    assert provider.url == "http://127.0.0.1:9/?key=${{secrets.token}}"
    assert decrypt(provider.encrypted_token) == "planted+111111"


@pytest.mark.parametrize("was_edited", [False, True])
def test_moving_a_key_is_no_edit_of_a_suite_that_follows_a_file(make_suite, was_edited):
    suite = make_suite()
    plant_in_requests(suite.definition)
    suite.definition["requests"][0]["form"] = {"api_key": "planted-555555"}
    suite.file_state = "earlier" if was_edited else state_of(suite)
    suite.save()

    migration.move_credentials(apps, None)

    suite.refresh_from_db()
    assert "planted" not in str(suite.definition)
    assert (suite.file_state != state_of(suite)) == was_edited
